//! A topic's own limits, pauses and subscribers, and what a host can see of its relay.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use onetime::{ErrorKind, Operation, Partition};
use onetime_outbox::{
    Failure, Filter, HttpHandler, Message, Outbox, State, Topic,
    testing::{drain, drain_delayed},
};
use onetime_tests::{
    TestDb,
    receiver::{Receiver, SECRET},
    suite, until,
};

use crate::{
    HOUR, key, kind,
    outbox::{
        fairness::Calls,
        message,
        relay::{Running, SOON, until_in_state},
        send,
    },
    request,
};

suite!(
    every: [
        a_topic_cannot_have_both_a_plain_handler_and_a_subscriber,
        each_topic_has_its_own_limits,
        a_rate_limit_and_a_snooze_spend_no_attempt,
        a_named_lane_that_hangs_or_is_held_delays_no_other,
        a_failing_lane_is_tried_gently_and_recovers,
        a_paused_topic_waits_for_every_relay,
        each_subscriber_has_its_own_retries_order_and_dead_letters,
        a_subscriber_keeps_the_order_across_topics_and_pauses_with_its_topic,
        large_payloads_arrive_whole_and_few_at_a_time,

    ],
    servers: [health_follows_the_relay_and_its_database],
    sqlite: [the_http_handler_names_itself_and_gives_up],
    postgres: [statements_are_planned_again_when_the_table_has_grown],
);

fn to(topic: &str, payload: &str) -> Message {
    Message::new(Partition::GLOBAL, topic, payload)
}

async fn each_topic_has_its_own_limits(t: &TestDb) {
    let (outbox, wide, brief) = (Outbox::new(), Calls::default(), Calls::default());
    send(t, &outbox, vec![to("wide", "hang"); 50]).await;
    send(t, &outbox, [to("brief", "hang")]).await;
    let quick =
        Topic::new("brief").timeout(Duration::from_millis(300)).max_attempts(2).backoff(SOON, SOON);
    let relay = outbox.relay(t.db.clone()).timeout(HOUR).poll_interval(SOON);
    let relay = relay
        .handle(Topic::new("wide").concurrency(40), wide.handler())
        .handle(quick, brief.handler());
    let relay = Running::start(relay);
    until_in_state(t, "dead", 1).await;
    assert_eq!((wide.all().len(), brief.all().len()), (30, 2));
    relay.kill().await;
}

async fn a_rate_limit_and_a_snooze_spend_no_attempt(t: &TestDb) {
    let (outbox, calls) = (Outbox::new().max_attempts(1), Calls::default());
    send(t, &outbox, vec![message(""); 20]).await;
    send(t, &outbox, [to("snoozes", "")]).await;
    let snoozes = Calls::default();
    let noted = snoozes.clone();
    let relay = outbox.relay(t.db.clone()).poll_interval(SOON).handle("snoozes", move |delivery| {
        noted.note(&delivery);
        let is_time = noted.all().len() == 5 && delivery.attempt() == 1;
        async move { if is_time { Ok(()) } else { Err(Failure::snooze(SOON)) } }
    });
    let relay = relay.handle(Topic::new("t").rate_limit(3, HOUR), calls.handler());
    let running = Running::start(relay.clone());
    until_in_state(t, "delivered", 4).await;
    running.stop().await;
    assert_eq!((calls.all().len(), t.count("onetime_outbox WHERE attempts = 0").await), (3, 17));
    assert_eq!(drain(&relay).await.unwrap(), 17);
}

