//! One call's way through a transaction: begin or join, run, and commit or roll back.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use sea_orm::{DatabaseConnection, IsolationLevel, TransactionOptions};

use super::{
    db::{Db, PoolOrTx},
    deadline,
    deadline::{Deadline, Patience, before, finish_if_dropped},
    handle::{Owner, STILL_OPEN, Tx, detach, step, unprepared},
    levels::Obstacle,
    search_path::search_only,
    session::Owned,
    watch::{Knowledge, Step, Watch},
};
use crate::{
    config::{Config, Shared},
    engine::Engine,
    error::{Error, ErrorKind},
    schema::Schema,
};

/// How long a failed call waits for its rollback, so that a prompt retry finds the key free. A
/// rollback that is stuck behind a blocked statement or a silent socket goes on in a task.
const ROLLBACK_GRACE: Duration = Duration::from_millis(500);

tokio::task_local! {
    /// The handle whose transaction the running code was given.
    static ENCLOSING: Option<Arc<Shared>>;
}

fn enclosing() -> Option<Arc<Shared>> {
    ENCLOSING.try_with(Clone::clone).ok().flatten()
}

/// Fails in code that was given a transaction of this handle. A write beside that transaction would
/// survive its rollback, and the retry would repeat it.
pub(crate) fn refuse_write_beside_transaction(config: &Config) -> Result<(), Error> {
    if !enclosing().zip(config.shared.as_ref()).is_some_and(|(outer, own)| Arc::ptr_eq(&outer, own))
    {
        return Ok(());
    }
    let detail = "this code runs in a transaction, so write through its `tx` and not through the \
        handle. For a write that must survive a rollback, use `Onetime::connection`";
    Err(Error::new(ErrorKind::Misconfigured, detail))
}

/// What runs in a transaction, which decides how it is begun and checked.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// User code, and then a statement of ours that fails if the transaction was lost.
    Guarded,
    /// User code, with no such statement after it.
    Unguarded,
    /// Only our own statements, which should lock no more than the rows that they touch.
    Housekeeping,
}

/// One call's share of a transaction: all of it on a pool, or a part of the caller's.
///
/// [`run`](Self::run) and [`housekeeping`](Self::housekeeping) finish the work on every way out. If
/// they are cancelled, a transaction that they began rolls back in a task.
#[must_use]
pub struct Work<'t> {
    /// Present if we began the transaction. Handles that outlive us then find it poisoned.
    ownership: Option<Step>,
    pub(super) tx: Tx<'t>,
    checked: bool,
}

