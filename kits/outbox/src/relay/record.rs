//! Writes a batch of results in a few statements.

use std::collections::{HashMap, HashSet};

use onetime::Error;
use uuid::Uuid;

use super::plan::Plan;
use crate::{
    delivery::Lease,
    store::results::{Change, Next, SETBACKS_PER_STATEMENT, Setback},
};

/// How an attempt went. It is kept until the database has it, so that an outage causes no redelivery.
pub(super) struct Report {
    pub topic: usize,
    pub lease: Lease,
    /// `None` for a success.
    pub setback: Option<Setback>,
    /// For the log: the outcome's label, and what may be said of its cause.
    pub failure: Option<(&'static str, Option<String>)>,
}

impl Report {
    /// For a message that was leased, or may have been, and never started.
    pub(super) fn unstarted(topic: usize, lease: Lease) -> Self {
        let setback = Some(Setback { next: Next::Unspent, pause_ms: 0, reason: None });
        Self { topic, lease, setback, failure: None }
    }
}

#[derive(Default)]
pub(super) struct Recorded {
    pub delivered: u64,
    /// Someone has locked these rows, so their results must be written later.
    pub locked: HashSet<Uuid>,
}

/// It can be repeated: a recorded result no longer matches its lease.
pub(super) async fn record(plan: &Plan, reports: &[Report]) -> Result<Recorded, Error> {
    let mut successes: HashMap<_, Vec<Uuid>> = HashMap::new();
    let mut setbacks: HashMap<_, Vec<_>> = HashMap::new();
    for Report { lease, setback, .. } in reports {
        let Lease { message_id, lease_id, ordered, .. } = *lease;
        match setback {
            None => successes.entry((lease_id, ordered)).or_default().push(message_id),
            Some(setback) => {
                setbacks.entry((lease_id, setback.next)).or_default().push((message_id, setback))
            }
        }
    }
    let mut recorded = Recorded::default();
    for ((lease_id, ordered), ids) in successes {
        let change = plan.outbox.completion(lease_id, ids, ordered);
        recorded.delivered += apply(plan, &change, &mut recorded.locked).await?;
    }
    for ((lease_id, next), setbacks) in setbacks {
        for chunk in setbacks.chunks(SETBACKS_PER_STATEMENT) {
            apply(plan, &Change::set_back(lease_id, next, chunk), &mut recorded.locked).await?;
        }
    }
    Ok(recorded)
}

async fn apply(plan: &Plan, change: &Change, locked: &mut HashSet<Uuid>) -> Result<u64, Error> {
    let (pool, table) = (&plan.pool, &plan.outbox.table);
    let changed = change.apply_unless_locked(pool, table).await?;
    if changed < change.ids.len() as u64 {
        locked.extend(change.still_leased(pool, table, "").await?);
    }
    Ok(changed)
}

/// One line for each dead letter, and one for each kind of failure in the batch.
pub(super) fn log(plan: &Plan, reports: &[Report]) {
    let mut failures = HashMap::new();
    for Report { topic, lease, setback, failure } in reports {
        let (topic, message_id) = (&plan.routes[*topic].topic, lease.message_id);
        if let Some(failure) = failure {
            failures.entry((topic, failure)).or_insert((message_id, 0)).1 += 1;
        }
        if setback.as_ref().is_some_and(|setback| setback.next == Next::Dead) {
            tracing::error!(topic, %message_id, "a message is dead");
        }
    }
    for ((topic, (outcome, cause)), (message_id, count)) in failures {
        tracing::warn!(topic, %message_id, count, outcome, cause, "a delivery failed");
    }
}
