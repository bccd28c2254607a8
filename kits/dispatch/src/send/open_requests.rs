use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

/// A partition's name, within its schema.
type Tenant = (onetime::Schema, String);

/// Counts each partition's open requests. Its lanes alone would not bound them, since a deleted
/// endpoint's requests stay open while a new endpoint takes its place.
#[derive(Default)]
pub(super) struct OpenRequests(Mutex<HashMap<Tenant, usize>>);

pub(super) struct Permit<'a>(&'a OpenRequests, &'a Tenant);

impl OpenRequests {
    pub(super) fn permit<'a>(&'a self, partition: &'a Tenant, most: usize) -> Option<Permit<'a>> {
        let mut counts = self.counts();
        let count = counts.entry(partition.clone()).or_default();
        (*count < most).then(|| {
            *count += 1;
            Permit(self, partition)
        })
    }

    fn counts(&self) -> MutexGuard<'_, HashMap<Tenant, usize>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut counts = self.0.counts();
        match counts.get_mut(self.1) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(counts.remove(self.1)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_partition_waits_and_no_other() {
        let open = OpenRequests::default();
        let [a, b] = ["a", "b"].map(|name| (onetime::Schema::new(name).unwrap(), "global".into()));
        let permits = [&a, &a, &b].map(|tenant| open.permit(tenant, 2).unwrap());
        assert!(open.permit(&a, 2).is_none());
        drop(permits);
        assert!(open.counts().is_empty());
    }
}
