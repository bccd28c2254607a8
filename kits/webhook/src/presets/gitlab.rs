use crate::{
    Provider,
    scheme::{
        Field::{Header, Json},
        Standard,
    },
};

impl Provider {
    /// GitLab, with a signing token. Its older secret token is no signature, and is not accepted.
    pub fn gitlab() -> Self {
        Self::custom("gitlab", Standard::new())
            .event_type(Json("object_kind"))
            .event_type(Header("x-gitlab-event"))
            .body_limit(25 << 20)
    }
}
