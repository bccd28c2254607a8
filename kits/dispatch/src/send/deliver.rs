//! The relay's handler: post, log, and judge the endpoint. Deliveries that run together share their
//! statements.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use onetime::{
    AsPool, Error, ErrorKind, Onetime, Pool,
    kit::{self, Groups},
};
use onetime_outbox::{Delivery, Failure, Outbox, Relay, Topic};
use sea_orm::{FromQueryResult, Value};
use tokio::sync::OnceCell;
use uuid::Uuid;

use super::{
    dispatch::Dispatch,
    post::{Clients, Posted, Request},
    publish::{ENDPOINT, EVENT_ID, EVENT_TYPE, TOPIC},
    secrets::Secrets,
};

const REQUESTS_PER_ENDPOINT: usize = 4;

/// How long an endpoint is left alone after a 429, 502 or 504 that names no time.
const THROTTLED_FOR: Duration = Duration::from_secs(10);

/// What a handler gets for the database, beyond the receiver's time.
const BOOKKEEPING_TIME: Duration = Duration::from_secs(15);

struct Sender {
    dispatch: Dispatch,
    pool: Pool,
    /// Made at the first delivery, since a handle gets a new sender for each setting.
    clients: OnceCell<Clients>,
    open: OpenRequests,
    targets: Groups<Uuid, Option<Arc<Target>>>,
    log: Groups<Entry, ()>,
}

impl Dispatch {
    /// The service of a handle, with its keyring and its outbox. The handle's relay delivers the events,
    /// with the settings that were given last. A later call returns the service with those settings.
    pub fn of(once: &Onetime) -> Self {
        let latest = once.state(|| Arc::new(Mutex::new(None::<Self>)));
        if let Some(dispatch) = latest.lock().unwrap_or_else(PoisonError::into_inner).clone() {
            return dispatch;
        }
        // The service holds `register`, so a strong reference would keep both alive for ever.
        let (latest, relay, pool) = (Arc::downgrade(&latest), Relay::of(once), once.pool());
        let register = move |dispatch: &Self| {
            if let Some(latest) = latest.upgrade() {
                *latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(dispatch.clone());
            }
            drop(dispatch.handler_in(relay.clone().without(TOPIC), pool.clone(), None));
        };
        let dispatch = Self::new(Outbox::of(once), once.keyring().clone());
        Self { register: Some(Arc::new(register)), ..dispatch }.registered()
    }

    /// Makes a relay deliver this kit's events, under the topic `onetime.dispatch`.
    pub fn add_to(&self, relay: Relay, pool: impl AsPool) -> Result<Relay, Error> {
        Ok(self.handler_in(relay, pool.pool(), Some(Clients::new(self)?)))
    }

    fn handler_in(&self, relay: Relay, pool: Pool, clients: Option<Clients>) -> Relay {
        let reads = Arc::new((self.clone(), pool.clone()));
        let writes = Arc::clone(&reads);
        let targets = Groups::new(1, async move |ids| targets(&reads.0, &reads.1, ids).await);
        let log = Groups::new(2, async move |entries| write(&writes.0, &writes.1, entries).await);
        let sender = Arc::new(Sender {
            dispatch: self.clone(),
            pool,
            clients: OnceCell::new_with(clients),
            open: OpenRequests::default(),
            targets,
            log,
        });
        let topic = Topic::new(TOPIC)
            .keyring(self.keyring.clone())
            .concurrency(self.concurrency)
            .lane_concurrency(REQUESTS_PER_ENDPOINT)
            .timeout(self.timeout.saturating_add(BOOKKEEPING_TIME))
            // The handler gives up first. Only a fault on our side runs into this and makes a dead letter.
            .max_attempts(self.max_attempts.saturating_add(3))
            .backoff(self.backoff.0, self.backoff.1);
        relay.handle(topic, async move |delivery| sender.deliver(&delivery).await)
    }
}

