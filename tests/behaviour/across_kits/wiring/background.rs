//! What the handle runs, what it reports when nobody runs it, and how it stops.

use std::{future::pending, sync::Arc};

use axum::{Router, routing::post};
use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use onetime::{ErrorKind::*, kit::Duty, *};
use onetime_admin::Admin;
use onetime_dispatch::{Dispatch, EndpointSettings};
use onetime_outbox::{Outbox, Relay};
use onetime_payment::{
    Payments, Refund, Status,
    testing::{Script, TestGateway},
};
use onetime_redemption::{Links, NewLink};
use onetime_tests::{TestDb, books::Books, client, receiver::Receiver, suite, until, write_effect};
use onetime_webhook::{Handlers, Provider, Webhooks};
use tokio::sync::{Semaphore, oneshot};

use super::{handle, send, setup};
use crate::{
    HOUR,
    across_kits::discretion::log,
    admission::failures::ailments,
    key, kind,
    payment::gateway::{charge, end_leases},
    tenant,
    webhook::{route::deliver, signed},
};

suite!(every: [
    the_handle_delivers_sweeps_and_prunes_with_no_further_step,
    a_payment_from_before_refunds_were_turned_on_can_be_refunded,
    asking_for_dispatch_again_keeps_its_settings,
    a_topic_with_no_handler_is_reported,
    a_charge_that_nobody_sweeps_is_reported,
    erasing_covers_every_kit_unasked,
    an_inbox_is_one_call,
    a_shutdown_finishes_requests_and_then_deliveries,
    a_shutdown_that_outlasts_its_grace_fails,
    a_relay_that_cannot_start_stops_the_handle,
], sqlite: [a_handle_that_is_never_run_says_so, a_relay_that_is_not_awaited_says_so, a_users_kit_has_its_work_run]);

async fn has_effects(t: &TestDb, count: usize) {
    until("the effects are there", async || t.effects().await.len() == count).await;
}

async fn neglected(t: &TestDb) -> String {
    let found = ailments(&t.db).await.into_iter().find(|(check, _)| *check == "background_work");
    found.map(|(_, observed)| observed).unwrap_or_default()
}

async fn the_handle_delivers_sweeps_and_prunes_with_no_further_step(t: &TestDb) {
    let (once, gateway, receiver) = (handle(t).await, TestGateway::new(), Receiver::start().await);
    let cards =
        Payments::of(&once).through("card", gateway.clone(), Books::default()).with_refunds();
    let dispatch = Dispatch::of(&once).allow_networks(["127.0.0.1"]).unwrap();
    let traffic = async {
        // Neither answer comes, and no webhook tells of them.
        gateway.then(Script::LoseAnswer);
        assert_eq!(kind(cards.charge(&once, &charge("k")).await), OutcomeUnknown);
        end_leases(t).await;
        has_effects(t, 1).await;
        let payment = cards.charge(&once, &charge("k")).await.unwrap().payment_id();
        gateway.then(Script::LoseAnswer);
        assert_eq!(
            kind(cards.refund(&once, &Refund::full(key("r"), payment)).await),
            OutcomeUnknown
        );
        end_leases(t).await;
        has_effects(t, 2).await;

        // This handler comes after the relay has started.
        Outbox::of(&once).handle_in_transaction("mail", async |tx, _| {
            Ok(write_effect(&tx, "mail").await.map(drop)?)
        });
        send(&once, "mail").await.unwrap();
        has_effects(t, 3).await;

        dispatch
            .create(&once, &tenant("a"), EndpointSettings::new().url(&receiver.url))
            .await
            .unwrap();
        transaction(&once, async |tx| dispatch.publish(tx, &tenant("a"), "paid", &7).await)
            .await
            .unwrap();
        until("the event arrives", async || receiver.requests().len() == 1).await;

        Links::of(&once, "login").issue(&once, NewLink::new("a")).await.unwrap();
        t.execute("UPDATE onetime_links SET kept_until = 1").await;
        until("the link is pruned", async || t.count("onetime_links").await == 0).await;
        assert!(Relay::of(&once).health().is_alive());
        assert_eq!(neglected(t).await, "");
    };
    once.run(Box::pin(traffic)).await.unwrap();
    assert_eq!(t.effects().await, ["captured 500", "refunded 500", "mail"]);
}

async fn a_payment_from_before_refunds_were_turned_on_can_be_refunded(t: &TestDb) {
    let once = handle(t).await;
    let cards = Payments::of(&once).through("card", TestGateway::new(), Books::default());
    let payment = cards.charge(&once, &charge("k")).await.unwrap().payment_id();
    let refund = Refund::full(key("r"), payment);
    assert_eq!(kind(cards.refund(&once, &refund).await), Misconfigured);
    assert_eq!(
        cards.with_refunds().refund(&once, &refund).await.unwrap().into_status(),
        Status::Refunded(500)
    );
}

