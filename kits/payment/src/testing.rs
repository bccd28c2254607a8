//! A gateway for your own tests.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use onetime::{
    BoxError,
    external::{Call, Recovery, Reply},
};
use uuid::Uuid;

use crate::{Gateway, Settlement, Terms};

/// A gateway in memory that deduplicates on the claim id, as a real one must. It captures
/// every charge unless told otherwise, and its clones share their state.
#[derive(Clone, Debug, Default)]
pub struct TestGateway(Arc<Mutex<State>>);

/// How a [`TestGateway`] treats one call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Script {
    /// Declines with this code.
    Decline(&'static str),
    /// Stays pending until [`TestGateway::capture_pending`].
    Pend,
    /// Fails without charging.
    LoseRequest,
    /// Charges, and then fails.
    LoseAnswer,
}

#[derive(Debug, Default)]
struct State {
    script: VecDeque<Script>,
    charges: HashMap<Uuid, Reply<Settlement>>,
    calls: Vec<Uuid>,
}

impl TestGateway {
    /// A gateway that has seen nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Queues the treatment of a coming call.
    pub fn then(&self, step: Script) {
        self.state().script.push_back(step);
    }

    /// Captures every pending charge.
    pub fn capture_pending(&self) {
        for (id, reply) in &mut self.state().charges {
            if matches!(reply, Reply::Pending(_)) {
                *reply = captured(*id);
            }
        }
    }

    /// The idempotency key of each call to charge, in order.
    pub fn calls(&self) -> Vec<Uuid> {
        self.state().calls.clone()
    }

    /// How many times money was taken.
    pub fn captures(&self) -> usize {
        self.state().charges.iter().filter(|&(&id, reply)| *reply == captured(id)).count()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn captured(id: Uuid) -> Reply<Settlement> {
    Reply::Settled(Settlement::Captured(format!("test_{id}")))
}

impl Gateway for TestGateway {
    async fn charge(&self, call: &Call<Terms>) -> Result<Reply<Settlement>, BoxError> {
        let (mut state, id) = (self.state(), call.claim_id());
        state.calls.push(id);
        let step = state.script.pop_front();
        let reply = match step {
            Some(Script::LoseRequest) => return Err("the request was lost".into()),
            Some(Script::Decline(code)) => Reply::Settled(Settlement::Declined(code.into())),
            Some(Script::Pend) => Reply::Pending(format!("test_{id}")),
            Some(Script::LoseAnswer) | None => captured(id),
        };
        let reply = state.charges.entry(id).or_insert(reply).clone();
        if step == Some(Script::LoseAnswer) { Err("the answer was lost".into()) } else { Ok(reply) }
    }

    async fn recover(&self, call: &Call<Terms>) -> Result<Recovery<Settlement>, BoxError> {
        Ok(self
            .state()
            .charges
            .get(&call.claim_id())
            .cloned()
            .map_or(Recovery::Absent, Recovery::Found))
    }
}
