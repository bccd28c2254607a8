use super::days;
use crate::{
    Provider,
    scheme::{
        Encoding::Base64,
        Field::{Header, Json},
        Piece::{Body, Text, Timestamp},
        PublicKeyScheme,
    },
};

impl Provider {
    /// Telnyx, under the account's public key.
    pub fn telnyx() -> Self {
        let scheme = PublicKeyScheme::ed25519("telnyx-signature-ed25519", Base64)
            .timestamp(Header("telnyx-timestamp"))
            .signs([Timestamp, Text("|"), Body])
            .id(Json("data.id"));
        Self::custom("telnyx", scheme)
            .expecting_id()
            .event_type(Json("data.event_type"))
            .ignore_fields(&["meta"])
            .retention(days(14))
    }
}
