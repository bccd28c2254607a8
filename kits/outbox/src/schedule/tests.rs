//! Drives the scheduler against a table in memory, with messages that hang, fail and are large.

use std::collections::{BTreeMap, HashMap};

use proptest::prelude::*;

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

fn bursts(handlers: &'static [Handler]) -> impl Strategy<Value = Vec<Burst>> {
    let bytes = prop_oneof![8 => Just(10), 1 => Just(5 << 20), 1 => Just(32 << 20)];
    let standing = prop_oneof![8 => Just(Standing::Untried), 1 => Just(Standing::Suspect)];
    let count = prop_oneof![6 => 1..3usize, 1 => 1..80usize];
    let handler = prop::sample::select(handlers);
    let fields = (0..TOPICS, 0..300u32, count, bytes, handler, standing, any::<bool>());
    let burst = fields.prop_map(|(topic, tenant, count, bytes, handler, standing, ties)| Burst {
        topic,
        tenant,
        count,
        bytes,
        handler,
        standing,
        ties,
    });
    prop::collection::vec(burst, 0..300)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, failure_persistence: None, ..ProptestConfig::default() })]

    /// There is no poll here, so the refills alone must find whatever a look passed over.
    #[test]
    fn every_message_starts_once_and_no_limit_is_exceeded(
        bursts in bursts(&[Handler::Quick, Handler::Hangs]),
        limit in 1..20usize,
    ) {
        let mut world = World::new(Slots::hard(limit), |rules| rules.lane_concurrency = 5);
        bursts.iter().for_each(|burst| world.add(burst));
        for tick in 0..20_000 {
            world.step();
            let running = || world.running.iter().map(|(_, row)| row);
            prop_assert!(running().count() <= limit);
            prop_assert!(running().filter(|row| row.bytes > SMALL_BYTES).map(|row| row.bytes).sum::<usize>() <= memory::LIMIT);
            let suspects = world.starts.iter().filter(|(_, _, row)| row.standing.is_suspect()).count();
 prop_assert!(running().filter(|row| row.standing.is_suspect()).count() <= 1 + suspects / 16);
            for one in running() {
                prop_assert!(running().filter(|row| (row.topic, row.tenant) == (one.topic, one.tenant)).count() <= 5);
            }
            world.finish(tick % 3 == 0);
            if world.scheduler.is_settled() && world.table.is_empty() {
                break;
            }
        }
        let started = HashSet::<_>::from_iter(world.starts.iter().map(|(_, id, _)| id));
        prop_assert_eq!((started.len(), world.starts.len()), (world.due_at.len(), world.due_at.len()));
        prop_assert!(world.scheduler.ids.is_empty() && world.scheduler.idle_topics().len() == TOPICS);
    }

    #[test]
    fn a_new_topics_message_starts_at_once_whatever_hangs(
        bursts in bursts(&[Handler::Quick, Handler::Hangs, Handler::Fails]),
        is_hard: bool,
    ) {
        let mut world = if is_hard { World::new(Slots::hard(8), |_| {}) } else { World::flexible() };
        bursts.iter().filter(|burst| burst.topic > 0).for_each(|burst| world.add(burst));
        world.run(40);
        // A relay does this at every tick.
        world.now += 5 * TICK;
        world.scheduler.set_time(world.now);
        world.scheduler.take_unstarted(false);
        world.add(&burst(0, 1000, 1, Handler::Quick));
        world.run(6);
        prop_assert_eq!(world.started(1000), 1);
    }
}

#[test]
fn a_later_backlog_shares_the_slots_with_an_earlier_one() {
    let mut world = World::flexible();
    world.add(&burst(0, 1, 5000, Handler::Quick));
    world.add(&burst(0, 2, 5000, Handler::Quick));
    world.run(100);
    assert!(world.started(2) > 600 && world.started(1) > 600, "{}", world.started(2));
}

#[test]
fn a_backlog_that_is_leased_ahead_leaves_turns_for_quiet_topics_and_large_messages() {
    for mut world in [World::flexible(), World::new(Slots::hard(16), |_| {})] {
        world.add(&burst(0, 1, 5000, Handler::Quick));
        // The slots are full whenever the relay leases, as they are with handlers that take time.
        let run = |world: &mut World| {
            for _ in 0..20 {
                world.finish(false);
                world.start();
                world.step();
            }
        };
        run(&mut world);
        world.add(&burst(1, 2, 1, Handler::Quick));
        world.add(&Burst { bytes: 1 << 20, ..burst(0, 3, 1, Handler::Quick) });
        run(&mut world);
        assert_eq!((world.started(2), world.started(3)), (1, 1));
    }
}

#[test]
fn a_backlog_is_read_about_once() {
    let mut world = World::flexible();
    (0..2000).for_each(|n| world.add(&burst(0, n % 20, 1, Handler::Quick)));
    world.run(200);
    assert_eq!(world.starts.len(), 2000);
    assert!(world.rows_read < 3 * 2000, "{}", world.rows_read);
}

#[test]
fn the_flexible_total_grows_only_for_other_lanes_and_stops() {
    let mut world = World::flexible();
    world.add(&burst(0, 0, 100, Handler::Hangs));
    world.run(50);
    assert_eq!(world.running.len(), 16);
    world.add(&burst(0, 1, 100, Handler::Hangs));
    world.run(50);
    assert_eq!(world.started(1), 8);
}

#[test]
fn a_failing_lane_gets_one_try_for_each_pause_and_recovers_on_a_success() {
    let mut world = World::flexible();
    world.add(&burst(0, 1, 30, Handler::Fails));
    world.run(1);
    assert_eq!(world.started(1), 16);
    world.run(300);
    assert_eq!(world.started(1), 19);
    world.add(&burst(0, 1, 1, Handler::Quick));
    world.add(&Burst { standing: Standing::Tried, ..burst(0, 1, 3, Handler::Fails) });
    world.run(310);
    assert!(world.starts.iter().any(|(_, _, row)| row.handler == Handler::Quick));
    assert_eq!(world.started(1), 34);
}

#[test]
fn a_rate_holds_in_every_window() {
    let mut world = World::new(Slots::hard(100), |rules| rules.rate = Some(Rate::new(7, SECOND)));
    (0..10).for_each(|tenant| world.add(&burst(0, tenant, 7, Handler::Quick)));
    world.run(950);
    assert_eq!(world.starts.len(), 70);
    assert!(world.starts.windows(8).all(|starts| starts[7].0 - starts[0].0 >= SECOND));
}

#[test]
fn what_was_leased_ahead_is_given_back_when_the_handlers_stall() {
    let mut world = World::flexible();
    world.add(&burst(0, 1, 300, Handler::Quick));
    world.add(&burst(0, 1, 300, Handler::Hangs));
    while world.running.len() < 16 {
        world.run(1);
    }
    world.run(30);
    let given_back = world.scheduler.take_unstarted(false).len();
    assert!(given_back > 0 && given_back + world.starts.len() + world.table.len() == 600);
    world.run(30);
    assert_eq!(world.scheduler.take_unstarted(true).len(), 0);
}

#[test]
fn a_hanging_suspect_holds_up_only_a_last_attempt() {
    let mut world = World::flexible();
    for (tenant, standing) in
        [Standing::Suspect, Standing::LastAttempt, Standing::Suspect].into_iter().enumerate()
    {
        world.add(&Burst { standing, ..burst(0, tenant as u32, 1, Handler::Hangs) });
    }
    world.run(150);
    assert_eq!(world.starts.len(), 1);
    world.run(1000);
    assert_eq!((world.started(1), world.started(2)), (0, 1));
}
