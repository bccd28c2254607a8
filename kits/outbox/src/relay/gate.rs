//! Each schema has a scheduler, which keeps the relay's limits for that schema alone. A delivery then
//! passes this gate, which keeps them for all schemas together. Topics take turns at it, and within
//! a topic deliveries go in order of arrival.

use std::time::Duration;

use tokio::{
    sync::{Mutex, Semaphore, SemaphorePermit, watch},
    time::{Instant, sleep, sleep_until},
};

use crate::schedule::{MEMORY_LIMIT, Rate, Rules, SMALL_BYTES, Slots};

pub(super) struct Gate {
    /// For each of the scheduler's sets of slots that has a limit.
    slots: Vec<Option<Semaphore>>,
    topics: Vec<TopicGate>,
    large_payload_bytes: Semaphore,
    started: Instant,
    is_closed: watch::Sender<bool>,
}

struct TopicGate {
    slots: [usize; 2],
    /// Only the holder of this lock waits for the slots, so one topic cannot fill their queue.
    turn: Mutex<Option<Rate>>,
}

impl Gate {
    pub(super) fn new(rules: Vec<Rules>, slots: &[Slots]) -> Self {
        let topic = |rules: Rules| TopicGate { slots: rules.slots, turn: Mutex::new(rules.rate) };
        Self {
            slots: slots.iter().map(|slots| slots.most().map(Semaphore::new)).collect(),
            topics: rules.into_iter().map(topic).collect(),
            large_payload_bytes: Semaphore::new(MEMORY_LIMIT),
            started: Instant::now(),
            is_closed: watch::Sender::new(false),
        }
    }

    /// Turns away those who wait, and all who come later.
    pub(super) fn close(&self) {
        self.is_closed.send_replace(true);
    }

    /// Waits until a delivery may start, for at most `patience`. The delivery counts against the limits
    /// until the permits are dropped.
    pub(super) async fn pass(
        &self,
        topic: usize,
        bytes: usize,
        patience: Duration,
    ) -> Option<Vec<SemaphorePermit<'_>>> {
        let mut is_closed = self.is_closed.subscribe();
        tokio::select! {
            biased;
            _ = is_closed.wait_for(|&is_closed| is_closed) => None,
            permits = self.wait(&self.topics[topic], bytes) => Some(permits),
            () = sleep(patience) => None,
        }
    }

    async fn wait(&self, topic: &TopicGate, bytes: usize) -> Vec<SemaphorePermit<'_>> {
        let mut permits = Vec::new();
        // Before the turn, so that the topic's small messages can go past a large one.
        if bytes > SMALL_BYTES {
            permits.extend(
                self.large_payload_bytes.acquire_many(bytes.min(MEMORY_LIMIT) as u32).await,
            );
        }
        // The rate is waited for first and spent last, so that no slot is held idle meanwhile.
        let mut rate = topic.turn.lock().await;
        if let Some(rate) = rate.as_mut() {
            self.until_there_is_room(rate).await;
        }
        for index in topic.slots {
            if let Some(slots) = &self.slots[index] {
                permits.extend(slots.acquire().await);
            }
        }
        if let Some(rate) = rate.as_mut() {
            rate.start(self.started.elapsed());
        }
        permits
    }

    async fn until_there_is_room(&self, rate: &mut Rate) {
        while rate.room(self.started.elapsed()) == 0 {
            match rate.next_room().and_then(|after| self.started.checked_add(after)) {
                Some(at) => sleep_until(at).await,
                None => std::future::pending().await,
            }
        }
    }
}
