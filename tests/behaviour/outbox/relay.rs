use std::{
    collections::HashSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, SystemTime},
};

use http::StatusCode;
use onetime::{Partition, transaction};
use onetime_outbox::{Failure, Filter, HttpHandler, Message, Outbox, Relay, State, testing::drain};
use onetime_redemption::NewLink;
use onetime_tests::{
    TestDb,
    receiver::{Receiver, SECRET},
    suite, until, write_effect,
};
use onetime_webhook::{Endpoint, Provider};
use sea_orm::{TransactionTrait, sqlx::postgres::PgListener};
use tokio::sync::{Semaphore, oneshot};

use crate::{
    HOUR,
    across_kits::kits::links,
    outbox::{make_due, message, send},
};

suite!(
    every: [
        a_bad_message_backs_off_and_dies_while_others_flow,
        a_topic_without_a_handler_is_left_for_another_relay,
        concurrency_is_bounded_and_shutdown_waits_for_handlers,
        relays_keep_each_lines_order_through_failures,
        a_commit_wakes_the_relay_and_an_idle_one_is_silent,
        a_transactional_handlers_writes_commit_once,
        http_deliveries_are_signed_and_obey_the_receiver,
        a_link_is_mailed_with_no_token_in_any_table,
    ],
    servers: [a_relay_rides_out_an_outage_without_redelivering],
    postgres: [notify_is_opt_in_and_the_listener_comes_back],
);

pub const SOON: Duration = Duration::from_millis(20);

pub struct Running(oneshot::Sender<()>, tokio::task::JoinHandle<Result<(), onetime::Error>>);

impl Running {
    pub fn start(relay: Relay) -> Self {
        let (stop, stopped) = oneshot::channel();
        Self(stop, tokio::spawn(relay.run(stopped)))
    }

    /// Ends the relay as a crash would, with its handlers.
    pub async fn kill(self) {
        self.1.abort();
        assert!(self.1.await.unwrap_err().is_cancelled());
    }

    pub async fn stop(self) {
        self.0.send(()).unwrap();
        self.1.await.unwrap().unwrap();
    }
}

pub async fn until_in_state(t: &TestDb, state: &str, count: i64) {
    let rows = format!("onetime_outbox WHERE state = '{state}'");
    until(&format!("{count} are {state}"), async || t.count(&rows).await == count).await;
}

async fn a_bad_message_backs_off_and_dies_while_others_flow(t: &TestDb) {
    let outbox = Outbox::new().max_attempts(2).backoff(HOUR, HOUR);
    let bytes = Message::new(Partition::GLOBAL, "t", (0..=255).collect::<Vec<u8>>());
    let receipts = send(
        t,
        &outbox,
        ["fails", "panics", "hangs", "is hopeless"].map(message).into_iter().chain([bytes]),
    )
    .await;
    let relay = outbox.relay(t.db.clone()).timeout(Duration::from_millis(200)).handle(
        "t",
        async |delivery| match delivery.payload() {
            b"fails" => Err(Failure::retry(format!("a NUL: \0 {}", "é".repeat(5000)))),
            b"panics" => std::panic::resume_unwind(Box::new(())),
            b"hangs" => std::future::pending().await,
            b"is hopeless" => Err(Failure::permanent("no such user")),
            other => {
                assert!(other.iter().copied().eq(0..=255));
                Ok(())
            }
        },
    );
    let states = async || {
        let statuses = outbox.list(&t.db, &Filter::all(), 9).await.unwrap();
        statuses.iter().map(|status| (status.state, status.attempts)).collect::<Vec<_>>()
    };
    assert_eq!(drain(&relay).await.unwrap(), 1);
    assert_eq!(
        states().await,
        [
            (State::Pending, 1),
            (State::Pending, 1),
            (State::Pending, 1),
            (State::Dead, 1),
            (State::Delivered, 1)
        ]
    );
    make_due(t).await;
    assert_eq!(drain(&relay).await.unwrap(), 0);
    assert_eq!(states().await[..3], [(State::Dead, 2); 3]);
    for (receipt, reason) in
        receipts.iter().zip(["a NUL: \u{fffd}", "panicked", "timed out", "no such user"])
    {
        let error = outbox.status(&t.db, receipt.id()).await.unwrap().unwrap().last_error.unwrap();
        assert!(error.contains(reason) && error.len() <= 2048, "{error}");
    }
}

