use std::time::Duration;

use super::Dialect;

pub(super) static DIALECT: Dialect = Dialect {
    now: "CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER)",
    // There is one writer, and our transactions take its lock when they begin.
    skip_locked: "",
    for_update: "",
    by_id: "",
    delete: "DELETE FROM",
    has_schemas: false,
    numbered_parameters: false,
    housekeeping_isolation: None,
    survives_cancellation: true,
    // Waiting writers poll for the lock, and would starve without it.
    batch_pause: Duration::from_millis(25),
    abandon: None,
};
