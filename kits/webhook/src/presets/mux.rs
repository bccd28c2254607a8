use super::time_and_version_one;
use crate::{
    Provider,
    scheme::Field::{Item, Json},
};

impl Provider {
    /// Mux.
    pub fn mux() -> Self {
        let scheme = time_and_version_one("mux-signature").timestamp(Item("t=")).id(Json("id"));
        Self::custom("mux", scheme)
            .expecting_id()
            .event_type(Json("type"))
            .ignore_fields(&["attempts"])
    }
}
