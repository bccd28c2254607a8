//! One topic's lanes, which take turns.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use slab::Slab;

use super::{
    Ticket,
    lane::{Candidate, Ending, Lane, LaneKey, PACE_TICK, Ready},
    rate::Rate,
    recent::Recent,
    search::Search,
    slots::{Load, Stage},
};

/// A topic that finishes fewer than this in a tick or two gains nothing by leasing ahead.
const LEAST_PACE: usize = 16;
const MOST_AHEAD: usize = 4096;

/// How long a lane with no messages is remembered as failing.
const GRUDGE: Duration = Duration::from_secs(60);

/// One topic's limits.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    /// Its own slots and the relay's, by index. It needs one of each.
    pub slots: [usize; 2],
    pub lane_concurrency: usize,
    pub rate: Option<Rate>,
    /// How long a leased message may wait for a slot. `None` forbids leasing ahead.
    pub longest_wait: Option<Duration>,
    /// The pause between the tries of a failing lane. `None` also ignores a handler's request to wait.
    pub gentle_pause: Option<Duration>,
    /// How soon slow handlers and waiting lanes are looked at again.
    pub tick: Duration,
}

pub(super) struct Queue<M> {
    pub rules: Rules,
    pub paused: bool,
    pub load: Load,
    pub search: Search,
    pub lanes: Slab<Lane<M>>,
    pub by_key: HashMap<LaneKey, usize>,
    /// How many the lanes have together.
    pub candidates: usize,
    /// The lanes with candidates: those that have not had a turn yet, and the rest. The two take
    /// turns, so a tenant's first message does not wait for thousands of others' backlogs.
    to_lease: [VecDeque<usize>; 2],
    serves_newcomers: bool,
    /// The lanes with leased messages.
    to_start: VecDeque<usize>,
    pace: Recent,
    last_staleness_check: Duration,
}

const NEWCOMERS: usize = 0;
const REGULARS: usize = 1;

impl<M> Queue<M> {
    pub(super) fn new(rules: Rules) -> Self {
        Self {
            rules,
            paused: false,
            load: Load::default(),
            search: Search::default(),
            lanes: Slab::new(),
            by_key: HashMap::new(),
            candidates: 0,
            to_lease: Default::default(),
            serves_newcomers: true,
            to_start: VecDeque::new(),
            pace: Recent::new(PACE_TICK),
            last_staleness_check: Duration::ZERO,
        }
    }

    pub(super) fn lane(&mut self, key: LaneKey) -> usize {
        let new = |key: &LaneKey| self.lanes.insert(Lane::new(key.clone()));
        *self.by_key.entry(key).or_insert_with_key(new)
    }

    pub(super) fn has_lanes(&self) -> bool {
        !self.lanes.is_empty()
    }

    pub(super) fn lane_count(&self) -> usize {
        self.lanes.len()
    }

    pub(super) fn has_ready(&self) -> bool {
        !self.to_start.is_empty()
    }

    pub(super) fn push(&mut self, lane: usize, message: Candidate) {
        if self.lanes[lane].candidates() == 0 {
            self.to_lease[NEWCOMERS].push_back(lane);
        }
        self.lanes[lane].push(message);
        self.candidates += 1;
    }

    pub(super) fn is_open(&mut self, stage: Stage, now: Duration) -> bool {
        let promised = self.load.at(stage) - self.load.running;
        !self.paused && self.rules.rate.as_mut().is_none_or(|rate| rate.room(now) > promised)
    }

    pub(super) fn is_brisk(&self, now: Duration) -> bool {
        self.rules.longest_wait.is_some() && self.pace.count(now) >= LEAST_PACE
    }

    pub(super) fn may_lease_ahead(&self, now: Duration) -> bool {
        self.is_brisk(now) && self.load.waiting < self.pace.count(now).min(MOST_AHEAD)
    }

    pub(super) fn has_few_waiting(&self) -> bool {
        self.load.waiting < LEAST_PACE
    }

    /// Takes a candidate from the first lane for which `choose` names one.
    pub(super) fn pick_to_lease(
        &mut self,
        mut choose: impl FnMut(&Lane<M>, &Rules) -> Option<Candidate>,
    ) -> Option<(usize, Candidate)> {
        let order =
            if self.serves_newcomers { [NEWCOMERS, REGULARS] } else { [REGULARS, NEWCOMERS] };
        let (lane, message) = order.into_iter().find_map(|ring| {
            let chosen =
                take_turn(&mut self.to_lease[ring], |lane| choose(&self.lanes[lane], &self.rules))?;
            self.serves_newcomers = ring == REGULARS;
            Some(chosen)
        })?;
        self.lanes[lane].remove(&message);
        self.candidates -= 1;
        if self.lanes[lane].candidates() > 0 {
            self.to_lease[REGULARS].push_back(lane);
        }
        Some((lane, message))
    }

    pub(super) fn hold(&mut self, lane: usize, bytes: usize) {
        self.load.waiting += 1;
        self.lanes[lane].load.waiting += 1;
        self.lanes[lane].bytes += bytes;
    }

