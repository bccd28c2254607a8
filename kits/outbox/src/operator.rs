//! Reading and mending messages, and the outbox's part in maintenance.

use std::{
    fmt,
    pin::Pin,
    time::{Duration, SystemTime},
};

use onetime::{
    Db, Error, ErrorKind, Partition,
    kit::{self, Rows, Sql, Upkeep, Work},
};
use sea_orm::{DatabaseConnection, QueryResult, Value};
use uuid::Uuid;

use crate::{Outbox, message::id_range};

const RETRYABLE: &str =
    "(state = 'dead' OR state = 'pending' AND attempts > 0 AND lease_id IS NULL)";
const DISCARDABLE: &str = "finished_at IS NULL AND (lease_id IS NULL OR lease_until <= {now})";

/// How far a message has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It is due, delayed, being delivered or backing off.
    Pending,
    /// It is behind another with its ordering key.
    Waiting,
    /// It has failed for good, until it is retried or discarded.
    Dead,
    /// A handler succeeded.
    Delivered,
    /// An operator gave it up.
    Discarded,
}

impl State {
    /// The state's name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Waiting => "waiting",
            Self::Dead => "dead",
            Self::Delivered => "delivered",
            Self::Discarded => "discarded",
        }
    }
}

impl std::str::FromStr for State {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let all = [Self::Pending, Self::Waiting, Self::Dead, Self::Delivered, Self::Discarded];
        all.into_iter().find(|state| state.as_str().eq_ignore_ascii_case(name.trim())).ok_or_else(
            || {
                let detail = format!("a state is one of {}", all.map(Self::as_str).join(", "));
                Error::new(ErrorKind::InvalidRequest, detail)
            },
        )
    }
}

/// A message's delivery state, without its payload.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The message's id.
    pub id: Uuid,
    /// The claim that sent it, if one did.
    pub claim_id: Option<Uuid>,
    /// The partition's name.
    pub partition: String,
    /// The topic.
    pub topic: String,
    /// How far it has come.
    pub state: State,
    /// Whether it has an ordering key.
    pub ordered: bool,
    /// Attempts since it was enqueued or last retried by an operator.
    pub attempts: u32,
    /// When it was enqueued.
    pub created_at: SystemTime,
    /// When a pending message is next tried, or its lease ends.
    pub due_at: Option<SystemTime>,
    /// When it was delivered or discarded.
    pub finished_at: Option<SystemTime>,
    /// The reason for the latest failure, in the handler's words.
    pub last_error: Option<String>,
}

/// The backlog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Messages that are [`State::Pending`].
    pub pending: u64,
    /// Messages that are [`State::Waiting`].
    pub waiting: u64,
    /// Messages that are [`State::Dead`].
    pub dead: u64,
    /// How long ago the oldest pending message could first have been sent.
    pub oldest_pending: Duration,
}

/// Selects messages. Each call narrows it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Filter {
    condition: String,
    values: Vec<Value>,
}

impl Filter {
    /// Every message.
    pub fn all() -> Self {
        Self { condition: "1 = 1".into(), values: Vec::new() }
    }

    /// Only the one with this id.
    pub fn id(self, id: Uuid) -> Self {
        self.and("id = ?", [id.into()])
    }

    /// Only those with a later id, for paging.
    pub fn after(self, id: Uuid) -> Self {
        self.and("id > ?", [id.into()])
    }

    /// Only those that this claim sent.
    pub fn claim(self, claim_id: Uuid) -> Self {
        let [first, last] = id_range(claim_id);
        self.and("id BETWEEN ? AND ? AND claim_id = ?", [first, last, claim_id].map(Into::into))
    }

    /// Only those in this state.
    pub fn state(self, state: State) -> Self {
        // A literal, so that the partial indexes apply.
        self.and(&format!("state = '{}'", state.as_str()), [])
    }

    /// Only those of this topic.
    pub fn topic(self, topic: &str) -> Self {
        self.and("topic = ?", [topic.into()])
    }

