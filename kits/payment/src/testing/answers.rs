//! How the test gateway answers the kit.

use std::{collections::btree_map::Entry, ops::Range, time::SystemTime};

use onetime::{
    BoxError, Error,
    external::{Call, NotDone, Recovery, Reply},
};

use super::{
    Script, TestGateway,
    account::{Account, Event, Payment, Phase, Refund, facts, id_of, reference},
};
use crate::{
    Gateway, HoldEnd, HoldGateway, Kind, Listing, Notice, OrderGateway, OrderState, RefundEnd,
    RefundGateway, Settlement, Terms,
};

/// Small, so that tests meet a second page.
const PAGE: usize = 10;

impl TestGateway {
    /// Runs `act` unless the script loses or throttles the request.
    fn play<A>(
        &self,
        call: &Call<Terms>,
        act: impl FnOnce(&mut Account, Option<&Script>) -> Result<Reply<A>, BoxError>,
    ) -> Result<Reply<A>, BoxError> {
        let mut state = self.state();
        state.calls.push(call.claim_id());
        match state.script.pop_front() {
            Some(Script::LoseRequest) => Err("the request was lost".into()),
            Some(Script::Throttle) => Err(NotDone::new("too many requests").into()),
            Some(Script::LoseAnswer) => {
                act(&mut state, None).and(Err("the answer was lost".into()))
            }
            step => act(&mut state, step.as_ref()),
        }
    }
    fn end_hold(&self, call: &Call<Terms>, phase: Phase) -> Result<Reply<HoldEnd>, BoxError> {
        self.play(call, |state, step| {
            let id = id_of(call.request().payment_reference())?;
            let payment = state.payments.get_mut(&id).ok_or("there is no such hold")?;
            match (&payment.phase, step) {
                (Phase::Held, Some(Script::Decline(code))) => {
                    return Ok(Reply::Settled(HoldEnd::Refused((*code).into())));
                }
                (Phase::Held, _) => {
                    (payment.phase, payment.amount) = (phase, call.request().amount());
                    state.announce(Kind::Payment, id);
                }
                _ => {}
            }
            Ok(Reply::Settled(state.payments[&id].hold_end().ok_or("nothing is held")?))
        })
    }
}

impl Gateway for TestGateway {
    async fn charge(&self, call: &Call<Terms>) -> Result<Reply<Settlement>, BoxError> {
        let (id, terms) = (call.claim_id(), call.request());
        self.play(call, |state, step| {
            if let Entry::Vacant(place) = state.payments.entry(id) {
                let mut payment = Payment {
                    facts: facts(id, terms.amount(), terms.currency())
                        .source(terms.source().map(Into::into)),
                    amount: terms.amount(),
                    is_hold: terms.is_hold(),
                    phase: Phase::Pending,
                };
                payment.phase = match step {
                    Some(Script::Decline(code)) => Phase::Declined(code),
                    Some(Script::Pend) => Phase::Pending,
                    Some(Script::NeedAction) if terms.options().customer_action.is_some() => {
                        Phase::NeedsAction
                    }
                    Some(Script::NeedAction) => Phase::Declined("authentication_required"),
                    _ => payment.success(),
                };
                place.insert(payment);
                state.announce(Kind::Payment, id);
            }
            Ok(state.reply(id).ok_or("the payment is missing")?)
        })
    }

    async fn recover(&self, call: &Call<Terms>) -> Result<Recovery<Settlement>, BoxError> {
        Ok(self.state().reply(call.claim_id()).map_or(Recovery::Absent, Recovery::Found))
    }

    fn accept(&self, _: &mut Terms) -> Result<(), Error> {
        Ok(())
    }

    async fn cancel_action(&self, reference: &str) -> Result<Reply<Settlement>, BoxError> {
        let (id, mut state) = (id_of(Some(reference))?, self.state());
        if let Some(waiting) =
            state.payments.get_mut(&id).filter(|payment| payment.phase == Phase::NeedsAction)
        {
            waiting.phase = Phase::Declined("abandoned");
        }
        Ok(state.reply(id).ok_or("there is no such payment")?)
    }

    async fn read_event(&self, body: &[u8]) -> Result<Option<Notice>, BoxError> {
        Ok(match event_in(&self.state(), body) {
            Some(Event::Notice(notice)) => Some(notice.clone()),
            _ => None,
        })
    }

