use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use futures_util::FutureExt;
use onetime::{Error, Schema, kit::Sql};
use sea_orm::{
    ActiveModelTrait, ConnectOptions, ConnectionTrait, Database, DatabaseConnection, EntityTrait,
    NotSet, QueryOrder, Set, sea_query::PostgresQueryBuilder, sqlx,
};
use tempfile::TempDir;
use tokio::runtime::Builder;
use uuid::Uuid;

use crate::citus;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    Postgres,
    /// A distributed schema, which the connections search first. The test runs in its scope, but the
    /// tasks that it spawns do not, so they send the statements of plain PostgreSQL.
    Citus,
    MySql,
    MySqlReadCommitted,
    /// With `innodb_snapshot_isolation` on, as from MariaDB 11.6.2. MySQL has no such setting.
    MySqlSnapshot,
}

/// The host's table. It has no unique key, so a second effect shows as a second row.
pub mod effect {
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "effect")]
    pub struct Model {
        #[sea_orm(primary_key)]
        pub id: i64,
        pub name: String,
    }

    #[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
    pub enum Relation {}

    impl ActiveModelBehavior for ActiveModel {}
}

pub async fn write_effect(db: &impl ConnectionTrait, name: &str) -> Result<i64, Error> {
    Ok(effect::ActiveModel { id: NotSet, name: Set(name.into()) }.insert(db).await?.id)
}

/// A migrated database of one test's own.
pub struct TestDb {
    pub engine: Engine,
    pub url: String,
    pub db: DatabaseConnection,
    home: Home,
}

enum Home {
    Folder(#[expect(dead_code, reason = "dropping it deletes the file")] TempDir),
    /// A cluster has the database on each of its nodes, and the coordinator comes first.
    Server {
        admins: Vec<DatabaseConnection>,
        name: String,
    },
}

/// Runs a test on a database that is dropped afterwards, whether it passes or not.
pub fn run(engine: Engine, test: impl AsyncFnOnce(&TestDb)) {
    run_on(TestDb::new(engine), Duration::from_secs(120), test);
}

pub fn run_on(
    database: impl Future<Output = TestDb>,
    limit: Duration,
    test: impl AsyncFnOnce(&TestDb),
) {
    run_in(Builder::new_multi_thread().worker_threads(2), database, limit, test);
}

pub fn run_in(
    runtime: &mut Builder,
    database: impl Future<Output = TestDb>,
    limit: Duration,
    test: impl AsyncFnOnce(&TestDb),
) {
    runtime.enable_all().build().unwrap().block_on(async {
        let database = database.await;
        let schema = schema_of(database.engine);
        let bounded = tokio::time::timeout(limit, schema.scope(Box::pin(test(&database))));
        let result = std::panic::AssertUnwindSafe(bounded).catch_unwind().await;
        database.remove().await;
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).expect("the test hung");
    });
}

fn schema_of(engine: Engine) -> Schema {
    match engine {
        Engine::Citus => Schema::distributed(citus::SCHEMA).unwrap(),
        _ => Schema::default(),
    }
}

impl TestDb {
    pub async fn new(engine: Engine) -> Self {
        let variable = match engine {
            Engine::Sqlite => {
                let folder = tempfile::tempdir().unwrap();
                static MIGRATED: OnceLock<Vec<u8>> = OnceLock::new();
                let file = folder.path().join("test.sqlite");
                let copy = MIGRATED.get();
                std::fs::write(&file, copy.map_or(&[][..], Vec::as_slice)).unwrap();
                let url = format!("sqlite://{}?mode=rwc", file.display());
                let database = Self::connect(engine, url, Home::Folder(folder)).await;
                if copy.is_none() {
                    database.migrate().await;
                    _ = MIGRATED.set(std::fs::read(file).unwrap());
                }
                database.create_table(effect::Entity).await;
                return database;
            }
            Engine::Postgres => "ONETIME_TEST_POSTGRES_URL",
            Engine::Citus => "ONETIME_TEST_CITUS_URL",
            Engine::MySql | Engine::MySqlReadCommitted | Engine::MySqlSnapshot => {
                "ONETIME_TEST_MYSQL_URL"
            }
        };
        Self::on_server(
            engine,
            &std::env::var(variable).unwrap_or_else(|_| panic!("set {variable}")),
        )
        .await
    }

