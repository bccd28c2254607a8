use http::{Response, StatusCode};
use serde_json::json;

use super::{days, minutes};
use crate::{
    Provider, answer, json,
    scheme::{
        Encoding::Hex,
        Field::{Header, Json},
        Piece::{Body, Timestamp},
        PublicKeyScheme,
    },
};

impl Provider {
    /// Discord's interactions and webhook events, under the application's public key. An interaction's
    /// type is its number, and it needs a response of your own.
    pub fn discord() -> Self {
        let scheme = PublicKeyScheme::ed25519("x-signature-ed25519", Hex)
            .timestamp(Header("x-signature-timestamp"))
            .signs([Timestamp, Body])
            .id(Json("id"));
        // Webhook events have a time in place of an id, and are retried for ten minutes.
        Self::custom("discord", scheme)
            .event_type(Json("event.type"))
            .event_type(Json("type"))
            .handshake(|event, _| pong(event.body()))
            .acknowledge(|_| no_content())
            .unique_bodies(true)
            .tolerance(minutes(15))
            .retention(days(14))
    }
}

/// The number 1 is a PING among interactions, and an event among webhook events.
fn pong(body: &[u8]) -> Option<Response<String>> {
    match &*json::scalar(body, "type")? {
        "0" => Some(no_content()),
        "1" if json::select(body, "event").is_none() => Some(answer::json(&json!({ "type": 1 }))),
        _ => None,
    }
}

/// Discord wants a content type even here.
fn no_content() -> Response<String> {
    let mut response = answer::typed("application/json", "");
    *response.status_mut() = StatusCode::NO_CONTENT;
    response
}
