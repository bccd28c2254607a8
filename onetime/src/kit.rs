//! What the kits are built from. You need it only to write a kit of your own, and it has all that
//! ours use.

#[cfg(feature = "axum")]
pub use crate::http::body::Uploads;
#[cfg(feature = "axum")]
pub use crate::http::body::read_body;
#[cfg(feature = "axum")]
pub use crate::http::body::read_response_body;
#[cfg(feature = "axum")]
pub use crate::http::route::FinalResponse;
#[cfg(feature = "axum")]
pub use crate::http::route::ProvisionalResponse;
#[cfg(feature = "axum")]
pub use crate::http::route::RouteOptions;
#[cfg(feature = "axum")]
pub use crate::http::route::is_from_elsewhere;
#[cfg(feature = "axum")]
pub use crate::http::route::within;
pub use crate::{
    admission::withdraw,
    background::{Background, Stop},
    blocking::off_runtime,
    duty::Duty,
    engine::Engine,
    external::{effect::external_call, sweep::sweep_until},
    group::{Alone, Groups},
    handle::kits_of,
    hash::framed_hash,
    identity::{
        MAX_KEY_BYTES, check_text, identity_hash, person_of_scope, person_of_subject, scope_hash,
    },
    key_header::{KEY_HEADER, key_in_headers},
    keyring::{derived_keys, digest_forms, key_name, mask, seal, unmask, unseal},
    nonce::schema_and_clock,
    observe::{gauge, observe},
    operation::run::{
        admit_with_earlier_fingerprint, pauses_for_a_rival, ready_claim,
        run_with_earlier_fingerprint,
    },
    outcome::REPLAYED_HEADER,
    schemas::{in_each, schemas_of},
    sending::{retry_after, standard_webhook_headers},
    sql::statement::Sql,
    store::{
        catalogue::{LATEST_MIGRATION, TABLES, Table, queue_number, refuse_newer},
        contradictions::report_contradiction,
        duties::{Turns, is_being_done, neglected_duties, on_duty, periodically, report_duties},
        groups::{ReadyClaim, rows_of},
        guard::{Guard, require_guards},
        rows::Rows,
        sealed::{RowPart, Sealed},
        upkeep::Upkeep,
    },
    time::{from_stored_time, millis, serialize_optional_time, serialize_time, to_stored_time},
    tx::{
        db::{is_distributed, is_transaction, join, keyring_of, schema_of},
        handle::{after_commit, detach, for_claim, for_person, person_of, step},
        watch::Step,
        work::{Series, Work},
    },
};
