//! Checkout sessions and invoices.

use onetime::{Error, ErrorKind, Tx, transaction};
use onetime_payment::{Order, OrderKind, OrderLedger, Payments, testing::TestGateway};
use onetime_tests::{TestDb, stripe::StripeStandIn, suite, write_effect};

use crate::{Hold, kind, payment::drift::findings, while_held};

suite!(
    every: [a_session_is_fulfilled_once_it_is_paid, each_paid_invoice_is_credited_once, the_test_gateway_plays_a_delayed_payment, an_event_is_retried_while_the_gateway_does_not_know_its_order, a_paid_order_that_is_left_alone_is_reported],
    servers: [the_webhook_waits_for_the_return_page],
);

#[derive(Default)]
struct Shop(std::sync::Mutex<Option<Hold>>);

impl OrderLedger for Shop {
    async fn fulfil(&self, tx: &Tx<'_>, order: &Order) -> Result<(), Error> {
        let user = order.client_reference.as_ref().or(order.metadata.get("user")).unwrap();
        write_effect(tx, &format!("{:?} {} for {user}", order.kind, order.amount)).await?;
        let hold = self.0.lock().unwrap().take();
        match hold {
            Some(hold) => hold.then(()).await,
            None => Ok(()),
        }
    }
}

async fn a_session_is_fulfilled_once_it_is_paid(t: &TestDb) {
    let stripe = StripeStandIn::start().await;
    let orders = Payments::new().orders("orders", stripe.gateway(), Shop::default());
    let send = async |kind: &str| {
        let event = stripe.account().event(kind, 0);
        transaction(&t.db, async |tx| orders.handle_event(tx, event.as_bytes()).await)
            .await
            .unwrap();
    };
    stripe.account().check_out("payment", "unpaid");
    stripe.account().check_out("setup", "no_payment_required");
    stripe.account().check_out("payment", "no_payment_required");
    stripe.account().orders[2]["status"] = "open".into();
    send("checkout.session.completed").await;
    for id in ["cs_0", "cs_1", "cs_2"] {
        assert_eq!(orders.fulfil(&t.db, id).await.unwrap(), None, "{id}");
    }
    for id in ["cs_9", "", "cs_0/../x", "pi_0"] {
        assert_eq!(kind(orders.fulfil(&t.db, id).await), ErrorKind::NotFound, "{id}");
    }
    stripe.account().orders[0]["payment_status"] = "paid".into();
    for _ in 0..2 {
        send("checkout.session.async_payment_succeeded").await;
        assert_eq!(t.effects().await, ["Purchase 900 for 7"]);
        assert_eq!(orders.fulfil(&t.db, " cs_0").await.unwrap().unwrap().amount, 900);
    }
    let adopted = orders.clone().not_before(std::time::SystemTime::now() + crate::HOUR);
    assert_eq!(kind(adopted.fulfil(&t.db, "cs_0").await), ErrorKind::Expired);
    // Stripe keeps a session for ever, and we do not keep its key.
    stripe.account().orders[0]["created"] = 1.into();
    t.execute("DELETE FROM onetime_claims").await;
    assert_eq!(kind(orders.fulfil(&t.db, "cs_0").await), ErrorKind::Expired);
    send("checkout.session.completed").await;
    assert_eq!(t.effects().await.len(), 1);
}

/// As when a bank debit arrives days after the shop moved to this kit.
async fn a_paid_order_that_is_left_alone_is_reported(t: &TestDb) {
    let stripe = StripeStandIn::start().await;
    let orders = Payments::new().orders("orders", stripe.gateway(), Shop::default());
    let orders = orders.not_before(std::time::SystemTime::now() + crate::HOUR);
    let send = async || {
        let event = stripe.account().event("checkout.session.completed", 0);
        transaction(&t.db, async |tx| orders.handle_event(tx, event.as_bytes()).await).await
    };
    stripe.account().check_out("payment", "unpaid");
    send().await.unwrap();
    stripe.account().orders[0]["payment_status"] = "paid".into();
    // Anybody can open an old return URL, so that alerts nobody.
    assert_eq!(kind(orders.fulfil(&t.db, "cs_0").await), ErrorKind::Expired);
    assert!(findings(t).await.is_empty());

    for _ in 0..2 {
        send().await.unwrap();
    }
    assert!(t.effects().await.is_empty());
    assert_eq!(
        findings(t).await,
        ["order cs_0 is paid, but is too old to tell whether it was fulfilled"]
    );
}

