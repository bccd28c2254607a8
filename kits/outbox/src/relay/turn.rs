use std::time::Duration;

use onetime::Error;
use tokio::time::Instant;

/// A job that has run this long is probably waiting on a silent connection.
const OVERDUE: Duration = Duration::from_secs(10);

/// When one kind of job may run next. Only one of a kind runs at a time.
pub(super) struct Turn {
    running_since: Option<Instant>,
    not_before: Option<Instant>,
    /// It was asked for while it ran, so its answer may be out of date.
    is_hurried: bool,
    has_failed: bool,
}

impl Turn {
    pub(super) fn due() -> Self {
        Self { running_since: None, not_before: None, is_hurried: false, has_failed: false }
    }

    pub(super) fn is_ready(&self, now: Instant) -> bool {
        self.running_since.is_none() && self.not_before.is_none_or(|at| at <= now)
    }

    pub(super) fn next_time(&self) -> Option<Instant> {
        self.not_before
    }

    pub(super) fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.running_since.is_some_and(|since| since.elapsed() > OVERDUE)
    }

    pub(super) fn begin(&mut self) {
        (self.running_since, self.not_before, self.is_hurried) =
            (Some(Instant::now()), None, false);
    }

    /// After an error, the next one waits for `pause`.
    pub(super) fn end<T>(&mut self, result: Result<T, Error>, pause: Duration) -> Result<T, Error> {
        (self.running_since, self.has_failed) = (None, result.is_err());
        self.not_before = self.has_failed.then(|| Instant::now() + pause);
        result
    }

    pub(super) fn rest(&mut self, pause: Duration) {
        self.not_before = (!self.is_hurried).then(|| Instant::now() + pause);
    }

    pub(super) fn hurry(&mut self) {
        (self.not_before, self.is_hurried) = (None, true);
    }
}
