use std::{
    fmt,
    time::{Duration, Instant},
};

use tracing::Instrument;
use uuid::Uuid;

use crate::{
    Admission, Admit, Codec, Db, Error, ErrorKind, Fingerprint, Identity, InTransaction, Json,
    Outcome, Schema, Tx,
    admission::replay,
    codec::check_tag,
    identity::check_operation,
    kit::{self, Step, Work},
    store::claims::{self, Claimed, HeldClaim, NewClaim, Stored},
};

/// What a classifier makes of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The result is final: commit it, and replay it to every retry.
    Store,
    /// Keep nothing, and fail with `rejected`.
    Reject,
    /// Keep nothing, and fail with the retryable `rolled_back`.
    RollBack,
}

impl Verdict {
    pub(crate) fn allow(self) -> Result<(), Error> {
        match self {
            Self::Store => Ok(()),
            Self::Reject => Err(ErrorKind::Rejected.into()),
            Self::RollBack => Err(ErrorKind::RolledBack.into()),
        }
    }
}

/// An action that runs once per idempotency key, and replays its result `T` to retries.
///
/// Declare it once, usually as a `static`. The [crate's front page](crate) has an example.
pub struct Operation<T, C = Json> {
    pub(crate) settings: Settings,
    pub(crate) codec: C,
    classifier: fn(&T) -> Verdict,
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub name: &'static str,
    pub schema: Schema,
    pub retention: Duration,
    pub wait: Duration,
    /// Its claims are committed unfinished, and updated later.
    pub is_external: bool,
}

/// A claim, before its fingerprint and state are judged.
pub(crate) enum Entry {
    Won(HeldClaim, Step),
    Found(HeldClaim, Stored),
}

impl<T> Operation<T> {
    /// An operation whose result is stored as JSON and kept for 24 hours.
    ///
    /// The name (1-255 bytes) is part of every key's identity, so it must never change.
    pub const fn new(name: &'static str) -> Self {
        Self::with_codec(name, Json)
    }
}

impl<T, C> Operation<T, C> {
    /// As [`new`](Operation::new), storing the result through another [`Codec`].
    pub const fn with_codec(name: &'static str, codec: C) -> Self {
        let retention = Duration::from_secs(24 * 60 * 60);
        let settings = Settings {
            name,
            schema: Schema::DEFAULT,
            retention,
            wait: Duration::ZERO,
            is_external: false,
        };
        Self { settings, codec, classifier: |_| Verdict::Store }
    }

    /// How long after completion a retry is certain to be replayed.
    #[must_use]
    pub const fn retention(mut self, retention: Duration) -> Self {
        self.settings.retention = retention;
        self
    }

    /// Lets a duplicate on a pool wait this long for the running request's result, instead of
    /// failing with `request_in_progress`. It holds no connection meanwhile.
    #[must_use]
    pub const fn wait(mut self, wait: Duration) -> Self {
        self.settings.wait = wait;
        self
    }

    /// Decides which results of [`run`](Self::run) are final. By default all are.
    #[must_use]
    pub const fn classify(mut self, classifier: fn(&T) -> Verdict) -> Self {
        self.classifier = classifier;
        self
    }

    /// Uses the tables in this schema.
    #[must_use]
    pub fn schema(mut self, schema: Schema) -> Self {
        self.settings.schema = schema;
        self
    }

    /// The same operation with another type of result.
    pub(crate) fn recast<U, D>(&self, codec: D) -> Operation<U, D> {
        Operation { settings: self.settings.clone(), codec, classifier: |_| Verdict::Store }
    }
}

