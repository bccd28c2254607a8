//! Checkout sessions and invoices. An event only names one, and its state is always read with our own key.

use std::collections::BTreeMap;

use onetime::BoxError;
use serde::Deserialize;

use super::{Stripe, events::StripeEvent, objects::time};
use crate::{Order, OrderGateway, OrderKind, OrderState};

type Metadata = Option<BTreeMap<String, String>>;

#[derive(Deserialize)]
struct Session {
    id: String,
    created: u64,
    mode: String,
    status: Option<String>,
    payment_status: String,
    amount_total: Option<i64>,
    currency: Option<String>,
    customer: Option<String>,
    subscription: Option<String>,
    payment_intent: Option<String>,
    client_reference_id: Option<String>,
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Invoice {
    id: String,
    status: Option<String>,
    status_transitions: Transitions,
    amount_paid: i64,
    currency: String,
    customer: Option<String>,
    parent: Option<Parent>,
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Transitions {
    paid_at: Option<u64>,
}

#[derive(Deserialize)]
struct Parent {
    subscription_details: Option<Subscription>,
}

#[derive(Default, Deserialize)]
struct Subscription {
    subscription: Option<String>,
    metadata: Metadata,
}

impl OrderGateway for Stripe {
    async fn order_state(&self, id: &str) -> Result<OrderState, BoxError> {
        let is_plain =
            id.len() <= 255 && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let found = match id.split_once('_').filter(|_| is_plain) {
            Some(("cs", _)) => self.find(&["checkout", "sessions", id]).await?.map(Session::paid),
            Some(("in", _)) => self.find(&["invoices", id]).await?.map(Invoice::paid),
            _ => None,
        };
        let Some(paid) = found else { return Ok(OrderState::Unknown) };
        Ok(paid.map_or(OrderState::Unpaid, |order| OrderState::Paid(order.into())))
    }

    fn order_in_event(&self, body: &[u8]) -> Result<Option<String>, BoxError> {
        let paying = [
            "checkout.session.completed",
            "checkout.session.async_payment_succeeded",
            "invoice.paid",
        ];
        let event =
            StripeEvent::unless_connected(body)?.filter(|event| paying.contains(&event.name()));
        event.map(|event| event.object_id().map(Into::into)).transpose()
    }
}

impl Session {
    /// A session that needs no payment says so while it is still open, and one in `setup` mode sells nothing.
    fn paid(self) -> Option<Order> {
        let kind = match (&*self.mode, self.status.as_deref()?, &*self.payment_status) {
            ("payment", "complete", "paid" | "no_payment_required") => OrderKind::Purchase,
            ("subscription", "complete", "paid" | "no_payment_required") => OrderKind::Signup,
            _ => return None,
        };
        let order =
            Order::new(self.id, kind, self.amount_total?, &self.currency?, time(self.created)?);
        let (client_reference, metadata) =
            (self.client_reference_id, self.metadata.unwrap_or_default());
        Some(Order {
            customer: self.customer,
            subscription: self.subscription,
            payment_reference: self.payment_intent,
            client_reference,
            metadata,
            ..order
        })
    }
}

impl Invoice {
    fn paid(self) -> Option<Order> {
        let paid_at =
            self.status_transitions.paid_at.filter(|_| self.status.as_deref() == Some("paid"))?;
        let order = Order::new(
            self.id,
            OrderKind::Invoice,
            self.amount_paid,
            &self.currency,
            time(paid_at)?,
        );
        let Subscription { subscription, metadata } =
            self.parent.and_then(|parent| parent.subscription_details).unwrap_or_default();
        let metadata = metadata.into_iter().chain(self.metadata).flatten().collect();
        Some(Order { customer: self.customer, subscription, metadata, ..order })
    }
}