impl Sender {
    async fn deliver(&self, delivery: &Delivery) -> Result<(), Failure> {
        let id_in = |name| delivery.header(name).and_then(|id| id.parse::<Uuid>().ok());
        let ids = id_in(ENDPOINT).zip(id_in(EVENT_ID));
        let (endpoint, event) =
            ids.ok_or_else(|| Failure::permanent("the message names no endpoint or event"))?;
        let target = self.targets.submit(endpoint, 0).await?;
        let target = target.filter(|target| target.partition_name == delivery.partition().as_str());
        let target = target.ok_or_else(|| Failure::discard("the endpoint was deleted"))?;

        let posted = match target.disabled_at {
            Some(_) => Posted::unanswered("skipped", Duration::ZERO),
            None => {
                let most = self.dispatch.max_endpoints as usize * REQUESTS_PER_ENDPOINT;
                let tenant = (onetime::Schema::current(), target.partition_name.clone());
                let permit = self.open.permit(&tenant, most);
                let _permit =
                    permit.ok_or_else(|| Failure::snooze(Duration::from_secs(1)).hold_lane())?;
                let secrets = Secrets::open(
                    &self.dispatch.keyring,
                    endpoint,
                    &target.partition_name,
                    &target.secrets,
                )?;
                let (event_id, body) = (&event.to_string(), delivery.payload());
                let request = Request {
                    url: &target.url,
                    secrets: &secrets,
                    now: target.read_at,
                    event_id,
                    body,
                };
                let clients =
                    self.clients.get_or_try_init(async || Clients::new(&self.dispatch)).await?;
                clients.post(&self.dispatch, request).await?
            }
        };
        metrics::counter!("onetime_dispatch_attempts_total", "outcome" => posted.outcome)
            .increment(1);
        let logged =
            self.log.submit(entry(delivery, endpoint, event, &posted), posted.answer.len()).await;
        let judged = self.judge(delivery, endpoint, &target, &posted).await;
        if let Err(error) = logged.as_ref().and(judged.as_ref()) {
            tracing::warn!(%endpoint, %error, "an attempt at an endpoint was not recorded in full");
        }
        // An event is given up only once its attempt is in the log, where a recovery looks for it.
        self.verdict(delivery, &target, &posted, logged.is_ok() && judged.is_ok())
    }

    fn verdict(
        &self,
        delivery: &Delivery,
        target: &Target,
        posted: &Posted,
        is_recorded: bool,
    ) -> Result<(), Failure> {
        let reason = posted.status.map_or_else(
            || format!("{} {}", posted.outcome, posted.answer).trim_end().to_owned(),
            |status| format!("the receiver answered {status}"),
        );
        let is_over = posted.outcome == "skipped"
            || posted.status == Some(410)
            || delivery.attempt() >= self.dispatch.max_attempts;
        match (
            posted.outcome,
            posted
                .retry_after
                .or(matches!(posted.status, Some(429 | 502 | 504)).then_some(THROTTLED_FOR)),
        ) {
            ("delivered", _) => Ok(()),
            // A discard lets the lane's next event go at once, which a receiver that keeps failing must be spared.
            ("refused" | "unreachable", _)
                if is_over && is_recorded && target.failing_since.is_some() =>
            {
                Err(Failure::discard(reason).after(Duration::from_secs(1)).hold_lane())
            }
            _ if is_over && is_recorded => Err(Failure::discard(reason)),
            (_, Some(pause)) => Err(Failure::retry(reason).after(pause).hold_lane()),
            (_, None) => Err(Failure::retry(reason)),
        }
    }