impl<T, C: Codec<T>> Operation<T, C> {
    /// Runs `effect` unless this identity has run before, in which case it replays the result.
    ///
    /// On a pool, success means that the claim, the effect and the result have committed. In
    /// your transaction they commit when it does; a refusal leaves it usable, and a failed or
    /// cancelled effect leaves it unable to commit.
    pub async fn run<E: From<Error>>(
        &self,
        db: &impl Db,
        identity: &Identity,
        fingerprint: Fingerprint,
        effect: impl AsyncFnOnce(&Tx<'_>) -> Result<T, E>,
    ) -> Result<Outcome<T>, E> {
        let (work, entry) = self.enter_patiently(db, identity, fingerprint).await?;
        let admission = match entry {
            Admit::Execute(admission) => admission,
            Admit::Replay(outcome) => return Ok(outcome),
        };
        let claim_id = admission.claim_id();
        let span = tracing::info_span!("onetime.run", operation = self.settings.name, %claim_id);
        let result = async move {
            let value = effect(admission.tx()).await?;
            (self.classifier)(&value).allow()?;
            Ok(admission.complete(value).await?)
        };
        let result = result.instrument(span).await;
        work.finish(result).await
    }

    /// The boundary that [`run`](Self::run) is built on. It never begins, commits or rolls back.
    ///
    /// ```
    /// # use onetime::*;
    /// # use sea_orm::TransactionTrait;
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let db = sea_orm::Database::connect("sqlite::memory:").await?;
    /// # onetime_migration::Migrator::new().up(&db).await?;
    /// static EXPORT: Operation<Vec<u8>, Raw> = Operation::with_codec("export", Raw);
    /// let identity = Scope::new(Partition::GLOBAL, "user:1")?.key("k")?;
    ///
    /// let txn = db.begin().await?;
    /// let outcome = match EXPORT.admit(&txn, &identity, Fingerprint::bytes("csv")).await? {
    ///     Admit::Execute(admission) => admission.complete(b"a,b".to_vec()).await?,
    ///     Admit::Replay(outcome) => outcome,
    /// };
    /// txn.commit().await?;
    /// assert_eq!(outcome.value(), b"a,b");
    /// # Ok(()) }
    /// ```
    pub async fn admit<'a>(
        &'a self,
        tx: &'a impl InTransaction,
        identity: &Identity,
        fingerprint: Fingerprint,
    ) -> Result<Admit<'a, T>, Error> {
        self.check()?;
        self.admit_in(&tx.join(), identity, fingerprint).await
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        check_operation(self.settings.name)?;
        check_tag(self.codec.tag())?;
        if kit::millis(self.settings.retention) == 0 {
            return Err(Error::new(ErrorKind::Misconfigured, "a retention must not be zero"));
        }
        Ok(())
    }

    async fn enter_patiently<'a>(
        &'a self,
        db: &'a impl Db,
        identity: &Identity,
        fingerprint: Fingerprint,
    ) -> Result<(Work<'a>, Admit<'a, T>), Error> {
        self.check()?;
        let started = Instant::now();
        let mut pause = Duration::from_millis(10);
        loop {
            let work = Work::on(db).await?;
            let error = match self.admit_in(work.tx(), identity, fingerprint).await {
                Ok(admit) => return Ok((work, admit)),
                Err(error) => error,
            };
            let patience = self.settings.wait.saturating_sub(started.elapsed());
            let lost_race = matches!(error.kind(), ErrorKind::InProgress | ErrorKind::Conflict);
            let waits = lost_race && work.owns_transaction() && !patience.is_zero();
            work.abort().await;
            if !waits {
                return Err(error);
            }
            tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64()).min(patience)).await;
            pause = (pause * 2).min(Duration::from_millis(250));
        }
    }

    async fn admit_in<'a>(
        &'a self,
        tx: &Tx<'a>,
        identity: &Identity,
        fingerprint: Fingerprint,
    ) -> Result<Admit<'a, T>, Error> {
        let admit = async {
            match self.enter(tx, identity, fingerprint).await? {
                Entry::Won(claim, step) => {
                    Ok(Admit::Execute(Admission::new(tx, claim, &self.codec, step)))
                }
                Entry::Found(_, stored) => {
                    Ok(Admit::Replay(replay(&self.codec, &stored)?.ok_or(ErrorKind::InProgress)?))
                }
            }
        };
        observe(self.settings.name, admit, |admit| matches!(admit, Admit::Replay(_))).await
    }

    pub(crate) async fn enter(
        &self,
        tx: &Tx<'_>,
        identity: &Identity,
        fingerprint: Fingerprint,
    ) -> Result<Entry, Error> {
        let Settings { name, schema, retention, is_external, .. } = &self.settings;
        let new = NewClaim {
            schema,
            id: identity.claim_hash(name),
            claim_id: Uuid::now_v7(),
            operation: name,
            partition: identity.partition().as_str(),
            fingerprint,
            retention_ms: kit::millis(*retention),
            is_external: *is_external,
        };
        let held = |claim_id| HeldClaim { schema: schema.clone(), id: new.id, claim_id };
        let step = kit::step(tx);
        let stored = match claims::claim(tx, &new).await? {
            Claimed::Won => return Ok(Entry::Won(held(new.claim_id), step)),
            Claimed::Found(stored) => Some(stored),
            Claimed::Held => None,
        };
        step.finish();
        let stored = stored.ok_or(ErrorKind::InProgress)?;
        if stored.fingerprint != fingerprint.as_bytes() {
            return Err(ErrorKind::KeyReused.into());
        }
        Ok(Entry::Found(held(stored.claim_id), stored))
    }
}

/// Traces and counts one decision on a key.
pub async fn observe<T>(
    operation: &'static str,
    decision: impl Future<Output = Result<T, Error>>,
    is_replay: impl FnOnce(&T) -> bool,
) -> Result<T, Error> {
    let span = tracing::info_span!("onetime.admit", operation, outcome = tracing::field::Empty);
    let started = Instant::now();
    let result = decision.instrument(span.clone()).await;
    let outcome = match result.as_ref().map(is_replay) {
        Ok(true) => "replayed",
        Ok(false) => "admitted",
        Err(error) => error.code(),
    };
    span.record("outcome", outcome);
    metrics::counter!("onetime_admissions_total", "operation" => operation, "outcome" => outcome)
        .increment(1);
    metrics::histogram!("onetime_admission_seconds", "operation" => operation)
        .record(started.elapsed());
    result
}

impl<T, C: Clone> Clone for Operation<T, C> {
    fn clone(&self) -> Self {
        Self { settings: self.settings.clone(), codec: self.codec.clone(), ..*self }
    }
}

impl<T, C> fmt::Debug for Operation<T, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Operation").field(&self.settings).finish()
    }
}
