//! The outbox's SQL. What differs by engine lives in that engine's file.

mod accept;
mod lines;
mod mysql;
mod postgres;
mod sqlite;

use std::sync::Arc;

use onetime::{
    Db, Error, ErrorKind, Partition, Schema, Tx,
    kit::{Sql, Work},
};
use sea_orm::{ConnectionTrait, DatabaseConnection, DbBackend, QueryResult};
use uuid::Uuid;

pub(crate) use accept::accept;
pub(crate) use lines::advance_lines;
#[cfg(feature = "listen")]
pub(crate) use postgres::CHANNEL;

use crate::{
    Delivery,
    delivery::{Lease, Leased},
};

/// Keeps a list of ids under every engine's limit on parameters.
pub(crate) const MAX_BATCH: usize = 10_000;

/// The columns of a [`Delivery`].
const LEASED: &str = "id, attempts, ordinal, claim_id, partition_name, topic, headers, payload";

const START_LEASE: &str = "lease_id = ?, lease_until = {now} + ?, attempts = attempts + 1";

/// How an engine spells the statements that meet an existing row.
struct Upserts {
    /// Skips the row, and counts only real inserts. `None` where the count cannot be trusted.
    skip_counted: Option<&'static str>,
    /// Skips the row, after waiting for whoever is inserting it.
    skip: &'static str,
    /// Locks the ordering key's row, and adds the new `last_ordinal` to the old.
    add_ordinals: &'static str,
}

fn upserts(db: &impl ConnectionTrait) -> &'static Upserts {
    match db.get_database_backend() {
        DbBackend::Postgres => &postgres::UPSERTS,
        DbBackend::MySql => &mysql::UPSERTS,
        _ => &sqlite::UPSERTS,
    }
}

pub(crate) async fn notify(tx: &Tx<'_>, schema: &Schema) -> Result<(), Error> {
    match tx.get_database_backend() {
        DbBackend::Postgres => postgres::notify(tx, schema).await,
        _ => Ok(()),
    }
}

pub(crate) async fn lease(
    pool: &DatabaseConnection,
    schema: &Schema,
    topics: &[&str],
    limit: usize,
    duration_ms: i64,
) -> Result<Vec<Delivery>, Error> {
    let (lease_id, limit) = (Uuid::now_v7(), limit as i64);
    let rows = if pool.get_database_backend() == DbBackend::Postgres {
        postgres::lease(pool, schema, topics, limit, lease_id, duration_ms).await?
    } else {
        let work = Work::begin_housekeeping(pool).await?;
        let rows = lease_in_steps(work.tx(), schema, topics, limit, lease_id, duration_ms).await;
        work.finish(rows).await?
    };
    rows.iter().map(|row| read_delivery(row, lease_id)).collect()
}

async fn lease_in_steps(
    tx: &Tx<'_>,
    schema: &Schema,
    topics: &[&str],
    limit: i64,
    lease_id: Uuid,
    duration_ms: i64,
) -> Result<Vec<QueryResult>, Error> {
    let mut due: Vec<(i64, Uuid)> = Vec::new();
    for &topic in topics {
        let text = "SELECT due_at, id FROM {onetime_outbox} WHERE state = 'pending' AND topic = ? \
            AND due_at <= {now} ORDER BY due_at LIMIT ? {skip_locked}";
        for row in Sql::new(schema, text).bind(topic).bind(limit).rows(tx).await? {
            due.push(row.try_get_many_by_index()?);
        }
    }
    if due.is_empty() {
        return Ok(Vec::new());
    }
    due.sort_unstable();
    let ids = || due.iter().take(limit as usize).map(|&(_, id)| id);
    // Moving `due_at` too keeps the next locking scan off these rows.
    let update = format!(
        "UPDATE {{onetime_outbox}} {{by_id}} SET {START_LEASE}, due_at = {{now}} + ? WHERE id {{in}}"
    );
    Sql::new(schema, update)
        .bind(lease_id)
        .bind(duration_ms)
        .bind(duration_ms)
        .bind_list(ids())
        .execute(tx)
        .await?;
    let select = format!("SELECT {LEASED} FROM {{onetime_outbox}} WHERE id {{in}}");
    Sql::new(schema, select).bind_list(ids()).rows(tx).await
}

fn read_delivery(row: &QueryResult, lease_id: Uuid) -> Result<Delivery, Error> {
    let headers = row.try_get_by_index::<Option<String>>(6)?;
    let headers = headers.map(|json| serde_json::from_str(&json)).transpose();
    Ok(Delivery(Arc::new(Leased {
        lease: Lease {
            message_id: row.try_get_by_index(0)?,
            lease_id,
            attempt: row.try_get_by_index::<i32>(1)?.unsigned_abs(),
            ordered: row.try_get_by_index::<Option<i64>>(2)?.is_some(),
        },
        claim_id: row.try_get_by_index(3)?,
        partition: Partition::new(row.try_get_by_index::<String>(4)?)?,
        topic: row.try_get_by_index(5)?,
        headers: headers
            .map_err(|cause| Error::from(ErrorKind::CorruptStore).with_source(cause))?
            .unwrap_or_default(),
        payload: row.try_get_by_index(7)?,
    })))
}

/// Marks the messages that are still under this lease, and counts them. One that heads a line
/// gets its expiry from [`advance_lines`].
pub(crate) async fn delivered(
    db: &impl Db,
    schema: &Schema,
    lease_id: Uuid,
    ids: Vec<Uuid>,
    retention_ms: i64,
) -> Result<u64, Error> {
    let text = "UPDATE {onetime_outbox} {by_id} SET state = 'delivered', lease_id = NULL, \
        finished_at = {now}, expires_at = CASE WHEN ordinal IS NULL THEN {now} + ? END \
        WHERE id {in} AND lease_id = ?";
    Sql::new(schema, text).bind(retention_ms).bind_list(ids).bind(lease_id).execute(db).await
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Next {
    RetryIn(i64),
    Dead,
}

pub(crate) async fn failed(
    db: &impl Db,
    schema: &Schema,
    lease: Lease,
    next: Next,
    reason: &str,
) -> Result<bool, Error> {
    let (state, pause_ms) = match next {
        Next::RetryIn(pause_ms) => ("pending", pause_ms),
        Next::Dead => ("dead", 0),
    };
    let text = "UPDATE {onetime_outbox} SET state = ?, lease_id = NULL, due_at = {now} + ?, \
        last_error = ? WHERE id = ? AND lease_id = ?";
    let update = Sql::new(schema, text).bind(state).bind(pause_ms).bind(reason);
    Ok(update.bind(lease.message_id).bind(lease.lease_id).execute(db).await? == 1)
}
