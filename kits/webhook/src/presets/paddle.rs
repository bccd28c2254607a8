use super::days;
use crate::{
    Provider,
    scheme::{
        Encoding::Hex,
        Field::{Item, Json},
        HmacScheme,
        Piece::{Body, Text, Timestamp},
    },
};

impl Provider {
    /// Paddle Billing.
    pub fn paddle() -> Self {
        let scheme = HmacScheme::new("paddle-signature", Hex)
            .list(';')
            .prefix("h1=")
            .timestamp(Item("ts="))
            .signs([Timestamp, Text(":"), Body])
            .id(Json("event_id"));
        Self::custom("paddle", scheme)
            .expecting_id()
            .event_type(Json("event_type"))
            .retention(days(100))
            .ignore_fields(&["notification_id"])
    }
}
