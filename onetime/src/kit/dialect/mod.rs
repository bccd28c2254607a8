//! How the engines spell the things that every store needs.

mod mysql;
mod postgres;
mod sqlite;

use std::time::Duration;

use sea_orm::{DbBackend, IsolationLevel};

use crate::{Error, ErrorKind};

pub(super) struct Dialect {
    /// The database's clock, in milliseconds since the epoch.
    pub now: &'static str,
    pub skip_locked: &'static str,
    pub for_update: &'static str,
    /// Follows a table's name to keep a statement from locking its way through a scan.
    pub by_id: &'static str,
    /// Starts a `DELETE` whose table is aliased `doomed` and may be followed by `by_id`.
    pub delete: &'static str,
    pub has_schemas: bool,
    /// Parameters are `$1`, `$2`, and a list is bound as one array.
    pub numbered_parameters: bool,
    /// The level for our own housekeeping, where the default would lock more than it touches.
    pub housekeeping_isolation: Option<IsolationLevel>,
    /// The gap that lets other writers in between two batches of deletes.
    pub batch_pause: Duration,
    /// Whether the driver can be dropped in the middle of a statement.
    pub survives_cancellation: bool,
    /// Stands in for the deferred constraint that stops a host from committing failed work.
    pub abandon: Option<&'static str>,
}

impl Dialect {
    pub(super) fn of(backend: DbBackend) -> Result<&'static Self, Error> {
        match backend {
            DbBackend::Postgres => Ok(&postgres::DIALECT),
            DbBackend::Sqlite => Ok(&sqlite::DIALECT),
            DbBackend::MySql => Ok(&mysql::DIALECT),
            _ => Err(Error::new(ErrorKind::Misconfigured, "this database engine is not supported")),
        }
    }

    /// Whether a constraint can wait for COMMIT, which is what the guard is made of.
    pub(super) fn defers_constraints(&self) -> bool {
        self.abandon.is_none()
    }
}
