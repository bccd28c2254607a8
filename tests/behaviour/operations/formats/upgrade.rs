//! The migration to format 3, on tables that hold format 2's data set.

use std::sync::Mutex;

use futures_util::future::join_all;
use onetime::{Schema, kit::Sql};
use onetime_migration::Migrator;
use onetime_redemption::NewLink;
use onetime_tests::{Engine, TestDb, cancel_after, proxy::Proxy, suite, until};
use sea_orm::{ConnectionTrait, Database, TransactionTrait};
use sea_orm_migration::{MigrationTrait, MigratorTrait, SchemaManager};
use tokio::{sync::oneshot, task::block_in_place};
use uuid::Uuid;

use super::{first, restore, second};
use crate::{
    across_kits::kits::links,
    payment::gateway::{cards, charge},
};

suite!(
    every: [each_folded_fact_gets_its_column, replicas_may_upgrade_at_once, a_slow_replica_takes_no_new_row_for_an_old_one, the_hosts_migrator_upgrades, a_migration_that_was_cut_off_is_finished, a_second_run_takes_no_new_payment_for_an_old_one, a_migrator_that_keeps_dying_loses_nothing],
    servers: [a_long_transaction_delays_the_migration_and_no_writer],
    plain_postgres: [an_index_whose_build_failed_is_built_again],
);

async fn is_whole(t: &TestDb) {
    assert_eq!(Migrator::new().missing(&t.db).await.unwrap(), [""; 0]);
    first::check(t).await;
    second::check(t).await;
}

async fn each_folded_fact_gets_its_column(t: &TestDb) {
    restore(t, 2).await;
    let schema = &Schema::default();
    let (state, browser) = ("a".repeat(64), "b".repeat(64));
    let bindings = [(&*state, "", "1:2"), ("", &*browser, ""), (&*state, &*browser, ":")];
    for (number, (state, browser, data)) in bindings.into_iter().enumerate() {
        let text = "INSERT INTO onetime_links (id, created_at, expires_at, kept_until, purpose, partition_name, subject, data) \
                    VALUES (?, ?, 0, 0, 'old', 'global', 's', ?)";
        let insert = Sql::new(schema, text).bind(Uuid::now_v7()).bind(number as i64);
        insert.bind(format!("bound.v1:{state}:{browser}:{data}")).execute(&t.db).await.unwrap();
    }
    let (discarded, kept) = (Uuid::now_v7(), Uuid::now_v7());
    for (id, message, digest) in [(1, discarded, 0), (2, discarded, 2), (3, kept, 0)] {
        let text = "INSERT INTO onetime_outbox_logical_keys VALUES (?, ?, 7, ?, 'old')";
        let insert = Sql::new(schema, text).bind(vec![id as u8; 32]).bind(message);
        insert.bind(vec![digest as u8; 32]).execute(&t.db).await.unwrap();
    }
    let unfinished =
        "onetime_claims SET expires_at = 9223372036854775807 WHERE completed_at IS NULL";
    let settled = t.execute(&format!("UPDATE {unfinished}")).await.cast_signed();
    t.execute("DELETE FROM onetime_result_expiries").await;
    let expiring = t.execute("INSERT INTO onetime_result_expiries SELECT claim_id, 42, partition_name FROM onetime_claims WHERE operation = 'sealed'").await.cast_signed();
    let lanes = t.count("onetime_outbox WHERE ordering_key IS NOT NULL AND ordinal IS NULL").await;
    let lines = t.count("onetime_outbox WHERE ordinal IS NOT NULL").await;
    assert!([settled, expiring, lanes, lines].iter().all(|&rows| rows > 0));

    Migrator::new().up(&t.db).await.unwrap();
    for (rows, expected) in [
        ("onetime_claims WHERE settled_at IS NOT NULL AND expires_at IS NULL", settled),
        ("onetime_claims WHERE result_expires_at = 42", expiring),
        ("onetime_outbox WHERE lane IS NOT NULL", lanes),
        ("onetime_outbox WHERE ordering_key IS NOT NULL", lines),
        ("onetime_outbox_logical_keys WHERE partition_name = 'old'", 2),
        ("onetime_outbox_logical_keys WHERE partition_name = 'old' AND freed_at IS NOT NULL", 1),
    ] {
        assert_eq!(t.count(rows).await, expected, "{rows}");
    }
    let text = "SELECT state_binding, browser_binding, content FROM onetime_links WHERE purpose = 'old' ORDER BY created_at";
    let rows = Sql::new(schema, text).rows(&t.db).await.unwrap();
    let stored = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    let found: Vec<(Option<String>, Option<String>, Option<String>)> =
        rows.iter().map(|row| row.try_get_many_by_index().unwrap()).collect();
    assert_eq!(
        found,
        bindings.map(|(state, browser, data)| (stored(state), stored(browser), stored(data)))
    );
    // Every claim and every link of an older replica names one of these columns.
    for older in ["UPDATE onetime_claims SET context = NULL", "SELECT data FROM onetime_links"] {
        t.db.execute_unprepared(older).await.unwrap_err();
    }
}

async fn replicas_may_upgrade_at_once(t: &TestDb) {
    restore(t, 2).await;
    let (migrator, pools) = (Migrator::new(), join_all((0..4).map(|_| t.pool(1))).await);
    join_all(pools.iter().map(|pool| migrator.up(pool))).await.into_iter().for_each(Result::unwrap);
    is_whole(t).await;
}

