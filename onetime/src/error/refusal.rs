//! Reads a server's refusal out of SeaORM's error, with no driver compiled in.

use sea_orm::{DbErr, RuntimeErr};
use sqlx::error::{DatabaseError, ErrorKind as Violation};

use super::codes::{Code, Meaning};

const CONNECTION_FAILURE: &str = "08006";

/// Citus reports most losses of a worker as a connection failure, but these as internal errors. Its
/// own messages are not translated.
const LOST_WORKER: [&str; 11] = [
    "failure on connection marked as essential",
    "could not connect to any active placements",
    "cannot connect to ",
    "failed to read result ",
    "execution cannot recover from multiple connection failures",
    // When a savepoint statement loses its worker, Citus passes on one of these from libpq. They
    // match only if the coordinator's `lc_messages` is English.
    "server closed the connection unexpectedly",
    "no connection to the server",
    "could not receive data from server",
    "could not send data to server",
    "SSL SYSCALL error",
    "SSL connection has been closed unexpectedly",
];

pub(crate) struct Refusal<'a> {
    error: &'a dyn DatabaseError,
    /// An SQLSTATE, or SQLite's result code.
    state: String,
}

pub(super) fn driver_error(error: &DbErr) -> Option<&sqlx::Error> {
    match error {
        DbErr::Conn(RuntimeErr::SqlxError(driver))
        | DbErr::Exec(RuntimeErr::SqlxError(driver))
        | DbErr::Query(RuntimeErr::SqlxError(driver)) => Some(driver),
        _ => None,
    }
}

/// What caused a database error, in words that hold no value of any row.
pub(super) fn cause(error: &DbErr) -> Option<String> {
    match driver_error(error)? {
        sqlx::Error::Io(io) => Some(io.kind().to_string()),
        _ => Refusal::of(error).map(|refusal| refusal.describe()),
    }
}

impl<'a> Refusal<'a> {
    pub(crate) fn of(error: &'a DbErr) -> Option<Self> {
        let error = driver_error(error)?.as_database_error()?;
        Some(Self { error, state: error.code().unwrap_or_default().into_owned() })
    }

    pub(crate) fn mysql_number_of(error: &'a DbErr) -> Option<u16> {
        Self::of(error)?.mysql_number()
    }

    /// sqlx offers MySQL's error number only with its driver, but the number leads the message.
    fn mysql_number(&self) -> Option<u16> {
        let after_number = format!(" ({}): ", self.state);
        self.error.to_string().split_once(&after_number)?.0.parse().ok()
    }

    pub(super) fn code(&self) -> Code<'_> {
        // An SQLSTATE has five characters, and SQLite's codes have fewer.
        match (self.mysql_number(), self.state.parse()) {
            (Some(number), _) => Code::MySql(number),
            (None, Ok(extended)) if self.state.len() < 5 => Code::Sqlite(extended),
            (None, _) if self.is_lost_worker() => Code::Postgres(CONNECTION_FAILURE),
            (None, _) => Code::Postgres(&self.state),
        }
    }

    fn is_lost_worker(&self) -> bool {
        let message = self.error.message();
        self.state == "XX000" && LOST_WORKER.iter().any(|start| message.starts_with(start))
    }

    pub(super) fn is_unique_violation(&self) -> bool {
        self.error.is_unique_violation()
    }

    pub(super) fn misses_our_table(&self) -> bool {
        let message = self.error.message();
        let is_missing =
            matches!(&*self.state, "42P01" | "42S02") || message.starts_with("no such table");
        is_missing && message.contains("onetime_")
    }

    /// Only PostgreSQL has a field for this. The others put it last in their messages, after
    /// any value.
    pub(super) fn constraint(&self) -> Option<&'a str> {
        let message = self.error.message();
        match (self.code(), self.error.kind()) {
            (Code::Postgres(_), _) => self.error.constraint(),
            (Code::Sqlite(_), Violation::Other) => None,
            (Code::Sqlite(_), _) => Some(message.split_once("constraint failed: ")?.1),
            (Code::MySql(_), Violation::UniqueViolation) => {
                message.rsplit_once(" for key '")?.1.strip_suffix('\'')
            }
            (Code::MySql(_), Violation::ForeignKeyViolation | Violation::CheckViolation) => {
                message.split_once("CONSTRAINT `")?.1.split('`').next()
            }
            (Code::MySql(_), _) => None,
        }
    }

    fn describe(&self) -> String {
        let code = match self.code() {
            Code::Postgres(state) => format!("SQLSTATE {state}"),
            Code::MySql(number) => format!("error {number}, SQLSTATE {}", self.state),
            Code::Sqlite(extended) => format!("SQLite code {extended}"),
        };
        match (self.code().meaning(), self.constraint()) {
            (Meaning::Passing(reason), _) => format!("{reason}: {code}"),
            (_, Some(constraint)) => format!("{code}, constraint {constraint:?}"),
            (_, None) => code,
        }
    }
}
