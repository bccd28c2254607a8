use crate::{
    Provider,
    scheme::{Algorithm, Encoding::Hex, Field::Json, HmacScheme},
};

impl Provider {
    /// Vercel.
    pub fn vercel() -> Self {
        let scheme =
            HmacScheme::new("x-vercel-signature", Hex).algorithm(Algorithm::Sha1).id(Json("id"));
        Self::custom("vercel", scheme).expecting_id().event_type(Json("type"))
    }
}
