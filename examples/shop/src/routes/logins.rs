//! A login by link or code: the ready pages, and the same steps as JSON for an app.

use std::time::Duration;

use axum::{
    Json, Router,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Redirect},
    routing::post,
};
use onetime::Error;
use onetime_redemption::{Codes, Links, NewLink, address};
use serde::Deserialize;
use serde_json::json;

use super::{Body, Subject, sessions};
use crate::Shop;

pub fn with_codes(logins: Links) -> Result<Links, Error> {
    logins.least_interval(Duration::from_secs(30)).codes(Codes::new())
}

pub fn routes(shop: &Shop) -> Result<Router<Shop>, Error> {
    let pages = (shop.logins)
        .route(&shop.once, async |_, tx, link| sessions::start(&tx, link.subject()).await)
        .respond(async |_, cookie| (cookie, Redirect::to("/me")))
        .login(&format!("{}/login", shop.url), async |shop: Shop, mail| shop.mailbox.send(mail))?;
    Ok(pages.route("/logins", post(ask)).route("/logins/code", post(enter_code)))
}

/// The answer stands in for the mail. Never give a real visitor the link or the code.
async fn ask(State(shop): State<Shop>, body: Body<Subject>) -> Result<impl IntoResponse, Error> {
    let issued = shop.logins.issue(&shop.once, NewLink::new(address(&body?.subject)?)).await?;
    let url = format!("{}/login/{}", shop.url, issued.token());
    Ok((StatusCode::CREATED, Json(json!({ "url": url, "code": issued.code() }))))
}

#[derive(Deserialize)]
struct Typed {
    subject: String,
    code: String,
}

async fn enter_code(
    State(shop): State<Shop>,
    body: Body<Typed>,
) -> Result<impl IntoResponse, Error> {
    let Json(Typed { subject, code }) = body?;
    let subject = address(&subject)?;
    let cookie = shop.logins.redeem_code(&shop.once, &subject, &code, async |tx, link| {
        sessions::start(tx, link.subject()).await
    });
    Ok((cookie.await?, Json(json!({ "subject": subject }))))
}
