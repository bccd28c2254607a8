//! Reading and mending messages.

use std::time::Duration;

use onetime::{
    Db, Error, ErrorKind,
    kit::{self, Sql, Work},
};
use sea_orm::DatabaseConnection;
use uuid::Uuid;

use crate::{
    Filter, Outbox, State, Status,
    content::StoredContent,
    filter::{DISCARDABLE, RESENDABLE, RETRYABLE},
    message::check_topic,
    store::topics,
};

/// The columns of a [`Status`].
const STATUS: &str = "id, claim_id, partition_name, topic, state, ordinal, attempts, created_at, \
            CASE WHEN lease_id IS NULL THEN due_at ELSE lease_until END AS due_at, finished_at, last_error";

/// The backlog.
#[derive(Clone, Debug, PartialEq, Eq)]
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

impl Outbox {
    /// A message's delivery state. `None` if it never committed, or has been pruned.
    pub async fn status(&self, db: &impl Db, id: Uuid) -> Result<Option<Status>, Error> {
        let row = self.select(STATUS, &Filter::all().id(id), "").row(db).await?;
        row.as_ref().map(Status::read).transpose()
    }

    /// A message's payload. A sealed one needs the [keyring](Self::keyring).
    pub async fn payload(&self, db: &impl Db, id: Uuid) -> Result<Option<Vec<u8>>, Error> {
        let select = self.select(StoredContent::COLUMNS, &Filter::all().id(id), "");
        let Some(content) = select.one::<StoredContent>(db).await? else { return Ok(None) };
        Ok(Some(content.open(self.keyring.as_ref())?.1))
    }

    /// The first messages that match, in order of id, which is roughly of age.
    pub async fn list(
        &self,
        db: &impl Db,
        filter: &Filter,
        limit: u32,
    ) -> Result<Vec<Status>, Error> {
        let select = self.select(STATUS, filter, "ORDER BY id LIMIT ?").bind(i64::from(limit));
        select.scanning().rows(db).await?.iter().map(Status::read).collect()
    }

    /// How many messages match.
    pub async fn count(&self, db: &impl Db, filter: &Filter) -> Result<u64, Error> {
        Ok(self.select("COUNT(*)", filter, "").scanning().number(db).await?.unsigned_abs())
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

    /// Sends matching delivered messages again, under the same ids, and counts them. One with an
    /// ordering key goes out at once, whatever is waiting under that key.
    pub async fn resend(&self, pool: &DatabaseConnection, filter: &Filter) -> Result<u64, Error> {
        self.advance_lines(pool).await?;
        self.resend_in(pool, filter).await
    }

    /// Makes every relay stop delivering a topic, within a poll. Its messages are still accepted.
    pub async fn pause(&self, pool: &DatabaseConnection, topic: &str) -> Result<(), Error> {
        check_topic(topic)?;
        topics::pause(pool, &self.table.schema, topic).await?;
        self.wake.send_modify(|pauses| *pauses += 1);
        Ok(())
    }

    /// Ends a pause. `false` means that there was none.
    pub async fn resume(&self, pool: &DatabaseConnection, topic: &str) -> Result<bool, Error> {
        check_topic(topic)?;
        let was_paused = topics::resume(pool, &self.table.schema, topic).await?;
        self.wake.send_modify(|pauses| *pauses += 1);
        Ok(was_paused)
    }

    /// Stops making copies for a [subscriber](crate::Topic::subscriber), until a relay that has it
    /// starts again. Its existing copies stay. `false` means that there was no such subscriber.
    pub async fn unsubscribe(
        &self,
        pool: &DatabaseConnection,
        topic: &str,
        subscriber: &str,
    ) -> Result<bool, Error> {
        topics::unsubscribe(pool, &self.table.schema, topic, subscriber).await
    }

    pub(crate) async fn resend_in(&self, db: &impl Db, filter: &Filter) -> Result<u64, Error> {
        let set = "state = 'pending', attempts = 0, due_at = {now}, available_at = {now}, \
            finished_at = NULL, expires_at = NULL, ordinal = NULL";
        self.mend(db, filter, RESENDABLE, set).await
    }

    /// Measures the backlog. Finished messages are not read.
    pub async fn stats(&self, db: &impl Db) -> Result<Stats, Error> {
        let of = |state| Filter::all().state(state);
        let columns = "COUNT(*) AS depth, COALESCE({now} - MIN(available_at), 0) AS age";
        let pending = self.select(columns, &of(State::Pending), "").scanning().row(db).await?;
        let pending = pending.ok_or(ErrorKind::Database)?;
        let (pending, age_ms): (i64, i64) =
            (pending.try_get("", "depth")?, pending.try_get("", "age")?);
        Ok(Stats {
            pending: pending.unsigned_abs(),
            waiting: self.count(db, &of(State::Waiting)).await?,
            dead: self.count(db, &of(State::Dead)).await?,
            oldest_pending: Duration::from_millis(age_ms.max(0).unsigned_abs()),
        })
    }

    async fn mend(
        &self,
        db: &impl Db,
        filter: &Filter,
        eligible: &str,
        set: &str,
    ) -> Result<u64, Error> {
        let update =
            format!("UPDATE {{onetime_outbox}} {{by_id}} SET {set} WHERE id {{in}} AND {eligible}");
        let (mut mended, mut after) = (0, Uuid::nil());
        loop {
            let page = filter.clone().and(eligible, []).after(after);
            let ids: Vec<Uuid> = self
                .select("id", &page, "ORDER BY id LIMIT 1000")
                .scanning()
                .column(db, "id")
                .await?;
            let Some(&last) = ids.last() else { return Ok(mended) };
            after = last;
            let update = Sql::new(&self.table.schema, &update).bind_list(ids);
            mended += Work::housekeeping(db, async |tx| update.execute(tx).await).await?;
            self.wake();
        }
    }

    fn select(&self, columns: &str, filter: &Filter, tail: &str) -> Sql<'_> {
        let text =
            format!("SELECT {columns} FROM {{onetime_outbox}} WHERE {} {tail}", filter.condition);
        Sql::new(&self.table.schema, text).bind_all(filter.values.iter().cloned())
    }
}
