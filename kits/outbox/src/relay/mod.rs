mod attempt;
mod gate;
mod health;
mod jobs;
#[cfg(feature = "listen")]
mod listen;
mod many;
mod plan;
mod record;
mod run;
mod settings;
mod subscribers;
mod topic;
mod turn;
mod worker;

pub use health::Health;
pub use settings::Relay;
pub use topic::Topic;
pub(crate) use topic::copies_topic;
