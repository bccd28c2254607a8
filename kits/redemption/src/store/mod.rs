//! A link's row is its own nonce: the row lock decides between redeemers and revokers.

mod mysql;
mod postgres;

use onetime::{
    Db, Error, ErrorKind, Partition, Schema, Tx,
    kit::{self, Sql, Step, Work},
};
use sea_orm::{ConnectionTrait, DbBackend, QueryResult};
use uuid::Uuid;

use crate::{Link, NewLink};

const COLUMNS: &str = "subject, data, expires_at";
const ONE: &str = "id = ? AND purpose = ? AND partition_name = ?";
const SPEND: &str = "used_at = {now}, guard = 1";

/// Takes the application's time.
pub(crate) const VALID: &str = "used_at IS NULL AND revoked_at IS NULL AND expires_at >= ?";

pub(crate) struct Wanted<'a> {
    pub schema: &'a Schema,
    pub id: Uuid,
    pub purpose: &'a str,
    pub partition: &'a Partition,
    pub now: i64,
}

impl Wanted<'_> {
    /// Binds id, purpose and partition, in that order.
    fn sql(&self, text: String) -> Sql<'_> {
        Sql::new(self.schema, text).bind(self.id).bind(self.purpose).bind(self.partition.as_str())
    }

    fn read(&self, row: &QueryResult) -> Result<Link, Error> {
        Ok(Link {
            id: self.id,
            partition: self.partition.clone(),
            subject: row.try_get_by_index(0)?,
            data: row.try_get_by_index(1)?,
            expires_at: kit::from_stored_time(row.try_get_by_index(2)?),
        })
    }
}

pub(crate) async fn insert(
    db: &impl Db,
    wanted: &Wanted<'_>,
    link: &NewLink,
    expires_at: i64,
    kept_until: i64,
) -> Result<(), Error> {
    let text = "INSERT INTO {onetime_links} (id, purpose, partition_name, subject, data, created_at, \
        expires_at, kept_until) VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
    let insert = wanted.sql(text.into()).bind(&link.subject).bind(link.data.clone());
    insert.bind(wanted.now).bind(expires_at).bind(kept_until).execute(db).await.map(drop)
}

/// Makes two transactions that have each inserted a link for one subject see each other. SQLite
/// has one writer.
pub(crate) async fn lock_subject(
    tx: &Tx<'_>,
    wanted: &Wanted<'_>,
    subject: &str,
) -> Result<(), Error> {
    match tx.get_database_backend() {
        DbBackend::Postgres => postgres::lock_subject(tx, wanted, subject).await,
        DbBackend::MySql => mysql::lock_subject(tx, wanted, subject).await,
        _ => Ok(()),
    }
}

pub(crate) async fn look(db: &impl Db, wanted: &Wanted<'_>) -> Result<Link, Error> {
    let text =
        format!("SELECT {COLUMNS}, used_at, revoked_at, guard FROM {{onetime_links}} WHERE {ONE}");
    // The token is genuine, so a missing row was pruned or never committed.
    let row = wanted.sql(text).row(db).await?.ok_or(ErrorKind::Expired)?;
    let is_set = |name| row.try_get::<Option<i64>>("", name).map(|time| time.is_some());
    let refusal = if row.try_get::<Option<i16>>("", "guard")?.is_some() {
        ErrorKind::InProgress
    } else if is_set("used_at")? {
        ErrorKind::AlreadyUsed
    } else if is_set("revoked_at")? {
        ErrorKind::Revoked
    } else if row.try_get::<i64>("", "expires_at")? < wanted.now {
        ErrorKind::Expired
    } else {
        return wanted.read(&row);
    };
    Err(refusal.into())
}

/// Marks the link used, with its guard armed.
pub(crate) async fn spend(tx: &Tx<'_>, wanted: &Wanted<'_>) -> Result<(Link, Step), Error> {
    let step = kit::step(tx);
    let spent = match tx.get_database_backend() {
        DbBackend::Postgres => postgres::spend(tx, wanted).await?,
        DbBackend::MySql => mysql::spend(tx, wanted).await?,
        _ => {
            let text = format!(
                "UPDATE {{onetime_links}} SET {SPEND} WHERE {ONE} AND {VALID} RETURNING {COLUMNS}"
            );
            wanted.sql(text).bind(wanted.now).row(tx).await?
        }
    };
    if let Some(row) = spent {
        kit::require_guards(tx).await?;
        return Ok((wanted.read(&row)?, step));
    }
    step.finish();
    // A link that looks valid is locked by a rival that has not committed.
    Err(look(tx, wanted).await.err().unwrap_or_else(|| ErrorKind::InProgress.into()))
}

pub(crate) async fn clear_guard(tx: &Tx<'_>, wanted: &Wanted<'_>) -> Result<(), Error> {
    let text = "UPDATE {onetime_links} SET guard = NULL WHERE id = ? AND guard IS NOT NULL";
    match Sql::new(wanted.schema, text).bind(wanted.id).execute(tx).await? {
        1 => Ok(()),
        _ => Err(Work::lost()),
    }
}