    /// Writes only when the endpoint's health changes. An answer from a URL that has since been
    /// replaced says nothing about it.
    async fn judge(
        &self,
        delivery: &Delivery,
        endpoint: Uuid,
        target: &Target,
        posted: &Posted,
    ) -> Result<(), Error> {
        let has_failed_for_long =
            |since| target.read_at - since >= kit::millis(self.dispatch.disable_after);
        let (since, only) = match (posted.outcome, target.failing_since) {
            ("skipped", _) | ("delivered", None) => return Ok(()),
            ("delivered", Some(_)) => ("NULL", ""),
            _ if posted.status == Some(410) => {
                return self.disable(delivery, endpoint, target, "gone").await;
            }
            (_, Some(since)) if has_failed_for_long(since) => {
                if self.was_failing_until_now(endpoint, target).await? {
                    return self.disable(delivery, endpoint, target, "failing").await;
                }
                ("{now}", "")
            }
            (_, Some(_)) => return Ok(()),
            (_, None) => ("{now}", "AND failing_since IS NULL"),
        };
        let update = self.dispatch.sql(format!(
            "UPDATE {{onetime_endpoints}} SET failing_since = {since} WHERE endpoint_id = ? AND url = ? {only}"
        ));
        update.bind(endpoint).bind(&*target.url).execute(&self.pool).await.map(drop)
    }

    /// An endpoint that failed long ago, and has had no event since, starts afresh. The latest
    /// attempts are left out, since they may have run beside this one.
    async fn was_failing_until_now(&self, endpoint: Uuid, target: &Target) -> Result<bool, Error> {
        let Dispatch { disable_after, backoff: (_, longest_pause), .. } = self.dispatch;
        let just_now =
            target.read_at - kit::millis((disable_after / 2).min(Duration::from_secs(60)));
        let text = "SELECT attempted_at FROM {onetime_endpoint_attempts} WHERE endpoint_id = ? \
            AND attempted_at <= ? ORDER BY id DESC LIMIT 1";
        let earlier = self
            .dispatch
            .sql(text)
            .bind(endpoint)
            .bind(just_now)
            .column::<i64>(&self.pool, "attempted_at")
            .await?;
        Ok(earlier
            .iter()
            .any(|at| just_now - at <= 2 * kit::millis(longest_pause.max(Duration::from_secs(60)))))
    }

    async fn disable(
        &self,
        delivery: &Delivery,
        endpoint: Uuid,
        target: &Target,
        reason: &'static str,
    ) -> Result<(), Error> {
        let disabled = onetime::transaction(&self.pool, async |tx| {
            let text = "UPDATE {onetime_endpoints} SET disabled_at = {now}, disabled_reason = ? \
                WHERE endpoint_id = ? AND url = ? AND disabled_at IS NULL AND (? = 'gone' OR failing_since = ?)";
            let changed = self
                .dispatch
                .sql(text)
                .bind(reason)
                .bind(endpoint)
                .bind(&*target.url)
                .bind(reason)
                .bind(target.failing_since)
                .execute(tx)
                .await?;
            let now = self.dispatch.records.find(tx, delivery.partition(), endpoint).await?;
            if now.enabled {
                return Err(Error::new(
                    ErrorKind::Conflict,
                    "the endpoint has changed or recovered meanwhile",
                ));
            }
            if let (1, Some(tell)) = (changed, &self.dispatch.on_disabled) {
                tell(kit::detach(tx)?, now).await?;
            }
            Ok::<_, Error>(changed == 1)
        });
        if disabled.await? {
            tracing::warn!(%endpoint, reason, "an endpoint is disabled");
            metrics::counter!("onetime_dispatch_disabled_total", "reason" => reason).increment(1);
        }
        Ok(())
    }
}

fn entry(delivery: &Delivery, endpoint: Uuid, event: Uuid, posted: &Posted) -> Entry {
    [
        Uuid::now_v7().into(),
        delivery.partition().as_str().into(),
        endpoint.into(),
        delivery.id().into(),
        event.into(),
        delivery.header(EVENT_TYPE).unwrap_or_default().into(),
        posted.outcome.into(),
        posted.status.map_or(0, i32::from).into(),
        kit::millis(posted.duration).into(),
        posted.answer.as_str().into(),
    ]
}

/// An endpoint as a delivery needs it.
#[derive(FromQueryResult)]
pub(super) struct Target {
    endpoint_id: Uuid,
    pub partition_name: String,
    pub url: String,
    pub secrets: Vec<u8>,
    pub disabled_at: Option<i64>,
    pub failing_since: Option<i64>,
    pub read_at: i64,
}

