//! Each operation on a payment, killed at each of its steps.

use onetime_tests::{TestDb, books::Books, client, stripe::Fault, suite, until};
use uuid::Uuid;

use crate::cluster::Peers;

suite!(every: [a_charge_killed_at_any_step_ends_as_one_and_the_retry_returns_it, every_step_of_a_payments_life_can_be_killed]);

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

/// Each operation, with the one that it follows, and the last entry that it makes in the ledger.
const LIFE: [(&str, &[&str], &str); 8] = [
    ("charge", &[], "captured"),
    ("hold", &[], "held"),
    ("challenge", &["challenge"], "abandoned"),
    ("capture", &["hold"], "captured"),
    ("cancel", &["hold"], "canceled"),
    ("refund", &["charge"], "refunded"),
    ("expiry", &["hold"], "expired"),
    ("reversal", &["charge", "refund"], "reversed"),
];

async fn every_step_of_a_payments_life_can_be_killed(t: &TestDb) {
    let peers = Peers::start(&t.url).await;
    let steady = peers.spawn("", 0).await;
    for (verb, earlier, entry) in LIFE {
        let steps = match verb {
            "expiry" | "reversal" => vec![entry],
            "charge" | "hold" => {
                vec!["reserved", "after the claim", "during the call", "after the call", entry]
            }
            _ => vec!["after the claim", "during the call", "after the call", entry],
        };
        for step in steps {
            let mut id = Uuid::new_v4().to_string();
            for earlier in earlier {
                let answer = client()
                    .post(format!("{}/life/{earlier}/{id}", steady.url))
                    .send()
                    .await
                    .unwrap();
                if *earlier != verb {
                    id = answer.headers()["payment-id"].to_str().unwrap().into();
                }
            }
            let event = happen_at_stripe(&peers, verb);
            let request = |url: &str| match &event {
                Some(event) => client().post(format!("{url}/event")).body(event.clone()).send(),
                None => client().post(format!("{url}/life/{verb}/{id}")).send(),
            };
            let (before, mut doomed) = (t.effects().await.len(), peers.spawn(step, 0).await);
            let keys = peers.stripe.account().keys.len();
            peers
                .stripe
                .account()
                .faults
                .extend((step == "during the call").then_some(Fault::HangAfterCharging));
            tokio::spawn(request(&doomed.url));
            match step {
                "during the call" => {
                    until("Stripe has acted", async || peers.stripe.account().keys.len() > keys)
                        .await
                }
                _ => drop(doomed.process.after("stalled").await.unwrap()),
            }
            doomed.process.kill().await;

            until("the retry is answered for good", async || {
                t.execute(
                    "UPDATE onetime_claims SET lease_until = 0 WHERE lease_until IS NOT NULL",
                )
                .await;
                matches!(request(&steady.url).await.unwrap().status().as_u16(), 200 | 201 | 402)
            })
            .await;
            let entries = t.effects().await.split_off(before);
            let kinds = Vec::from_iter(entries.iter().filter_map(|entry| entry.split(' ').next()));
            let expected = ["reserved", entry];
            assert_eq!(kinds, expected[usize::from(!earlier.is_empty())..], "{verb}, {step}");
            let at_stripe = peers.stripe.account().balance();
            assert_eq!(Books::balance(t).await, at_stripe, "{verb}, {step}");
        }
    }
    let open = |status| {
        peers.stripe.account().intents.iter().filter(|intent| intent["status"] == status).count()
            as i64
    };
    assert_eq!(
        [open("requires_capture"), open("requires_action")],
        [t.count("onetime_payments WHERE state = 'held'").await, 0]
    );
    assert_eq!(t.count("onetime_claims WHERE completed_at IS NULL").await, 0);
}

/// For what happens without a request of ours, returns the webhook that tells of it.
fn happen_at_stripe(peers: &Peers, verb: &str) -> Option<String> {
    let mut account = peers.stripe.account();
    let (intent, refund) =
        (account.intents.len().saturating_sub(1), account.refunds.len().saturating_sub(1));
    match verb {
        "expiry" => account.expire(intent),
        "reversal" => account.fail_refund(refund),
        _ => return None,
    }
    Some(if verb == "expiry" {
        account.event("payment_intent.canceled", intent)
    } else {
        account.event("refund.failed", refund)
    })
}