impl Work<'static> {
    /// Runs `body` in a transaction: a new one on a pool, which commits after `Ok` and rolls back
    /// after `Err`, or else the caller's.
    ///
    /// If user code runs in it, end with a statement of your own that fails if the transaction was
    /// lost, or use [`transaction`](crate::transaction).
    ///
    /// ```
    /// use onetime::{Error, Schema, kit::{Guard, Sql, Work}};
    ///
    /// async fn rename(db: &impl onetime::Db, schema: &Schema) -> Result<(), Error> {
    ///     Work::run(db, async |tx| {
    ///         let guard = Guard::arm(tx, schema).await?;
    ///         Sql::new(schema, "UPDATE {stamps} SET name = ?").bind("new").execute(tx).await?;
    ///         Sql::new(schema, "DELETE FROM {old_stamps}").execute(tx).await?;
    ///         guard.clear().await
    ///     })
    ///     .await
    /// }
    /// ```
    pub async fn run<T, E: From<Error>>(
        db: &impl Db,
        body: impl AsyncFnOnce(&Tx<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        Self::scoped(db, Purpose::Guarded, |_| false, body).await
    }

    /// As [`run`](Self::run), for a kit's own statements and no user code. A new transaction then
    /// locks only the rows that it touches.
    pub async fn housekeeping<T>(
        db: &impl Db,
        body: impl AsyncFnOnce(&Tx<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        Self::scoped(db, Purpose::Housekeeping, |_| false, body).await
    }

    /// The one way through a transaction. A result that `wrote_nothing` skips the wait for COMMIT.
    pub(crate) async fn scoped<T, E: From<Error>>(
        db: &impl Db,
        purpose: Purpose,
        wrote_nothing: fn(&T) -> bool,
        body: impl AsyncFnOnce(&Tx<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let work = Work::enter(db, purpose).await?;
        match ENCLOSING.scope(work.enclosing(), body(&work.tx)).await {
            Ok(value) if wrote_nothing(&value) => {
                work.leave();
                Ok(value)
            }
            result => work.finish(result).await,
        }
    }

    pub(crate) fn begin<'a>(
        pool: &'a DatabaseConnection,
        config: &'a Config,
        purpose: Purpose,
        mut options: TransactionOptions,
        spare: Option<Owned>,
    ) -> BoxFuture<'a, Result<Self, Error>> {
        Box::pin(async move {
            let (isolation_level, checked) = match (purpose, Engine::of(pool)?) {
                // REPEATABLE READ locks the gaps between rows, which would hold up unrelated inserts.
                (Purpose::Housekeeping, Engine::MySql) => {
                    (Some(IsolationLevel::ReadCommitted), false)
                }
                // On MySQL no guard refuses a handler's COMMIT, so we must at least notice it.
                (Purpose::Unguarded, _) | (Purpose::Guarded, Engine::MySql) => (None, true),
                (Purpose::Guarded | Purpose::Housekeeping, Engine::Postgres | Engine::Sqlite) => {
                    (None, false)
                }
            };
            options.isolation_level = options.isolation_level.or(isolation_level);
            // The transaction keeps its scope's schema, even in a task that is outside the scope.
            let config = Config { schema: config.schema.resolved(), ..config.clone() };
            let runs_user_code = matches!(purpose, Purpose::Guarded | Purpose::Unguarded);
            if runs_user_code {
                config.schema.require_scope()?;
            }
            let watch = Watch::new(config);
            let owned = Owned::begin(pool, options, &watch, spare).await?;
            let tx = Tx::new(Owner::Onetime(Arc::new(owned)), watch);
            let work = Self { ownership: Some(step(&tx)), tx, checked };
            if let (true, Some(name)) = (runs_user_code, Schema::current().name()) {
                search_only(&work.tx, name).await?;
            }
            if checked {
                // Never rolled back to: releasing it is the one test that all engines have.
                let savepoint = unprepared("SAVEPOINT onetime_still_open".into());
                work.tx.watched(Patience::Deadline, savepoint).await?;
            }
            Ok(work)
        })
    }
}

impl<'t> Work<'t> {
    async fn enter(db: &'t impl Db, purpose: Purpose) -> Result<Self, Error> {
        match db.place() {
            PoolOrTx::Pool(pool) => {
                Work::begin(pool, db.config(), purpose, TransactionOptions::default(), None).await
            }
            PoolOrTx::Transaction(tx) => Ok(Self { tx, ownership: None, checked: false }),
        }
    }

    /// Commits after `Ok` and rolls back after `Err`, if this work began the transaction.
    pub(super) async fn finish<T, E: From<Error>>(self, result: Result<T, E>) -> Result<T, E> {
        self.finish_then(result, false).await.map(|(value, _)| value)
    }

    fn enclosing(&self) -> Option<Arc<Shared>> {
        self.tx.watch.config.shared.clone().filter(|_| self.ownership.is_some()).or_else(enclosing)
    }

    async fn finish_then<T, E: From<Error>>(
        self,
        result: Result<T, E>,
        begins_next: bool,
    ) -> Result<(T, Option<Owned>), E> {
        let error = match result {
            Ok(value) => match self.check().await {
                Ok(()) => return Ok((value, self.commit(begins_next).await?)),
                Err(error) => error.into(),
            },
            Err(error) => error,
        };
        self.abort().await;
        Err(error)
    }

