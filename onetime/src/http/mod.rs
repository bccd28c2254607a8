//! What the kits' routes have in common.

pub(crate) mod body;
pub(crate) mod origin;
pub(crate) mod route;
