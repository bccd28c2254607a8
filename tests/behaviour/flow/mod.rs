mod deploys;
mod troubles;

use std::time::Duration;

use onetime::{Error, ErrorKind, Keyring, Onetime, Person, Scope, transaction};
use onetime_flow::{
    EntryKind, Flow, FlowState, MAX_STATE_BYTES, Status, Steps,
    testing::{Fault, advance, inject, run},
};
use onetime_payment::{
    Charge, Payments,
    testing::{Script, TestGateway},
};
use onetime_redemption::Coupons;
use onetime_tests::{
    TestDb,
    books::Books,
    checkout::checkout,
    courier::{Courier, CourierStandIn},
    suite, write_effect,
};
use sea_orm::DatabaseConnection;
use uuid::Uuid;

use crate::{HOUR, across_kits::discretion::everything_stored, key, kind, scope, tenant};

suite!(
    every: [
        a_checkout_completes_once_however_often_it_is_started,
        a_refusal_at_any_step_undoes_the_earlier_ones_in_reverse,
        start_signal_and_cancel_commit_with_the_caller_or_not_at_all,
        a_signal_is_kept_if_it_is_early_and_counts_once,
        only_its_owner_reaches_a_flow,
        a_blocked_guesser_is_refused_and_not_served_later,
        a_cancellation_waits_for_an_unknown_outcome_and_then_undoes_it,
        the_state_is_sealed_resealed_pruned_and_erased,
    ],
    sqlite: [
        a_state_past_the_limit_is_refused_at_the_start_and_stuck_in_a_step,
        steps_that_make_no_sense_are_refused_when_they_are_built,
        a_pending_payment_is_waited_for,
        a_payment_that_staff_have_refunded_is_not_refunded_again,
    ],
);

const DAYS: Duration = Duration::from_secs(3 * 24 * 60 * 60);

async fn handle(db: &DatabaseConnection) -> Onetime {
    Onetime::new(db.clone(), Keyring::new([[1; 32]]).unwrap()).await.unwrap()
}

/// Adds a step that writes its name, and whose undoing writes that with a minus.
fn logged<const UNDOABLE: bool>(
    steps: Steps<String, UNDOABLE>,
    name: &'static str,
) -> Steps<String> {
    let undo = format!("-{name}");
    steps
        .step(name, async move |tx, _| write_effect(tx, name).await.map(drop))
        .undo(async move |tx, _| write_effect(tx, &undo).await.map(drop))
}

async fn start(once: &Onetime, flow: &Flow<String>, item: &str) -> Uuid {
    flow.start(once, &key(&Uuid::new_v4().to_string()), &item.into()).await.unwrap().id
}

fn story<S>(status: &Status<S>) -> Vec<(&str, EntryKind)> {
    status.history.iter().map(|entry| (&*entry.step, entry.kind)).collect()
}

struct Shop {
    once: Onetime,
    flow: Flow<String>,
    gateway: TestGateway,
    courier: CourierStandIn,
}

impl Shop {
    async fn new(t: &TestDb) -> Self {
        let (once, gateway, courier) =
            (handle(&t.db).await, TestGateway::new(), CourierStandIn::start().await);
        let flow = checkout(
            &once,
            gateway.clone(),
            Courier { url: courier.url.clone(), on_call: || {} },
            DAYS,
        );
        Self { once, flow, gateway, courier }
    }

    async fn start(&self, item: &str) -> Uuid {
        start(&self.once, &self.flow, item).await
    }

    async fn pack(&self, id: Uuid) -> Result<bool, Error> {
        self.flow.signal(&self.once, &scope(), id, "packed", &()).await
    }

    async fn advance(&self, id: Uuid) -> Status<String> {
        advance(&self.once, &self.flow, id).await.unwrap()
    }

    async fn run(&self, id: Uuid) -> Status<String> {
        run(&self.once, &self.flow, id).await.unwrap()
    }
}

