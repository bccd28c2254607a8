//! The outbox's peer, on the same pool.

use std::time::{Duration, Instant};

use graphile_worker::{
    IntoTaskHandlerResult, JobSpec, LocalQueueConfig, TaskHandler, Worker, WorkerContext,
    WorkerOptions,
};
use sea_orm::DatabaseConnection;

use crate::{
    database::{execute, number, settle},
    outbox::{HANDLED, handled, until_handled},
};

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct NoOp {}

impl TaskHandler for NoOp {
    const IDENTIFIER: &'static str = "no_op";

    async fn run(self, _: WorkerContext) -> impl IntoTaskHandlerResult {
        handled();
    }
}

/// Workers, the size and number of local queues, and the milliseconds over which completions are batched.
pub type Batching = (usize, usize, usize, u64);

pub const BATCHINGS: [Batching; 6] = [
    (24, 500, 1, 1),
    (24, 2000, 1, 5),
    (24, 1250, 4, 5),
    (100, 5000, 2, 20),
    (8, 5000, 1, 20),
    (200, 10_000, 2, 50),
];

fn options(db: &DatabaseConnection) -> WorkerOptions {
    let options = WorkerOptions::default().pg_pool(db.get_postgres_connection_pool().clone());
    options.listen_os_shutdown_signals(false).define_job::<NoOp>()
}

/// Jobs a second, until the last completion is in the database.
pub async fn drain(db: &DatabaseConnection, jobs: u64, batching: Batching) -> f64 {
    let (workers, size, queues, delay) = batching;
    let queue = LocalQueueConfig::default().with_size(size).with_queue_count(queues);
    let options = options(db).concurrency(workers).local_queue(queue);
    let worker =
        options.complete_job_batch_delay(Duration::from_millis(delay)).init().await.unwrap();
    execute(db, "TRUNCATE graphile_worker._private_jobs CASCADE").await;
    let spec = JobSpec::default();
    for _ in 0..jobs / 10_000 {
        worker.create_utils().add_jobs(&vec![(NoOp {}, &spec); 10_000]).await.unwrap();
    }
    settle(db).await;

    let (started, target) = (Instant::now(), HANDLED.borrow().0 + jobs);
    let (ran, rate) = tokio::join!(worker.run(), async {
        until_handled(target).await;
        while number(db, "SELECT COUNT(*) FROM graphile_worker._private_jobs").await > 0 {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        worker.request_shutdown();
        jobs as f64 / started.elapsed().as_secs_f64()
    });
    ran.unwrap();
    rate
}

/// Without a local queue, which its documentation says costs latency.
pub async fn prompt_worker(db: &DatabaseConnection) -> Worker {
    options(db).concurrency(1).init().await.unwrap()
}

/// Returns the instant just before COMMIT.
pub async fn send(db: &DatabaseConnection, worker: &Worker) -> Instant {
    let mut txn = db.get_postgres_connection_pool().begin().await.unwrap();
    worker
        .create_utils()
        .with_executor(&mut txn)
        .add_job(NoOp {}, JobSpec::default())
        .await
        .unwrap();
    let committing = Instant::now();
    txn.commit().await.unwrap();
    committing
}
