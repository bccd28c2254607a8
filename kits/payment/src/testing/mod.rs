//! A gateway for your own tests.

mod account;
mod answers;

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::SystemTime,
};

use uuid::Uuid;

use crate::{DisputeStep, Kind, Order, OrderKind, RefundEnd};
pub use account::Script;
use account::{Account, Event, Payment, Phase, Refund, reference};

/// A gateway in memory that deduplicates on the claim id, as a real one must. It accepts every
/// request unless told otherwise, and its clones share their state.
#[derive(Clone, Debug, Default)]
pub struct TestGateway(Arc<Mutex<Account>>);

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

    /// Refunds a part of a captured payment, as staff do in the provider's dashboard. `false` if it has not that much left.
    pub fn refund_elsewhere(&self, payment_id: Uuid, amount: i64) -> bool {
        let mut state = self.state();
        let Some((id, facts)) = state.take_back(payment_id, amount) else { return false };
        state.refunds.insert(
            id,
            Refund { facts, claim_id: None, end: Some(RefundEnd::Refunded(reference(id))) },
        );
        state.announce(Kind::Refund, id);
        true
    }

    /// Opens a dispute over a part of a captured payment. `false` if it has not that much left.
    pub fn dispute(&self, payment_id: Uuid, amount: i64) -> bool {
        let mut state = self.state();
        let Some((id, facts)) = state.take_back(payment_id, amount) else { return false };
        state.disputes.insert(id, (facts, DisputeStep::Opened));
        state.announce(Kind::Dispute, id);
        true
    }

    /// Decides every open dispute for you.
    pub fn win_disputes(&self) {
        self.close_disputes(DisputeStep::Won);
    }

    /// Decides every open dispute for the customer.
    pub fn lose_disputes(&self) {
        self.close_disputes(DisputeStep::Lost);
    }

    /// Completes a checkout session, or issues an invoice, and returns its id. It is not paid until
    /// [`pay_orders`](Self::pay_orders), as with a bank debit. `describe` can set its customer or metadata.
    pub fn order(
        &self,
        kind: OrderKind,
        amount: i64,
        currency: &str,
        describe: impl FnOnce(&mut Order),
    ) -> String {
        let mut order =
            Order::new(reference(Uuid::now_v7()), kind, amount, currency, SystemTime::now());
        describe(&mut order);
        let (id, mut state) = (order.id.clone(), self.state());
        state.events.push(Event::Order(id.clone()));
        state.orders.insert(id.clone(), (order, false));
        id
    }

    /// Lets every unpaid session and invoice be paid.
    pub fn pay_orders(&self) {
        let Account { orders, events, .. } = &mut *self.state();
        for (id, (_, is_paid)) in orders.iter_mut().filter(|(_, (_, is_paid))| !is_paid) {
            *is_paid = true;
            events.push(Event::Order(id.clone()));
        }
    }

    /// The bodies of the webhooks since the last call, for [`handle_event`](crate::GatewayPayments::handle_event).
    /// Only this gateway can read them. Drop, repeat or shuffle them to play an unreliable provider.
    pub fn take_events(&self) -> Vec<Vec<u8>> {
        let state = &mut *self.state();
        let first = std::mem::replace(&mut state.taken_events, state.events.len());
        (first..state.events.len()).map(|number| number.to_string().into()).collect()
    }

    /// The idempotency key of each call that a [`Script`] applies to, in order.
    pub fn calls(&self) -> Vec<Uuid> {
        self.state().calls.clone()
    }

    /// How many times money was taken.
    pub fn captures(&self) -> usize {
        self.state().payments.values().filter(|payment| payment.phase == Phase::Captured).count()
    }

    /// All that was taken, less all that was refunded or is in a dispute that was not won. Your ledger should agree.
    pub fn balance(&self) -> i64 {
        let state = self.state();
        let taken = state.payments.values().filter(|payment| payment.phase == Phase::Captured);
        let refunded = state
            .refunds
            .values()
            .filter(|refund| matches!(refund.end, Some(RefundEnd::Refunded(_))));
        let disputed = state.disputes.values().filter(|(_, step)| *step != DisputeStep::Won);
        taken.map(|payment| payment.amount).sum::<i64>()
            - refunded.map(|refund| refund.facts.amount).sum::<i64>()
            - disputed.map(|(facts, _)| facts.amount).sum::<i64>()
    }

    fn move_payments(&self, from: &Phase, to: impl Fn(&Payment) -> Phase) {
        let mut state = self.state();
        let chosen = state.payments.iter_mut().filter(|(_, payment)| payment.phase == *from);
        let moved = Vec::from_iter(chosen.map(|(&id, payment)| {
            payment.phase = to(payment);
            id
        }));
        moved.into_iter().for_each(|id| state.announce(Kind::Payment, id));
    }

    fn close_disputes(&self, end: DisputeStep) {
        let mut state = self.state();
        let open = state.disputes.iter_mut().filter(|(_, (_, step))| *step == DisputeStep::Opened);
        let moved = Vec::from_iter(open.map(|(&id, (_, step))| {
            *step = end;
            id
        }));
        moved.into_iter().for_each(|id| state.announce(Kind::Dispute, id));
    }

    fn move_refunds(
        &self,
        from: impl Fn(&Option<RefundEnd>) -> bool,
        to: impl Fn(Uuid) -> RefundEnd,
    ) {
        let mut state = self.state();
        let chosen = state.refunds.iter_mut().filter(|(_, refund)| from(&refund.end));
        let moved = Vec::from_iter(chosen.map(|(&id, refund)| {
            refund.end = Some(to(id));
            id
        }));
        moved.into_iter().for_each(|id| state.announce(Kind::Refund, id));
    }

    fn state(&self) -> MutexGuard<'_, Account> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
