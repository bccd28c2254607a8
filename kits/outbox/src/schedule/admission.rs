use std::time::Duration;

use super::{
    queue::{Queue, Rules},
    slots::{Demand, Slots, Stage},
};

/// Asks both of a topic's slots whether one of its lanes may have one more.
pub(super) struct Admission<'a> {
    slots: [(&'a Slots, Demand); 2],
}

impl<'a> Admission<'a> {
    pub(super) fn of<M>(
        queue: &Queue<M>,
        slots: &'a [Slots],
        stage: Stage,
        busy_topics: [usize; 2],
        now: Duration,
    ) -> Self {
        let (of_topic, lanes) = (queue.load.at(stage), queue.lane_count());
        let demand = |busy_topics| Demand { stage, now, busy_topics, of_topic, lanes };
        Self { slots: [0, 1].map(|n| (&slots[queue.rules.slots[n]], demand(busy_topics[n]))) }
    }

    pub(super) fn admits(&self, of_lane: usize) -> bool {
        self.slots.iter().all(|(slots, demand)| slots.admit(demand, of_lane))
    }

    pub(super) fn admits_lane(&self, of_lane: usize, rules: &Rules) -> bool {
        of_lane < rules.lane_concurrency && self.admits(of_lane)
    }
}
