//! Effects on a peer that cannot share the transaction, such as a payment gateway.
//!
//! The claim commits first, with a lease. The peer is then called with no connection held,
//! and a second transaction stores the result together with your writes. Whoever finds the
//! lease run out asks the peer what happened before anything is executed again.
//!
//! ```
//! use onetime::{external::*, *};
//!
//! struct Printer;
//!
//! impl Effect for Printer {
//!     type Request = String;
//!     type Answer = u32;
//!     type Output = u32;
//!
//!     async fn execute(&self, call: &Call<String>) -> Result<Reply<u32>, BoxError> {
//!         // Send `call.request()`, with `call.claim_id()` as the peer's idempotency key.
//!         Ok(Reply::Settled(call.request().len() as u32))
//!     }
//!
//!     async fn recover(&self, _: &Call<String>) -> Result<Recovery<u32>, BoxError> {
//!         Err("this peer cannot be asked, so an operator must decide".into())
//!     }
//!
//!     async fn finish(&self, _: &Tx<'_>, _: &Call<String>, pages: u32) -> Result<u32, Error> {
//!         Ok(pages)
//!     }
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), Error> {
//! # let db = sea_orm::Database::connect("sqlite::memory:").await?;
//! # onetime_migration::Migrator::new().up(&db).await?;
//! let printing = External::new("print", Printer);
//! let identity = Scope::new(Partition::GLOBAL, "user:1")?.key("k")?;
//! let progress = printing.run(&db, &identity, Fingerprint::bytes("abc"), &"abc".into()).await?;
//! assert!(matches!(progress, Progress::Finished(outcome) if *outcome.value() == 3));
//! # Ok(()) }
//! ```

mod effect;
mod holder;
mod sweep;

use std::{fmt, sync::Arc, time::Duration};

use sea_orm::DatabaseConnection;
use uuid::Uuid;

pub use effect::{Call, Effect, Progress, Recovery, Reply};
pub use sweep::Swept;

use crate::{
    Codec, Db, Error, ErrorKind, Fingerprint, Identity, Json, Operation, Outcome, Schema, Tx,
    admission::replay,
    codec,
    kit::{self, Work},
    operation::{Entry, observe},
    store::{
        claims::HeldClaim,
        leases::{self, IfBusy},
    },
};
use holder::{Holder, Turn};

/// The largest request that a claim keeps for recovery, after encoding: 256 KiB.
pub const MAX_REQUEST_BYTES: usize = 256 << 10;

/// Runs an [`Effect`] once per idempotency key. It is cheap to clone.
pub struct External<X: Effect, C = Json> {
    effect: Arc<X>,
    operation: Operation<X::Output, C>,
    timeout: Duration,
    lease: Duration,
}

impl<X: Effect> External<X> {
    /// Requests and results are stored as JSON. A call may take 30 seconds, under a lease of 60.
    pub fn new(name: &'static str, effect: X) -> Self {
        Self::with_codec(name, effect, Json)
    }
}

impl<X: Effect, C> External<X, C> {
    /// As [`new`](External::new), storing requests and results through another [`Codec`].
    pub fn with_codec(name: &'static str, effect: X, codec: C) -> Self {
        let mut operation = Operation::with_codec(name, codec);
        operation.settings.is_external = true;
        Self {
            effect: Arc::new(effect),
            operation,
            timeout: Duration::from_secs(30),
            lease: Duration::from_secs(60),
        }
    }

    /// How long one call to the peer may take. It must be shorter than the lease.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How long retries are refused while a call may be on its way.
    #[must_use]
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// See [`Operation::retention`].
    #[must_use]
    pub fn retention(self, retention: Duration) -> Self {
        Self { operation: self.operation.retention(retention), ..self }
    }

    /// Uses the tables in this schema.
    #[must_use]
    pub fn schema(self, schema: Schema) -> Self {
        Self { operation: self.operation.schema(schema), ..self }
    }
}

impl<X: Effect, C: Codec<X::Request> + Codec<X::Output>> External<X, C> {
    /// Executes the request, recovers an earlier attempt at it, or replays its result.
    ///
    /// After any error, retry with the same key: once the peer may have been called, the
    /// claim and its id stay until it is finished or an operator releases it.
    pub async fn run(
        &self,
        pool: &DatabaseConnection,
        identity: &Identity,
        fingerprint: Fingerprint,
        request: &X::Request,
    ) -> Result<Progress<X::Output>, Error> {
        self.check()?;
        let (context_tag, context) = self.encode_request(request)?;
        let decision = async {
            let work = Work::begin_unchecked(pool).await?;
            let turn = match self.operation.enter(work.tx(), identity, fingerprint).await {
                Ok(Entry::Won(claim, step)) => {
                    let opened = async {
                        leases::open(work.tx(), &claim, self.lease_ms(), context_tag, context)
                            .await?;
                        let holder = Holder::first(self, work.tx(), &claim).await?;
                        step.finish();
                        Ok(Turn::Hold(holder))
                    };
                    opened.await
                }
                Ok(Entry::Found(claim, stored)) => match replay(&self.operation.codec, &stored) {
                    Ok(Some(outcome)) => return Ok(Turn::Replay(outcome)),
                    Ok(None) => Holder::next(self, work.tx(), &claim).await,
                    Err(error) => Err(error),
                },
                Err(error) => Err(error),
            };
            work.finish(turn).await
        };
        let name = self.operation.settings.name;
        observe(name, decision, |turn| matches!(turn, Turn::Replay(_))).await?.take(pool).await
    }

    /// Finishes a claim with an answer that reached you another way, such as by webhook. If it
    /// is finished already, its result is replayed. `None` means that this operation has no
    /// such claim, or has pruned it.
    pub async fn settle(
        &self,
        db: &impl Db,
        claim_id: Uuid,
        answer: X::Answer,
    ) -> Result<Option<Outcome<X::Output>>, Error> {
        self.check()?;
        let work = Work::on(db).await?;
        let settled = async {
            let tx = work.tx();
            let Some(claim) = self.locate(tx, claim_id).await? else { return Ok(None) };
            let Some(locked) = leases::lock(tx, &claim, IfBusy::Wait).await? else {
                return Ok(None);
            };
            holder::finish(self, tx, &locked, answer).await.map(Some)
        };
        let settled = settled.await;
        work.finish(settled).await
    }

    async fn locate(&self, tx: &Tx<'_>, claim_id: Uuid) -> Result<Option<HeldClaim>, Error> {
        let settings = &self.operation.settings;
        leases::locate(tx, &settings.schema, settings.name, claim_id).await
    }

    fn encode_request(&self, request: &X::Request) -> Result<(&str, Vec<u8>), Error> {
        let codec = &self.operation.codec;
        let tag = Codec::<X::Request>::tag(codec);
        codec::check_tag(tag)?;
        let bytes = codec::encode(codec, request)?;
        if bytes.len() > MAX_REQUEST_BYTES {
            let detail = format!("the request is over {MAX_REQUEST_BYTES} bytes");
            return Err(Error::new(ErrorKind::TooLarge, detail));
        }
        Ok((tag, bytes))
    }

    fn check(&self) -> Result<(), Error> {
        if kit::millis(self.timeout) >= self.lease_ms() {
            let detail = "a call's time-out must be shorter than its lease";
            return Err(Error::new(ErrorKind::Misconfigured, detail));
        }
        self.operation.check()
    }

    fn lease_ms(&self) -> i64 {
        kit::millis(self.lease)
    }
}

impl<X: Effect, C: Clone> Clone for External<X, C> {
    fn clone(&self) -> Self {
        Self { effect: Arc::clone(&self.effect), operation: self.operation.clone(), ..*self }
    }
}

impl<X: Effect, C> fmt::Debug for External<X, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("External").field(&self.operation).finish()
    }
}
