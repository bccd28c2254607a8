//! The core's SQL. How a key is won differs by engine, and lives in that engine's file.

pub(crate) mod claims;
pub(crate) mod leases;
pub(crate) mod nonces;

mod mysql;
mod postgres;
mod sqlite;

use crate::{Error, Tx, kit::Work};

/// Calls a function of the file for the engine that `$db` is connected to.
macro_rules! on_engine {
    ($function:ident($db:expr $(, $argument:expr)*)) => {{
        use $crate::store::{mysql, postgres, sqlite};
        match sea_orm::ConnectionTrait::get_database_backend($db) {
            sea_orm::DbBackend::Postgres => postgres::$function($db $(, $argument)*).await,
            sea_orm::DbBackend::MySql => mysql::$function($db $(, $argument)*).await,
            // Building a statement refuses an engine that we don't know.
            _ => sqlite::$function($db $(, $argument)*).await,
        }
    }};
}
use on_engine;

pub(crate) async fn require_guards(tx: &Tx<'_>) -> Result<(), Error> {
    match sea_orm::ConnectionTrait::get_database_backend(tx) {
        sea_orm::DbBackend::Sqlite => sqlite::require_guards(tx).await,
        _ => Ok(()),
    }
}

/// A closing statement that misses its row means that the transaction was lost on the way.
fn exactly_one(matched: u64) -> Result<(), Error> {
    if matched == 1 { Ok(()) } else { Err(Work::lost()) }
}
