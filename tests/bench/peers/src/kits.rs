use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use onetime::{Error, Partition};
use onetime_redemption::Links;
use onetime_webhook::{Endpoint, Provider, Received, Webhooks, testing::Signer};
use sea_orm::{ActiveModelTrait, DatabaseConnection};
use uuid::Uuid;

use crate::{
    by_hand::{self, Care, new_key, new_order},
    database::{execute, settle},
    measure::{Request, Target, rates, report, request},
    signatures::{SECRET, event},
};

pub async fn run(db: &DatabaseConnection) {
    webhooks(db).await;
    links(db).await;
}

async fn webhooks(db: &DatabaseConnection) {
    let hooks =
        Webhooks::new(Provider::stripe(), Endpoint::new(Partition::GLOBAL, [SECRET])).unwrap();
    let signed =
        || Signer::new(Provider::stripe(), SECRET).request(event(&new_key(), 1000)).unwrap();
    let ours = request(db, move |db| {
        let hooks = hooks.clone();
        async move {
            let event = hooks.verify(&signed()).await.unwrap();
            let received =
                hooks.handle(&db, &event, async |tx| Ok::<_, Error>(new_order().insert(tx).await?));
            assert!(
                matches!(received.await.unwrap(), Received::Handled(outcome) if !outcome.replayed())
            );
        }
    });
    let theirs = |care| {
        request(db, move |db| async move {
            let request = signed();
            let header = request.headers()["stripe-signature"].to_str().unwrap();
            by_hand::stripe_webhook(&db, care, SECRET, header, request.body()).await;
        })
    };
    compare("Webhook of 1 KB, verified and handled", ours, theirs).await;
}

async fn links(db: &DatabaseConnection) {
    const ISSUED: u64 = 400_000;
    const FAR: i64 = 1 << 50;
    let rows = format!("lpad(to_hex(n), 32, '0')::uuid, 'login', 'user:' || n, {FAR}");
    let series = format!("FROM generate_series(0, {ISSUED}) AS n");
    let ours =
        "onetime_links (id, purpose, subject, expires_at, kept_until, created_at, partition_name)";
    execute(db, &format!("INSERT INTO {ours} SELECT {rows}, {FAR}, 0, 'global' {series}")).await;
    execute(
        db,
        &format!("INSERT INTO links (id, purpose, subject, expires_at) SELECT {rows} {series}"),
    )
    .await;
    settle(db).await;

    let next = |counter: &AtomicU64| Uuid::from_u128(counter.fetch_add(1, Relaxed).into());
    let (logins, spent) =
        (Links::new("login", Partition::GLOBAL, [SECRET]).unwrap(), AtomicU64::new(0));
    let ours = request(db, move |db| {
        let (logins, token) = (logins.clone(), logins.token(next(&spent)));
        async move {
            let login = logins
                .redeem(&db, &token, async |tx, _| Ok::<_, Error>(new_order().insert(tx).await?));
            login.await.unwrap();
        }
    });
    let spent = Arc::new(AtomicU64::new(0));
    let theirs = |care| {
        let spent = Arc::clone(&spent);
        request(db, move |db| {
            let token = by_hand::link_token(SECRET, next(&spent));
            async move { by_hand::redeem(&db, care, SECRET, &token).await }
        })
    };
    compare("Link redeemed", ours, theirs).await;
}

async fn compare(work: &str, ours: Request, theirs: impl Fn(Care) -> Request) {
    let [ours, equal, plain] = rates([ours, theirs(Care::Equal), theirs(Care::Plain)]).await;
    report(work, &ours, "hand-written, equal guarantees", &equal, "/s", Target::AtLeast(0.97));
    report(work, &ours, "hand-written, plain", &plain, "/s", Target::None);
}
