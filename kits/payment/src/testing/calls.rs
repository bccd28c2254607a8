//! How the test gateway answers the kit.

use onetime::{
    BoxError, Error,
    external::{Call, ClientData, NotDone, Recovery, Reply},
};
use uuid::Uuid;

use super::{Payment, Phase, Refund, Script, State, TestGateway, reference};
use crate::{Gateway, HoldEnd, HoldGateway, Notice, RefundEnd, RefundGateway, Settlement, Terms};

impl TestGateway {
    /// Runs `act` unless the script loses or throttles the request.
    fn play<A>(
        &self,
        call: &Call<Terms>,
        act: impl FnOnce(&mut State, Option<&Script>) -> Result<Reply<A>, BoxError>,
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
                    state.notices.extend(payment.notice(id));
                }
                _ => {}
            }
            Ok(Reply::Settled(payment.hold_end().ok_or("nothing is held")?))
        })
    }
}

impl State {
    fn reply(&mut self, id: Uuid) -> Option<Reply<Settlement>> {
        let payment = self.payments.get_mut(&id)?;
        if payment.phase == Phase::ActionFailed {
            payment.phase = Phase::Declined("authentication_failed");
        }
        Some(match payment.settlement(id) {
            Some(settlement) => Reply::Settled(settlement),
            None if payment.phase == Phase::Pending => Reply::Pending(reference(id)),
            None => {
                let action = serde_json::json!({ "client_secret": format!("secret_{id}") });
                Reply::NeedsClient(reference(id), ClientData::new(action))
            }
        })
    }
}

impl Refund {
    fn reply(&self, id: Uuid) -> Reply<RefundEnd> {
        self.end.clone().map_or_else(|| Reply::Pending(reference(id)), Reply::Settled)
    }
}

fn id_of(reference: Option<&str>) -> Result<Uuid, BoxError> {
    Ok(reference
        .and_then(|text| text.strip_prefix("test_"))
        .ok_or("the reference is not ours")?
        .parse()?)
}

impl Gateway for TestGateway {
    async fn charge(&self, call: &Call<Terms>) -> Result<Reply<Settlement>, BoxError> {
        let (id, terms) = (call.claim_id(), call.request());
        self.play(call, |state, step| {
            state.payments.entry(id).or_insert_with(|| {
                let mut payment = Payment {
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
                state.notices.extend(payment.notice(id));
                payment
            });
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
        let number: usize = str::from_utf8(body)?.parse()?;
        Ok(self.state().notices.get(number).cloned())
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
        let id = call.claim_id();
        self.play(call, |state, step| {
            let refund = state.refunds.entry(id).or_insert_with(|| {
                let end = match step {
                    Some(Script::Decline(code)) => Some(RefundEnd::Declined((*code).into())),
                    Some(Script::Pend) => None,
                    _ => Some(RefundEnd::Refunded(reference(id))),
                };
                state.notices.extend(end.clone().map(|end| Notice::RefundEnded(id, end)));
                Refund { amount: call.request().amount(), end }
            });
            Ok(refund.reply(id))
        })
    }

    async fn recover_refund(&self, call: &Call<Terms>) -> Result<Recovery<RefundEnd>, BoxError> {
        let id = call.claim_id();
        Ok(self
            .state()
            .refunds
            .get(&id)
            .map_or(Recovery::Absent, |refund| Recovery::Found(refund.reply(id))))
    }
}
