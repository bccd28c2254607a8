//! A pool together with its handle's settings.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::FutureExt;
use sea_orm::{
    AccessMode, ConnectionTrait, DatabaseConnection, DbBackend, DbErr, ExecResult, QueryResult,
    Statement, TransactionOptions,
};

#[cfg(feature = "axum")]
use crate::http::body::Uploads;
use crate::{
    config::Config,
    error::Error,
    keyring::Keyring,
    schema::Schema,
    sql::writes::is_write,
    tx::{
        db::{PoolOrTx, Target},
        deadline::{Patience, finish_if_dropped},
        forward::begins,
        handle::{Tx, unprepared},
        nested::NestedTx,
        session::Sender,
        work::{Purpose, Work, refuse_write_beside_transaction},
    },
};

/// Where a call runs that must commit by itself: a [handle](crate::Onetime) or SeaORM's pool.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a pool",
    note = "this call commits by itself: pass a `&Onetime` or a `&DatabaseConnection`"
)]
pub trait AsPool: Send + Sync {
    /// The pool, with the handle's settings if there is one.
    fn pool(&self) -> Pool;
}

/// SeaORM's pool, with the settings of the [handle](crate::Onetime) that it came from. A kit keeps one
/// of these, so that it works with a handle and without. It is cheap to clone.
#[derive(Clone, derive_more::Debug)]
#[debug("Pool {{ schema: {:?}, .. }}", config.schema)]
pub struct Pool {
    connection: DatabaseConnection,
    pub(crate) config: Config,
    #[cfg(feature = "axum")]
    uploads: Uploads,
}

impl Pool {
    /// Sets how long the database gets to answer one of onetime's own statements, a BEGIN or a
    /// COMMIT. The wait for a connection counts too.
    ///
    /// The default is 30 seconds. SQLite has no default, since its busy time-out bounds its waits.
    ///
    /// A call that misses the deadline fails with a retryable error, and its connection is closed.
    /// Your own statements on a [`Tx`], and an operator's counts of whole tables, may take
    /// longer for as long as the server says that it is working on them.
    ///
    /// onetime asks about such a statement on another connection, and gives up once this database user has no
    /// long-running statement. If it cannot ask, it gives up after three more deadlines. A statement whose
    /// caller was cancelled gets one deadline, and so does its rollback. SQLite keeps a connection that
    /// missed its deadline, and uses it again once its statement has ended and rolled back.
    ///
    /// # Limits
    ///
    /// - In a transaction that you began with SeaORM, onetime cannot close the connection. The default
    ///   deadline applies there, only to onetime's statements, and on MySQL to none.
    /// - sqlx pings each connection that returns to the pool, with no time-out. A connection that goes silent
    ///   during that ping, or during your own query on the pool, takes up a place in the pool until TCP gives
    ///   up.
    /// - MySQL times each statement of a procedure or a script by itself, so set the deadline above your
    ///   longest `CALL`.
    /// - PostgreSQL does not notice that a blocked session's client has gone, unless you set
    ///   `client_connection_check_interval`. The session holds its key until the lock is granted.
    #[must_use]
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.config.deadline = Some(deadline.max(Duration::from_millis(1)));
        self
    }

    /// Gives this keyring to the calls on this pool, as a handle does.
    #[must_use]
    pub fn keyring(mut self, keyring: Keyring) -> Self {
        self.config.keyring = Some(keyring);
        self
    }

    /// SeaORM's own pool, which knows no keyring, schema or deadline.
    pub fn connection(&self) -> &DatabaseConnection {
        &self.connection
    }

    /// The room for requests' bodies, which this pool's routes share.
    #[cfg(feature = "axum")]
    pub fn uploads(&self) -> &Uploads {
        &self.uploads
    }

    /// Whether the handle is shutting down. A long loop should then end at its next good moment.
    pub fn is_stopping(&self) -> bool {
        self.config.shared.as_ref().is_some_and(|shared| shared.is_stopping.load(Relaxed))
    }

    /// Runs `work` in place. If the caller stops waiting, as when a client hangs up, a task finishes it
    /// in the caller's scope, and the handle's shutdown waits for that.
    pub async fn run_to_end<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let tracked = self.config.shared.as_ref().map(|shared| shared.tasks.token());
        let work = Schema::current().scope(work).inspect(|_| drop(tracked));
        finish_if_dropped(Box::pin(work), |rest| rest).await
    }

    /// Runs `work` in a task, in the caller's scope. The handle's shutdown waits for it.
    pub fn in_background(&self, work: impl Future<Output = ()> + Send + 'static) {
        let tracked = self.config.shared.as_ref().map(|shared| shared.tasks.token());
        tokio::spawn(Schema::current().scope(work).inspect(|()| drop(tracked)));
    }

    pub(crate) async fn begin_child(
        &self,
        options: TransactionOptions,
    ) -> Result<NestedTx<'static>, DbErr> {
        if options.access_mode != Some(AccessMode::ReadOnly) {
            refuse_write_beside_transaction(&self.config)?;
        }
        let work =
            Work::begin(&self.connection, &self.config, Purpose::Unguarded, options, None).await?;
        Ok(NestedTx::outermost(work))
    }

    fn check(&self, statement: &str) -> Result<(), Error> {
        match refuse_write_beside_transaction(&self.config) {
            Err(refusal) if is_write(statement) => Err(refusal),
            _ => Ok(()),
        }
    }

    /// Sends one of the host's statements. Only a transaction can have a search path of its own, so a
    /// tenant's statement gets one.
    async fn send_for_tenant<T: Send + 'static>(&self, call: impl Sender<T>) -> Result<T, DbErr> {
        let work = Work::begin(
            &self.connection,
            &self.config,
            Purpose::Guarded,
            TransactionOptions::default(),
            None,
        );
        let txn = NestedTx::outermost(work.await?);
        let answer = txn.watched(Patience::WhileRunning, call).await?;
        txn.commit().await.map(|()| answer)
    }
}

