//! A shop built from the public crates. `routes` is the part to copy.

mod demo;
mod entities;
mod login;
mod routes;
mod secrets;
mod settings;

use onetime::{BoxError, Maintenance, Partition};
use onetime_dispatch::Dispatch;
use onetime_outbox::{HttpHandler, Outbox};
use onetime_payment::Payments;
use onetime_redemption::Links;
use sea_orm::{Database, DatabaseConnection};
use tokio::{net::TcpListener, sync::watch};

use settings::Settings;

#[derive(Clone)]
struct Shop {
    db: DatabaseConnection,
    payments: Payments,
    outbox: Outbox,
    dispatch: Dispatch,
    links: Links,
    logins: Links,
    resets: Links,
    url: String,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let settings = Settings::from_env()?;
    let stop = stop_signal()?;
    let stopped = || {
        let mut stop = stop.clone();
        async move { drop(stop.wait_for(|&stop| stop).await) }
    };

    let mut options = sea_orm::ConnectOptions::new(&settings.database_url);
    options.sqlx_logging(false);
    let db = Database::connect(options).await?;
    onetime_migration::Migrator::new().up(&db).await?;
    entities::create_tables(&db).await?;

    let listener = TcpListener::bind(&settings.listen).await?;
    let outbox = Outbox::new();
    let shop = Shop {
        db: db.clone(),
        payments: Payments::new(),
        dispatch: routes::endpoints::dispatch(&outbox, &settings)?,
        outbox,
        links: Links::new("shop.confirm", Partition::GLOBAL, [&settings.link_secret])?,
        logins: routes::logins::links(&settings.link_secret)?,
        resets: routes::resets::links(&settings.link_secret)?,
        url: format!("http://{}", listener.local_addr()?),
    };

    let relay = shop.dispatch.add_to(shop.outbox.relay(db.clone()), db.clone())?;
    let relay = match &settings.notify_url {
        Some(url) => relay.post("receipt", HttpHandler::new(url, &settings.notify_secret)?),
        None => relay.handle("receipt", async |receipt| {
            tracing::info!(id = %receipt.id(), body = %String::from_utf8_lossy(receipt.payload()), "receipt");
            Ok(())
        }),
    };
    let relay = tokio::spawn(relay.run(stopped()));
    tokio::spawn(
        Maintenance::new(db.clone())
            .with(shop.outbox.clone())
            .with(shop.dispatch.clone())
            .with(shop.links.clone())
            .with(onetime_webhook::WebhookRecords::new())
            .run(stopped()),
    );

    let router = routes::router(&shop, &settings)?;
    demo::print(&shop.url, &settings)?;
    axum::serve(listener, router).with_graceful_shutdown(stopped()).await?;
    relay.await??;
    Ok(db.close().await?)
}

fn stop_signal() -> std::io::Result<watch::Receiver<bool>> {
    #[cfg(unix)]
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut terminate = tokio::signal::windows::ctrl_close()?;
    let (stop, stopped) = watch::channel(false);
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        stop.send_replace(true);
    });
    Ok(stopped)
}
