use onetime::{Error, Schema, Tx, kit::Sql};
use sea_orm::{DatabaseConnection, QueryResult};
use uuid::Uuid;

use super::{LEASED, START_LEASE, Upserts};

/// Shared by all schemas: a wake-up for another one costs only a look.
pub(crate) const CHANNEL: &str = "onetime_outbox";

pub(super) static UPSERTS: Upserts = super::sqlite::ON_CONFLICT;

pub(super) async fn notify(tx: &Tx<'_>, schema: &Schema) -> Result<(), Error> {
    Sql::new(schema, "SELECT pg_notify(?, '')").bind(CHANNEL).execute(tx).await.map(drop)
}

/// One statement, which commits by itself. Each topic is read from its own end of the index,
/// so a backlog in a topic that nobody here handles costs nothing.
pub(super) async fn lease(
    pool: &DatabaseConnection,
    schema: &Schema,
    topics: &[&str],
    limit: i64,
    lease_id: Uuid,
    duration_ms: i64,
) -> Result<Vec<QueryResult>, Error> {
    let text = format!(
        "UPDATE {{onetime_outbox}} SET {START_LEASE} WHERE ctid = ANY(ARRAY(\
           SELECT due.ctid FROM unnest(?::text[]) AS handled (topic), LATERAL (\
             SELECT ctid, due_at FROM {{onetime_outbox}} \
             WHERE state = 'pending' AND topic = handled.topic AND due_at <= {{now}} \
             ORDER BY due_at LIMIT ? FOR UPDATE SKIP LOCKED\
           ) AS due ORDER BY due.due_at LIMIT ?\
         )) RETURNING {LEASED}"
    );
    let topics = topics.iter().map(|&topic| topic.to_owned());
    let update = Sql::new(schema, text).bind(lease_id).bind(duration_ms).bind_list(topics);
    update.bind(limit).bind(limit).rows(pool).await
}
