//! A message whose lease ran out may have killed its relay, or may only have been beside one that
//! did. Such suspects are tried one at a time, so that the next crash costs the others nothing.

use std::time::Duration;

use uuid::Uuid;

use super::lane::{Candidate, Standing};

/// A suspect that has run this long is hanging, and must not hold up the other suspects.
const PATIENCE: Duration = Duration::from_secs(2);

/// After a crash that no message caused, hundreds of suspects would take long one by one.
const SURVIVORS_FOR_ONE_MORE: usize = 16;

/// The suspects that are being tried, from their lease until their result is in the database.
#[derive(Default)]
pub(super) struct Trials {
    open: Vec<Trial>,
    survivors: usize,
    was_used: bool,
}

struct Trial {
    message: Candidate,
    started: Option<Duration>,
}

impl Trials {
    /// No suspect ever shares its last attempt with another.
    pub(super) fn allow(&self, next: &Candidate, now: Duration) -> bool {
        let is_last = |message: &Candidate| message.standing == Standing::LastAttempt;
        let is_recent =
            |trial: &&Trial| trial.started.is_none_or(|started| now - started < PATIENCE);
        self.open.iter().all(|trial| !is_last(&trial.message) && !is_last(next))
            && self.open.iter().filter(is_recent).count() <= self.survivors / SURVIVORS_FOR_ONE_MORE
    }

    /// The suspects of the next crash start alone again.
    pub(super) fn tidy(&mut self) {
        if !std::mem::take(&mut self.was_used) && self.open.is_empty() {
            self.survivors = 0;
        }
    }

    pub(super) fn open(&mut self, message: &Candidate) {
        if message.standing.is_suspect() {
            self.was_used = true;
            self.open.push(Trial { message: *message, started: None });
        }
    }

    pub(super) fn start(&mut self, id: Uuid, now: Duration) {
        if let Some(trial) = self.open.iter_mut().find(|trial| trial.message.id == id) {
            trial.started = Some(now);
        }
    }

    pub(super) fn close(&mut self, id: Uuid) {
        let closed = self.open.extract_if(.., |trial| trial.message.id == id);
        self.survivors += closed.filter(|trial| trial.started.is_some()).count();
    }
}