    /// Only those of this partition.
    pub fn partition(self, partition: &Partition) -> Self {
        self.and("partition_name = ?", [partition.as_str().into()])
    }

    /// Only those that [`Outbox::retry`] acts on: dead, or backing off.
    pub fn retryable(self) -> Self {
        self.and(RETRYABLE, [])
    }

    /// Only those that [`Outbox::discard`] acts on: unfinished, and not being delivered.
    pub fn discardable(self) -> Self {
        self.and(DISCARDABLE, [])
    }

    fn and(mut self, condition: &str, values: impl IntoIterator<Item = Value>) -> Self {
        self.condition = format!("{} AND {condition}", self.condition);
        self.values.extend(values);
        self
    }
}

impl Outbox {
    /// A message's delivery state. `None` if it never committed, or has been pruned.
    pub async fn status(&self, db: &impl Db, id: Uuid) -> Result<Option<Status>, Error> {
        Ok(self.list(db, &Filter::all().id(id), 1).await?.pop())
    }

    /// A message's payload.
    pub async fn payload(&self, db: &impl Db, id: Uuid) -> Result<Option<Vec<u8>>, Error> {
        let row = self.select("payload", &Filter::all().id(id), "").row(db).await?;
        Ok(row.map(|row| row.try_get_by_index(0)).transpose()?)
    }

    /// The first messages that match, in order of id, which is roughly of age.
    pub async fn list(
        &self,
        db: &impl Db,
        filter: &Filter,
        limit: u32,
    ) -> Result<Vec<Status>, Error> {
        let columns = "id, claim_id, partition_name, topic, state, ordinal, attempts, created_at, \
            CASE WHEN lease_id IS NULL THEN due_at ELSE lease_until END AS due_at, finished_at, last_error";
        let select = self.select(columns, filter, "ORDER BY id LIMIT ?").bind(i64::from(limit));
        select.rows(db).await?.iter().map(Status::read).collect()
    }

    /// How many messages match.
    pub async fn count(&self, db: &impl Db, filter: &Filter) -> Result<u64, Error> {
        Ok(self.select("COUNT(*)", filter, "").number(db).await?.unsigned_abs())
    }

    /// Makes matching dead and backing-off messages due now, with all their attempts ahead of
    /// them, and counts them.
    pub async fn retry(&self, pool: &DatabaseConnection, filter: &Filter) -> Result<u64, Error> {
        let set = "state = 'pending', attempts = 0, due_at = {now}, available_at = {now}";
        self.mend(pool, filter, RETRYABLE, set).await
    }

    /// Gives up matching messages that are unfinished and not being delivered, and counts them.
    /// The next one with the same ordering key goes ahead.
    pub async fn discard(&self, pool: &DatabaseConnection, filter: &Filter) -> Result<u64, Error> {
        // MySQL assigns from left to right, so the old state must be read first.
        let set = format!(
            "expires_at = CASE WHEN ordinal IS NULL OR state = 'waiting' THEN {{now}} + {} END, \
             state = 'discarded', lease_id = NULL, finished_at = {{now}}",
            kit::millis(self.retention),
        );
        self.mend(pool, filter, DISCARDABLE, &set).await
    }

    /// Measures the backlog. Finished messages are not read.
    pub async fn stats(&self, db: &impl Db) -> Result<Stats, Error> {
        let of = |state| Filter::all().state(state);
        let columns = "COUNT(*) AS depth, COALESCE({now} - MIN(available_at), 0) AS age";
        let pending = self.select(columns, &of(State::Pending), "").row(db).await?;
        let (pending, age_ms): (i64, i64) =
            pending.ok_or(ErrorKind::Database)?.try_get_many_by_index()?;
        Ok(Stats {
            pending: pending.unsigned_abs(),
            waiting: self.count(db, &of(State::Waiting)).await?,
            dead: self.count(db, &of(State::Dead)).await?,
            oldest_pending: Duration::from_millis(age_ms.max(0).unsigned_abs()),
        })
    }