/// It is read for each attempt, so that a change to an endpoint holds at once.
pub(super) async fn targets(
    dispatch: &Dispatch,
    pool: &Pool,
    ids: Vec<Uuid>,
) -> Result<Vec<Option<Arc<Target>>>, Error> {
    let text = "SELECT endpoint_id, partition_name, url, secrets, disabled_at, failing_since, {now} AS read_at \
        FROM {onetime_endpoints} WHERE endpoint_id {in}";
    let found: Vec<Target> = dispatch.sql(text).bind_list(ids.iter().copied()).all(pool).await?;
    let found: HashMap<_, _> =
        found.into_iter().map(|target| (target.endpoint_id, Arc::new(target))).collect();
    Ok(ids.iter().map(|id| found.get(id).cloned()).collect())
}

const COLUMNS: &str = "id, partition_name, endpoint_id, message_id, event_id, event_type, outcome, status, duration_ms, answer";

/// The values of [`COLUMNS`]. None may be NULL, which SeaORM's arrays cannot hold.
pub(super) type Entry = [Value; 10];

pub(super) async fn write(
    dispatch: &Dispatch,
    pool: &Pool,
    entries: Vec<Entry>,
) -> Result<Vec<()>, Error> {
    let (count, retention_ms) = (entries.len(), kit::millis(dispatch.log_retention));
    let head =
        format!("INSERT INTO {{onetime_endpoint_attempts}} ({COLUMNS}, attempted_at, expires_at)");
    let insert = match kit::Engine::of(pool)? {
        // One text for any number of rows, so that it is prepared once.
        kit::Engine::Postgres if !kit::is_distributed(pool, &dispatch.records.schema) => {
            let select = format!(
                "{head} SELECT *, {{now}}, {{now}} + ? FROM unnest({})",
                ["?"; 10].join(", ")
            );
            dispatch.sql(select).bind(retention_ms).bind_all(columns(entries))
        }
        kit::Engine::Postgres | kit::Engine::Sqlite | kit::Engine::MySql => {
            let row = format!("({}, {{now}}, {{now}} + {retention_ms})", ["?"; 10].join(", "));
            dispatch
                .sql(format!("{head} VALUES {}", vec![row; count].join(", ")))
                .bind_all(entries.into_iter().flatten())
        }
    };
    insert.execute(pool).await.map(|_| vec![(); count])
}

fn columns(entries: Vec<Entry>) -> impl Iterator<Item = Value> {
    let mut columns: [Vec<Value>; 10] = Default::default();
    for entry in entries {
        columns.iter_mut().zip(entry).for_each(|(column, value)| column.push(value));
    }
    columns.into_iter().filter_map(|column| {
        Some(Value::Array(column.first()?.array_type(), Some(Box::new(column))))
    })
}

/// A partition's name, within its schema.
type Tenant = (onetime::Schema, String);

/// Counts each partition's open requests. Its lanes alone would not bound them, since a deleted
/// endpoint's requests stay open while a new endpoint takes its place.
#[derive(Default)]
pub(super) struct OpenRequests(Mutex<HashMap<Tenant, usize>>);

pub(super) struct Permit<'a>(&'a OpenRequests, &'a Tenant);

impl OpenRequests {
    pub(super) fn permit<'a>(&'a self, partition: &'a Tenant, most: usize) -> Option<Permit<'a>> {
        let mut counts = self.counts();
        let count = counts.entry(partition.clone()).or_default();
        (*count < most).then(|| {
            *count += 1;
            Permit(self, partition)
        })
    }

    fn counts(&self) -> MutexGuard<'_, HashMap<Tenant, usize>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut counts = self.0.counts();
        match counts.get_mut(self.1) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(counts.remove(self.1)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_partition_waits_and_no_other() {
        let open = OpenRequests::default();
        let [a, b] = ["a", "b"].map(|name| (onetime::Schema::new(name).unwrap(), "global".into()));
        let permits = [&a, &a, &b].map(|tenant| open.permit(tenant, 2).unwrap());
        assert!(open.permit(&a, 2).is_none());
        drop(permits);
        assert!(open.counts().is_empty());
    }
}
