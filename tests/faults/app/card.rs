//! A gateway that can be made to stall at each step, to be killed there.

use onetime::{
    BoxError, Error, Tx,
    external::{Call, Recovery, Reply},
};
use onetime_payment::{
    Gateway, HoldEnd, HoldGateway, Ledger, Notice, RefundEnd, RefundGateway, Settlement, Stripe,
    Terms,
};

async fn stall_if(step: &str) {
    if *crate::QUIRK == step {
        println!("stalled");
        std::future::pending().await
    }
}

pub struct Stalling(pub Stripe);

async fn stalling<T>(call: impl Future<Output = T>) -> T {
    stall_if("after the claim").await;
    let reply = call.await;
    stall_if("after the call").await;
    reply
}

impl Gateway for Stalling {
    async fn charge(&self, call: &Call<Terms>) -> Result<Reply<Settlement>, BoxError> {
        stalling(self.0.charge(call)).await
    }

    async fn recover(&self, call: &Call<Terms>) -> Result<Recovery<Settlement>, BoxError> {
        self.0.recover(call).await
    }

    fn accept(&self, terms: &mut Terms) -> Result<(), Error> {
        self.0.accept(terms)
    }

    async fn abandon(&self, reference: &str) -> Result<Reply<Settlement>, BoxError> {
        stalling(self.0.abandon(reference)).await
    }

    async fn read_event(&self, body: &[u8]) -> Result<Option<Notice>, BoxError> {
        self.0.read_event(body).await
    }
}

impl HoldGateway for Stalling {
    async fn authorize(&self, call: &Call<Terms>) -> Result<Reply<Settlement>, BoxError> {
        stalling(self.0.authorize(call)).await
    }

    async fn capture(&self, call: &Call<Terms>) -> Result<Reply<HoldEnd>, BoxError> {
        stalling(self.0.capture(call)).await
    }

    async fn cancel(&self, call: &Call<Terms>) -> Result<Reply<HoldEnd>, BoxError> {
        stalling(self.0.cancel(call)).await
    }

    async fn recover_hold(&self, call: &Call<Terms>) -> Result<Recovery<HoldEnd>, BoxError> {
        self.0.recover_hold(call).await
    }
}

impl RefundGateway for Stalling {
    async fn refund(&self, call: &Call<Terms>) -> Result<Reply<RefundEnd>, BoxError> {
        stalling(self.0.refund(call)).await
    }

    async fn recover_refund(&self, call: &Call<Terms>) -> Result<Recovery<RefundEnd>, BoxError> {
        self.0.recover_refund(call).await
    }
}

pub struct Books;

impl Ledger for Books {
    type Receipt = i64;

    async fn captured(&self, tx: &Tx<'_>, call: &Call<Terms>, _: &str) -> Result<i64, Error> {
        let id = crate::record(tx, call.request().detail("customer").unwrap()).await?;
        stall_if("during the finish").await;
        Ok(id)
    }
}
