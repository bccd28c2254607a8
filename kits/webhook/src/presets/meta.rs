use bytes::Bytes;
use http::{Method, Request, Response};

use super::days;
use crate::{
    Provider, answer,
    scheme::{Encoding::Hex, Field::Json, HmacScheme, Key},
};

impl Provider {
    /// Meta: Facebook, Instagram and WhatsApp. Its challenge needs the endpoint's
    /// [verify token](crate::Endpoint::verify_token). Each `entry` is an event, known by its content.
    pub fn meta() -> Self {
        Self::custom("meta", HmacScheme::new("x-hub-signature-256", Hex).prefix("sha256="))
            .batches("entry.*", &[])
            .event_type(Json("object"))
            .sends_get(true)
            .probe(|request, key| echo_challenge(request, key?))
            .retention(days(14))
    }
}

fn echo_challenge(request: &Request<Bytes>, key: &Key<'_>) -> Option<Response<String>> {
    let query = form_urlencoded::parse(request.uri().query()?.as_bytes());
    let field = |name| query.into_iter().find(|(given, _)| given == name).map(|(_, value)| value);
    let is_ours = request.method() == Method::GET
        && field("hub.mode")? == "subscribe"
        && key.is_verify_token(&field("hub.verify_token")?);
    is_ours.then_some(answer::typed("text/plain", field("hub.challenge")?))
}
