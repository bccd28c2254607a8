use std::time::Duration;

use sea_orm::IsolationLevel;

use super::Dialect;

pub(super) static DIALECT: Dialect = Dialect {
    // `UNIX_TIMESTAMP(NOW(3))` is ambiguous for an hour a year outside UTC.
    now: "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(3)) DIV 1000)",
    skip_locked: "FOR UPDATE SKIP LOCKED",
    for_update: "FOR UPDATE",
    by_id: "FORCE INDEX (PRIMARY)",
    delete: "DELETE doomed FROM",
    has_schemas: false,
    numbered_parameters: false,
    // REPEATABLE READ locks the gaps between rows, which would hold up unrelated inserts.
    housekeeping_isolation: Some(IsolationLevel::ReadCommitted),
    survives_cancellation: false,
    batch_pause: Duration::ZERO,
    // Without the second statement, the host's later writes would commit one by one.
    abandon: Some("ROLLBACK; START TRANSACTION READ ONLY"),
};
