//! What the kits are built from. You need it only to write a kit of your own.

pub(crate) mod uncancelled;

mod dialect;
mod guard;
mod rows;
mod sql;
mod work;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::{HeaderName, HeaderValue};
use sha2::{Digest, Sha256};

pub use crate::{identity::check_text, operation::observe, tx::Step};
pub use guard::Guard;
pub use rows::{Rows, Upkeep};
pub use sql::Sql;
pub use work::Work;

use crate::{Admission, Error, ErrorKind, InTransaction, Tx};

/// The header that marks a response as a replay.
#[allow(clippy::declare_interior_mutable_const, reason = "static headers are never mutated")]
pub const REPLAYED_HEADER: (HeaderName, HeaderValue) =
    (HeaderName::from_static("idempotent-replayed"), HeaderValue::from_static("true"));

/// The handle on the caller's transaction.
pub fn join(tx: &impl InTransaction) -> Tx<'_> {
    tx.join()
}

/// A handle that borrows nothing, for a transaction that onetime began. If it is kept past the
/// end of the work, nothing commits.
pub fn detach(tx: &Tx<'_>) -> Result<Tx<'static>, Error> {
    tx.detached()
        .ok_or_else(|| Error::new(ErrorKind::Misconfigured, "the transaction is the host's"))
}

/// Gives a key back before any user code has run under it, leaving the transaction usable.
pub async fn withdraw<T>(admission: Admission<'_, T>) -> Result<(), Error> {
    admission.withdraw().await
}

/// Fails if the database would not enforce a `guard` column of your own.
pub async fn require_guards(tx: &Tx<'_>) -> Result<(), Error> {
    crate::store::require_guards(tx).await
}

/// Starts a step that must be [finished](Step::finish) before `tx` can commit.
pub fn step(tx: &Tx<'_>) -> Step {
    Step::on(tx.watch())
}

/// Calls `hook` after the commit, if onetime owns the transaction. SeaORM offers no way to
/// learn of the host's own commit, so there the hook is dropped.
pub fn after_commit(tx: &Tx<'_>, hook: impl FnOnce() + Send + 'static) {
    tx.add_hook(Box::new(hook));
}

/// SHA-256 over the fields, each preceded by its length as a big-endian `u64`.
pub fn framed_hash(fields: impl IntoIterator<Item = impl AsRef<[u8]>>) -> [u8; 32] {
    let mut hash = Sha256::new();
    for field in fields {
        hash.update((field.as_ref().len() as u64).to_be_bytes());
        hash.update(field);
    }
    hash.finalize().into()
}

/// A duration in the tables' unit, milliseconds. It saturates at 10,000 years, so that adding
/// a few never overflows.
pub fn millis(duration: Duration) -> i64 {
    const TEN_THOUSAND_YEARS: u128 = 10_000 * 366 * 86_400_000;
    duration.as_millis().min(TEN_THOUSAND_YEARS) as i64
}

/// A time as the tables hold it: milliseconds since the Unix epoch.
pub fn to_stored_time(time: SystemTime) -> i64 {
    millis(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

/// The inverse of [`to_stored_time`].
pub fn from_stored_time(stored: i64) -> SystemTime {
    let bounded = stored.clamp(0, millis(Duration::MAX));
    UNIX_EPOCH + Duration::from_millis(bounded.unsigned_abs())
}

/// Reads a request's body, and stops with `too_large` as soon as it passes `limit` bytes.
#[cfg(feature = "axum")]
pub async fn read_body(body: axum::body::Body, limit: usize) -> Result<axum::body::Bytes, Error> {
    use axum::body::HttpBody;
    use http_body_util::{BodyExt, LengthLimitError, Limited};

    let too_large = || Error::new(ErrorKind::TooLarge, format!("the body is over {limit} bytes"));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    match Limited::new(body, limit).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(cause) if cause.is::<LengthLimitError>() => Err(too_large()),
        Err(cause) => {
            Err(Error::new(ErrorKind::InvalidRequest, "the body broke off").with_source(cause))
        }
    }
}

#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
