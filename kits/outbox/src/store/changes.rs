//! Lets a relay leave idle schemas alone, on PostgreSQL.
//!
//! Each message that is written draws its `change_number` from its schema's sequence, and [`note`] moves that sequence
//! for any other change. One statement can read the sequences of all schemas, and that touches none of their tables.
//! A sequence moves before its transaction commits, so the statement also says which outboxes still have a writer.

use onetime::{
    Error, Pool, Schema, Tx,
    kit::{self, Engine, Sql},
};
use sea_orm::FromQueryResult;

use super::table::Table;

/// Reading a sequence takes a lock, and a default server has room for 6,400 of those.
const SCHEMAS_PER_STATEMENT: usize = 2500;

#[derive(FromQueryResult)]
pub(crate) struct Sign {
    pub name: String,
    pub last_change: i64,
    pub has_writer: bool,
}

/// A schema that has no sign must be polled. So it is with Citus's, whose writers are on other nodes.
pub(crate) async fn signs(pool: &Pool, schemas: &[Schema]) -> Result<Vec<Sign>, Error> {
    let text = "SELECT name, COALESCE(pg_sequence_last_value(changes), 0) AS last_change, \
            to_regclass(quote_ident(name) || '.onetime_outbox')::oid IN \
            (SELECT relation FROM pg_locks WHERE mode = 'RowExclusiveLock' AND locktype = 'relation') AS has_writer \
        FROM unnest(?::text[]) AS name, to_regclass(quote_ident(name) || '.onetime_outbox_changes') AS changes \
        WHERE changes IS NOT NULL AND to_regclass(quote_ident(name) || '.onetime_outbox') IS NOT NULL";
    let local = schemas.iter().filter(|schema| !kit::is_distributed(pool, schema));
    let (names, mut signs) = (Vec::from_iter(local.filter_map(Schema::name)), Vec::new());
    for names in names.chunks(SCHEMAS_PER_STATEMENT) {
        signs.extend(
            Sql::new(&Schema::default(), text)
                .bind_list(names.iter().map(|&name| name.to_owned()))
                .all::<Sign>(pool)
                .await?,
        );
    }
    Ok(signs)
}

/// Makes relays look at the schema, for a change that writes no message. The `DELETE` makes this a writer of the outbox.
pub(crate) async fn note(tx: &Tx<'_>, table: &Table) -> Result<(), Error> {
    if Engine::of(tx)? == Engine::Postgres && !kit::is_distributed(tx, &table.schema) {
        table.sql("DELETE FROM {onetime_outbox} WHERE false").execute(tx).await?;
        // A schema that was migrated on Citus has no sequence, and the caller may not know that it is distributed.
        let sequence = Sql::new(&table.schema, "{onetime_outbox_changes}").build_for(tx)?.sql;
        table.sql("SELECT nextval(to_regclass(?))").bind(sequence).row(tx).await?;
    }
    Ok(())
}

/// In how many milliseconds the first message of these topics is due. A line that waits to be passed on is due now.
pub(crate) async fn next_due(
    pool: &Pool,
    table: &Table,
    topics: Vec<String>,
) -> Result<Option<i64>, Error> {
    let text = "SELECT MIN(due_at) - {now} AS wait FROM (\
        SELECT (SELECT MIN(due_at) FROM {onetime_outbox} WHERE state = 'pending' AND topic = name) AS due_at FROM unnest(?::text[]) AS name \
        UNION ALL (SELECT 0 FROM {onetime_outbox} WHERE finished_at IS NOT NULL AND expires_at IS NULL ORDER BY expires_at LIMIT 1)) AS firsts";
    Ok(table.sql(text).bind_list(topics).column(pool, "wait").await?.pop().flatten())
}
