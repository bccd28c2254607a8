use std::time::Duration;

use super::Dialect;

pub(super) static DIALECT: Dialect = Dialect {
    // Unlike `now()` it moves within a transaction, and unlike `clock_timestamp()` an index
    // can be searched by it.
    now: "(date_part('epoch', statement_timestamp()) * 1000)::bigint",
    skip_locked: "FOR UPDATE SKIP LOCKED",
    for_update: "FOR UPDATE",
    by_id: "",
    delete: "DELETE FROM",
    has_schemas: true,
    numbered_parameters: true,
    housekeeping_isolation: None,
    survives_cancellation: true,
    batch_pause: Duration::ZERO,
    abandon: None,
};
