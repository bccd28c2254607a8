//! A card charge that can be made to stall at each step, to be killed there.

use onetime::{
    BoxError, Error, Tx,
    external::{Call, Recovery, Reply},
};
use onetime_payment::{Gateway, Ledger, Settlement, Stripe, Terms};

async fn stall_if(step: &str) {
    if *crate::QUIRK == step {
        println!("stalled");
        std::future::pending().await
    }
}

pub struct Stalling(pub Stripe);

impl Gateway for Stalling {
    async fn charge(&self, call: &Call<Terms>) -> Result<Reply<Settlement>, BoxError> {
        stall_if("after the claim").await;
        let reply = self.0.charge(call).await;
        stall_if("after the call").await;
        reply
    }

    async fn recover(&self, call: &Call<Terms>) -> Result<Recovery<Settlement>, BoxError> {
        self.0.recover(call).await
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
