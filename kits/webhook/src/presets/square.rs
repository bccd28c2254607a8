use crate::{
    Provider,
    scheme::{
        Encoding::Base64,
        Field::Json,
        HmacScheme,
        Piece::{Body, Url},
    },
};

impl Provider {
    /// Square. It needs the endpoint's [URL](crate::Endpoint::url).
    pub fn square() -> Self {
        let scheme = HmacScheme::new("x-square-hmacsha256-signature", Base64)
            .signs([Url, Body])
            .id(Json("event_id"));
        Self::custom("square", scheme).expecting_id().event_type(Json("type"))
    }
}
