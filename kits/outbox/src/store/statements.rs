//! The pieces of SQL that several of the store's files use.

use onetime::{Db, Error, kit::Engine};

use crate::schedule::SMALL_BYTES;

pub(super) const ROWS_PER_STATEMENT: usize = 500;

/// A pending message that may be leased now.
pub(super) const FREE: &str = "due_at <= {now} AND (lease_id IS NULL OR lease_until <= {now})";

/// A message's named lane. It is stored as an ordering key that has no place in a line.
pub(super) const GROUP: &str = "(CASE WHEN ordinal IS NULL THEN ordering_key END)";

/// The bytes that a message takes, as a 64-bit number.
pub(super) fn size(engine: Engine) -> String {
    as_64_bits(engine, "length(payload) + COALESCE(length(headers), 0)")
}

/// The columns of a leased message. A large payload is left out.
pub(super) fn leased_columns(engine: Engine) -> String {
    format!(
        "id, attempts, ordinal, ordering_key, claim_id, partition_name, topic, headers, {} AS bytes, \
         CASE WHEN length(payload) <= {SMALL_BYTES} THEN payload END AS payload",
        as_64_bits(engine, "length(payload)"),
    )
}

fn as_64_bits(engine: Engine, number: &str) -> String {
    match engine {
        Engine::Postgres | Engine::Sqlite => format!("CAST({number} AS bigint)"),
        Engine::MySql => format!("CAST({number} AS SIGNED)"),
    }
}

/// The function that gives the later of two times.
pub(crate) fn later(db: &impl Db) -> Result<&'static str, Error> {
    Ok(match Engine::of(db)? {
        Engine::Postgres | Engine::MySql => "GREATEST",
        Engine::Sqlite => "MAX",
    })
}

pub(super) const START_LEASE: &str =
    "lease_id = ?, lease_until = {now} + ?, attempts = attempts + 1";

/// How an engine spells the statements that meet an existing row.
pub(super) struct Upserts {
    /// Skips the row, and counts only real inserts. `None` where the count cannot be trusted.
    pub skip_counted: Option<&'static str>,
    /// Skips the row, after waiting for whoever is inserting it.
    pub skip: &'static str,
    /// Locks the ordering key's row, and adds the new `last_ordinal` to the old.
    pub add_ordinals: &'static str,
}

pub(super) fn upserts(db: &impl Db) -> Result<Upserts, Error> {
    Ok(match Engine::of(db)? {
        Engine::Postgres | Engine::Sqlite => Upserts {
            skip_counted: Some("ON CONFLICT (id) DO NOTHING"),
            skip: "ON CONFLICT (id) DO NOTHING",
            add_ordinals: "ON CONFLICT (id) DO UPDATE \
                SET last_ordinal = onetime_outbox_ordering_keys.last_ordinal + excluded.last_ordinal",
        },
        Engine::MySql => Upserts {
            // A duplicate counts as one row, just as an insert does.
            skip_counted: None,
            skip: "ON DUPLICATE KEY UPDATE id = id",
            add_ordinals: "ON DUPLICATE KEY UPDATE last_ordinal = last_ordinal + VALUES(last_ordinal)",
        },
    })
}