async fn a_checkout_completes_once_however_often_it_is_started(t: &TestDb) {
    let shop = Shop::new(t).await;
    let start = async |item: &str| shop.flow.start(&shop.once, &key("k"), &item.into()).await;
    let first = start("tea").await.unwrap();
    let asleep = shop.advance(first.id).await;
    assert_eq!(
        (asleep.state, asleep.step.as_deref(), asleep.is_stuck),
        (FlowState::Running, Some("cool off"), false)
    );
    assert!(
        asleep.wakes_at.unwrap().duration_since(std::time::SystemTime::now()).unwrap()
            > DAYS - HOUR
    );
    assert_eq!(t.count("onetime_outbox WHERE finished_at IS NULL AND lease_id IS NULL").await, 1);

    shop.pack(first.id).await.unwrap();
    assert_eq!(
        shop.advance(first.id).await.step.as_deref(),
        Some("cool off"),
        "a signal ends no sleep"
    );
    let done = shop.run(first.id).await;
    assert_eq!(done.state, FlowState::Completed);
    assert_eq!(story(&done).iter().filter(|(_, kind)| *kind == EntryKind::Done).count(), 6);
    let retry = start("tea").await.unwrap();
    assert!(!first.replayed && retry.replayed && retry.id == first.id);
    assert_eq!(kind(start("coffee").await), ErrorKind::KeyReused);
    assert_eq!(kind(shop.flow.cancel(&shop.once, &scope(), first.id).await), ErrorKind::WrongState);
    shop.advance(first.id).await;
    assert_eq!(t.effects().await, ["reserved", "captured 500", "mailed"]);
    assert_eq!((shop.gateway.balance(), shop.courier.count("book tea")), (500, 1));
    assert_eq!(t.count("onetime_outbox WHERE finished_at IS NULL").await, 0);
}

async fn a_refusal_at_any_step_undoes_the_earlier_ones_in_reverse(t: &TestDb) {
    let shop = Shop::new(t).await;
    let paid = ["reserved", "captured 500", "refunded 500", "unreserved"];
    for (item, step, effects, reason) in [
        ("injected", "reserve", &[][..], "a test refused this"),
        ("declined", "pay", &["reserved", "stolen_card 500", "unreserved"], "generic_decline"),
        ("anvil", "courier", &paid, "too heavy"),
        ("late", "cool off", &paid, "a test refused this"),
    ] {
        match item {
            "declined" => shop.gateway.then(Script::Decline("stolen_card")),
            "anvil" => {}
            _ => inject(&shop.flow, step, Fault::Refuse).unwrap(),
        }
        let (before, id) = (t.effects().await.len(), shop.start(item).await);
        let undone = shop.run(id).await;
        assert_eq!((undone.state, &undone.step), (FlowState::Undone, &None));
        let refusal = undone.history.iter().find(|entry| entry.kind == EntryKind::Refused).unwrap();
        assert_eq!((&*refusal.step, refusal.reason.as_deref()), (step, Some(reason)));
        assert_eq!(t.effects().await[before..], *effects, "{item}");
        assert_eq!(shop.courier.count(&format!("cancel {item}")), usize::from(item == "late"));
        assert_eq!(kind(shop.pack(id).await), ErrorKind::WrongState);
    }
    assert_eq!((shop.gateway.balance(), Books::balance(t).await), (0, 0));
}