    pub(super) fn make_ready(&mut self, ticket: Ticket, message: M, now: Duration) {
        let ready = &mut self.lanes[ticket.lane].ready;
        if ready.is_empty() {
            self.to_start.push_back(ticket.lane);
        }
        ready.push_back(Ready { ticket, message, leased_at: now });
    }

    pub(super) fn pick_to_start(
        &mut self,
        now: Duration,
        may_start: impl Fn(&Lane<M>, &Rules) -> bool,
    ) -> Option<(Ticket, M)> {
        let may_start = |lane: usize| may_start(&self.lanes[lane], &self.rules).then_some(());
        let (index, ()) = take_turn(&mut self.to_start, may_start)?;
        let lane = &mut self.lanes[index];
        let Ready { ticket, message, .. } = lane.ready.pop_front()?;
        match lane.ready.is_empty() {
            true => lane.ready.shrink_to_fit(),
            false => self.to_start.push_back(index),
        }
        lane.start(self.rules.gentle_pause, now);
        self.load.waiting -= 1;
        self.load.running += 1;
        self.rules.rate.iter_mut().for_each(|rate| rate.start(now));
        Some((ticket, message))
    }

    pub(super) fn end(&mut self, ticket: &Ticket, ending: Ending, now: Duration) {
        let lane = &mut self.lanes[ticket.lane];
        self.load.running -= 1;
        self.pace.add(now);
        lane.load.running -= 1;
        lane.bytes -= ticket.message.bytes;
        lane.pace.add(now);
        lane.last_ended = now;
        if self.rules.gentle_pause.is_some() {
            lane.end(ending, now);
        }
        self.forget_if_done(ticket.lane, now);
    }

    /// The leased messages that have waited too long by `now`.
    pub(super) fn take_stale(&mut self, now: Duration) -> Vec<(Ticket, M)> {
        // This visits every lane that has a leased message, so it is not done at every step.
        if now < self.last_staleness_check + self.rules.tick {
            return Vec::new();
        }
        if now < Duration::MAX {
            self.last_staleness_check = now;
        }
        // What was not leased ahead waits only for its turn among the lanes.
        let longest = self.rules.longest_wait.unwrap_or(4 * self.rules.tick);
        let mut stale = Vec::new();
        self.to_start.retain(|&lane| {
            let ready = &mut self.lanes[lane].ready;
            let count = ready.partition_point(|ready| now - ready.leased_at > longest);
            stale.extend(ready.drain(..count).map(|ready| (ready.ticket, ready.message)));
            if ready.is_empty() {
                ready.shrink_to_fit();
            }
            !ready.is_empty()
        });
        stale
    }

    pub(super) fn release_unstarted(&mut self, ticket: &Ticket, now: Duration) {
        self.load.waiting -= 1;
        self.lanes[ticket.lane].load.waiting -= 1;
        self.lanes[ticket.lane].bytes -= ticket.message.bytes;
        self.forget_if_done(ticket.lane, now);
    }

    pub(super) fn forget_if_done(&mut self, index: usize, now: Duration) {
        let lane = &self.lanes[index];
        let is_remembered = lane.has_failed() && now - lane.last_ended < GRUDGE;
        let is_crowded = self.lanes.len() > super::search::MOST_LANES / 2;
        if lane.is_empty() && (is_crowded || !(is_remembered || lane.is_waiting(now))) {
            self.by_key.remove(&self.lanes.remove(index).key);
        }
    }

    pub(super) fn tidy(&mut self, now: Duration) {
        for index in Vec::from_iter(self.lanes.iter().map(|(index, _)| index)) {
            self.forget_if_done(index, now);
        }
    }

    pub(super) fn next_change(&self, now: Duration) -> Option<Duration> {
        let has_work = self.candidates > 0 && !self.paused || self.has_ready();
        let rate = self.rules.rate.as_ref().and_then(Rate::next_room).filter(|_| has_work);
        let look = self.search.next_allowed(now).filter(|_| !self.paused);
        let times = [has_work.then(|| now + self.rules.tick), rate, look];
        times.into_iter().flatten().filter(|&at| at > now).min()
    }

    pub(super) fn is_settled(&self) -> bool {
        let has_read_all = || self.lanes.iter().all(|(_, lane)| lane.unread_from.is_none());
        self.load.at(Stage::Lease) == 0
            && (self.paused || self.candidates == 0 && self.search.is_done() && has_read_all())
    }
}

/// Removes the first lane that `choose` accepts. Those before it go to the back.
fn take_turn<T>(
    ring: &mut VecDeque<usize>,
    mut choose: impl FnMut(usize) -> Option<T>,
) -> Option<(usize, T)> {
    let (place, chosen) =
        ring.iter().enumerate().find_map(|(place, &lane)| Some((place, choose(lane)?)))?;
    ring.rotate_left(place);
    Some((ring.pop_front()?, chosen))
}
