//! Every message starts, and none waits for another lane's.

use proptest::prelude::*;

use super::*;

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
fn topics_take_turns_for_one_slot() {
    let mut world = World::new(Slots::hard(1), |_| {});
    (0..TOPICS).for_each(|topic| world.add(&burst(topic, 0, 3, Handler::Quick)));
    world.run(9);
    let topics = Vec::from_iter(world.starts.iter().map(|(_, _, row)| row.topic));
    assert_eq!(topics, [0, 1, 2, 0, 1, 2, 0, 1, 2]);
}

#[test]
fn topics_and_lanes_take_turns_to_start_what_is_leased() {
    let mut world = World::flexible();
    for (topic, tenant) in [(0, 0), (0, 1), (1, 2), (2, 3)] {
        world.add(&burst(topic, tenant, 3, Handler::Quick));
    }
    world.run(1);
    let tenants = Vec::from_iter(world.starts.iter().map(|(_, _, row)| row.tenant));
    assert_eq!(tenants, [0, 2, 3, 1, 2, 3, 0, 2, 3, 1, 0, 1]);
}

#[test]
fn a_new_tenant_does_not_wait_for_a_round_of_the_backlogs() {
    let mut world = World::new(Slots::hard(1), |rules| rules.longest_wait = None);
    (0..40).for_each(|tenant| world.add(&burst(0, tenant, 4, Handler::Quick)));
    world.run(90);
    world.add(&burst(0, 99, 1, Handler::Quick));
    world.run(3);
    assert_eq!(world.started(99), 1);
}

#[test]
fn a_second_topic_that_hangs_gets_half_of_the_flexible_total() {
    let mut world = World::flexible();
    for topic in [0, 1] {
        world.add(&burst(topic, topic as u32, 100, Handler::Hangs));
        world.run(50);
    }
    assert_eq!((world.started(0), world.started(1)), (16, 8));
}

#[test]
fn only_a_quick_lane_is_leased_ahead() {
    let mut world = World::flexible();
    world.add(&burst(0, 1, 100, Handler::Hangs));
    world.add(&burst(0, 2, 3000, Handler::Quick));
    world.run(40);
    let waiting = world.scheduler.take_unstarted(true);
    let of = |tenant| waiting.iter().filter(|(_, row)| row.tenant == tenant).count();
    assert!(of(1) <= 1 && of(2) > 16, "{} and {}", of(1), of(2));
}

#[test]
fn a_slow_topic_beside_a_quick_one_holds_few_leases() {
    let mut world = World::new(Slots::hard(32), |_| {});
    world.add(&burst(0, 0, 3000, Handler::Quick));
    world.run(10);
    (1..60).for_each(|tenant| world.add(&burst(1, tenant, 2, Handler::Hangs)));
    for _ in 0..10 {
        world.run(1);
        assert!(world.scheduler.queues[1].load.waiting <= 16);
    }
    assert_eq!(world.scheduler.queues[1].load.waiting, 16);
}

#[test]
fn one_lease_is_bounded_in_messages_and_in_bytes() {
    for (bytes, most) in [(1, BATCH), (SMALL_BYTES, BATCH_BYTES / SMALL_BYTES)] {
        let mut scheduler = World::new(Slots::unlimited(), |_| {}).scheduler;
        let lane = scheduler.queues[0].lane(LaneKey { partition: String::new(), group: None });
        for id in (0..3000).map(Uuid::from_u128) {
            scheduler.queues[0].push(lane, Candidate { id, bytes, standing: Standing::Untried });
        }
        assert_eq!(scheduler.next_leases().len(), most);
    }
}
