use super::days;
use crate::{
    Provider,
    scheme::{Encoding::Hex, Field::Header, HmacScheme},
};

impl Provider {
    /// GitHub. Its id and event type are not signed.
    pub fn github() -> Self {
        let scheme = HmacScheme::new("x-hub-signature-256", Hex)
            .prefix("sha256=")
            .id(Header("x-github-delivery"));
        Self::custom("github", scheme)
            .expecting_id()
            .event_type(Header("x-github-event"))
            .retention(days(14))
            .body_limit(25 << 20)
    }
}