async fn start_signal_and_cancel_commit_with_the_caller_or_not_at_all(t: &TestDb) {
    let shop = Shop::new(t).await;
    let id = shop.start("tea").await;
    for commits in [false, true] {
        let changed = transaction(&shop.once, async |tx| {
            shop.flow.start(tx, &key("second"), &"coffee".into()).await?;
            assert!(shop.flow.signal(tx, &scope(), id, "packed", &()).await?);
            assert!(shop.flow.cancel(tx, &scope(), id).await?);
            assert!(!shop.flow.cancel(tx, &scope(), id).await?);
            if commits { Ok(()) } else { Err(Error::other("the caller fails")) }
        });
        assert_eq!(changed.await.is_ok(), commits);
        assert_eq!(t.count("onetime_flows").await, 1 + i64::from(commits));
        let status = shop.advance(id).await;
        assert_eq!(status.state, if commits { FlowState::Undone } else { FlowState::Running });
    }
    let undone = shop.flow.get(&shop.once, &scope(), id).await.unwrap();
    assert_eq!(
        story(&undone)[3..],
        [
            ("packed", EntryKind::Signalled),
            ("cool off", EntryKind::Cancelled),
            ("courier", EntryKind::Undone),
            ("pay", EntryKind::Undone),
            ("reserve", EntryKind::Undone)
        ]
    );
    assert_eq!(
        t.count("onetime_outbox WHERE finished_at IS NULL").await,
        1,
        "only the other flow's timer is left"
    );
}

async fn a_signal_is_kept_if_it_is_early_and_counts_once(t: &TestDb) {
    let once = handle(&t.db).await;
    let steps = Flow::<String>::of(&once, "f")
        .wait_for("first", DAYS)
        .wait_for("second", DAYS)
        .step("read", async |_, text| {
            **text = format!("{:?}", [text.signal::<u8>("first")?, text.signal("second")?]);
            Ok(())
        });
    let flow = steps.build().unwrap();
    let id = start(&once, &flow, "").await;
    let signal = async |name, value: u8| flow.signal(&once, &scope(), id, name, &value).await;
    assert!(signal("second", 2).await.unwrap() && !signal("second", 9).await.unwrap());
    assert_eq!(
        [kind(signal("read", 0).await), kind(signal("third", 0).await)],
        [ErrorKind::InvalidRequest; 2]
    );
    assert_eq!(
        kind(flow.signal(&once, &scope(), id, "first", &"x".repeat(16 << 10)).await),
        ErrorKind::TooLarge
    );
    assert_eq!(advance(&once, &flow, id).await.unwrap().step.unwrap(), "first");

    let (one, other) = tokio::join!(signal("first", 1), signal("first", 1));
    assert!(one.unwrap() != other.unwrap());
    let done = advance(&once, &flow, id).await.unwrap();
    assert_eq!((done.state, &*done.data), (FlowState::Completed, "[Some(1), Some(2)]"));
    assert!(!signal("first", 1).await.unwrap());
}

async fn a_blocked_guesser_is_refused_and_not_served_later(t: &TestDb) {
    let once = handle(&t.db).await;
    let coupons = Coupons::of(&once);
    for guess in 0..10 {
        let guessed = coupons.redeem(&once, &key("guess"), &format!("WRONG{guess}")).await;
        assert_eq!(kind(guessed), ErrorKind::NotFound);
    }
    let with_coupon = |steps: Steps<String, false>| {
        let coupons = coupons.clone();
        let steps = steps.step("coupon", async move |tx, code| {
            let order = code.scope().key(code.flow_id().to_string())?;
            coupons.reserve(tx, &order, code.as_str()).await.map(drop)
        });
        steps.build().unwrap()
    };
    let early = with_coupon(Flow::of(&once, "early"));
    let late = with_coupon(Flow::of(&once, "late").no_way_back());

    let refused = advance(&once, &early, start(&once, &early, "CODE").await).await.unwrap();
    assert_eq!(refused.state, FlowState::Undone);
    assert!(refused.refusal().unwrap().contains("too many"), "{:?}", refused.refusal());
    let waiting = advance(&once, &late, start(&once, &late, "CODE").await).await.unwrap();
    assert_eq!((waiting.state, waiting.is_stuck), (FlowState::Running, false));

    let cards =
        Payments::of(&once).through("cards", TestGateway::new(), Books::default()).with_refunds();
    let in_ledger = Flow::<String>::of(&once, "in ledger")
        .charge("pay", &cards, |_, key| Ok(Charge::new(key, 5, "eur")?.detail("stock", "guessed")))
        .build()
        .unwrap();
    let refused = advance(&once, &in_ledger, start(&once, &in_ledger, "").await).await.unwrap();
    assert_eq!(story(&refused), [("pay", EntryKind::Refused)]);
}

