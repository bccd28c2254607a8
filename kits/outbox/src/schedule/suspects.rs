//! A message whose lease ran out may have killed its relay, or may only have been beside one that
//! did. Such suspects are tried one at a time, so that the next crash costs the others nothing.

use std::time::Duration;

use uuid::Uuid;

use super::lane::{Candidate, Standing};

/// A suspect that has run this long is hanging, and must not hold up the other suspects.
const PATIENCE: Duration = Duration::from_secs(2);

/// The suspects that are being tried, from their lease until their result is in the database.
#[derive(Default)]
pub(super) struct Trials(Vec<Trial>);

struct Trial {
    message: Candidate,
    started: Option<Duration>,
}

impl Trials {
    /// No suspect ever shares its last attempt with another.
    pub(super) fn allow(&self, next: &Candidate, now: Duration) -> bool {
        self.0.iter().all(|Trial { message, started }| {
            ![message.standing, next.standing].contains(&Standing::LastAttempt)
                && started.is_some_and(|started| now - started >= PATIENCE)
        })
    }

    pub(super) fn open(&mut self, message: &Candidate) {
        if message.standing != Standing::Trusted {
            self.0.push(Trial { message: *message, started: None });
        }
    }

    pub(super) fn start(&mut self, id: Uuid, now: Duration) {
        if let Some(trial) = self.0.iter_mut().find(|trial| trial.message.id == id) {
            trial.started = Some(now);
        }
    }

    pub(super) fn close(&mut self, id: Uuid) {
        self.0.retain(|trial| trial.message.id != id);
    }
}
