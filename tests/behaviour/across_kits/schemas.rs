//! A schema for each tenant, chosen for each request.

use std::{
    collections::HashSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::{Router, body::Body};
use futures_util::future::join_all;
use onetime::{ErrorKind::*, kit::Sql, *};
use onetime_dispatch::EndpointSettings;
use onetime_migration::Migrator;
use onetime_outbox::{Outbox, Topic, testing::drain};
use onetime_payment::testing::Script;
use onetime_tests::{
    TestDb,
    citus::{SCHEMA, home_worker},
    effect,
    receiver::Receiver,
    suite, until, write_effect,
};
use onetime_webhook::{Provider, testing::Signer};
use sea_orm::{ConnectionTrait, DatabaseConnection};
use tower::ServiceExt;

use crate::{
    HOUR, OPERATION,
    across_kits::kits::{Call, KITS, NONCE, fact, hooks},
    dispatch, key, kind, once,
    outbox::{
        fairness::Calls,
        message,
        relay::{Running, SOON},
        send,
    },
    payment::gateway,
    request, scope, tenant,
};

suite!(
    every: [],
    sqlite: [a_scope_needs_postgresql],
    postgres: [
        a_schemas_hanging_partitions_delay_no_other_schema,
        a_table_that_the_tenant_lacks_is_not_found_elsewhere,
        every_kit_and_the_hosts_tables_follow_the_scope,
        a_scope_that_cannot_be_used_writes_nowhere,
        routes_and_shared_commits_keep_schemas_apart,
        one_call_migrates_all_and_names_the_one_that_failed,
        one_relay_learns_of_schemas_and_outlasts_a_stuck_one,
        a_relays_limits_hold_for_all_its_schemas_together,
        a_message_wakes_only_its_own_schema,
        dispatch_sweeps_and_maintenance_serve_every_schema,
    ],
    plain_postgres: [idle_schemas_cost_no_statement_and_hear_of_another_process],
    citus: [an_admission_touches_one_worker_and_commits_in_one_phase, a_message_is_mended_whenever_its_schema_was_distributed],
);

fn tenants() -> Schemas {
    Schemas::starting_with("tenant_")
}

/// A migrated schema with the host's table in it.
pub async fn add_tenant(t: &TestDb, name: &str) -> Schema {
    let schema = t.create_schema(&format!("tenant_{name}")).await;
    Migrator::new().up_all(&t.db, &tenants()).await.unwrap();
    let create =
        sea_orm::Schema::new(t.db.get_database_backend()).create_table_from_entity(effect::Entity);
    let created = transaction(&t.db, async |tx| Ok::<_, Error>(tx.execute(&create).await?));
    schema.scope(created).await.unwrap();
    schema
}

/// The command line names a schema without knowing that it is distributed.
async fn a_message_is_mended_whenever_its_schema_was_distributed(t: &TestDb) {
    t.execute("CREATE SCHEMA late").await;
    Schema::new("late").unwrap().scope(Migrator::new().up(&t.db)).await.unwrap();
    t.db.execute_unprepared("SELECT citus_schema_distribute('late')").await.unwrap();
    for name in [SCHEMA, "late"] {
        let (outbox, message) =
            (Outbox::new(), onetime_outbox::Message::new(Partition::GLOBAL, "t", ""));
        let discarded = Schema::new(name).unwrap().scope(async {
            transaction(&t.db, async |tx| outbox.enqueue(tx, message).await).await?;
            outbox.discard(&t.db, &onetime_outbox::Filter::all()).await
        });
        assert_eq!(discarded.await.unwrap(), 1, "{name}");
    }
}

async fn a_scope_needs_postgresql(t: &TestDb) {
    assert_eq!(kind(Schema::new("a").unwrap().scope(once(&t.db, "k")).await), Misconfigured);
    assert_eq!(kind(tenants().list(&t.db).await), Misconfigured);
    assert!(t.effects().await.is_empty());
}

async fn every_kit_and_the_hosts_tables_follow_the_scope(t: &TestDb) {
    let (schemas, only) =
        ([add_tenant(t, "a").await, add_tenant(t, "B \"b\"").await], t.pool(1).await);
    assert_eq!(
        HashSet::<Schema>::from_iter(tenants().list(&t.db).await.unwrap()),
        schemas.clone().into()
    );
    for schema in &schemas {
        let calls = async {
            for kit in KITS {
                let call = Call::new(t, kit, "k").await;
                call.make(&only, async |_| Ok(())).await.unwrap();
                call.see_through(&only).await;
            }
            assert_eq!(t.count("{effect}").await, KITS.len() as i64);
        };
        schema.scope(Box::pin(calls)).await;
    }
    // The connection has forgotten the search path, and a named schema is not moved by a scope.
    write_effect(&only, "outside").await.unwrap();
    assert_eq!((t.effects().await, t.count("onetime_claims").await), (vec!["outside".into()], 0));
    let (fixed, identity) = (OPERATION.clone().schema(schemas[0].clone()), key("fixed"));
    schemas[1]
        .scope(fixed.run(&t.db, &identity, request(), async |_| Ok::<_, Error>(1)))
        .await
        .unwrap();
    assert!(schemas[0].scope(once(&t.db, "fixed")).await.unwrap().replayed());
}

async fn a_scope_that_cannot_be_used_writes_nowhere(t: &TestDb) {
    let write = transaction(&t.db, async |tx| write_effect(tx, "stray").await);
    let error = Schema::new("absent").unwrap().scope(write).await.unwrap_err();
    assert!(error.to_string().contains("schema does not exist"), "{error}");
    let late = add_tenant(t, "late").await;
    assert_eq!(
        kind(transaction(&t.db, async |tx| late.scope(once(tx, "k")).await).await),
        Misconfigured
    );
    let bare = t.create_schema("tenant_bare").await;
    assert_eq!(kind(bare.scope(once(&t.db, "k")).await), MigrationsMissing);
    assert!(t.effects().await.is_empty() && t.count("onetime_claims").await == 0);
}

async fn routes_and_shared_commits_keep_schemas_apart(t: &TestDb) {
    let schemas = [add_tenant(t, "a").await, add_tenant(t, "b").await];
    let handled = hooks(Provider::github())
        .route(t.db.clone(), async |_, tx, _| write_effect(&tx, "hook").await);
    let inbox = hooks(Provider::github()).inbox_route(t.db.clone(), Outbox::new());
    let app = Router::new().route("/handled", handled.build()).route("/inbox", inbox.build());
    let spender = NONCE.spender(t.db.clone());
    let visit = async |number: usize| {
        for path in ["/handled", "/inbox"] {
            let id = format!("{path}-{number}");
            let mut request =
                Signer::new(Provider::github(), "secret").id(&id).request(id.clone()).unwrap();
            *request.uri_mut() = path.parse().unwrap();
            let response = app.clone().oneshot(request.map(Body::from)).await.unwrap();
            assert!(
                response.status().is_success()
                    && !response.headers().contains_key("idempotent-replayed")
            );
        }
        spender.spend(&scope(), &fact(&number.to_string())).await.unwrap();
    };
    join_all((0..40).map(|number| schemas[number % 2].scope(visit(number / 2)))).await;
    for schema in schemas {
        let counts =
            ["{effect}", "{onetime_outbox}", "{onetime_nonces} WHERE operation = 'test.nonce'"]
                .map(|rows| t.count(rows));
        assert_eq!(schema.scope(join_all(counts)).await, [20; 3]);
    }
}

async fn one_call_migrates_all_and_names_the_one_that_failed(t: &TestDb) {
    let present = t.create_schema("present").await;
    let listed = [Schema::new("absent").unwrap(), present.clone()];
    let schemas = Schemas::from_fn(move |_| std::future::ready(Ok(listed.to_vec())));
    let error = Migrator::new().up_all(&t.db, &schemas).await.unwrap_err();
    assert!(error.to_string().contains("\"absent\""), "{error}");
    let migrator = Migrator::new().schema(present);
    assert_eq!(migrator.missing(&t.db).await.unwrap(), [""; 0]);
    assert_eq!(kind(migrator.up_all(&t.db, &schemas).await), Misconfigured);
}

async fn one_relay_learns_of_schemas_and_outlasts_a_stuck_one(t: &TestDb) {
    let (outbox, stuck) = (Outbox::new(), add_tenant(t, "stuck").await);
    let relay = outbox.relay(t.db.clone()).schemas(tenants()).poll_interval(SOON);
    let relay = relay.handle_in_transaction(Topic::new("t").subscriber("s"), async |tx, _| {
        Ok(write_effect(&tx, Schema::current().name().unwrap()).await.map(drop)?)
    });
    let (health, relay) = (relay.health(), Running::start(relay));
    let arrives = async |schema: &Schema, count| {
        let effects = format!("{{effect}} WHERE name = '{}'", schema.name().unwrap());
        schema.scope(until("it is delivered", async || t.count(&effects).await == count)).await;
    };
    stuck.scope(send(t, &outbox, [message("")])).await;
    arrives(&stuck, 1).await;

    let late = add_tenant(t, "late").await;
    late.scope(outbox.subscribe(&t.db, "t", "elsewhere")).await.unwrap();
    t.create_schema("tenant_unmigrated").await;
    let blocked = transaction(&t.db, async |tx| {
        tx.execute_unprepared("LOCK TABLE tenant_stuck.onetime_outbox").await?;
        until("the relay waits for the table", async || t.blocked_sessions().await > 0).await;
        late.scope(send(t, &outbox, [message("")])).await;
        arrives(&late, 1).await;
        until("the relay is healthy", async || health.is_alive()).await;
        Ok::<_, Error>(())
    });
    blocked.await.unwrap();
    stuck.scope(send(t, &outbox, [message("")])).await;
    arrives(&stuck, 2).await;
    relay.stop().await;
    assert_eq!(late.scope(t.count("{onetime_outbox} WHERE topic = 't#elsewhere'")).await, 1);
    assert!(!health.is_alive() && t.effects().await.is_empty());
}

async fn a_relays_limits_hold_for_all_its_schemas_together(t: &TestDb) {
    let (outbox, limited) = (Outbox::new(), Calls::default());
    for name in ["a", "b", "c"] {
        let mut messages = vec![message(""); 5];
        messages.extend(vec![onetime_outbox::Message::new(Partition::GLOBAL, "limited", ""); 5]);
        add_tenant(t, name).await.scope(send(t, &outbox, messages)).await;
    }
    let (running, seen) = (Arc::new(AtomicUsize::new(0)), Arc::new(Mutex::new(Vec::new())));
    let noted = Arc::clone(&seen);
    let slow = move |_| {
        let (running, seen) = (Arc::clone(&running), Arc::clone(&noted));
        async move {
            let at_once = running.fetch_add(1, SeqCst) + 1;
            tokio::time::sleep(Duration::from_millis(50)).await;
            running.fetch_sub(1, SeqCst);
            seen.lock().unwrap().push(at_once);
            Ok(())
        }
    };
    let relay = outbox.relay(t.db.clone()).schemas(tenants()).poll_interval(SOON);
    let relay = relay.handle(Topic::new("t").concurrency(1), slow);
    let relay = Running::start(
        relay.handle(Topic::new("limited").rate_limit(2, HOUR).timeout(HOUR), limited.handler()),
    );
    until("all are delivered", async || seen.lock().unwrap().len() == 15).await;
    limited.until_there_are(2).await;
    // Those that wait for the rate would keep it from stopping for half an hour.
    relay.stop().await;
    assert_eq!((seen.lock().unwrap().clone(), limited.all().len()), (vec![1; 15], 2));
}

async fn a_message_wakes_only_its_own_schema(t: &TestDb) {
    let (busy, _idle) = (add_tenant(t, "busy").await, add_tenant(t, "idle").await);
    let ((pool, statements), calls) = (t.recording_pool().await, Calls::default());
    let relay = Outbox::new().relay(pool).schemas(tenants()).poll_interval(HOUR).listen(true);
    let (health, relay) = (relay.health(), Running::start(relay.handle("t", calls.handler())));
    until("it is healthy, long before its second poll", async || health.is_alive()).await;
    until("the idle schema has been polled", async || {
        statements().iter().any(|text| text.contains("tenant_idle"))
    })
    .await;
    for sent in 1..=20 {
        busy.scope(send(t, &Outbox::new().notify(true), [message("")])).await;
        calls.until_there_are(sent).await;
    }
    // The listener wakes every schema once, when it has connected.
    assert!(statements().iter().filter(|text| text.contains("tenant_idle")).count() < 5);
    relay.stop().await;
}

async fn dispatch_sweeps_and_maintenance_serve_every_schema(t: &TestDb) {
    let schemas = [add_tenant(t, "a").await, add_tenant(t, "b").await];
    let (dispatch, receiver, (gateway, cards)) =
        (dispatch::dispatch(), Receiver::start().await, gateway::cards());
    for schema in &schemas {
        let traffic = async {
            dispatch
                .create(&t.db, &tenant("x"), EndpointSettings::new().url(&receiver.url))
                .await
                .unwrap();
            dispatch::publish(t, &dispatch, "x", "order.paid").await;
            gateway.then(Script::LoseAnswer);
            assert!(cards.charge(&t.db, &gateway::charge("k")).await.unwrap_err().is_retryable());
            t.execute("UPDATE {onetime_claims} SET lease_until = 0").await;
        };
        schema.scope(Box::pin(traffic)).await;
    }
    let relay = dispatch.add_to(Outbox::new().relay(t.db.clone()).schemas(tenants()), t.db.clone());
    assert_eq!((drain(&relay.unwrap()).await.unwrap(), receiver.requests().len()), (2, 2));
    assert_eq!(cards.schemas(tenants()).sweep(&t.db).await.unwrap().finished, 2);
    for schema in &schemas {
        let counts = ["{effect}", "{onetime_endpoint_attempts}"].map(|rows| t.count(rows));
        assert_eq!(schema.scope(join_all(counts)).await, [1, 1]);
        schema
            .scope(t.execute("UPDATE {onetime_claims} SET earliest_expiry = 0, expires_at = 0"))
            .await;
    }
    let maintenance = Maintenance::new(t.db.clone()).schemas(tenants()).with(Outbox::new());
    assert_eq!(maintenance.prune().await.unwrap().total(), 2);
    // An endpoint, its attempt and its message.
    for scope in [schemas[0].clone(), Schema::default()] {
        assert_eq!(scope.scope(maintenance.erase(&tenant("x"))).await.unwrap().total(), 3);
    }
}

/// Citus keeps a row for each transaction that it has prepared.
async fn prepared(db: &DatabaseConnection) -> HashSet<String> {
    let default = Schema::default();
    HashSet::from_iter(
        Sql::new(&default, "SELECT gid FROM pg_dist_transaction").column(db, "gid").await.unwrap(),
    )
}

async fn an_admission_touches_one_worker_and_commits_in_one_phase(t: &TestDb) {
    let before = prepared(&t.db).await;
    let undeclared = Schema::new(SCHEMA).unwrap();
    undeclared.scope(once(&t.db, "two phases")).await.unwrap();
    assert!(!prepared(&t.db).await.is_subset(&before), "the check below could not fail");

    let other_worker = &t.nodes()[3 - home_worker(t).await];
    let name = t.url.rsplit('/').next().unwrap();
    let end_sessions = format!(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"
    );
    for shut_out in [format!("ALTER DATABASE {name} ALLOW_CONNECTIONS false"), end_sessions] {
        other_worker.execute_unprepared(&shut_out).await.unwrap();
    }
    let before = prepared(&t.db).await;
    for kit in KITS {
        let call = Call::new(t, kit, "k").await;
        call.make(&t.db, async |tx| Outbox::new().enqueue(tx, message("")).await.map(drop))
            .await
            .unwrap();
        call.see_through(&t.db).await;
    }
    NONCE.spender(t.db.clone()).spend(&scope(), &fact("alone")).await.unwrap();
    drop(gateway::cards().1.charge(&t.db, &gateway::charge("card")).await.unwrap());
    assert_eq!(t.count("effect").await, 2 + KITS.len() as i64);
    assert!(prepared(&t.db).await.is_subset(&before));
}

async fn a_table_that_the_tenant_lacks_is_not_found_elsewhere(t: &TestDb) {
    let tenant = t.create_schema("bare").await;
    tenant.scope(Migrator::new().up(&t.db)).await.unwrap();
    assert_eq!(kind(tenant.scope(crate::once(&t.db, "k")).await), Database);
    assert!(t.effects().await.is_empty());
}

async fn a_schemas_hanging_partitions_delay_no_other_schema(t: &TestDb) {
    let (outbox, calls, [stuck, healthy]) =
        (Outbox::new(), Calls::default(), [add_tenant(t, "a").await, add_tenant(t, "b").await]);
    let hanging =
        (0..1000).map(|n| onetime_outbox::Message::new(tenant(&n.to_string()), "t", "hang"));
    stuck.scope(send(t, &outbox, hanging)).await;
    let relay = outbox.relay(t.db.clone()).schemas(tenants()).timeout(HOUR).poll_interval(SOON);
    let relay = Running::start(relay.handle("t", calls.handler()));
    calls.until_there_are(512).await;
    healthy.scope(send(t, &outbox, vec![message(""); 20])).await;
    healthy
        .scope(until("all arrive", async || {
            t.count("{onetime_outbox} WHERE state = 'delivered'").await == 20
        }))
        .await;
    relay.kill().await;
}

async fn idle_schemas_cost_no_statement_and_hear_of_another_process(t: &TestDb) {
    let (idle, (pool, statements), calls) =
        (add_tenant(t, "idle").await, t.recording_pool().await, Calls::default());
    let relay = Outbox::new().relay(pool).schemas(tenants()).poll_interval(SOON);
    let relay = Running::start(relay.handle("t", calls.handler()));
    let until_it_rests = async || {
        let mut quiet_rounds = 0;
        until("the relay only lists its schemas", async || {
            for text in statements() {
                quiet_rounds = if text.contains("tenant_idle") { 0 } else { quiet_rounds + 1 };
            }
            quiet_rounds >= 30
        })
        .await;
    };
    // Other outboxes, as in other processes. The first commits long after it has enqueued.
    let slow = transaction(&t.db, async |tx| {
        let receipt = Outbox::new().enqueue(tx, message("late")).await;
        let mut polls = 0;
        until("the relay has polled", async || {
            polls += statements().iter().filter(|text| text.contains("tenant_idle")).count();
            polls >= 30
        })
        .await;
        receipt
    });
    until_it_rests().await;
    let id = idle.scope(slow).await.unwrap().id();
    calls.until_there_are(1).await;
    until_it_rests().await;
    idle.scope(Outbox::new().resend(&t.db, &onetime_outbox::Filter::all().id(id))).await.unwrap();
    calls.until_there_are(2).await;
    until_it_rests().await;
    idle.scope(send(t, &Outbox::new(), [message("delayed").delay(25 * SOON)])).await;
    calls.until_there_are(3).await;
    relay.stop().await;
}
