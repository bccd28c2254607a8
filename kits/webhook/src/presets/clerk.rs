use super::days;
use crate::{
    Provider,
    scheme::{Field::Json, Standard},
};

impl Provider {
    /// Clerk, which sends through Svix.
    pub fn clerk() -> Self {
        Self::custom("clerk", Standard::svix()).event_type(Json("type")).retention(days(100))
    }
}
