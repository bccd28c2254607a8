use super::{minutes, time_and_version_one};
use crate::{
    Provider,
    scheme::Field::{Item, Json},
};

impl Provider {
    /// WorkOS.
    pub fn workos() -> Self {
        let scheme =
            time_and_version_one("workos-signature").timestamp_millis(Item("t=")).id(Json("id"));
        Self::custom("workos", scheme)
            .expecting_id()
            .event_type(Json("event"))
            .tolerance(minutes(3))
    }
}
