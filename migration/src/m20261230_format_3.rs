//! Format 3: a column for each fact that was folded into another, and the indexes that were missing.
//!
//! The slow changes come first, since a replica of format 2 can go on working beside them. From the
//! renames on, such a replica fails on every claim and link, and so cannot misread what the backfills move.

use crate::ddl::{Backfill, Change::*, Index, Migration, NULL, REQUIRED, Table, Type::*, index};

pub(crate) static MIGRATION: Migration = Migration {
    name: onetime::kit::LATEST_MIGRATION,
    tables: &[
        // A row for each background job, whose `id` is `H("onetime.duty", kind, name)`. Processes keep moving
        // `wanted_until` and `done_until` on. `first_at`, `passed_at` and `due_at` are for a periodic job.
        Table {
            name: "onetime_duties",
            columns: &[
                ("id", Hash, REQUIRED),
                ("wanted_until", Int64, REQUIRED),
                ("done_until", Int64, REQUIRED),
                ("first_at", Int64, NULL),
                ("passed_at", Int64, NULL),
                ("due_at", Int64, NULL),
                ("kind", Name, REQUIRED),
                ("name", Name, REQUIRED),
            ],
            indexes: &[],
            guard: None,
        },
        // `id` is
        // `H("onetime.webhook.endpoint.v1", partition, provider, "secret", "address" or "first", that text)`.
        // `endpoint` says whose it is.
        Table {
            name: "onetime_webhook_endpoints",
            columns: &[
                ("id", Hash, REQUIRED),
                ("created_at", Int64, REQUIRED),
                ("partition_name", Name, REQUIRED),
                ("endpoint", Name, REQUIRED),
            ],
            indexes: &[],
            guard: None,
        },
        // `id` is an operation, and `pruned_until` is the latest `issued_at` of its pruned nonces.
        Table {
            name: "onetime_nonce_horizons",
            columns: &[("id", Name, REQUIRED), ("pruned_until", Int64, REQUIRED)],
            indexes: &[],
            guard: None,
        },
        // It has one row, whose `secret` is the codes' key.
        Table {
            name: "onetime_coupon_keys",
            columns: &[("id", Name, REQUIRED), ("secret", Bytes, REQUIRED)],
            indexes: &[],
            guard: None,
        },
        // `kind` is `coupon` or `gift_card`. `used` is what its reserved and confirmed uses hold.
        Table {
            name: "onetime_coupons",
            columns: &[
                ("id", Uuid, REQUIRED),
                ("batch_id", Uuid, REQUIRED),
                ("created_at", Int64, REQUIRED),
                ("starts_at", Int64, NULL),
                ("ends_at", Int64, NULL),
                ("disabled_at", Int64, NULL),
                ("total", Int64, NULL),
                ("per_customer", Int64, NULL),
                ("used", Int64, REQUIRED),
                ("kind", Name, REQUIRED),
                ("partition_name", Name, REQUIRED),
                ("content", Bytes, REQUIRED),
            ],
            indexes: &[
                index("onetime_coupons_batch", "partition_name, batch_id, id"),
                index("onetime_coupons_creation", "created_at, id"),
            ],
            guard: None,
        },
        // `state` is `reserved`, `confirmed`, `released` or `returned`. A refund has the state `refund`, and names
        // its use in `refund_of`.
        Table {
            name: "onetime_coupon_uses",
            columns: &[
                ("id", Uuid, REQUIRED),
                ("coupon_id", Uuid, REQUIRED),
                ("person", Uuid, REQUIRED),
                ("refund_of", Uuid, NULL),
                ("created_at", Int64, REQUIRED),
                ("reserved_until", Int64, NULL),
                ("asked", Int64, REQUIRED),
                ("amount", Int64, REQUIRED),
                ("returned", Int64, REQUIRED),
                ("state", Name, REQUIRED),
                ("partition_name", Name, REQUIRED),
            ],
            indexes: &[
                index("onetime_coupon_uses_customer", "person, coupon_id"),
                index("onetime_coupon_uses_coupon", "coupon_id, created_at, id"),
                Index {
                    only: Some("reserved_until IS NOT NULL"),
                    ..index("onetime_coupon_uses_reservation", "coupon_id, reserved_until")
                },
            ],
            guard: None,
        },
        // Shared bodies and jobs' results. A row lives while a message names it. A job's result has the id that a
        // message would get under the id of the job's message, with the topic and the label `result`.
        Table {
            name: "onetime_outbox_bodies",
            columns: &[
                ("id", Uuid, REQUIRED),
                ("expires_at", Int64, REQUIRED),
                ("person", Uuid, NULL),
                ("partition_name", Name, REQUIRED),
                ("body", Bytes, REQUIRED),
            ],
            indexes: &[index("onetime_outbox_bodies_expiry", "expires_at")],
            guard: None,
        },
        // `id` is the topic. `ledger` is JSON: `used` counts starts by the time at which they stop counting, and
        // `holders` has each relay's permits.
        Table {
            name: "onetime_outbox_limits",
            columns: &[
                ("id", Name, REQUIRED),
                ("version", Int64, REQUIRED),
                ("ledger", Text, REQUIRED),
            ],
            indexes: &[],
            guard: None,
        },
        // `id` is the first 16 bytes of `H("onetime.schedule.v1", partition, topic, name)`. `rule` reads like
        // `every 60000 ms` or `0 3 * * * in Europe/Berlin`. `missed` is `run_once`, `run_all` or `skip`. A tick's
        // payload is `{"name", "at_ms"}`.
        Table {
            name: "onetime_schedules",
            columns: &[
                ("id", Uuid, REQUIRED),
                ("next_at", Int64, REQUIRED),
                ("last_message_id", Uuid, NULL),
                ("may_overlap", Int16, REQUIRED),
                ("is_declared", Int16, REQUIRED),
                ("partition_name", Name, REQUIRED),
                ("topic", Name, REQUIRED),
                ("name", Name, REQUIRED),
                ("missed", Name, REQUIRED),
                ("rule", Text, REQUIRED),
            ],
            indexes: &[
                index("onetime_schedules_next", "next_at"),
                index("onetime_schedules_partition", "partition_name, id"),
            ],
            guard: None,
        },
        // `id` is that of the claim which started it. `message_id` is its present message, and `alarm_id` is the
        // message for its time limit. Their payloads are `{"flow", "cause"}`.
        // `has_no_way_back` is 1 if the flow cannot turn back, or 2 during a last call that nothing could undo.
        // `asked` is `cancel`, `time_out`, `skip` or `skip_back`. The flow counts as stuck from `stuck_at`.
        Table {
            name: "onetime_flows",
            columns: &[
                ("id", Uuid, REQUIRED),
                ("person", Uuid, REQUIRED),
                ("message_id", Uuid, REQUIRED),
                ("alarm_id", Uuid, NULL),
                ("version", Int64, REQUIRED),
                ("created_at", Int64, REQUIRED),
                ("wakes_at", Int64, NULL),
                ("stuck_at", Int64, NULL),
                ("finished_at", Int64, NULL),
                ("expires_at", Int64, NULL),
                ("has_no_way_back", Int16, REQUIRED),
                ("state", Name, REQUIRED),
                ("name", Name, REQUIRED),
                ("step", Name, NULL),
                ("asked", Name, NULL),
                ("partition_name", Name, REQUIRED),
                ("problem", Text, NULL),
                ("content", Bytes, REQUIRED),
            ],
            indexes: &[
                index("onetime_flows_person", "person, id"),
                Index {
                    only: Some("stuck_at IS NOT NULL"),
                    ..index("onetime_flows_stuck", "stuck_at")
                },
                Index {
                    only: Some("expires_at IS NOT NULL"),
                    ..index("onetime_flows_expiry", "expires_at")
                },
            ],
            guard: None,
        },
        // The rows of one action share an `action_id`. Each has the `target_id` or the `topic` that it touched.
        Table {
            name: "onetime_actions",
            columns: &[
                ("id", Uuid, REQUIRED),
                ("action_id", Uuid, REQUIRED),
                ("target_id", Uuid, NULL),
                ("created_at", Int64, REQUIRED),
                ("expires_at", Int64, REQUIRED),
                ("partition_name", Name, REQUIRED),
                ("who", Name, REQUIRED),
                ("verb", Name, REQUIRED),
                ("outcome", Name, REQUIRED),
                ("topic", Name, NULL),
                ("report", Text, NULL),
            ],
            indexes: &[
                index("onetime_actions_action", "action_id"),
                index("onetime_actions_target", "target_id, id"),
                index("onetime_actions_expiry", "expires_at"),
            ],
            guard: None,
        },
        // `name` is the replica's host and process.
        Table {
            name: "onetime_replicas",
            columns: &[
                ("id", Uuid, REQUIRED),
                ("started_at", Int64, REQUIRED),
                ("seen_at", Int64, REQUIRED),
                ("stopped_at", Int64, NULL),
                ("partition_name", Name, REQUIRED),
                ("name", Name, REQUIRED),
                ("version", Name, REQUIRED),
            ],
            indexes: &[index("onetime_replicas_sighting", "seen_at")],
            guard: None,
        },
        // `id` is `H("onetime.webhook.refusal", partition, provider, endpoint, reason)`.
        Table {
            name: "onetime_webhook_refusals",
            columns: &[
                ("id", Hash, REQUIRED),
                ("first_at", Int64, REQUIRED),
                ("last_at", Int64, REQUIRED),
                ("refusals", Int64, REQUIRED),
                ("partition_name", Name, REQUIRED),
                ("provider", Name, REQUIRED),
                ("endpoint", Name, REQUIRED),
                ("reason", Name, REQUIRED),
            ],
            indexes: &[index("onetime_webhook_refusals_last", "last_at")],
            guard: None,
        },
    ],
    changes: &[
        AddColumn("onetime_claims", "settled_at", Int64),
        AddColumn("onetime_claims", "result_expires_at", Int64),
        AddColumn("onetime_claims", "person", Uuid),
        AddColumn("onetime_claims", "key_name", Bytes),
        AddColumn("onetime_claims", "absent_at", Int64),
        AddColumn("onetime_contradictions", "dismissed_at", Int64),
        AddColumn("onetime_nonces", "issued_at", Int64),
        AddColumn("onetime_links", "state_binding", Name),
        AddColumn("onetime_links", "browser_binding", Name),
        AddColumn("onetime_links", "key_name", Bytes),
        AddColumn("onetime_links", "upgraded_at", Int64),
        // These two are for guesses. `last_use` is a MAC of the last one.
        AddColumn("onetime_link_limits", "blocked_until", Int64),
        AddColumn("onetime_link_limits", "last_use", Bytes),
        AddColumn("onetime_payments", "person", Uuid),
        // `settled_at` is a record's first change, and `ended_at` its second.
        AddColumn("onetime_payments", "settled_at", Int64),
        AddColumn("onetime_payments", "ended_at", Int64),
        AddColumn("onetime_payments", "disputed", Int64),
        // Set for a row of format 2.
        AddColumn("onetime_payments", "upgraded_at", Int64),
        AddColumn("onetime_payments", "reason", Text),
        AddColumn("onetime_webhook_deliveries", "reason", Text),
        AddColumn("onetime_outbox", "lane", Hash),
        AddColumn("onetime_outbox", "person", Uuid),
        AddColumn("onetime_outbox", "queue", Int64OrZero),
        AddColumn("onetime_outbox", "body_id", Uuid),
        AddColumn("onetime_outbox", "body_bytes", Int64),
        AddColumn("onetime_outbox", "cancelled_at", Int64),
        AddColumn("onetime_outbox", "change_number", Int64),
        OnPlainPostgres("onetime_outbox", CHANGE_NUMBERS),
        AddColumn("onetime_outbox_logical_keys", "freed_at", Int64),
        AddColumn("onetime_outbox_logical_keys", "key_name", Bytes),
        AddIndex(
            "onetime_claims",
            Index {
                only: Some("result_expires_at IS NOT NULL"),
                ..index("onetime_claims_result_expiry", "result_expires_at")
            },
        ),
        AddIndex(
            "onetime_outbox_logical_keys",
            index("onetime_outbox_logical_keys_message", "message_id"),
        ),
        AddIndex("onetime_outbox", messages_by_id("onetime_outbox_pending", "state = 'pending'")),
        AddIndex("onetime_outbox", messages_by_id("onetime_outbox_waiting", "state = 'waiting'")),
        AddIndex(
            "onetime_contradictions",
            index("onetime_contradictions_dismissal", "dismissed_at"),
        ),
        AddIndex("onetime_payments", index("onetime_payments_person", "person, id")),
        AddIndex("onetime_payments", index("onetime_payments_creation", "created_at, id")),
        AddIndex("onetime_claims", index("onetime_claims_person", "person, claim_id")),
        AddIndex(
            "onetime_outbox",
            Index {
                only: Some("person IS NOT NULL"),
                ..index("onetime_outbox_person", "person, id")
            },
        ),
        AddIndex(
            "onetime_payments",
            Index {
                on_mysql: Some("reference(191)"),
                ..index("onetime_payments_reference", "reference")
            },
        ),
        RenameColumn("onetime_claims", "context", "request"),
        RenameColumn("onetime_links", "data", "content"),
        Fill(SETTLED_CLAIMS),
        Fill(RESULTS_EXPIRIES),
        Fill(KEYS_OF_PAYMENTS),
        Fill(LANES),
        NumberQueues,
        AddIndex(
            "onetime_outbox",
            Index {
                // Spelt unlike the index by due time, so that a statement can choose between the two.
                only: Some("state BETWEEN 'pending' AND 'pending'"),
                on_mysql: Some("state, topic, queue, due_at"),
                ..index("onetime_outbox_queue", "topic, queue, due_at")
            },
        ),
        AddIndex("onetime_outbox", index("onetime_outbox_creation", "created_at")),
        AddIndex(
            "onetime_outbox",
            Index { only: Some("body_id IS NOT NULL"), ..index("onetime_outbox_body", "body_id") },
        ),
        Fill(KEYS_WITH_TOMBSTONES),
        Fill(KEYS_OF_DISCARDED_MESSAGES),
        Fill(BINDINGS),
        Fill(LINKS_WITH_SHORT_CODES),
        DropTable("onetime_result_expiries"),
        DropTable("onetime_upgrades"),
    ],
};

