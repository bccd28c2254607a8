use crate::{
    Provider,
    scheme::{Encoding::Hex, Field::Json, HmacScheme},
};

impl Provider {
    /// Lemon Squeezy. Its events have no id, and are told apart by their bodies.
    pub fn lemon_squeezy() -> Self {
        Self::custom("lemon_squeezy", HmacScheme::new("x-signature", Hex))
            .event_type(Json("meta.event_name"))
    }
}
