use std::{
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use onetime::{ErrorKind, Partition, Schemas, kit};
use onetime_outbox::{Failure, Filter, Job, Missed, Outbox, Schedule, Tick, testing::Clock};
use onetime_tests::{TestDb, suite, until, write_effect};

use crate::{
    HOUR,
    admission::failures::ailments,
    kind,
    outbox::relay::{Running, SOON},
    tenant,
};

suite!(
    every: [
        three_relays_run_each_tick_once_across_a_restart,
        missed_ticks_follow_their_rule,
        a_tick_waits_for_the_last_ones_job,
        a_deploy_changes_and_removes_a_schedule,
        a_changed_rule_keeps_the_tick_that_was_due,
        each_tenant_has_its_own,
    ],
    sqlite: [a_fixed_time_runs_once_on_the_days_when_the_clocks_change, a_bad_schedule_fails_at_once, spelling_changes_no_schedule],
    postgres: [an_idle_schema_ticks_a_schedule_from_another_process],
);

const JOB: Job<Tick> = Job::new("job");
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const MINUTE: Duration = Duration::from_secs(60);

/// Midnight UTC on 1 March 2026. Berlin's clocks change on 29 March and 25 October.
fn march() -> SystemTime {
    SystemTime::UNIX_EPOCH + 20_513 * DAY
}

/// Each run's partition and name, and its minutes since [`march`].
#[derive(Clone, Default)]
struct Runs(Arc<Mutex<Vec<(String, u64)>>>);

impl Runs {
    fn outbox(&self) -> Outbox {
        let runs = self.clone();
        Outbox::new().handle_job(
            JOB,
            async move |tick: Tick, delivery: onetime_outbox::Delivery| {
                let minutes = tick.at().duration_since(march()).unwrap().as_secs() / 60;
                runs.0
                    .lock()
                    .unwrap()
                    .push((format!("{}/{}", delivery.partition().as_str(), tick.name()), minutes));
                Ok(())
            },
        )
    }

    fn take(&self, of: &str) -> Vec<u64> {
        self.0
            .lock()
            .unwrap()
            .extract_if(.., |(whose, _)| whose == of)
            .map(|(_, minutes)| minutes)
            .collect()
    }
}

async fn clock(t: &TestDb, outbox: Outbox, time: SystemTime) -> Clock {
    Clock::start(outbox.relay(&t.db), time).await.unwrap()
}

fn recording(outbox: Outbox) -> Outbox {
    outbox.handle_job_in_transaction(JOB, async |tx, tick: Tick, _| {
        Ok(write_effect(&tx, &kit::to_stored_time(tick.at()).to_string()).await.map(drop)?)
    })
}

async fn three_relays_run_each_tick_once_across_a_restart(t: &TestDb) {
    let schedule = Schedule::every(Duration::from_secs(1)).missed(Missed::RunAll).allow_overlap();
    let start = || {
        Running::start(
            recording(Outbox::new())
                .schedule(JOB, schedule.clone())
                .relay(&t.db)
                .poll_interval(SOON),
        )
    };
    let first = start();
    until("a tick has run", async || t.count("effect").await > 0).await;
    first.stop().await;
    // The relays race for the ticks of an outage, which here lie before those that have run.
    t.execute("DELETE FROM effect").await;
    t.execute("DELETE FROM onetime_outbox").await;
    t.execute("UPDATE onetime_schedules SET next_at = next_at - 100000").await;
    let (from, relays) =
        (t.number("SELECT next_at FROM onetime_schedules").await, [start(), start(), start()]);
    until("they have caught up", async || t.count("effect").await > 100).await;
    for relay in relays {
        relay.stop().await;
    }
    onetime_outbox::testing::drain(&recording(Outbox::new()).relay(&t.db)).await.unwrap();
    let (mut ran, next) =
        (t.effects().await, t.number("SELECT next_at FROM onetime_schedules").await);
    ran.sort();
    assert_eq!(ran, Vec::from_iter((from..next).step_by(1000).map(|tick| tick.to_string())));
}

async fn missed_ticks_follow_their_rule(t: &TestDb) {
    let (runs, hourly) = (Runs::default(), Schedule::cron("@hourly", "UTC").unwrap());
    let outbox = runs
        .outbox()
        .schedule(JOB, hourly.clone())
        .schedule(JOB, hourly.named("all").missed(Missed::RunAll));
    let outbox = outbox.schedule(JOB, Schedule::every(HOUR).named("skip").missed(Missed::Skip));
    let mut clock = clock(t, outbox, march()).await;
    clock.advance(HOUR).await.unwrap();
    clock.jump(3 * HOUR + 30 * MINUTE).await.unwrap();
    clock.advance(HOUR).await.unwrap();
    assert_eq!(runs.take("global/"), [60, 240, 300]);
    assert_eq!(runs.take("global/all"), [60, 120, 180, 240, 300]);
    assert_eq!(runs.take("global/skip"), [60, 300]);
}

async fn a_tick_waits_for_the_last_ones_job(t: &TestDb) {
    let outbox = Outbox::new().handle_job(JOB, async |_, _| Err(Failure::snooze(DAY)));
    let outbox = outbox.schedule(JOB, Schedule::every(HOUR));
    outbox
        .set_schedule(&t.db, &tenant("a"), JOB, &Schedule::every(HOUR).allow_overlap())
        .await
        .unwrap();
    let mut clock = clock(t, outbox.clone(), march()).await;
    clock.advance(3 * HOUR).await.unwrap();
    let of_global = "onetime_outbox WHERE partition_name = 'global'";
    assert_eq!((t.count(of_global).await, t.count("onetime_outbox").await), (1, 4));
    t.execute("UPDATE onetime_outbox SET state = 'dead'").await;
    clock.advance(MINUTE).await.unwrap();
    assert_eq!(t.count(of_global).await, 2, "a dead letter holds up no tick");
    assert_eq!(outbox.count(&t.db, &Filter::all()).await.unwrap(), 5);
}

fn with_cron(runs: &Runs, expression: &str) -> Outbox {
    runs.outbox().schedule(JOB, Schedule::cron(expression, "UTC").unwrap())
}

/// Runs a relay for one poll, and returns the schedule as it is then stored.
async fn deploy(t: &TestDb, outbox: Outbox) -> onetime_outbox::ScheduleStatus {
    let relay = outbox.relay(&t.db).poll_interval(SOON);
    let (health, relay) = (relay.health(), Running::start(relay));
    until("it has polled", async || health.is_alive()).await;
    relay.stop().await;
    Outbox::new().schedules(&t.db, None, 9).await.unwrap().remove(0)
}

async fn a_deploy_changes_and_removes_a_schedule(t: &TestDb) {
    let runs = Runs::default();
    let first = deploy(t, with_cron(&runs, "0 0 29 2 *")).await;
    assert_eq!(
        kind(
            Outbox::new().set_schedule(&t.db, &Partition::GLOBAL, JOB, &Schedule::every(DAY)).await
        ),
        ErrorKind::WrongState
    );
    t.execute("UPDATE onetime_schedules SET next_at = next_at + 60000").await;
    assert_eq!(
        deploy(t, with_cron(&runs, "0 0 29 2 *")).await.next_at,
        first.next_at + MINUTE,
        "a restart keeps its place"
    );
    assert_eq!(deploy(t, with_cron(&runs, "5 0 29 2 *")).await.next_at, first.next_at + 5 * MINUTE);

    t.execute("UPDATE onetime_schedules SET next_at = 0").await;
    deploy(t, runs.outbox()).await;
    assert_eq!(
        t.count("onetime_outbox").await,
        0,
        "a relay that does not declare it leaves it alone"
    );
    let is_reported = async || {
        ailments(&t.db)
            .await
            .iter()
            .any(|(check, text)| *check == "schedules" && text.contains("job"))
    };
    assert!(is_reported().await);
    assert!(Outbox::new().remove_schedule(&t.db, &Partition::GLOBAL, "job", "").await.unwrap());
    assert!(!is_reported().await);
}

async fn a_changed_rule_keeps_the_tick_that_was_due(t: &TestDb) {
    let runs = Runs::default();
    deploy(t, with_cron(&runs, "0 0 29 2 *")).await;
    t.execute("UPDATE onetime_schedules SET next_at = {now} - 1").await;
    deploy(t, with_cron(&runs, "5 0 29 2 *")).await;
    deploy(t, with_cron(&runs, "0 0 29 2 *")).await;
    assert_eq!(t.count("onetime_outbox").await, 1);
    assert_eq!(t.count("onetime_schedules WHERE next_at > {now}").await, 1);
}

async fn each_tenant_has_its_own(t: &TestDb) {
    let runs = Runs::default();
    let (outbox, nine_in) = (runs.outbox(), |zone| Schedule::cron("0 9 * * MON", zone).unwrap());
    outbox.set_schedule(&t.db, &tenant("a"), JOB, &nine_in("Asia/Tokyo")).await.unwrap();
    outbox.set_schedule(&t.db, &tenant("b"), JOB, &nine_in("UTC")).await.unwrap();
    let mut clock = clock(t, outbox.clone(), march()).await;
    assert_eq!(clock.advance(30 * DAY).await.unwrap(), 10);
    assert_eq!((runs.take("a/")[0], runs.take("b/")[0]), (24 * 60, 33 * 60));

    assert!(!outbox.remove_schedule(&t.db, &tenant("c"), "job", "").await.unwrap());
    assert_eq!(
        kind(outbox.run_schedule(&t.db, &tenant("c"), "job", "").await),
        ErrorKind::NotFound
    );
    assert_eq!(outbox.schedules(&t.db, Some(&tenant("a")), 9).await.unwrap().len(), 1);
    onetime::Maintenance::new(&t.db).erase(&tenant("a")).await.unwrap();
    outbox.set_schedule(&t.db, &tenant("b"), JOB, &Schedule::every(DAY)).await.unwrap();
    assert_eq!((clock.advance(7 * DAY).await.unwrap(), runs.take("b/").len()), (7, 7));
}

async fn a_fixed_time_runs_once_on_the_days_when_the_clocks_change(t: &TestDb) {
    let (runs, berlin) =
        (Runs::default(), |expression| Schedule::cron(expression, "Europe/Berlin").unwrap());
    let outbox = runs
        .outbox()
        .schedule(JOB, berlin("30 2,14 * * *"))
        .schedule(JOB, berlin("30 * * * *").named("hourly"));
    // Both changes are at 01:00 UTC.
    for (day, fixed) in [(28, 60), (238, 30)] {
        t.execute("DELETE FROM onetime_schedules").await;
        clock(t, outbox.clone(), march() + day * DAY).await.advance(4 * HOUR).await.unwrap();
        let midnight = u64::from(day) * 24 * 60;
        assert_eq!(runs.take("global/"), [midnight + fixed]);
        assert_eq!(
            runs.take("global/hourly"),
            [30, 90, 150, 210].map(|minutes| midnight + minutes)
        );
    }
}

async fn a_bad_schedule_fails_at_once(t: &TestDb) {
    let long = "1,".repeat(200) + "1 * * * *";
    for expression in [
        "",
        "* * * *",
        "* * * * * *",
        "61 * * * *",
        "0 0 30 2 *",
        "*/0 * * * *",
        "@reboot",
        "é * * * *",
        "\0",
        &long,
    ] {
        assert_eq!(
            kind(Schedule::cron(expression, "UTC")),
            ErrorKind::InvalidRequest,
            "{expression}"
        );
    }
    for zone in ["", "Berlin", "+02:00", "../../etc/passwd", "Etc/Unknown"] {
        assert_eq!(kind(Schedule::cron("* * * * *", zone)), ErrorKind::InvalidRequest, "{zone}");
    }
    let twice =
        Outbox::new().schedule(JOB, Schedule::every(HOUR)).schedule(JOB, Schedule::every(DAY));
    assert_eq!(
        kind(twice.relay(&t.db).run(std::future::pending::<()>()).await),
        ErrorKind::Misconfigured
    );
}

async fn spelling_changes_no_schedule(t: &TestDb) {
    let mut stored = Vec::new();
    for (expression, zone) in
        [("0 9 * JAN MON", "Europe/Berlin"), (" 0  9\t* jan Mon\n", " europe/berlin ")]
    {
        Outbox::new()
            .set_schedule(&t.db, &tenant("a"), JOB, &Schedule::cron(expression, zone).unwrap())
            .await
            .unwrap();
        stored.push(Outbox::new().schedules(&t.db, None, 9).await.unwrap());
    }
    assert_eq!(stored[0], stored[1]);
}

async fn an_idle_schema_ticks_a_schedule_from_another_process(t: &TestDb) {
    let (schema, (pool, statements)) =
        (crate::across_kits::schemas::add_tenant(t, "a").await, t.recording_pool().await);
    let relay = recording(Outbox::new())
        .relay(pool)
        .schemas(Schemas::starting_with("tenant_"))
        .poll_interval(SOON);
    let (relay, mut seen) = (Running::start(relay), 0);
    until("the relay has had time to doze", async || {
        seen += statements().len();
        seen > 100
    })
    .await;
    let every_second = Schedule::every(Duration::from_secs(1));
    schema
        .scope(Outbox::new().set_schedule(&t.db, &tenant("x"), JOB, &every_second))
        .await
        .unwrap();
    schema.scope(until("two ticks have run", async || t.count("{effect}").await >= 2)).await;
    relay.stop().await;
}