/// A relay for many schemas reads this sequence to learn which have new messages. It holds no data, and the
/// application's role may not be the migrator's. Citus refuses it for a distributed table, whose schema is always polled.
const CHANGE_NUMBERS: &str = "CREATE SEQUENCE IF NOT EXISTS {onetime_outbox_changes} OWNED BY {onetime_outbox}.change_number; \
    GRANT USAGE ON SEQUENCE {onetime_outbox_changes} TO PUBLIC; \
    ALTER TABLE {onetime_outbox} ALTER change_number SET DEFAULT nextval({&onetime_outbox_changes})";

/// MySQL's index of dead letters has the messages of every state by id already.
const fn messages_by_id(name: &'static str, only: &'static str) -> Index {
    Index { only: Some(only), is_on_mysql: false, ..index(name, "id") }
}

/// An unfinished claim had an expiry only if the peer had settled it.
const SETTLED_CLAIMS: Backfill = Backfill {
    table: "onetime_claims",
    key: "claim_id",
    condition: "lease_until IS NOT NULL AND expires_at IS NOT NULL",
    statements: &["UPDATE {onetime_claims} SET settled_at = lease_until, expires_at = NULL \
                   WHERE claim_id {in} AND completed_at IS NULL"],
};

const RESULTS_EXPIRIES: Backfill = Backfill {
    table: "onetime_result_expiries",
    key: "id",
    condition: "1 = 1",
    statements: &[
        "UPDATE {onetime_claims} SET result_expires_at = COALESCE(result_expires_at, \
         (SELECT old.expires_at FROM {onetime_result_expiries} AS old WHERE old.id = claim_id)) \
         WHERE claim_id {in}",
        "DELETE FROM {onetime_result_expiries} WHERE id {in}",
    ],
};