async fn only_its_owner_reaches_a_flow(t: &TestDb) {
    let Shop { once, flow, .. } = Shop::new(t).await;
    let another_kind = logged(Flow::of(&once, "other"), "a").build().unwrap();
    let ids = [start(&once, &flow, "tea").await, start(&once, &flow, "coffee").await];
    let strangers = [
        Scope::new(tenant("global"), "bob").unwrap(),
        Scope::new(tenant("acme"), "alice").unwrap(),
    ];
    for (flow, who) in [(&flow, &strangers[0]), (&flow, &strangers[1]), (&another_kind, &scope())] {
        assert_eq!(
            [kind(flow.get(&once, who, ids[0]).await), kind(flow.cancel(&once, who, ids[0]).await)],
            [ErrorKind::NotFound; 2]
        );
        assert!(flow.list(&once, who, 10).await.unwrap().is_empty());
    }
    assert_eq!(
        kind(flow.signal(&once, &strangers[0], ids[0], "packed", &()).await),
        ErrorKind::NotFound
    );
    let listed = flow.list(&once, &scope(), 10).await.unwrap();
    assert_eq!(Vec::from_iter(listed.iter().map(|status| status.id)), [ids[1], ids[0]]);
    assert!(
        !serde_json::json!(listed).to_string().contains("coffee")
            && !format!("{listed:?}").contains("coffee")
    );
}

async fn a_cancellation_waits_for_an_unknown_outcome_and_then_undoes_it(t: &TestDb) {
    let shop = Shop::new(t).await;
    shop.gateway.then(Script::LoseAnswer);
    let id = shop.start("tea").await;
    shop.advance(id).await;
    assert!(shop.flow.cancel(&shop.once, &scope(), id).await.unwrap());
    let waiting = shop.advance(id).await;
    assert_eq!(
        (waiting.state, shop.gateway.balance(), t.effects().await),
        (FlowState::Running, 500, vec!["reserved".into()])
    );

    assert_eq!(shop.run(id).await.state, FlowState::Undone);
    assert_eq!(t.effects().await, ["reserved", "captured 500", "refunded 500", "unreserved"]);
    assert_eq!((shop.gateway.balance(), shop.courier.count("book tea")), (0, 0));
}

async fn the_state_is_sealed_resealed_pruned_and_erased(t: &TestDb) {
    let declare =
        |once: &Onetime| logged(Flow::of(once, "f"), "a").wait_for("go", DAYS).build().unwrap();
    let old = handle(&t.db).await;
    let flow = declare(&old);
    let (pruned, erased) =
        (start(&old, &flow, "PRIVATE").await, start(&old, &flow, "PRIVATE").await);
    flow.signal(&old, &scope(), pruned, "go", &"PRIVATE").await.unwrap();
    advance(&old, &flow, pruned).await.unwrap();
    let stored = everything_stored(t).await;
    assert!(!stored.contains("PRIVATE") && !stored.contains("alice"));

    let with = async |secrets: &[[u8; 32]]| {
        Onetime::new(t.db.clone(), Keyring::new(secrets).unwrap()).await.unwrap()
    };
    with(&[[2; 32], [1; 32]]).await.maintenance().reseal().await.unwrap();
    let once = with(&[[2; 32]]).await;
    let flow = declare(&once);
    assert_eq!(flow.get(&once, &scope(), erased).await.unwrap().data, "PRIVATE");

    t.execute("UPDATE onetime_flows SET expires_at = 0 WHERE expires_at > {now} + 2500000000")
        .await;
    once.maintenance().prune().await.unwrap();
    assert_eq!(kind(flow.get(&once, &scope(), pruned).await), ErrorKind::NotFound);
    for refusal in [
        once.maintenance().erase_person(&Person::from(scope())).await,
        once.maintenance().erase(&tenant("global")).await,
    ] {
        assert!(refusal.unwrap_err().to_string().contains(&erased.to_string()));
    }
    assert_eq!(run(&once, &flow, erased).await.unwrap().state, FlowState::Undone);
    once.maintenance().erase_person(&Person::from(scope())).await.unwrap();
    assert_eq!([t.count("onetime_flows").await, t.count("onetime_outbox").await], [0, 0]);
}