impl AsPool for DatabaseConnection {
    fn pool(&self) -> Pool {
        Pool {
            connection: self.clone(),
            config: Config::BARE.clone(),
            #[cfg(feature = "axum")]
            uploads: Uploads::default(),
        }
    }
}

impl AsPool for Pool {
    fn pool(&self) -> Pool {
        self.clone()
    }
}

impl<T: AsPool> AsPool for &T {
    fn pool(&self) -> Pool {
        T::pool(self)
    }
}

impl<T: AsPool> AsPool for Arc<T> {
    fn pool(&self) -> Pool {
        T::pool(self)
    }
}

#[cfg(feature = "axum")]
impl<T: AsPool> AsPool for axum::extract::State<T> {
    fn pool(&self) -> Pool {
        self.0.pool()
    }
}

impl Target for Pool {
    fn place(&self) -> PoolOrTx<'_> {
        PoolOrTx::Pool(&self.connection)
    }

    fn config(&self) -> &Config {
        &self.config
    }
}

begins!(Pool => NestedTx<'static>);

#[async_trait::async_trait]
impl ConnectionTrait for Pool {
    fn get_database_backend(&self) -> DbBackend {
        self.connection.get_database_backend()
    }

    async fn execute_raw(&self, statement: Statement) -> Result<ExecResult, DbErr> {
        self.check(&statement.sql)?;
        match self.config.per_tenant() {
            Some(_) => self.send_for_tenant(|db| db.execute_raw(statement)).await,
            None => self.connection.execute_raw(statement).await,
        }
    }

    async fn execute_unprepared(&self, sql: &str) -> Result<ExecResult, DbErr> {
        self.check(sql)?;
        match self.config.per_tenant() {
            Some(_) => self.send_for_tenant(unprepared(sql.to_owned())).await,
            None => self.connection.execute_unprepared(sql).await,
        }
    }

    async fn query_one_raw(&self, statement: Statement) -> Result<Option<QueryResult>, DbErr> {
        self.check(&statement.sql)?;
        match self.config.per_tenant() {
            Some(_) => self.send_for_tenant(|db| db.query_one_raw(statement)).await,
            None => self.connection.query_one_raw(statement).await,
        }
    }

    async fn query_all_raw(&self, statement: Statement) -> Result<Vec<QueryResult>, DbErr> {
        self.check(&statement.sql)?;
        match self.config.per_tenant() {
            Some(_) => self.send_for_tenant(|db| db.query_all_raw(statement)).await,
            None => self.connection.query_all_raw(statement).await,
        }
    }
}

/// Runs `body` in one transaction, and reports success only if that really committed.
///
/// Prefer it to SeaORM's `begin()` for composing calls: it takes SQLite's write lock up front,
/// is safe to cancel on MySQL, notices swallowed errors, and wakes the outbox's relay.
///
/// ```
/// # use onetime::*;
/// # #[tokio::main] async fn main() -> Result<(), Error> {
/// # let db = sea_orm::Database::connect("sqlite::memory:").await?;
/// # onetime_migration::Migrator::new().up(&db).await?;
/// static GRANT: Operation<()> = Operation::new("grant");
/// let identity = Scope::new(Partition::GLOBAL, "user:1")?.key("k")?;
/// let request = Fingerprint::bytes("");
///
/// let failed = transaction(&db, async |tx| {
///     GRANT.run(tx, &identity, request, async |_| Ok::<_, Error>(())).await?;
///     Err::<(), _>(Error::other("a later step failed"))
/// });
/// assert!(failed.await.is_err());
///
/// let retry = GRANT.run(&db, &identity, request, async |_| Ok::<_, Error>(())).await?;
/// assert!(!retry.replayed());
/// # Ok(()) }
/// ```
pub async fn transaction<T, E: From<Error>>(
    db: &impl AsPool,
    body: impl AsyncFnOnce(&Tx<'_>) -> Result<T, E>,
) -> Result<T, E> {
    let pool = db.pool();
    refuse_write_beside_transaction(&pool.config)?;
    Work::scoped(&pool, Purpose::Unguarded, |_| false, body).await
}