    pub async fn on_server(engine: Engine, server_url: &str) -> Self {
        let admin = connect(engine, server_url, 1, |_| {}).await;
        let name = format!("onetime_test_{}", Uuid::new_v4().simple());
        let mut url = reqwest::Url::parse(server_url).unwrap();
        // `tests/run` keeps a migrated database on the PostgreSQL that it starts, since a copy is quicker.
        let template = std::env::var("ONETIME_TEST_TEMPLATE_URL").ok();
        let template = template
            .as_ref()
            .and_then(|url| url.strip_prefix(server_url.rsplit_once('/')?.0)?.strip_prefix('/'));
        let admins = if engine == Engine::Citus {
            citus::create_database(admin, &url, &name).await
        } else {
            let source =
                template.map(|template| format!("TEMPLATE {template}")).unwrap_or_default();
            admin.execute_unprepared(&format!("CREATE DATABASE {name} {source}")).await.unwrap();
            vec![admin]
        };
        url.set_path(&name);
        let database = Self::connect(engine, url.into(), Home::Server { admins, name }).await;
        if template.is_none() {
            database.migrate().await;
        }
        database.create_table(effect::Entity).await;
        database
    }

    async fn connect(engine: Engine, url: String, home: Home) -> Self {
        Self { engine, db: connect(engine, &url, 10, |_| {}).await, url, home }
    }

    /// Migrating takes MySQL longer than most tests do, so it repeats the tables that its first migration left.
    async fn migrate(&self) {
        static MYSQL_TABLES: OnceLock<String> = OnceLock::new();
        if let Some(script) = MYSQL_TABLES.get().filter(|_| self.is_mysql()) {
            self.db.execute_unprepared(script).await.unwrap();
            return;
        }
        schema_of(self.engine)
            .scope(onetime_migration::Migrator::new().up(&self.db))
            .await
            .unwrap();
        if self.is_mysql() {
            _ = MYSQL_TABLES.set(self.script_of_mysql_tables().await);
        }
    }

    async fn script_of_mysql_tables(&self) -> String {
        let texts = async |query: &str, column| {
            let rows = self.db.query_all_raw(self.statement(query)).await.unwrap();
            Vec::from_iter(rows.iter().map(|row| row.try_get_by_index::<String>(column).unwrap()))
        };
        let mut script = vec!["SET foreign_key_checks = 0".to_owned()];
        let tables = "SELECT CAST(table_name AS CHAR) FROM information_schema.tables WHERE table_schema = DATABASE()";
        for table in texts(tables, 0).await {
            script.extend(texts(&format!("SHOW CREATE TABLE {table}"), 1).await);
        }
        for version in texts("SELECT CAST(version AS CHAR) FROM onetime_migrations", 0).await {
            script.push(format!("INSERT INTO onetime_migrations (version, applied_at) VALUES ('{version}', UNIX_TIMESTAMP())"));
        }
        script.join(";") + "; SET foreign_key_checks = 1"
    }

    async fn remove(self) {
        let Home::Server { admins, name } = &self.home else { return };
        let admin = &admins[0];
        if self.engine == Engine::Citus {
            return citus::drop_database(admins, name).await;
        }
        if self.is_mysql() {
            // A transaction that a failed test left open would block the drop.
            let sessions = format!(
                "SELECT CAST(id AS SIGNED) FROM {} WHERE db = ?",
                sessions_table(admin).await
            );
            for row in Sql::new(&Schema::default(), sessions).bind(name).rows(admin).await.unwrap()
            {
                drop(
                    admin
                        .execute_unprepared(&format!(
                            "KILL {}",
                            row.try_get_by_index::<i64>(0).unwrap()
                        ))
                        .await,
                );
            }
        }
        let force = if self.engine == Engine::Postgres { "WITH (FORCE)" } else { "" };
        admin.execute_unprepared(&format!("DROP DATABASE {name} {force}")).await.unwrap();
    }

