//! One delivery of a flow's message. It takes the flow on, one commit for each step, until the flow ends or must wait.

use std::{
    error::Error as _,
    iter::successors,
    sync::PoisonError,
    time::{Duration, Instant},
};

use onetime::{
    Error, ErrorKind, Keyring, Pool, Tx,
    kit::{self, Series, Work},
};
use onetime_outbox::{Delivery, Failure};
use uuid::Uuid;

use crate::{
    history::{EntryKind, FlowState},
    plan::{Action, Answer, Asking, Fault, Local, Peer, Plan, is_refusal},
    progress::{Asked, PeerCall},
    running::Context,
    store::{Cause, Desk, Loaded, Next, PATIENCE, Row, Store, Wake, for_flow},
};

/// After this long a flow goes on under a new message, so that its next step gets nearly the whole time-out.
const LONGEST_TURN: Duration = Duration::from_millis(500);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);
const MAX_PROBLEM_BYTES: usize = 2048;

/// All that it takes to run one kind of flow.
pub(crate) struct Runner {
    pub name: &'static str,
    pub plan: Plan,
    pub store: Store,
    pub pool: Pool,
    pub retention: Duration,
}

/// Why a step did not commit.
enum Setback {
    /// The row has changed since it was read.
    Overtaken,
    Refused(String),
    Failed(Error),
    /// Another deploy may be able to go on.
    Unknown(String),
    /// Trying again will not help until somebody acts.
    Stuck(String),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Undecodable => Self::Unknown(error.to_string()),
            ErrorKind::ResponseTooLarge => Self::Stuck(error.to_string()),
            _ => Self::Failed(error),
        }
    }
}

impl Setback {
    /// For an error of the host's own code, which did nothing.
    fn of_step(error: Error, can_turn_back: bool) -> Self {
        Self::refusal(&error, can_turn_back).unwrap_or_else(|| error.into())
    }

    /// The refusal that a step's error stands for. A rate limit is one while the flow can be undone: if it waited for a
    /// coupon guesser's block to end, it would charge them long after they have left.
    fn refusal(error: &Error, can_turn_back: bool) -> Option<Self> {
        let is_limited = can_turn_back && error.kind() == ErrorKind::RateLimited;
        (is_refusal(error) || is_limited).then(|| Self::Refused(error.public_message().into()))
    }
}

struct Turn<'a> {
    runner: &'a Runner,
    delivery: &'a Delivery,
    desk: Desk,
    cause: Cause,
    began: Instant,
}

impl Runner {
    pub(crate) async fn deliver(&self, desk: Desk, delivery: &Delivery) -> Result<(), Failure> {
        let Wake { flow: id, cause } = delivery.json()?;
        if cause == Cause::Alarm {
            return Ok(self.time_out(id).await?);
        }
        let turn = Turn { runner: self, delivery, desk, cause, began: Instant::now() };
        loop {
            let Some(stored) =
                self.store.find(&self.pool, id).await?.filter(|stored| turn.is_for(&stored.row))
            else {
                return Ok(());
            };
            let row = stored.row.clone();
            let (row, setback) = match self.store.open(&self.pool, stored) {
                Ok(mut flow) => match turn.go_on(&mut flow).await {
                    Ok(()) => return Ok(()),
                    Err(setback) => (Row { step: flow.progress.step, ..flow.row }, setback),
                },
                Err(error) => (row, error.into()),
            };
            if let Some(failure) = turn.report(&row, setback).await {
                return Err(failure);
            }
        }
    }

    async fn time_out(&self, id: Uuid) -> Result<(), Error> {
        Work::run(&self.pool, async |tx| {
            let Some(stored) = self.store.lock(tx, id).await? else { return Ok(()) };
            match self.store.stop(&for_flow(tx, &stored.row), &stored.row, Asked::TimeOut).await {
                Err(error) if error.kind() != ErrorKind::WrongState => Err(error),
                _ => Ok(()),
            }
        })
        .await
    }
}

