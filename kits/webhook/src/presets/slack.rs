use http::Response;
use serde_json::json;

use super::{days, version_zero};
use crate::{
    Provider, answer, json,
    scheme::Field::{Header, Json},
};

impl Provider {
    /// Slack's events, commands and interactions. A command's type is its name, such as `/note`.
    pub fn slack() -> Self {
        let scheme = version_zero("x-slack-signature")
            .timestamp(Header("x-slack-request-timestamp"))
            .id(Json("event_id"));
        Self::custom("slack", scheme)
            .event_type(Json("event.type"))
            .event_type(Json("type"))
            .event_type(Json("command"))
            .handshake(|event, _| echo_challenge(event.body()))
            .probe(|request, _| is_certificate_check(request.body()).then(Response::default))
            .retention(days(14))
    }
}

fn echo_challenge(body: &[u8]) -> Option<Response<String>> {
    json::scalar(body, "type").filter(|event_type| event_type == "url_verification")?;
    Some(answer::json(&json!({ "challenge": json::scalar(body, "challenge")? })))
}

fn is_certificate_check(body: &[u8]) -> bool {
    body.split(|&byte| byte == b'&').any(|field| field == b"ssl_check=1")
}
