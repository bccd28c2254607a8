//! Starting a flow, and what its owner can do with it.

use std::{
    marker::PhantomData,
    sync::Arc,
    time::{Duration, SystemTime},
};

use onetime::{
    Cursor, Db, Error, ErrorKind, Fingerprint, Identity, Operation, Scope,
    kit::{self, Guard, Work},
};
use serde::{Serialize, de::DeserializeOwned};
use uuid::Uuid;

use crate::{
    history::{Entry, EntryKind, FlowState},
    peers::KEY_RETENTION,
    plan::Action,
    progress::{Asked, Progress},
    running::{decode, to_json, within_limit},
    store::{COLUMNS, Desk, Loaded, Next, Stored, for_flow, not_found},
    turn::Runner,
};

const MAX_SIGNAL_BYTES: usize = 16 << 10;

/// Named steps over the state `S`. Declare it with [`of`](Self::of). It is cheap to clone.
///
/// Each call takes the handle, or a transaction to commit with. One that names a flow also takes its owner's scope,
/// and any other scope gets `not_found`, so it is safe to take the id from a URL.
#[derive(derive_more::Debug)]
#[debug("Flow({:?})", runner.name)]
pub struct Flow<S> {
    pub(crate) runner: Arc<Runner>,
    starts: Arc<Operation<()>>,
    time_limit: Option<Duration>,
    state: PhantomData<fn(S)>,
}

/// A flow that has been started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Started {
    /// The flow's id, which is the same for every retry.
    pub id: Uuid,
    /// Whether an earlier call started it.
    #[serde(skip)]
    pub replayed: bool,
}

/// Where a flow stands. As JSON it has only what its owner may see, and so not your `data`.
#[derive(Clone, PartialEq, Eq, Serialize, derive_more::Debug)]
#[non_exhaustive]
pub struct Status<S> {
    /// The flow's id.
    pub id: Uuid,
    /// How far it has come.
    pub state: FlowState,
    /// The step that it is doing or undoing.
    pub step: Option<String>,
    /// When its sleep ends, or its wait runs out.
    #[serde(serialize_with = "kit::serialize_optional_time")]
    pub wakes_at: Option<SystemTime>,
    /// Whether it [needs an operator](crate::FlowRecord::is_stuck).
    #[serde(skip)]
    pub is_stuck: bool,
    /// What has happened, oldest first.
    pub history: Vec<Entry>,
    /// Your state, as the last step left it.
    #[serde(skip)]
    #[debug(skip)]
    pub data: S,
}

impl<S> Status<S> {
    /// Why a step was refused, if one was, in words that the flow's owner may see.
    pub fn refusal(&self) -> Option<&str> {
        self.history.iter().find_map(|entry| entry.reason.as_deref())
    }
}

impl<S> Clone for Flow<S> {
    fn clone(&self) -> Self {
        Self { runner: Arc::clone(&self.runner), starts: Arc::clone(&self.starts), ..*self }
    }
}

impl<S: Serialize + DeserializeOwned> Flow<S> {
    pub(crate) fn new(runner: Arc<Runner>, time_limit: Option<Duration>) -> Self {
        let waits = runner.plan.steps.iter().filter_map(|step| match step.action {
            Action::Sleep(time) | Action::Wait(time) => Some(time),
            _ => None,
        });
        // A key must outlast its flow, or a late retry would start a second one.
        let retention =
            waits.chain([runner.retention]).fold(KEY_RETENTION, Duration::saturating_add);
        let starts = Operation::new("")
            .named(Desk::Local.topic(runner.name))
            .retention(retention)
            .schema(runner.store.schema.clone());
        let starts = runner.store.keyring.iter().cloned().fold(starts, Operation::keyring);
        Self { runner, starts: Arc::new(starts), time_limit, state: PhantomData }
    }

    /// Starts a flow with this state, once for the key. It belongs to the key's scope.
    ///
    /// A retry must bring the same state. One that is over [the limit](crate::MAX_STATE_BYTES) is `too_large`.
    ///
    /// The key is kept for over 400 days, whatever the flow's retention.
    pub async fn start(
        &self,
        db: &impl Db,
        identity: &Identity,
        state: &S,
    ) -> Result<Started, Error> {
        let Runner { name, plan, store, .. } = &*self.runner;
        let (json, owner) = (within_limit(to_json(state)?, ErrorKind::TooLarge)?, identity.scope());
        let fingerprint = Fingerprint::of(state)?;
        let progress = Progress::new(
            plan,
            owner.parts().map(Into::into).collect(),
            json,
            self.time_limit.map(kit::millis),
        );
        let desk = if matches!(progress.action(plan), Some(Action::Peer(_))) {
            Desk::Peer
        } else {
            Desk::Local
        };
        let started = self
            .starts
            .run(db, identity, fingerprint, async |tx| {
                store.insert(tx, name, owner, &progress, Next::now(desk), self.time_limit).await
            })
            .await?;
        Ok(Started { id: started.claim_id(), replayed: started.replayed() })
    }

