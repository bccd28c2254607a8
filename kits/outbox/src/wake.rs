//! How an outbox wakes the relays of its own process.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use tokio::sync::watch;

/// A channel for each schema that a relay serves, by name, so that a message does not make a relay
/// look in all the others. Its value counts pauses and resumptions.
type Channels = HashMap<Option<String>, watch::Sender<u64>>;

#[derive(Debug, Default)]
pub(crate) struct Wake(Mutex<Channels>);

impl Wake {
    pub(crate) fn subscribe(&self, schema: Option<&str>) -> watch::Receiver<u64> {
        let mut channels = self.channels();
        channels.retain(|_, channel| !channel.is_closed());
        channels.entry(schema.map(Into::into)).or_default().subscribe()
    }

    pub(crate) fn for_messages(&self, schema: Option<&str>) {
        self.send(schema, |_| {});
    }

    pub(crate) fn for_pauses(&self, schema: Option<&str>) {
        self.send(schema, |pauses| *pauses += 1);
    }

    /// The default schema may be any of the named ones, so it wakes them all and they all wake it.
    fn send(&self, schema: Option<&str>, change: fn(&mut u64)) {
        let channels = self.channels();
        match schema {
            None => channels.values().for_each(|channel| channel.send_modify(change)),
            Some(name) => {
                let both = [channels.get(&Some(name.into())), channels.get(&None)];
                both.into_iter().flatten().for_each(|channel| channel.send_modify(change));
            }
        }
    }

    fn channels(&self) -> MutexGuard<'_, Channels> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
