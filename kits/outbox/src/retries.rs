use std::time::Duration;

use onetime::kit;

use crate::{
    delivery::{Failure, Verdict},
    store::results::{Next, Setback},
};

/// A snooze spends nothing, so one of no length would repeat as fast as the database allows.
const SHORTEST_SNOOZE: Duration = Duration::from_millis(10);

/// How often a message is tried, and how long it waits between the tries.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Retries {
    pub max_attempts: u32,
    pub first_pause: Duration,
    pub longest_pause: Duration,
}

impl Retries {
    pub(crate) const DEFAULT: Self = Self {
        max_attempts: 30,
        first_pause: Duration::from_secs(1),
        longest_pause: Duration::from_secs(60 * 60),
    };

    pub(crate) fn after(&self, attempt: u32, failure: &Failure) -> Setback {
        let (next, pause) = match failure.verdict {
            Verdict::Snooze => (Next::Unspent, failure.not_before.max(SHORTEST_SNOOZE)),
            Verdict::Retry if attempt < self.max_attempts => {
                (Next::Retry, self.pause_after(attempt).max(failure.not_before))
            }
            Verdict::Discard => (Next::Discarded, Duration::ZERO),
            Verdict::Retry | Verdict::Permanent => (Next::Dead, Duration::ZERO),
        };
        let reason = (next != Next::Unspent).then(|| failure.reason.clone());
        Setback { next, pause_ms: kit::millis(pause), reason }
    }

    /// A message that kills its worker every time never gets to report a failure.
    pub(crate) fn check(&self, attempt: u32) -> Result<(), Failure> {
        match attempt > self.max_attempts {
            true => Err(Failure::permanent("the last attempt's worker never reported back")),
            false => Ok(()),
        }
    }

    fn pause_after(&self, attempt: u32) -> Duration {
        let factor = 2u32.saturating_pow(attempt.saturating_sub(1));
        let full = self.first_pause.saturating_mul(factor).min(self.longest_pause);
        (full / 1000).saturating_mul(fastrand::u32(500..=1000))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_to_its_cap_with_jitter() {
        for (attempt, full) in [(1, 1.0), (2, 2.0), (5, 16.0), (13, 3600.0), (u32::MAX, 3600.0)] {
            let pauses: Vec<_> =
                (0..200).map(|_| Retries::DEFAULT.pause_after(attempt).as_secs_f64()).collect();
            assert!(pauses.iter().all(|pause| (full / 2.0..=full).contains(pause)));
            assert!(pauses.iter().any(|pause| *pause != pauses[0]));
        }
    }
}
