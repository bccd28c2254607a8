use std::time::{Duration, SystemTime};

use onetime::{
    Error, ErrorKind,
    claims::State,
    kit::{self, Engine, Sql},
};

use crate::Admin;

const MAX_SKEW: Duration = Duration::from_secs(5);
const MAX_TIME_AHEAD: Duration = Duration::from_secs(5 * 60);
const MAX_UNSETTLED_AGE: Duration = Duration::from_secs(60 * 60);
const MAX_PENDING_AGE: Duration = Duration::from_secs(10 * 60);
const MAX_PRUNING_LAG: Duration = Duration::from_secs(60 * 60);

/// The tables that requests write to, each with its column of expiry if it has one.
const TABLES: &[(&str, Option<&str>)] = &[
    ("onetime_result_expiries", Some("expires_at")),
    ("onetime_claims", Some("expires_at")),
    ("onetime_nonces", Some("expires_at")),
    ("onetime_links", Some("kept_until")),
    ("onetime_link_visits", Some("expires_at")),
    ("onetime_link_limits", Some("expires_at")),
    ("onetime_webhook_deliveries", Some("expires_at")),
    ("onetime_webhook_objects", Some("expires_at")),
    ("onetime_outbox", Some("expires_at")),
    ("onetime_outbox_logical_keys", Some("expires_at")),
    ("onetime_outbox_ordering_keys", None),
    ("onetime_outbox_pauses", None),
    ("onetime_contradictions", None),
    ("onetime_endpoints", None),
    ("onetime_endpoint_attempts", Some("expires_at")),
    ("onetime_payments", Some("expires_at")),
    ("onetime_outbox_subscribers", None),
];

/// The result of one of the [doctor](Admin::doctor)'s checks.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The check's stable name.
    pub check: &'static str,
    /// What was seen.
    pub observed: String,
    /// What to do about it, if anything is wrong.
    pub advice: Option<String>,
}

impl Finding {
    /// Whether there is nothing to do.
    pub fn is_healthy(&self) -> bool {
        self.advice.is_none()
    }

    fn new(check: &'static str, observed: impl Into<String>, wrong: bool, advice: &str) -> Self {
        Self { check, observed: observed.into(), advice: wrong.then(|| advice.to_owned()) }
    }
}

impl Admin {
    /// Checks the database's health. It changes nothing, and reads whole tables.
    pub async fn doctor(&self) -> Result<Vec<Finding>, Error> {
        let missing =
            self.migrator().status(&self.db).await?.iter().filter(|step| !step.applied).count();
        let absent = self.migrator().missing(&self.db).await?.join(", ");
        if missing > 0 {
            let observed = format!("{missing} missing, for want of {absent}");
            let advice = "Run `onetime migrate up`, or name the right schema.";
            return Ok(vec![Finding::new("migrations", observed, true, advice)]);
        }
        let mut findings = vec![
            Finding::new("migrations", "0 missing", false, ""),
            self.clock().await?,
            self.isolation().await?,
            self.pruning().await?,
        ];
        findings.extend(self.unfinished().await?);
        findings.extend(self.backlog().await?);
        findings.extend([
            self.structure(&absent).await?,
            self.writable().await?,
            self.future_times().await?,
            self.contradictions().await?,
        ]);
        Ok(findings)
    }

    async fn contradictions(&self) -> Result<Finding, Error> {
        let count = self.count("{onetime_contradictions}").await?;
        let advice = "A peer's later answer disagrees with what your books say. See `onetime claim \
            contradictions`, put each right by hand, and then dismiss it.";
        Ok(Finding::new("contradictions", format!("{count} not dismissed"), count > 0, advice))
    }

    async fn structure(&self, absent: &str) -> Result<Finding, Error> {
        let mut faults = Vec::from_iter((!absent.is_empty()).then(|| format!("missing {absent}")));
        if self.count("{onetime_never}").await? > 0 {
            faults.push("onetime_never has rows, which disarm the guards".into());
        }
        let advice = "Make the tables match those that `onetime migrate up` creates in an empty \
            database. Without a guard unfinished work can commit, and without an index requests scan.";
        let observed =
            if faults.is_empty() { "all indexes and guards".into() } else { faults.join("; ") };
        Ok(Finding::new("structure", observed, !faults.is_empty(), advice))
    }

