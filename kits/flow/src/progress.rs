//! How a flow moves from step to step. These rules do no I/O.

use std::collections::BTreeMap;

use onetime::kit;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    history::{Entry, EntryKind, FlowState},
    plan::{Action, Json, Plan},
};

const MAX_REASON_BYTES: usize = 1024;

#[derive(Clone)]
pub(crate) struct Progress {
    pub state: FlowState,
    /// The step to do, or to undo. A finished flow has none.
    pub step: Option<String>,
    pub has_no_way_back: bool,
    pub asked: Option<Asked>,
    /// When its sleep or its wait ends, once that has begun.
    pub wakes_at: Option<i64>,
    pub content: Content,
}

/// What somebody wants of a flow. Its next turn carries that out, once no call to a peer is in doubt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Asked {
    Cancel,
    TimeOut,
    Skip,
    /// A skip of a flow that was already to turn back.
    SkipBack,
}

/// The sealed part of a row. `docs/formats.md` describes its JSON.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Content {
    pub scope: Vec<String>,
    pub state: Json,
    /// The steps that are done and not undone, in the order in which they were.
    pub done: Vec<Done>,
    /// The steps that were to follow the present one, so that a deploy which reorders them loses none.
    pub ahead: Vec<String>,
    pub signals: BTreeMap<String, Json>,
    pub call: Option<PeerCall>,
    /// In milliseconds from its start.
    pub time_limit: Option<i64>,
    pub history: Vec<(i64, String, EntryKind, Option<String>)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Done {
    pub step: String,
    pub had_undo: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payment_id: Option<Uuid>,
}

/// A call that may have reached its peer.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PeerCall {
    pub operation: String,
    /// It is random, so no client of the same scope can use it first.
    pub key: String,
    pub request: Json,
    pub began_at: i64,
    /// The last time at which it had no result.
    pub open_at: i64,
    /// Whether nothing could undo it, and nothing after it could be undone. Only a refusal then turns the flow back.
    pub is_final: bool,
}

impl Asked {
    pub(crate) const ALL: [Self; 4] = [Self::Cancel, Self::TimeOut, Self::Skip, Self::SkipBack];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Cancel => "cancel",
            Self::TimeOut => "time_out",
            Self::Skip => "skip",
            Self::SkipBack => "skip_back",
        }
    }

    pub(crate) fn skips(self) -> bool {
        matches!(self, Self::Skip | Self::SkipBack)
    }

    pub(crate) fn turns_back(self) -> bool {
        self.ending().is_some()
    }

    /// What the history says, if this turns the flow back.
    fn ending(self) -> Option<EntryKind> {
        match self {
            Self::Cancel | Self::SkipBack => Some(EntryKind::Cancelled),
            Self::TimeOut => Some(EntryKind::TimedOut),
            Self::Skip => None,
        }
    }
}

impl Content {
    pub(crate) fn note(&mut self, now: i64, step: &str, kind: EntryKind, reason: Option<&str>) {
        let reason =
            reason.map(|reason| reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].into());
        self.history.push((now, step.into(), kind, reason));
    }

    pub(crate) fn entries(&self) -> Vec<Entry> {
        let entry =
            |(at, step, kind, reason)| Entry { at: kit::from_stored_time(at), step, kind, reason };
        self.history.iter().cloned().map(entry).collect()
    }
}

impl Progress {
    pub(crate) fn new(
        plan: &Plan,
        scope: Vec<String>,
        state: Json,
        time_limit: Option<i64>,
    ) -> Self {
        let (done, ahead, signals, call, history) = Default::default();
        let content = Content { scope, state, done, ahead, signals, call, time_limit, history };
        let mut progress = Self {
            state: FlowState::Running,
            step: None,
            has_no_way_back: false,
            asked: None,
            wakes_at: None,
            content,
        };
        progress.go_forwards(plan, 0);
        progress
    }

    pub(crate) fn step(&self) -> &str {
        self.step.as_deref().unwrap_or_default()
    }