/// A payment's key lasted a day, and its record 400 days. Now the key lasts as long. What was taken back
/// before the upgrade may have been booked by hand, so the record notes when that was. A row that has a
/// `person` was written after the upgrade, and is left alone.
const KEYS_OF_PAYMENTS: Backfill = Backfill {
    table: "onetime_payments",
    key: "id",
    condition: "upgraded_at IS NULL AND person IS NULL",
    statements: &[
        "UPDATE {onetime_claims} SET earliest_expiry = created_at + 34560000000, \
                   expires_at = {later}(expires_at, completed_at + 34560000000) \
                   WHERE claim_id {in} AND completed_at IS NOT NULL",
        "UPDATE {onetime_payments} {by_id} SET upgraded_at = {now} WHERE id {in}",
    ],
};

/// A lane was an ordering key with no place in a line.
const LANES: Backfill = Backfill {
    table: "onetime_outbox",
    key: "id",
    condition: "ordering_key IS NOT NULL AND ordinal IS NULL",
    statements: &["UPDATE {onetime_outbox} {by_id} SET lane = COALESCE(lane, ordering_key), \
                   ordering_key = NULL WHERE id {in}"],
};

/// A discarded message left a second row among the keys, whose digest was its own id.
const KEYS_WITH_TOMBSTONES: Backfill = Backfill {
    table: "onetime_outbox_logical_keys",
    key: "message_id",
    condition: "id = digest",
    statements: &[
        FREE_KEYS,
        "DELETE FROM {onetime_outbox_logical_keys} WHERE message_id {in} AND id = digest",
    ],
};

