//! The limit on the payloads that a relay holds.

/// Room for two of the largest messages, and for small ones beside them.
pub(crate) const LIMIT: usize = 80 << 20;

/// A payload up to this size comes with its lease. A larger one is read when its handler starts.
pub(crate) const SMALL_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Memory {
    held: usize,
    waiting: usize,
    /// A lane that holds nothing was refused in this batch, or in the one before.
    is_short: bool,
    was_short: bool,
}

impl Memory {
    pub(super) fn begin_batch(&mut self) {
        self.was_short = std::mem::take(&mut self.is_short);
    }

    /// One lane gets at most half. Its first small message always fits, since slots bound those.
    pub(super) fn admits(&mut self, bytes: usize, of_lane: usize) -> bool {
        let (fits, is_small) = (self.held + bytes <= LIMIT, bytes <= SMALL_BYTES);
        if of_lane == 0 {
            let admitted = fits || is_small || self.held == 0;
            self.is_short |= !admitted;
            return admitted;
        }
        // Otherwise a stream of middling messages would never leave room for a large one.
        let yields = !is_small && (self.is_short || self.was_short);
        fits && of_lane + bytes <= LIMIT / 2 && !yields
    }

    pub(super) fn may_lease_ahead(&self) -> bool {
        self.waiting < LIMIT / 8
    }

    pub(super) fn hold(&mut self, bytes: usize) {
        self.held += bytes;
        self.waiting += bytes;
    }

    pub(super) fn start(&mut self, bytes: usize) {
        self.waiting -= bytes;
    }

    pub(super) fn end(&mut self, bytes: usize) {
        self.held -= bytes;
    }

    pub(super) fn release_unstarted(&mut self, bytes: usize) {
        self.waiting -= bytes;
        self.held -= bytes;
    }
}
