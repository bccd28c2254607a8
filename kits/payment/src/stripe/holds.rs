use onetime::{
    BoxError,
    external::{Call, Recovery, Reply},
};

use super::{
    Stripe,
    client::Posted,
    forms::{self, Form},
    intents::INTENTS,
};
use crate::{Gateway, HoldEnd, HoldGateway, Settlement, Terms};

impl HoldGateway for Stripe {
    /// The terms say that it is a hold.
    async fn authorize(&self, call: &Call<Terms>) -> Result<Reply<Settlement>, BoxError> {
        self.charge(call).await
    }

    async fn capture(&self, call: &Call<Terms>) -> Result<Reply<HoldEnd>, BoxError> {
        self.end_hold(call, "capture", forms::capture(call.request())?).await
    }

    async fn cancel(&self, call: &Call<Terms>) -> Result<Reply<HoldEnd>, BoxError> {
        self.end_hold(call, "cancel", forms::cancel(None)).await
    }

    /// An intent is captured or cancelled only once, so this is proof at any age.
    async fn recover_hold(&self, call: &Call<Terms>) -> Result<Recovery<HoldEnd>, BoxError> {
        let intent = self.retrieve(intent_id(call)?).await?;
        Ok(intent.hold_end().map_or(Recovery::Absent, Recovery::Found))
    }
}

impl Stripe {
    async fn end_hold(
        &self,
        call: &Call<Terms>,
        verb: &str,
        form: Form,
    ) -> Result<Reply<HoldEnd>, BoxError> {
        let id = intent_id(call)?;
        let posted = match self.post(&[INTENTS, id, verb], call.claim_id(), &form).await? {
            // Stripe would repeat its 500 for a day, while the hold runs out. An intent ends only once.
            Posted::FailedBefore(_) => {
                self.post(&[INTENTS, id, verb], uuid::Uuid::now_v7(), &form).await?
            }
            posted => posted,
        };
        let (intent, code) = match posted {
            Posted::Done(intent) => (intent, None),
            // An earlier attempt of ours may have won, or the hold may have run out.
            Posted::Refused(fault) => (self.retrieve(id).await?, Some(fault.decline_code())),
            Posted::FailedBefore(error) => return Err(error.into()),
        };
        let refusal = code.map(|code| Reply::Settled(HoldEnd::Refused(code)));
        Ok(intent
            .hold_end()
            .or(refusal)
            .ok_or("Stripe accepted the request, and still holds the money")?)
    }
}

pub(super) fn intent_id(call: &Call<Terms>) -> Result<&str, BoxError> {
    Ok(call.request().payment_reference().ok_or("the payment has no reference")?)
}
