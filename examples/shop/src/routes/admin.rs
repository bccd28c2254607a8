//! The console, behind Basic authentication.

use axum::{
    Router,
    http::{HeaderMap, StatusCode, header},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use onetime::{Error, Person};
use onetime_admin::{Admin, Visitor};
use subtle::ConstantTimeEq;

use super::webhooks;
use crate::{Shop, login::Account, settings::Settings};

pub(super) fn routes(shop: &Shop, settings: &Settings) -> Result<Router<Shop>, Error> {
    let expected = format!("admin:{}", settings.admin_password);
    let mut admin = Admin::new(&shop.once).customers_by(customer);
    for hooks in webhooks::endpoints(shop, settings)? {
        admin = admin.webhook_handler(&hooks, shop.clone(), webhooks::record_event);
    }
    let console: Router = admin.console(async move |headers: HeaderMap| {
        let is_admin = basic_credentials(&headers)
            .is_some_and(|given| given.ct_eq(expected.as_bytes()).into());
        let challenge =
            (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"shop\"")]);
        is_admin
            .then(|| Visitor::operator("admin").sees_payloads(true).may_erase(true))
            .ok_or(challenge)
    });
    // Unlike `nest`, this also answers at `/admin/`.
    Ok(Router::new().nest_service("/admin", console))
}

/// A real shop looks in its table of customers. Here account 7 has the address `account7@example.com`.
async fn customer(typed: String) -> Result<Vec<Person>, Error> {
    let typed = typed.to_lowercase();
    let Ok(account) = typed
        .trim_start_matches("account")
        .trim_end_matches("@example.com")
        .trim()
        .parse()
        .map(Account)
    else {
        return Ok(Vec::new());
    };
    Ok(vec![
        Person::from(account.scope()?).subject(account.address()),
        Person::new(account.partition()?),
    ])
}

fn basic_credentials(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, encoded) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))
}
