use std::time::{Duration, SystemTime};

use onetime::{
    Error, ErrorKind, Fingerprint, Maintenance, Nonce, Onetime, Operation, Partition, Verified,
    Window,
};
use onetime_outbox::{Message, Outbox};
use onetime_tests::write_effect;

use super::{key, require, scope};
use crate::explorer::{Answer, Case, Stage};

/// All bring the same key. The second caller's process has seen it before, and so looks first.
pub struct OneKey;

static ORDER: Operation<i64> = Operation::new("order");

impl Case for OneKey {
    const CONTESTED: &[&str] = &["onetime_claims"];

    async fn prepare(stage: &Stage<'_>) -> Result<Self, Error> {
        let refuse = async |_: &onetime::Tx<'_>| Err(Error::from(ErrorKind::Rejected));
        assert!(
            ORDER.run(&stage.handles[1], &key("k")?, Fingerprint::bytes(""), refuse).await.is_err()
        );
        Ok(Self)
    }

    async fn call(&self, _: usize, once: &Onetime) -> Result<String, Error> {
        let identity = key("k")?;
        let ordered = ORDER.run(once, &identity, Fingerprint::bytes(""), async |tx| {
            let id = write_effect(tx, "order").await?;
            Outbox::of(once)
                .enqueue(tx, Message::new(Partition::GLOBAL, "receipt", ""))
                .await
                .map(|_| id)
        });
        Ok(ordered.await?.value().to_string())
    }

    async fn check(&self, Stage { t, .. }: &Stage<'_>, answers: &[Answer]) -> Result<(), String> {
        require(
            (t.count("effect").await, t.count("onetime_outbox").await) == (1, 1),
            "the order or its message is not there once",
        )?;
        let id = t.number("SELECT id FROM effect").await.to_string();
        require(
            answers.iter().all(|answer| answer.as_ref() == Ok(&id)),
            "a caller got another answer",
        )
    }
}

/// A proof was spent long ago, and its row has expired. The first caller prunes, while the others bring that proof
/// to a window that has been widened since.
pub struct NonceAndPruner([Verified; 1]);

const HOUR: Duration = Duration::from_secs(60 * 60);
static WIDENED: Nonce = Nonce::new("door", Window::new(Duration::from_secs(24 * 60 * 60)));

impl Case for NonceAndPruner {
    const CONTESTED: &[&str] = &["onetime_nonces", "onetime_nonce_horizons"];

    async fn prepare(stage: &Stage<'_>) -> Result<Self, Error> {
        let case = Self([Verified::new("test", "proof", SystemTime::now() - HOUR)?]);
        case.call(1, &stage.handles[1]).await?;
        stage.t.execute("UPDATE onetime_nonces SET expires_at = issued_at").await;
        Ok(case)
    }

    async fn call(&self, caller: usize, once: &Onetime) -> Result<String, Error> {
        match caller {
            0 => drop(Maintenance::new(once).prune().await?),
            1 => drop(
                WIDENED
                    .run(once, &scope()?, &self.0, async |tx| write_effect(tx, "opened").await)
                    .await?,
            ),
            _ => WIDENED.spend_independently(once, &scope()?, &self.0).await?,
        }
        Ok(String::new())
    }

    async fn check(&self, Stage { t, .. }: &Stage<'_>, answers: &[Answer]) -> Result<(), String> {
        let is_refusal =
            |answer: &Answer| matches!(answer, Err(ErrorKind::AlreadyUsed | ErrorKind::Expired));
        require(
            answers[1..].iter().all(is_refusal) && t.count("effect").await == 1,
            "the proof was not refused",
        )?;
        require(
            answers[0].is_ok() && t.count("onetime_nonces WHERE expires_at = issued_at").await == 0,
            "the nonce was not pruned",
        )
    }
}
