use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde::Serializer;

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

/// A duration in the tables' unit, milliseconds. It saturates at 10,000 years, so that adding
/// a few never overflows.
pub fn millis(duration: Duration) -> i64 {
    const TEN_THOUSAND_YEARS: u128 = 10_000 * 366 * 86_400_000;
    duration.as_millis().min(TEN_THOUSAND_YEARS) as i64
}

/// A time as the tables hold it: milliseconds since the Unix epoch.
pub fn to_stored_time(time: SystemTime) -> i64 {
    millis(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

/// Writes a record's time in RFC 3339, for `serialize_with`. That form ends with the year 9999.
pub fn serialize_time<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    const LAST_MILLISECOND: i64 = 253_402_300_799_999;
    let time = from_stored_time(to_stored_time(*time).min(LAST_MILLISECOND));
    serializer.collect_str(&humantime::format_rfc3339_millis(time))
}

/// As [`serialize_time`], for a time that may be absent.
pub fn serialize_optional_time<S: Serializer>(
    time: &Option<SystemTime>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match time {
        Some(time) => serialize_time(time, serializer),
        None => serializer.serialize_none(),
    }
}

/// The inverse of [`to_stored_time`].
pub fn from_stored_time(stored: i64) -> SystemTime {
    let bounded = stored.clamp(0, millis(Duration::MAX));
    UNIX_EPOCH + Duration::from_millis(bounded.unsigned_abs())
}