    async fn look_up(&self, kind: Kind, reference: &str) -> Result<Option<Notice>, BoxError> {
        Ok(id_of(Some(reference)).ok().and_then(|id| self.state().notice(kind, id)))
    }

    async fn list(
        &self,
        kind: Kind,
        period: &Range<SystemTime>,
        after: Option<&str>,
    ) -> Result<Option<Listing>, BoxError> {
        let (state, after) = (self.state(), id_of(after).ok());
        let ids: Vec<_> = match kind {
            Kind::Payment => state.payments.keys().collect(),
            Kind::Refund => state.refunds.keys().collect(),
            Kind::Dispute => state.disputes.keys().collect(),
        };
        let page =
            Vec::from_iter(ids.into_iter().copied().filter(|&id| Some(id) > after).take(PAGE));
        let is_wanted = |notice: &Notice| {
            notice.facts().and_then(|facts| facts.created_at).is_some_and(|at| period.contains(&at))
        };
        let notices =
            page.iter().filter_map(|&id| state.notice(kind, id)).filter(is_wanted).collect();
        Ok(Some(Listing { notices, next: page.get(PAGE - 1).copied().map(reference) }))
    }
}

impl HoldGateway for TestGateway {
    async fn authorize(&self, call: &Call<Terms>) -> Result<Reply<Settlement>, BoxError> {
        self.charge(call).await
    }

    async fn capture(&self, call: &Call<Terms>) -> Result<Reply<HoldEnd>, BoxError> {
        self.end_hold(call, Phase::Captured)
    }

    async fn cancel(&self, call: &Call<Terms>) -> Result<Reply<HoldEnd>, BoxError> {
        self.end_hold(call, Phase::Released("canceled"))
    }

    async fn recover_hold(&self, call: &Call<Terms>) -> Result<Recovery<HoldEnd>, BoxError> {
        let id = id_of(call.request().payment_reference())?;
        let end = self.state().payments.get(&id).ok_or("there is no such hold")?.hold_end();
        Ok(end.map_or(Recovery::Absent, |end| Recovery::Found(Reply::Settled(end))))
    }
}

/// It refunds whatever it is asked to, so that a test sees the kit's own limit.
impl RefundGateway for TestGateway {
    async fn refund(&self, call: &Call<Terms>) -> Result<Reply<RefundEnd>, BoxError> {
        let (id, terms) = (call.claim_id(), call.request());
        self.play(call, |state, step| {
            if let Entry::Vacant(place) = state.refunds.entry(id) {
                let end = match step {
                    Some(Script::Decline(code)) => Some(RefundEnd::Declined((*code).into())),
                    Some(Script::Pend) => None,
                    _ => Some(RefundEnd::Refunded(reference(id))),
                };
                let facts = facts(id, terms.amount(), terms.currency())
                    .of_payment(terms.payment_reference().unwrap_or_default());
                place.insert(Refund { facts, claim_id: Some(id), end });
                state.announce(Kind::Refund, id);
            }
            Ok(state.refunds[&id].reply())
        })
    }

    async fn recover_refund(&self, call: &Call<Terms>) -> Result<Recovery<RefundEnd>, BoxError> {
        let id = id_of(call.reference()).unwrap_or(call.claim_id());
        Ok(self
            .state()
            .refunds
            .get(&id)
            .map_or(Recovery::Absent, |refund| Recovery::Found(refund.reply())))
    }
}

impl OrderGateway for TestGateway {
    async fn order_state(&self, id: &str) -> Result<OrderState, BoxError> {
        Ok(match self.state().orders.get(id) {
            Some((order, true)) => OrderState::Paid(order.clone().into()),
            Some((_, false)) => OrderState::Unpaid,
            None => OrderState::Unknown,
        })
    }

    fn order_in_event(&self, body: &[u8]) -> Result<Option<String>, BoxError> {
        Ok(match event_in(&self.state(), body) {
            Some(Event::Order(id)) => Some(id.clone()),
            _ => None,
        })
    }
}

/// An event's body is its number. Any other body is another gateway's.
fn event_in<'a>(account: &'a Account, body: &[u8]) -> Option<&'a Event> {
    account.events.get(str::from_utf8(body).ok()?.parse::<usize>().ok()?)
}