/// Format 1, and a handler that discarded its message, left no such row.
const KEYS_OF_DISCARDED_MESSAGES: Backfill = Backfill {
    table: "onetime_outbox",
    key: "id",
    condition: "state = 'discarded'",
    statements: &[FREE_KEYS],
};

const FREE_KEYS: &str =
    "UPDATE {onetime_outbox_logical_keys} SET freed_at = {now} WHERE message_id {in}";

/// A bound link's data was `bound.v1:<state>:<browser>:<data>`. Each MAC had 64 characters or none, and
/// at least one was there. So the 10th character is a colon without the first, and the 75th without
/// either.
const BINDINGS: Backfill = Backfill {
    table: "onetime_links",
    key: "id",
    condition: "substr(content, 1, 9) = 'bound.v1:'",
    statements: &["UPDATE {onetime_links} {by_id} SET \
         state_binding = CASE WHEN substr(content, 10, 1) <> ':' THEN substr(content, 10, 64) END, \
         browser_binding = CASE WHEN substr(content, 10, 1) = ':' THEN substr(content, 11, 64) \
         WHEN substr(content, 75, 1) <> ':' THEN substr(content, 75, 64) END, \
         content = NULLIF(substr(content, CASE WHEN substr(content, 75, 1) = ':' THEN 76 ELSE 140 END), '') \
         WHERE id {in} AND substr(content, 1, 9) = 'bound.v1:'"],
};

/// A code had 6 digits by default, and those that were sent must still work.
const LINKS_WITH_SHORT_CODES: Backfill = Backfill {
    table: "onetime_links",
    key: "id",
    condition: "used_at IS NULL AND revoked_at IS NULL AND upgraded_at IS NULL",
    statements: &["UPDATE {onetime_links} {by_id} SET upgraded_at = {now} WHERE id {in}"],
};
