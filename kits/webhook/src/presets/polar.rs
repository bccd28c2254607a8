use std::time::SystemTime;

use bytes::Bytes;
use http::Request;
use onetime::Error;

use crate::{
    Provider,
    scheme::{Field::Json, HmacScheme, Key, Refusal, Scheme, Signed, Standard},
};

impl Provider {
    /// Polar. Its older endpoints are keyed with the secret's text and its newer ones as Standard
    /// Webhooks has it, so both are accepted.
    pub fn polar() -> Self {
        let framing = Standard::framing(["webhook-id", "webhook-timestamp", "webhook-signature"]);
        Self::custom("polar", Polar(framing)).event_type(Json("type"))
    }
}

struct Polar(HmacScheme);

impl Scheme for Polar {
    fn verify(&self, request: &Request<Bytes>, key: &Key<'_>) -> Result<Signed, Refusal> {
        self.0.verify(request, key).or_else(|refusal| {
            let bytes = Standard::new().decode_secret(key.secret).map_err(|_| refusal)?;
            self.0.verify(request, &Key { bytes, ..*key })
        })
    }

    fn sign(
        &self,
        request: &mut Request<Bytes>,
        key: &Key<'_>,
        id: &str,
        at: SystemTime,
    ) -> Result<(), Error> {
        self.0.sign(request, key, id, at)
    }
}
