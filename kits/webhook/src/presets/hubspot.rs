use super::days;
use crate::{
    Provider,
    scheme::{
        Encoding::Base64,
        Field::{Header, Json},
        HmacScheme,
        Piece::{Body, Text, Timestamp, Url},
    },
};

impl Provider {
    /// HubSpot, with `v3` signatures. It needs the endpoint's [URL](crate::Endpoint::url). Its `eventId`
    /// is not unique, so each of a request's events is known by its content.
    pub fn hubspot() -> Self {
        let scheme = HmacScheme::new("x-hubspot-signature-v3", Base64)
            .timestamp_millis(Header("x-hubspot-request-timestamp"))
            .signs([Text("POST"), Url, Body, Timestamp]);
        Self::custom("hubspot", scheme)
            .batches("*", &[])
            .event_type(Json("subscriptionType"))
            .ignore_fields(&["attemptNumber"])
            .retention(days(14))
    }
}
