use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::join_all;
use onetime::{ErrorKind::*, *};
use onetime_outbox::{Failure, Message, Outbox};
use onetime_payment::testing::Script;
use onetime_redemption::{NewLink, testing::latest_token};
use onetime_tests::{TestDb, suite, until, write_effect};
use onetime_webhook::{Endpoint, Handlers, Log, Order, Provider, Webhooks};
use sea_orm::{ConnectionTrait, TransactionTrait};

use crate::{
    HOUR, OPERATION,
    across_kits::kits::{NONCE, fact, links},
    key, kind,
    link::repeats::Visitor,
    once,
    payment::gateway::{cards, charge},
    request, tenant,
    webhook::{route::deliver, signed},
};

suite!(every: [
    a_claim_holds_until_it_is_pruned_and_then_gets_a_new_id,
    retention_counts_from_completion,
    replicas_prune_in_batches_and_never_touch_pending_work,
    only_the_reaper_removes_unfinished_claims,
    an_operators_word_counts_unless_the_peer_says_otherwise,
    erasing_a_partition_leaves_the_others,
    the_task_outlasts_errors_and_stops_on_its_signal,
    times_from_a_clock_that_jumped_are_reported_and_mended,
], sqlite: [erasing_searches_without_the_write_lock], mysql: [
    nothing_is_pruned_while_the_databases_clock_is_ahead,
    a_batch_that_loses_a_deadlock_is_tried_again,
    pruning_a_small_table_does_not_wait_for_a_running_request,
]);

fn maintenance(t: &TestDb) -> Maintenance {
    Maintenance::new(&t.db)
}

async fn age_claims(t: &TestDb, hours: u64) {
    let shift = ["created_at", "earliest_expiry", "expires_at", "lease_until"]
        .map(|time| format!("{time} = {time} - {}", hours * 3_600_000));
    t.execute(&format!("UPDATE onetime_claims SET {}", shift.join(", "))).await;
}

async fn a_claim_holds_until_it_is_pruned_and_then_gets_a_new_id(t: &TestDb) {
    let first = once(&t.db, "k").await.unwrap();
    age_claims(t, 23).await;
    assert_eq!(maintenance(t).prune().await.unwrap().total(), 0);
    age_claims(t, 2).await;
    assert_eq!(maintenance(t).dry_run(true).prune().await.unwrap().total(), 1);
    assert!(once(&t.db, "k").await.unwrap().replayed());
    assert_eq!(maintenance(t).prune().await.unwrap().total(), 1);
    assert_ne!(once(&t.db, "k").await.unwrap().claim_id(), first.claim_id());
}

async fn retention_counts_from_completion(t: &TestDb) {
    let slow = async |tx: &Tx<'_>| {
        let earlier = "UPDATE onetime_claims SET created_at = created_at - 90000000, earliest_expiry = earliest_expiry - 90000000";
        kit::Sql::new(&Schema::default(), earlier).execute(tx).await.map(u64::cast_signed)
    };
    OPERATION.run(&t.db, &key("k"), request(), slow).await.unwrap();
    assert_eq!(t.number("SELECT expires_at - completed_at FROM onetime_claims").await, 86_400_000);
    assert_eq!(maintenance(t).prune().await.unwrap().total(), 0);
}

async fn replicas_prune_in_batches_and_never_touch_pending_work(t: &TestDb) {
    let outbox = Outbox::new().retention(Duration::ZERO);
    let messages =
        (0..250).map(|n| Message::new(Partition::GLOBAL, "t", "").logical_key(n.to_string(), HOUR));
    transaction(&t.db, async |tx| outbox.enqueue_all(tx, messages).await).await.unwrap();
    let leased = outbox.lease(&t.db, &["t"], 240, HOUR).await.unwrap();
    outbox.mark_failed(&t.db, &leased[0], Failure::permanent("")).await.unwrap();
    for delivery in &leased[10..] {
        outbox.mark_delivered(&t.db, delivery).await.unwrap();
    }
    NONCE.spend_independently(&t.db, &crate::scope(), &fact("n")).await.unwrap();
    links().issue(&t.db, NewLink::new("kept")).await.unwrap();
    let pruned_link = links().issue(&t.db, NewLink::new("old")).await.unwrap();
    t.execute("UPDATE onetime_nonces SET expires_at = 1").await;
    t.execute("UPDATE onetime_links SET kept_until = 1 WHERE subject = 'old'").await;

    let replica = async || {
        let totals = Arc::new(Mutex::new(vec![0]));
        let sink = Arc::clone(&totals);
        let batched = maintenance(t)
            .batch_size(20)
            .on_progress(move |tally| sink.lock().unwrap().push(tally.total()));
        let total = batched.prune().await.unwrap().total();
        assert!(totals.lock().unwrap().windows(2).all(|pair| pair[1] - pair[0] <= 20));
        total
    };
    assert_eq!(join_all([replica(), replica(), replica()]).await.iter().sum::<u64>(), 232);
    assert_eq!(
        (t.count("onetime_outbox").await, t.count("onetime_outbox_logical_keys").await),
        (20, 250)
    );
    assert_eq!(kind(links().inspect(&t.db, pruned_link.token()).await), Expired);
}

