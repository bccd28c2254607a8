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

#[cfg(test)]
mod tests {
    use super::*;

    fn suspect(id: u128) -> Candidate {
        Candidate { id: Uuid::from_u128(id), bytes: 0, standing: Standing::Suspect }
    }

    /// How many suspects may be tried at once. None of them starts.
    fn width(trials: &mut Trials) -> usize {
        let mut opened = 0;
        while opened < 9 && trials.allow(&suspect(opened), Duration::ZERO) {
            trials.open(&suspect(opened));
            opened += 1;
        }
        (0..opened).for_each(|id| trials.close(suspect(id).id));
        opened as usize
    }

    #[test]
    fn survivors_widen_the_trials_until_a_quiet_spell() {
        let mut trials = Trials::default();
        for survivor in (0..32).map(suspect) {
            assert_eq!(width(&mut trials), 1 + survivor.id.as_u128() as usize / 16);
            trials.open(&survivor);
            trials.start(survivor.id, Duration::ZERO);
            (0..2).for_each(|_| trials.tidy());
            trials.close(survivor.id);
        }
        assert_eq!(width(&mut trials), 3);
        trials.tidy();
        assert_eq!(width(&mut trials), 3);
        (0..2).for_each(|_| trials.tidy());
        assert_eq!(width(&mut trials), 1);
    }

    #[test]
    fn a_suspect_holds_up_the_next_for_two_seconds_from_its_start() {
        let mut trials = Trials::default();
        trials.open(&suspect(1));
        trials.start(suspect(1).id, Duration::from_secs(10));
        let allowed =
            [11_999, 12_000].map(|now| trials.allow(&suspect(2), Duration::from_millis(now)));
        assert_eq!(allowed, [false, true]);
    }
}
