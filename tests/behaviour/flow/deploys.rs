//! Flows that outlive the code which started them.

use onetime::{Onetime, external::External};
use onetime_flow::{
    Flow, FlowRecords, FlowState, Steps,
    testing::{advance, run},
};
use onetime_payment::{
    Charge, Payments,
    testing::{Script, TestGateway},
};
use onetime_tests::{
    TestDb,
    books::Books,
    courier::{Courier, CourierStandIn},
    suite,
};
use serde::{Deserialize, Serialize};

use super::{DAYS, handle, logged, start, troubles::problem};
use crate::{key, scope};

suite!(every: [
    added_renamed_removed_and_reordered_steps_strand_no_flow,
    a_flow_waits_at_a_step_that_this_deploy_does_not_know,
    an_older_replica_drops_no_step_that_a_newer_one_has_added,
    a_renamed_step_happens_once_whichever_replicas_take_turns,
    a_deploy_cannot_drop_a_refund,
    a_call_in_doubt_is_seen_through_under_its_first_terms_and_by_its_own_peer,
], sqlite: [an_older_replica_keeps_the_fields_that_it_does_not_know]);

type Declaration = fn(Steps<String>) -> Steps<String>;

async fn deploy(
    t: &TestDb,
    declare: impl FnOnce(Steps<String>, &Onetime) -> Steps<String>,
) -> (Onetime, Flow<String>) {
    let once = handle(&t.db).await;
    let flow = declare(Flow::of(&once, "f"), &once).build().unwrap();
    (once, flow)
}

fn first_version(steps: Steps<String>) -> Steps<String> {
    logged(logged(logged(steps, "a").sleep("nap", DAYS), "b"), "c")
}

async fn added_renamed_removed_and_reordered_steps_strand_no_flow(t: &TestDb) {
    let changes: [(Declaration, &[&str], &[&str]); 5] = [
        (
            |steps| logged(first_version(logged(steps, "before")), "after"),
            &["a", "b", "c", "after"],
            &["a", "-a"],
        ),
        (
            |steps| {
                let renamed = logged(steps, "A").formerly("a").sleep("NAP", DAYS).formerly("nap");
                logged(renamed.retired("c"), "B").formerly("b")
            },
            &["a", "B"],
            &["a", "-A"],
        ),
        (|steps| logged(steps.retired("a").retired("nap").retired("b"), "c"), &["a", "c"], &["a"]),
        (
            |steps| logged(logged(logged(steps, "a"), "c").sleep("nap", DAYS), "b"),
            &["a", "c", "b"],
            &["a", "-a"],
        ),
        (
            |steps| logged(logged(logged(steps.sleep("nap", DAYS), "a"), "b"), "c"),
            &["a", "b", "c"],
            &["a", "-a"],
        ),
    ];
    for (number, (second_version, completed, undone)) in changes.into_iter().enumerate() {
        for (is_cancelled, expected) in [(false, completed), (true, undone)] {
            let (before, (once, flow)) =
                (t.effects().await.len(), deploy(t, |steps, _| first_version(steps)).await);
            let id = start(&once, &flow, "").await;
            advance(&once, &flow, id).await.unwrap();

            let (once, flow) = deploy(t, |steps, _| second_version(steps)).await;
            if is_cancelled {
                flow.cancel(&once, &scope(), id).await.unwrap();
            }
            assert!(run(&once, &flow, id).await.unwrap().state.is_finished());
            assert_eq!(t.effects().await[before..], *expected, "change {number}");
        }
    }
}

