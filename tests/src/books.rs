//! A ledger for a payment's whole life. Each entry is an effect such as `captured 500`.

use onetime::{Error, ErrorKind, Tx, external::Call};
use onetime_payment::{Booking, DisputeStep, HoldLedger, Ledger, RefundLedger, Terms};

use crate::{TestDb, write_effect};

/// It says so and stalls after an entry of this kind, for a test that kills it there.
#[derive(Clone, Default)]
pub struct Books {
    pub stalls_at: String,
}

impl Books {
    async fn enter(&self, tx: &Tx<'_>, kind: &str, call: &Call<Terms>) -> Result<i64, Error> {
        let amount = call.request().amount();
        write_effect(tx, &format!("{kind} {amount}")).await?;
        if self.stalls_at == kind {
            println!("stalled");
            std::future::pending().await
        }
        Ok(amount)
    }

    /// All that was taken, less all that was refunded or is disputed.
    pub async fn balance(t: &TestDb) -> i64 {
        let signed = |entry: &String| {
            let (kind, amount) = entry.split_once(' ')?;
            let sign =
                [("captured", 1), ("refunded", -1), ("reversed", 1), ("Opened", -1), ("Won", 1)]
                    .into_iter()
                    .find(|&(name, _)| name == kind)?
                    .1;
            Some(sign * amount.parse::<i64>().ok()?)
        };
        t.effects().await.iter().filter_map(signed).sum()
    }
}

impl Ledger for Books {
    type Receipt = i64;

    async fn captured(&self, tx: &Tx<'_>, call: &Call<Terms>, _: &str) -> Result<i64, Error> {
        self.enter(tx, "captured", call).await
    }

    async fn declined(&self, tx: &Tx<'_>, call: &Call<Terms>, code: &str) -> Result<(), Error> {
        self.enter(tx, code, call).await.map(drop)
    }

    async fn disputed(
        &self,
        tx: &Tx<'_>,
        call: &Call<Terms>,
        step: DisputeStep,
    ) -> Result<Booking, Error> {
        self.enter(tx, &format!("{step:?}"), call).await.map(|_| Booking::Done)
    }

    async fn reserve(&self, tx: &Tx<'_>, call: &Call<Terms>) -> Result<(), Error> {
        match call.request().detail("stock") {
            Some("none") => Err(ErrorKind::WrongState.into()),
            Some("guessed") => Err(ErrorKind::RateLimited.into()),
            Some(_) => self.enter(tx, "reserved", call).await.map(drop),
            None => Ok(()),
        }
    }
}

impl HoldLedger for Books {
    async fn authorized(&self, tx: &Tx<'_>, call: &Call<Terms>, _: &str) -> Result<i64, Error> {
        self.enter(tx, "held", call).await
    }

    async fn released(&self, tx: &Tx<'_>, call: &Call<Terms>, reason: &str) -> Result<(), Error> {
        self.enter(tx, reason, call).await.map(drop)
    }
}

impl RefundLedger for Books {
    async fn refunded(&self, tx: &Tx<'_>, call: &Call<Terms>, _: &str) -> Result<i64, Error> {
        self.enter(tx, "refunded", call).await
    }

    async fn refund_reversed(&self, tx: &Tx<'_>, call: &Call<Terms>, _: &str) -> Result<(), Error> {
        self.enter(tx, "reversed", call).await.map(drop)
    }
}
