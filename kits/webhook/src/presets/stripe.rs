use super::time_and_version_one;
use crate::{
    Provider,
    scheme::Field::{Item, Json},
};

impl Provider {
    /// Stripe.
    pub fn stripe() -> Self {
        let scheme = time_and_version_one("stripe-signature").timestamp(Item("t=")).id(Json("id"));
        let api_keys = &["sk_live_", "sk_test_", "rk_live_", "rk_test_", "pk_live_", "pk_test_"];
        let mut stripe = Self::custom("stripe", scheme);
        stripe.api_keys = api_keys;
        stripe.expecting_id().event_type(Json("type")).ignore_fields(&["pending_webhooks"])
    }
}
