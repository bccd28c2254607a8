//! Format 1.

mod tables;

use onetime::{Error, ErrorKind, Schema, kit::Sql};
use sea_orm::{ConnectionTrait, DbBackend, DbErr, prelude::async_trait::async_trait};
use sea_orm_migration::{MigrationName, MigrationTrait, SchemaManager};

use crate::ddl::Engine;
use tables::TABLES;

/// What must not be dropped.
const IN_USE: [(&str, &str); 5] = [
    ("live claims", "{onetime_claims} WHERE completed_at IS NULL OR expires_at > {now}"),
    ("live nonces", "{onetime_nonces} WHERE expires_at > {now}"),
    (
        "live links",
        "{onetime_links} WHERE used_at IS NULL AND revoked_at IS NULL AND expires_at > {now}",
    ),
    ("undelivered messages", "{onetime_outbox} WHERE finished_at IS NULL"),
    ("live logical keys", "{onetime_outbox_logical_keys} WHERE expires_at > {now}"),
];

pub(crate) struct CreateTables {
    name: String,
    schema: Schema,
}

impl CreateTables {
    pub(crate) fn new(schema: &Schema) -> Self {
        let suffix = schema.name().map(|name| format!("_in_{name}")).unwrap_or_default();
        let name = format!("m20261225_000001_onetime_create_tables{suffix}");
        Self { name, schema: schema.clone() }
    }

    pub(crate) async fn is_applied(&self, db: &impl onetime::Db) -> Result<bool, Error> {
        for table in TABLES {
            let probe = format!("SELECT 1 FROM {{{}}} WHERE 1 = 0", table.name);
            match Sql::new(&self.schema, probe).rows(db).await {
                Err(error) if error.kind() == ErrorKind::MigrationsMissing => return Ok(false),
                result => result?,
            };
        }
        Ok(true)
    }

    pub(crate) async fn refuse_if_in_use(&self, db: &impl ConnectionTrait) -> Result<(), DbErr> {
        for (what, rows) in IN_USE {
            let count = match self.number(db, format!("SELECT COUNT(*) FROM {rows}")).await {
                Err(error) if Error::from(error.clone()).kind() == ErrorKind::MigrationsMissing => {
                    0
                }
                count => count?,
            };
            if count > 0 {
                return Err(DbErr::Migration(format!(
                    "the tables hold {what} ({count}), so they stay"
                )));
            }
        }
        Ok(())
    }

    async fn number(&self, db: &impl ConnectionTrait, text: String) -> Result<i64, DbErr> {
        let row = db.query_one_raw(self.statement(db, text)?).await?;
        row.map_or(Ok(0), |row| row.try_get_by_index(0))
    }

    async fn execute(&self, db: &impl ConnectionTrait, text: String) -> Result<(), DbErr> {
        db.execute_unprepared(&self.statement(db, text)?.sql).await.map(drop)
    }

    fn statement(
        &self,
        db: &impl ConnectionTrait,
        text: String,
    ) -> Result<sea_orm::Statement, DbErr> {
        let statement = Sql::new(&self.schema, text).build(db.get_database_backend());
        statement.map_err(|error| DbErr::Migration(error.to_string()))
    }
}

impl MigrationName for CreateTables {
    fn name(&self) -> &str {
        &self.name
    }
}

#[async_trait]
impl MigrationTrait for CreateTables {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        let (db, backend) = (manager.get_connection(), manager.get_database_backend());
        let is_mariadb = "SELECT CAST(VERSION() LIKE '%MariaDB%' AS SIGNED)";
        let mariadb = backend == DbBackend::MySql && self.number(db, is_mariadb.into()).await? == 1;
        let engine = Engine { backend, mariadb };
        for statement in TABLES.iter().flat_map(|table| engine.create(table)) {
            self.execute(db, statement).await?;
        }
        if backend == DbBackend::Postgres {
            // With room for a second version of every row in its page, a lease touches no index.
            self.execute(db, "ALTER TABLE {onetime_outbox} SET (fillfactor = 45)".into()).await?;
        }
        Ok(())
    }

    async fn down(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        let db = manager.get_connection();
        let names: Vec<_> =
            TABLES.iter().rev().map(|table| format!("{{{}}}", table.name)).collect();
        if manager.get_database_backend() == DbBackend::Postgres {
            // Waits for running admissions, which the counts would miss.
            self.execute(db, format!("LOCK TABLE {}", names.join(", "))).await?;
        }
        self.refuse_if_in_use(db).await?;
        for name in names {
            self.execute(db, format!("DROP TABLE IF EXISTS {name}")).await?;
        }
        Ok(())
    }
}
