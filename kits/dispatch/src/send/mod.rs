pub(crate) mod dispatch;
pub(crate) mod manage;
pub(crate) mod publish;
pub(crate) mod settings;

mod addresses;
mod deliver;
mod guard;
mod log;
mod open_requests;
mod post;
mod secrets;
