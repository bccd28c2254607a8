use std::sync::LazyLock;

use axum::{
    Json, Router,
    extract::{State, rejection::JsonRejection},
    http::StatusCode,
    response::IntoResponse,
    routing::{get, post},
};
use onetime::{
    Error, ErrorKind, Partition, Tx,
    entity::{Once, Protect},
};
use onetime_http::{Claimed, IdempotencyKey, IdempotencyLayer};
use onetime_outbox::Message;
use onetime_payment::{Charge, Status};
use onetime_redemption::{Link, NewLink};
use onetime_webhook::{Endpoint, Event, Provider, Webhooks};
use sea_orm::{ActiveModelTrait, ColumnTrait, EntityTrait, NotSet, QueryFilter, QueryOrder, Set};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{
    Shop,
    entities::{charge, confirmation, event, note, order},
    login::Account,
    settings::Settings,
};

/// `?` turns axum's rejection into problem+json.
type Body<T> = Result<Json<T>, JsonRejection>;

pub(crate) fn router(shop: &Shop, settings: &Settings) -> Result<Router, Error> {
    let once =
        IdempotencyLayer::new("shop.order", shop.db.clone(), (), async |account: Account| {
            account.scope()
        });
    let webhook = |provider, secret: &str| {
        let hooks = Webhooks::new(provider, Endpoint::new(Partition::GLOBAL, [secret]))?;
        Ok::<_, Error>(hooks.route(shop.db.clone(), record_event).build())
    };
    let router = Router::new()
        .route("/health", get(async || "ok"))
        .route("/accounts/{account}/charges", post(create_charge).get(list_charges))
        .route("/accounts/{account}/orders", post(create_order).route_layer(once).get(list_orders))
        .route("/accounts/{account}/notes", post(create_note))
        .route("/webhooks/stripe", webhook(Provider::stripe(), &settings.stripe_secret)?)
        .route("/webhooks/github", webhook(Provider::github(), &settings.github_secret)?)
        .route("/webhooks/standard", webhook(Provider::standard(), &settings.standard_secret)?)
        .route("/events", get(list_events))
        .route("/links", post(create_link))
        .route("/r/{*token}", shop.links.route(shop.db.clone(), confirm).build())
        .fallback(async || Error::new(ErrorKind::NotFound, "There is no such route."))
        .method_not_allowed_fallback(async || {
            (
                StatusCode::METHOD_NOT_ALLOWED,
                Error::new(ErrorKind::InvalidRequest, "This route has no such method."),
            )
        });
    Ok(router.with_state(shop.clone()))
}

#[derive(Deserialize)]
struct NewCharge {
    amount: i64,
    currency: String,
}

async fn create_charge(
    State(shop): State<Shop>,
    account: Account,
    key: IdempotencyKey,
    body: Body<NewCharge>,
) -> Result<impl IntoResponse, Error> {
    let Json(new) = body?;
    let charge = Charge::new(account.scope()?.key(key)?, new.amount, &new.currency)?;
    let currency = Set(charge.terms().currency().into());
    let row = charge::ActiveModel {
        id: NotSet,
        account: Set(account.0),
        amount: Set(new.amount),
        currency,
    };
    let charged = shop.payments.charge(&shop.db, &charge, async |tx| {
        let row = row.insert(tx).await?;
        shop.outbox
            .enqueue(
                tx,
                Message::json(Partition::GLOBAL, "receipt", &json!({ "charge_id": row.id }))?,
            )
            .await?;
        Ok(Status::Captured(row))
    });
    charged.await
}

async fn create_order(
    Account(account): Account,
    Claimed(tx): Claimed,
    body: Body<Map<String, Value>>,
) -> Result<impl IntoResponse, Error> {
    let order =
        order::ActiveModel { id: NotSet, account: Set(account), details: Set(body?.0.into()) };
    Ok((StatusCode::CREATED, Json(order.insert(&tx).await?)))
}

#[derive(Deserialize)]
struct NewNote {
    text: String,
}

static CREATE_NOTE: LazyLock<Protect<note::Entity>> = LazyLock::new(|| {
    Protect::idempotent("shop.note")
        .global()
        .scope([note::Column::Account])
        .fingerprint([note::Column::Text])
});

async fn create_note(
    State(shop): State<Shop>,
    Account(account): Account,
    key: IdempotencyKey,
    body: Body<NewNote>,
) -> Result<impl IntoResponse, Error> {
    let Json(NewNote { text }) = body?;
    if text.contains('\0') {
        return Err(Error::new(ErrorKind::InvalidRequest, "the text must not contain NUL"));
    }
    let note = note::ActiveModel { id: NotSet, account: Set(account), text: Set(text) };
    note.insert_once(&*CREATE_NOTE, &shop.db, &key).await
}

async fn record_event(_: Shop, tx: Tx<'static>, event: Event) -> Result<(), Error> {
    let (provider, event_id) = (Set(event.provider().into()), Set(event.key().into()));
    event::ActiveModel { id: NotSet, provider, event_id }.insert(&tx).await?;
    Ok(())
}

#[derive(Deserialize)]
struct Subject {
    subject: String,
}

async fn create_link(
    State(shop): State<Shop>,
    body: Body<Subject>,
) -> Result<impl IntoResponse, Error> {
    let issued = shop.links.issue(&shop.db, NewLink::new(body?.0.subject)).await?;
    Ok((StatusCode::CREATED, Json(json!({ "url": format!("{}/r/{}", shop.url, issued.token()) }))))
}

async fn confirm(_: Shop, tx: Tx<'static>, link: Link) -> Result<(), Error> {
    confirmation::ActiveModel { id: NotSet, subject: Set(link.subject().into()) }
        .insert(&tx)
        .await?;
    Ok(())
}

async fn list_charges(
    State(shop): State<Shop>,
    Account(account): Account,
) -> Result<impl IntoResponse, Error> {
    let charges = charge::Entity::find().filter(charge::Column::Account.eq(account));
    Ok(Json(charges.order_by_asc(charge::Column::Id).all(&shop.db).await?))
}

async fn list_orders(
    State(shop): State<Shop>,
    Account(account): Account,
) -> Result<impl IntoResponse, Error> {
    let orders = order::Entity::find().filter(order::Column::Account.eq(account));
    Ok(Json(orders.order_by_asc(order::Column::Id).all(&shop.db).await?))
}

async fn list_events(State(shop): State<Shop>) -> Result<impl IntoResponse, Error> {
    let events = event::Entity::find().order_by_asc(event::Column::Id).all(&shop.db).await?;
    let events = events
        .iter()
        .map(|event| json!({ "provider": event.provider, "event_id": event.event_id }));
    Ok(Json(events.collect::<Vec<_>>()))
}
