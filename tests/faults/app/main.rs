//! The application that the fault tests kill. Each effect is a row, and sends a message.
//!
//! `QUIRK` is `cancels` (drops handlers at random), `naive` (charges by check-then-insert), or
//! the step of a payment, or the kind of ledger entry, at which to stall.

mod admission;
mod background;
mod card;
mod coupons;
mod flows;
mod holds;
mod life;
mod logins;
mod messages;
#[path = "../proofs.rs"]
mod proofs;

use std::{
    env::var,
    future::pending,
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use axum::{
    Router,
    extract::Request,
    middleware::{Next, from_fn, map_response},
    response::{IntoResponse, Response},
};
use onetime::{
    AsPool, BoxError, Error, ErrorKind, Keyring, Onetime, Partition, Schema, Schemas, Tx,
};
use onetime_outbox::{Message, Outbox, Relay};
use onetime_payment::{GatewayPayments, Payments, Stripe};
use onetime_tests::{cancel_after, line_of, receiver::SECRET, stripe::API_KEY, write_effect};
use sea_orm::{ConnectOptions, Database};

use card::{Books, Stalling};
use messages::Messaging;
use proofs::scope;

const SECOND: Duration = Duration::from_secs(1);
const ATTEMPTS: u32 = 1000;
const BACKOFF: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(200)];

static QUIRK: LazyLock<String> = LazyLock::new(|| var("QUIRK").unwrap());
/// On Citus each request chooses this schema, and the background work has to find it.
static SCHEMA: LazyLock<Schema> =
    LazyLock::new(|| Schema::distributed(&var("SCHEMA").unwrap()).unwrap_or_default());
static OUTBOX: LazyLock<Outbox> =
    LazyLock::new(|| Outbox::new().max_attempts(ATTEMPTS).backoff(BACKOFF[0], BACKOFF[1]));

/// The line is locked before the row gets its id, so within a line ids follow commit order.
async fn record(tx: &Tx<'_>, name: &str) -> Result<i64, Error> {
    let message = Message::new(Partition::GLOBAL, "effect", name);
    OUTBOX.enqueue(tx, line_of(name).into_iter().fold(message, Message::ordering_key)).await?;
    write_effect(tx, name).await
}

fn cancelling(routes: Router) -> Result<Router, BoxError> {
    let random = Arc::new(Mutex::new(fastrand::Rng::with_seed(var("SEED")?.parse()?)));
    let cancel = move |request: Request, next: Next| {
        // Most draws lie beyond a handler's last wait.
        let waits = if *QUIRK == "cancels" { random.lock().unwrap().u32(..120) } else { u32::MAX };
        async move {
            let cancelled = || Error::new(ErrorKind::RolledBack, "cancelled").into_response();
            let served = next.run(request);
            cancel_after(waits, served).await.unwrap_or_else(cancelled)
        }
    };
    Ok(routes.layer(from_fn(cancel)))
}

/// A client is never told why the database failed, but the test must know that its fault has struck.
async fn tell_cause(mut response: Response) -> Response {
    let error =
        response.extensions().get::<Arc<Error>>().map(ToString::to_string).unwrap_or_default();
    if let Some(cause) =
        ["disk is full", "read-only"].into_iter().find(|cause| error.contains(cause))
    {
        response.headers_mut().insert("cause", cause.parse().unwrap());
    } else if response.status() == 500 {
        eprintln!("{:?}", response.extensions().get::<Arc<Error>>());
    }
    response
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    if let Ok(point) = var("FLOW_STALLS_AT") {
        return flows::work(point.parse()?).await;
    }
    let mut options = ConnectOptions::new(var("DATABASE_URL")?);
    options.max_connections(8).acquire_timeout(5 * SECOND).sqlx_logging(false);
    let is_impatient = *QUIRK == "cancels" && !options.get_url().starts_with("sqlite");
    let schemas = SCHEMA.name().map(Schemas::starting_with);
    let setup = Onetime::new(Database::connect(options).await?, Keyring::new([SECRET])?);
    let setup = if is_impatient { setup.deadline(2 * SECOND) } else { setup };
    let setup = schemas.clone().into_iter().fold(setup, |setup, all| setup.schemas(all));
    let once = setup.interval(2 * SECOND).await?;
    let db = once.pool();

    let stripe = Stripe::new(API_KEY)?.base_url(&var("STRIPE_URL")?)?;
    let books = onetime_tests::books::Books { stalls_at: QUIRK.clone() };
    let life = Payments::new().through("life", Stalling(stripe.clone()), books);
    let [cards, holds] = ["card", "hold"].map(|name| {
        let service = Payments::new().through(name, Stalling(stripe.clone()), Books);
        let service = service.timeout(SECOND).lease(SECOND * 3 / 2);
        schemas.clone().into_iter().fold(service, GatewayPayments::schemas)
    });
    let holds = holds.with_holds().with_refunds();
    let (links, messaging) = (logins::links()?, Messaging::new(db.clone())?);

    let relay = schemas.into_iter().fold(messaging.relay()?, Relay::schemas);
    tokio::spawn(relay.run(pending::<()>()));
    background::handle_ticks(&once);

    let routes = admission::routes(db.clone())?
        .merge(card::routes(cards.clone(), db.clone()))
        .merge(holds::routes(holds.clone(), db.clone()))
        .merge(logins::routes(links, db.clone()))
        .merge(coupons::routes(once.clone()))
        .merge(background::flow_routes(once.clone(), &holds)?)
        .merge(messaging.routes());
    tokio::spawn(once.run(pending::<()>()));
    let routes = cancelling(routes)?
        .merge(life::routes(life.with_holds().with_refunds(), db.clone()))
        .nest("/endpoints", messaging.endpoint_routes())
        .layer(from_fn(async |request: Request, next: Next| SCHEMA.scope(next.run(request)).await))
        .layer(map_response(tell_cause));
    println!("listening on {}", onetime_tests::serve(routes).await);
    loop {
        tokio::time::sleep(2 * SECOND).await;
        drop(tokio::join!(cards.sweep(&db), holds.sweep(&db)));
    }
}
