//! Each kit, added in a few lines.

use axum::routing::{MethodRouter, post};
use onetime::{Error, Partition, Scope};
use onetime_http::{Claimed, IdempotencyKey, IdempotencyLayer};
use onetime_outbox::{Message, Outbox, Relay};
use onetime_payment::{Charge, Payments, Status};
use onetime_redemption::Links;
use onetime_webhook::{Endpoint, Provider, Webhooks};
use sea_orm::DatabaseConnection;

use crate::schema::entry;

pub const SECRET: &str = "a secret of 32 bytes, for a test";

fn account() -> Result<Scope, Error> {
    Scope::new(Partition::GLOBAL, "account:7")
}

pub fn charges<S: Clone + Send + Sync + 'static>(
    db: DatabaseConnection,
    outbox: Outbox,
) -> MethodRouter<S> {
    post(move |key: IdempotencyKey| async move {
        let charge = Charge::new(account()?.key(key)?, 500, "eur")?;
        let payments = Payments::new();
        let charged = payments.charge(&db, &charge, async |tx| {
            outbox.enqueue(tx, Message::new(Partition::GLOBAL, "receipt", "thanks")).await?;
            entry::write(tx, "charge").await.map(Status::Captured)
        });
        charged.await
    })
}

pub fn receipts(db: DatabaseConnection, outbox: &Outbox) -> Relay {
    outbox.relay(db).handle_in_transaction("receipt", async |tx, _delivery| {
        entry::write(&tx, "receipt").await?;
        Ok(())
    })
}

pub fn orders<S: Clone + Send + Sync + 'static>(db: DatabaseConnection) -> MethodRouter<S> {
    let once = IdempotencyLayer::new("order", db, (), async |()| account());
    post(async |Claimed(tx)| entry::write(&tx, "order").await.map(|id| id.to_string()))
        .route_layer(once)
}

pub fn events<S: Clone + Send + Sync + 'static>(
    db: DatabaseConnection,
) -> Result<MethodRouter<S>, Error> {
    let hooks = Webhooks::new(Provider::github(), Endpoint::new(Partition::GLOBAL, [SECRET]))?;
    Ok(hooks.route(db, async |_, tx, _event| entry::write(&tx, "event").await).build())
}

pub fn links() -> Result<Links, Error> {
    Links::new("login", Partition::GLOBAL, [SECRET])
}

pub fn logins<S: Clone + Send + Sync + 'static>(
    db: DatabaseConnection,
) -> Result<MethodRouter<S>, Error> {
    Ok(links()?.route(db, async |_, tx, _link| entry::write(&tx, "login").await).build())
}