/// As when the API key is of another account or mode than the webhook's secret.
async fn an_event_is_retried_while_the_gateway_does_not_know_its_order(t: &TestDb) {
    let (right, wrong) = (StripeStandIn::start().await, StripeStandIn::start().await);
    right.account().check_out("payment", "paid");
    let event = right.account().event("checkout.session.completed", 0);
    let send = async |stripe: &StripeStandIn| {
        let orders = Payments::new().orders("orders", stripe.gateway(), Shop::default());
        orders.handle_event(&t.db, event.as_bytes()).await
    };
    let error = send(&wrong).await.unwrap_err();
    assert!(error.is_retryable() && error.to_string().contains("another account"), "{error}");
    send(&right).await.unwrap();
    assert_eq!(t.effects().await, ["Purchase 900 for 7"]);
}

async fn each_paid_invoice_is_credited_once(t: &TestDb) {
    let stripe = StripeStandIn::start().await;
    let orders = Payments::new().orders("orders", stripe.gateway(), Shop::default());
    stripe.account().check_out("subscription", "paid");
    (0..2).for_each(|_| stripe.account().renew());
    for (kind, index) in
        [("invoice.paid", 1), ("checkout.session.completed", 0), ("invoice.paid", 2)].repeat(2)
    {
        let event = stripe.account().event(kind, index);
        orders.handle_event(&t.db, event.as_bytes()).await.unwrap();
    }
    assert_eq!(t.effects().await, ["Invoice 300 for 7", "Signup 900 for 7", "Invoice 300 for 7"]);
}

async fn the_test_gateway_plays_a_delayed_payment(t: &TestDb) {
    let gateway = TestGateway::new();
    let orders = Payments::new().orders("orders", gateway.clone(), Shop::default());
    let id = gateway
        .order(OrderKind::Purchase, 5, "eur", |order| order.client_reference = Some("7".into()));
    assert_eq!(orders.fulfil(&t.db, &id).await.unwrap(), None);
    gateway.pay_orders();
    orders.handle_event(&t.db, br#"{"type":"another.gateways.event"}"#).await.unwrap();
    for event in gateway.take_events() {
        orders.handle_event(&t.db, &event).await.unwrap();
    }
    assert_eq!(t.effects().await, ["Purchase 5 for 7"]);
}

async fn the_webhook_waits_for_the_return_page(t: &TestDb) {
    let stripe = StripeStandIn::start().await;
    stripe.account().check_out("payment", "paid");
    let event = stripe.account().event("checkout.session.completed", 0);
    let orders = |hold| {
        Payments::new().orders("orders", stripe.gateway(), Shop(std::sync::Mutex::new(hold)))
    };
    let webhooks = orders(None);
    let page = async |hold| orders(Some(hold)).fulfil(&t.db, "cs_0").await;
    let mut webhook = Box::pin(webhooks.handle_event(&t.db, event.as_bytes()));
    let meanwhile = async {
        let early = tokio::time::timeout(std::time::Duration::from_millis(500), &mut webhook).await;
        assert!(early.is_err(), "it did not wait");
    };
    let (paid, ()) = while_held(page, meanwhile).await;
    assert!(paid.unwrap().is_some());
    webhook.await.unwrap();
    assert_eq!((t.effects().await.len(), stripe.account().requests.len()), (1, 2));
}
