use super::days;
use crate::{
    Provider,
    scheme::{
        Encoding::Base64,
        Field::{Header, Json},
        Piece::{Body, Timestamp},
        PublicKeyScheme,
    },
};

impl Provider {
    /// SendGrid's signed Event Webhook, under its verification key. A request holds many events.
    pub fn sendgrid() -> Self {
        let scheme = PublicKeyScheme::ecdsa_p256("x-twilio-email-event-webhook-signature", Base64)
            .timestamp(Header("x-twilio-email-event-webhook-timestamp"))
            .signs([Timestamp, Body]);
        // It retries for a day, and does not say that it signs each retry afresh.
        Self::custom("sendgrid", scheme)
            .batches("*", &["sg_event_id"])
            .event_type(Json("event"))
            .tolerance(days(2))
            .retention(days(14))
    }
}