async fn only_the_reaper_removes_unfinished_claims(t: &TestDb) {
    let (gateway, cards) = cards();
    gateway.then(Script::LoseRequest);
    assert_eq!(kind(cards.charge(&t.db, &charge("k")).await), OutcomeUnknown);
    once(&t.db, "finished").await.unwrap();
    assert_eq!(kind(maintenance(t).reap(23 * HOUR).await), InvalidRequest);
    age_claims(t, 500 * 24).await;
    claims::Claims::new().declare_not_made(&t.db, gateway.calls()[0]).await.unwrap();
    assert_eq!(maintenance(t).reap(24 * HOUR).await.unwrap().total(), 0);
    t.execute("UPDATE onetime_claims SET absent_at = absent_at - 30 * 3600000").await;
    assert_eq!(maintenance(t).reap(31 * HOUR).await.unwrap().total(), 0);
    assert_eq!(maintenance(t).dry_run(true).reap(24 * HOUR).await.unwrap().total(), 1);
    assert_eq!(maintenance(t).prune().await.unwrap().total(), 1);
    assert_eq!(t.count("onetime_claims WHERE completed_at IS NULL").await, 1);
    assert_eq!(maintenance(t).reap(24 * HOUR).await.unwrap().total(), 1);
}

async fn an_operators_word_counts_unless_the_peer_says_otherwise(t: &TestDb) {
    let ((gateway, cards), claims) = (cards(), claims::Claims::new());
    for (name, script) in [("never made", Script::LoseRequest), ("made", Script::LoseAnswer)] {
        gateway.then(script);
        assert_eq!(kind(cards.charge(&t.db, &charge(name)).await), OutcomeUnknown);
        let id = claims.unfinished(&t.db, 10).await.unwrap()[0].id;
        assert_eq!(kind(claims.declare_not_made(&t.db, id).await), WrongState);
        crate::payment::gateway::end_leases(t).await;
        assert!(claims.declare_not_made(&t.db, id).await.unwrap().is_declared_not_made);
        assert_eq!(cards.sweep(&t.db).await.unwrap().finished, 1);
        assert_eq!(kind(claims.declare_not_made(&t.db, id).await), WrongState);
    }
    assert_eq!(
        (t.effects().await, gateway.captures()),
        (vec!["not_made".to_owned(), "made".to_owned()], 1)
    );

    let id = once(&t.db, "abandoned").await.unwrap().claim_id();
    assert_eq!(kind(claims.release(&t.db, id).await), WrongState);
    t.execute("UPDATE onetime_claims SET completed_at = NULL WHERE fence IS NULL").await;
    claims.release(&t.db, id).await.unwrap();
    assert!(!once(&t.db, "abandoned").await.unwrap().replayed());
}