    /// Ends the work without committing. Once this returns, its locks are free for a retry, unless
    /// the database took over half a second: the rollback then goes on in a task.
    pub(super) fn abort(self) -> BoxFuture<'t, ()> {
        Box::pin(async move {
            if self.ownership.is_none() {
                self.settle_with_host().await;
                return self.abandon_hosts_transaction().await;
            }
            let Ok(tx) = detach(&self.tx) else { return };
            drop(self);
            let rolled_back = finish_if_dropped(Box::pin(roll_back(tx)), |rest| rest);
            _ = tokio::time::timeout(ROLLBACK_GRACE, rolled_back).await;
        })
    }

    /// The error for a closing statement that did not find what the opening one wrote.
    pub fn lost() -> Error {
        Error::lost()
    }

    /// sqlx sends the ROLLBACK together with the ping that returns the connection to the pool.
    fn leave(self) {
        if let (Some(_), Owner::Onetime(shared)) = (self.ownership, self.tx.owner) {
            drop(Arc::into_inner(shared).map(Owned::into_session));
        }
    }

    fn check(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async move {
            let deadline = Deadline::new(Engine::of(&self.tx)?, &self.tx.watch.config);
            if self.ownership.is_none() {
                self.settle_with_host().await;
                let state = self.tx.watch.state();
                return state.levels.poison().map_or(Ok(()), |why| Err(state.explain(why).into()));
            }
            // A handle that was kept could hold its turn for ever.
            let turn = before(deadline.expiry(Patience::Deadline, None), self.tx.take_turn()).await;
            drop(turn.ok_or_else(deadline::missed)??);
            {
                let state = self.tx.watch.state();
                if state.levels.open_children().next().is_some() {
                    return Err(state.explain(Obstacle::ChildIsOpen).into());
                }
            }
            if self.tx.watch.state().has_marked_postponed {
                let mark = "SELECT 1 WHERE current_setting('onetime.postponed', true) = 'sent'";
                if self
                    .tx
                    .watched(Patience::Deadline, unprepared(mark.into()))
                    .await?
                    .rows_affected()
                    == 0
                {
                    let detail =
                        "a rollback through SeaORM's own handle has undone a message or a record";
                    return Err(Error::new(ErrorKind::TransactionAborted, detail));
                }
            }
            if self.checked {
                let release = unprepared("RELEASE SAVEPOINT onetime_still_open".into());
                let released = self.tx.watched(Patience::Deadline, release).await;
                released.map_err(|cause| match Error::from(cause) {
                    error if error.kind() == ErrorKind::Database => {
                        Error::lost().with_source(error)
                    }
                    error => error,
                })?;
            }
            Ok(())
        })
    }

    fn commit(self, begins_next: bool) -> BoxFuture<'t, Result<Option<Owned>, Error>> {
        Box::pin(async move {
            if self.ownership.is_none() {
                return Ok(None);
            }
            if matches!(&self.tx.owner, Owner::Onetime(shared) if Arc::strong_count(shared) > 1) {
                self.abort().await;
                let detail = "the handler kept its transaction after it returned";
                return Err(Error::new(ErrorKind::TransactionAborted, detail));
            }
            let Self { ownership, tx: Tx { owner: Owner::Onetime(shared), watch, .. }, .. } = self
            else {
                return Err(Error::lost());
            };
            let owned = Arc::into_inner(shared).ok_or_else(Error::lost)?;
            // With the last handle gone, nothing can change after this look.
            let is_whole =
                |state: &Knowledge| state.levels.is_settled() && state.postponed.is_empty();
            if !is_whole(&watch.state()) {
                return Err(Error::lost());
            }
            ownership.into_iter().for_each(Step::finish);
            owned.into_session().commit(begins_next).await
        })
    }

    /// The host commits without us, so a dropped child's rollback must go out before we return.
    async fn settle_with_host(&self) {
        let is_settled = self.tx.watch.state().levels.is_settled();
        if !self.tx.is_ours() && !is_settled {
            self.tx.catch_up().await;
        }
    }

    /// PostgreSQL and SQLite have a deferred constraint that stops the host from committing failed
    /// work. MySQL has none, so the work is rolled back here.
    async fn abandon_hosts_transaction(&self) {
        let is_poisoned = self.tx.watch.state().levels.poison().is_some();
        match Engine::of(&self.tx) {
            Ok(Engine::MySql) if is_poisoned && !self.tx.is_ours() => {
                // Without the second statement, the host's later writes would commit one by one.
                let abandon = unprepared("ROLLBACK; START TRANSACTION READ ONLY".into());
                let turn = self.tx.turns.take(&self.tx.watch).await;
                drop(self.tx.send(&turn, Patience::Deadline, abandon).await);
            }
            Ok(Engine::MySql | Engine::Postgres | Engine::Sqlite) | Err(_) => {}
        }
    }
}

