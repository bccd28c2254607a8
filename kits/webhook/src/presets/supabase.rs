use crate::{
    Provider, answer,
    scheme::{Field::Json, Standard},
};

impl Provider {
    /// Supabase's auth hooks. **Each of its attempts has a new id**, and so counts as a new event. A hook
    /// that must return a result needs a response of your own.
    pub fn supabase() -> Self {
        Self::custom("supabase", Standard::new())
            .event_type(Json("metadata.name"))
            .acknowledge(|_| answer::typed("application/json", "{}"))
    }
}