async fn erasing_a_partition_leaves_the_others(t: &TestDb) {
    for name in ["leaves", "stays"] {
        let scope = Scope::new(tenant(name), "alice").unwrap();
        let links = links().for_partition(tenant(name)).least_interval(HOUR);
        for n in ["1", "2", "3"] {
            let effect = async |tx: &Tx<'_>| {
                NONCE.spend(tx, &scope, &fact(n)).await?;
                links.issue(tx, NewLink::new(n)).await?;
                Outbox::new()
                    .enqueue(
                        tx,
                        Message::new(tenant(name), "t", "").ordering_key(n).logical_key(n, HOUR),
                    )
                    .await
                    .map(|_| 0)
            };
            OPERATION
                .clone()
                .result_retention(HOUR)
                .run(&t.db, &scope.key(n).unwrap(), request(), effect)
                .await
                .unwrap();
            let token = latest_token(&links, &t.db, n).await.unwrap().unwrap();
            let route = links.route(t.db.clone(), async |(), _, _| Ok::<_, Error>(())).at("/r");
            Visitor::opening(&route, &token).await.send("POST", "").await;

            let (coupons, code) = (crate::coupon::coupons(t), format!("CODE{n}"));
            coupons
                .create(&t.db, &tenant(name), &code, onetime_redemption::NewCoupon::uses(1))
                .await
                .unwrap();
            coupons.redeem(&t.db, &scope.key(n).unwrap(), &code).await.unwrap();

            let charge = onetime_payment::Charge::new(scope.key(n).unwrap(), 1, "eur").unwrap();
            let imported = onetime_payment::Payments::new()
                .import(&t.db, &charge, &format!("{name}{n}"))
                .await
                .unwrap();
            let (schema, partition) = (Schema::default(), tenant(name));
            let reported = onetime::transaction(&t.db, async |tx| {
                kit::report_contradiction(tx, &schema, "o", &partition, imported, "").await
            });
            reported.await.unwrap();

            // With no handlers, the event is logged and not claimed.
            let hooks =
                Webhooks::new(Provider::stripe(), Endpoint::new(tenant(name), ["secret", "old"]))
                    .unwrap();
            let request = signed(Provider::stripe(), "", r#"{"type":"t"}"#);
            let event = hooks.verify(&request).await.unwrap();
            assert!(
                hooks
                    .handle(&t.db, &event, async |_| Err::<(), Error>(Rejected.into()))
                    .await
                    .is_err()
            );
            let ordered =
                onetime::transaction(&t.db, async |tx| hooks.order(tx, &event, n, 1).await);
            assert_eq!(ordered.await.unwrap(), Order::Newer);
            let route = hooks.log(Log::new()).handlers_route(t.db.clone(), Handlers::new());
            deliver(&axum::Router::new().route("/", route.build()), request).await;

            // Only a running handle, a console or a forger would write these.
            let (id, schema) = (uuid::Uuid::now_v7(), Schema::default());
            let row = |text| kit::Sql::new(&schema, text).bind(name);
            let flow = "INSERT INTO {onetime_flows} (partition_name, id, person, message_id, version, created_at, finished_at, expires_at, \
                 has_no_way_back, state, name, content) VALUES (?, ?, ?, ?, 1, 0, 0, 0, 0, 'completed', 'f', '')";
            let action = "INSERT INTO {onetime_actions} (partition_name, id, action_id, created_at, expires_at, who, verb, outcome) \
                 VALUES (?, ?, ?, 0, 0, 'w', 'v', 'o')";
            let replica = "INSERT INTO {onetime_replicas} (partition_name, id, started_at, seen_at, name, version) \
                 VALUES (?, ?, 0, 0, 'n', 'v')";
            let refusal = "INSERT INTO {onetime_webhook_refusals} (partition_name, id, first_at, last_at, refusals, provider, endpoint, reason) \
                 VALUES (?, ?, 0, 0, 1, 'p', 'e', 'r')";
            for insert in [
                row(flow).bind(id).bind(id).bind(id),
                row(action).bind(id).bind(id),
                row(replica).bind(id),
                row(refusal).bind(kit::framed_hash([id]).to_vec()),
            ] {
                insert.execute(&t.db).await.unwrap();
            }
        }
    }
    let (dispatch, receiver) =
        (crate::dispatch::dispatch(), onetime_tests::receiver::Receiver::start().await);
    for name in ["leaves", "stays"] {
        for event_type in ["a", "b", "c"] {
            let settings =
                onetime_dispatch::EndpointSettings::new().url(&receiver.url).events([event_type]);
            dispatch.create(&t.db, &tenant(name), settings).await.unwrap();
            crate::dispatch::publish(t, &dispatch, name, event_type).await;
            let sharing = vec![Message::new(tenant(name), "sharing", ""); 2];
            transaction(&t.db, async |tx| {
                Outbox::new().enqueue_sharing(tx, b"body", sharing).await
            })
            .await
            .unwrap();
            let (job, hourly) = (
                onetime_outbox::Job::<_>::new(event_type),
                onetime_outbox::Schedule::every(crate::HOUR),
            );
            Outbox::new().set_schedule(&t.db, &tenant(name), job, &hourly).await.unwrap();
        }
    }
    crate::dispatch::deliver(t, &dispatch).await;
    t.execute("DELETE FROM onetime_outbox WHERE topic <> 't'").await;
    for dry_run in [true, false] {
        let tally =
            maintenance(t).batch_size(2).dry_run(dry_run).erase(&tenant("leaves")).await.unwrap();
        assert_eq!(tally.tables().count(), 23);
        for (table, rows) in tally.tables() {
            assert_eq!((rows, t.count(table).await), (3, if dry_run { 6 } else { 3 }), "{table}");
        }
    }
}

