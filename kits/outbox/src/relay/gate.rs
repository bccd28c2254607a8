//! Each schema has a scheduler, which keeps the relay's limits for that schema alone. A delivery then
//! passes this gate, which keeps them for all schemas together, in order of arrival.

use tokio::{
    sync::{Mutex, Semaphore, SemaphorePermit},
    time::{Instant, sleep_until},
};

use crate::schedule::{MEMORY_LIMIT, Rate, Rules, SMALL_BYTES, Slots};

pub(super) struct Gate {
    /// For each of the scheduler's sets of slots that has a hard limit.
    slots: Vec<Option<Semaphore>>,
    topics: Vec<TopicGate>,
    large_payload_bytes: Semaphore,
    started: Instant,
}

struct TopicGate {
    slots: [usize; 2],
    rate: Option<Mutex<Rate>>,
}

impl Gate {
    pub(super) fn new(rules: Vec<Rules>, slots: &[Slots]) -> Self {
        let topic =
            |rules: Rules| TopicGate { slots: rules.slots, rate: rules.rate.map(Mutex::new) };
        Self {
            slots: slots.iter().map(|slots| slots.hard_limit().map(Semaphore::new)).collect(),
            topics: rules.into_iter().map(topic).collect(),
            large_payload_bytes: Semaphore::new(MEMORY_LIMIT),
            started: Instant::now(),
        }
    }

    /// Waits until a delivery may start. It counts against the limits until the permits are dropped.
    pub(super) async fn pass(&self, topic: usize, bytes: usize) -> Vec<SemaphorePermit<'_>> {
        let TopicGate { slots, rate } = &self.topics[topic];
        // The rate is waited for first and spent last, so that no slot is held idle meanwhile.
        let mut rate = match rate {
            Some(rate) => Some(rate.lock().await),
            None => None,
        };
        if let Some(rate) = &mut rate {
            while rate.room(self.started.elapsed()) == 0 {
                match rate.next_room().and_then(|after| self.started.checked_add(after)) {
                    Some(at) => sleep_until(at).await,
                    None => std::future::pending().await,
                }
            }
        }
        let mut permits = Vec::new();
        if bytes > SMALL_BYTES {
            permits.extend(
                self.large_payload_bytes.acquire_many(bytes.min(MEMORY_LIMIT) as u32).await,
            );
        }
        for &index in slots {
            if let Some(slots) = &self.slots[index] {
                permits.extend(slots.acquire().await);
            }
        }
        if let Some(rate) = &mut rate {
            rate.start(self.started.elapsed());
        }
        permits
    }
}
