use super::days;
use crate::{
    Provider,
    scheme::{Encoding::Base64, Field::Header, HmacScheme},
};

impl Provider {
    /// Shopify. Its id, topic and shop domain are not signed.
    pub fn shopify() -> Self {
        let scheme = HmacScheme::new("x-shopify-hmac-sha256", Base64)
            .alias("x-shopify-hmac-sha256", "shopify-hmac-sha256")
            .id(Header("x-shopify-webhook-id"))
            .alias("x-shopify-webhook-id", "shopify-webhook-id");
        Self::custom("shopify", scheme)
            .expecting_id()
            .event_type(Header("x-shopify-topic"))
            .event_type(Header("shopify-topic"))
            .keep_headers(&["x-shopify-shop-domain", "shopify-shop-domain"])
            .keep_headers(&["x-shopify-triggered-at", "shopify-triggered-at"])
            .keep_headers(&["x-shopify-event-id", "shopify-event-id"])
            .keep_headers(&["x-shopify-api-version", "shopify-api-version"])
            .retention(days(14))
    }
}