    /// A connection to each server, outside this database. A cluster's coordinator comes first.
    pub fn nodes(&self) -> &[DatabaseConnection] {
        match &self.home {
            Home::Server { admins, .. } => admins,
            Home::Folder(_) => &[],
        }
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.engine, Engine::Postgres | Engine::Citus)
    }

    /// Creates a PostgreSQL schema with no tables. On Citus it is distributed.
    pub async fn create_schema(&self, name: &str) -> Schema {
        let quoted = format!("\"{}\"", name.replace('"', "\"\""));
        self.db.execute_unprepared(&format!("CREATE SCHEMA {quoted}")).await.unwrap();
        if self.engine != Engine::Citus {
            return Schema::new(name).unwrap();
        }
        let distribute = "SELECT citus_schema_distribute(?::regnamespace)";
        Sql::new(&Schema::default(), distribute).bind(quoted).execute(&self.db).await.unwrap();
        Schema::distributed(name).unwrap()
    }

    pub fn is_mysql(&self) -> bool {
        matches!(self.engine, Engine::MySql | Engine::MySqlReadCommitted | Engine::MySqlSnapshot)
    }

    pub async fn create_table(&self, entity: impl EntityTrait) {
        let schema = sea_orm::Schema::new(self.db.get_database_backend());
        // Two columns of one enum would create it twice.
        let enums = schema.create_enum_from_entity(entity).into_iter();
        for statement in
            BTreeSet::from_iter(enums.map(|create| create.to_string(PostgresQueryBuilder)))
        {
            self.execute(&statement).await;
        }
        self.db.execute(&schema.create_table_from_entity(entity)).await.unwrap();
    }

    /// Another pool on the same database, as another process would have.
    pub async fn pool(&self, connections: u32) -> DatabaseConnection {
        self.pool_with(connections, |_| {}).await
    }

    pub async fn pool_with(
        &self,
        connections: u32,
        adjust: impl FnOnce(&mut ConnectOptions),
    ) -> DatabaseConnection {
        connect(self.engine, &self.url, connections, adjust).await
    }

    /// A pool that records the statements sent through it, other than BEGIN and COMMIT.
    pub async fn recording_pool(&self) -> (DatabaseConnection, impl Fn() -> Vec<String> + use<>) {
        let (mut pool, log) = (self.pool(2).await, Arc::new(Mutex::new(Vec::new())));
        let sink = Arc::clone(&log);
        pool.set_metric_callback(move |info| sink.lock().unwrap().push(info.statement.sql.clone()));
        (pool, move || std::mem::take(&mut *log.lock().unwrap()))
    }

    /// The committed effects' names, in order.
    pub async fn effects(&self) -> Vec<String> {
        let rows =
            effect::Entity::find().order_by_asc(effect::Column::Id).all(&self.db).await.unwrap();
        rows.into_iter().map(|row| row.name).collect()
    }

    /// Counts the rows of a table, which a `WHERE` may follow.
    pub async fn count(&self, rows: &str) -> i64 {
        self.number(&format!("SELECT COUNT(*) FROM {rows}")).await
    }

    pub async fn number(&self, query: &str) -> i64 {
        let row = self.db.query_one_raw(self.statement(query)).await.unwrap();
        row.unwrap().try_get_by_index(0).unwrap()
    }

    pub async fn execute(&self, statement: &str) -> u64 {
        self.db.execute_raw(self.statement(statement)).await.unwrap().rows_affected()
    }

    /// Sent through SeaORM, so that a test's short deadline does not apply to its own checks.
    fn statement(&self, text: &str) -> sea_orm::Statement {
        Sql::new(&Schema::default(), text).build_for(&self.db).unwrap()
    }

    /// How many of this database's sessions wait for a row or a lock that another holds.
    pub async fn blocked_sessions(&self) -> i64 {
        if let (true, Home::Server { admins, name }) = (self.is_postgres(), &self.home) {
            let waits = "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = ? AND wait_event_type = 'Lock'";
            let mut sessions = 0;
            for node in admins {
                sessions +=
                    Sql::new(&Schema::default(), waits).bind(name).number(node).await.unwrap();
            }
            return sessions;
        }
        if !self.is_mariadb().await {
            // MySQL 9 fails to read `innodb_trx` while any session's statement holds bytes.
            let waits = "SELECT COUNT(DISTINCT thread_id) FROM performance_schema.data_locks \
                WHERE object_schema = DATABASE() AND lock_status = 'WAITING'";
            return self.number(waits).await;
        }
        // InnoDB refreshes this table only after 100 ms without a read by anyone.
        static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let _turn = TURN.lock().await;
        tokio::time::sleep(Duration::from_millis(120)).await;
        self.count(
            "information_schema.innodb_trx JOIN information_schema.processlist \
             ON id = trx_mysql_thread_id WHERE db = DATABASE() AND trx_state = 'LOCK WAIT'",
        )
        .await
    }

    /// How many of this database's sessions on MySQL or MariaDB meet the condition.
    pub async fn sessions(&self, condition: &str) -> i64 {
        let table = sessions_table(&self.db).await;
        self.count(&format!("{table} WHERE db = DATABASE() AND {condition}")).await
    }

    pub async fn is_mariadb(&self) -> bool {
        self.is_mysql() && is_mariadb(&self.db).await
    }
}

