//! Webhooks to each account's own endpoints. `charges.rs` publishes, and `main.rs` delivers.

use axum::Router;
use onetime::{Error, Keyring};
use onetime_dispatch::Dispatch;
use onetime_outbox::Outbox;

use crate::{Shop, login::Account, settings::Settings};

pub fn dispatch(outbox: &Outbox, settings: &Settings) -> Result<Dispatch, Error> {
    let keyring = Keyring::new([&settings.seal_secret])?;
    Dispatch::new(outbox.clone(), keyring).allow_networks(&settings.allowed_networks)
}

pub fn routes(shop: &Shop) -> Router<Shop> {
    let own = shop.dispatch.routes(shop.db.clone(), async |account: Account| account.partition());
    Router::new().nest("/accounts/{account}/endpoints", own)
}