async fn pruning_a_small_table_does_not_wait_for_a_running_request(t: &TestDb) {
    for number in 0..20 {
        once(&t.db, &number.to_string()).await.unwrap();
    }
    age_claims(t, 25).await;
    t.execute("ANALYZE TABLE onetime_claims").await;
    let running = t.db.begin().await.unwrap();
    once(&running, "running").await.unwrap();
    assert_eq!(maintenance(t).prune().await.unwrap().total(), 20);
    running.commit().await.unwrap();
    assert_eq!(t.count("onetime_claims").await, 1);
}

async fn a_batch_that_loses_a_deadlock_is_tried_again(t: &TestDb) {
    for name in ["a", "b"] {
        once(&t.db, name).await.unwrap();
    }
    let rival = t.db.begin().await.unwrap();
    let lock = async |order| {
        let one = format!("UPDATE onetime_claims SET fence = 1 ORDER BY id {order} LIMIT 1");
        rival.execute_unprepared(&one).await.unwrap();
    };
    // InnoDB rolls back the transaction that has written less.
    for _ in 0..50 {
        write_effect(&rival, "weight").await.unwrap();
    }
    lock("DESC").await;
    let erasing = maintenance(t);
    let erased = tokio::spawn(async move { erasing.erase(&Partition::GLOBAL).await });
    until("the batch holds one row and waits", async || t.blocked_sessions().await == 1).await;
    lock("ASC").await;
    rival.commit().await.unwrap();
    assert_eq!(erased.await.unwrap().unwrap().total(), 2);
    assert_eq!(t.count("onetime_claims").await, 0);
}

async fn the_task_outlasts_errors_and_stops_on_its_signal(t: &TestDb) {
    t.execute("ALTER TABLE onetime_nonces RENAME TO away").await;
    let task = maintenance(t).interval(Duration::from_millis(10)).run(async {
        // Claims are pruned before each pass fails on the nonces.
        for name in ["a", "b"] {
            once(&t.db, name).await.unwrap();
            age_claims(t, 25).await;
            until("the claim is pruned", async || t.count("onetime_claims").await == 0).await;
        }
    });
    task.await;
    assert_eq!(t.effects().await, ["a", "b"]);
}

async fn nothing_is_pruned_while_the_databases_clock_is_ahead(t: &TestDb) {
    once(&t.db, "k").await.unwrap();
    let ahead = t.pool(1).await;
    ahead.execute_unprepared("SET timestamp = UNIX_TIMESTAMP() + 2 * 86400").await.unwrap();
    let error = Maintenance::new(ahead).prune().await.unwrap_err();
    assert!(error.is_retryable() && error.to_string().contains("clock"), "{error}");
    assert!(once(&t.db, "k").await.unwrap().replayed());
}

async fn times_from_a_clock_that_jumped_are_reported_and_mended(t: &TestDb) {
    let (outbox, message) = (Outbox::new(), Message::new(Partition::GLOBAL, "t", ""));
    let delayed = message.clone().delay(48 * HOUR);
    transaction(&t.db, async |tx| outbox.enqueue(tx, message).await).await.unwrap();
    let times =
        ["created_at", "available_at", "due_at"].map(|at| format!("{at} = {at} + 172800000"));
    t.execute(&format!("UPDATE onetime_outbox SET {}", times.join(", "))).await;
    transaction(&t.db, async |tx| outbox.enqueue(tx, delayed).await).await.unwrap();

    let [(check, observed)] = crate::admission::failures::ailments(&t.db).await.try_into().unwrap();
    assert!(check == "future_times" && observed.starts_with("1 "), "{observed}");
    assert_eq!(outbox.retry(&t.db, &onetime_outbox::Filter::all()).await.unwrap(), 1);
    let relay = outbox.relay(t.db.clone()).handle("t", async |_| Ok(()));
    assert_eq!(onetime_outbox::testing::drain(&relay).await.unwrap(), 1);
    assert_eq!(crate::admission::failures::ailments(&t.db).await, []);
}

async fn erasing_searches_without_the_write_lock(t: &TestDb) {
    once(&t.db, "k").await.unwrap();
    let impatient = t.pool(1).await;
    impatient.execute_unprepared("PRAGMA busy_timeout = 0").await.unwrap();
    let writer = t.db.begin().await.unwrap();
    write_effect(&writer, "holds the lock").await.unwrap();
    assert_eq!(Maintenance::new(impatient).erase(&tenant("other")).await.unwrap().total(), 0);
}
