use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use http::{Request, Response};
use onetime::{Error, ErrorKind, kit::check_text};

use crate::{
    Endpoint, Event,
    batch::Batch,
    scheme::{Field, Key, Refusal, Scheme, Signed},
};

type Handshake = dyn Fn(&Event, &Key<'_>) -> Option<Response<String>> + Send + Sync;
type Probe = dyn Fn(&Request<Bytes>, Option<&Key<'_>>) -> Option<Response<String>> + Send + Sync;
type Acknowledge = dyn Fn(&Event) -> Response<String> + Send + Sync;

/// A sender of webhooks: how it signs, and how it redelivers. Start from a preset such as
/// [`stripe`](Self::stripe), or from [`custom`](Self::custom).
#[derive(Clone)]
#[must_use]
pub struct Provider {
    pub(crate) name: &'static str,
    pub(crate) scheme: Arc<dyn Scheme>,
    pub(crate) tolerance: Duration,
    pub(crate) retention: Duration,
    pub(crate) body_limit: usize,
    pub(crate) ignored_fields: Arc<[&'static str]>,
    pub(crate) kept_headers: Arc<[&'static str]>,
    /// How the credentials begin that people paste in place of the signing secret.
    pub(crate) api_keys: &'static [&'static str],
    pub(crate) event_types: Arc<[Field]>,
    /// Names the events that their provider's usual field would mislabel.
    pub(crate) special_type: fn(body: &[u8]) -> Option<&'static str>,
    pub(crate) batch: Option<Batch>,
    pub(crate) handshake: Option<Arc<Handshake>>,
    probe: Option<Arc<Probe>>,
    acknowledge: Option<Arc<Acknowledge>>,
    pub(crate) unique_bodies: bool,
    /// Every event of this provider has an id, so one without is worth a warning.
    pub(crate) expects_id: bool,
    #[cfg_attr(
        not(feature = "axum"),
        expect(dead_code, reason = "only the route chooses methods")
    )]
    pub(crate) sends_get: bool,
    pub(crate) signs_query: bool,
}

impl Provider {
    /// A provider with a tolerance of 5 minutes, a retention of 35 days and a body limit of
    /// 5 MiB. Its name is part of every event's identity, so it must never change.
    pub fn custom(name: &'static str, scheme: impl Scheme) -> Self {
        Self {
            name,
            scheme: Arc::new(scheme),
            tolerance: Duration::from_secs(5 * 60),
            retention: Duration::from_secs(35 * 24 * 60 * 60),
            body_limit: 5 << 20,
            ignored_fields: Arc::default(),
            kept_headers: Arc::default(),
            api_keys: &[],
            event_types: Arc::default(),
            special_type: |_| None,
            batch: None,
            handshake: None,
            probe: None,
            acknowledge: None,
            expects_id: false,
            signs_query: false,
            unique_bodies: false,
            sends_get: false,
        }
    }

    /// Sets apart one of several senders that share a preset, such as two that use Svix. The name
    /// is part of each event's identity and of the inbox's topic, so it must never change.
    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    /// The provider's name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// How far a signed time may be from ours, either way, inclusive.
    pub fn tolerance(self, tolerance: Duration) -> Self {
        Self { tolerance, ..self }
    }

    /// How long a handled event is remembered. It should outlast the provider's manual resend.
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention, ..self }
    }

    /// The largest body, in bytes.
    pub fn body_limit(self, body_limit: usize) -> Self {
        Self { body_limit, ..self }
    }

    /// Declares that no two events have the same body, so that an event without an id is known
    /// again when a retry signs it at another time. It is part of such an event's identity, so
    /// set it before the first delivery.
    pub fn unique_bodies(self, unique_bodies: bool) -> Self {
        Self { unique_bodies, ..self }
    }

    /// Adds to the outermost JSON members that change between honest redeliveries.
    pub fn ignore_fields(self, fields: &[&'static str]) -> Self {
        Self { ignored_fields: [&self.ignored_fields, fields].concat().into(), ..self }
    }

    /// Adds to the headers that the inbox and the log keep with an event, besides `content-type`.
    pub fn keep_headers(self, headers: &[&'static str]) -> Self {
        Self { kept_headers: [&self.kept_headers, headers].concat().into(), ..self }
    }

    /// Adds a place where an event has its [type](Event::event_type). The first that has one counts.
    /// [`Field::Json`] also finds a form's field.
    pub fn event_type(self, field: Field) -> Self {
        let provider = Self { event_types: [&*self.event_types, &[field]].concat().into(), ..self };
        match field {
            Field::Header(name) if !provider.kept_headers.contains(&name) => {
                provider.keep_headers(&[name])
            }
            _ => provider,
        }
    }

    /// Declares that a request holds many events, at a dotted path in which `*` is each element of
    /// an array: `*`, or `events.*`. Each gets its own claim.
    ///
    /// An element's id is made of its members at the paths in `id`. Without them it is known by its
    /// content, less the [ignored fields](Self::ignore_fields).
    pub fn batches(self, path: &'static str, id: &'static [&'static str]) -> Self {
        Self { batch: Some(Batch { path, id }), ..self }
    }

    /// Answers the signed requests that are no events. Return `None` for an event.
    pub fn handshake(
        self,
        answer: impl Fn(&Event, &Key<'_>) -> Option<Response<String>> + Send + Sync + 'static,
    ) -> Self {
        Self { handshake: Some(Arc::new(answer)), ..self }
    }

    /// Answers the unsigned requests that test an endpoint. It is asked about each request that
    /// failed verification, with the endpoint's first key if there is one. Return `None` to refuse.
    pub fn probe(
        self,
        answer: impl Fn(&Request<Bytes>, Option<&Key<'_>>) -> Option<Response<String>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self { probe: Some(Arc::new(answer)), ..self }
    }

    /// Has the ready route take GET too, for a probe or for events.
    pub fn sends_get(self, sends_get: bool) -> Self {
        Self { sends_get, ..self }
    }

    /// Sets the response to an accepted request, in place of an empty 200.
    pub fn acknowledge(
        self,
        answer: impl Fn(&Event) -> Response<String> + Send + Sync + 'static,
    ) -> Self {
        Self { acknowledge: Some(Arc::new(answer)), ..self }
    }

    /// The response that this provider expects to an accepted request.
    pub fn acknowledgement(&self, event: &Event) -> Response<String> {
        self.acknowledge.as_ref().map(|answer| answer(event)).unwrap_or_default()
    }

    pub(crate) fn answer_probe(
        &self,
        endpoint: Option<&Endpoint>,
        request: &Request<Bytes>,
    ) -> Option<Response<String>> {
        let probe = self.probe.as_ref()?;
        let key =
            endpoint.and_then(|endpoint| self.key(endpoint, endpoint.secrets().ok()?.next()?).ok());
        probe(request, key.as_ref())
    }

    /// Checks a request against the endpoint's secrets, as of `now`.
    ///
    /// A refusal is `verification_failed`, with a [`Refusal`] as its source.
    pub fn verify(
        &self,
        endpoint: &Endpoint,
        request: &Request<Bytes>,
        now: SystemTime,
    ) -> Result<Event, Error> {
        self.examine(endpoint, request, now)?.map_err(|refusal| refusal.report(self.name))
    }

    /// As [`verify`](Self::verify), with the refusal not yet logged or counted.
    pub(crate) fn examine(
        &self,
        endpoint: &Endpoint,
        request: &Request<Bytes>,
        now: SystemTime,
    ) -> Result<Result<Event, Refusal>, Error> {
        if request.body().len() > self.body_limit {
            return Err(Error::new(
                ErrorKind::TooLarge,
                format!("the body is over {} bytes", self.body_limit),
            ));
        }
        for (index, secret) in endpoint.secrets()?.enumerate() {
            match self
                .scheme
                .verify(request, &self.key(endpoint, secret)?)
                .and_then(|signed| self.judge(signed, now))
            {
                Ok(signed) => {
                    return Ok(Ok(Event {
                        provider: self.clone(),
                        endpoint: endpoint.clone(),
                        secret_index: index,
                        headers: Arc::new(request.headers().clone()),
                        query: request.uri().query().map(Arc::from),
                        body: request.body().clone(),
                        signed,
                        part: None,
                    }));
                }
                Err(Refusal::NoMatch) => {}
                Err(refusal) => return Ok(Err(refusal)),
            }
        }
        Ok(Err(Refusal::no_match(request.headers())))
    }

    pub(crate) fn expecting_id(self) -> Self {
        Self { expects_id: true, ..self }
    }

    pub(crate) fn check(&self, endpoint: &Endpoint) -> Result<(), Error> {
        check_text(ErrorKind::Misconfigured, "a provider's name", self.name, 200)?;
        check_text(ErrorKind::Misconfigured, "an endpoint's name", endpoint.label(), 255)?;
        endpoint.secrets()?.try_for_each(|secret| self.key(endpoint, secret).map(drop))
    }

    pub(crate) fn key<'a>(
        &self,
        endpoint: &'a Endpoint,
        secret: &'a str,
    ) -> Result<Key<'a>, Error> {
        if self.api_keys.iter().any(|prefix| secret.starts_with(prefix)) {
            let detail = "a webhook secret is an API key, not the endpoint's signing secret";
            return Err(Error::new(ErrorKind::Misconfigured, detail));
        }
        let key = Key { bytes: self.scheme.decode_secret(secret)?, secret, endpoint };
        self.scheme.check(&key).map(|()| key)
    }

    fn judge(&self, mut signed: Signed, now: SystemTime) -> Result<Signed, Refusal> {
        match signed.timestamp.map(|timestamp| now.duration_since(timestamp)) {
            Some(Ok(age)) if age > self.tolerance => return Err(Refusal::Stale(age)),
            Some(Err(ahead)) if ahead.duration() > self.tolerance => {
                return Err(Refusal::Early(ahead.duration()));
            }
            _ => {}
        }
        signed.id.take_if(|id| id.is_empty());
        if let Some(id) = &signed.id {
            check_text(ErrorKind::InvalidKey, "the event's id", id, 4096)
                .map_err(|error| Refusal::Malformed(error.public_message().to_owned()))?;
        }
        Ok(signed)
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Provider").field("name", &self.name).finish_non_exhaustive()
    }
}
