use onetime::Partition;
use sea_orm::Value;
use uuid::Uuid;

use crate::{State, message::id_range};

/// A message that was made over five minutes from now was made while the database's clock was ahead.
pub(crate) const RETRYABLE: &str = "(state = 'dead' OR state = 'pending' AND lease_id IS NULL \
    AND (attempts > 0 OR created_at > {now} + 300000))";
pub(crate) const DISCARDABLE: &str =
    "finished_at IS NULL AND (lease_id IS NULL OR lease_until <= {now})";

/// The finished head of a line has no expiry until it has passed its place on.
pub(crate) const RESENDABLE: &str = "state = 'delivered' AND expires_at IS NOT NULL";

/// Selects messages. Each call narrows it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Filter {
    pub(crate) condition: String,
    pub(crate) values: Vec<Value>,
}

impl Filter {
    /// Every message.
    pub fn all() -> Self {
        Self { condition: "1 = 1".into(), values: Vec::new() }
    }

    /// Only the one with this id.
    pub fn id(self, id: Uuid) -> Self {
        self.and("id = ?", [id.into()])
    }

    /// Only those with a later id, for paging.
    pub fn after(self, id: Uuid) -> Self {
        self.and("id > ?", [id.into()])
    }

    /// Only those that this claim sent.
    pub fn claim(self, claim_id: Uuid) -> Self {
        let [first, last] = id_range(claim_id);
        self.and("id BETWEEN ? AND ? AND claim_id = ?", [first, last, claim_id].map(Into::into))
    }

    /// Only those in this state.
    pub fn state(self, state: State) -> Self {
        // A literal, so that the partial indexes apply.
        self.and(&format!("state = '{}'", state.as_str()), [])
    }

    /// Only those of this topic.
    pub fn topic(self, topic: &str) -> Self {
        self.and("topic = ?", [topic.into()])
    }

    /// Only those of this partition.
    pub fn partition(self, partition: &Partition) -> Self {
        self.and("partition_name = ?", [partition.as_str().into()])
    }

    /// Only those that [`retry`](crate::Outbox::retry) acts on: dead, backing off, or dated in the future.
    pub fn retryable(self) -> Self {
        self.and(RETRYABLE, [])
    }

    /// Only those that [`discard`](crate::Outbox::discard) acts on: unfinished, and not being delivered.
    pub fn discardable(self) -> Self {
        self.and(DISCARDABLE, [])
    }

    /// Only those that [`resend`](crate::Outbox::resend) acts on: delivered, and not yet pruned.
    pub fn resendable(self) -> Self {
        self.and(RESENDABLE, [])
    }

    pub(crate) fn and(mut self, condition: &str, values: impl IntoIterator<Item = Value>) -> Self {
        self.condition = format!("{} AND {condition}", self.condition);
        self.values.extend(values);
        self
    }
}
