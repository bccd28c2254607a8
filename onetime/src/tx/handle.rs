use std::{mem::take, sync::Arc};

use futures_util::future::BoxFuture;
use sea_orm::{
    ConnectionTrait, DatabaseTransaction, DbBackend, DbErr, ExecResult, QueryResult, Statement,
};
use uuid::Uuid;

use super::{
    deadline::{Deadline, Patience, before},
    levels::{Chore, Obstacle, Path},
    session::{Owned, Sender},
    watch::{Postponed, Step, Turn, Turns, Watch},
};
use crate::{
    engine::Engine,
    error::{Error, ErrorKind},
    schema::Schema,
    sql::template,
};

/// Each number of them makes another prepared statement.
const MOST_POSTPONED: usize = 4;

/// PostgreSQL refuses this outside a transaction.
pub(super) const STILL_OPEN: &str = "SAVEPOINT onetime_probe; RELEASE SAVEPOINT onetime_probe";

/// The transaction that your code runs in. Pass it to SeaORM as the connection, and to other
/// onetime calls so that they join the same commit.
///
/// Once a statement or a call on it fails or is cancelled, it refuses all further statements
/// and cannot commit, on every engine. To carry on after an error, `begin()` a
/// [nested transaction](crate::NestedTx). It has no `commit` or `rollback` of its own.
///
/// As with SeaORM's own transactions, finish or drop a stream before you send the next statement.
#[derive(Clone, derive_more::Debug)]
pub struct Tx<'t> {
    #[debug(skip)]
    pub(super) owner: Owner<'t>,
    #[debug(skip)]
    pub(super) turns: Turns,
    #[debug(skip)]
    pub(super) watch: Arc<Watch>,
    #[debug(skip)]
    pub(super) path: Path,
    claim_id: Option<Uuid>,
    #[debug(skip)]
    person: Option<Uuid>,
}

/// Who began the transaction.
#[derive(Clone)]
pub(super) enum Owner<'t> {
    Host(&'t DatabaseTransaction),
    Onetime(Arc<Owned>),
    /// A `DatabaseExecutor` was passed as a transaction, and turned out to be a pool.
    Nobody(DbBackend),
}

impl<'t> Tx<'t> {
    pub(super) fn new(owner: Owner<'t>, watch: Arc<Watch>) -> Self {
        let turns = match &owner {
            Owner::Host(transaction) => Turns::of_hosts(transaction),
            Owner::Onetime(_) | Owner::Nobody(_) => Turns::default(),
        };
        Self { owner, turns, watch, path: Path::default(), claim_id: None, person: None }
    }

    /// The id of the claim that this code runs under. It is durable, and suits the primary key
    /// of the row that the effect writes.
    ///
    /// It is `None` under only a nonce, a link or a plain [`transaction`](crate::transaction).
    pub fn claim_id(&self) -> Option<Uuid> {
        self.claim_id
    }

    /// The engine that the transaction runs on.
    // Two of SeaORM's traits have this method, so a call would be ambiguous without it.
    pub fn get_database_backend(&self) -> DbBackend {
        match &self.owner {
            Owner::Host(transaction) => transaction.get_database_backend(),
            Owner::Onetime(owned) => owned.session().transaction.get_database_backend(),
            Owner::Nobody(backend) => *backend,
        }
    }

    /// SeaORM's own handle, for code that takes no other type.
    ///
    /// Statements sent through it are not watched: never ignore their errors. Never call
    /// `begin()` on it or give it to a builder's `save`, since cancelling that silently ends the
    /// outer transaction. Both are safe on the `Tx` itself. Once you have called this, a nested
    /// transaction that is dropped without a `rollback()` fails the whole transaction. It may not see
    /// a message that was enqueued just before this call.
    ///
    /// # Panics
    ///
    /// If [`kit::join`](crate::kit::join) made this handle from a `DatabaseExecutor` that is a pool.
    pub fn unwatched(&self) -> &DatabaseTransaction {
        // A child's rollback must not silently undo what is sent this way.
        self.watch.state().levels.record(&self.path);
        self.watch.state().levels.expose();
        match &self.owner {
            Owner::Host(transaction) => transaction,
            Owner::Onetime(owned) => &owned.session().transaction,
            Owner::Nobody(_) => panic!("{}", no_transaction()),
        }
    }

    pub(crate) fn under_claim(&self, claim_id: Uuid, person: Option<Uuid>) -> Self {
        Self { claim_id: Some(claim_id), person, ..self.clone() }
    }

    pub(crate) fn is_ours(&self) -> bool {
        matches!(self.owner, Owner::Onetime(_))
    }

    /// Fails if code under this handle's claim has left a nested transaction open.
    pub(crate) fn check_no_child_is_open(&self) -> Result<(), DbErr> {
        let state = self.watch.state();
        if state.levels.open_children().any(|claim_id| claim_id == self.claim_id) {
            return Err(state.explain(Obstacle::ChildIsOpen));
        }
        Ok(())
    }

