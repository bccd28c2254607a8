//! A card charge, killed at each of its steps.

use onetime_tests::{TestDb, client, stripe::Fault, suite, until};

use crate::cluster::Peers;

suite!(every: [a_charge_killed_at_any_step_ends_as_one_and_the_retry_returns_it]);

async fn a_charge_killed_at_any_step_ends_as_one_and_the_retry_returns_it(t: &TestDb) {
    let steps = ["after the claim", "during the call", "after the call", "during the finish"];
    for (number, step) in steps.into_iter().enumerate() {
        let (peers, name) = (Peers::start(&t.url).await, format!("card-{number}"));
        let charge = |url: &str| client().post(format!("{url}/card/{name}")).send();
        let mut doomed = peers.spawn(step, 0).await;
        if step == "during the call" {
            peers.stripe.account().faults.push_back(Fault::HangAfterCharging);
            tokio::spawn(charge(&doomed.url));
            until("the card is charged", async || peers.stripe.captures() == 1).await;
        } else {
            tokio::spawn(charge(&doomed.url));
            doomed.process.after("stalled").await.unwrap();
        }
        doomed.process.kill().await;
        assert_eq!(peers.stripe.captures(), usize::from(number > 0), "{step}");
        assert_eq!(t.count("onetime_claims WHERE completed_at IS NULL").await, 1, "{step}");

        let mut app = peers.spawn("", 0).await;
        until("the retry works", async || charge(&app.url).await.unwrap().status().is_success())
            .await;
        let receipt: i64 = charge(&app.url).await.unwrap().json().await.unwrap();
        assert_eq!(
            receipt,
            t.number(&format!("SELECT id FROM effect WHERE name = '{name}'")).await
        );
        assert_eq!(
            [t.count("effect").await, t.count("onetime_outbox").await],
            [number as i64 + 1; 2]
        );
        assert_eq!(peers.stripe.captures(), 1, "{step}");
        assert_eq!(peers.stripe.account().keys.len(), 1, "{step}");
        app.process.kill().await;
    }
}
