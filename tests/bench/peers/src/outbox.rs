use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use onetime::{Error, Partition};
use onetime_outbox::{Message, Outbox, Relay};
use sea_orm::DatabaseConnection;
use tokio::sync::watch;

use crate::{
    child,
    database::{Server, execute, number, settle},
    graphile,
    measure::{Target, interleave, note, report, report_memory},
};

pub const BEST_CONCURRENCY: usize = 2000;
const MESSAGES: u64 = 100_000;

/// How many handlers have run, of any contender, and when the last did.
pub static HANDLED: LazyLock<watch::Sender<(u64, Instant)>> =
    LazyLock::new(|| watch::Sender::new((0, Instant::now())));

pub fn handled() {
    HANDLED.send_modify(|(count, at)| (*count, *at) = (*count + 1, Instant::now()));
}

/// Polls, since a wake-up for every message would be much of the work.
pub async fn until_handled(count: u64) -> Instant {
    while HANDLED.borrow().0 < count {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    HANDLED.borrow().1
}

fn message() -> Message {
    Message::new(Partition::GLOBAL, "no_op", "{}")
}

fn relay(outbox: &Outbox, db: &DatabaseConnection) -> Relay {
    outbox.relay(db.clone()).handle("no_op", async |_| {
        handled();
        Ok(())
    })
}

async fn enqueue(db: &DatabaseConnection, count: u64, message: Message) {
    for _ in 0..count / 10_000 {
        let batch = vec![message.clone(); 10_000];
        onetime::transaction(db, async |tx| Outbox::new().enqueue_all(tx, batch).await)
            .await
            .unwrap();
    }
}

async fn refill(db: &DatabaseConnection, count: u64) {
    execute(db, "TRUNCATE onetime_outbox").await;
    enqueue(db, count, message()).await;
    settle(db).await;
}

/// Returns once the last completion is in the database.
pub async fn deliver(db: &DatabaseConnection, count: u64, concurrency: usize) {
    let done = until_handled(HANDLED.borrow().0 + count);
    relay(&Outbox::new(), db).concurrency(concurrency).run(done).await.unwrap();
}

async fn drain_once(db: &DatabaseConnection, count: u64, concurrency: usize) -> f64 {
    refill(db, count).await;
    let started = Instant::now();
    deliver(db, count, concurrency).await;
    let rate = count as f64 / started.elapsed().as_secs_f64();
    let delivered = number(db, "SELECT COUNT(*) FROM onetime_outbox WHERE state = 'delivered'");
    assert_eq!(delivered.await.cast_unsigned(), count);
    rate
}

pub async fn drain(server: &Server) {
    let (our_db, their_db) = (server.database().await.pool, server.database().await.pool);
    let mut best = (0.0, graphile::BATCHINGS[0]);
    for batching in graphile::BATCHINGS {
        let rate = graphile::drain(&their_db, MESSAGES, batching).await;
        best = if rate > best.0 { (rate, batching) } else { best };
    }
    let [ours, theirs] = interleave(5, async |contender| match contender {
        0 => drain_once(&our_db, MESSAGES, BEST_CONCURRENCY).await,
        _ => graphile::drain(&their_db, MESSAGES, best.1).await,
    })
    .await;
    let (workers, size, queues, delay) = best.1;
    let against = format!(
        "`graphile_worker`: {workers} workers, {queues} × {size} queued, {delay} ms batches"
    );
    let work = format!("Drain 100,000 messages, concurrency {BEST_CONCURRENCY}");
    report(&work, &ours, &against, &theirs, "/s", Target::AtLeast(1.5));
    note(
        "Drain at the default concurrency, 16",
        format!("{:.0}/s", drain_once(&our_db, 20_000, 16).await),
    );
}

pub async fn latency(server: &Server) {
    let mut dbs = Vec::new();
    for _ in 0..3 {
        dbs.push(server.database().await.pool);
    }
    // The notifying outbox shares no wake-up with its relay, as if it were in another process.
    let senders = [Outbox::new(), Outbox::new().notify(true)];
    tokio::spawn(relay(&senders[0], &dbs[0]).run(std::future::pending::<()>()));
    tokio::spawn(relay(&Outbox::new(), &dbs[1]).listen(true).run(std::future::pending::<()>()));
    let worker = std::sync::Arc::new(graphile::prompt_worker(&dbs[2]).await);
    let running = std::sync::Arc::clone(&worker);
    tokio::spawn(async move { running.run().await.unwrap() });

    let [woken, notified, theirs] = interleave(301, async |contender| {
        tokio::time::sleep(Duration::from_millis(5)).await;
        let (db, count) = (&dbs[contender], HANDLED.borrow().0 + 1);
        let committing = match senders.get(contender) {
            Some(outbox) => {
                let sent = onetime::transaction(db, async |tx| {
                    outbox.enqueue(tx, message()).await?;
                    Ok::<_, Error>(Instant::now())
                });
                sent.await.unwrap()
            }
            None => graphile::send(db, &worker).await,
        };
        (until_handled(count).await - committing).as_secs_f64() * 1000.0
    })
    .await;
    worker.request_shutdown();
    for (how, ours) in [("in one process", woken), ("by NOTIFY", notified)] {
        let work = format!("Commit to delivery, {how}");
        report(&work, &ours, "`graphile_worker`", &theirs, " ms", Target::AtMost(1.0));
    }
}

pub async fn backlog(server: &Server) {
    let (free, stuck) = (server.database().await, server.database().await);
    enqueue(&stuck.pool, 10 * MESSAGES, message().ordering_key("stuck")).await;
    execute(&stuck.pool, "UPDATE onetime_outbox SET state = 'dead' WHERE state = 'pending'").await;

    let mut peak = 0f64;
    let [small, large, behind] = interleave(3, async |contender| {
        let (database, count) =
            [(&free, MESSAGES), (&free, 10 * MESSAGES), (&stuck, MESSAGES)][contender];
        if contender == 2 {
            execute(&stuck.pool, "DELETE FROM onetime_outbox WHERE state = 'delivered'").await;
            enqueue(&stuck.pool, count, message()).await;
            settle(&stuck.pool).await;
        } else {
            refill(&free.pool, count).await;
        }
        let (rate, memory) = child::run("relay", &database.url, count).await;
        peak = peak.max(memory);
        rate
    })
    .await;
    let (against, target) = ("100,000 pending", Target::AtLeast(0.85));
    report("Drain with 1,000,000 pending", &large, against, &small, "/s", target);
    report("Drain with 1,000,000 more behind a stuck key", &behind, against, &small, "/s", target);
    report_memory("The relay's peak memory in these", peak, 64.0);
}
