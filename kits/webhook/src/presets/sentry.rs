use crate::{
    Provider,
    scheme::{Encoding::Hex, Field::Header, HmacScheme},
};

impl Provider {
    /// Sentry's integrations. Its request id changes on a retry, so events are told apart by their
    /// bodies. Their type is not signed.
    pub fn sentry() -> Self {
        Self::custom("sentry", HmacScheme::new("sentry-hook-signature", Hex))
            .event_type(Header("sentry-hook-resource"))
    }
}