async fn a_named_lane_that_hangs_or_is_held_delays_no_other(t: &TestDb) {
    let (outbox, calls) = (Outbox::new(), Calls::default());
    send(t, &outbox, vec![message("hang").lane("a"); 10_000]).await;
    send(t, &outbox, vec![message("slow down").lane("b"); 20]).await;
    let inner = calls.handler();
    let topic = Topic::new("t").lane_concurrency(1);
    let relay = outbox.relay(t.db.clone()).timeout(HOUR).poll_interval(SOON).handle(topic, move |delivery| {
        let (holds, handled) = (delivery.payload() == b"slow down", inner(delivery));
        async move { if holds { Err(Failure::snooze(HOUR).hold_lane()) } else { handled.await } }
    });
    let relay = Running::start(relay);
    calls.until_there_are(2).await;
    send(t, &outbox, vec![message("").lane("c"); 30]).await;
    until_in_state(t, "delivered", 30).await;
    assert_eq!(calls.all().len(), 32);
    relay.kill().await;
    let both = onetime::transaction(&t.db, async |tx| {
        outbox.enqueue(tx, message("").lane("a").ordering_key("k")).await
    });
    assert_eq!(kind(both.await), ErrorKind::Misconfigured);
}

async fn a_failing_lane_is_tried_gently_and_recovers(t: &TestDb) {
    let (outbox, is_down) = (Outbox::new(), Arc::new(AtomicBool::new(true)));
    send(t, &outbox, vec![message(""); 500]).await;
    let (calls, down) = (Calls::default(), Arc::clone(&is_down));
    let noted = calls.clone();
    let relay = outbox.relay(t.db.clone()).poll_interval(5 * SOON).handle("t", move |delivery| {
        noted.note(&delivery);
        let is_down = down.load(SeqCst);
        async move { if is_down { Err(Failure::retry("down")) } else { Ok(()) } }
    });
    let relay = Running::start(relay.handle("clock", async |_| Ok(())));
    calls.until_there_are(16).await;
    // In the time of these round trips, a relay with no restraint would have tried all 500.
    for count in 1..=20 {
        send(t, &outbox, [to("clock", "")]).await;
        until_in_state(t, "delivered", count).await;
    }
    assert!(calls.all().len() < 250, "{}", calls.all().len());
    is_down.store(false, SeqCst);
    until_in_state(t, "delivered", 520).await;
    relay.stop().await;
    let attempts = "SELECT CAST(SUM(attempts) AS {bigint}) FROM onetime_outbox WHERE topic = 't'";
    assert_eq!(t.number(attempts).await, calls.all().len() as i64, "waiting cost an attempt");
}

async fn a_paused_topic_waits_for_every_relay(t: &TestDb) {
    let (operator, outbox, calls) = (Outbox::new(), Outbox::new(), Calls::default());
    for _ in 0..2 {
        operator.pause(&t.db, "t").await.unwrap();
    }
    let relay = outbox.relay(t.db.clone()).poll_interval(SOON);
    let relay = Running::start(relay.handle("t", calls.handler()).handle("other", calls.handler()));
    for count in [1, 2] {
        send(t, &outbox, [message("paused"), to("other", "other")]).await;
        until_in_state(t, "delivered", count).await;
    }
    assert!(
        calls.all() == ["other"; 2]
            && outbox.lease(&t.db, &["t"], 9, HOUR).await.unwrap().is_empty()
    );
    let [topic] = operator.topics(&t.db).await.unwrap().try_into().unwrap();
    assert_eq!((&*topic.topic, topic.pending, topic.paused), ("t", 2, true));
    assert!(
        operator.resume(&t.db, "t").await.unwrap() && !operator.resume(&t.db, "t").await.unwrap()
    );
    until_in_state(t, "delivered", 4).await;
    relay.stop().await;
}

