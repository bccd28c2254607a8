//! The tables of onetime and all its kits.
//!
//! Either run the [`Migrator`], which keeps a history of its own:
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), onetime::Error> {
//! # let db = sea_orm::Database::connect("sqlite::memory:").await?;
//! onetime_migration::Migrator::new().up(&db).await?;
//! # Ok(()) }
//! ```
//!
//! or add [its migrations](Migrator::migrations) to your own migrator's list:
//!
//! ```
//! use sea_orm_migration::{MigrationTrait, MigratorTrait};
//!
//! struct AppMigrator;
//!
//! impl MigratorTrait for AppMigrator {
//!     fn migrations() -> Vec<Box<dyn MigrationTrait>> {
//!         let mut migrations = onetime_migration::Migrator::new().migrations();
//!         migrations.extend([/* your own */]);
//!         migrations
//!     }
//! }
//! ```

mod ddl;
mod lock;
mod m20261225_create_tables;

use onetime::{Error, ErrorKind, Schema};
use sea_orm::{DatabaseConnection, DbErr, DynIden, sea_query::IntoIden};
use sea_orm_migration::{MigrationName, MigrationTrait, MigratorTraitSelf};

use m20261225_create_tables::CreateTables;

/// Applies onetime's migrations, recording them in `onetime_migrations`. Several replicas may
/// run it at once.
#[derive(Clone, Debug, Default)]
pub struct Migrator {
    schema: Schema,
}

/// One migration, and whether the database has it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The migration's name.
    pub name: String,
    /// Whether its tables exist, whichever migrator made them.
    pub applied: bool,
}

impl Migrator {
    /// A migrator for the default schema.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts the tables in this schema, which must exist.
    #[must_use]
    pub fn schema(self, schema: Schema) -> Self {
        Self { schema }
    }

    /// The migrations, for your own migrator's list. Their names hold the schema's, so a list
    /// may have them once for each of several schemas.
    pub fn migrations(&self) -> Vec<Box<dyn MigrationTrait>> {
        vec![Box::new(CreateTables::new(&self.schema))]
    }

    /// Applies what is missing.
    pub async fn up(&self, db: &DatabaseConnection) -> Result<(), Error> {
        self.migrate(db, Direction::Up).await
    }

    /// Drops the tables. It refuses with `wrong_state` while they hold live claims, nonces,
    /// links or logical keys, or undelivered messages.
    pub async fn down(&self, db: &DatabaseConnection) -> Result<(), Error> {
        self.migrate(db, Direction::Down).await
    }

    /// Fails as [`down`](Self::down) would, and drops nothing.
    pub async fn check_down(&self, db: &DatabaseConnection) -> Result<(), Error> {
        CreateTables::new(&self.schema).refuse_if_in_use(db).await.map_err(explain)
    }

    /// Which migrations the database has. It changes nothing.
    pub async fn status(&self, db: &DatabaseConnection) -> Result<Vec<Status>, Error> {
        let migration = CreateTables::new(&self.schema);
        let applied = migration.is_applied(db).await?;
        Ok(vec![Status { name: migration.name().to_owned(), applied }])
    }

    async fn migrate(&self, db: &DatabaseConnection, direction: Direction) -> Result<(), Error> {
        let (db, history) = (db.clone(), History(self.clone()));
        // In a task of its own, so that a cancelled caller cannot leave MySQL's lock held.
        let task = tokio::spawn(async move {
            let txn = lock::acquire(&db, &history.0.schema).await?;
            let result = async {
                // Going down, this records tables that the host's own migrator made.
                history.up(&txn, None).await?;
                match direction {
                    Direction::Up => Ok(()),
                    Direction::Down => history.reset(&txn).await,
                }
            };
            let result = result.await.map_err(explain);
            lock::release(txn, result).await
        });
        task.await.map_err(Error::other)?
    }
}

#[derive(Clone, Copy)]
enum Direction {
    Up,
    Down,
}

struct History(Migrator);

impl MigratorTraitSelf for History {
    fn migrations(&self) -> Vec<Box<dyn MigrationTrait>> {
        self.0.migrations()
    }

    fn migration_table_name(&self) -> DynIden {
        "onetime_migrations".into_iden()
    }
}

fn explain(error: DbErr) -> Error {
    match error {
        DbErr::Migration(refusal) => Error::new(ErrorKind::WrongState, refusal),
        other => other.into(),
    }
}
