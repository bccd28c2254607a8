use std::{borrow::Cow, fmt, time::SystemTime};

use bytes::Bytes;
use http::{HeaderMap, Request, Uri};
use onetime::{
    Error, ErrorKind, Fingerprint, Identity, Partition, Scope, Verified,
    kit::{framed_hash, to_stored_time},
};
use serde::de::DeserializeOwned;

use crate::{Endpoint, Provider, scheme::Signed};

/// A request whose signature has been checked. Only verification makes one.
#[derive(Clone)]
pub struct Event {
    pub(crate) provider: Provider,
    pub(crate) endpoint: Endpoint,
    secret_index: usize,
    headers: HeaderMap,
    uri: Uri,
    body: Bytes,
    signed: Signed,
}

impl Event {
    pub(crate) fn new(
        provider: &Provider,
        endpoint: &Endpoint,
        secret_index: usize,
        request: &Request<Bytes>,
        signed: Signed,
    ) -> Self {
        Self {
            provider: provider.clone(),
            endpoint: endpoint.clone(),
            secret_index,
            headers: request.headers().clone(),
            uri: request.uri().clone(),
            body: request.body().clone(),
            signed,
        }
    }

    /// The provider's name.
    pub fn provider(&self) -> &'static str {
        self.provider.name
    }

    /// The endpoint's partition.
    pub fn partition(&self) -> &Partition {
        self.endpoint.partition()
    }

    /// The provider's id for the event, if it sent one.
    pub fn id(&self) -> Option<&str> {
        self.signed.id.as_deref()
    }

    /// Whether the signature covers the id. If not, a captured request verifies under any id.
    pub fn id_is_signed(&self) -> bool {
        self.signed.id.is_some() && self.signed.id_is_signed
    }

    /// What the event is deduplicated on: its id or, without one, a hash of the signed content.
    pub fn key(&self) -> Cow<'_, str> {
        self.id().map_or_else(|| self.content_key().into(), Cow::from)
    }

    /// When it was signed, if the signature says.
    pub fn timestamp(&self) -> Option<SystemTime> {
        self.signed.timestamp
    }

    /// The raw body.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// The body, read as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_json::from_slice(&self.body).map_err(|cause| {
            Error::new(ErrorKind::InvalidRequest, "the body is not the expected JSON")
                .with_source(cause)
        })
    }

    /// A header. Few are signed: anyone who captured the request could have changed the rest.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The query string. Only Twilio signs it.
    pub fn query(&self) -> Option<&str> {
        self.uri.query()
    }

    /// A fact to spend as a [`Nonce`](onetime::Nonce). It is keyed by the id if that is signed,
    /// and by the signed content otherwise.
    pub fn fact(&self) -> Result<Verified, Error> {
        let key = if self.id_is_signed() { self.key().into_owned() } else { self.content_key() };
        match self.timestamp() {
            Some(timestamp) => Verified::new(self.provider(), key, timestamp),
            None => Verified::untimed(self.provider(), key),
        }
    }

    /// If this is Slack's or Zoom's handshake, the JSON to answer it with.
    pub fn handshake(&self) -> Option<String> {
        (self.provider.handshake)(&self.body, self.secret().ok()?).map(|answer| answer.to_string())
    }

    pub(crate) fn identity(&self) -> Result<Identity, Error> {
        // An unsigned id must not be able to pose as another event's content hash.
        let keyed_by = if self.id().is_some() { "id" } else { "content" };
        let parts = [self.provider(), self.endpoint.label(), keyed_by];
        Scope::from_parts(self.partition().clone(), parts)?.key(self.key())
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        let content = self.content();
        Fingerprint::json_without(content, &self.provider.ignored_fields)
            .unwrap_or_else(|_| Fingerprint::bytes(content))
    }

    /// Everyone who has the secret that signed this event, in whatever partition.
    pub(crate) fn secret_scope(&self) -> Result<Scope, Error> {
        let secret = hex::encode(framed_hash(["onetime.webhook.secret.v1", self.secret()?]));
        Scope::from_parts(Partition::GLOBAL, [self.provider(), &secret])
    }

    pub(crate) fn content_key(&self) -> String {
        let timestamp = self.timestamp().filter(|_| !self.provider.unique_bodies);
        let timestamp = timestamp.map(|time| to_stored_time(time).to_string()).unwrap_or_default();
        hex::encode(framed_hash([
            b"onetime.webhook.content.v1",
            timestamp.as_bytes(),
            self.content(),
        ]))
    }

    fn content(&self) -> &[u8] {
        self.signed.content.as_ref().unwrap_or(&self.body)
    }

    fn secret(&self) -> Result<&str, Error> {
        self.endpoint
            .secrets()?
            .nth(self.secret_index)
            .ok_or_else(|| ErrorKind::Misconfigured.into())
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").field("provider", &self.provider()).finish_non_exhaustive()
    }
}
