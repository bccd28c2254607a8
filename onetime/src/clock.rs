use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, SystemTime},
};

/// The application's clock, which judges signatures' ages and links' expiry. The default is
/// the system's.
///
/// Leases and retention go by the database's clock instead, which all replicas share.
///
/// ```
/// use std::time::{Duration, SystemTime};
///
/// let start = SystemTime::now();
/// let clock = onetime::Clock::stopped_at(start);
/// clock.clone().advance(Duration::from_secs(60));
/// assert_eq!(clock.now(), start + Duration::from_secs(60));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Clock(Option<Arc<Mutex<SystemTime>>>);

impl Clock {
    pub(crate) const SYSTEM: Self = Self(None);

    /// A clock for tests that moves only when told to. Its clones move with it.
    pub fn stopped_at(time: SystemTime) -> Self {
        Self(Some(Arc::new(Mutex::new(time))))
    }

    /// Moves a stopped clock forward. The system's clock is not affected.
    pub fn advance(&self, by: Duration) {
        if let Some(time) = &self.0 {
            *time.lock().unwrap_or_else(PoisonError::into_inner) += by;
        }
    }

    /// The current time.
    pub fn now(&self) -> SystemTime {
        match &self.0 {
            Some(time) => *time.lock().unwrap_or_else(PoisonError::into_inner),
            None => SystemTime::now(),
        }
    }
}