    /// Sends a statement. If it fails or is cancelled, this handle's transaction cannot commit.
    pub(crate) fn watched<T: Send + 'static>(
        &self,
        patience: Patience,
        call: impl Sender<T>,
    ) -> BoxFuture<'_, Result<T, DbErr>> {
        Box::pin(async move {
            let waiting = step(self);
            let turn = self.take_turn().await?;
            // Declared after the turn, so that a failure is noted before anybody else gets a turn.
            let sending = waiting;
            self.watch.state().levels.record(&self.path);
            let answer = self.send(&turn, patience, call).await;
            match &answer {
                Ok(_) => sending.finish(),
                Err(error) => self.watch.state().fail(&self.path, error),
            }
            answer
        })
    }

    /// Waits until this handle may send a statement.
    pub(super) async fn take_turn(&self) -> Result<Turn, DbErr> {
        let turn = self.catch_up().await;
        self.watch.state().check(&self.path)?;
        if !self.watch.state().postponed.is_empty() {
            // Boxed, since few statements come this way and every one carries this future.
            Box::pin(self.send_postponed(&turn)).await?;
        }
        Ok(turn)
    }

    /// They go on if the caller is dropped, since that may be a child, whose cancellation its parent survives.
    async fn send_postponed(&self, turn: &Turn) -> Result<(), DbErr> {
        let watch = Arc::clone(&self.watch);
        let sent = self.send(turn, Patience::Deadline, move |db| {
            Box::pin(async move {
                let sent = send_all(db, &watch).await;
                sent.inspect_err(|error| watch.state().fail(&Path::default(), error))
            })
        });
        sent.await
    }

    /// Keeps an `INSERT` for later, or gives it back if it has to go out now.
    pub(crate) fn postpone(
        &self,
        insert: Postponed,
    ) -> BoxFuture<'_, Result<Option<Postponed>, DbErr>> {
        Box::pin(async move {
            // The turn keeps a savepoint from being opened meanwhile.
            let _turn = self.catch_up().await;
            let mut state = self.watch.state();
            state.check(&self.path)?;
            let has_room = state.postponed.len() < MOST_POSTPONED;
            if !(has_room
                && self.is_ours()
                && self.claim_id.is_some()
                && state.levels.is_settled()
                && !state.levels.is_exposed())
            {
                return Ok(Some(insert));
            }
            state.postponed.push(insert);
            Ok(None)
        })
    }

    /// The postponed statements, if they are all for this schema. The caller must send them, or fail the transaction.
    pub(crate) fn take_postponed(&self, schema: &Schema) -> Vec<Postponed> {
        let mut state = self.watch.state();
        if !state.levels.is_exposed()
            && state.postponed.iter().all(|insert| insert.schema == *schema)
        {
            take(&mut state.postponed)
        } else {
            Vec::new()
        }
    }

    /// Takes a turn, and sends what the nested transactions that have ended still owe.
    pub(super) async fn catch_up(&self) -> Turn {
        let turn = self.turns.take(&self.watch).await;
        loop {
            let Some(chore) = self.watch.state().levels.next_chore() else { return turn };
            let text = match chore {
                Chore::RollBack(id) => format!("ROLLBACK TO SAVEPOINT onetime_{id}"),
                Chore::Release(id) => format!("RELEASE SAVEPOINT onetime_{id}"),
            };
            // If this is cancelled and then fails, the next statement must not go out unchecked.
            let watch = Arc::clone(&self.watch);
            let sent = self.send(&turn, Patience::Deadline, move |db| {
                Box::pin(async move {
                    let sent = db.execute_unprepared(&text).await;
                    sent.inspect_err(|error| watch.state().lose_savepoint(error.clone()))
                })
            });
            if let (Ok(_), Chore::RollBack(id)) = (sent.await, chore) {
                self.watch.state().last_failure = None;
                // The hooks are users' code, so they are dropped with the lock released.
                let hooks = self.watch.state().levels.rolled_back(id);
                drop(hooks);
            }
        }
    }

    /// Goes around the watch.
    pub(super) async fn send<T: Send + 'static>(
        &self,
        turn: &Turn,
        patience: Patience,
        call: impl Sender<T>,
    ) -> Result<T, DbErr> {
        match &self.owner {
            Owner::Onetime(owned) => owned.send(turn, patience, call).await,
            Owner::Host(transaction) => match Engine::of(*transaction)? {
                // The handle is only borrowed, so the call cannot go on in a task. Interrupting it
                // can leave the connection out of step. So it has no deadline, and not even a
                // nested transaction forgives its cancellation. A stream may rightly be dropped.
                Engine::MySql => {
                    let is_stream = matches!(patience, Patience::Unlimited);
                    let in_step = (!is_stream).then(|| Step::at(&self.watch, &Path::default()));
                    let answer = call(transaction).await;
                    in_step.into_iter().for_each(Step::finish);
                    answer
                }
                engine @ (Engine::Postgres | Engine::Sqlite) => {
                    let answer = before(
                        Deadline::new(engine, &self.watch.config).expiry(patience, None),
                        call(transaction),
                    )
                    .await;
                    answer.unwrap_or_else(|| Err(self.watch.state().miss_deadline()))
                }
            },
            Owner::Nobody(_) => Err(no_transaction().into()),
        }
    }
}

