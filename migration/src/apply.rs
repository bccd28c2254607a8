//! Applies migrations in parts, none of which keeps a writer waiting for long.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use onetime::{
    Db, Error, ErrorKind, Schema,
    kit::{Engine, Sql, Work},
};
use sea_orm::{DatabaseConnection, DatabaseExecutor, TransactionTrait, prelude::Uuid};

use crate::{
    ddl::{Backfill, Change, Index, Migration, Speller},
    history::{self, History},
    lock, structure,
};

const BATCH_ROWS: u32 = 1000;
const RIVAL_BUILD: &str = "another replica is building the same index";
/// How a part is tried again when a long transaction holds its table: for about ten minutes.
const RETRIES: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_secs(1)).with_jitter().with_max_times(300);

#[derive(Clone, Copy)]
enum Part {
    Tables,
    Change(&'static Change),
    Record,
}

/// Applies those of these migrations that the database lacks. In a transaction, all parts are part of it.
pub(crate) async fn apply(
    db: &DatabaseExecutor<'_>,
    schema: &Schema,
    migrations: &[&'static Migration],
) -> Result<(), Error> {
    let schema = &where_tables_are_made(db, schema).await?;
    let history = History::read(db, schema).await?;
    history.refuse_newer()?;
    let missing = Vec::from_iter(migrations.iter().copied().filter(|one| !history.has(one.name)));
    if missing.is_empty() {
        return Ok(());
    }
    // Nobody can be writing to a database with no tables, so there one transaction does it all.
    if let DatabaseExecutor::Connection(pool) = db
        && !structure::has_table(db, schema, "onetime_claims").await?
    {
        let txn = lock::acquire(pool, schema).await?;
        let applied = apply_parts(&(&txn).into(), schema, &missing).await;
        return lock::release(txn, applied).await;
    }
    apply_parts(db, schema, &missing).await
}

/// PostgreSQL finds a table anywhere on the search path, but makes one in the path's first schema.
pub(crate) async fn where_tables_are_made(db: &impl Db, schema: &Schema) -> Result<Schema, Error> {
    if Engine::of(db)? != Engine::Postgres || schema.name().is_some() {
        return Ok(schema.clone());
    }
    let select = Sql::new(schema, "SELECT current_schema()::text AS name");
    let first: Option<String> = select.column(db, "name").await?.pop().flatten();
    first.map_or(Ok(schema.clone()), |name| Schema::new(&name))
}

async fn apply_parts(
    db: &DatabaseExecutor<'_>,
    schema: &Schema,
    migrations: &[&'static Migration],
) -> Result<(), Error> {
    let is_mariadb = "SELECT CAST(VERSION() LIKE '%MariaDB%' AS SIGNED)";
    let engine = Engine::of(db)?;
    let mariadb = engine == Engine::MySql && Sql::new(schema, is_mariadb).number(db).await? == 1;
    for &migration in migrations {
        let applier = Applier { schema, migration, speller: Speller { engine, mariadb } };
        let mut parts = vec![Part::Tables];
        parts.extend(migration.changes.iter().map(Part::Change).chain([Part::Record]));
        match db {
            DatabaseExecutor::Connection(pool) => applier.one_by_one(pool, parts).await?,
            // Another replica may have held the lock before this one.
            _ if applier.is_recorded(db).await? => {}
            _ => applier.together(db, parts).await?,
        }
    }
    Ok(())
}

struct Applier<'a> {
    schema: &'a Schema,
    migration: &'static Migration,
    speller: Speller,
}

impl Applier<'_> {
    async fn together(&self, txn: &impl Db, parts: Vec<Part>) -> Result<(), Error> {
        for part in parts {
            match part {
                Part::Change(Change::Fill(backfill)) => self.fill(txn, backfill).await?,
                Part::Change(Change::NumberQueues) => self.number_queues(txn).await?,
                _ => execute(txn, self.schema, self.statements(txn, part).await?).await?,
            }
        }
        Ok(())
    }

    async fn one_by_one(&self, pool: &DatabaseConnection, parts: Vec<Part>) -> Result<(), Error> {
        for part in parts {
            let attempts = (|| self.attempt(pool, part)).retry(RETRIES).when(Error::is_retryable);
            attempts
                .notify(|error, _| tracing::warn!(%error, "a migration will try again"))
                .await?;
        }
        Ok(())
    }

    async fn attempt(&self, pool: &DatabaseConnection, part: Part) -> Result<(), Error> {
        match (part, self.speller.engine) {
            (Part::Change(Change::Fill(backfill)), _) => self.fill(pool, backfill).await,
            (Part::Change(Change::NumberQueues), _) => self.number_queues(pool).await,
            (Part::Change(Change::AddIndex(table, index)), Engine::Postgres) => {
                if structure::is_distributed(pool, self.schema, table).await? {
                    return self.index_on_workers(pool, table, index).await;
                }
                self.index_concurrently(pool, table, index).await
            }
            _ => {
                let txn = lock::acquire(pool, self.schema).await?;
                let applied = self.under_lock(&txn, part).await;
                lock::release(txn, applied).await
            }
        }
    }

    async fn under_lock(&self, txn: &impl Db, part: Part) -> Result<(), Error> {
        if self.is_recorded(txn).await? {
            return Ok(());
        }
        let statements = self.statements(txn, part).await?;
        let table = match part {
            Part::Change(Change::AddColumn(table, ..) | Change::RenameColumn(table, ..))
                if !statements.is_empty() =>
            {
                Some(*table)
            }
            Part::Tables | Part::Change(_) | Part::Record => None,
        };
        execute(
            txn,
            self.schema,
            [lock::be_impatient(self.speller.engine, table), statements].concat(),
        )
        .await
    }

    /// What is left to do of a part that changes no rows.
    async fn statements(&self, db: &impl Db, part: Part) -> Result<Vec<String>, Error> {
        let (schema, engine) = (self.schema, self.speller.engine);
        let change = match part {
            Part::Change(change) => change,
            Part::Record => return Ok(vec![history::record(self.migration.name)]),
            Part::Tables => {
                let mut statements = vec![history::create(engine)];
                for table in self.migration.tables {
                    if !structure::has_table(db, schema, table.name).await? {
                        statements.extend(self.speller.create(table));
                    }
                }
                return Ok(statements);
            }
        };
        let has = |names: Vec<String>, name: &str| names.iter().any(|known| known == name);
        Ok(Vec::from_iter(match *change {
            Change::AddColumn(table, name, kind) => {
                let is_done = has(structure::columns(db, schema, table).await?, name);
                (!is_done).then(|| {
                    format!(
                        "ALTER TABLE {{{table}}} ADD COLUMN {name} {}",
                        self.speller.spell(kind)
                    )
                })
            }
            Change::RenameColumn(table, old, new) => {
                let is_done = has(structure::columns(db, schema, table).await?, new);
                (!is_done).then(|| format!("ALTER TABLE {{{table}}} RENAME COLUMN {old} TO {new}"))
            }
            Change::AddIndex(table, ref index) => match engine {
                Engine::Postgres | Engine::Sqlite => Some(index.create(table, "")),
                Engine::MySql => {
                    let is_done = !index.is_on_mysql || self.is_built(db, table, index).await?;
                    (!is_done).then(|| {
                        let columns = index.on_mysql.unwrap_or(index.columns);
                        format!("CREATE INDEX {} ON {{{table}}} ({columns})", index.name)
                    })
                }
            },
            Change::DropTable(table) => Some(format!("DROP TABLE IF EXISTS {{{table}}}")),
            Change::OnPostgres(statement) => (engine == Engine::Postgres).then(|| statement.into()),
            Change::OnPlainPostgres(table, statement) => {
                let is_plain = engine == Engine::Postgres
                    && !structure::is_distributed(db, schema, table).await?;
                is_plain.then(|| statement.into())
            }
            Change::Fill(_) | Change::NumberQueues => None,
        }))
    }

    /// While Citus's workers build an index, the coordinator reports no progress, so another replica would
    /// drop the index as abandoned. So this first waits until no session is running the same `CREATE INDEX`.
    async fn index_on_workers(
        &self,
        pool: &DatabaseConnection,
        table: &str,
        index: &Index,
    ) -> Result<(), Error> {
        let running = "SELECT COUNT(*) FROM pg_stat_activity \
             WHERE datname = current_database() AND state = 'active' AND query = ?";
        let build = Sql::new(self.schema, index.create(table, "CONCURRENTLY")).build_for(pool)?.sql;
        while Sql::new(self.schema, running).bind(&build).number(pool).await? > 0 {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        match self.index_concurrently(pool, table, index).await {
            // Two builds that start together change the same catalogue rows, and one fails with an internal error.
            Err(error) if error.to_string().contains("SQLSTATE XX000") => {
                Err(Error::new(ErrorKind::Conflict, RIVAL_BUILD).with_source(error))
            }
            built => built,
        }
    }

    /// A build goes on in the server after its client is killed, and one that fails leaves an invalid
    /// index behind. So this waits for any that is running, and starts afresh after one that failed.
    async fn index_concurrently(
        &self,
        pool: &DatabaseConnection,
        table: &str,
        index: &Index,
    ) -> Result<(), Error> {
        let running = format!(
            "SELECT COUNT(*) FROM pg_stat_progress_create_index \
             WHERE datname = current_database() AND relid = {{#{table}}}"
        );
        while Sql::new(self.schema, &running).number(pool).await? > 0 {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        if self.is_built(pool, table, index).await? {
            return Ok(());
        }
        // A table has columns, and so has an index.
        if structure::has_table(pool, self.schema, index.name).await? {
            let lock = format!("LOCK TABLE {{{table}}} IN SHARE UPDATE EXCLUSIVE MODE");
            let txn = pool.begin().await?;
            // A build holds this lock to its end, so an index that is invalid under it has been abandoned.
            execute(
                &txn,
                self.schema,
                [lock::be_impatient(Engine::Postgres, None), vec![lock]].concat(),
            )
            .await?;
            if !self.is_built(&txn, table, index).await? {
                execute(
                    &txn,
                    self.schema,
                    vec![format!("DROP INDEX IF EXISTS {{{}}}", index.name)],
                )
                .await?;
            }
            txn.commit().await?;
        }
        match execute(pool, self.schema, vec![index.create(table, "CONCURRENTLY")]).await {
            Ok(()) if self.is_built(pool, table, index).await? => Ok(()),
            Err(error) if !error.is_unique_violation() => Err(error),
            _ => Err(Error::new(ErrorKind::Conflict, RIVAL_BUILD)),
        }
    }

    async fn is_recorded(&self, db: &impl Db) -> Result<bool, Error> {
        Ok(History::read(db, self.schema).await?.has(self.migration.name))
    }

    async fn is_built(&self, db: &impl Db, table: &str, index: &Index) -> Result<bool, Error> {
        Ok(structure::indexes(db, self.schema, table).await?.iter().any(|name| name == index.name))
    }

    async fn fill(&self, db: &impl Db, backfill: &Backfill) -> Result<(), Error> {
        // An earlier run, or another replica, may have finished and dropped the table.
        let is_dropped =
            async || structure::has_table(db, self.schema, backfill.table).await.map(|has| !has);
        if is_dropped().await? {
            return Ok(());
        }
        match self.fill_batches(db, backfill).await {
            Err(error) if error.kind() == ErrorKind::MigrationsMissing && is_dropped().await? => {
                Ok(())
            }
            filled => filled,
        }
    }

    async fn fill_batches(&self, db: &impl Db, backfill: &Backfill) -> Result<(), Error> {
        let Backfill { table, key, condition, statements } = *backfill;
        let mut after = None;
        loop {
            let select =
                Sql::new(self.schema, format!("SELECT {key} FROM {{{table}}} WHERE {condition}"));
            let page = select.page(key, onetime::Cursor::after(after, BATCH_ROWS));
            let keys: Vec<Uuid> = page.scanning().column(db, key).await?;
            let Some(&last) = keys.last() else { return Ok(()) };
            // A replica that has finished may be serving already, and its new rows must not be taken for old ones.
            if self.is_recorded(db).await? {
                return Ok(());
            }
            after = Some(last);
            let batch = Work::housekeeping(db, async |tx| {
                for &statement in statements {
                    Sql::new(self.schema, statement).bind_list(keys.clone()).execute(tx).await?;
                }
                Ok(())
            });
            batch.await?;
            self.let_writers_in().await;
        }
    }

    async fn number_queues(&self, db: &impl Db) -> Result<(), Error> {
        let mut after = None;
        loop {
            let select = Sql::new(
                self.schema,
                "SELECT id, partition_name, lane FROM {onetime_outbox} WHERE queue = 0",
            );
            let rows = select
                .page("id", onetime::Cursor::after(after, BATCH_ROWS))
                .scanning()
                .rows(db)
                .await?;
            let Some(last) = rows.last() else { return Ok(()) };
            after = Some(last.try_get("", "id")?);
            let mut queues = std::collections::BTreeMap::<i64, Vec<Uuid>>::new();
            for row in rows {
                let (partition, lane): (String, Option<Vec<u8>>) =
                    (row.try_get("", "partition_name")?, row.try_get("", "lane")?);
                queues
                    .entry(onetime::kit::queue_number(&partition, lane.as_deref()))
                    .or_default()
                    .push(row.try_get("", "id")?);
            }
            let batch = Work::housekeeping(db, async |tx| {
                for (number, ids) in queues {
                    let text = "UPDATE {onetime_outbox} {by_id} SET queue = ? + CASE WHEN last_error IS NULL THEN 0 ELSE 1 END WHERE id {in}";
                    Sql::new(self.schema, text).bind(number).bind_list(ids).execute(tx).await?;
                }
                Ok(())
            });
            batch.await?;
            self.let_writers_in().await;
        }
    }

    /// SQLite's waiting writers poll for the lock, and would starve without a gap.
    async fn let_writers_in(&self) {
        if self.speller.engine == Engine::Sqlite {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }
}

/// Sends statements that have no values, and no deadline.
pub(crate) async fn execute(
    db: &impl Db,
    schema: &Schema,
    statements: Vec<String>,
) -> Result<(), Error> {
    for text in statements {
        db.execute_unprepared(&Sql::new(schema, text).build_for(db)?.sql).await?;
    }
    Ok(())
}
