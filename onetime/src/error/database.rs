//! Sorts database errors by who must act on them.

use sea_orm::{DbErr, RuntimeErr};
use sqlx::error::DatabaseError;

use super::{Error, ErrorKind};

/// What a [`Tx`](crate::Tx) answers once it can no longer commit.
pub(crate) const POISONED: &str = "an earlier statement or call in this transaction failed or \
    was cancelled, so it can no longer commit";

impl From<DbErr> for Error {
    fn from(error: DbErr) -> Self {
        let classified = match (&error, driver_error(&error)) {
            (_, Some(sqlx::Error::Database(refusal))) => from_refusal(refusal.as_ref()),
            (DbErr::ConnectionAcquire(_), _) | (_, Some(sqlx::Error::PoolTimedOut)) => Error::new(
                ErrorKind::Unavailable,
                "no connection came in time: the database is down or the pool is exhausted",
            ),
            (DbErr::Conn(_), _) => unreachable_database(),
            (_, Some(driver)) if is_broken_connection(driver) => unreachable_database(),
            (DbErr::Custom(text), _) if text == POISONED => {
                Error::new(ErrorKind::TransactionAborted, POISONED)
            }
            (DbErr::RecordNotFound(_) | DbErr::RecordNotUpdated, _) => ErrorKind::NotFound.into(),
            _ => Error::new(ErrorKind::Database, "a database call failed; see the source"),
        };
        classified.with_source(error)
    }
}

impl Error {
    /// Only a refusal that the server spelled out proves that a commit did not happen.
    pub(crate) fn from_commit(error: DbErr) -> Self {
        let refused = match refusal(&error) {
            Some(refusal) if refusal.is_foreign_key_violation() => true,
            Some(refusal) if refusal.is_unique_violation() => true,
            Some(refusal) => matches!(
                from_refusal(refusal).kind,
                ErrorKind::Conflict | ErrorKind::MigrationsMissing
            ),
            None => matches!(error, DbErr::ConnectionAcquire(_)),
        };
        if refused {
            error.into()
        } else {
            Error::from(ErrorKind::CommitUnknown).with_source(error)
        }
    }
}

/// MySQL's error number. sqlx offers it only with its driver, but it leads the message.
pub(crate) fn mysql_number(error: &DbErr) -> Option<u16> {
    number_of(refusal(error)?)
}

fn number_of(refusal: &dyn DatabaseError) -> Option<u16> {
    let after_number = format!(" ({}): ", refusal.code()?);
    refusal.to_string().split_once(&after_number)?.0.parse().ok()
}

fn driver_error(error: &DbErr) -> Option<&sqlx::Error> {
    match error {
        DbErr::Conn(RuntimeErr::SqlxError(driver))
        | DbErr::Exec(RuntimeErr::SqlxError(driver))
        | DbErr::Query(RuntimeErr::SqlxError(driver)) => Some(driver),
        _ => None,
    }
}

fn refusal(error: &DbErr) -> Option<&dyn DatabaseError> {
    driver_error(error)?.as_database_error().map(|refusal| refusal as _)
}

fn is_broken_connection(error: &sqlx::Error) -> bool {
    use sqlx::Error::{Io, PoolClosed, Protocol, Tls, WorkerCrashed};
    matches!(error, Io(_) | Tls(_) | Protocol(_) | PoolClosed | WorkerCrashed)
}

fn unreachable_database() -> Error {
    Error::new(ErrorKind::Unavailable, "the database cannot be reached")
}

fn from_refusal(refusal: &dyn DatabaseError) -> Error {
    let code = refusal.code().unwrap_or_default();
    let message = refusal.message();
    let missing_table = matches!(&*code, "42P01" | "42S02") || message.starts_with("no such table");
    if missing_table && message.contains("onetime_") {
        let detail = "onetime's tables are missing from this schema: run the migrations";
        return Error::new(ErrorKind::MigrationsMissing, detail);
    }
    // Five characters are an SQLSTATE; SQLite's extended codes are shorter.
    let (kind, what) = match (&*code, number_of(refusal)) {
        ("3F000", _) => (
            ErrorKind::MigrationsMissing,
            "the schema does not exist: create it, then run the migrations",
        ),
        ("40001" | "40P01" | "517", _) | (_, Some(1020)) => {
            (ErrorKind::Conflict, "the transaction lost a race with another")
        }
        ("55P03" | "5" | "6" | "261" | "262" | "773", _) | (_, Some(1205)) => {
            (ErrorKind::Unavailable, "a lock was not granted in time")
        }
        ("25P02", _) => (ErrorKind::TransactionAborted, POISONED),
        (_, Some(1053 | 1927 | 4031)) => (ErrorKind::Unavailable, "the server closed the session"),
        (state, _) if state.len() == 5 && matches!(state.get(..2), Some("08" | "53" | "57")) => {
            (ErrorKind::Unavailable, "the database cannot serve the request now")
        }
        _ => (ErrorKind::Database, "the database refused a statement; see the source"),
    };
    Error::new(kind, format!("{what} (database code {code})"))
}