    async fn mend(
        &self,
        pool: &DatabaseConnection,
        filter: &Filter,
        eligible: &str,
        set: &str,
    ) -> Result<u64, Error> {
        let update =
            format!("UPDATE {{onetime_outbox}} {{by_id}} SET {set} WHERE id {{in}} AND {eligible}");
        let (mut mended, mut after) = (0, Uuid::nil());
        loop {
            let page = filter.clone().and(eligible, []).after(after);
            let rows = self.select("id", &page, "ORDER BY id LIMIT 1000").rows(pool).await?;
            let ids =
                rows.iter().map(|row| row.try_get_by_index(0)).collect::<Result<Vec<Uuid>, _>>()?;
            let Some(&last) = ids.last() else { return Ok(mended) };
            after = last;
            let work = Work::begin_housekeeping(pool).await?;
            let updated = Sql::new(&self.schema, &update).bind_list(ids).execute(work.tx()).await;
            mended += work.finish(updated).await?;
            self.wake();
        }
    }

    fn select(&self, columns: &str, filter: &Filter, tail: &str) -> Sql<'_> {
        let text =
            format!("SELECT {columns} FROM {{onetime_outbox}} WHERE {} {tail}", filter.condition);
        Sql::new(&self.schema, text).bind_all(filter.values.iter().cloned())
    }
}

// A handler's error may quote the payload.
impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Status");
        fields.field("id", &self.id).field("topic", &self.topic).field("state", &self.state);
        fields.field("attempts", &self.attempts).finish_non_exhaustive()
    }
}

impl Status {
    fn read(row: &QueryResult) -> Result<Self, Error> {
        let time =
            |name| row.try_get::<Option<i64>>("", name).map(|at| at.map(kit::from_stored_time));
        let state =
            row.try_get::<String>("", "state")?.parse().map_err(|_| ErrorKind::CorruptStore)?;
        Ok(Self {
            id: row.try_get("", "id")?,
            claim_id: row.try_get("", "claim_id")?,
            partition: row.try_get("", "partition_name")?,
            topic: row.try_get("", "topic")?,
            state,
            ordered: row.try_get::<Option<i64>>("", "ordinal")?.is_some(),
            attempts: row.try_get::<i32>("", "attempts")?.unsigned_abs(),
            created_at: kit::from_stored_time(row.try_get("", "created_at")?),
            due_at: time("due_at")?.filter(|_| state == State::Pending),
            finished_at: time("finished_at")?,
            last_error: row.try_get("", "last_error")?,
        })
    }
}

impl Upkeep for Outbox {
    fn expired(&self) -> Vec<Rows> {
        let (schema, past) = (&self.schema, "expires_at <= {now}");
        let finished = "finished_at IS NOT NULL AND expires_at <= {now}";
        vec![
            Rows::expired::<Uuid>(schema, "onetime_outbox", "expires_at", finished),
            Rows::expired::<Vec<u8>>(schema, "onetime_outbox_logical_keys", "expires_at", past),
        ]
    }

    fn of_partition(&self, partition: &Partition) -> Vec<Rows> {
        let keys = ["onetime_outbox_ordering_keys", "onetime_outbox_logical_keys"]
            .map(|table| Rows::of_partition::<Vec<u8>>(&self.schema, table, partition));
        [Rows::of_partition::<Uuid>(&self.schema, "onetime_outbox", partition)]
            .into_iter()
            .chain(keys)
            .collect()
    }

    fn publish_metrics<'a>(
        &'a self,
        db: &'a DatabaseConnection,
    ) -> Pin<Box<dyn Future<Output = Result<(), Error>> + Send + 'a>> {
        Box::pin(async {
            let stats = self.stats(db).await?;
            metrics::gauge!("onetime_outbox_depth").set((stats.pending + stats.waiting) as f64);
            metrics::gauge!("onetime_outbox_dead_letters").set(stats.dead as f64);
            metrics::gauge!("onetime_outbox_oldest_pending_seconds").set(stats.oldest_pending);
            Ok(())
        })
    }
}
