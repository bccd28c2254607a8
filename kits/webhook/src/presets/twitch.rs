use super::{days, minutes};
use crate::{
    Provider, answer, json,
    scheme::{
        Encoding::Hex,
        Field::{Header, Json},
        HmacScheme,
        Piece::{Body, Id, Timestamp},
    },
};

impl Provider {
    /// Twitch's EventSub. An event's type is its subscription's type, or `revocation`.
    pub fn twitch() -> Self {
        let scheme = HmacScheme::new("twitch-eventsub-message-signature", Hex)
            .prefix("sha256=")
            .id(Header("twitch-eventsub-message-id"))
            .timestamp_rfc3339(Header("twitch-eventsub-message-timestamp"))
            .signs([Id, Timestamp, Body]);
        let mut twitch = Self::custom("twitch", scheme);
        twitch.special_type = revocation;
        // The header that names a challenge or a revocation is not signed, so the body decides.
        twitch
            .event_type(Json("subscription.type"))
            .handshake(|event, _| {
                Some(answer::typed("text/plain", json::scalar(event.body(), "challenge")?))
            })
            .tolerance(minutes(10))
            .retention(days(14))
    }
}

fn revocation(body: &[u8]) -> Option<&'static str> {
    json::scalar(body, "subscription.status")
        .filter(|status| status != "enabled")
        .map(|_| "revocation")
}
