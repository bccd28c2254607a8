//! How long the database gets to answer, and what becomes of a connection when nobody waits for its
//! answer any longer.

use std::{
    future::{pending, poll_fn},
    pin::Pin,
    task::Poll,
    time::Duration,
};

use futures_util::future::BoxFuture;
use sea_orm::{ConnectionTrait, DatabaseConnection, DbErr, Statement};
use tokio::{
    runtime::{Builder, Handle},
    time::{Instant, sleep, timeout},
};

use crate::{
    config::Config,
    engine::Engine,
    error::{Error, ErrorKind},
};

const DEFAULT: Duration = Duration::from_secs(30);

/// For how many deadlines a slow statement is waited for while the server cannot be asked about it.
const UNCONFIRMED_DEADLINES: u32 = 3;

/// How long to wait for one statement.
#[derive(Clone, Copy)]
pub(crate) enum Patience {
    /// Until the deadline.
    Deadline,
    /// Past the deadline, while the server is working on it.
    WhileRunning,
    /// For ever, because the caller sets the pace.
    Unlimited,
}

pub(super) fn missed() -> Error {
    Error::new(ErrorKind::Unavailable, "the database did not answer within the deadline")
}

/// One pool's deadline.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    pub engine: Engine,
    after: Option<Duration>,
}

impl Deadline {
    pub(crate) fn new(engine: Engine, config: &Config) -> Self {
        let default = match engine {
            // Its busy time-out bounds its waits.
            Engine::Sqlite => None,
            Engine::Postgres | Engine::MySql => Some(DEFAULT),
        };
        Self { engine, after: config.deadline.or(default) }
    }

    /// Runs a call that takes a connection from the pool. `None` if it missed its deadline.
    pub(crate) async fn on_pool<T>(
        self,
        pool: &DatabaseConnection,
        patience: Patience,
        call: impl Future<Output = T>,
    ) -> Option<T> {
        before(self.expiry(patience, Some(pool)), close_if_dropped(self.engine, call)).await
    }

    /// As [`on_pool`](Self::on_pool), for a call whose only failure is SeaORM's.
    pub(crate) fn answered<'a, T: Send>(
        self,
        pool: &'a DatabaseConnection,
        patience: Patience,
        call: impl Future<Output = Result<T, DbErr>> + Send + 'a,
    ) -> BoxFuture<'a, Result<T, Error>> {
        Box::pin(async move { Ok(self.on_pool(pool, patience, call).await.ok_or_else(missed)??) })
    }

    /// Resolves when patience has run out. The pool is used to ask the server about a slow statement.
    pub(super) async fn expiry(self, patience: Patience, pool: Option<&DatabaseConnection>) {
        let Some(deadline) = self.after else { return pending().await };
        match (patience, pool) {
            (Patience::Deadline, _) => sleep(deadline).await,
            (Patience::WhileRunning, Some(pool)) => {
                let started = Instant::now();
                sleep(deadline).await;
                // Boxed, since few statements get this far and every one carries this future.
                Box::pin(until_not_running(self.engine, pool, started, deadline)).await;
            }
            (Patience::WhileRunning, None) | (Patience::Unlimited, _) => pending().await,
        }
    }
}

pub(super) async fn before<T>(expiry: impl Future, call: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        answer = call => Some(answer),
        _ = expiry => None,
    }
}

async fn until_not_running(
    engine: Engine,
    pool: &DatabaseConnection,
    started: Instant,
    deadline: Duration,
) {
    // The pool's idle connections may be silent too, and each attempt uses up one of them.
    let attempt = deadline / 6;
    let mut confirmed = Instant::now();
    while confirmed.elapsed() < deadline.saturating_mul(UNCONFIRMED_DEADLINES) {
        let Some(query) = long_running(engine, started.elapsed() / 2) else {
            return pending().await;
        };
        let asked = pool.query_all_raw(Statement::from_string(pool.get_database_backend(), query));
        match timeout(attempt, close_if_dropped(engine, asked)).await {
            // The statement may have just ended, with its answer on the way.
            Ok(Ok(sessions)) if sessions.is_empty() => return sleep(attempt).await,
            Ok(Ok(_)) => {
                sleep(deadline).await;
                confirmed = Instant::now();
            }
            Ok(Err(_)) => sleep(attempt).await,
            Err(_) => {}
        }
    }
}