async fn a_flow_waits_at_a_step_that_this_deploy_does_not_know(t: &TestDb) {
    let (old, old_flow) = deploy(t, |steps, _| first_version(steps)).await;
    let (forwards, backwards) =
        (start(&old, &old_flow, "").await, start(&old, &old_flow, "").await);
    advance(&old, &old_flow, forwards).await.unwrap();

    let (once, flow) = deploy(t, |steps, _| logged(steps, "c")).await;
    flow.cancel(&once, &scope(), backwards).await.unwrap();
    for (id, state, step) in
        [(forwards, FlowState::Running, "nap"), (backwards, FlowState::Undoing, "a")]
    {
        let status = run(&once, &flow, id).await.unwrap();
        assert_eq!(
            (status.state, status.step.as_deref(), status.is_stuck),
            (state, Some(step), true)
        );
        assert_eq!(problem(&once, id).await, "this deploy does not know the step");
    }
    let findings = onetime_admin::Admin::new(&once).doctor().await.unwrap();
    let finding = findings.iter().find(|finding| finding.check == "flows").unwrap();
    assert!(
        !finding.is_healthy()
            && finding.observed.contains("2 stuck")
            && finding.observed.contains("does not know the step"),
        "{finding:?}"
    );
    assert_eq!(t.count("onetime_outbox WHERE state = 'dead'").await, 0);

    // Their messages are still pending, so the deploy that knows the steps needs no operator.
    onetime_outbox::testing::drain_delayed(&onetime_outbox::Relay::of(&old)).await.unwrap();
    for (id, state) in [(forwards, FlowState::Completed), (backwards, FlowState::Undone)] {
        assert_eq!(old_flow.get(&old, &scope(), id).await.unwrap().state, state);
    }
    assert_eq!(FlowRecords::new().count_stuck(&once, None).await.unwrap(), 0);
}

async fn a_call_in_doubt_is_seen_through_under_its_first_terms_and_by_its_own_peer(t: &TestDb) {
    let (gateway, courier) = (TestGateway::new(), CourierStandIn::start().await);
    let paying = async |step, operation, amount| {
        deploy(t, |steps, once| {
            let cards = Payments::of(once)
                .through(operation, gateway.clone(), Books::default())
                .with_refunds();
            steps
                .charge(step, &cards, move |_, key| Charge::new(key, amount, "eur"))
                .formerly(if step == "pay" { "none" } else { "pay" })
        })
        .await
    };
    let (once, flow) = paying("pay", "card", 500).await;
    gateway.then(Script::LoseAnswer);
    let id = start(&once, &flow, "").await;
    advance(&once, &flow, id).await.unwrap();

    let by_courier = |steps: Steps<String>, once: &Onetime| {
        let courier =
            External::of(once, "courier", Courier { url: courier.url.clone(), on_call: || {} });
        logged(steps.external("pay", &courier, |_| "book".into(), |_, _| Ok(())), "b")
    };
    let retired = deploy(t, |steps, _| logged(steps.retired("pay"), "b")).await;
    for (once, flow) in
        [paying("pay", "another gateway", 500).await, deploy(t, by_courier).await, retired]
    {
        FlowRecords::new().retry(&once, id).await.unwrap();
        assert!(run(&once, &flow, id).await.unwrap().is_stuck);
        assert!(problem(&once, id).await.contains("it has called \"card\""));
    }

    let (once, flow) = paying("renamed", "card", 900).await;
    FlowRecords::new().retry(&once, id).await.unwrap();
    assert_eq!(run(&once, &flow, id).await.unwrap().state, FlowState::Completed);
    assert_eq!(
        (gateway.balance(), t.effects().await, courier.count("book")),
        (500, vec!["captured 500".into()], 0)
    );
}

