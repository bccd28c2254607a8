//! The payment kit's requests, judged by the types in Stripe's SDK, or by a sandbox of yours.

use std::{
    process::Command,
    time::{Duration, SystemTime},
};

use onetime::{Error, Partition, Scope};
use onetime_payment::{
    Capture, Charge, Gateway, Kind, OrderGateway, OrderState, Payments, Refund, Status, Stripe,
};
use onetime_tests::{
    Engine, TestDb,
    books::Books,
    stripe::{Fault, StripeStandIn},
};
use serde_json::{Value, json};

const HOUR: Duration = Duration::from_secs(3600);

/// Makes every kind of request. The arguments are the payment methods that pay, ask for a
/// challenge and are declined.
pub async fn live_a_life(
    t: &TestDb,
    stripe: Stripe,
    [pays, asks, declined]: [&str; 3],
) -> Result<(), Error> {
    let cards = Payments::new()
        .through("card", stripe, Books::default())
        .with_holds()
        .with_refunds()
        .check_interval(Duration::ZERO);
    let key = |name: &str| Scope::new(Partition::GLOBAL, "alice")?.key(name);
    let charge = |name, method| {
        Ok::<_, Error>(Charge::new(key(name)?, 500, "eur")?.detail("payment_method", method))
    };
    let paid = cards
        .charge(&t.db, &charge("paid", pays)?.metadata("order", 7).detail("description", "tea"))
        .await?;
    assert_eq!(paid.status(), Status::Captured(&500));
    let refund = Refund::partial(key("refund")?, paid.payment_id(), 100)?
        .parameter("reason", "requested_by_customer");
    assert_eq!(cards.refund(&t.db, &refund).await?.into_status(), Status::Refunded(100));
    assert!(matches!(
        cards.charge(&t.db, &charge("declined", declined)?).await?.status(),
        Status::Declined(_)
    ));

    let hold = cards.authorize(&t.db, &charge("taken", pays)?).await?.payment_id();
    let capture = Capture::partial(key("capture")?, hold, 300)?.metadata("parcel", 1);
    assert_eq!(cards.capture(&t.db, &capture).await?.into_status(), Status::Captured(300));
    let hold = cards.authorize(&t.db, &charge("released", pays)?).await?.payment_id();
    assert_eq!(cards.cancel(&t.db, &key("cancel")?, hold).await?.into_status(), Status::Cancelled);

    let in_page = charge("in page", asks)?.customer_action(Duration::ZERO);
    let redirected = charge("redirected", asks)?
        .customer_action(Duration::ZERO)
        .return_url("https://shop.example/back");
    for challenged in [in_page, redirected] {
        assert!(cards.charge(&t.db, &challenged).await?.action().is_some());
        assert_eq!(
            cards.charge(&t.db, &challenged).await?.into_status(),
            Status::Declined("abandoned".into())
        );
    }
    assert_eq!((cards.sweep(&t.db).await?.failed, Books::balance(t).await), (0, 700));
    let reconciled =
        cards.reconcile(&t.db, SystemTime::now() - HOUR..SystemTime::now() + HOUR).await?;
    assert!(reconciled.is_clean() && reconciled.compared >= 7, "{reconciled:?}");
    assert_eq!(Books::balance(t).await, 700);
    Ok(())
}

/// What a sandbox would need a customer, a connected account or a fault for.
async fn recover_with_every_option(t: &TestDb, stripe: &StripeStandIn) -> Result<(), Error> {
    let cards = Payments::new()
        .through("options", stripe.gateway(), Books::default())
        .with_holds()
        .with_refunds();
    let key = Scope::new(Partition::GLOBAL, "alice")?.key("k")?;
    let details = [
        ("payment_method", "pm_card"),
        ("customer", "cus_1"),
        ("off_session", "true"),
        ("receipt_email", "a@shop.example"),
        ("statement_descriptor_suffix", "TEA"),
    ];
    let charge =
        details.into_iter().fold(Charge::new(key.clone(), 500, "eur")?, |charge, (name, value)| {
            charge.detail(name, value)
        });
    let charge = charge.save_card().destination("acct_1").application_fee(50).customer_action(HOUR);
    let end_leases = async || {
        t.execute("UPDATE onetime_claims SET lease_until = 0 WHERE lease_until IS NOT NULL").await;
    };
    stripe.account().faults.push_back(Fault::FailAfterCharging);
    assert!(cards.authorize(&t.db, &charge).await.is_err());
    let other = |n| json!({ "id": format!("pi_x{n}"), "status": "canceled", "created": u64::MAX, "customer": "cus_1" });
    stripe.account().intents.extend((0..2001).map(other));
    end_leases().await;
    let id = cards.authorize(&t.db, &charge).await?.payment_id();
    drop(cards.capture(&t.db, &Capture::full(key.clone(), id).application_fee(40)).await?);
    let refund =
        Refund::full(key, id).reverse_transfer().refund_application_fee().metadata("ticket", 1);
    stripe.account().faults.push_back(Fault::DropAfterCharging);
    assert!(cards.refund(&t.db, &refund).await.is_err());
    end_leases().await;
    cards.refund(&t.db, &refund).await.map(drop)
}

fn judge(requests: &Value) -> Value {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/sdk/check_stripe.py");
    let output = Command::new("python3").arg(script).arg(requests.to_string()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
#[ignore = "needs the providers' SDKs: use tests/run"]
fn every_request_fits_the_types_in_stripes_sdk() {
    onetime_tests::run(Engine::Sqlite, async |t| {
        let stripe = StripeStandIn::start().await;
        live_a_life(t, stripe.gateway(), ["pm_card", "pm_action", "pm_declined"]).await.unwrap();
        recover_with_every_option(t, &stripe).await.unwrap();
        stripe.account().dispute(0, 1, "won");
        assert!(stripe.gateway().look_up(Kind::Dispute, "du_0").await.unwrap().is_some());
        for order in ["cs_0", "in_0"] {
            assert_eq!(stripe.gateway().order_state(order).await.unwrap(), OrderState::Unknown);
        }
        let verdict = judge(&json!(stripe.account().requests));
        assert_eq!(verdict, json!({ "faults": [], "unused": [], "version": "2026-12-16.endive" }));
    });
    let wrong = [
        json!({ "amount": "1" }),
        json!({ "amount": "one", "currency": "eur" }),
        json!({ "amount": "1", "currency": "eur", "payment_method_types[0]": "card" }),
        json!({ "amount": "1", "currency": "eur", "capture_method": "later" }),
        json!({ "amount": "1", "currency": "eur", "transfer_data[account]": "acct_1" }),
    ];
    let verdict = judge(&json!(wrong.map(|form| json!(["POST", "/v1/payment_intents", form]))));
    assert_eq!(verdict["faults"].as_array().unwrap().len(), 5);
}

#[test]
#[ignore = "calls Stripe: set ONETIME_STRIPE_SANDBOX_KEY to a sandbox's secret key"]
fn real_sandbox_agrees() {
    let key = std::env::var("ONETIME_STRIPE_SANDBOX_KEY").expect("set ONETIME_STRIPE_SANDBOX_KEY");
    assert!(key.starts_with("sk_test_"), "this test moves money, so it takes only a sandbox's key");
    let methods = ["pm_card_visa", "pm_card_threeDSecure2Required", "pm_card_visa_chargeDeclined"];
    onetime_tests::run(Engine::Sqlite, async |t| {
        live_a_life(t, Stripe::new(&key).unwrap(), methods).await.unwrap()
    });
}
