use crate::{
    Provider,
    scheme::{Encoding::Base64, Field::Json, HmacScheme},
};

impl Provider {
    /// Typeform.
    pub fn typeform() -> Self {
        let scheme =
            HmacScheme::new("typeform-signature", Base64).prefix("sha256=").id(Json("event_id"));
        Self::custom("typeform", scheme).expecting_id().event_type(Json("event_type"))
    }
}
