//! Writes the log of deliveries, and runs an event from it again.

use std::collections::BTreeMap;

use onetime::{
    Admission, Admit, AsPool, Db, Error, ErrorKind, Partition, Pool, Tx,
    kit::{self, Sql},
};
use uuid::Uuid;

use crate::{
    Event, Log, Webhooks,
    endpoint::UNNAMED,
    records::event_hash,
    siblings::{owner_of, row_id},
    webhooks::Endpoints,
};

pub(crate) const HANDLED: &str = "handled";
pub(crate) const IGNORED: &str = "ignored";

/// The first byte of a stored event.
const CLEAR: u8 = 0;
const SEALED: u8 = 1;

const MARKS: &str = "onetime-marks";

/// What a logged event's claim depends on, besides its body and headers.
#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Marks {
    sibling: Option<String>,
    guard: Option<String>,
    id_scope: Option<String>,
    content: Option<String>,
}

pub(crate) fn count(event: &Event, outcome: &'static str) {
    metrics::counter!("onetime_webhook_events_total", "provider" => event.provider(), "outcome" => outcome).increment(1);
}

fn not_logged(event: &Event, error: Error) -> Error {
    tracing::warn!(%error, provider = event.provider(), "a webhook's delivery was not logged");
    Error::new(ErrorKind::Unavailable, "the delivery was not logged").with_source(error)
}

impl Webhooks {
    /// Logs each delivery of a verified event, for [`WebhookRecords`](crate::WebhookRecords), or with `None`
    /// logs none. With a handle, the default is [`Log::new`].
    ///
    /// A handled event's entry commits with its claim, and any other costs a write of its own.
    /// Requests that cannot be verified are only counted, by endpoint and reason.
    pub fn log(mut self, log: impl Into<Option<Log>>) -> Self {
        self.log = Some(log.into());
        self
    }

    /// Only a handle, or a pool that was given a keyring, can seal what is logged unasked.
    fn log_on(&self, db: &impl Db) -> Option<Log> {
        self.log.unwrap_or_else(|| kit::keyring_of(db, None).map(|_| Log::new()))
    }