async fn each_subscriber_has_its_own_retries_order_and_dead_letters(t: &TestDb) {
    let (outbox, mail, crm) = (Outbox::new().max_attempts(2), Calls::default(), Calls::default());
    // Two services, each of which knows only its own subscriber.
    let noted = mail.clone();
    let mailer =
        outbox.relay(t.db.clone()).handle(Topic::new("t").subscriber("mail"), move |delivery| {
            noted.note(&delivery);
            async move { delivery.header("to").map(drop).ok_or(Failure::permanent("no header")) }
        });
    let syncer =
        outbox.relay(t.db.clone()).handle(Topic::new("t").subscriber("crm"), crm.handler());
    assert_eq!(drain(&mailer).await.unwrap() + drain(&syncer).await.unwrap(), 0);
    let line = ["1", "fail", "3"]
        .map(|payload| message(payload).ordering_key("k").header("to", "x").distinct());
    let sent = Operation::new("send")
        .run(&t.db, &key("k"), request(), async |tx| outbox.enqueue_all(tx, line).await)
        .await
        .unwrap();

    drain(&mailer).await.unwrap();
    drain(&syncer).await.unwrap();
    drain_delayed(&syncer).await.unwrap();
    assert_eq!((mail.all().concat(), crm.all().concat()), ("1fail3".into(), "1failfail".into()));
    let of_claim = Filter::all().claim(sent.claim_id());
    let [dead] = outbox
        .list(&t.db, &of_claim.clone().state(State::Dead), 9)
        .await
        .unwrap()
        .try_into()
        .unwrap();
    assert_eq!((&*dead.topic, outbox.count(&t.db, &of_claim).await.unwrap()), ("t#crm", 9));

    assert!(outbox.unsubscribe(&t.db, "t", "crm").await.unwrap());
    assert_eq!(outbox.resend(&t.db, &Filter::all().id(sent.value()[0].id())).await.unwrap(), 1);
    send(t, &outbox, [message("4").header("to", "x")]).await;
    drain(&mailer).await.unwrap();
    assert_eq!((mail.all().len(), t.count("onetime_outbox WHERE topic = 't#crm'").await), (5, 3));
    assert_eq!(kind(drain(&mailer.handle("t", async |_| Ok(()))).await), ErrorKind::Misconfigured);
}

async fn a_subscriber_keeps_the_order_across_topics_and_pauses_with_its_topic(t: &TestDb) {
    let (outbox, calls) = (Outbox::new(), Calls::default());
    let relay =
        ["made", "cancelled"].into_iter().fold(outbox.relay(t.db.clone()), |relay, topic| {
            relay.handle(Topic::new(topic).subscriber("billing"), calls.handler())
        });
    send(t, &outbox, [to("made", "fail").ordering_key("7"), to("cancelled", "").ordering_key("7")])
        .await;
    drain(&relay).await.unwrap();
    outbox.pause(&t.db, "made").await.unwrap();
    drain_delayed(&relay).await.unwrap();
    assert_eq!(calls.all(), ["fail"]);
}

async fn large_payloads_arrive_whole_and_few_at_a_time(t: &TestDb) {
    // It fits MariaDB's default packet, and ends within a read.
    let payload: Arc<[u8]> = (0..(14 << 20) + 5).map(|n: u32| (n % 251) as u8).collect();
    let outbox = Outbox::new();
    for _ in 0..4 {
        send(t, &outbox, [Message::new(Partition::GLOBAL, "t", &payload[..])]).await;
    }
    let (seen, gate) = (Arc::new(Mutex::new(Vec::new())), Arc::new(tokio::sync::Semaphore::new(0)));
    let (sink, waits) = (Arc::clone(&seen), Arc::clone(&gate));
    let relay = outbox.relay(t.db.clone()).poll_interval(SOON).handle("t", move |delivery| {
        sink.lock().unwrap().push(delivery.payload() == &payload[..]);
        let waits = Arc::clone(&waits);
        async move { Ok(waits.acquire().await.map(drop)?) }
    });
    let relay = Running::start(relay.handle("small", async |_| Ok(())));
    until("two are running", async || seen.lock().unwrap().len() >= 2).await;
    send(t, &outbox, [to("small", "")]).await;
    until_in_state(t, "delivered", 1).await;
    assert_eq!(t.count("onetime_outbox WHERE topic = 't' AND attempts = 1").await, 2);
    gate.add_permits(9);
    until_in_state(t, "delivered", 5).await;
    relay.stop().await;
    assert_eq!(*seen.lock().unwrap(), [true; 4]);
}

