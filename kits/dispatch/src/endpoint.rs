//! An endpoint and an attempt, as hosts and their customers see them.

use std::time::SystemTime;

use onetime::{Error, ErrorKind, kit};
use sea_orm::QueryResult;
use serde::Serialize;
use uuid::Uuid;

/// A customer's receiver, without its secrets. As JSON, its times are in RFC 3339.
#[derive(Clone, PartialEq, Eq, Serialize, derive_more::Debug)]
#[non_exhaustive]
pub struct EndpointRecord {
    /// Its id.
    pub id: Uuid,
    /// The partition's name. It is left out of the JSON, which customers see.
    #[serde(skip)]
    pub partition: String,
    /// Where events are posted. It may hold a customer's token.
    #[debug(skip)]
    pub url: String,
    /// The types of event that it gets, in lower case. `order.*` and `*` match several.
    pub events: Vec<String>,
    /// The names of its extra headers. Their values are sealed.
    pub headers: Vec<String>,
    /// Whether events are sent to it.
    pub enabled: bool,
    /// Why not: `gone` after a 410, `failing` after days of failure, or `requested`.
    pub disabled_reason: Option<String>,
    /// Since when every attempt has failed.
    #[serde(serialize_with = "kit::serialize_optional_time")]
    pub failing_since: Option<SystemTime>,
    /// When it was made.
    #[serde(serialize_with = "kit::serialize_time")]
    pub created_at: SystemTime,
}

/// One try at sending an event to an endpoint.
#[derive(Clone, PartialEq, Eq, Serialize, derive_more::Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// Its id. Ids are in order of time.
    pub id: Uuid,
    /// The partition's name. It is left out of the JSON, which customers see.
    #[serde(skip)]
    pub partition: String,
    /// The endpoint.
    pub endpoint_id: Uuid,
    /// The event, which the receiver sees as `webhook-id`.
    pub event_id: Uuid,
    /// The event's type.
    pub event_type: String,
    /// The outbox's message. It is left out of the JSON, which customers see.
    #[serde(skip)]
    pub message_id: Uuid,
    /// `delivered`, `refused` with a status, `timed_out`, `unreachable`, `blocked` by the address
    /// guard, or `skipped` because the endpoint is disabled.
    pub outcome: String,
    /// The HTTP status, if there was an answer.
    pub status: Option<u16>,
    /// How long it took.
    pub duration_ms: u64,
    /// The first KiB of the answer. It is the receiver's text, so escape it wherever you show it.
    #[debug(skip)]
    pub answer: String,
    /// When it ended.
    #[serde(serialize_with = "kit::serialize_time")]
    pub attempted_at: SystemTime,
}

impl EndpointRecord {
    pub(crate) const COLUMNS: &str = "endpoint_id, partition_name, url, events, header_names, disabled_reason, failing_since, created_at";

    pub(crate) fn read(row: &QueryResult) -> Result<Self, Error> {
        let disabled_reason: Option<String> = row.try_get("", "disabled_reason")?;
        Ok(Self {
            id: row.try_get("", "endpoint_id")?,
            partition: row.try_get("", "partition_name")?,
            url: row.try_get("", "url")?,
            events: words(row, "events")?,
            headers: words(row, "header_names")?,
            enabled: disabled_reason.is_none(),
            disabled_reason,
            failing_since: row
                .try_get::<Option<i64>>("", "failing_since")?
                .map(kit::from_stored_time),
            created_at: kit::from_stored_time(row.try_get("", "created_at")?),
        })
    }
}

impl Attempt {
    pub(crate) const COLUMNS: &str = "id, partition_name, endpoint_id, event_id, event_type, message_id, outcome, status, duration_ms, answer, attempted_at";

    pub(crate) fn read(row: &QueryResult) -> Result<Self, Error> {
        let status = u16::try_from(row.try_get::<i32>("", "status")?);
        Ok(Self {
            id: row.try_get("", "id")?,
            partition: row.try_get("", "partition_name")?,
            endpoint_id: row.try_get("", "endpoint_id")?,
            event_id: row.try_get("", "event_id")?,
            event_type: row.try_get("", "event_type")?,
            message_id: row.try_get("", "message_id")?,
            outcome: row.try_get("", "outcome")?,
            status: Some(status.map_err(|_| ErrorKind::CorruptStore)?)
                .filter(|&status| status != 0),
            duration_ms: row.try_get::<i64>("", "duration_ms")?.unsigned_abs(),
            answer: row.try_get("", "answer")?,
            attempted_at: kit::from_stored_time(row.try_get("", "attempted_at")?),
        })
    }
}

/// Neither an event's type nor a header's name can hold a space.
pub(crate) fn words(row: &QueryResult, column: &str) -> Result<Vec<String>, Error> {
    Ok(row.try_get::<String>("", column)?.split_whitespace().map(Into::into).collect())
}
