//! Money that the provider takes on its own pages and schedule: checkout sessions and invoices.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use onetime::{
    BoxError, Db, Error, ErrorKind, Fingerprint, Operation, Partition, Schema, Scope, Tx, kit,
};

use crate::{Payments, events::retryable, records::id_from, service::ask};

const TIMEOUT: Duration = Duration::from_secs(30);
/// The return page and the webhook often come together, and neither should fail for it.
const WAIT: Duration = Duration::from_secs(10);

/// A checkout session or an invoice that the provider says is paid.
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
#[debug("Order {{ id: {id:?}, .. }}")]
#[non_exhaustive]
pub struct Order {
    /// The provider's id.
    pub id: String,
    /// Which of the two it is.
    pub kind: OrderKind,
    /// What was paid, in the provider's minor units. A trial or a coupon can make it zero.
    pub amount: i64,
    /// The currency, in lower case.
    pub currency: String,
    /// When a session was created, or an invoice was paid.
    pub at: SystemTime,
    /// The provider's id for the customer.
    pub customer: Option<String>,
    /// The provider's id for the subscription that a session began, or that an invoice is for.
    pub subscription: Option<String>,
    /// The provider's id for a purchase's payment, which [`import`](crate::GatewayPayments::import) takes.
    pub payment_reference: Option<String>,
    /// What you gave the session as its `client_reference_id`.
    pub client_reference: Option<String>,
    /// Its metadata. An invoice also has its subscription's.
    pub metadata: BTreeMap<String, String>,
}

impl Order {
    /// For a gateway, which then sets the other fields.
    pub fn new(
        id: impl Into<String>,
        kind: OrderKind,
        amount: i64,
        currency: &str,
        at: SystemTime,
    ) -> Self {
        let (customer, subscription, payment_reference, client_reference, metadata) =
            Default::default();
        Self {
            id: id.into(),
            kind,
            amount,
            currency: currency.to_ascii_lowercase(),
            at,
            customer,
            subscription,
            payment_reference,
            client_reference,
            metadata,
        }
    }
}

/// What an [`Order`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OrderKind {
    /// A checkout session that took one payment.
    Purchase,
    /// A checkout session that began a subscription. Its money also comes as an invoice, so credit only that.
    Signup,
    /// An invoice, such as that of each of a subscription's periods.
    Invoice,
}

/// What a provider says of a session or an invoice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OrderState {
    /// It can be fulfilled.
    Paid(Box<Order>),
    /// It is not paid yet, or sells nothing.
    Unpaid,
    /// The provider has no such thing.
    Unknown,
}

/// A provider that takes money on its own pages, or by invoices.
pub trait OrderGateway: Send + Sync + 'static {
    /// Asks the provider about a session or an invoice.
    fn order_state(&self, id: &str) -> impl Future<Output = Result<OrderState, BoxError>> + Send;

    /// The id of the session or invoice that a verified webhook says may be paid now.
    fn order_in_event(&self, body: &[u8]) -> Result<Option<String>, BoxError>;
}

/// Your writes for a paid [`Order`].
pub trait OrderLedger: Send + Sync + 'static {
    /// Delivers or credits it. This commits once, whether the webhook or the return page comes first.
    fn fulfil(&self, tx: &Tx<'_>, order: &Order) -> impl Future<Output = Result<(), Error>> + Send;
}

/// Fulfils each paid session and invoice once, from [`Payments::orders`]. It is cheap to clone.
///
/// An order has no payment record. With a schema for each tenant, it is claimed in the current schema.
#[derive(derive_more::Debug)]
#[debug("Orders({operation:?})")]
#[must_use]
pub struct Orders<G, L> {
    parts: Arc<(G, L)>,
    name: &'static str,
    schema: Schema,
    operation: Operation<()>,
    window: Duration,
    not_before: SystemTime,
}

impl<G, L> Clone for Orders<G, L> {
    fn clone(&self) -> Self {
        Self {
            parts: Arc::clone(&self.parts),
            schema: self.schema.clone(),
            operation: self.operation.clone(),
            ..*self
        }
    }
}

