//! The kits' calls can be nested in a task, within the compiler's default recursion limit.
//!
//! This is a crate of its own, because the compiler remembers what it has proved about a future. Other
//! tests would prove the inner calls first, and so hide their depth.

use onetime::{Error, Fingerprint, Keyring, Onetime, Operation, Partition, Scope, Tx};
use onetime_outbox::{Message, Outbox};
use onetime_payment::{Charge, Payments, Status};
use onetime_redemption::{Links, NewLink};
use onetime_tests::{TestDb, suite};

suite!(every: [a_request_redeems_a_link_that_pays_and_sends_a_receipt]);

static ACCEPT: Operation<()> = Operation::new("offer.accept");

async fn send_receipt(once: &Onetime, tx: &Tx<'_>) -> Result<Status<()>, Error> {
    Outbox::of(once).enqueue(tx, Message::new(Partition::GLOBAL, "receipt", "")).await?;
    Ok(Status::Captured(()))
}

async fn accept_offer(once: Onetime, token: String) -> Result<(), Error> {
    let key = Scope::new(Partition::GLOBAL, "user:7")?.key("k")?;
    let (offers, payments) = (Links::of(&once, "offer"), Payments::of(&once));
    let charge = Charge::new(key.clone(), 500, "eur")?;
    let accepted = ACCEPT.run(&once, &key, Fingerprint::bytes(&token), async |tx| {
        let redeemed = offers.redeem(tx, &token, async |tx, _| {
            payments.charge(tx, &charge, async |tx| send_receipt(&once, tx).await).await
        });
        redeemed.await.map(drop)
    });
    accepted.await.map(drop)
}

async fn a_request_redeems_a_link_that_pays_and_sends_a_receipt(t: &TestDb) {
    let once = Onetime::new(t.db.clone(), Keyring::new([[7; 32]]).unwrap()).await.unwrap();
    let offer = Links::of(&once, "offer").issue(&once, NewLink::new("user:7")).await.unwrap();
    for _ in 0..2 {
        let request = accept_offer(once.clone(), offer.token().into());
        tokio::spawn(onetime::Schema::current().scope(request)).await.unwrap().unwrap();
    }
    assert_eq!((t.count("onetime_payments").await, t.count("onetime_outbox").await), (1, 1));
}
