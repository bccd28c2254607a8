use crate::{
    Provider,
    scheme::{Field::Json, Standard},
};

impl Provider {
    /// OpenAI.
    pub fn openai() -> Self {
        Self::custom("openai", Standard::new()).event_type(Json("type"))
    }
}