async fn an_older_replica_keeps_the_fields_that_it_does_not_know(t: &TestDb) {
    #[derive(Serialize, Deserialize)]
    struct Old {
        #[serde(alias = "number")]
        count: u8,
    }
    let (new, old) = (handle(&t.db).await, handle(&t.db).await);
    let starter = Flow::<serde_json::Value>::of(&new, "f")
        .step("count", async |_, _| Ok(()))
        .build()
        .unwrap();
    let worker = Flow::<Old>::of(&old, "f").step("count", async |_, state| {
        state.count += 1;
        Ok(())
    });
    let worker = worker.build().unwrap();
    for (started, ended) in [
        (r#"{"count":1,"gift":true}"#, r#"{"count":2,"gift":true}"#),
        (r#"{"number":1}"#, r#"{"count":2}"#),
    ] {
        let id = starter.start(&new, &key(started), &started.parse().unwrap()).await.unwrap().id;
        run(&old, &worker, id).await.unwrap();
        assert_eq!(starter.get(&new, &scope(), id).await.unwrap().data.to_string(), ended);
    }
    let unreadable = starter.start(&new, &key("k"), &"PRIVATE".into()).await.unwrap().id;
    onetime_outbox::testing::drain(&onetime_outbox::Relay::of(&old)).await.unwrap();
    assert_eq!(
        problem(&new, unreadable).await,
        "undecodable: this deploy cannot read the flow's state"
    );
}

async fn an_older_replica_drops_no_step_that_a_newer_one_has_added(t: &TestDb) {
    let (new, with_b) = deploy(t, |steps, _| logged(logged(logged(steps, "a"), "b"), "c")).await;
    let (old, without_b) = deploy(t, |steps, _| logged(logged(steps, "a"), "c")).await;
    let id = start(&new, &with_b, "").await;
    assert_eq!(advance(&old, &without_b, id).await.unwrap().step.as_deref(), Some("b"));
    FlowRecords::new().retry(&new, id).await.unwrap();
    assert_eq!(run(&new, &with_b, id).await.unwrap().state, FlowState::Completed);
    assert_eq!(t.effects().await, ["a", "b", "c"]);
}

async fn a_renamed_step_happens_once_whichever_replicas_take_turns(t: &TestDb) {
    let old: Declaration = |steps| logged(logged(steps.sleep("nap", DAYS), "pay"), "mail");
    let renamed: Declaration =
        |steps| logged(logged(steps.sleep("nap", DAYS), "bill").formerly("pay"), "mail");
    let moved: Declaration =
        |steps| logged(logged(steps, "bill").formerly("pay").sleep("nap", DAYS), "mail");
    let forgetful: Declaration = |steps| logged(logged(steps.sleep("nap", DAYS), "bill"), "mail");
    let histories = [
        ("a rolling deploy", [renamed, old, renamed], "bill"),
        ("one that also reorders", [moved, old, moved], "bill"),
        ("a late `formerly`", [old, forgetful, renamed], "bill"),
        ("a rollback", [old, forgetful, old], "pay"),
    ];
    let (mut effects, mut expected) = (Vec::new(), Vec::new());
    for (history, [first, second, third], effect) in histories {
        let before = t.effects().await.len();
        let (once, flow) = deploy(t, |steps, _| first(steps)).await;
        let id = start(&once, &flow, "").await;
        advance(&once, &flow, id).await.unwrap();
        let (once, flow) = deploy(t, |steps, _| second(steps)).await;
        if run(&once, &flow, id).await.unwrap().is_stuck {
            let (once, flow) = deploy(t, |steps, _| third(steps)).await;
            FlowRecords::new().retry(&once, id).await.unwrap();
            assert_eq!(run(&once, &flow, id).await.unwrap().state, FlowState::Completed);
        }
        effects.push((history, t.effects().await.split_off(before)));
        expected.push((history, vec![effect.to_owned(), "mail".into()]));
    }
    assert_eq!(effects, expected);
}

async fn a_deploy_cannot_drop_a_refund(t: &TestDb) {
    let (once, flow) = deploy(t, |steps, once| {
        let cards =
            Payments::of(once).through("card", TestGateway::new(), Books::default()).with_refunds();
        steps.charge("pay", &cards, |_, key| Charge::new(key, 500, "eur")).wait_for("packed", DAYS)
    })
    .await;
    let id = start(&once, &flow, "").await;
    advance(&once, &flow, id).await.unwrap();
    let (once, flow) = deploy(t, |steps, _| steps.retired("pay").wait_for("packed", DAYS)).await;
    assert_eq!(run(&once, &flow, id).await.unwrap().state, FlowState::Undoing);
    assert!(problem(&once, id).await.contains("cannot refund"));
}