async fn send_all(db: &DatabaseTransaction, watch: &Watch) -> Result<(), DbErr> {
    let (all, is_exposed) = {
        let mut state = watch.state();
        state.has_marked_postponed = state.levels.is_exposed();
        (take(&mut state.postponed), state.has_marked_postponed)
    };
    // Through SeaORM's own handle, the handler may have ended the transaction, or set a savepoint that it will roll
    // back to. The first would let these rows commit alone, and the second would undo them, and the mark with them.
    if is_exposed {
        db.execute_unprepared(&format!("{STILL_OPEN}; SET LOCAL onetime.postponed = 'sent'"))
            .await?;
    }
    for Postponed { schema, text, values } in all {
        let (text, values) = template::render(Engine::Postgres, &schema, &text, values)?;
        db.execute_raw(Statement::from_sql_and_values(DbBackend::Postgres, text, values)).await?;
    }
    Ok(())
}

fn no_transaction() -> Error {
    let detail = "this call must commit with your other writes, and the DatabaseExecutor is a \
        pool: call begin() on it first";
    Error::new(ErrorKind::Misconfigured, detail)
}

pub(crate) fn unprepared(text: String) -> impl Sender<ExecResult> {
    fn typed(call: impl Sender<ExecResult>) -> impl Sender<ExecResult> {
        call
    }
    typed(move |db| Box::pin(async move { db.execute_unprepared(&text).await }))
}

/// Starts a step that must be [finished](Step::finish) before `tx` can commit.
pub fn step(tx: &Tx<'_>) -> Step {
    Step::at(&tx.watch, &tx.path)
}

/// Whose request this code runs for, as a `person` column has it. Store it with what the code writes,
/// so that [erasing](crate::Maintenance::erase_person) finds that.
pub fn person_of(tx: &Tx<'_>) -> Option<Uuid> {
    tx.person
}

/// The same transaction, for code that runs for this person.
pub fn for_person<'t>(tx: &Tx<'t>, person: Option<Uuid>) -> Tx<'t> {
    Tx { person, ..tx.clone() }
}

/// The same transaction, for code that carries on this claim's work later. Its messages count as the claim's.
pub fn for_claim<'t>(tx: &Tx<'t>, claim_id: Uuid, person: Option<Uuid>) -> Tx<'t> {
    tx.under_claim(claim_id, person)
}

/// A handle that borrows nothing, for a transaction that onetime began. If it is kept past the
/// end of the work, nothing commits.
pub fn detach(tx: &Tx<'_>) -> Result<Tx<'static>, Error> {
    let Tx { owner: Owner::Onetime(owned), turns, watch, path, claim_id, person } = tx.clone()
    else {
        return Err(Error::new(ErrorKind::Misconfigured, "the transaction is the host's"));
    };
    Ok(Tx { owner: Owner::Onetime(owned), turns, watch, path, claim_id, person })
}

/// Calls `hook` after the commit, if onetime owns the transaction. SeaORM offers no way to
/// learn of the host's own commit, so there the hook is dropped. So is the hook of a nested
/// transaction that rolls back.
pub fn after_commit(tx: &Tx<'_>, hook: impl FnOnce() + Send + 'static) {
    if tx.is_ours() {
        tx.watch.state().levels.add_hook(&tx.path, Box::new(hook));
    }
}

#[async_trait::async_trait]
impl ConnectionTrait for Tx<'_> {
    fn get_database_backend(&self) -> DbBackend {
        self.get_database_backend()
    }

    async fn execute_raw(&self, statement: Statement) -> Result<ExecResult, DbErr> {
        self.watched(Patience::WhileRunning, |db| db.execute_raw(statement)).await
    }

    async fn execute_unprepared(&self, sql: &str) -> Result<ExecResult, DbErr> {
        self.watched(Patience::WhileRunning, unprepared(sql.to_owned())).await
    }

    async fn query_one_raw(&self, statement: Statement) -> Result<Option<QueryResult>, DbErr> {
        self.watched(Patience::WhileRunning, |db| db.query_one_raw(statement)).await
    }

    async fn query_all_raw(&self, statement: Statement) -> Result<Vec<QueryResult>, DbErr> {
        self.watched(Patience::WhileRunning, |db| db.query_all_raw(statement)).await
    }
}
