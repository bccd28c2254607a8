mod fact;
#[cfg(feature = "jwt")]
pub(crate) mod jwt;
mod spender;

use std::time::Duration;

pub use fact::{Verified, Verifier, Window};
pub use spender::Spender;

use crate::{
    error::{Error, ErrorKind},
    identity::{Scope, check_operation, person_of_scope},
    observe::observe,
    pool::AsPool,
    schema::Schema,
    store::{
        horizons,
        nonce_row::{self, NewNonce, Spent},
        nonces,
    },
    time::{Clock, millis, to_stored_time},
    tx::{
        db::{Db, InTransaction},
        handle::{Tx, for_person, step},
        watch::Step,
        work::Work,
    },
};

/// How far the database's clock may run ahead of ours before it refuses a fact that we accept.
/// Rows outlive that by as much again, in case its clock is set back.
const CLOCK_GRACE_MS: i64 = 5 * 60 * 1000;

/// An action that accepts each verified proof once. Nothing is stored or replayed: a second
/// use is `nonce_already_used`.
///
/// The application's [clock](Self::clock) judges a fact. The database's clock also refuses one whose window
/// closed over 5 minutes ago, and a spent nonce is kept for 10 minutes past its window. So neither a stalled
/// request nor a slow clock lets a pruned nonce in again.
///
/// The window can be widened at any time. Pruning notes the newest proof whose nonce it deletes, and no proof
/// that old is accepted again.
///
/// ```
/// # use onetime::*;
/// # use std::time::{Duration, SystemTime};
/// # #[tokio::main] async fn main() -> Result<(), Error> {
/// # let db = sea_orm::Database::connect("sqlite::memory:").await?;
/// # onetime_migration::Migrator::new().up(&db).await?;
/// static UNLOCK: Nonce = Nonce::new("door.unlock", Window::new(Duration::from_secs(60)));
/// let scope = Scope::new(Partition::GLOBAL, "device:9")?;
/// // Your verifier makes this, after it has checked a signature.
/// let facts = [Verified::new("ed25519", "nonce-1", SystemTime::now())?];
///
/// UNLOCK.run(&db, &scope, &facts, async |_tx| Ok::<_, Error>(())).await?;
/// let again = UNLOCK.run(&db, &scope, &facts, async |_tx| Ok::<_, Error>(())).await;
/// assert_eq!(again.unwrap_err().kind(), ErrorKind::AlreadyUsed);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Nonce {
    name: &'static str,
    window: Window,
    retention: Duration,
    schema: Schema,
    clock: Clock,
}

/// A spend that has passed every check that needs no database.
struct Spend<'a> {
    row: NewNonce<'a>,
    /// After this, by the database's clock, an earlier spend may have been pruned.
    deadline: i64,
    /// The earliest time of issue, if that is long enough ago for a spend to have been pruned.
    old_issue: Option<i64>,
}

/// Where a nonce is stored and how it tells the time, for a kit that keeps rows beside it.
pub fn schema_and_clock(nonce: &Nonce) -> (Schema, Clock) {
    (nonce.schema.clone(), nonce.clock.clone())
}

impl Nonce {
    /// The name (1-255 bytes) is part of every nonce's identity, so it must never change.
    pub const fn new(name: &'static str, window: Window) -> Self {
        let (schema, clock) = (Schema::DEFAULT, Clock::SYSTEM);
        Self { name, window, retention: Duration::ZERO, schema, clock }
    }

    /// Remembers a nonce for at least this long after it is spent, even if its window closes
    /// sooner. Untimed facts need it.
    #[must_use]
    pub const fn retention(mut self, retention: Duration) -> Self {
        self.retention = retention;
        self
    }

    /// Uses the tables in this schema.
    #[must_use]
    pub fn schema(mut self, schema: Schema) -> Self {
        self.schema = schema;
        self
    }