impl Payments {
    /// Fulfils a gateway's checkout sessions and invoices. `name` is the operation's, and must never change.
    pub fn orders<G: OrderGateway, L: OrderLedger>(
        &self,
        name: &'static str,
        gateway: G,
        ledger: L,
    ) -> Orders<G, L> {
        let operation = Operation::new(name)
            .retention(self.retentions().0)
            .wait(WAIT)
            .schema(self.schema.clone());
        let operation = self.keyring.iter().cloned().fold(operation, Operation::keyring);
        Orders {
            parts: Arc::new((gateway, ledger)),
            name,
            schema: self.schema.clone(),
            operation,
            window: self.refund_window,
            not_before: SystemTime::UNIX_EPOCH,
        }
    }
}

impl<G: OrderGateway, L: OrderLedger> Orders<G, L> {
    /// Leaves alone the orders from before this [time](Order::at), which you have fulfilled by other means. They are `expired`.
    pub fn not_before(self, time: SystemTime) -> Self {
        Self { not_before: time, ..self }
    }

    /// Asks the gateway about this session or invoice, and fulfils it if it is paid and that was not done before.
    /// The id may come from the return page's URL.
    ///
    /// `None` means that it is not paid, or not yet: a bank debit takes days, and its webhook fulfils it. One that
    /// is older than the [refund window](Payments::refund_window) is `expired`, since its key may be gone.
    /// An id that the gateway does not know is `not_found`.
    pub async fn fulfil(&self, db: &impl Db, id: &str) -> Result<Option<Order>, Error> {
        let order = match self.state_of(id.trim()).await? {
            OrderState::Paid(order) => *order,
            OrderState::Unpaid => return Ok(None),
            OrderState::Unknown => {
                return Err(Error::new(ErrorKind::NotFound, "there is no such order"));
            }
        };
        if self.is_too_old(&order) {
            return Err(Error::new(
                ErrorKind::Expired,
                "the order is too old to tell whether it was fulfilled",
            ));
        }
        self.run(db, &order).await.map(|()| Some(order))
    }

    /// Does the same for the body of a **verified** webhook, if it is about a session or an invoice. It calls the
    /// gateway while your transaction is open, and every error is retryable.
    ///
    /// A paid order that would be `expired` becomes a [contradiction](onetime::claims::Claims::contradictions).
    pub async fn handle_event(&self, db: &impl Db, body: &[u8]) -> Result<(), Error> {
        let Some(id) = ask(TIMEOUT, async { self.parts.0.order_in_event(body) }).await? else {
            return Ok(());
        };
        match self.state_of(&id).await? {
            OrderState::Paid(order) if self.is_too_old(&order) => {
                self.leave_to_operator(db, &order).await.map_err(retryable)
            }
            OrderState::Paid(order) => self.run(db, &order).await.map_err(retryable),
            OrderState::Unpaid => Ok(()),
            // Nothing else would find this order later, so the provider must keep sending the event.
            OrderState::Unknown => Err(Error::new(
                ErrorKind::Unavailable,
                "the gateway does not know this event's order: its key may be of another account or mode",
            )),
        }
    }

    async fn state_of(&self, id: &str) -> Result<OrderState, Error> {
        ask(TIMEOUT, self.parts.0.order_state(id)).await
    }

    fn is_too_old(&self, order: &Order) -> bool {
        order.at < self.not_before || order.at.elapsed().is_ok_and(|age| age >= self.window)
    }

    /// An old order may have been paid only now, as by a bank debit. Unreported, it might never be fulfilled.
    async fn leave_to_operator(&self, db: &impl Db, order: &Order) -> Result<(), Error> {
        let id = id_from(["onetime.order", self.name, &order.id]);
        let detail =
            format!("order {} is paid, but is too old to tell whether it was fulfilled", order.id);
        kit::Work::run(db, async |tx| {
            kit::report_contradiction(tx, &self.schema, self.name, &Partition::GLOBAL, id, &detail)
                .await
        })
        .await
    }

    async fn run(&self, db: &impl Db, order: &Order) -> Result<(), Error> {
        let identity = Scope::new(Partition::GLOBAL, "orders")?.key(&order.id)?;
        let fulfil = async |tx: &Tx<'_>| self.parts.1.fulfil(tx, order).await;
        self.operation.run(db, &identity, Fingerprint::bytes(""), fulfil).await.map(drop)
    }
}
