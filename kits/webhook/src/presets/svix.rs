use super::days;
use crate::{
    Provider,
    scheme::{Field::Json, Standard},
};

impl Provider {
    /// Svix, and the services that send through it.
    pub fn svix() -> Self {
        Self::custom("svix", Standard::svix()).event_type(Json("type")).retention(days(100))
    }
}
