use std::collections::HashMap;

use onetime::{Error, ErrorKind, kit::check_text};

use crate::{Event, event::Part, identity::content_hash, json, scheme::Signed};

/// Where a request has its events, and where each has its id.
#[derive(Clone, Copy)]
pub(crate) struct Batch {
    pub path: &'static str,
    pub id: &'static [&'static str],
}

impl Event {
    /// The events in this request: itself, or each element if the provider
    /// [sends many](crate::Provider::batches). Handle each in a transaction of its own.
    pub fn split(&self) -> Result<Vec<Self>, Error> {
        let Some(batch) = self.batch() else { return Ok(vec![self.clone()]) };
        let elements = json::select(&self.body, batch.path).ok_or_else(|| {
            tracing::warn!(provider = self.provider(), "a webhook's body holds no events");
            Error::new(
                ErrorKind::InvalidRequest,
                format!("the body has no events at `{}`", batch.path),
            )
        })?;
        let (outer_type, mut copies) = (self.event_type(), HashMap::new());
        let events = elements.into_iter().map(|element| {
            let signed = Signed { timestamp: self.timestamp(), ..Signed::new() };
            let signed = batch.id_of(element).into_iter().fold(signed, Signed::signed_id);
            let mut event = Self { body: self.body.slice_ref(element), signed, ..self.clone() };
            // Equal elements of one request are different events, so their keys count them.
            let content = event.fingerprints().0;
            let copy = copies.entry(content).and_modify(|count| *count += 1).or_insert(1);
            let key = content_hash(&format!("element {copy}"), content.as_bytes());
            event.part =
                Some(Part { event_type: event.event_type().or_else(|| outer_type.clone()), key });
            event
        });
        Ok(events.collect())
    }

    /// `None` for an event that is already one of its request's.
    pub(crate) fn batch(&self) -> Option<Batch> {
        self.provider.batch.filter(|_| self.part.is_none())
    }
}

impl Batch {
    /// An empty id is no id.
    fn id_of(self, element: &[u8]) -> Option<String> {
        let parts: Option<Vec<_>> = self.id.iter().map(|path| json::text(element, path)).collect();
        Some(parts?.join(":"))
            .filter(|id| check_text(ErrorKind::InvalidKey, "an id", id, 4096).is_ok())
    }
}
