use std::{collections::VecDeque, time::Duration};

/// At most so many starts in any stretch of time of this length.
#[derive(Clone, Debug)]
pub(crate) struct Rate {
    most: usize,
    period: Duration,
    starts: VecDeque<Duration>,
}

impl Rate {
    pub(crate) fn new(most: usize, period: Duration) -> Self {
        Self { most, period, starts: VecDeque::new() }
    }

    pub(crate) fn shorten_period(&mut self, longest: Duration) {
        self.period = self.period.min(longest);
    }

    /// How many may start now.
    pub(crate) fn room(&mut self, now: Duration) -> usize {
        while self.next_room().is_some_and(|at| at <= now) {
            self.starts.pop_front();
        }
        self.most - self.starts.len()
    }

    /// When the oldest start stops counting.
    pub(crate) fn next_room(&self) -> Option<Duration> {
        Some(self.starts.front()?.saturating_add(self.period))
    }

    pub(crate) fn start(&mut self, now: Duration) {
        self.starts.push_back(now);
    }
}

#[test]
fn a_period_can_only_be_shortened() {
    let seconds = Duration::from_secs;
    let mut rate = Rate::new(1, seconds(5));
    rate.start(seconds(1));
    rate.shorten_period(seconds(9));
    assert_eq!(rate.next_room(), Some(seconds(6)));
    rate.shorten_period(seconds(2));
    assert_eq!([2, 3].map(|now| rate.room(seconds(now))), [0, 1]);
}