    /// Judges facts by this clock. The database still refuses a fact whose window closed more
    /// than five minutes ago by its own, so start a test's clock at the present.
    #[must_use]
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = clock;
        self
    }

    /// Spends the nonce and runs `effect`; they commit together or not at all.
    pub async fn run<T, E: From<Error>>(
        &self,
        db: &impl Db,
        scope: &Scope,
        facts: &[Verified],
        effect: impl AsyncFnOnce(&Tx<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let spend = self.prepare(scope, facts, true)?;
        Work::run(db, async |tx| {
            let step = self.enter(tx, &spend).await?;
            let value = effect(&for_person(tx, Some(person_of_scope(scope)))).await?;
            nonce_row::clear_guard(tx, &self.schema, &spend.row.id).await?;
            step.finish();
            Ok(value)
        })
        .await
    }

    /// Spends the nonce in your transaction, and so not at all if that rolls back.
    pub async fn spend(
        &self,
        tx: &impl InTransaction,
        scope: &Scope,
        facts: &[Verified],
    ) -> Result<(), Error> {
        let spend = self.prepare(scope, facts, false)?;
        self.enter(&tx.join(), &spend).await.map(Step::finish)
    }

    /// Spends the nonce and commits that at once, so that it stays spent whatever becomes of
    /// the request (RFC 9449, section 11.1). Under load, use a [`spender`](Self::spender).
    pub async fn spend_independently(
        &self,
        pool: &impl AsPool,
        scope: &Scope,
        facts: &[Verified],
    ) -> Result<(), Error> {
        let pool = &pool.pool();
        let spend = self.prepare(scope, facts, false)?;
        let decision =
            async { spend.judge(pool, &nonces::spend_and_commit(pool, &spend.row).await?).await };
        observe(self.name, decision, |()| false).await
    }

    /// Fails as a spend would, but spends nothing. For showing a state, not for guarding an effect.
    pub async fn inspect(
        &self,
        db: &impl Db,
        scope: &Scope,
        facts: &[Verified],
    ) -> Result<(), Error> {
        let spend = self.prepare(scope, facts, false)?;
        if nonce_row::is_used(db, &self.schema, &spend.row.id, "").await? {
            return Err(ErrorKind::AlreadyUsed.into());
        }
        spend.check_horizon(db).await
    }

    async fn enter(&self, tx: &Tx<'_>, spend: &Spend<'_>) -> Result<Step, Error> {
        let decision = async {
            let step = step(tx);
            let spent = nonces::spend(tx, &spend.row).await?;
            let Err(refusal) = spend.judge(tx, &spent).await else { return Ok(step) };
            match (spent, refusal.kind()) {
                (Spent::Won { .. }, ErrorKind::Expired) => {
                    nonce_row::withdraw(tx, &self.schema, &spend.row.id).await?;
                }
                // The horizon's read failed. Another statement would fail too, and hide that a retry can help.
                (Spent::Won { .. }, _) => return Err(refusal),
                (Spent::Used | Spent::Held, _) => {}
            }
            step.finish();
            Err(refusal)
        };
        observe(self.name, decision, |_| false).await
    }

    fn prepare<'a>(
        &'a self,
        scope: &'a Scope,
        facts: &[Verified],
        guarded: bool,
    ) -> Result<Spend<'a>, Error> {
        check_operation(self.name)?;
        let unverified = |detail| Error::new(ErrorKind::VerificationFailed, detail);
        let key = facts.first().ok_or_else(|| unverified("a spend needs at least one fact"))?.key();
        let (now, retention_ms) = (self.clock.now(), millis(self.retention));
        let (mut deadline, mut keep_until) = (i64::MAX, 0);
        for fact in facts {
            if fact.key() != key {
                return Err(unverified("the facts carry different keys"));
            }
            self.window.check(fact, now)?;
            match self.window.closes_at(fact) {
                Some(closes_at) => {
                    deadline = deadline.min(closes_at + CLOCK_GRACE_MS);
                    keep_until = keep_until.max(closes_at + 2 * CLOCK_GRACE_MS);
                }
                None if retention_ms > 0 => {}
                None => {
                    let detail = "a fact with no time in it needs an explicit retention";
                    return Err(Error::new(ErrorKind::Misconfigured, detail));
                }
            }
        }
        let aging = facts.iter().filter_map(|fact| self.window.ages_from(fact));
        let issues = facts.iter().filter_map(Verified::issued_at).map(to_stored_time);
        let old_issue = issues.min().filter(|&at| at < to_stored_time(now) - CLOCK_GRACE_MS);
        let row = NewNonce {
            issued_at: aging.map(to_stored_time).max(),
            schema: &self.schema,
            id: scope.nonce_hash(self.name, key),
            operation: self.name,
            partition: scope.partition().as_str(),
            guarded,
            keep_until,
            retention_ms,
        };
        Ok(Spend { row, deadline, old_issue })
    }
}

impl Spend<'_> {
    async fn check_horizon(&self, db: &impl Db) -> Result<(), Error> {
        match self.old_issue {
            Some(at)
                if horizons::is_behind(db, self.row.schema, self.row.operation, at).await? =>
            {
                Err(ErrorKind::Expired.into())
            }
            Some(_) | None => Ok(()),
        }
    }

    async fn judge(&self, db: &impl Db, spent: &Spent) -> Result<(), Error> {
        match *spent {
            Spent::Won { at } if at <= self.deadline => self.check_horizon(db).await,
            Spent::Won { .. } => Err(ErrorKind::Expired.into()),
            Spent::Used => Err(ErrorKind::AlreadyUsed.into()),
            Spent::Held => Err(ErrorKind::InProgress.into()),
        }
    }
}
