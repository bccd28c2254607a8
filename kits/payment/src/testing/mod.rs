//! A gateway for your own tests.

mod calls;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use uuid::Uuid;

use crate::{HoldEnd, Notice, RefundEnd, Settlement};

/// A gateway in memory that deduplicates on the claim id, as a real one must. It accepts every
/// request unless told otherwise, and its clones share their state.
#[derive(Clone, Debug, Default)]
pub struct TestGateway(Arc<Mutex<State>>);

/// How a [`TestGateway`] treats one call to charge, authorise, capture, cancel or refund.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Script {
    /// Declines with this code.
    Decline(&'static str),
    /// A charge, hold or refund stays pending until [`TestGateway::capture_pending`].
    Pend,
    /// Fails without doing anything.
    LoseRequest,
    /// Does it, and then fails.
    LoseAnswer,
    /// Answers that it did nothing, as with a rate limit.
    Throttle,
    /// A charge or hold waits for [`TestGateway::complete_actions`] or [`TestGateway::fail_actions`].
    /// One that allows no customer action is declined.
    NeedAction,
}

#[derive(Debug, Default)]
struct State {
    script: VecDeque<Script>,
    payments: BTreeMap<Uuid, Payment>,
    refunds: BTreeMap<Uuid, Refund>,
    calls: Vec<Uuid>,
    notices: Vec<Notice>,
    taken_notices: usize,
}

#[derive(Debug)]
struct Payment {
    amount: i64,
    is_hold: bool,
    phase: Phase,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Phase {
    Pending,
    NeedsAction,
    ActionFailed,
    Held,
    Captured,
    Released(&'static str),
    Declined(&'static str),
}

#[derive(Debug)]
struct Refund {
    amount: i64,
    /// `None` while it is pending.
    end: Option<RefundEnd>,
}

impl TestGateway {
    /// A gateway that has seen nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Queues the treatment of a coming call.
    pub fn then(&self, step: Script) {
        self.state().script.push_back(step);
    }

    /// Lets every pending charge, hold and refund succeed.
    pub fn capture_pending(&self) {
        self.move_payments(&Phase::Pending, Payment::success);
        self.move_refunds(|end| end.is_none(), |id| RefundEnd::Refunded(reference(id)));
    }

    /// Plays the customers who pass their challenges.
    pub fn complete_actions(&self) {
        self.move_payments(&Phase::NeedsAction, Payment::success);
    }

    /// Plays the customers who fail their challenges.
    pub fn fail_actions(&self) {
        self.move_payments(&Phase::NeedsAction, |_| Phase::ActionFailed);
    }

    /// Lets every hold run out.
    pub fn expire_holds(&self) {
        self.move_payments(&Phase::Held, |_| Phase::Released("expired"));
    }

    /// Fails every refund, whether it is pending or has succeeded.
    pub fn fail_refunds(&self) {
        self.move_refunds(
            |end| !matches!(end, Some(RefundEnd::Declined(_))),
            |_| RefundEnd::Declined("declined".into()),
        );
    }

    /// The bodies of the webhooks since the last call, for [`handle_event`](crate::GatewayPayments::handle_event).
    pub fn take_events(&self) -> Vec<Vec<u8>> {
        let state = &mut *self.state();
        let first = std::mem::replace(&mut state.taken_notices, state.notices.len());
        (first..state.notices.len()).map(|number| number.to_string().into()).collect()
    }

    /// The idempotency key of each call that a [`Script`] applies to, in order.
    pub fn calls(&self) -> Vec<Uuid> {
        self.state().calls.clone()
    }

    /// How many times money was taken.
    pub fn captures(&self) -> usize {
        self.state().payments.values().filter(|payment| payment.phase == Phase::Captured).count()
    }

    /// All that was taken, less all that was refunded. Your ledger should agree.
    pub fn balance(&self) -> i64 {
        let state = self.state();
        let taken = state.payments.values().filter(|payment| payment.phase == Phase::Captured);
        let refunded = state
            .refunds
            .values()
            .filter(|refund| matches!(refund.end, Some(RefundEnd::Refunded(_))));
        taken.map(|payment| payment.amount).sum::<i64>()
            - refunded.map(|refund| refund.amount).sum::<i64>()
    }

    fn move_payments(&self, from: &Phase, to: impl Fn(&Payment) -> Phase) {
        let State { payments, notices, .. } = &mut *self.state();
        for (&id, payment) in payments.iter_mut().filter(|(_, payment)| payment.phase == *from) {
            payment.phase = to(payment);
            notices.extend(payment.notice(id));
        }
    }

    fn move_refunds(
        &self,
        from: impl Fn(&Option<RefundEnd>) -> bool,
        to: impl Fn(Uuid) -> RefundEnd,
    ) {
        let State { refunds, notices, .. } = &mut *self.state();
        for (&id, refund) in refunds.iter_mut().filter(|(_, refund)| from(&refund.end)) {
            refund.end = Some(to(id));
            notices.push(Notice::RefundEnded(id, to(id)));
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Payment {
    fn success(&self) -> Phase {
        if self.is_hold { Phase::Held } else { Phase::Captured }
    }

    fn settlement(&self, id: Uuid) -> Option<Settlement> {
        match self.phase {
            Phase::Held => Some(Settlement::Authorized(reference(id))),
            Phase::Captured => Some(Settlement::Captured(reference(id))),
            Phase::Released(code) | Phase::Declined(code) => {
                Some(Settlement::Declined(code.into()))
            }
            Phase::Pending | Phase::NeedsAction | Phase::ActionFailed => None,
        }
    }

    fn hold_end(&self) -> Option<HoldEnd> {
        match self.phase {
            Phase::Captured if self.is_hold => Some(HoldEnd::Captured(self.amount)),
            Phase::Released(reason) => Some(HoldEnd::Released(reason.into())),
            _ => None,
        }
    }

    fn notice(&self, id: Uuid) -> Option<Notice> {
        let failed = (self.phase == Phase::ActionFailed)
            .then(|| Notice::ActionFailed { claim_id: id, reference: reference(id) });
        let ended = self.hold_end().map(|end| Notice::HoldEnded {
            claim_id: id,
            reference: reference(id),
            end,
        });
        failed.or(ended).or(self.settlement(id).map(|settlement| Notice::Settled(id, settlement)))
    }
}

fn reference(id: Uuid) -> String {
    format!("test_{id}")
}