async fn a_topic_without_a_handler_is_left_for_another_relay(t: &TestDb) {
    let outbox = Outbox::new();
    send(
        t,
        &outbox,
        ["a", "b", "A", "a ", "c"].map(|topic| Message::new(Partition::GLOBAL, topic, "")),
    )
    .await;
    let relay = outbox
        .relay(t.db.clone())
        .concurrency(1)
        .handle("a", async |_| Ok(()))
        .handle("b", async |_| Ok(()));
    assert_eq!(drain(&relay).await.unwrap(), 2);
    assert_eq!(t.count("onetime_outbox WHERE state = 'pending' AND attempts = 0").await, 3);
    let doubled =
        relay.clone().handle("a", async |_| Err(onetime::BoxError::from("any error").into()));
    assert_eq!(
        crate::kind(doubled.run(std::future::pending::<()>()).await),
        onetime::ErrorKind::Misconfigured
    );
    assert!(relay.handle("", async |_| Ok(())).run(async {}).await.is_err());
}

async fn concurrency_is_bounded_and_shutdown_waits_for_handlers(t: &TestDb) {
    let (outbox, only) = (Outbox::new(), t.pool(1).await);
    send(t, &outbox, vec![message(""); 10]).await;
    let shared = Arc::new((AtomicUsize::new(0), Semaphore::new(0)));
    let gate = Arc::clone(&shared);
    let Running(stop, task) = Running::start(
        outbox.relay(only.clone()).concurrency(3).poll_interval(SOON).handle("t", move |_| {
            let gate = Arc::clone(&gate);
            async move {
                gate.0.fetch_add(1, SeqCst);
                gate.1.acquire().await?.forget();
                Ok(())
            }
        }),
    );
    until("three handlers run", async || shared.0.load(SeqCst) == 3).await;
    // The only connection is free, so no transaction is held during a delivery.
    write_effect(&only, "meanwhile").await.unwrap();
    shared.1.add_permits(1);
    until("a fourth takes the free slot", async || shared.0.load(SeqCst) == 4).await;
    until_in_state(t, "delivered", 1).await;
    stop.send(()).unwrap();
    assert!(t.count("onetime_outbox WHERE attempts > 0").await == 4 && !task.is_finished());
    shared.1.add_permits(99);
    task.await.unwrap().unwrap();
    assert_eq!(
        t.count("onetime_outbox WHERE state = 'delivered'").await,
        shared.0.load(SeqCst) as i64
    );
}

async fn relays_keep_each_lines_order_through_failures(t: &TestDb) {
    let outbox = Outbox::new().backoff(Duration::ZERO, Duration::ZERO);
    let seen = Arc::new(Mutex::new((HashSet::new(), Vec::new())));
    let mut relays = Vec::new();
    for relay in 0..3 {
        let seen = Arc::clone(&seen);
        let handler = move |delivery: onetime_outbox::Delivery| {
            let seen = Arc::clone(&seen);
            async move {
                let (line, number): (u8, u32) = delivery.json()?;
                let alone = seen.lock().unwrap().0.insert(line);
                tokio::time::sleep(Duration::from_millis(2)).await;
                let mut seen = seen.lock().unwrap();
                seen.0.remove(&line);
                if number % 4 == 0 && delivery.attempt() == 1 && alone {
                    return Err(Failure::retry("first try"));
                }
                seen.1.push((line, number, relay, alone));
                Ok(())
            }
        };
        relays.push(Running::start(
            outbox.relay(t.pool(2).await).concurrency(2).poll_interval(SOON).handle("t", handler),
        ));
    }
    futures_util::future::join_all((0..5u8).map(async |line| {
        for number in 0..20u32 {
            let message = Message::json(Partition::GLOBAL, "t", &(line, number))
                .unwrap()
                .ordering_key(line.to_string());
            while let Err(error) =
                transaction(&t.db, async |tx| outbox.enqueue(tx, message.clone()).await).await
            {
                assert!(error.is_retryable(), "{error}");
            }
        }
    }))
    .await;
    until_in_state(t, "delivered", 100).await;
    futures_util::future::join_all(relays.into_iter().map(Running::stop)).await;
    let log = &seen.lock().unwrap().1;
    for line in 0..5 {
        assert!(
            log.iter().filter(|entry| entry.0 == line).map(|entry| entry.1).eq(0..20),
            "{log:?}"
        );
    }
    assert!(log.iter().all(|entry| entry.3) && log.iter().any(|entry| entry.2 != log[0].2));
}

