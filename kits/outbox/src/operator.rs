//! Reading and mending messages.

use std::{collections::BTreeMap, time::SystemTime};

use onetime::{
    AsPool, Cursor, Db, Error, InTransaction,
    kit::{self, Sql, Work},
};
use uuid::Uuid;

use crate::{
    Filter, Outbox, Status,
    content::StoredContent,
    filter::{DISCARDABLE, RETRYABLE},
    message::check_topic,
    store::{changes, logical_keys, table::BODY, topics},
    topic::copies_topic,
};

/// The columns of a [`Status`].
const STATUS: &str = "id, claim_id, partition_name, topic, state, ordinal, attempts, created_at, \
            CASE WHEN lease_id IS NULL THEN due_at ELSE lease_until END AS due_at, finished_at, last_error";

type Headers = BTreeMap<String, String>;

/// What a change does with its messages' logical keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keys {
    Keep,
    Free,
}

impl Outbox {
    /// A message's delivery state. `None` if it never committed, or has been pruned.
    pub async fn status(&self, db: &impl Db, id: Uuid) -> Result<Option<Status>, Error> {
        let row = self.select(STATUS, &Filter::all().id(id)).row(db).await?;
        row.as_ref().map(Status::read).transpose()
    }

    /// A message's payload. A sealed one needs the [keyring](Self::keyring).
    pub async fn payload(&self, db: &impl Db, id: Uuid) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.content(db, id).await?.map(|(_, payload)| payload))
    }

    /// A message's headers. Those of a sealed one need the [keyring](Self::keyring).
    pub async fn headers(&self, db: &impl Db, id: Uuid) -> Result<Option<Headers>, Error> {
        Ok(self.content(db, id).await?.map(|(headers, _)| headers))
    }

    async fn content(&self, db: &impl Db, id: Uuid) -> Result<Option<(Headers, Vec<u8>)>, Error> {
        let select = self
            .select(&format!("{}, {BODY} AS body", StoredContent::COLUMNS), &Filter::all().id(id));
        let stored = select.one::<StoredContent>(db).await?;
        stored.map(|content| content.open([self.keyring_on(db), None])).transpose()
    }

    /// The first messages that match, in order of id, which is roughly of age.
    pub async fn list(
        &self,
        db: &impl Db,
        filter: &Filter,
        page: impl Into<Cursor>,
    ) -> Result<Vec<Status>, Error> {
        let Cursor { after, limit, .. } = page.into();
        let past = if filter.newest_first { Filter::before } else { Filter::after };
        let filter = &after.into_iter().fold(filter.clone(), past);
        let order = if filter.newest_first { "id DESC" } else { "id" };
        let select = self.select(STATUS, filter).first(order, limit);
        select.scanning().rows(db).await?.iter().map(Status::read).collect()
    }

    /// How many messages match.
    pub async fn count(&self, db: &impl Db, filter: &Filter) -> Result<u64, Error> {
        Ok(self.select("COUNT(*)", filter).scanning().number(db).await?.unsigned_abs())
    }

    /// Makes matching dead and backing-off messages due now, with all their attempts ahead of
    /// them, and counts them.
    pub async fn retry(&self, pool: &impl AsPool, filter: &Filter) -> Result<u64, Error> {
        let pool = &pool.pool();
        let set = "state = 'pending', attempts = 0, due_at = {now}, available_at = {now}, queue = queue - queue % 2";
        self.mend(pool, filter, RETRYABLE, set, Keys::Keep).await
    }

    /// Gives up matching messages that are unfinished and not being delivered, and counts them.
    /// The next one with the same ordering key goes ahead, and their logical keys are free again.
    pub async fn discard(&self, pool: &impl AsPool, filter: &Filter) -> Result<u64, Error> {
        let pool = &pool.pool();
        self.discard_in(pool, filter).await
    }

    /// As [`discard`](Self::discard), in your transaction. A message that a relay has taken, or has
    /// delivered, is not counted: it is too late for that one.
    ///
    /// ```
    /// # use onetime::{Error, Partition, Tx};
    /// # use onetime_outbox::{Filter, Outbox};
    /// # async fn paid(outbox: &Outbox, tx: &Tx<'_>, tenant: &Partition) -> Result<(), Error> {
    /// let cancelled = outbox.cancel(tx, &Filter::all().logical_key(tenant, "reminder:7")).await?;
    /// # Ok(()) }
    /// ```
    pub async fn cancel(&self, tx: &impl InTransaction, filter: &Filter) -> Result<u64, Error> {
        self.discard_in(&kit::join(tx), filter).await
    }

    /// Gives matching messages a new time, in your transaction, and counts them. Those that are
    /// dead, finished or taken by a relay are left.
    pub async fn reschedule(
        &self,
        tx: &impl InTransaction,
        filter: &Filter,
        time: SystemTime,
    ) -> Result<u64, Error> {
        let due = format!("{{later}}({{now}}, {})", kit::to_stored_time(time));
        let set = format!("lease_id = NULL, due_at = {due}, available_at = {due}");
        let eligible = format!("{DISCARDABLE} AND state <> 'dead'");
        self.mend(&kit::join(tx), filter, &eligible, &set, Keys::Keep).await
    }

    async fn discard_in(&self, db: &impl Db, filter: &Filter) -> Result<u64, Error> {
        // MySQL assigns from left to right, so the old state must be read first.
        let set = format!(
            "expires_at = {{now}} + CASE WHEN ordinal IS NULL OR state = 'waiting' THEN {} END, \
             state = 'discarded', lease_id = NULL, finished_at = {{now}}, cancelled_at = {{now}}",
            kit::millis(self.retention),
        );
        self.mend(db, filter, DISCARDABLE, &set, Keys::Free).await
    }

    /// Sends matching delivered messages again, under the same ids, and counts them. One with an
    /// ordering key goes out at once, whatever is waiting under that key.
    ///
    /// Discarded messages are sent only if the filter asks for that state.
    pub async fn resend(&self, pool: &impl AsPool, filter: &Filter) -> Result<u64, Error> {
        let pool = &pool.pool();
        self.advance_lines(pool).await?;
        self.resend_in(pool, filter).await
    }

    /// Makes every relay stop delivering a topic and its subscribers' copies, within a poll. Its
    /// messages are still accepted.
    pub async fn pause(&self, pool: &impl AsPool, topic: &str) -> Result<(), Error> {
        let pool = &pool.pool();
        check_topic(topic)?;
        topics::pause(pool, &self.table.schema, topic).await?;
        self.wake.for_pauses(self.schema_now().name());
        Ok(())
    }

    /// Ends a pause. `false` means that there was none.
    pub async fn resume(&self, pool: &impl AsPool, topic: &str) -> Result<bool, Error> {
        let pool = &pool.pool();
        check_topic(topic)?;
        let was_paused = topics::resume(pool, &self.table.schema, topic).await?;
        self.wake.for_pauses(self.schema_now().name());
        Ok(was_paused)
    }

    /// Starts making copies for a [subscriber](crate::Topic::subscriber) before its relay has done so.
    /// Call it for a new schema, whose first messages a subscriber in another service could miss.
    pub async fn subscribe(
        &self,
        db: &impl Db,
        topic: &str,
        subscriber: &str,
    ) -> Result<(), Error> {
        check_topic(topic)
            .and(check_topic(subscriber))
            .and(check_topic(&copies_topic(topic, subscriber)))?;
        topics::subscribe(db, &self.table.schema, topic, subscriber).await
    }

    /// Stops making copies for a [subscriber](crate::Topic::subscriber), until a relay that has it
    /// starts again. Its existing copies stay. `false` means that there was no such subscriber.
    pub async fn unsubscribe(
        &self,
        pool: &impl AsPool,
        topic: &str,
        subscriber: &str,
    ) -> Result<bool, Error> {
        let pool = &pool.pool();
        topics::unsubscribe(pool, &self.table.schema, topic, subscriber).await
    }

    pub(crate) async fn resend_in(&self, db: &impl Db, filter: &Filter) -> Result<u64, Error> {
        let set = "state = 'pending', attempts = 0, due_at = {now}, available_at = {now}, \
            finished_at = NULL, expires_at = NULL, cancelled_at = NULL, queue = queue - queue % 2, lane = COALESCE(ordering_key, lane), \
                   ordering_key = NULL, ordinal = NULL";
        self.mend(db, filter, filter.resendable_condition(), set, Keys::Keep).await
    }

    pub(crate) async fn mend(
        &self,
        db: &impl Db,
        filter: &Filter,
        eligible: &str,
        set: &str,
        keys: Keys,
    ) -> Result<u64, Error> {
        let update =
            format!("UPDATE {{onetime_outbox}} {{by_id}} SET {set} WHERE id {{in}} AND {eligible}");
        let (mut mended, mut after) = (0, Uuid::nil());
        loop {
            let page = filter.clone().and(eligible, []).after(after);
            let ids: Vec<Uuid> =
                self.select("id", &page).first("id", 1000).scanning().column(db, "id").await?;
            let Some(&last) = ids.last() else { return Ok(mended) };
            after = last;
            let is_last_page = ids.len() < 1000;
            let batch = Work::housekeeping(db, async |tx| {
                let (schema, step) = (&self.table.schema, kit::step(tx));
                let changed = Sql::new(schema, &update).bind_list(ids.clone()).execute(tx).await?;
                if keys == Keys::Free {
                    logical_keys::free(tx, schema, &ids).await?;
                }
                changes::note(tx, &self.table).await?;
                self.announce(tx).await?;
                step.finish();
                Ok(changed)
            });
            mended += batch.await?;
            if is_last_page {
                return Ok(mended);
            }
        }
    }

    fn select(&self, columns: &str, filter: &Filter) -> Sql<'_> {
        let text = format!("SELECT {columns} FROM {{onetime_outbox}} WHERE {}", filter.condition);
        Sql::new(&self.table.schema, text).bind_all(filter.values.iter().cloned())
    }
}