    /// What is to be done now. `None` if this deploy does not know the step, or cannot refund it.
    pub(crate) fn action<'a>(&self, plan: &'a Plan) -> Option<&'a Action> {
        let step = plan.find(self.step.as_deref()?)?;
        match self.state {
            FlowState::Undoing => {
                let has_paid =
                    self.content.done.last().is_some_and(|done| done.payment_id.is_some());
                step.undo.as_ref().or((!has_paid).then_some(&Action::Retired))
            }
            _ => Some(&step.action),
        }
    }

    pub(crate) fn can_turn_back(&self) -> bool {
        self.state == FlowState::Running && !self.has_no_way_back
    }

    pub(crate) fn is_in_final_call(&self) -> bool {
        self.content.call.as_ref().is_some_and(|call| call.is_final)
    }

    /// Whether a call for the present step would be [final](PeerCall::is_final).
    pub(crate) fn would_call_be_final(&self, plan: &Plan) -> bool {
        let is_past_the_way_back =
            |name: &String| plan.find(name).is_some_and(|step| step.has_no_way_back);
        self.state == FlowState::Running
            && plan.find(self.step()).is_some_and(|step| step.undo.is_none())
            && self.content.ahead.iter().all(is_past_the_way_back)
    }

    /// The present step, or its undoing, has happened.
    pub(crate) fn finish(&mut self, plan: &Plan, now: i64, payment_id: Option<Uuid>) {
        let step = plan.present_name(self.step()).to_owned();
        if self.state == FlowState::Undoing {
            self.content.note(now, &step, EntryKind::Undone, None);
        } else {
            self.content.note(now, &step, EntryKind::Done, None);
            let had_undo = plan.find(&step).is_some_and(|step| step.undo.is_some());
            self.content.done.push(Done { step, had_undo, payment_id });
        }
        self.pass(plan, now);
    }

    /// Carries out what was asked. No call may be in doubt.
    pub(crate) fn obey(&mut self, plan: &Plan, now: i64) {
        if self.asked.is_some_and(Asked::skips) {
            self.content.note(
                now,
                &self.step.clone().unwrap_or_default(),
                EntryKind::Skipped,
                None,
            );
        }
        self.pass(plan, now);
    }

    /// Leaves the present step behind.
    pub(crate) fn pass(&mut self, plan: &Plan, now: i64) {
        let ending = self.asked.and_then(Asked::ending);
        if self.state == FlowState::Undoing {
            self.content.done.pop();
            self.go_backwards(plan);
        } else if let Some(kind) = ending {
            // This holds even if a peer has done the last step meanwhile.
            self.turn_back(plan, now, kind, None);
        } else {
            let present = self.step.take().unwrap_or_default();
            self.go_forwards(plan, plan.position(&present).map_or(usize::MAX, |at| at + 1));
        }
    }

    pub(crate) fn turn_back(
        &mut self,
        plan: &Plan,
        now: i64,
        kind: EntryKind,
        reason: Option<&str>,
    ) {
        self.content.note(now, &self.step.clone().unwrap_or_default(), kind, reason);
        self.content.ahead.clear();
        self.go_backwards(plan);
    }

    /// Stands at the first step that is still to do: one from `first` on in this deploy's order, or one that was ahead.
    fn go_forwards(&mut self, plan: &Plan, first: usize) {
        let Content { done, ahead, history, .. } = &self.content;
        let skipped =
            history.iter().filter(|entry| entry.2 == EntryKind::Skipped).map(|entry| &entry.1);
        let behind = Vec::from_iter(done.iter().map(|done| &done.step).chain(skipped));
        // A name that this deploy does not know may be one of its own steps, renamed. Adding that step would do it twice.
        let may_add =
            ahead.iter().chain(behind.iter().copied()).all(|name| plan.find(name).is_some());
        let known = plan.steps.iter().enumerate().filter_map(|(at, step)| {
            let is_wanted =
                (may_add && at >= first) || ahead.iter().any(|name| step.answers_to(name));
            let is_behind = behind.iter().any(|name| step.answers_to(name));
            (is_wanted && !is_behind && !matches!(step.action, Action::Retired)).then_some(step)
        });
        let mut to_do = Vec::from_iter(known.map(|step| step.name.to_owned()));
        // A step that only another deploy knows stays before the steps that it came before.
        for (at, unknown) in ahead.iter().enumerate().filter(|(_, name)| plan.find(name).is_none())
        {
            let is_later =
                |name: &String| ahead[at..].iter().any(|later| plan.present_name(later) == name);
            to_do.insert(to_do.iter().position(is_later).unwrap_or(to_do.len()), unknown.clone());
        }
        let next = (!to_do.is_empty()).then(|| to_do.remove(0));
        self.content.ahead = to_do;
        self.has_no_way_back |=
            next.as_ref().and_then(|name| plan.find(name)).is_some_and(|step| step.has_no_way_back);
        self.stand(next, FlowState::Running, FlowState::Completed);
    }

    /// Stands at the last finished step that has something to undo, or had when this deploy does not know it.
    fn go_backwards(&mut self, plan: &Plan) {
        let needs_undo = |done: &Done| {
            done.payment_id.is_some()
                || plan.find(&done.step).map_or(done.had_undo, |step| step.undo.is_some())
        };
        while self.content.done.pop_if(|done| !needs_undo(done)).is_some() {}
        let last = self.content.done.last().map(|done| done.step.clone());
        self.stand(last, FlowState::Undoing, FlowState::Undone);
    }

    fn stand(&mut self, step: Option<String>, at_a_step: FlowState, at_the_end: FlowState) {
        self.state = if step.is_some() { at_a_step } else { at_the_end };
        (self.step, self.asked, self.wakes_at, self.content.call) = (step, None, None, None);
    }
}