async fn a_commit_wakes_the_relay_and_an_idle_one_is_silent(t: &TestDb) {
    let (outbox, (pool, statements)) = (Outbox::new(), t.recording_pool().await);
    let relay =
        Running::start(outbox.relay(pool).poll_interval(HOUR).handle("t", async |_| Ok(())));
    for count in [1, 2] {
        send(t, &outbox, [message("ours")]).await;
        until_in_state(t, "delivered", count).await;
    }
    let txn = t.db.begin().await.unwrap();
    outbox.enqueue(&txn, message("the host's")).await.unwrap();
    txn.commit().await.unwrap();
    outbox.wake();
    until_in_state(t, "delivered", 3).await;
    relay.stop().await;
    // The relay reports for duty on a timer, so a slow run has more of those statements.
    let mut statements = statements();
    statements.retain(|statement| !statement.contains("onetime_duties"));
    assert!(statements.len() < 25, "{statements:#?}");
}

async fn a_transactional_handlers_writes_commit_once(t: &TestDb) {
    let outbox = Outbox::new().backoff(Duration::ZERO, Duration::ZERO);
    send(t, &outbox, [message("a").ordering_key("k"), message("b").ordering_key("k")]).await;
    let relay = outbox.relay(t.db.clone()).handle_in_transaction("t", async |tx, delivery| {
        write_effect(&tx, str::from_utf8(delivery.payload())?).await?;
        match delivery.attempt() {
            1 => Err(Failure::retry("first try")),
            2 => {
                drop(sea_orm::ConnectionTrait::execute_unprepared(&tx, "a swallowed error").await);
                Ok(())
            }
            _ => Ok(()),
        }
    });
    assert_eq!(drain(&relay).await.unwrap(), 2);
    assert_eq!(
        (t.effects().await.concat(), t.count("onetime_outbox WHERE attempts = 3").await),
        ("ab".to_owned(), 2)
    );
}

async fn http_deliveries_are_signed_and_obey_the_receiver(t: &TestDb) {
    let (outbox, receiver) = (Outbox::new().backoff(HOUR / 60, HOUR / 60), Receiver::start().await);
    let handler = HttpHandler::new(&format!("{}/hook", receiver.url), "whsec_b2xk")
        .unwrap()
        .also_sign_with(SECRET)
        .unwrap();
    let relay = outbox.relay(t.db.clone()).post("t", handler);
    let id = send(
        t,
        &outbox,
        [message("{}").header("traceparent", "00-1").header("host", "elsewhere.invalid")],
    )
    .await[0]
        .id();
    for (status, header, hours, state) in [
        (307, ("location", "/moved"), 0, State::Pending),
        (429, ("retry-after", "9000"), 2, State::Pending),
        (503, ("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT"), 23, State::Pending),
        (410, ("retry-after", "1"), 0, State::Dead),
    ] {
        receiver.answer((StatusCode::from_u16(status).unwrap(), [header]));
        assert_eq!(drain(&relay).await.unwrap(), 0);
        let found = outbox.status(&t.db, id).await.unwrap().unwrap();
        let pause = found.due_at.map_or(0, |due| {
            (due - Duration::from_secs(1)).duration_since(SystemTime::now()).unwrap().as_secs()
                / 3600
        });
        assert_eq!((found.state, pause), (state, hours));
        assert_eq!(outbox.retry(&t.db, &Filter::all()).await.unwrap(), 1);
    }
    assert_eq!((drain(&relay).await.unwrap(), receiver.requests().len()), (1, 5));
    for request in receiver.requests() {
        let event = Provider::standard()
            .verify(&Endpoint::new(Partition::GLOBAL, [SECRET]), &request, SystemTime::now())
            .unwrap();
        assert_eq!(
            (event.id(), event.header("traceparent"), request.uri().path()),
            (Some(&*id.to_string()), Some("00-1"), "/hook")
        );
        assert!(event.header("host").unwrap().starts_with("127.0.0.1"));
    }
}

