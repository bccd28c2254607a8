//! Signs requests as a provider would, for your own tests.

use std::{fmt, time::SystemTime};

use bytes::Bytes;
use http::Request;
use onetime::{Error, ErrorKind, Partition};

use crate::{Endpoint, Provider};

/// Makes genuine requests for any preset, and for any [`HmacScheme`](crate::scheme::HmacScheme).
///
/// Where a provider has the id or the time in the body, put it there yourself.
#[derive(Clone)]
#[must_use]
pub struct Signer {
    provider: Provider,
    endpoint: Endpoint,
    id: String,
    at: Option<SystemTime>,
}

impl Signer {
    /// Signs as of now, with the id `evt_1`.
    pub fn new(provider: Provider, secret: &str) -> Self {
        Self {
            provider,
            endpoint: Endpoint::new(Partition::GLOBAL, [secret]),
            id: "evt_1".into(),
            at: None,
        }
    }

    /// The id to send in a header.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: id.into(), ..self }
    }

    /// The time of signing.
    pub fn at(self, at: SystemTime) -> Self {
        Self { at: Some(at), ..self }
    }

    /// Where the request goes. Square and Twilio sign it.
    pub fn url(self, url: &str) -> Self {
        Self { endpoint: self.endpoint.url(url), ..self }
    }

    /// A signed POST with this body.
    pub fn request(&self, body: impl Into<Bytes>) -> Result<Request<Bytes>, Error> {
        self.provider.check(&self.endpoint)?;
        let request = Request::post(self.endpoint.signed_url().unwrap_or("/")).body(body.into());
        let mut request =
            request.map_err(|_| Error::new(ErrorKind::InvalidRequest, "the URL is malformed"))?;
        for secret in self.endpoint.secrets()? {
            let (key, at) = (
                self.provider.key(&self.endpoint, secret)?,
                self.at.unwrap_or_else(SystemTime::now),
            );
            self.provider.scheme.sign(&mut request, &key, &self.id, at)?;
        }
        Ok(request)
    }
}

impl fmt::Debug for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Signer").field("provider", &self.provider.name).finish_non_exhaustive()
    }
}
