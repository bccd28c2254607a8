use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use http::Request;
use onetime::{Error, ErrorKind, kit::check_text};

use crate::{
    Endpoint, Event,
    scheme::{Key, Refusal, Scheme, Signed},
};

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
    pub(crate) handshake: fn(body: &[u8], secret: &str) -> Option<serde_json::Value>,
    pub(crate) unique_bodies: bool,
    #[cfg_attr(
        not(feature = "axum"),
        expect(dead_code, reason = "only the route chooses methods")
    )]
    pub(crate) sends_get: bool,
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
            handshake: |_, _| None,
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

    /// Adds to the headers that inbox mode keeps with an event, besides `content-type`.
    pub fn keep_headers(self, headers: &[&'static str]) -> Self {
        Self { kept_headers: [&self.kept_headers, headers].concat().into(), ..self }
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
                Ok(signed) => return Ok(Event::new(self, endpoint, index, request, signed)),
                Err(Refusal::NoMatch) => {}
                Err(refusal) => return Err(refusal.report(self.name)),
            }
        }
        Err(Refusal::NoMatch.report(self.name))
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
        let key = Key { bytes: self.scheme.decode_secret(secret)?, url: endpoint.signed_url() };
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
