//! When each of the database's jobs starts.

use std::{sync::Arc, time::Duration};

use onetime::kit::Engine;
use tokio::time::Instant;
use uuid::Uuid;

use super::Worker;
use crate::{relay::jobs, store::leases::MAX_BATCH};

/// Batches share a lease's id for this long, so that one statement can record their results.
const LEASE_ID_LIFE: Duration = Duration::from_secs(1);

impl Worker {
    pub(super) fn start_upkeep(&mut self, now: Instant) {
        if self.poll.is_ready(now) {
            self.poll.begin();
            self.fetches.spawn(jobs::poll(Arc::clone(&self.plan), !self.has_polled));
        }
        if self.frees_a_line && self.lines.is_ready(now) {
            self.frees_a_line = false;
            self.lines.begin();
            self.writes.spawn(jobs::advance_lines(Arc::clone(&self.plan)));
        }
    }

    pub(super) fn start_look(&mut self, now: Instant) {
        if !self.has_polled || !self.look.is_ready(now) {
            return;
        }
        let plan = || Arc::clone(&self.plan);
        let may_skip_look =
            std::mem::take(&mut self.expects_newcomer) && self.plan.engine == Engine::Postgres;
        let idle = if may_skip_look && self.may_lease(now) {
            self.scheduler.idle_topics()
        } else {
            Vec::new()
        };
        if !idle.is_empty() {
            self.look.begin();
            self.fetches.spawn(jobs::take_newcomer(plan(), idle, self.lease_id.0));
            return;
        }
        let looks = self.scheduler.next_looks();
        if !looks.is_empty() {
            self.look.begin();
            self.fetches.spawn(jobs::look(plan(), looks));
        }
    }

    /// While results cannot be written, more deliveries would only be repeated later.
    fn may_lease(&self, now: Instant) -> bool {
        self.lease.is_ready(now) && !self.record.has_failed() && self.unrecorded.len() < MAX_BATCH
    }

    pub(super) fn start_lease(&mut self, now: Instant) {
        if !self.may_lease(now) {
            return;
        }
        if now - self.lease_id.1 > LEASE_ID_LIFE {
            self.lease_id = (Uuid::now_v7(), now);
        }
        self.being_leased = self.scheduler.next_leases();
        if !self.being_leased.is_empty() {
            self.lease.begin();
            self.fetches.spawn(jobs::lease(
                Arc::clone(&self.plan),
                &self.being_leased,
                self.lease_id.0,
            ));
        }
    }

    pub(super) fn start_record(&mut self, now: Instant) {
        if self.retry_locked <= now {
            self.unrecorded.append(&mut self.locked);
        }
        if !self.unrecorded.is_empty() && self.record.is_ready(now) {
            let batch = self.unrecorded.drain(..self.unrecorded.len().min(MAX_BATCH)).collect();
            self.record.begin();
            self.writes.spawn(jobs::record(Arc::clone(&self.plan), batch));
        }
    }
}
