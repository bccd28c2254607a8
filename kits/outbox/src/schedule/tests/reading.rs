//! Which rows the scheduler asks for.

use super::*;

/// Answers the next look with no rows once `takes` has passed, and returns where it began.
fn find_nothing(scheduler: &mut Scheduler<Burst>, takes: Duration, read_at: i64) -> i64 {
    let (topic, look) = scheduler.next_looks().remove(0);
    scheduler.set_time(scheduler.time() + takes);
    scheduler.found(topic, &look, Page { rows: Vec::new(), read_at });
    look.from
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
fn a_pass_starts_where_the_last_ended_and_slow_wide_ones_use_a_tenth_of_the_time() {
    let mut scheduler = World::flexible().scheduler;
    let mut look_at = |millis: u64, takes: u64| {
        scheduler.set_time(Duration::from_millis(millis));
        scheduler.wake();
        find_nothing(&mut scheduler, Duration::from_millis(takes), millis as i64)
    };
    assert_eq!(look_at(10_000, 1000), 0);
    assert_eq!(look_at(12_000, 1000), 5000);
    assert_eq!(look_at(14_000, 1000), 12_000);
    assert_eq!(look_at(19_999, 0), 14_000);
    assert_eq!(look_at(20_000, 0), 0);
}

#[test]
fn a_backlog_that_cannot_move_is_not_read_again_or_remembered() {
    let mut world = World::flexible();
    (0..3).for_each(|tenant| world.add(&burst(0, tenant, 2000, Handler::Hangs)));
    world.run(200);
    let rows_read = world.rows_read;
    world.run(50);
    assert_eq!(world.rows_read, rows_read);
    assert!(rows_read < 600 && world.scheduler.ids.len() < 200, "{rows_read}");
    assert!(!world.scheduler.is_settled());
}

#[test]
fn many_tenants_backlogs_cost_bounded_memory() {
    let mut world = World::new(Slots::hard(1), |_| {});
    (0..200).for_each(|tenant| world.add(&burst(0, tenant, 40, Handler::Hangs)));
    world.run(400);
    let queue = &world.scheduler.queues[0];
    assert_eq!(queue.lane_count(), 80);
    assert!((1000..1100).contains(&queue.candidates), "{}", queue.candidates);
}

#[test]
fn a_batch_due_at_one_instant_hides_no_other_tenants_message() {
    let mut world = World::flexible();
    world.add(&Burst { ties: true, ..burst(0, 1, 500, Handler::Hangs) });
    world.add(&Burst { ties: true, ..burst(0, 2, 1, Handler::Quick) });
    world.add(&burst(0, 3, 1, Handler::Quick));
    world.run(4);
    assert_eq!((world.started(2), world.started(3)), (1, 1));
}

#[test]
fn a_wide_pass_that_must_wait_is_still_owed() {
    let mut scheduler = World::flexible().scheduler;
    (1..TOPICS).for_each(|topic| scheduler.set_paused(topic, true));
    for takes in [SECOND, Duration::ZERO] {
        scheduler.wake();
        assert!(!scheduler.is_settled());
        find_nothing(&mut scheduler, takes, 60_000);
    }
    assert_eq!((scheduler.is_settled(), scheduler.next_change()), (false, Some(10 * SECOND)));
    scheduler.set_paused(0, true);
    assert_eq!((scheduler.is_settled(), scheduler.next_change()), (true, None));
}

#[test]
fn a_pass_gets_past_a_page_of_tenants_who_are_due_at_one_instant() {
    let mut world = World::flexible();
    (0..20)
        .for_each(|tenant| world.add(&Burst { ties: true, ..burst(0, tenant, 1, Handler::Quick) }));
    world.add(&burst(0, 99, 1, Handler::Quick));
    (0..4).for_each(|_| world.look());
    assert!(world.scheduler.ids.contains(&Uuid::from_u128(20)));
}

#[test]
fn refills_reach_each_backlog_when_reading_is_the_bottleneck() {
    let mut world = World::new(Slots::unlimited(), |_| {});
    (0..4).for_each(|tenant| world.add(&burst(0, tenant, 1000, Handler::Quick)));
    world.run(40);
    let started = [0, 1, 2, 3].map(|tenant| world.started(tenant));
    assert!(started.iter().all(|&count| count > 150), "{started:?}");
}

#[test]
fn tenants_past_the_most_lanes_are_read_about_once_as_lanes_come_free() {
    let mut world = World::new(Slots::hard(3), |_| {});
    (0..500).for_each(|tenant| world.add(&burst(0, tenant, 1, Handler::Quick)));
    world.run(400);
    assert_eq!(world.starts.len(), 500);
    assert!(world.rows_read < 1200, "{}", world.rows_read);
    assert!(world.scheduler.next_looks().is_empty());
}

#[test]
fn a_page_that_is_due_at_one_instant_is_not_read_again_while_nothing_moves() {
    let mut world = World::new(Slots::hard(1), |_| {});
    let stuck = |tenant| Burst { ties: true, ..burst(0, tenant, 1, Handler::Hangs) };
    (0..40).for_each(|tenant| world.add(&stuck(tenant)));
    world.run(10);
    let rows_read = world.rows_read;
    world.run(10);
    assert_eq!(world.rows_read, rows_read);
}