/// Transactions that one task runs back to back. On PostgreSQL, each can begin in the round trip that commits
/// the one before it, and then keeps that connection. So use the pool for nothing else until this is dropped.
#[derive(Default, derive_more::Debug)]
#[debug("Series {{ .. }}")]
pub struct Series(Option<Owned>);

impl Series {
    /// Fails if code that was given `tx` has ended it through SeaORM's own handle. Call it after such code, and
    /// before your last statement, which would otherwise commit alone. `tx` must come from [`run`](Self::run).
    pub async fn require_open(tx: &Tx<'_>) -> Result<(), Error> {
        if !tx.watch.state().levels.is_exposed() {
            return Ok(());
        }
        let probes: &[&str] = match Engine::of(tx)? {
            Engine::Postgres => &[STILL_OPEN],
            Engine::Sqlite | Engine::MySql => {
                &["RELEASE SAVEPOINT onetime_still_open", "SAVEPOINT onetime_still_open"]
            }
        };
        for &probe in probes {
            tx.watched(Patience::Deadline, unprepared(probe.into())).await?;
        }
        Ok(())
    }

    /// As [`Work::run`]. `has_next` says from the result whether another follows at once, on the same pool.
    pub async fn run<T, E: From<Error>>(
        &mut self,
        pool: &impl Db,
        has_next: impl FnOnce(&T) -> bool,
        body: impl AsyncFnOnce(&Tx<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let (PoolOrTx::Pool(connection), Engine::Postgres) = (pool.place(), Engine::of(pool)?)
        else {
            return Work::scoped(pool, Purpose::Unguarded, |_| false, body).await;
        };
        let options = TransactionOptions::default();
        let work = Work::begin(connection, pool.config(), Purpose::Guarded, options, self.0.take())
            .await?;
        let result = ENCLOSING.scope(work.enclosing(), body(&work.tx)).await;
        // A cancellation on SeaORM's own handle makes sqlx lose count, and it would never end the next transaction.
        let begins_next =
            result.as_ref().is_ok_and(has_next) && !work.tx.watch.state().levels.is_exposed();
        let (value, next) = work.finish_then(result, begins_next).await?;
        self.0 = next;
        Ok(value)
    }
}

async fn roll_back(tx: Tx<'static>) {
    let turn = tx.turns.take(&tx.watch).await;
    let Owner::Onetime(shared) = tx.owner else { return };
    if tx.watch.state().missed_deadline {
        return;
    }
    match Arc::try_unwrap(shared) {
        Ok(owned) => owned.into_session().roll_back().await,
        // Someone still holds a handle. The empty transaction that replaces ours keeps their
        // unwatched statements from committing one by one.
        Err(shared) => {
            drop(
                shared.send(&turn, Patience::Deadline, unprepared("ROLLBACK; BEGIN".into())).await,
            );
        }
    }
}
