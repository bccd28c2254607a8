//! Figures that cost the same however large the tables are: each looks at one end of an index.

use std::time::Duration;

use onetime::{Error, Partition, kit::Sql};

use crate::Admin;

pub(crate) const SAMPLE_ROWS: u64 = 10_000;

/// The topics of a backlog share this many rows, so that many topics cost no more than a few.
const ROWS_FOR_ALL_TOPICS: u64 = 50_000;
const MOST_TOPICS: usize = 250;

/// One topic's pending messages.
#[cfg_attr(not(feature = "console"), expect(dead_code, reason = "the doctor reads only the wait"))]
pub(crate) struct Pending {
    pub topic: String,
    pub count: u64,
    pub oldest: Duration,
    /// Whether the topic has more than were looked at.
    pub is_capped: bool,
}

/// One end of an index: the rows that meet `only`, in the index's `order`.
#[derive(Clone, Copy)]
pub(crate) struct End<'a> {
    pub table: &'a str,
    pub only: &'a str,
    pub order: &'a str,
}

impl<'a> End<'a> {
    pub(crate) const LEASED_CLAIMS: Self =
        Self::of("onetime_claims", "lease_until").only("lease_until IS NOT NULL");
    pub(crate) const PENDING: Self =
        Self::of("onetime_outbox", "topic, due_at").only("state = 'pending'");
    #[cfg(feature = "console")]
    pub(crate) const WAITING: Self =
        Self::of("onetime_outbox", "ordering_key, ordinal").only("state = 'waiting'");
    pub(crate) const DEAD: Self = Self::of("onetime_outbox", "id DESC").only("state = 'dead'");

    pub(crate) const fn of(table: &'a str, order: &'a str) -> Self {
        Self { table, only: "1 = 1", order }
    }

    pub(crate) const fn only(self, only: &'a str) -> Self {
        Self { only, ..self }
    }

    /// A subquery for the first [`SAMPLE_ROWS`] rows.
    pub(crate) fn first_rows(self, columns: &str) -> String {
        let Self { table, only, order } = self;
        format!(
            "(SELECT {columns} FROM {{{table}}} WHERE {only} ORDER BY {order} LIMIT {SAMPLE_ROWS}) AS sample"
        )
    }
}

impl Admin {
    /// Counts the rows of one end: all of them or, when sampling, up to [`SAMPLE_ROWS`].
    pub(crate) async fn count(&self, end: End<'_>) -> Result<u64, Error> {
        self.number(match self.is_sampling {
            true => format!("SELECT COUNT(*) FROM {}", end.first_rows("1 AS one")),
            false => format!("SELECT COUNT(*) FROM {{{}}} WHERE {}", end.table, end.only),
        })
        .await
    }

    /// Counts the rows that meet a condition which no index follows. When sampling, it looks only at
    /// these ends of one table, where such rows gather.
    pub(crate) async fn count_where(
        &self,
        ends: &[End<'_>],
        condition: &str,
    ) -> Result<u64, Error> {
        if !self.is_sampling {
            return self.count(ends[0].only(condition)).await;
        }
        let columns = format!("id, CASE WHEN {condition} THEN 1 END AS hit");
        let hits = ends
            .iter()
            .map(|end| format!("SELECT id FROM {} WHERE hit = 1", end.first_rows(&columns)));
        self.number(format!(
            "SELECT COUNT(*) FROM ({}) AS hits",
            Vec::from_iter(hits).join(" UNION ")
        ))
        .await
    }

    /// MySQL's index of lines holds the other states too, but it has one by state and id.
    #[cfg(feature = "console")]
    pub(crate) fn waiting(&self) -> Result<End<'static>, Error> {
        use onetime::kit::Engine;

        Ok(match Engine::of(&self.db)? {
            Engine::Postgres | Engine::Sqlite => End::WAITING,
            Engine::MySql => End { order: "id", ..End::WAITING },
        })
    }

    /// Each topic that has pending messages, with those of the partition among the ones that are due first.
    pub(crate) async fn pending_by_topic(
        &self,
        partition: Option<&Partition>,
    ) -> Result<Vec<Pending>, Error> {
        let mut topics: Vec<String> = Vec::new();
        while topics.len() < MOST_TOPICS {
            let text = "SELECT topic FROM {onetime_outbox} WHERE state = 'pending' AND topic > ? ORDER BY topic LIMIT 1";
            let select =
                Sql::new(&self.schema, text).bind(topics.last().cloned().unwrap_or_default());
            let Some(next) = select.column(&self.db, "topic").await?.pop() else { break };
            topics.push(next);
        }
        let rows = (ROWS_FOR_ALL_TOPICS / topics.len().max(1) as u64).min(SAMPLE_ROWS);
        let since = partition
            .map_or("available_at", |_| "CASE WHEN partition_name = ? THEN available_at END");
        let text = format!(
            "SELECT COUNT(*) AS seen, COUNT(since) AS pending, COALESCE({{now}} - MIN(since), 0) AS oldest FROM (\
                SELECT {since} AS since FROM {{onetime_outbox}} WHERE state = 'pending' AND topic = ? ORDER BY due_at LIMIT {rows}\
             ) AS sample"
        );
        let mut all = Vec::new();
        for topic in topics {
            let select = Sql::new(&self.schema, &text)
                .bind_all(partition.map(|partition| partition.as_str().into()));
            let Some(row) = select.bind(&topic).row(&self.db).await? else { continue };
            let number =
                |name| row.try_get::<i64>("", name).map(|number| number.max(0).unsigned_abs());
            let (count, oldest) = (number("pending")?, Duration::from_millis(number("oldest")?));
            all.push(Pending { topic, count, oldest, is_capped: number("seen")? == rows });
        }
        Ok(all)
    }

    /// A count in words, which say so if it stopped at the end of its sample.
    pub(crate) fn amount(&self, count: u64) -> String {
        if self.is_capped(count) { format!("{count} or more") } else { count.to_string() }
    }

    pub(crate) fn is_capped(&self, count: u64) -> bool {
        self.is_sampling && count >= SAMPLE_ROWS
    }

    pub(crate) async fn number(&self, query: String) -> Result<u64, Error> {
        Ok(Sql::new(&self.schema, query).scanning().number(&self.db).await?.max(0).unsigned_abs())
    }
}