    /// The database checks privileges and its own mode even for a statement that matches no row.
    async fn writable(&self) -> Result<Finding, Error> {
        let advice = "Connect to the primary, as a user who may insert, update and delete. \
            Until then every request fails.";
        for (table, _) in TABLES {
            for write in [
                format!("INSERT INTO {{{table}}} SELECT * FROM {{{table}}} WHERE 1 = 0"),
                format!("UPDATE {{{table}}} SET id = id WHERE 1 = 0"),
                format!("DELETE FROM {{{table}}} WHERE 1 = 0"),
            ] {
                match Sql::new(&self.schema, write).execute(&self.db).await {
                    Ok(_) => {}
                    Err(error)
                        if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Database) =>
                    {
                        return Ok(Finding::new(
                            "writable",
                            format!("{table}: {error}"),
                            true,
                            advice,
                        ));
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(Finding::new("writable", "every table", false, advice))
    }

    async fn future_times(&self) -> Result<Finding, Error> {
        let future = format!("{{now}} + {}", kit::millis(MAX_TIME_AHEAD));
        let mut ahead = 0;
        for rows in [
            format!("{{onetime_claims}} WHERE completed_at IS NULL AND created_at > {future}"),
            format!(
                "{{onetime_outbox}} WHERE finished_at IS NULL AND created_at > {future} AND due_at > {future}"
            ),
        ] {
            ahead += self.count(&rows).await?;
        }
        let advice = "The database's clock was ahead when these were written, so they wait for a \
            time that it has not reached. `onetime outbox retry --state pending` sends the messages now.";
        let observed = format!("{ahead} unfinished claims and messages from the future");
        Ok(Finding::new("future_times", observed, ahead > 0, advice))
    }

    async fn count(&self, rows: &str) -> Result<i64, Error> {
        Sql::new(&self.schema, format!("SELECT COUNT(*) FROM {rows}"))
            .scanning()
            .number(&self.db)
            .await
    }

    async fn clock(&self) -> Result<Finding, Error> {
        let before = kit::to_stored_time(SystemTime::now());
        let theirs = Sql::new(&self.schema, "SELECT {now}").number(&self.db).await?;
        let after = kit::to_stored_time(SystemTime::now());
        let skew_ms = (before - theirs).max(theirs - after).max(0);
        Ok(Finding::new(
            "clock",
            format!("{skew_ms} ms from this machine's"),
            skew_ms > kit::millis(MAX_SKEW),
            "Synchronise the clocks. From 5 minutes apart, nothing is pruned and fresh nonces can be refused.",
        ))
    }

    async fn isolation(&self) -> Result<Finding, Error> {
        let (query, column, suitable): (_, _, &[&str]) = match Engine::of(&self.db)? {
            Engine::Postgres => (
                "SHOW default_transaction_isolation",
                "default_transaction_isolation",
                &["read committed"],
            ),
            Engine::MySql => (
                "SHOW VARIABLES WHERE Variable_name IN ('transaction_isolation', 'tx_isolation')",
                "Value",
                &["read committed", "repeatable read"],
            ),
            Engine::Sqlite => ("SELECT 'one writer' AS level", "level", &["one writer"]),
        };
        let level: String =
            Sql::new(&self.schema, query).column(&self.db, column).await?.pop().unwrap_or_default();
        let level = level.to_lowercase().replace('-', " ");
        let advice = "Make READ COMMITTED the default. Stricter levels turn races into retryable \
            errors, and MySQL's READ UNCOMMITTED can replay a result that never commits.";
        Ok(Finding::new("isolation", &level, !suitable.contains(&&*level), advice))
    }

    async fn pruning(&self) -> Result<Finding, Error> {
        let mut overdue = 0;
        let lag = kit::millis(MAX_PRUNING_LAG);
        for (table, expiry) in TABLES {
            if let Some(expiry) = expiry {
                overdue +=
                    self.count(&format!("{{{table}}} WHERE {expiry} < {{now}} - {lag}")).await?;
            }
        }
        let advice =
            "Spawn `Maintenance` with each kit in the application, or run `onetime prune`.";
        Ok(Finding::new(
            "pruning",
            format!("{overdue} rows expired over an hour ago"),
            overdue > 0,
            advice,
        ))
    }

    async fn unfinished(&self) -> Result<[Finding; 2], Error> {
        const SAMPLE: u32 = 1000;
        let claims = self.claims().unfinished(&self.db, SAMPLE).await?;
        let stuck = claims
            .iter()
            .filter(|claim| claim.state == State::Abandoned || claim.age() > MAX_UNSETTLED_AGE);
        let stuck = stuck.count();
        let more = if stuck == SAMPLE as usize { " or more" } else { "" };
        let spends = self.claims().stats(&self.db).await?.abandoned_nonces
            + self.links().stats(&self.db).await?.abandoned;
        Ok([
            Finding::new(
                "unfinished_claims",
                format!("{stuck}{more} abandoned, or unsettled for over an hour"),
                stuck > 0,
                "Run the sweep. See `onetime claim list`, and release a claim only if its effect did not happen.",
            ),
            Finding::new(
                "unfinished_spends",
                format!("{spends} nonces and links abandoned"),
                spends > 0,
                "The application committed after a cancelled call: use `onetime::transaction`. \
                 These stay unusable until they are pruned.",
            ),
        ])
    }

    async fn backlog(&self) -> Result<[Finding; 2], Error> {
        let stats = self.outbox().stats(&self.db).await?;
        Ok([
            Finding::new(
                "outbox",
                format!(
                    "{} pending, the oldest for {} s",
                    stats.pending,
                    stats.oldest_pending.as_secs()
                ),
                stats.oldest_pending > MAX_PENDING_AGE,
                "See `onetime outbox list --state pending`: with no attempts, the topic is paused or no relay handles it.",
            ),
            Finding::new(
                "dead_letters",
                format!("{} dead", stats.dead),
                stats.dead > 0,
                "See `onetime outbox list --state dead`, then retry or discard them.",
            ),
        ])
    }
}
