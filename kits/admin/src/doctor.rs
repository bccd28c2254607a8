use std::time::{Duration, SystemTime};

use onetime::{
    Error,
    claims::State,
    kit::{self, Sql},
};
use sea_orm::DbBackend;

use crate::Admin;

const MAX_SKEW: Duration = Duration::from_secs(5);
const MAX_UNSETTLED_AGE: Duration = Duration::from_secs(60 * 60);
const MAX_PENDING_AGE: Duration = Duration::from_secs(10 * 60);
const MAX_PRUNING_LAG: Duration = Duration::from_secs(60 * 60);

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
        let advice = "Run `onetime migrate up`, or name the right schema.";
        let migrations =
            Finding::new("migrations", format!("{missing} missing"), missing > 0, advice);
        if missing > 0 {
            return Ok(vec![migrations]);
        }
        let mut findings =
            vec![migrations, self.clock().await?, self.isolation().await?, self.pruning().await?];
        findings.extend(self.unfinished().await?);
        findings.extend(self.backlog().await?);
        Ok(findings)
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
            "Synchronise the clocks. From 5 minutes apart, fresh nonces can be refused.",
        ))
    }

    async fn isolation(&self) -> Result<Finding, Error> {
        let (query, column, suitable): (_, _, &[&str]) = match self.db.get_database_backend() {
            DbBackend::Postgres => ("SHOW default_transaction_isolation", 0, &["read committed"]),
            DbBackend::MySql => (
                "SHOW VARIABLES WHERE Variable_name IN ('transaction_isolation', 'tx_isolation')",
                1,
                &["read committed", "repeatable read"],
            ),
            _ => ("SELECT 'one writer'", 0, &["one writer"]),
        };
        let row = Sql::new(&self.schema, query).row(&self.db).await?;
        let level: String =
            row.map(|row| row.try_get_by_index(column)).transpose()?.unwrap_or_default();
        let level = level.to_lowercase().replace('-', " ");
        let advice = "Make READ COMMITTED the default. Stricter levels turn races into retryable \
            errors, and MySQL's READ UNCOMMITTED can replay a result that never commits.";
        Ok(Finding::new("isolation", &level, !suitable.contains(&&*level), advice))
    }

    async fn pruning(&self) -> Result<Finding, Error> {
        let mut overdue = 0;
        for (table, column) in [
            ("claims", "expires_at"),
            ("nonces", "expires_at"),
            ("links", "kept_until"),
            ("outbox", "expires_at"),
            ("outbox_logical_keys", "expires_at"),
        ] {
            let text =
                format!("SELECT COUNT(*) FROM {{onetime_{table}}} WHERE {column} < {{now}} - ?");
            overdue += Sql::new(&self.schema, text)
                .bind(kit::millis(MAX_PRUNING_LAG))
                .number(&self.db)
                .await?;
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
                "See `onetime outbox list --state pending`: with no attempts, no relay handles the topic.",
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