    /// Runs `handler` on a logged event, whether or not it has been handled before. An event that
    /// had failed or was ignored is claimed, so that its provider's retry does not run it once more. The run is logged.
    ///
    /// It is `not_found` unless this provider's delivery was logged in this partition with its body.
    pub async fn run_again<T, E: From<Error>, F: Future<Output = Result<T, E>>>(
        &self,
        db: &impl AsPool,
        partition: &Partition,
        delivery: Uuid,
        handler: impl FnOnce(Tx<'static>, Event) -> F,
    ) -> Result<T, E> {
        let db = &db.pool();
        let logged = self.logged_event(db, partition, delivery).await?;
        self.run_logged(db, logged, false, handler).await
    }

    /// As [`run_again`](Self::run_again), unless the event has been handled meanwhile, which is `nonce_already_used`. It
    /// is `not_found` too if the delivery came to another endpoint than this.
    pub async fn run_unhandled<T, E: From<Error>, F: Future<Output = Result<T, E>>>(
        &self,
        db: &impl AsPool,
        partition: &Partition,
        delivery: Uuid,
        handler: impl FnOnce(Tx<'static>, Event) -> F,
    ) -> Result<T, E> {
        let db = &db.pool();
        let (event, marks) = self.logged_event(db, partition, delivery).await?;
        if !self.is_endpoint_of(db, &event, &marks).await? {
            return Err(
                Error::new(ErrorKind::NotFound, "the delivery came to another endpoint").into()
            );
        }
        self.run_logged(db, (event, marks), true, handler).await
    }

    /// With a lookup for each tenant, any of them may be.
    async fn is_endpoint_of(
        &self,
        db: &impl Db,
        event: &Event,
        marks: &Marks,
    ) -> Result<bool, Error> {
        let Endpoints::One(endpoint) = &self.endpoints else { return Ok(true) };
        let is_named_so =
            (endpoint.partition(), endpoint.label()) == (event.partition(), event.endpoint.label());
        if !is_named_so || endpoint.label() != UNNAMED {
            return Ok(is_named_so);
        }
        let (id, schema) = (
            |kind, text| row_id(endpoint.partition(), self.provider.name, kind, text),
            &self.records.schema,
        );
        let ours = owner_of(
            db,
            schema,
            &Vec::from_iter(endpoint.secrets()?.map(|secret| id("secret", secret))),
        )
        .await?;
        let theirs = match &marks.sibling {
            Some(sibling) => Some(sibling.clone()),
            None => owner_of(db, schema, &[id("first", "")]).await?,
        };
        Ok(ours == theirs)
    }

    async fn run_logged<T, E: From<Error>, F: Future<Output = Result<T, E>>>(
        &self,
        db: &Pool,
        (event, marks): (Event, Marks),
        must_be_unhandled: bool,
        handler: impl FnOnce(Tx<'static>, Event) -> F,
    ) -> Result<T, E> {
        let (operation, log) = (self.operation::<()>(&event), self.log_on(db).unwrap_or_default());
        let identity = event.identity(marks.sibling.as_deref())?;
        let fingerprint = event.fingerprints().await.0;
        onetime::transaction(db, async |tx| {
            let admission = match operation.admit(tx, &identity, fingerprint).await {
                Ok(Admit::Execute(admission)) => Some(admission),
                Err(error)
                    if !matches!(error.kind(), ErrorKind::KeyReused | ErrorKind::Undecodable) =>
                {
                    return Err(error.into());
                }
                _ => None,
            };
            let is_first = self
                .spend_guard(tx, &event, marks.sibling.as_deref(), marks.guard.as_deref())
                .await?;
            if must_be_unhandled && !(is_first && admission.is_some()) {
                return Err(Error::new(ErrorKind::AlreadyUsed, "the event has been handled").into());
            }
            let value =
                handler(kit::detach(admission.as_ref().map_or(tx, Admission::tx))?, event.clone())
                    .await?;
            if let Some(admission) = admission {
                admission.complete(()).await?.into_value();
            }
            self.entry(tx, log.bodies(false), &event, "run_again", None).await?.execute(tx).await?;
            Ok(value)
        })
        .await
    }

    /// Logs a new event under its claim, which spares the entry a commit of its own.
    pub(crate) async fn record_handled(&self, tx: &Tx<'_>, event: &Event) -> Result<(), Error> {
        let Some(log) = self.log_on(tx) else { return Ok(()) };
        let written =
            async { self.entry(tx, log, event, HANDLED, None).await?.insert_soon(tx).await };
        written.await.map_err(|error| not_logged(event, error))
    }

    /// A group's statement has no place for a body.
    #[cfg(all(feature = "axum", feature = "inbox"))]
    pub(crate) fn logs_every_body(&self) -> bool {
        self.log.flatten().is_some_and(|log| log.keeps_bodies == Some(true))
    }

    /// The entry of an event that is stored in a group.
    #[cfg(all(feature = "axum", feature = "inbox"))]
    pub(crate) fn companion(
        &self,
        pool: &Pool,
        event: &Event,
    ) -> Option<onetime_outbox::Companion> {
        let log = self.log_on(pool)?;
        let insert = "INSERT INTO {onetime_webhook_deliveries} (id, partition_name, provider, endpoint, \
            event_id, event_hash, event_type, outcome, received_at, expires_at) \
            SELECT id, partition_name, provider, endpoint, event_id, event_hash, \
            NULLIF(event_type, ''), outcome, {now}, {now} + retention \
            FROM {rows} AS entry (claim_id, id, partition_name, provider, endpoint, \
            event_id, event_hash, event_type, outcome, retention)";
        let values = vec![
            Uuid::now_v7().into(),
            event.partition().as_str().into(),
            event.provider().into(),
            event.endpoint.label().into(),
            (&*event.key()).into(),
            event_hash(&event.key()).to_vec().into(),
            event.event_type().unwrap_or_default().into(),
            HANDLED.into(),
            kit::millis(log.retention).into(),
        ];
        Some(onetime_outbox::Companion::new(insert, values))
    }

    /// Counts a delivery, and logs it unless its claim has.
    pub(crate) async fn record(
        &self,
        db: &impl Db,
        event: &Event,
        outcome: &'static str,
        reason: Option<String>,
    ) -> Result<(), Error> {
        count(event, outcome);
        let Some(log) = self.log_on(db).filter(|_| outcome != HANDLED) else { return Ok(()) };
        // Whoever captured a request could fill the table with its copies.
        let is_copy = ["duplicate", ErrorKind::InProgress.code(), ErrorKind::AlreadyUsed.code()]
            .contains(&outcome);
        let can_seal = kit::keyring_of(db, self.keyring.as_ref()).is_some();
        let keeps_body = log.keeps_bodies.unwrap_or(outcome == "failed" && can_seal) && !is_copy;
        let entry = self.entry(db, log.bodies(keeps_body), event, outcome, reason);
        let written = async { entry.await?.execute(db).await };
        written.await.map(drop).map_err(|error| not_logged(event, error))
    }

    async fn entry(
        &self,
        db: &impl Db,
        log: Log,
        event: &Event,
        outcome: &str,
        reason: Option<String>,
    ) -> Result<Sql<'_>, Error> {
        let id = Uuid::now_v7();
        let stored = match log.keeps_bodies {
            Some(true) => Some(self.stored(db, id, event).await?),
            _ => None,
        };
        let reason = reason.map(|reason| {
            reason.replace(char::is_control, " ").chars().take(500).collect::<String>()
        });
        let text = "INSERT INTO {onetime_webhook_deliveries} (id, partition_name, provider, endpoint, \
            event_id, event_hash, event_type, outcome, reason, event, received_at, expires_at) \
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, {now}, {now} + ?)";
        let insert = (Sql::new(&self.records.schema, text).bind(id))
            .bind(event.partition().as_str())
            .bind(event.provider())
            .bind(event.endpoint.label())
            .bind(&*event.key())
            .bind(&event_hash(&event.key())[..])
            .bind(event.event_type())
            .bind(outcome)
            .bind(reason)
            .bind(stored)
            .bind(kit::millis(log.retention));
        Ok(insert)
    }

    async fn stored(&self, db: &impl Db, id: Uuid, event: &Event) -> Result<Vec<u8>, Error> {
        let (keys, mut headers) = (self.keys(db, event).await?, event.stored_headers());
        let content = event
            .signed
            .content
            .as_ref()
            .map(|content| String::from_utf8_lossy(content).into_owned());
        let marks = Marks {
            sibling: keys.sibling.map(|sibling| sibling.name),
            guard: keys.guard,
            id_scope: event.signed.id_scope.clone(),
            content,
        };
        headers.insert(
            MARKS.into(),
            serde_json::to_string(&marks).map_err(|_| ErrorKind::Unencodable)?,
        );
        let headers = serde_json::to_vec(&headers).map_err(|_| ErrorKind::Unencodable)?;
        let clear = [&headers[..], b"\n", event.body()].concat();
        Ok(match kit::keyring_of(db, self.keyring.as_ref()) {
            Some(keyring) => {
                [vec![SEALED], kit::seal(keyring, &self.place(&id, event.partition()), &clear)?]
                    .concat()
            }
            None => [vec![CLEAR], clear].concat(),
        })
    }

    async fn logged_event(
        &self,
        db: &impl Db,
        partition: &Partition,
        id: Uuid,
    ) -> Result<(Event, Marks), Error> {
        let text = "SELECT event FROM {onetime_webhook_deliveries} \
            WHERE id = ? AND partition_name = ? AND provider = ? AND event IS NOT NULL";
        let found = Sql::new(&self.records.schema, text)
            .bind(id)
            .bind(partition.as_str())
            .bind(self.provider.name);
        let stored: Vec<u8> = (found.column(db, "event").await?.pop()).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "no such delivery was logged with its body")
        })?;
        let clear = match stored.split_first() {
            Some((&CLEAR, clear)) => clear.to_vec(),
            Some((&SEALED, envelope)) => kit::unseal(
                kit::keyring_of(db, self.keyring.as_ref()),
                &self.place(&id, partition),
                envelope,
            )?,
            _ => return Err(ErrorKind::Undecodable.into()),
        };
        let end = clear.iter().position(|&byte| byte == b'\n').ok_or(ErrorKind::CorruptStore)?;
        let mut headers: BTreeMap<String, String> =
            serde_json::from_slice(&clear[..end]).map_err(|_| ErrorKind::CorruptStore)?;
        let marks = headers.remove(MARKS).map(|marks| serde_json::from_str(&marks)).transpose();
        let mut marks: Marks = marks.map_err(|_| ErrorKind::CorruptStore)?.unwrap_or_default();
        let mut event = Event::restore(
            &self.provider,
            partition.clone(),
            headers,
            clear[end + 1..].to_vec().into(),
        );
        (event.signed.id_scope, event.signed.content) =
            (marks.id_scope.take(), marks.content.take().map(Into::into));
        Ok((event, marks))
    }

    fn place<'a>(&self, id: &'a Uuid, partition: &'a Partition) -> [&'a [u8]; 4] {
        [
            b"onetime.webhook.delivery",
            id.as_bytes(),
            partition.as_str().as_bytes(),
            self.provider.name.as_bytes(),
        ]
    }
}
