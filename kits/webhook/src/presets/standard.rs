use http::{Response, StatusCode};

use crate::{
    Provider, answer,
    scheme::{Algorithm, Encoding::Base64, Field::Json, Key, Standard},
};

impl Provider {
    /// Standard Webhooks. A `whsec_` secret verifies `v1`. With the feature `public-key`, a `whpk_` key
    /// verifies `v1a`, or `v2a` if the endpoint has an [id](crate::Endpoint::id).
    pub fn standard() -> Self {
        Self::custom("standard", Standard::new())
            .event_type(Json("type"))
            .handshake(|event, key| prove_key(event.header(CHALLENGE)?, key))
            .probe(|request, key| prove_key(request.headers().get(CHALLENGE)?.to_str().ok()?, key?))
    }
}

/// The specification's endpoint verification, which is answered whether or not it is signed.
fn prove_key(challenge: &str, key: &Key<'_>) -> Option<Response<String>> {
    let (version, key) = match (key.secret.starts_with("whpk_"), key.endpoint_id()) {
        (false, _) => ("v1", key.bytes().to_vec()),
        (true, Some(id)) => ("v2a", [key.bytes(), b".", id.as_bytes()].concat()),
        (true, None) => return None,
    };
    let derived = Algorithm::Sha256.mac(&key, [&b"wev-v1"[..]]);
    let proof = Base64.encode(&Algorithm::Sha256.mac(&derived, [challenge.as_bytes()]));
    let mut response = answer::empty(StatusCode::NO_CONTENT);
    response
        .headers_mut()
        .insert("webhook-challenge-response", format!("{version},{proof}").parse().ok()?);
    Some(response)
}

const CHALLENGE: &str = "webhook-challenge";