async fn a_link_is_mailed_with_no_token_in_any_table(t: &TestDb) {
    let (outbox, mailbox) = (Outbox::new(), Arc::new(Mutex::new(String::new())));
    let issue = transaction(&t.db, async |tx| {
        let issued = links().issue(tx, NewLink::new("alice")).await?;
        outbox.enqueue(tx, Message::json(Partition::GLOBAL, "t", &issued.id())?).await
    });
    issue.await.unwrap();
    let sink = Arc::clone(&mailbox);
    let relay = outbox.relay(t.db.clone()).handle("t", move |delivery| {
        *sink.lock().unwrap() = links().token(delivery.json().unwrap());
        async { Ok(()) }
    });
    drain(&relay).await.unwrap();
    let token = mailbox.lock().unwrap().clone();
    assert_eq!(links().inspect(&t.db, &token).await.unwrap().subject(), "alice");
    assert!(!crate::across_kits::discretion::everything_stored(t).await.contains(&token));
}

async fn a_relay_rides_out_an_outage_without_redelivering(t: &TestDb) {
    let (outbox, (proxy, pool)) =
        (Outbox::new(), crate::admission::atomicity::through_proxy(t).await);
    let (attempts, saboteur) = (Arc::new(AtomicUsize::new(0)), proxy.clone());
    let counter = Arc::clone(&attempts);
    let relay =
        Running::start(outbox.relay(pool.clone()).poll_interval(SOON).handle("t", move |_| {
            if counter.fetch_add(1, SeqCst) == 0 {
                saboteur.set_down(true);
            }
            async { Ok(()) }
        }));
    send(t, &outbox, [message("before")]).await;
    until("the database is out of reach", async || {
        attempts.load(SeqCst) == 1 && pool.ping().await.is_err()
    })
    .await;
    send(t, &outbox, [message("during")]).await;
    proxy.set_down(false);
    until_in_state(t, "delivered", 2).await;
    relay.stop().await;
    assert_eq!(attempts.load(SeqCst), 2);
}

async fn notify_is_opt_in_and_the_listener_comes_back(t: &TestDb) {
    let mut spy = PgListener::connect(&t.url).await.unwrap();
    spy.listen_all(["onetime_outbox", "marker"]).await.unwrap();
    send(t, &Outbox::new(), [message("silent")]).await;
    t.execute("NOTIFY marker").await;
    assert_eq!(spy.recv().await.unwrap().channel(), "marker");
    spy.unlisten_all().await.unwrap();

    // Separate outboxes, as in separate processes.
    let relay = Running::start(
        Outbox::new()
            .relay(t.pool(3).await)
            .listen(true)
            .poll_interval(HOUR)
            .handle("t", async |_| Ok(())),
    );
    let listeners = "pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%' AND state = 'idle'";
    for count in [2, 3] {
        until("the relay listens", async || t.count(listeners).await == 1).await;
        send(t, &Outbox::new().notify(true), [message("loud")]).await;
        until_in_state(t, "delivered", count).await;
        assert_eq!(
            t.number(&format!("SELECT COUNT(pg_terminate_backend(pid, 5000)) FROM {listeners}"))
                .await,
            1
        );
    }
    relay.stop().await;
}
