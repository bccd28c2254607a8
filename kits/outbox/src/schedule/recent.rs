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
