use http::Response;
use serde_json::json;

use super::{days, version_zero};
use crate::{
    Event, Provider, answer, json,
    scheme::{
        Algorithm,
        Encoding::Hex,
        Field::{Header, Json},
        Key, Unit,
    },
};

impl Provider {
    /// Zoom. Its events have no id, and are told apart by their bodies, which hold a time.
    pub fn zoom() -> Self {
        let scheme = version_zero("x-zm-signature")
            .timestamp_in(Header("x-zm-request-timestamp"), Unit::Either);
        Self::custom("zoom", scheme)
            .event_type(Json("event"))
            .handshake(sign_token)
            .unique_bodies(true)
            .retention(days(14))
    }
}

fn sign_token(event: &Event, key: &Key<'_>) -> Option<Response<String>> {
    json::scalar(event.body(), "event")
        .filter(|event_type| event_type == "endpoint.url_validation")?;
    let token = json::scalar(event.body(), "payload.plainToken")?;
    let mac = Algorithm::Sha256.mac(key.bytes(), [token.as_bytes()]);
    Some(answer::json(&json!({ "plainToken": token, "encryptedToken": Hex.encode(&mac) })))
}
