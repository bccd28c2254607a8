use super::days;
use crate::{
    Provider,
    scheme::{Field::Json, Standard},
};

impl Provider {
    /// Resend, which sends through Svix.
    pub fn resend() -> Self {
        Self::custom("resend", Standard::svix()).event_type(Json("type")).retention(days(100))
    }
}
