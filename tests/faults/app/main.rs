//! The application that the fault tests kill. Each route has one effect, and sends one message.
//!
//! `QUIRK` is `cancels` (drops handlers at random), `naive` (charges by check-then-insert), or
//! the step of a payment, or the kind of ledger entry, at which to stall.

mod card;
mod life;

use std::{
    env::var,
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use axum::{
    Json, Router,
    extract::{Path, Request, State},
    middleware::{Next, from_fn},
    response::IntoResponse,
    routing::post,
};
use onetime::{BoxError, Error, ErrorKind, Maintenance, Partition, Schema, Schemas, Scope, Tx};
use onetime_http::{Claimed, IdempotencyLayer};
use onetime_outbox::{HttpHandler, Message, Outbox, Relay};
use onetime_payment::{Charge, Charged, GatewayPayments, Payments, Status, Stripe};
use onetime_redemption::{Links, NewLink};
use onetime_tests::{
    cancel_after, effect, line_of, receiver::SECRET, stripe::API_KEY, write_effect,
};
use onetime_webhook::{Endpoint, Provider, Webhooks};
use sea_orm::{
    ColumnTrait, ConnectOptions, Database, DatabaseConnection, EntityTrait, QueryFilter,
};

use card::{Books, Stalling};

static QUIRK: LazyLock<String> = LazyLock::new(|| var("QUIRK").unwrap());
/// On Citus each request chooses this schema, and the background work has to find it.
static SCHEMA: LazyLock<Schema> =
    LazyLock::new(|| Schema::distributed(&var("SCHEMA").unwrap()).unwrap_or_default());
static OUTBOX: LazyLock<Outbox> = LazyLock::new(|| {
    Outbox::new().max_attempts(1000).backoff(Duration::from_millis(10), Duration::from_millis(200))
});

#[derive(Clone)]
struct App {
    db: DatabaseConnection,
    cards: GatewayPayments<Stalling, Books>,
    links: Links,
}

/// The line is locked before the row gets its id, so within a line ids follow commit order.
async fn record(tx: &Tx<'_>, name: &str) -> Result<i64, Error> {
    let message = Message::new(Partition::GLOBAL, "effect", name);
    OUTBOX.enqueue(tx, line_of(name).into_iter().fold(message, Message::ordering_key)).await?;
    write_effect(tx, name).await
}

fn scope() -> Result<Scope, Error> {
    Scope::new(Partition::GLOBAL, "client")
}

async fn charge(State(app): State<App>, Path(name): Path<String>) -> Result<Charged<i64>, Error> {
    let charge = Charge::new(scope()?.key(&name)?, 500, "eur")?;
    Payments::new()
        .charge(&app.db, &charge, async |tx| record(tx, &name).await.map(Status::Captured))
        .await
}

async fn naive_charge(
    State(app): State<App>,
    Path(name): Path<String>,
) -> Result<Json<i64>, Error> {
    match effect::Entity::find().filter(effect::Column::Name.eq(&name)).one(&app.db).await? {
        Some(row) => Ok(Json(row.id)),
        None => onetime::transaction(&app.db, async |tx| record(tx, &name).await).await.map(Json),
    }
}

async fn card(State(app): State<App>, Path(name): Path<String>) -> Result<Charged<i64>, Error> {
    let charge = Charge::new(scope()?.key(&name)?, 500, "eur")?;
    app.cards
        .charge(&app.db, &charge.detail("payment_method", "pm_card").detail("customer", name))
        .await
}

async fn order(Claimed(tx): Claimed, Path(name): Path<String>) -> Result<Json<i64>, Error> {
    record(&tx, &name).await.map(Json)
}

async fn issue(State(app): State<App>, Path(name): Path<String>) -> Result<String, Error> {
    Ok(app.links.issue(&app.db, NewLink::new(name)).await?.token().to_owned())
}

fn router(app: App) -> Result<Router, BoxError> {
    let hooks = Webhooks::new(Provider::standard(), Endpoint::new(Partition::GLOBAL, [SECRET]))?;
    let hook = hooks.route(app.db.clone(), async |_, tx, event| record(&tx, &event.key()).await);
    let redeem =
        app.links.route(app.db.clone(), async |_, tx, link| record(&tx, link.subject()).await);
    let once = IdempotencyLayer::new("order", app.db.clone(), (), async |()| scope());
    let random = Arc::new(Mutex::new(fastrand::Rng::with_seed(var("SEED")?.parse()?)));
    let cancel = move |request: Request, next: Next| {
        // Most draws lie beyond a handler's last wait.
        let waits = if *QUIRK == "cancels" { random.lock().unwrap().u32(..120) } else { u32::MAX };
        async move {
            let cancelled = || Error::new(ErrorKind::RolledBack, "cancelled").into_response();
            let served = SCHEMA.scope(next.run(request));
            cancel_after(waits, served).await.unwrap_or_else(cancelled)
        }
    };
    let router = Router::new()
        .route("/charge/{name}", if *QUIRK == "naive" { post(naive_charge) } else { post(charge) })
        .route("/card/{name}", post(card))
        .route("/order/{name}", post(order).route_layer(once))
        .route("/hook/{name}", hook.build())
        .route("/issue/{name}", post(issue))
        .route("/link/{token}", redeem.build());
    Ok(router.layer(from_fn(cancel)).with_state(app))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    const SECOND: Duration = Duration::from_secs(1);

    let mut options = ConnectOptions::new(var("DATABASE_URL")?);
    options.max_connections(6).acquire_timeout(5 * SECOND).sqlx_logging(false);
    let db = Database::connect(options).await?;
    let stripe = Stripe::new(API_KEY)?.base_url(&var("STRIPE_URL")?)?;
    let books = onetime_tests::books::Books { stalls_at: QUIRK.clone() };
    let life = Payments::new()
        .through("life", Stalling(stripe.clone()), books)
        .with_holds()
        .with_refunds();
    let life_routes = life::routes(life, db.clone());
    let cards = Payments::new()
        .through("card", Stalling(stripe), Books)
        .timeout(SECOND)
        .lease(SECOND * 3 / 2);
    let schemas = SCHEMA.name().map(Schemas::starting_with);
    let cards = schemas.clone().into_iter().fold(cards, GatewayPayments::schemas);
    let app = App { db, cards, links: Links::new("login", Partition::GLOBAL, [SECRET])? };

    let relay = OUTBOX.relay(app.db.clone()).timeout(SECOND).poll_interval(SECOND / 10);
    let relay = relay.post("effect", HttpHandler::new(&var("RECEIVER_URL")?, SECRET)?);
    let relay = schemas.clone().into_iter().fold(relay, Relay::schemas);
    tokio::spawn(relay.run(std::future::pending::<()>()));
    let maintenance = Maintenance::new(app.db.clone()).with(OUTBOX.clone()).with(app.links.clone());
    let maintenance = schemas.into_iter().fold(maintenance, Maintenance::schemas);
    tokio::spawn(maintenance.interval(2 * SECOND).run(std::future::pending::<()>()));

    println!(
        "listening on {}",
        onetime_tests::serve(router(app.clone())?.merge(life_routes)).await
    );
    loop {
        tokio::time::sleep(2 * SECOND).await;
        drop(app.cards.sweep(&app.db).await);
    }
}
