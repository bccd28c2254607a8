//! Sends every request twice, and counts the effects.

use std::time::Instant;

use axum::Router;
use onetime::BoxError;
use onetime_http::testing::post_json;
use onetime_outbox::{Outbox, testing::drain};
use onetime_redemption::NewLink;
use onetime_webhook::{Provider, testing::Signer};
use sea_orm::{DatabaseConnection, EntityTrait};
use tower::ServiceExt;

use crate::{kits, schema::entry};

pub async fn every_effect_happens_once(
    router: Router,
    db: &DatabaseConnection,
    outbox: &Outbox,
) -> Result<(), BoxError> {
    let link = format!("/r/{}", kits::links()?.issue(db, NewLink::new("user:7")).await?.token());
    let signed = Signer::new(Provider::github(), kits::SECRET).request("{}")?;
    for (path, statuses) in [
        ("/charges", [201, 200]),
        ("/orders", [200, 200]),
        ("/events", [200, 200]),
        (&link, [200, 409]),
    ] {
        for status in statuses {
            let mut request = post_json(path, "k", "{}");
            request.headers_mut().extend(signed.headers().clone());
            assert_eq!(router.clone().oneshot(request).await?.status(), status, "{path}");
        }
    }
    // A relay of the application's own may be handling the receipt at this moment.
    let started = Instant::now();
    while outbox.stats(db).await?.pending > 0 {
        assert!(started.elapsed().as_secs() < 60, "the receipt was not handled");
        drain(&kits::receipts(db.clone(), outbox)).await?;
    }
    let mut kinds: Vec<_> =
        entry::Entity::find().all(db).await?.into_iter().map(|row| row.kind).collect();
    kinds.sort();
    assert_eq!(kinds, ["charge", "event", "login", "order", "receipt"]);
    println!("Every effect happened once.");
    Ok(())
}
