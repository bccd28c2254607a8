use std::time::SystemTime;

use onetime::{Error, kit};
use sea_orm::QueryResult;
use uuid::Uuid;

/// A link as an operator sees it, without its token and its data.
#[derive(Clone, PartialEq, Eq, derive_more::Debug, serde::Serialize)]
#[non_exhaustive]
pub struct LinkRecord {
    /// Its id.
    pub id: Uuid,
    /// The partition's name.
    pub partition: String,
    /// What it is for.
    pub purpose: String,
    /// Whom it is for.
    #[debug(skip)]
    pub subject: String,
    /// `valid`, `used`, `revoked` or `expired`.
    pub state: &'static str,
    /// When it was issued.
    #[serde(serialize_with = "kit::serialize_time")]
    pub created_at: SystemTime,
    /// When it stops working, unless it is used or revoked before.
    #[serde(serialize_with = "kit::serialize_time")]
    pub expires_at: SystemTime,
    /// When it was used or revoked.
    #[serde(serialize_with = "kit::serialize_optional_time")]
    pub ended_at: Option<SystemTime>,
}

impl LinkRecord {
    pub(crate) const COLUMNS: &str =
        "id, partition_name, purpose, subject, created_at, expires_at, used_at, revoked_at";

    pub(crate) fn read(row: &QueryResult, now: i64) -> Result<Self, Error> {
        let expires_at = row.try_get("", "expires_at")?;
        let (state, ended_at) = match (row.try_get("", "used_at")?, row.try_get("", "revoked_at")?)
        {
            (Some(at), _) => ("used", Some(at)),
            (None, Some(at)) => ("revoked", Some(at)),
            (None, None) => (if expires_at < now { "expired" } else { "valid" }, None),
        };
        Ok(Self {
            id: row.try_get("", "id")?,
            partition: row.try_get("", "partition_name")?,
            purpose: row.try_get("", "purpose")?,
            subject: row.try_get("", "subject")?,
            state,
            created_at: kit::from_stored_time(row.try_get("", "created_at")?),
            expires_at: kit::from_stored_time(expires_at),
            ended_at: ended_at.map(kit::from_stored_time),
        })
    }
}
