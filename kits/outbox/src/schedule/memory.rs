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

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn holding(bytes: usize) -> Memory {
        let mut memory = Memory::default();
        memory.hold(bytes);
        memory
    }

    #[test]
    fn a_lane_gets_at_most_half_and_all_together_at_most_the_limit() {
        assert!(holding(30 * MIB).admits(10 * MIB, 30 * MIB));
        assert!(!holding(30 * MIB).admits(10 * MIB + 1, 30 * MIB));
        for of_lane in [0, 1] {
            assert!(holding(70 * MIB).admits(10 * MIB, of_lane));
            assert!(!holding(70 * MIB).admits(10 * MIB + 1, of_lane));
        }
    }

    #[test]
    fn a_lanes_first_message_fits_if_it_is_small_or_alone() {
        assert!(holding(LIMIT).admits(64 * 1024, 0));
        assert!(!holding(LIMIT).admits(64 * 1024 + 1, 0));
        assert!(holding(0).admits(LIMIT + 1, 0));
    }

    #[test]
    fn busy_lanes_leave_room_for_a_lane_that_was_refused() {
        let mut memory = holding(60 * MIB);
        assert!(memory.admits(MIB, 0) && memory.admits(MIB, MIB));
        assert!(!memory.admits(32 * MIB, 0) && !memory.admits(32 * MIB, 0));
        for _ in 0..2 {
            assert!(!memory.admits(MIB, MIB) && memory.admits(SMALL_BYTES, MIB));
            memory.begin_batch();
        }
        assert!(memory.admits(MIB, MIB));
    }

    #[test]
    fn a_payload_counts_until_it_ends_or_is_given_back() {
        let mut memory = holding(10 * MIB - 1);
        assert!(memory.may_lease_ahead());
        memory.hold(1);
        assert!(!memory.may_lease_ahead());
        memory.start(4 * MIB);
        assert_eq!((memory.held, memory.waiting), (10 * MIB, 6 * MIB));
        memory.release_unstarted(6 * MIB);
        memory.end(4 * MIB);
        assert_eq!((memory.held, memory.waiting), (0, 0));
    }
}