async fn asking_for_dispatch_again_keeps_its_settings(t: &TestDb) {
    let (once, receiver, a) = (handle(t).await, Receiver::start().await, tenant("a"));
    let at_start = Dispatch::of(&once).allow_networks(["127.0.0.1"]).unwrap();
    at_start.create(&once, &a, EndpointSettings::new().url(&receiver.url)).await.unwrap();
    transaction(&once, async |tx| Dispatch::of(&once).publish(tx, &a, "paid", &7).await)
        .await
        .unwrap();
    onetime_outbox::testing::drain(&Relay::of(&once)).await.unwrap();
    assert_eq!(receiver.requests().len(), 1);
}

async fn a_topic_with_no_handler_is_reported(t: &TestDb) {
    let (log, once, forgotten) = (log(), handle(t).await, uuid::Uuid::now_v7().to_string());
    Outbox::of(&once).handle("slow", async |_| Err(onetime_outbox::Failure::snooze(HOUR)));
    let traffic = async {
        for topic in ["slow", &forgotten] {
            send(&once, topic).await.unwrap();
        }
        until("the relay has reported", async || {
            t.count("onetime_duties WHERE kind = 'topic' AND name = 'slow'").await == 1
        })
        .await;
        t.execute("UPDATE onetime_outbox SET created_at = created_at - 30000").await;
        let expected = format!("no running relay handles the topic {forgotten:?}");
        until("the doctor says so", async || neglected(t).await == expected).await;
        until("the log says so", async || log.text().contains(&expected)).await;

        let console: Router = Admin::new(&once)
            .console(async |()| Ok::<_, Error>(onetime_admin::Visitor::reader("r")));
        for (path, told) in [
            ("/", "Some background work is not running"),
            ("/system", "No running relay handles the topic"),
        ] {
            let page =
                deliver(&console, http::Request::get(path).body(Default::default()).unwrap()).await;
            assert!(crate::layer::text(page).await.contains(told), "{path}");
        }
    };
    once.run(Box::pin(traffic)).await.unwrap();
}

async fn a_charge_that_nobody_sweeps_is_reported(t: &TestDb) {
    let (gateway, cards) = crate::payment::gateway::cards();
    gateway.then(Script::Pend);
    drop(cards.charge(&t.db, &charge("k")).await.unwrap());
    end_leases(t).await;
    assert_eq!(neglected(t).await, "no process sweeps the operation \"payment.card\"");
    cards
        .sweep_until(&t.db, until("the report ends", async || neglected(t).await.is_empty()))
        .await;
}

async fn a_handle_that_is_never_run_says_so(t: &TestDb) {
    let (log, recorder, name) = (log(), DebuggingRecorder::new(), uuid::Uuid::now_v7().to_string());
    let (url, snapshots, expected) =
        (t.url.clone(), recorder.snapshotter(), format!("no process runs the task {name:?}"));
    // A recorder for one test belongs to one thread, so the handle gets a thread of its own.
    let forgetful = move || {
        let _recording = metrics::set_default_local_recorder(&recorder);
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(
            async {
                let db = sea_orm::Database::connect(url).await.unwrap();
                let once = Onetime::new(db, Keyring::new([[9; 32]]).unwrap())
                    .interval(super::SOON)
                    .await
                    .unwrap();
                once.background().repeat([Duty::task(name)], async |_| Ok(()));
                // As when a function builds the routes, and only they outlive it.
                let _in_a_route = once.pool();
                drop(once);
                until("the gauge counts pruning and the task", async || {
                    let values = snapshots.snapshot().into_vec();
                    values.iter().any(|(key, .., value)| {
                        key.key().name() == "onetime_neglected_duties"
                            && *value == DebugValue::Gauge(2.0.into())
                    })
                })
                .await;
            },
        );
    };
    tokio::task::spawn_blocking(forgetful).await.unwrap();
    assert!(log.text().contains(&expected));
    assert!(neglected(t).await.contains("no process runs the task \"pruning\""));
}

async fn a_users_kit_has_its_work_run(t: &TestDb) {
    struct Effects;
    impl kit::Upkeep for Effects {
        fn expired(&self) -> Vec<kit::Rows> {
            vec![kit::Rows::expired::<i64>(&Schema::default(), "effect", "id", "name = 'old'")]
        }
        fn of_partition(&self, _: &Partition) -> Vec<kit::Rows> {
            Vec::new()
        }
    }
    let once = handle(t).await;
    write_effect(&once, "old").await.unwrap();
    once.maintain(Effects);
    once.background().repeat([Duty::task("fails")], async |pool| {
        write_effect(&pool, "pass").await?;
        panic!("this must not end the later passes")
    });
    let is_done =
        async || t.count("effect WHERE name = 'old'").await == 0 && t.count("effect").await > 1;
    once.run(until("both have run", is_done)).await.unwrap();
}

