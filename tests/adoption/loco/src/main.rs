mod check;
mod kits;
mod schema;

use loco_rs::{
    app::Hooks,
    boot::{BootResult, StartMode, create_app, shutdown_signal},
    config::Config,
    controller::AppRoutes,
    environment::Environment,
    prelude::*,
    task::Tasks,
};
use onetime::Maintenance;
use onetime_outbox::Outbox;

struct Onetime;

#[async_trait]
impl Initializer for Onetime {
    fn name(&self) -> String {
        "onetime".into()
    }

    async fn before_run(&self, ctx: &AppContext) -> Result<()> {
        let outbox = Outbox::new();
        tokio::spawn(kits::receipts(ctx.db.clone(), &outbox).run(shutdown_signal()));
        tokio::spawn(Maintenance::new(ctx.db.clone()).with(outbox.clone()).run(shutdown_signal()));
        ctx.shared_store.insert(outbox);
        Ok(())
    }
}

struct App;

#[async_trait]
impl Hooks for App {
    fn app_name() -> &'static str {
        "loco-adopter"
    }

    async fn boot(
        mode: StartMode,
        environment: &Environment,
        config: Config,
    ) -> Result<BootResult> {
        create_app::<Self, schema::Migrator>(mode, environment, config).await
    }

    async fn initializers(_: &AppContext) -> Result<Vec<Box<dyn Initializer>>> {
        Ok(vec![Box::new(Onetime)])
    }

    fn routes(ctx: &AppContext) -> AppRoutes {
        let db = || ctx.db.clone();
        let routes = Routes::new()
            .add("/charges", kits::charges(db(), ctx.shared_store.get().unwrap_or_default()))
            .add("/orders", kits::orders(db()))
            .add("/events", kits::events(db()).expect("the webhook's secret is valid"))
            .add("/r/{*token}", kits::logins(db()).expect("the links' secret is valid"));
        AppRoutes::with_default_routes().add_route(routes)
    }

    async fn connect_workers(_: &AppContext, _: &Queue) -> Result<()> {
        Ok(())
    }

    fn register_tasks(_: &mut Tasks) {}

    async fn truncate(_: &AppContext) -> Result<()> {
        Ok(())
    }

    async fn seed(_: &AppContext, _: &std::path::Path) -> Result<()> {
        Ok(())
    }
}

#[tokio::main]
async fn main() -> std::result::Result<(), onetime::BoxError> {
    let environment = Environment::Development;
    let booted = App::boot(StartMode::ServerOnly, &environment, environment.load()?).await?;
    let router = booted.router.ok_or("Loco built no router")?;
    check::every_effect_happens_once(router, &booted.app_context.db).await
}
