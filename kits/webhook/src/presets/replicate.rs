use crate::{
    Provider,
    scheme::{Field::Json, Standard},
};

impl Provider {
    /// Replicate. An event's type is its prediction's status.
    pub fn replicate() -> Self {
        Self::custom("replicate", Standard::new()).event_type(Json("status"))
    }
}
