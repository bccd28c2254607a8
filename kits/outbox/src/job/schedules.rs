//! Setting, listing and removing schedules.

use std::{sync::Arc, time::SystemTime};

use onetime::{
    Cursor, Db, Error, ErrorKind, Partition, Tx,
    kit::{self, Work},
};
use uuid::Uuid;

use super::{
    schedule::{Declared, Schedule, Tick},
    typed::Job,
};
use crate::{
    message::{Message, Receipt, check_topic},
    outbox::Outbox,
    store::changes,
};

/// A schedule as it is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScheduleStatus {
    /// It follows from the partition, the topic and the name.
    pub id: Uuid,
    /// The partition's name.
    pub partition: String,
    /// Its job's topic.
    pub topic: String,
    /// Its [name](Schedule::named).
    pub name: String,
    /// Such as `every 60000 ms` or `0 3 * * * in Europe/Berlin`.
    pub rule: String,
    /// Whether it comes from [`Outbox::schedule`].
    pub is_declared: bool,
    /// The first tick that has been neither run nor skipped.
    pub next_at: SystemTime,
    /// The message of its last run.
    pub last_message_id: Option<Uuid>,
}

pub(super) fn schedule_id(partition: &Partition, topic: &str, name: &str) -> Uuid {
    let hash = kit::framed_hash(["onetime.schedule.v1", partition.as_str(), topic, name]);
    Uuid::from_bytes(std::array::from_fn(|at| hash[at]))
}

impl Outbox {
    /// Runs a job at each tick, once across all relays, and with many schemas in each of them. A relay stores
    /// the schedule when it starts. Once no relay has this call, the schedule no longer ticks.
    ///
    /// A changed expression holds from the start of the first relay that has it. If a tick was due by then, the new
    /// expression holds from that tick, and [`Schedule::missed`] says how it catches up.
    /// Every relay stores its own expression again once a minute. So while old and new replicas both run, the two
    /// expressions take turns, and a time that only one of them names may be passed over.
    ///
    /// After you drop this call, also [remove](Self::remove_schedule) the schedule. `onetime doctor` reports a
    /// schedule that is five minutes overdue, and cannot tell one that you dropped from one whose service is down.
    ///
    /// ```
    /// use onetime_outbox::{Job, Outbox, Schedule, Tick};
    ///
    /// const NIGHTLY: Job<Tick> = Job::new("nightly");
    ///
    /// # fn wire(once: &onetime::Onetime) -> Result<(), onetime::Error> {
    /// Outbox::of(once)
    ///     .schedule(NIGHTLY, Schedule::cron("0 3 * * *", "Europe/Berlin")?)
    ///     .handle_job(NIGHTLY, async |tick, _| Ok(println!("the run of {:?}", tick.at())));
    /// # Ok(()) }
    /// ```
    pub fn schedule<R>(self, job: Job<Tick, R>, schedule: Schedule) -> Self {
        let declared = Declared { topic: job.name, schedule };
        self.change(|outbox| Arc::make_mut(&mut outbox.relay).schedules.push(declared.clone()))
    }

    /// Gives a tenant a schedule of its own, or changes the one with that name, and returns its id. Any relay that
    /// [handles the job](Self::handle_job) ticks it.
    pub async fn set_schedule<R>(
        &self,
        db: &impl Db,
        partition: &Partition,
        job: Job<Tick, R>,
        schedule: &Schedule,
    ) -> Result<Uuid, Error> {
        Work::run(db, async |tx| {
            let declared = self.table.sql("SELECT id FROM {onetime_schedules} WHERE id = ? AND is_declared = 1");
            if declared.bind(schedule_id(partition, job.name, &schedule.name)).row(tx).await?.is_some() {
                return Err(Error::new(ErrorKind::WrongState, "this schedule is declared in code: give yours another name with `Schedule::named`"));
            }
            let id = self.store_schedule(tx, partition, job.name, schedule, false).await?;
            changes::note(tx, &self.table).await?;
            Ok(id)
        })
        .await
    }

    /// Ends the job's schedule of this name, which is empty by default. `false` means that there was none.
    pub async fn remove_schedule(
        &self,
        db: &impl Db,
        partition: &Partition,
        topic: &str,
        name: &str,
    ) -> Result<bool, Error> {
        let delete = self.table.sql("DELETE FROM {onetime_schedules} WHERE id = ?");
        Ok(delete.bind(schedule_id(partition, topic, name)).execute(db).await? > 0)
    }

