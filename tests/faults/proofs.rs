//! The nonce that the application spends in groups, and that the checker looks up afterwards.

use std::time::Duration;

use onetime::{Error, Nonce, Partition, Scope, Verified, Window};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub static PROOFS: Nonce = Nonce::new("proof", Window::new(DAY)).retention(DAY);

pub fn scope() -> Result<Scope, Error> {
    Scope::new(Partition::GLOBAL, "client")
}

pub fn facts(name: &str) -> Result<[Verified; 1], Error> {
    Ok([Verified::untimed("test", name)?])
}
