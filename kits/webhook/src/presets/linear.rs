use super::{days, minutes};
use crate::{
    Provider,
    scheme::{
        Encoding::Hex,
        Field::{Header, Json},
        HmacScheme,
    },
};

impl Provider {
    /// Linear. Its id is not signed. An event's type is its entity, such as `Issue`.
    pub fn linear() -> Self {
        let scheme = HmacScheme::new("linear-signature", Hex)
            .timestamp_millis(Json("webhookTimestamp"))
            .id(Header("linear-delivery"));
        Self::custom("linear", scheme)
            .expecting_id()
            .event_type(Json("type"))
            .tolerance(minutes(1))
            .retention(days(14))
            .ignore_fields(&["webhookTimestamp"])
            .keep_headers(&["linear-event"])
    }
}
