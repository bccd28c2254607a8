use http::HeaderMap;
use onetime::{Error, kit::key_in_headers};

/// A request's `Idempotency-Key`: 1-4096 bytes. With the `axum` feature it is an extractor.
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
#[debug("IdempotencyKey(..)")]
pub struct IdempotencyKey(String);

impl IdempotencyKey {
    /// Reads the key, which may be quoted as the IETF draft has it, or bare as Stripe does. It
    /// may come more than once, but two different keys are an error.
    pub fn from_headers(headers: &HeaderMap) -> Result<Option<Self>, Error> {
        Ok(key_in_headers(headers)?.map(Self))
    }

    /// The key, without quotes.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for IdempotencyKey {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl onetime::entity::AsKey for IdempotencyKey {}

impl From<IdempotencyKey> for String {
    fn from(key: IdempotencyKey) -> Self {
        key.0
    }
}
