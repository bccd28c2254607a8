//! What the kits are built from. You need it only to write a kit of your own.

#[cfg(feature = "axum")]
pub use crate::http::{body::read_body, route::RouteOptions};
pub use crate::{
    admission::withdraw,
    engine::Engine,
    group::Groups,
    hash::framed_hash,
    identity::check_text,
    keyring::{seal, unseal},
    observe::observe,
    outcome::REPLAYED_HEADER,
    sql::statement::Sql,
    store::{
        guard::{Guard, require_guards},
        rows::{Rows, Upkeep},
    },
    time::{from_stored_time, millis, serialize_optional_time, serialize_time, to_stored_time},
    tx::{
        db::join,
        handle::{after_commit, detach, step},
        watch::Step,
        work::Work,
    },
};

// Only our own kits use the rest. They require this exact version, so any release may change it.

#[cfg(feature = "axum")]
#[doc(hidden)]
pub use crate::http::{
    body::read_response_body,
    origin::is_from_elsewhere,
    route::{FinalResponse, ProvisionalResponse, within},
};
#[doc(hidden)]
pub use crate::{
    external::{
        effect::external_call,
        sweep::{sum_swept, sweep_until},
    },
    identity::scope_hash,
    keyring::digest_forms,
    nonce::schema_and_clock,
    observe::gauge,
    operation::run::{admit_with_earlier_fingerprint, ready_claim, run_with_earlier_fingerprint},
    schema::{is_distributed, resolve},
    schemas::{in_each, refuse_named},
    store::{contradictions::report_contradiction, groups::ReadyClaim},
    tx::connection::run_to_end,
};