async fn is_mariadb(db: &DatabaseConnection) -> bool {
    let query = "SELECT CAST(VERSION() LIKE '%MariaDB%' AS SIGNED)";
    Sql::new(&Schema::default(), query).number(db).await.unwrap() == 1
}

/// MySQL has deprecated the table that MariaDB has.
async fn sessions_table(db: &DatabaseConnection) -> &'static str {
    if is_mariadb(db).await {
        "information_schema.processlist"
    } else {
        "performance_schema.processlist"
    }
}

pub(crate) async fn connect(
    engine: Engine,
    url: &str,
    connections: u32,
    adjust: impl FnOnce(&mut ConnectOptions),
) -> DatabaseConnection {
    let mut options = ConnectOptions::new(url);
    options.max_connections(connections).sqlx_logging(false);
    // Many racers share two cores with other tests.
    options.map_sqlx_sqlite_opts(|sqlite| {
        sqlite.busy_timeout(Duration::from_secs(60)).pragma("synchronous", "OFF")
    });
    let setting = match engine {
        Engine::MySql => Some("DO 0"),
        Engine::MySqlReadCommitted => {
            Some("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        }
        Engine::MySqlSnapshot => {
            Some("SET @unused = 0 /*M! , SESSION innodb_snapshot_isolation = ON */")
        }
        Engine::Sqlite | Engine::Postgres | Engine::Citus => None,
    };
    if let Some(setting) = setting {
        options.map_sqlx_mysql_pool_opts(move |pool| {
            pool.after_connect(move |connection, _| {
                Box::pin(async move {
                    // The suite also tries each call in SeaORM's own transactions.
                    for statement in [setting, onetime::ALLOW_PARTIAL_COMMITS] {
                        sqlx::Executor::execute(&mut *connection, sqlx::raw_sql(statement)).await?;
                    }
                    Ok(())
                })
            })
        });
    }
    adjust(&mut options);
    Database::connect(options).await.unwrap()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A process migrates its first database and copies the later ones.
    #[tokio::test]
    async fn a_sqlite_database_that_the_first_overtakes_has_its_tables() {
        let mut slow = Box::pin(TestDb::new(Engine::Sqlite));
        assert!((&mut slow).now_or_never().is_none());
        TestDb::new(Engine::Sqlite).await;
        assert_eq!(slow.await.count("onetime_claims").await, 0);
    }
}
