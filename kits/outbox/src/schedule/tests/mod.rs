//! Drives the scheduler against a table in memory, with messages that hang, fail and are large.

mod fairness;
mod reading;
mod waiting;

use std::collections::{BTreeMap, HashMap};

use super::*;

const TICK: Duration = Duration::from_millis(10);
const SECOND: Duration = Duration::from_secs(1);
const TOPICS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Handler {
    Quick,
    Hangs,
    Fails,
}

/// Some messages of one lane.
#[derive(Clone, Debug)]
struct Burst {
    topic: usize,
    tenant: u32,
    count: usize,
    bytes: usize,
    handler: Handler,
    standing: Standing,
    /// They are due at the same instant as the burst before.
    ties: bool,
}

fn burst(topic: usize, tenant: u32, count: usize, handler: Handler) -> Burst {
    Burst { topic, tenant, count, bytes: 10, handler, standing: Standing::Untried, ties: false }
}

struct World {
    scheduler: Scheduler<Burst>,
    /// The free rows, by due time and id.
    table: BTreeMap<(i64, Uuid), Burst>,
    due_at: HashMap<Uuid, i64>,
    running: Vec<(Ticket, Burst)>,
    starts: Vec<(Duration, Uuid, Burst)>,
    rows_read: usize,
    now: Duration,
}

impl World {
    fn new(slots: Slots, adjust: impl Fn(&mut Rules)) -> Self {
        let mut slots = vec![slots, Slots::unlimited()];
        (0..TOPICS).for_each(|topic| slots[0].share_with(topic));
        (0..TOPICS).for_each(|topic| slots[1].share_with(topic));
        let mut rules = Rules {
            slots: [0, 1],
            lane_concurrency: usize::MAX,
            rate: None,
            longest_wait: Some(4 * TICK),
            gentle_pause: Some(SECOND),
            tick: TICK,
        };
        adjust(&mut rules);
        Self {
            scheduler: Scheduler::new(vec![rules; TOPICS], slots),
            table: BTreeMap::new(),
            due_at: HashMap::new(),
            running: Vec::new(),
            starts: Vec::new(),
            rows_read: 0,
            now: Duration::ZERO,
        }
    }

    fn flexible() -> Self {
        Self::new(Slots::flexible(16, TICK), |_| {})
    }

    fn add(&mut self, burst: &Burst) {
        for _ in 0..burst.count {
            let id = Uuid::from_u128(self.due_at.len() as u128);
            let last = self.table.last_key_value().map_or(0, |(&(due_at, _), _)| due_at);
            let due_at = if burst.ties { last } else { self.due_at.len() as i64 };
            self.due_at.insert(id, due_at);
            self.table.insert((due_at, id), burst.clone());
        }
        self.scheduler.wake();
    }

    fn look(&mut self) {
        for (topic, look) in self.scheduler.next_looks() {
            let rows = self.table.range((look.from, Uuid::nil())..);
            let rows = rows.filter(|(_, row)| row.topic == topic).map(|(&(due_at, id), row)| Due {
                message: Candidate { id, bytes: row.bytes, standing: row.standing },
                lane: LaneKey { partition: row.tenant.to_string(), group: None },
                due_at,
            });
            let rows = Vec::from_iter(
                rows.filter(|row| !look.except.contains(&row.lane)).take(look.limit),
            );
            self.rows_read += rows.len();
            self.scheduler.found(topic, &look, Page { rows, read_at: self.due_at.len() as i64 });
        }
    }

    /// One tick: a few looks, a lease, the starts, and the ends of those that do not hang.
    fn step(&mut self) {
        self.now += TICK;
        self.scheduler.set_time(self.now);
        (0..4).for_each(|_| self.look());
        for ticket in self.scheduler.next_leases() {
            let id = ticket.message.id;
            let row = self.table.remove(&(self.due_at[&id], id));
            assert!(row.is_some(), "a message was leased twice");
            self.scheduler.leased(ticket, row);
        }
        self.start();
    }

    fn start(&mut self) {
        while let Some((ticket, row)) = self.scheduler.next_start() {
            self.starts.push((self.now, ticket.message.id, row.clone()));
            self.running.push((ticket, row));
        }
    }

    fn finish(&mut self, hanging_too: bool) {
        let ends = |(_, row): &mut (Ticket, Burst)| hanging_too || row.handler != Handler::Hangs;
        for (ticket, row) in self.running.extract_if(.., ends) {
            let lane_works = Some(row.handler != Handler::Fails);
            self.scheduler.ended(&ticket, Ending { lane_works, lane_waits: Duration::ZERO });
            self.scheduler.recorded(ticket.message.id);
        }
    }

    fn run(&mut self, ticks: usize) {
        for _ in 0..ticks {
            self.step();
            self.finish(false);
        }
    }

    fn started(&self, tenant: u32) -> usize {
        self.starts.iter().filter(|(_, _, row)| row.tenant == tenant).count()
    }
}