impl Turn<'_> {
    fn is_for(&self, row: &Row) -> bool {
        row.message_id == self.delivery.id() && row.finished_at.is_none()
    }

    /// Leaves `flow` as it was last committed.
    async fn go_on(&self, flow: &mut Loaded) -> Result<(), Setback> {
        let mut series = Series::default();
        while self.is_for(&flow.row) {
            *flow = match self.take_step(flow, &mut series).await {
                Err(Setback::Refused(reason)) => {
                    series = Series::default();
                    self.take_refusal(flow, reason).await?
                }
                taken => taken?,
            };
        }
        Ok(())
    }

    /// Makes one commit.
    async fn take_step(&self, flow: &Loaded, series: &mut Series) -> Result<Loaded, Setback> {
        let (plan, progress) = (&self.runner.plan, &flow.progress);
        let mut next = flow.clone();
        if progress.asked.is_some() && progress.content.call.is_none() {
            next.progress.obey(plan, flow.now());
            return self.commit(next, None).await;
        }
        let step = plan
            .find(progress.step())
            .ok_or_else(|| Setback::Unknown("this deploy does not know the step".into()))?;
        if progress.can_turn_back() && progress.asked.is_none() && !progress.is_in_final_call() {
            // The flow came to this step under a deploy that did not know it to be past the way back.
            next.progress.has_no_way_back = step.has_no_way_back;
            // After an outage, the alarm may be behind the flow's own message.
            let is_late = progress
                .content
                .time_limit
                .is_some_and(|limit| flow.now() - flow.row.created_at >= limit);
            next.progress.asked = (is_late && !step.has_no_way_back).then_some(Asked::TimeOut);
            if is_late || step.has_no_way_back {
                return self.commit(next, None).await;
            }
        }
        let action = progress.action(plan).ok_or_else(|| {
            Setback::Unknown("this deploy cannot refund the step's payment".into())
        })?;
        if let Some(call) = &progress.content.call {
            let same_peer = match action {
                Action::Peer(peer) if peer.operation() == call.operation => peer,
                _ => {
                    return Err(Setback::Unknown(format!(
                        "it has called {:?}, which this deploy's step does not",
                        call.operation
                    )));
                }
            };
            return match self.desk {
                Desk::Peer => self.resolve(flow, &**same_peer, call).await,
                Desk::Local => self.commit(next, Some(Next::now(Desk::Peer))).await,
            };
        }
        if self.desk_for(flow) != self.desk {
            return self.commit(next, None).await;
        }
        self.play_fault(flow)?;
        match action {
            Action::Local(body) => return self.run_local(next, &**body, series).await,
            Action::Peer(peer) => {
                next.progress.content.call = Some(self.prepare_call(flow, &**peer)?)
            }
            Action::Wait(_)
                if self.context(flow)?.signals.contains_key(plan.present_name(progress.step())) =>
            {
                next.progress.finish(plan, flow.now(), None)
            }
            Action::Sleep(time) | Action::Wait(time)
                if self.cause != Cause::Timer || progress.wakes_at.is_none() =>
            {
                let wakes_at = *next
                    .progress
                    .wakes_at
                    .get_or_insert(flow.now().saturating_add(kit::millis(*time)));
                return self
                    .commit(
                        next,
                        Some(Next {
                            desk: Desk::Local,
                            cause: Cause::Timer,
                            delay: between(flow.now(), wakes_at),
                        }),
                    )
                    .await;
            }
            Action::Sleep(_) => next.progress.finish(plan, flow.now(), None),
            Action::Wait(_) if progress.can_turn_back() => {
                next.progress.turn_back(plan, flow.now(), EntryKind::TimedOut, None)
            }
            Action::Wait(_) => {
                return Err(Setback::Stuck(
                    "its signal is overdue, and it has gone too far to be undone".into(),
                ));
            }
            Action::Retired => next.progress.pass(plan, flow.now()),
        }
        self.commit(next, None).await
    }

    async fn run_local(
        &self,
        mut next: Loaded,
        body: &Local,
        series: &mut Series,
    ) -> Result<Loaded, Setback> {
        let (pool, context) = (&self.runner.pool, self.context(&next)?);
        let can_turn_back = next.progress.can_turn_back();
        let step = async move |tx: &Tx<'_>| {
            let tx = for_flow(tx, &next.row);
            next.progress.content.state = body(&tx, &next.progress.content.state, context)
                .await
                .map_err(|error| Setback::of_step(error, can_turn_back))?;
            Series::require_open(&tx).await?;
            next.progress.finish(&self.runner.plan, next.now(), None);
            self.save(&tx, next, None).await
        };
        series.run(pool, |next| self.is_local_step_next(next), step).await
    }

    /// Whether [`take_step`](Self::take_step) is sure to need no other connection than that of a local step.
    fn is_local_step_next(&self, Loaded { row, progress, .. }: &Loaded) -> bool {
        let may_run_out = progress.can_turn_back() && progress.content.time_limit.is_some();
        self.is_for(row)
            && !may_run_out
            && matches!(progress.action(&self.runner.plan), Some(Action::Local(_)))
    }

    /// The call is stored before it is made, so whoever comes next knows that it may have been.
    fn prepare_call(&self, flow: &Loaded, peer: &dyn Peer) -> Result<PeerCall, Setback> {
        let (key, now) = (Keyring::new_secret()?, flow.now());
        let request = peer
            .request(flow.scope()?.key(&key)?, &flow.progress.content.state, self.context(flow)?)
            .map_err(|error| Setback::of_step(error, flow.progress.can_turn_back()))?;
        Ok(PeerCall {
            operation: peer.operation().into(),
            key,
            request,
            began_at: now,
            open_at: now,
            is_final: flow.progress.would_call_be_final(&self.runner.plan),
        })
    }

    /// Learns what became of a call. Until that is known, the flow goes neither forwards nor back.
    async fn resolve(
        &self,
        flow: &Loaded,
        peer: &dyn Peer,
        call: &PeerCall,
    ) -> Result<Loaded, Setback> {
        let (Runner { pool, plan, .. }, mut next) = (self.runner, flow.clone());
        let identity = flow.scope()?.key(&call.key)?;
        if between(call.open_at, flow.now()) >= peer.key_retention() {
            return self.give_up_call(next).await;
        }
        if flow.progress.asked.is_some() && peer.forgo(pool, &identity).await? {
            next.progress.obey(plan, flow.now());
            return self.commit(next, None).await;
        }
        let (asked_at, state) = (flow.now(), &flow.progress.content.state);
        match peer
            .call(
                pool,
                Asking {
                    identity: &identity,
                    request: &call.request,
                    state,
                    context: self.context(flow)?,
                },
            )
            .await
        {
            Ok(Answer::Done { state, payment_id }) => {
                next.progress.content.state = state;
                next.progress.finish(plan, flow.now(), payment_id);
                self.commit(next, None).await
            }
            Ok(Answer::Pending) => {
                next.progress.content.call = Some(PeerCall { open_at: asked_at, ..call.clone() });
                let delay = pause_after(between(call.began_at, asked_at));
                self.commit(next, Some(Next { delay, ..Next::now(Desk::Peer) })).await
            }
            Ok(Answer::Refused(reason)) => Err(Setback::Refused(reason)),
            Err(error) if error.kind() == ErrorKind::ResultExpired => self.give_up_call(next).await,
            Err(error) => match Setback::refusal(&error, flow.progress.can_turn_back()) {
                // This attempt left no claim, but a worker that has stalled could still make one.
                Some(refusal) if peer.forgo(pool, &identity).await? => Err(refusal),
                _ => Err(error.into()),
            },
        }
    }

    /// Asking again could repeat the effect, so only an operator can move the flow on.
    async fn give_up_call(&self, mut next: Loaded) -> Result<Loaded, Setback> {
        if !next.progress.asked.is_some_and(Asked::skips) {
            return Err(Setback::Stuck("the outcome of its call is no longer kept: look it up at the peer, and skip the step".into()));
        }
        next.progress.obey(&self.runner.plan, next.now());
        self.commit(next, None).await
    }

    async fn take_refusal(&self, flow: &mut Loaded, reason: String) -> Result<Loaded, Setback> {
        let (plan, mut next) = (&self.runner.plan, flow.clone());
        if flow.progress.can_turn_back() && !flow.progress.asked.is_some_and(Asked::skips) {
            next.progress.turn_back(plan, flow.now(), EntryKind::Refused, Some(&reason));
        } else if flow.progress.asked.is_some() {
            next.progress.obey(plan, flow.now());
        } else {
            // The peer would refuse this key for ever, so an operator's retry gets a new one.
            if next.progress.content.call.take().is_some() {
                let (pool, retention) = (&self.runner.pool, self.runner.retention);
                let saved = Work::run(pool, async |tx| {
                    self.runner.store.save(tx, &mut next, None, retention).await
                });
                *flow = if saved.await? { next } else { return Err(Setback::Overtaken) };
            }
            return Err(Setback::Stuck(format!("it was refused: {reason}")));
        }
        self.commit(next, None).await
    }

    async fn commit(&self, next: Loaded, message: Option<Next>) -> Result<Loaded, Setback> {
        Work::run(&self.runner.pool, async |tx| {
            self.save(&for_flow(tx, &next.row), next, message).await
        })
        .await
    }

    async fn save(
        &self,
        tx: &Tx<'_>,
        mut next: Loaded,
        message: Option<Next>,
    ) -> Result<Loaded, Setback> {
        // A new message starts with all its attempts, and is not late.
        let is_worn = self.delivery.attempt() > 1
            || next.row.problem.is_some()
            || next.row.is_stuck()
            || self.began.elapsed() > LONGEST_TURN;
        let desk = self.desk_for(&next);
        let message = message.or((is_worn || desk != self.desk).then_some(Next::now(desk)));
        let is_saved =
            self.runner.store.save(tx, &mut next, message, self.runner.retention).await?;
        if is_saved { Ok(next) } else { Err(Setback::Overtaken) }
    }

    fn desk_for(&self, flow: &Loaded) -> Desk {
        match flow.progress.action(&self.runner.plan) {
            Some(Action::Peer(_)) => Desk::Peer,
            Some(Action::Local(_)) => Desk::Local,
            _ => self.desk,
        }
    }

    fn context(&self, flow: &Loaded) -> Result<Context, Error> {
        let (content, name) = (&flow.progress.content, |stored: &str| {
            self.runner.plan.present_name(stored).to_owned()
        });
        Ok(Context {
            flow_id: flow.row.id,
            scope: flow.scope()?,
            signals: content
                .signals
                .iter()
                .map(|(step, value)| (name(step), value.clone()))
                .collect(),
            payments: content
                .done
                .iter()
                .filter_map(|done| Some((name(&done.step), done.payment_id?)))
                .collect(),
        })
    }

    fn play_fault(&self, flow: &Loaded) -> Result<(), Setback> {
        let (plan, is_undoing) = (&self.runner.plan, flow.progress.state == FlowState::Undoing);
        let mut faults = plan.faults.lock().unwrap_or_else(PoisonError::into_inner);
        let applies = |&(step, fault): &(&str, Fault)| {
            step == plan.present_name(flow.progress.step())
                && (fault == Fault::RefuseUndo) == is_undoing
        };
        match faults.iter().position(applies).map(|at| faults.remove(at).1) {
            None => Ok(()),
            Some(Fault::Fail) => Err(Error::other("a test made this attempt fail").into()),
            Some(Fault::Refuse | Fault::RefuseUndo) => {
                Err(Setback::Refused("a test refused this".into()))
            }
        }
    }

    /// Notes a setback on the flow, and says what becomes of its message. `None` means that the row must be read again.
    async fn report(&self, row: &Row, setback: Setback) -> Option<Failure> {
        let named = |problem: &str| {
            format!(
                "flow {} {}, at the step {:?}: {problem}",
                row.name,
                row.id,
                row.step.as_deref().unwrap_or_default()
            )
        };
        let (problem, failure, is_stuck) = match setback {
            Setback::Overtaken => return None,
            Setback::Failed(error) if error.kind() == ErrorKind::InProgress => {
                return Some(Failure::snooze(SHORTEST_PAUSE));
            }
            // The peer may have acted, so the flow must hear of it however long that takes.
            Setback::Failed(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                let due_at =
                    row.stuck_at.map_or(row.read_at, |at| at.saturating_sub(kit::millis(PATIENCE)));
                (
                    with_causes(&error),
                    Failure::snooze(pause_after(between(due_at, row.read_at))),
                    false,
                )
            }
            Setback::Failed(error) => {
                tracing::warn!(flow = row.name, id = %row.id, step = row.step, %error, "a flow's step failed");
                let problem = with_causes(&error);
                let failure = Failure::retry(named(&problem)).after(
                    error.retry_after().filter(|pause| *pause > SHORTEST_PAUSE).unwrap_or_default(),
                );
                (problem, failure, self.delivery.is_last_attempt())
            }
            Setback::Unknown(problem) => (
                problem,
                Failure::snooze(pause_after(between(
                    row.stuck_at.unwrap_or(row.read_at),
                    row.read_at,
                ))),
                true,
            ),
            Setback::Refused(problem) | Setback::Stuck(problem) => {
                (problem.clone(), Failure::permanent(named(&problem)), true)
            }
        };
        if is_stuck && !row.is_stuck() {
            tracing::error!(flow = row.name, id = %row.id, step = row.step, "a flow is stuck");
        }
        // PostgreSQL's text cannot hold NUL.
        let problem =
            problem[..problem.floor_char_boundary(MAX_PROBLEM_BYTES)].replace('\0', "\u{fffd}");
        // If this cannot be written, the flow still counts as stuck once its message is late.
        _ = self.runner.store.note_problem(&self.runner.pool, row, &problem, is_stuck).await;
        Some(failure)
    }
}

fn between(from: i64, to: i64) -> Duration {
    Duration::from_millis(to.saturating_sub(from).max(0).unsigned_abs())
}

/// How long to leave something that has taken this long so far.
fn pause_after(waited: Duration) -> Duration {
    (waited / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

fn with_causes(error: &Error) -> String {
    let causes = successors(error.source(), |&cause| cause.source()).map(ToString::to_string);
    Vec::from_iter([error.to_string()].into_iter().chain(causes)).join(": ")
}