async fn health_follows_the_relay_and_its_database(t: &TestDb) {
    let (proxy, pool) = crate::admission::atomicity::through_proxy(t).await;
    let relay = Outbox::new().relay(pool).poll_interval(SOON).handle("t", async |_| Ok(()));
    let health = relay.health();
    assert!(!health.is_alive());
    let relay = Running::start(relay);
    for is_down in [false, true, false] {
        proxy.set_down(is_down);
        until("the health follows", async || health.is_alive() != is_down).await;
    }
    relay.kill().await;
    assert!(!health.is_alive());
}

async fn the_http_handler_names_itself_and_gives_up(t: &TestDb) {
    let (outbox, receiver) = (Outbox::new(), Receiver::start().await);
    send(t, &outbox, [message("{}")]).await;
    let delivery = outbox.lease(&t.db, &["t"], 1, HOUR).await.unwrap().remove(0);
    HttpHandler::new(&receiver.url, SECRET).unwrap().deliver(&delivery).await.unwrap();
    assert!(
        receiver.requests()[0].headers()["user-agent"]
            .to_str()
            .unwrap()
            .starts_with("onetime-outbox/")
    );
    let hangs =
        onetime_tests::serve(axum::Router::new().fallback(std::future::pending::<()>)).await;
    let handler = HttpHandler::new(&hangs, SECRET).unwrap().timeout(SOON);
    assert!(handler.deliver(&delivery).await.is_err());
}

async fn statements_are_planned_again_when_the_table_has_grown(t: &TestDb) {
    let (outbox, only) = (Outbox::new(), t.pool(1).await);
    t.execute("ALTER TABLE onetime_outbox SET (autovacuum_enabled = false)").await;
    let relay = outbox.relay(only.clone()).concurrency(1).handle("t", async |_| Ok(()));
    for round in 0..10 {
        send(t, &outbox, [message("")]).await;
        if round == 0 {
            t.execute("VACUUM ANALYZE onetime_outbox").await;
        }
        assert_eq!(drain(&relay).await.unwrap(), 1);
    }
    send(t, &Outbox::new(), vec![to("elsewhere", ""); 20_000]).await;
    let rows_scanned = async || {
        sea_orm::ConnectionTrait::execute_unprepared(&only, "SELECT pg_stat_force_next_flush()")
            .await
            .unwrap();
        only.ping().await.unwrap();
        t.number("SELECT seq_tup_read FROM pg_stat_user_tables WHERE relname = 'onetime_outbox'")
            .await
    };
    until("a delivery scans no table", async || {
        let before = rows_scanned().await;
        send(t, &outbox, [message("")]).await;
        assert_eq!(drain(&relay).await.unwrap(), 1);
        rows_scanned().await - before < 20_000
    })
    .await;
}

async fn a_topic_cannot_have_both_a_plain_handler_and_a_subscriber(t: &TestDb) {
    let service = |topic: Topic| {
        Outbox::new().relay(t.db.clone()).poll_interval(SOON).handle(topic, async |_| Ok(()))
    };
    let (plain, subscriber) = (service("t".into()), service(Topic::new("t").subscriber("crm")));
    let running = Running::start(plain.clone());
    until("it has said what it does", async || {
        t.count("onetime_duties WHERE done_until > {now} AND kind <> 'topic'").await > 0
    })
    .await;
    assert_eq!(
        kind(subscriber.clone().run(std::future::pending::<()>()).await),
        ErrorKind::Misconfigured
    );
    running.stop().await;

    Outbox::new().subscribe(&t.db, "t", "crm").await.unwrap();
    send(t, &Outbox::new(), [message("")]).await;
    assert_eq!(kind(plain.run(std::future::pending::<()>()).await), ErrorKind::Misconfigured);
    assert_eq!(drain(&subscriber).await.unwrap(), 2);
}