/// A query for this user's sessions that have been at one statement for `age`. SeaORM does not
/// say which session is ours, but if there is no such session then ours is not one.
fn long_running(engine: Engine, age: Duration) -> Option<String> {
    match engine {
        // A session whose state is hidden or not tracked may be running.
        Engine::Postgres => Some(format!(
            "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() \
             AND usename = session_user AND pid <> pg_backend_pid() \
             AND COALESCE(backend_type, 'client backend') = 'client backend' \
             AND (state IS NULL OR state = 'disabled' OR state = 'active' \
                  AND query_start < clock_timestamp() - interval '{} ms') LIMIT 1",
            age.as_millis(),
        )),
        Engine::MySql => Some(format!(
            "SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() \
             AND id <> CONNECTION_ID() AND command <> 'Sleep' AND time >= {} LIMIT 1",
            age.as_secs(),
        )),
        Engine::Sqlite => None,
    }
}

/// Drops a value that holds a pooled connection, and closes that connection.
///
/// SeaORM offers no way to close one connection. When sqlx drops it, sqlx spawns a task that
/// pings the server and then returns the connection to the pool. On a silent socket that task
/// would never end, and the pool would be one connection short for good. A runtime that has shut
/// down drops every task that it is given, and sqlx then closes the socket and frees its place.
pub(super) fn close<T>(engine: Engine, holder: T) {
    let runtime = match engine {
        Engine::Postgres | Engine::MySql => {
            Builder::new_current_thread().build().ok().map(|runtime| {
                let handle = runtime.handle().clone();
                runtime.shutdown_background();
                handle
            })
        }
        // There is no socket to go silent, and a database in memory would end with its connection.
        Engine::Sqlite => None,
    };
    let _context = runtime.as_ref().map(Handle::enter);
    drop(holder);
}

/// Runs a call that takes a connection from the pool. If it is dropped before its answer, that
/// connection is closed: it may be silent, and on MySQL it would be out of step with the server.
pub(super) async fn close_if_dropped<F: Future>(engine: Engine, call: F) -> F::Output {
    struct Unanswered<F>(Engine, Option<Pin<Box<F>>>);

    impl<F> Drop for Unanswered<F> {
        fn drop(&mut self) {
            if let Some(call) = self.1.take() {
                close(self.0, call);
            }
        }
    }

    let mut unanswered = Unanswered(engine, Some(Box::pin(call)));
    poll_in_place(&mut unanswered.1).await
}

/// Runs `call`. If this future is dropped first, `carry_on` gets the call in a task of its own.
pub(crate) async fn finish_if_dropped<T: 'static, F: Future<Output: Send> + Send + 'static>(
    call: BoxFuture<'static, T>,
    carry_on: impl FnOnce(BoxFuture<'static, T>) -> F,
) -> T {
    struct Unfinished<T, C: FnOnce(BoxFuture<'static, T>)> {
        call: Option<BoxFuture<'static, T>>,
        hand_on: Option<C>,
    }

    impl<T, C: FnOnce(BoxFuture<'static, T>)> Drop for Unfinished<T, C> {
        fn drop(&mut self) {
            if let (Some(call), Some(hand_on)) = (self.call.take(), self.hand_on.take()) {
                hand_on(call);
            }
        }
    }

    let hand_on = |call| {
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(carry_on(call));
        }
    };
    let mut unfinished = Unfinished { call: Some(call), hand_on: Some(hand_on) };
    poll_in_place(&mut unfinished.call).await
}

/// Leaves the slot empty once its future has ended or panicked, so that it is not handed on.
async fn poll_in_place<F: Future + ?Sized>(slot: &mut Option<Pin<Box<F>>>) -> F::Output {
    poll_fn(|context| {
        let Some(mut call) = slot.take() else { return Poll::Pending };
        let polled = call.as_mut().poll(context);
        *slot = polled.is_pending().then_some(call);
        polled
    })
    .await
}
