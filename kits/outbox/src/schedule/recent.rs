use std::time::Duration;

/// Counts the events of the current tick and of the one before it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Recent {
    tick_ms: u64,
    tick: u64,
    current: usize,
    previous: usize,
}

impl Recent {
    pub(super) fn new(tick: Duration) -> Self {
        Self { tick_ms: (tick.as_millis() as u64).max(1), tick: 0, current: 0, previous: 0 }
    }

    pub(super) fn count(&self, now: Duration) -> usize {
        match self.tick_of(now) - self.tick {
            0 => self.current + self.previous,
            1 => self.current,
            _ => 0,
        }
    }

    pub(super) fn add(&mut self, now: Duration) {
        match self.tick_of(now) - self.tick {
            0 => {}
            1 => (self.previous, self.current) = (self.current, 0),
            _ => (self.previous, self.current) = (0, 0),
        }
        self.tick = self.tick_of(now);
        self.current += 1;
    }

    /// Takes back an event that was added at this time.
    pub(super) fn remove(&mut self, added: Duration) {
        match self.tick - self.tick_of(added) {
            0 => self.current -= 1,
            1 => self.previous -= 1,
            _ => {}
        }
    }

    fn tick_of(&self, time: Duration) -> u64 {
        time.as_millis() as u64 / self.tick_ms
    }
}

#[test]
fn an_event_counts_in_its_tick_and_the_next() {
    let at = Duration::from_millis;
    let mut recent = Recent::new(at(10));
    [50, 51, 59, 60, 61].into_iter().for_each(|time| recent.add(at(time)));
    assert_eq!([69, 70, 80].map(|time| recent.count(at(time))), [5, 2, 0]);
    recent.remove(at(51));
    assert_eq!([69, 70].map(|time| recent.count(at(time))), [4, 2]);
    recent.remove(at(60));
    assert_eq!([69, 70].map(|time| recent.count(at(time))), [3, 1]);
    recent.add(at(80));
    recent.remove(at(61));
    assert_eq!(recent.count(at(80)), 1);
}
