mod check;
mod kits;
mod schema;

use sea_orm_migration::MigratorTrait;

#[tokio::main]
async fn main() -> Result<(), onetime::BoxError> {
    let url = std::env::var("DATABASE_URL").unwrap_or("sqlite://app.sqlite?mode=rwc".into());
    let db = sea_orm::Database::connect(url).await?;
    schema::Migrator::up(&db, None).await?;
    let outbox = onetime_outbox::Outbox::new();
    let router = axum::Router::new()
        .route("/charges", kits::charges(db.clone(), outbox.clone()))
        .route("/orders", kits::orders(db.clone()))
        .route("/events", kits::events(db.clone())?)
        .route("/r/{*token}", kits::logins(db.clone())?);
    check::every_effect_happens_once(router, &db, &outbox).await
}