    /// Enqueues a schedule's job now, beside its ticks, even if the last one is unfinished.
    pub async fn run_schedule(
        &self,
        db: &impl Db,
        partition: &Partition,
        topic: &str,
        name: &str,
    ) -> Result<Receipt, Error> {
        let id = schedule_id(partition, topic, name);
        Work::run(db, async |tx| {
            let select = self
                .table
                .sql("SELECT {now} AS now_ms FROM {onetime_schedules} WHERE id = ? {for_update}");
            let now = select.bind(id).column(tx, "now_ms").await?.pop();
            let at_ms =
                now.ok_or_else(|| Error::new(ErrorKind::NotFound, "there is no such schedule"))?;
            let receipt = self
                .enqueue(
                    tx,
                    Message::json(partition.clone(), topic, &Tick { name: name.into(), at_ms })?,
                )
                .await?;
            let update =
                self.table.sql("UPDATE {onetime_schedules} SET last_message_id = ? WHERE id = ?");
            update.bind(receipt.id()).bind(id).execute(tx).await?;
            Ok(receipt)
        })
        .await
    }

    /// One partition's schedules, or everybody's, in order of id.
    pub async fn schedules(
        &self,
        db: &impl Db,
        partition: Option<&Partition>,
        page: impl Into<Cursor>,
    ) -> Result<Vec<ScheduleStatus>, Error> {
        let text = "SELECT id, partition_name, topic, name, rule, is_declared, next_at, last_message_id FROM {onetime_schedules} WHERE 1 = 1";
        let rows = self.table.sql(text).within(partition).page("id", page.into()).rows(db).await?;
        let read = |row: &sea_orm::QueryResult| {
            Ok(ScheduleStatus {
                id: row.try_get("", "id")?,
                partition: row.try_get("", "partition_name")?,
                topic: row.try_get("", "topic")?,
                name: row.try_get("", "name")?,
                rule: row.try_get("", "rule")?,
                is_declared: row.try_get::<i16>("", "is_declared")? != 0,
                next_at: kit::from_stored_time(row.try_get("", "next_at")?),
                last_message_id: row.try_get("", "last_message_id")?,
            })
        };
        rows.iter().map(read).collect()
    }

    /// A schedule keeps its next tick unless its rule changes before that is due, so a restart loses none.
    pub(super) async fn store_schedule(
        &self,
        tx: &Tx<'_>,
        partition: &Partition,
        topic: &str,
        schedule: &Schedule,
        is_declared: bool,
    ) -> Result<Uuid, Error> {
        schedule.check(topic)?;
        let Schedule { name, rule, missed, may_overlap } = schedule;
        let now = self.table.sql("SELECT {now}").number(tx).await?;
        let (id, next_at, rule) =
            (schedule_id(partition, topic, name), rule.after(now).unwrap_or(NEVER), rule.text());
        let insert = "INSERT INTO {onetime_schedules} (id, partition_name, topic, name, rule, next_at, missed, may_overlap, is_declared) \
            VALUES (?, ?, ?, ?, ?, ?, '', 0, 0) {or_lock}";
        self.table
            .sql(insert)
            .bind(id)
            .bind(partition.as_str())
            .bind(topic)
            .bind(name)
            .bind(&rule)
            .bind(next_at)
            .execute(tx)
            .await?;
        // MySQL assigns from left to right, so `rule` is read before it is set.
        let update = "UPDATE {onetime_schedules} SET next_at = CASE WHEN rule = ? OR next_at <= ? THEN next_at ELSE ? END, \
            rule = ?, missed = ?, may_overlap = ?, is_declared = ? WHERE id = ?";
        let update = self
            .table
            .sql(update)
            .bind(&rule)
            .bind(now)
            .bind(next_at)
            .bind(&rule)
            .bind(missed.as_str());
        update
            .bind(i16::from(*may_overlap))
            .bind(i16::from(is_declared))
            .bind(id)
            .execute(tx)
            .await?;
        Ok(id)
    }
}

/// The next tick of a rule that has none left: the end of the year 9999.
pub(super) const NEVER: i64 = 253_402_300_799_000;

impl Schedule {
    pub(super) fn check(&self, topic: &str) -> Result<(), Error> {
        check_topic(topic)?;
        match self.name.is_empty() {
            true => Ok(()),
            false => {
                kit::check_text(ErrorKind::InvalidRequest, "a schedule's name", &self.name, 255)
            }
        }
    }
}
