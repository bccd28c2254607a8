use std::{collections::BTreeMap, time::Duration};

use askama::Template;
use axum::response::Response;
use onetime::{Error, kit::Sql};

use super::{
    activity::{Chart, charts},
    show,
    visit::{MENU, Visit, render},
};
use crate::{
    Finding,
    sample::{End, SAMPLE_ROWS},
};

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview<'a> {
    visit: &'a Visit,
    problems: Vec<Finding>,
    healthy: Vec<Finding>,
    is_migrated: bool,
    topics: BTreeMap<String, Topic>,
    /// Whether a count stopped at the end of its sample.
    is_capped: bool,
    charts: Vec<Chart>,
}

#[derive(Default)]
struct Topic {
    pending: u64,
    has_more: bool,
    waiting: u64,
    dead: u64,
    oldest: Duration,
    paused: bool,
}

pub(super) async fn page(visit: &Visit) -> Result<Response, Error> {
    let findings = match visit.visitor.partition {
        Some(_) => Vec::new(),
        None => visit.admin.findings(visit.visitor.may_act).await?,
    };
    let (healthy, problems): (Vec<_>, Vec<_>) = findings.into_iter().partition(Finding::is_healthy);
    let is_migrated = problems.iter().all(|problem: &Finding| problem.check != "migrations");
    let mut page = Overview {
        visit,
        problems,
        healthy,
        is_migrated,
        topics: BTreeMap::new(),
        is_capped: false,
        charts: Vec::new(),
    };
    if is_migrated {
        page.count_topics().await?;
        page.charts = charts(visit).await?;
    }
    render(&page)
}

impl Overview<'_> {
    async fn count_topics(&mut self) -> Result<(), Error> {
        let (admin, partition) = (&self.visit.admin, self.visit.visitor.partition.as_ref());
        for pending in admin.pending_by_topic(partition).await? {
            self.is_capped |= pending.is_capped;
            if pending.count > 0 {
                let topic = Topic {
                    pending: pending.count,
                    has_more: pending.is_capped,
                    oldest: pending.oldest,
                    ..Topic::default()
                };
                self.topics.insert(pending.topic, topic);
            }
        }
        for (name, count) in self.by_topic(admin.waiting()?).await? {
            self.topics.entry(name).or_default().waiting = count;
        }
        for (name, count) in self.by_topic(End::DEAD).await? {
            self.topics.entry(name).or_default().dead = count;
        }
        let paused = Sql::new(&admin.schema, "SELECT id FROM {onetime_outbox_pauses}");
        for name in paused.column::<String>(&admin.db, "id").await? {
            if partition.is_none() || self.topics.contains_key(&name) {
                self.topics.entry(name).or_default().paused = true;
            }
        }
        Ok(())
    }

    async fn by_topic(&mut self, end: End<'_>) -> Result<Vec<(String, u64)>, Error> {
        let partition = self.visit.visitor.partition.as_ref();
        let visible = partition.map_or("1", |_| "CASE WHEN partition_name = ? THEN 1 END");
        let first = end.first_rows(&format!("topic, {visible} AS visible"));
        let text = format!(
            "SELECT topic, COUNT(*) AS all_rows, COUNT(visible) AS visible FROM {first} GROUP BY topic"
        );
        let select = Sql::new(&self.visit.admin.schema, text)
            .bind_all(partition.map(|partition| partition.as_str().into()));
        let (mut counts, mut seen) = (Vec::new(), 0);
        for row in select.rows(self.visit.db()).await? {
            seen += row.try_get::<i64>("", "all_rows")?.unsigned_abs();
            let visible = row.try_get::<i64>("", "visible")?.unsigned_abs();
            if visible > 0 {
                counts.push((row.try_get("", "topic")?, visible));
            }
        }
        self.is_capped |= seen >= SAMPLE_ROWS;
        Ok(counts)
    }
}
