//! Values as the pages write them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use uuid::Uuid;

/// RFC 3339 ends with the year 9999.
pub(super) fn iso(time: &SystemTime) -> String {
    let time = (*time).clamp(UNIX_EPOCH, UNIX_EPOCH + Duration::from_secs(253_402_300_799));
    humantime::format_rfc3339_seconds(time).to_string()
}

pub(super) fn utc(time: &SystemTime) -> String {
    iso(time).replace('T', " ").replace('Z', " UTC")
}

pub(super) fn relative(time: &SystemTime) -> String {
    match time.elapsed() {
        Ok(past) if past.as_secs() < 2 => "just now".into(),
        Ok(past) => format!("{} ago", span(&past)),
        Err(future) => format!("in {}", span(&future.duration())),
    }
}

pub(super) fn span(duration: &Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// With a comma before each three digits.
pub(super) fn number(number: &u64) -> String {
    match (number / 1000, number % 1000) {
        (0, units) => units.to_string(),
        (thousands, units) => format!("{},{units:03}", self::number(&thousands)),
    }
}

/// An id starts with its time, so its end tells it from its neighbours.
pub(super) fn short(id: &Uuid) -> String {
    format!("…{:08x}", id.as_u128() as u32)
}

/// The start of a text that may be long.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

/// A URL's scheme and host. The rest may hold a customer's token.
pub(super) fn origin(url: &str) -> String {
    let uri = url.parse::<axum::http::Uri>().unwrap_or_default();
    format!("{}://{}/…", uri.scheme_str().unwrap_or_default(), uri.host().unwrap_or_default())
}

/// The colour of a state's badge.
pub(super) fn tone(state: &str) -> &'static str {
    match state {
        "completed" | "delivered" | "handled" | "valid" | "enabled" | "run_again" => "good",
        "pending" | "waiting" | "leased" | "unsettled" | "paused" | "changed" => "busy",
        "discarded" | "duplicate" | "ignored" | "skipped" | "used" | "expired" | "revoked" => {
            "plain"
        }
        _ => "bad",
    }
}
