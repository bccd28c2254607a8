//! How many handlers may run at once, and who gets the last few places.

use std::time::Duration;

use super::recent::Recent;

/// Where a flexible total stops growing. Each delivery may hold a socket, and many systems give a
/// process 1,024 of those.
const MOST_WHEN_FLEXIBLE: usize = 512;

/// Messages that are leased, or being leased, and not yet finished.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    pub waiting: usize,
    pub running: usize,
}

/// Whether to lease is decided as whether to start is, with the waiting counted as running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Lease,
    Start,
}

impl Load {
    pub(super) fn at(self, stage: Stage) -> usize {
        match stage {
            Stage::Lease => self.running + self.waiting,
            Stage::Start => self.running,
        }
    }
}

/// The state of a topic that asks for a slot.
pub(super) struct Demand {
    pub stage: Stage,
    pub now: Duration,
    pub busy_topics: usize,
    /// How many slots the topic has already.
    pub of_topic: usize,
    pub lanes: usize,
}

/// A limit on the handlers of some topics.
#[derive(Debug)]
pub(crate) struct Slots {
    limit: usize,
    /// The handlers that started just now. Only a flexible total tells them from slow ones.
    just_started: Option<Recent>,
    pub(super) topics: Vec<usize>,
    pub(super) load: Load,
}

impl Slots {
    /// Never exceeded. Part of it is kept for topics and lanes that have nothing running.
    pub(crate) fn hard(limit: usize) -> Self {
        Self { limit, just_started: None, topics: Vec::new(), load: Load::default() }
    }

    /// The most that ever run at once, unless there is no limit.
    pub(crate) fn most(&self) -> Option<usize> {
        match self.just_started {
            Some(_) => Some(MOST_WHEN_FLEXIBLE),
            None => Some(self.limit).filter(|&limit| limit != usize::MAX),
        }
    }

    /// Exceeded only for a lane that has less than its share, and only by as many handlers as have
    /// run for one or two ticks. A handler cannot be interrupted, so this is how others get past it.
    pub(crate) fn flexible(limit: usize, tick: Duration) -> Self {
        Self { just_started: Some(Recent::new(tick)), ..Self::hard(limit) }
    }

    pub(crate) fn unlimited() -> Self {
        Self::hard(usize::MAX)
    }

    pub(crate) fn share_with(&mut self, topic: usize) {
        self.topics.push(topic);
    }

    /// `of_lane` is how many slots the lane has already.
    pub(super) fn admit(&self, demand: &Demand, of_lane: usize) -> bool {
        let used = self.load.at(demand.stage);
        let Some(just_started) = &self.just_started else {
            return used + self.kept_for_others(demand, of_lane) < self.limit;
        };
        let slow = self.load.running - just_started.count(demand.now);
        let share = self.limit / demand.busy_topics.max(1) / demand.lanes.max(1);
        let may_grow = used < MOST_WHEN_FLEXIBLE || demand.of_topic == 0;
        used < self.limit || (of_lane < share.max(1) && used - slow < self.limit && may_grow)
    }

    fn kept_for_others(&self, demand: &Demand, of_lane: usize) -> usize {
        if demand.of_topic == 0 {
            return 0;
        }
        let idle_topics = self.topics.len() - demand.busy_topics;
        let for_lanes = if of_lane == 0 { 0 } else { self.limit / 4 };
        idle_topics.min((self.limit / 4).max(1)) + for_lanes
    }

    pub(super) fn start(&mut self, now: Duration) {
        self.load.waiting -= 1;
        self.load.running += 1;
        self.just_started.iter_mut().for_each(|recent| recent.add(now));
    }

    pub(super) fn end(&mut self, started: Duration) {
        self.load.running -= 1;
        self.just_started.iter_mut().for_each(|recent| recent.remove(started));
    }
}
