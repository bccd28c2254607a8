//! An application in the shape of Loco's starter, which then tries itself.

mod app;
mod check;
mod controllers {
    pub mod auth;
    pub mod notes;
}
mod error;
mod initializers {
    pub mod onetime;
}
mod kits;
mod mailers {
    pub mod auth;
}
mod models {
    pub mod users;
}
mod schema;
mod views {
    pub mod auth;
}
mod visit;

use loco_rs::{app::Hooks, boot::StartMode, environment::Environment};

#[tokio::main]
async fn main() -> Result<(), onetime::BoxError> {
    let environment = Environment::Development;
    let booted = app::App::boot(StartMode::ServerOnly, &environment, environment.load()?).await?;
    let (router, ctx) = (booted.router.ok_or("Loco built no router")?, booted.app_context);
    let outbox = initializers::onetime::Kits::of(&ctx).outbox;
    check::every_effect_happens_once(router.clone(), &ctx.db, &outbox).await?;
    visit::a_user_registers_logs_in_and_writes(router, &ctx).await
}