async fn a_state_past_the_limit_is_refused_at_the_start_and_stuck_in_a_step(t: &TestDb) {
    let once = handle(&t.db).await;
    let steps = Flow::<String>::of(&once, "f").step("grow", async |tx, text| {
        text.push('x');
        write_effect(tx, "grown").await.map(drop)
    });
    let (flow, largest) = (steps.build().unwrap(), "x".repeat(MAX_STATE_BYTES - 2));
    assert_eq!(
        kind(flow.start(&once, &key("k"), &format!("{largest}x")).await),
        ErrorKind::TooLarge
    );
    let id = start(&once, &flow, &largest).await;
    assert!(advance(&once, &flow, id).await.unwrap().is_stuck);
    assert!(
        troubles::problem(&once, id)
            .await
            .contains("may take 262144 bytes of JSON, and this one takes 262145")
    );
    assert!(t.effects().await.is_empty());
}

async fn steps_that_make_no_sense_are_refused_when_they_are_built(t: &TestDb) {
    let once = handle(&t.db).await;
    let steps = || Flow::<String>::of(&once, "f");
    let without_refunds =
        onetime_payment::Payments::of(&once).through("card", TestGateway::new(), Books::default());
    for (steps, cause) in [
        (steps(), "needs 1 to"),
        (logged(logged(steps(), "a"), "a"), "two steps named"),
        (logged(logged(steps(), "a"), "b").formerly("a"), "two steps named"),
        (logged(steps().no_way_back(), "a"), "could never run"),
        (logged(steps().formerly("old"), "a"), "before any step"),
        (logged(steps(), ""), "a step's name"),
        (
            steps().charge("pay", &without_refunds, |_, key| {
                onetime_payment::Charge::new(key, 1, "eur")
            }),
            "`with_refunds`",
        ),
    ] {
        assert!(steps.build().unwrap_err().to_string().contains(cause), "{cause}");
    }
}

async fn a_pending_payment_is_waited_for(t: &TestDb) {
    let shop = Shop::new(t).await;
    shop.gateway.then(Script::Pend);
    let id = shop.start("tea").await;
    shop.pack(id).await.unwrap();
    let pending = shop.run(id).await;
    assert_eq!((pending.step.as_deref(), pending.is_stuck), (Some("pay"), false));
    shop.gateway.capture_pending();
    assert_eq!(shop.run(id).await.state, FlowState::Completed);
    assert_eq!((shop.gateway.calls().len(), Books::balance(t).await), (1, 500));
}

async fn a_payment_that_staff_have_refunded_is_not_refunded_again(t: &TestDb) {
    let shop = Shop::new(t).await;
    let cards = onetime_payment::Payments::of(&shop.once)
        .through("card", shop.gateway.clone(), Books::default())
        .with_refunds();
    for amount in [200, 500] {
        let id = shop.start("tea").await;
        shop.advance(id).await;
        assert!(shop.gateway.refund_elsewhere(*shop.gateway.calls().last().unwrap(), amount));
        for event in shop.gateway.take_events() {
            cards.handle_event(&shop.once, &event).await.unwrap();
        }
        assert_eq!(shop.run(id).await.state, FlowState::Undone);
        assert_eq!((shop.gateway.balance(), Books::balance(t).await), (0, 0));
    }
}