async fn erasing_covers_every_kit_unasked(t: &TestDb) {
    let once = handle(t).await;
    Links::of(&once, "login").issue(&once, NewLink::new("a")).await.unwrap();
    send(&once, "mail").await.unwrap();
    let erased = Maintenance::new(&t.db).erase(&Partition::GLOBAL).await.unwrap();
    assert_eq!(
        (erased.total(), t.count("onetime_links").await, t.count("onetime_outbox").await),
        (2, 0, 0)
    );
}

async fn an_inbox_is_one_call(t: &TestDb) {
    let once = handle(t).await;
    let handlers = Handlers::new().on("paid", async |name, tx, _, _: serde_json::Value| {
        write_effect(&tx, name).await.map(drop)
    });
    let app = Webhooks::of(&once, Provider::stripe(), ["secret"])
        .unwrap()
        .inbox(&once, "state", handlers)
        .at("/");
    for _ in 0..2 {
        let request = signed(Provider::stripe(), "", r#"{"id":"e","type":"paid"}"#);
        assert_eq!(deliver(&app, request).await.status(), 200);
    }
    assert_eq!((t.count("onetime_outbox").await, t.count("effect").await), (1, 0));
    once.run(has_effects(t, 1)).await.unwrap();
    assert_eq!(t.effects().await, ["state"]);
}

async fn a_shutdown_finishes_requests_and_then_deliveries(t: &TestDb) {
    let (once, started, gate) =
        (handle(t).await, Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
    let wait = {
        let (started, gate) = (Arc::clone(&started), Arc::clone(&gate));
        async move || {
            started.add_permits(1);
            gate.acquire().await.unwrap().forget();
        }
    };
    let (in_delivery, app_once, has_started) = (wait.clone(), once.clone(), Arc::clone(&started));
    Outbox::of(&once).handle("mail", async move |_| {
        in_delivery().await;
        Ok(())
    });
    let request = async move || {
        wait().await;
        send(&app_once, "mail").await?;
        // Only a relay that outlives the requests can start this delivery.
        has_started.acquire().await.unwrap().forget();
        Ok::<_, Error>(())
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, (stop, stopped)) = (listener.local_addr().unwrap(), oneshot::channel::<()>());
    let server = axum::serve(listener, Router::new().route("/", post(request)));
    let (ran, ()) = tokio::join!(once.run_with(server, stopped), async {
        let answer = tokio::spawn(client().post(format!("http://{address}")).send());
        started.acquire().await.unwrap().forget();
        drop(stop);
        until("the server takes no more", async || {
            tokio::net::TcpStream::connect(address).await.is_err()
        })
        .await;
        gate.add_permits(1);
        assert_eq!(answer.await.unwrap().unwrap().status(), 200);
        until("the relay is stopping", async || !Relay::of(&once).health().is_alive()).await;
        gate.add_permits(1);
    });
    ran.unwrap();
    assert_eq!(t.count("onetime_outbox WHERE state = 'delivered' AND attempts = 1").await, 1);
}

/// Returns once the handle's relay has a delivery that never ends.
fn hanging_delivery(once: &Onetime) -> impl Future<Output = ()> + use<> {
    let started = Arc::new(Semaphore::new(0));
    let (in_handler, once) = (Arc::clone(&started), once.clone());
    Outbox::of(&once).handle("hangs", async move |_| {
        in_handler.add_permits(1);
        pending().await
    });
    async move {
        send(&once, "hangs").await.unwrap();
        drop(started.acquire().await);
    }
}

async fn a_shutdown_that_outlasts_its_grace_fails(t: &TestDb) {
    let once = setup(t).grace(super::SOON).await.unwrap();
    let error = once.run(hanging_delivery(&once)).await.unwrap_err();
    assert!(error.to_string().contains("grace"), "{error}");
}

async fn a_relay_that_is_not_awaited_says_so(t: &TestDb) {
    let (log, once) = (log(), handle(t).await);
    let reports = || log.text().matches("await it at shutdown").count();
    let (before, is_running) = (reports(), hanging_delivery(&once));
    let forgotten = tokio::spawn(once.run(pending::<()>()));
    is_running.await;
    // The runtime does this to every task when `main` returns.
    forgotten.abort();
    until("the log says so", async || reports() > before).await;
}

async fn a_relay_that_cannot_start_stops_the_handle(t: &TestDb) {
    let once = handle(t).await;
    Outbox::of(&once).handle("t", async |_| Ok(())).handle("t", async |_| Ok(()));
    assert_eq!(kind(once.run(pending::<()>()).await), Misconfigured);
}
