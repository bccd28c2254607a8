//! The providers that we know. `docs/webhooks.md` has them as a table.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    Provider, json,
    scheme::{
        Algorithm,
        Encoding::{Base64, Hex},
        Field::{Header, Item, Json},
        HmacScheme,
        Piece::{Body, Id, Text, Timestamp, Url},
        Twilio, Unit,
    },
};

const fn days(count: u64) -> Duration {
    Duration::from_secs(count * 24 * 60 * 60)
}

impl Provider {
    /// Every preset. Their [names](Self::name) are the ones that the command line takes.
    pub fn presets() -> Vec<Self> {
        vec![
            Self::standard(),
            Self::svix(),
            Self::stripe(),
            Self::github(),
            Self::shopify(),
            Self::slack(),
            Self::twilio(),
            Self::paddle(),
            Self::square(),
            Self::linear(),
            Self::zoom(),
        ]
    }

    /// Standard Webhooks, with `v1` signatures.
    pub fn standard() -> Self {
        Self::custom("standard", standard(["webhook-id", "webhook-timestamp", "webhook-signature"]))
    }

    /// Svix, and the services that send through it.
    pub fn svix() -> Self {
        let scheme = standard(["svix-id", "svix-timestamp", "svix-signature"])
            .alias("svix-id", "webhook-id")
            .alias("svix-timestamp", "webhook-timestamp")
            .alias("svix-signature", "webhook-signature");
        Self::custom("svix", scheme).retention(days(100))
    }

    /// Stripe.
    pub fn stripe() -> Self {
        let scheme = HmacScheme::new("stripe-signature", Hex)
            .list(',')
            .prefix("v1=")
            .timestamp(Item("t="))
            .signs([Timestamp, Text("."), Body])
            .id(Json("id"));
        let api_keys = &["sk_live_", "sk_test_", "rk_live_", "rk_test_", "pk_live_", "pk_test_"];
        Self { api_keys, ..Self::custom("stripe", scheme) }.ignore_fields(&["pending_webhooks"])
    }

    /// GitHub. Its id and event type are not signed.
    pub fn github() -> Self {
        let scheme = HmacScheme::new("x-hub-signature-256", Hex)
            .prefix("sha256=")
            .id(Header("x-github-delivery"));
        Self::custom("github", scheme)
            .retention(days(14))
            .body_limit(25 << 20)
            .keep_headers(&["x-github-event"])
    }

    /// Shopify. Its id, topic and shop domain are not signed.
    pub fn shopify() -> Self {
        let scheme = HmacScheme::new("x-shopify-hmac-sha256", Base64)
            .alias("x-shopify-hmac-sha256", "shopify-hmac-sha256")
            .id(Header("x-shopify-webhook-id"))
            .alias("x-shopify-webhook-id", "shopify-webhook-id");
        let headers =
            &["x-shopify-topic", "x-shopify-shop-domain", "shopify-topic", "shopify-shop-domain"];
        Self::custom("shopify", scheme).retention(days(14)).keep_headers(headers)
    }

    /// Slack's events, commands and interactions.
    pub fn slack() -> Self {
        let scheme = version_zero("x-slack-signature")
            .timestamp(Header("x-slack-request-timestamp"))
            .id(Json("event_id"));
        Self { handshake: slack_handshake, ..Self::custom("slack", scheme) }.retention(days(14))
    }

    /// Twilio. It needs the endpoint's [URL](crate::Endpoint::url), and its id is not signed.
    pub fn twilio() -> Self {
        // Its form has to be decoded and sorted before anything is known of the sender.
        let twilio = Self::custom("twilio", Twilio).body_limit(256 << 10);
        Self { sends_get: true, ..twilio }.retention(days(14))
    }

    /// Paddle Billing.
    pub fn paddle() -> Self {
        let scheme = HmacScheme::new("paddle-signature", Hex)
            .list(';')
            .prefix("h1=")
            .timestamp(Item("ts="))
            .signs([Timestamp, Text(":"), Body])
            .id(Json("event_id"));
        Self::custom("paddle", scheme).retention(days(100)).ignore_fields(&["notification_id"])
    }

    /// Square. It needs the endpoint's [URL](crate::Endpoint::url).
    pub fn square() -> Self {
        let scheme = HmacScheme::new("x-square-hmacsha256-signature", Base64)
            .signs([Url, Body])
            .id(Json("event_id"));
        Self::custom("square", scheme)
    }

    /// Linear. Its id is not signed.
    pub fn linear() -> Self {
        let scheme = HmacScheme::new("linear-signature", Hex)
            .timestamp_millis(Json("webhookTimestamp"))
            .id(Header("linear-delivery"));
        Self::custom("linear", scheme)
            .tolerance(Duration::from_secs(60))
            .retention(days(14))
            .ignore_fields(&["webhookTimestamp"])
            .keep_headers(&["linear-event"])
    }

    /// Zoom. Its events have no id, and are told apart by their bodies, which hold a time.
    pub fn zoom() -> Self {
        let scheme = version_zero("x-zm-signature")
            .timestamp_in(Header("x-zm-request-timestamp"), Unit::Either);
        Self { handshake: zoom_handshake, ..Self::custom("zoom", scheme) }
            .unique_bodies(true)
            .retention(days(14))
    }
}

fn standard([id, timestamp, signature]: [&'static str; 3]) -> HmacScheme {
    HmacScheme::new(signature, Base64)
        .list(' ')
        .prefix("v1,")
        .base64_secret("whsec_")
        .id(Header(id))
        .timestamp(Header(timestamp))
        .signs([Id, Text("."), Timestamp, Text("."), Body])
}

fn version_zero(signature: &'static str) -> HmacScheme {
    HmacScheme::new(signature, Hex).prefix("v0=").signs([Text("v0:"), Timestamp, Text(":"), Body])
}

fn slack_handshake(body: &[u8], _secret: &str) -> Option<Value> {
    json::scalar(body, "type").filter(|kind| kind == "url_verification")?;
    Some(json!({ "challenge": json::scalar(body, "challenge")? }))
}

fn zoom_handshake(body: &[u8], secret: &str) -> Option<Value> {
    json::scalar(body, "event").filter(|kind| kind == "endpoint.url_validation")?;
    let token = json::scalar(body, "payload.plainToken")?;
    let mac = Algorithm::Sha256.mac(secret.as_bytes(), [token.as_bytes()]);
    Some(json!({ "plainToken": token, "encryptedToken": Hex.encode(&mac) }))
}
