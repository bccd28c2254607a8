use onetime::{Db, Error, Partition};
use onetime_outbox::{Delivery, Message, Outbox};
use serde::de::DeserializeOwned;

use crate::{Event, Received, Webhooks};

impl Webhooks {
    /// Inbox mode: stores a new event as a message under [`inbox_topic`](Self::inbox_topic).
    /// Handle that with `Relay::handle_in_transaction`, which retries and keeps dead letters.
    pub async fn store(
        &self,
        db: &impl Db,
        outbox: &Outbox,
        event: &Event,
    ) -> Result<Received<()>, Error> {
        self.handle(db, event, async |tx| outbox.enqueue(tx, message(event)).await.map(drop)).await
    }

    /// The topic of this provider's stored events: `webhook.` and its name.
    pub fn inbox_topic(&self) -> String {
        topic(self.provider.name)
    }
}

fn topic(provider: &str) -> String {
    format!("webhook.{provider}")
}

pub(crate) fn message(event: &Event) -> Message {
    let own = [
        ("onetime-endpoint", Some(event.endpoint.label())),
        ("onetime-event-id", event.id()),
        ("onetime-query", event.query()),
    ];
    let kept = ["content-type"]
        .iter()
        .chain(&*event.provider.kept_headers)
        .map(|&name| (name, event.header(name)));
    let message = Message::new(event.partition().clone(), topic(event.provider()), event.body());
    (kept.chain(own).filter_map(|(name, value)| Some((name, value?))))
        .fold(message, |message, (name, value)| message.header(name, value))
}

/// A stored event, made from the relay's [`Delivery`].
#[derive(Clone, Debug)]
pub struct InboxEvent(Delivery);

impl From<Delivery> for InboxEvent {
    fn from(delivery: Delivery) -> Self {
        Self(delivery)
    }
}

impl InboxEvent {
    /// The endpoint's partition.
    pub fn partition(&self) -> &Partition {
        self.0.partition()
    }

    /// The endpoint's [name](crate::Endpoint::named).
    pub fn endpoint(&self) -> &str {
        self.0.header("onetime-endpoint").unwrap_or_default()
    }

    /// The provider's id for the event, if it sent one.
    pub fn id(&self) -> Option<&str> {
        self.0.header("onetime-event-id")
    }

    /// The raw body.
    pub fn body(&self) -> &[u8] {
        self.0.payload()
    }

    /// The body, read as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.0.json()
    }

    /// One of the [kept headers](crate::Provider::keep_headers).
    pub fn header(&self, name: &str) -> Option<&str> {
        self.0.header(name)
    }

    /// The query string.
    pub fn query(&self) -> Option<&str> {
        self.0.header("onetime-query")
    }
}
