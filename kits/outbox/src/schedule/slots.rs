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

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: Duration = Duration::from_millis(10);

    /// How many handlers one lane can start at `now`, if it is one of `lanes` in one of two topics.
    fn fill(slots: &mut Slots, now: Duration, of_topic: usize, lanes: usize) -> usize {
        let demand =
            |of_topic| Demand { stage: Stage::Start, now, busy_topics: 2, of_topic, lanes };
        let mut started = 0;
        while slots.admit(&demand(of_topic + started), started) {
            slots.load.waiting += 1;
            slots.start(now);
            started += 1;
        }
        started
    }

    #[test]
    fn a_hard_limit_keeps_places_for_other_lanes_and_for_idle_topics() {
        for (topics, kept_for_topics) in [(2, 0), (5, 3), (20, 4)] {
            let mut slots = Slots::hard(16);
            (0..topics).for_each(|topic| slots.share_with(topic));
            assert_eq!(fill(&mut slots, TICK, 0, 1), 12 - kept_for_topics);
            let mut newcomers =
                |of_topic| (0..20).map(|_| fill(&mut slots, TICK, of_topic, 1)).sum::<usize>();
            assert_eq!((newcomers(1), newcomers(0)), (4, kept_for_topics));
        }
    }

    #[test]
    fn a_flexible_limit_gives_a_lane_its_share_once_the_others_are_slow() {
        let mut slots = Slots::flexible(24, TICK);
        assert_eq!(fill(&mut slots, TICK, 0, 1), 24);
        assert_eq!(fill(&mut slots, 2 * TICK, 0, 3), 0);
        assert_eq!(fill(&mut slots, 3 * TICK, 0, 3), 4);
    }

    #[test]
    fn a_flexible_limit_stops_growing_except_for_an_idle_topic() {
        let mut slots = Slots::flexible(1, TICK);
        let started = (0..600).map(|n| fill(&mut slots, 2 * n * TICK, 1, 1)).sum();
        assert_eq!((started, slots.most()), (512, Some(512)));
        assert_eq!(fill(&mut slots, 2000 * TICK, 0, 1), 1);
        assert_eq!([Slots::hard(7).most(), Slots::unlimited().most()], [Some(7), None]);
    }
}