    /// Ends the [wait](crate::Steps::wait_for) of this name, with a value (up to 16 KiB of JSON) that later steps
    /// [can read](crate::Running::signal). A signal that comes early is kept.
    ///
    /// `false` means that the flow has this signal already, and keeps its first value. It is `wrong_state` if the
    /// flow will not wait for it any more.
    pub async fn signal(
        &self,
        db: &impl Db,
        owner: &Scope,
        id: Uuid,
        name: &str,
        value: &impl Serialize,
    ) -> Result<bool, Error> {
        let Runner { plan, store, .. } = &*self.runner;
        let step = plan.find(name).filter(|step| matches!(step.action, Action::Wait(_)));
        let step = step.ok_or_else(|| {
            Error::new(ErrorKind::InvalidRequest, "the flow has no signal of this name")
        })?;
        let value = to_json(value)?;
        if value.get().len() > MAX_SIGNAL_BYTES {
            return Err(Error::new(
                ErrorKind::TooLarge,
                format!("a signal's value may take {MAX_SIGNAL_BYTES} bytes of JSON"),
            ));
        }
        Work::run(db, async |tx| {
            let Loaded { row, mut progress, .. } =
                store.open(tx, self.owned(store.lock(tx, id).await?, owner)?)?;
            if progress.content.signals.keys().any(|name| step.answers_to(name)) {
                return Ok(false);
            }
            if progress.state != FlowState::Running || progress.asked.is_some_and(Asked::turns_back)
            {
                return Err(Error::new(ErrorKind::WrongState, "the flow no longer waits for this"));
            }
            progress.content.signals.insert(step.name.into(), value);
            progress.content.note(row.read_at, step.name, EntryKind::Signalled, None);
            let guard = Guard::arm(tx, &store.schema).await?;
            store.save_content(tx, &row, &progress.content).await?;
            if step.answers_to(progress.step()) {
                store.wake(&for_flow(tx, &row), &row, None).await?;
            }
            guard.clear().await.map(|()| true)
        })
        .await
    }

    /// Has a flow undone. Once this commits, the flow cannot complete: a local step that is under way rolls back, and
    /// a peer's is seen through and then undone too.
    ///
    /// `false` means that it has turned back already. It is `wrong_state` if the flow has completed, or is
    /// [past the way back](crate::Steps::no_way_back), or is calling a last peer that nothing could undo.
    pub async fn cancel(&self, db: &impl Db, owner: &Scope, id: Uuid) -> Result<bool, Error> {
        let store = &self.runner.store;
        Work::run(db, async |tx| {
            let row = self.owned(store.lock(tx, id).await?, owner)?.row;
            store.stop(&for_flow(tx, &row), &row, Asked::Cancel).await
        })
        .await
    }

    /// A flow's state and history.
    pub async fn get(&self, db: &impl Db, owner: &Scope, id: Uuid) -> Result<Status<S>, Error> {
        self.status(db, self.owned(self.runner.store.find(db, id).await?, owner)?)
    }

    /// A page of this scope's flows, newest first.
    pub async fn list(
        &self,
        db: &impl Db,
        owner: &Scope,
        page: impl Into<Cursor>,
    ) -> Result<Vec<Status<S>>, Error> {
        let select = self.runner.store.sql(format!(
            "SELECT {COLUMNS}, content FROM {{onetime_flows}} WHERE person = ? AND name = ?"
        ));
        let select = select
            .bind(kit::person_of_scope(owner))
            .bind(self.runner.name)
            .within(Some(owner.partition()));
        let rows = select.page_backwards("id", page.into()).rows(db).await?;
        rows.iter().map(|row| self.status(db, Stored::read(row)?)).collect()
    }

    pub(crate) fn status(&self, db: &impl Db, stored: Stored) -> Result<Status<S>, Error> {
        let Loaded { row, progress, .. } = self.runner.store.open(db, stored)?;
        Ok(Status {
            id: row.id,
            state: progress.state,
            step: progress.step.map(|step| self.runner.plan.present_name(&step).into()),
            wakes_at: progress.wakes_at.map(kit::from_stored_time),
            is_stuck: row.is_stuck(),
            history: progress.content.entries(),
            data: decode("the flow's state", &progress.content.state)?,
        })
    }

    fn owned(&self, stored: Option<Stored>, owner: &Scope) -> Result<Stored, Error> {
        let is_theirs = |Stored { row, .. }: &Stored| {
            row.name == self.runner.name
                && row.partition_name == owner.partition().as_str()
                && row.person == kit::person_of_scope(owner)
        };
        stored.filter(is_theirs).ok_or_else(not_found)
    }
}
