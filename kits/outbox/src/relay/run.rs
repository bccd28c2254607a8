//! The relay's loop: do what is possible now, and wait until something changes.

use std::{pin::pin, time::Duration};

use onetime::Error;
use tokio::time::timeout;

use super::{
    plan::{self, Mode},
    settings::Relay,
    worker::Worker,
};
use crate::{filter::Filter, operator::Keys};

/// How long a stopping relay waits for a statement that only reads or leases, and for locked rows.
const GRACE: Duration = Duration::from_secs(2);

impl Relay {
    /// Delivers until `shutdown` resolves, then waits for running handlers and records their
    /// results. Database errors are logged and outlasted; only a bad setting ends it early.
    pub async fn run(self, shutdown: impl Future) -> Result<(), Error> {
        let mut worker = Worker::new(&self, Mode::Run)
            .inspect_err(|error| tracing::error!(%error, "the relay cannot start"))?;
        #[cfg(feature = "listen")]
        let shutdown = super::listen::until(&self, shutdown);
        let mut shutdown = pin!(shutdown);
        loop {
            worker.step();
            tokio::select! {
                biased;
                _ = &mut shutdown => break,
                changed = worker.changed() => {
                    if let Err(error) = changed {
                        tracing::warn!(%error, "the relay will try again");
                    }
                }
            }
        }
        if let Err(error) = wind_down(&mut worker).await {
            tracing::warn!(%error, "some results were not recorded, so they will be redelivered");
        }
        Ok(())
    }

    /// Makes the delayed and backing-off messages of this relay's topics due.
    pub(crate) async fn skip_waits(&self) -> Result<(), Error> {
        let (plan, _) = plan::make(self, Mode::Drain)?;
        for route in &plan.routes {
            let (filter, waits) = (
                Filter::all().topic(&route.topic),
                "finished_at IS NULL AND lease_id IS NULL AND due_at > {now}",
            );
            self.outbox.mend(&self.pool, &filter, waits, "due_at = {now}", Keys::Keep).await?;
        }
        Ok(())
    }

    /// Delivers until nothing is due, and counts the successes.
    pub(crate) async fn drain(&self) -> Result<u64, Error> {
        let mut worker = Worker::new(self, Mode::Drain)?;
        loop {
            let leased_before = worker.leased;
            worker.poll_now();
            worker.step();
            while !worker.is_settled() {
                worker.changed().await?;
                worker.step();
            }
            if worker.leased == leased_before {
                return Ok(worker.delivered);
            }
        }
    }
}

async fn wind_down(worker: &mut Worker) -> Result<(), Error> {
    worker.stop();
    if timeout(GRACE, work_while(worker, Worker::is_fetching)).await.is_err() {
        worker.abandon_fetching();
    }
    work_while(worker, Worker::has_handlers).await;
    worker.finish_recording(GRACE).await
}

/// Errors are left to the last try at recording.
async fn work_while(worker: &mut Worker, is_busy: fn(&Worker) -> bool) {
    worker.step();
    while is_busy(worker) {
        drop(worker.changed().await);
        worker.step();
    }
}
