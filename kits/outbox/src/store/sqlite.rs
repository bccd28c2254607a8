use super::Upserts;

/// SQLite took this syntax from PostgreSQL.
pub(super) const ON_CONFLICT: Upserts = Upserts {
    skip_counted: Some("ON CONFLICT (id) DO NOTHING"),
    skip: "ON CONFLICT (id) DO NOTHING",
    add_ordinals: "ON CONFLICT (id) DO UPDATE \
        SET last_ordinal = onetime_outbox_ordering_keys.last_ordinal + excluded.last_ordinal",
};

pub(super) static UPSERTS: Upserts = ON_CONFLICT;