/// A link that counts as old also takes a code of six digits.
async fn a_slow_replica_takes_no_new_row_for_an_old_one(t: &TestDb) {
    restore(t, 2).await;
    let (mut pool, migrator) = (t.pool(2).await, Migrator::new());
    let ((hold, held), (release, released)) = (oneshot::channel(), oneshot::channel());
    let gate = Mutex::new(Some((hold, released)));
    // The slow replica stops once it has seen that the migration is missing, and before it takes a lock.
    pool.set_metric_callback(move |info| {
        let is_history = info.statement.sql.starts_with("SELECT version FROM");
        if let Some((hold, released)) = gate.lock().unwrap().take_if(|_| is_history) {
            hold.send(()).unwrap();
            block_in_place(|| released.blocking_recv()).unwrap()
        }
    });
    let old_links = "onetime_links WHERE upgraded_at IS NOT NULL";
    let (slow, before) = tokio::join!(migrator.up(&pool), async {
        held.await.unwrap();
        migrator.up(&t.db).await.unwrap();
        drop(links().issue(&t.db, NewLink::new("bob")).await.unwrap());
        let before = t.count(old_links).await;
        release.send(()).unwrap();
        before
    });
    slow.unwrap();
    assert_eq!(t.count(old_links).await, before);
    is_whole(t).await;
}

async fn the_hosts_migrator_upgrades(t: &TestDb) {
    struct Host;
    impl MigratorTrait for Host {
        fn migrations() -> Vec<Box<dyn MigrationTrait>> {
            Migrator::new().migrations()
        }
    }
    restore(t, 2).await;
    // Such a host had the history to itself.
    t.execute("DROP TABLE onetime_migrations").await;
    t.execute("DROP TABLE onetime_upgrades").await;
    let latest = Host::migrations().pop().unwrap();
    latest.up(&SchemaManager::new(&t.db)).await.unwrap();
    is_whole(t).await;
}

/// Each part meets its own work already done.
async fn a_migration_that_was_cut_off_is_finished(t: &TestDb) {
    restore(t, 2).await;
    Migrator::new().up(&t.db).await.unwrap();
    assert_eq!(t.execute("DELETE FROM onetime_migrations WHERE version LIKE '%format_3'").await, 1);
    Migrator::new().up(&t.db).await.unwrap();
    is_whole(t).await;
}

/// The refunds of a payment that counts as old may be left to an operator.
async fn a_second_run_takes_no_new_payment_for_an_old_one(t: &TestDb) {
    drop(cards().1.charge(&t.db, &charge("new")).await.unwrap());
    assert_eq!(t.execute("DELETE FROM onetime_migrations WHERE version LIKE '%format_3'").await, 1);
    Migrator::new().up(&t.db).await.unwrap();
    assert_eq!(t.count("onetime_payments WHERE upgraded_at IS NULL").await, 1);
}

/// Each run dies a little later than the last, and its connections with it.
async fn a_migrator_that_keeps_dying_loses_nothing(t: &TestDb) {
    restore(t, 2).await;
    let is_long = std::env::var("ONETIME_FAULTS").is_ok_and(|form| form == "long");
    let (mut waits, mut deaths) = (10, 0);
    let proxy = if t.engine == Engine::Sqlite { None } else { Some(Proxy::start(&t.url).await) };
    loop {
        let pool = match &proxy {
            Some(proxy) => Database::connect(&proxy.url).await.unwrap(),
            None => t.pool(2).await,
        };
        let latest = Migrator::new().migrations().pop().unwrap();
        let ended = cancel_after(waits, latest.up(&SchemaManager::new(&pool))).await;
        // Closing alone can wait for ever for a MySQL connection that was left in the middle of an answer.
        if let Some(proxy) = &proxy {
            proxy.cut_connections();
        }
        pool.close().await.unwrap();
        if ended.map(Result::unwrap).is_some() {
            break;
        }
        waits += if is_long { 3 } else { waits / 3 };
        deaths += 1;
    }
    println!("{:?}: the migrator died {deaths} times", t.engine);
    assert!(deaths >= 5);
    is_whole(t).await;
}

async fn a_long_transaction_delays_the_migration_and_no_writer(t: &TestDb) {
    restore(t, 2).await;
    let long = t.db.begin().await.unwrap();
    long.execute_unprepared("SELECT COUNT(*) FROM onetime_claims").await.unwrap();
    let migrator = Migrator::new();
    let (migrated, ()) = tokio::join!(migrator.up(&t.db), async {
        until("the migration waits", async || match t.is_mysql() {
            true => t.sessions("state LIKE '%metadata lock'").await > 0,
            false => t.blocked_sessions().await > 0,
        })
        .await;
        // This queues behind the migration, and would wait for ever if that never gave way.
        assert!(t.execute("UPDATE onetime_claims SET fence = fence").await > 0);
        long.commit().await.unwrap();
    });
    migrated.unwrap();
    is_whole(t).await;
}

async fn an_index_whose_build_failed_is_built_again(t: &TestDb) {
    restore(t, 2).await;
    let failing =
        "CREATE UNIQUE INDEX CONCURRENTLY onetime_outbox_pending ON onetime_outbox (state)";
    t.db.execute_unprepared(failing).await.unwrap_err();
    assert_eq!(t.count("pg_index WHERE NOT indisvalid").await, 1);
    Migrator::new().up(&t.db).await.unwrap();
    assert_eq!(t.count("pg_index WHERE NOT indisvalid").await, 0);
    is_whole(t).await;
}
