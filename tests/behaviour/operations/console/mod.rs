//! The console, through its router. This file has a browser, and something for it to look at.

mod acting;
mod finding;
mod guards;
mod lists;

use axum::{Router, body::Body, http::HeaderMap};
use http::{Request, StatusCode};
use onetime::{claims::Claims, *};
use onetime_admin::{Admin, Visitor};
use onetime_dispatch::EndpointSettings;
use onetime_flow::{Flow, testing::advance};
use onetime_outbox::{Failure, Message, Outbox, Schedule, State, testing::drain};
use onetime_payment::{
    Charge, Payments,
    testing::{Script, TestGateway},
};
use onetime_redemption::{Coupons, Links, NewCoupon, NewLink};
use onetime_tests::{TestDb, books::Books, receiver::Receiver};
use onetime_webhook::{Endpoint, Log, Provider, Webhooks, testing::Signer};
use sea_orm::DatabaseConnection;
use tower::ServiceExt;
use uuid::Uuid;

use crate::{HOUR, OPERATION, dispatch, outbox::send, payment::gateway, request, tenant};

const MARKUP: &str = "<img src=x>\"'";
const PAGES: [&str; 15] = [
    "overview",
    "requests",
    "requests?state=unsettled",
    "payments",
    "flows",
    "messages",
    "messages?state=dead",
    "messages?state=pending",
    "messages?state=waiting",
    "webhooks",
    "endpoints",
    "links?subject=alice",
    "coupons",
    "schedules",
    "customer?name=user/7",
];

async fn handle(db: &DatabaseConnection) -> Onetime {
    Onetime::new(db.clone(), Keyring::new([[1; 32]]).unwrap()).await.unwrap()
}

/// The header `who` stands in for a login.
struct Browser(Router, &'static str);

async fn browser(db: &DatabaseConnection, who: &'static str) -> Browser {
    Browser::at(Admin::new(&handle(db).await), who)
}

impl Browser {
    fn at(admin: Admin, who: &'static str) -> Self {
        let console =
            admin.console(async |headers: HeaderMap| match headers["who"].to_str().unwrap() {
                "root" => Ok(Visitor::operator("root").sees_payloads(true).may_erase(true)),
                "operator" => Ok(Visitor::operator("operator")),
                "reader" => Ok(Visitor::reader("reader").time_zone("Asia/Tokyo").unwrap()),
                "acme" => Ok(Visitor::operator("acme's clerk")
                    .may_erase(true)
                    .sees_payloads(true)
                    .confined_to(tenant("acme"))),
                _ => Err(StatusCode::UNAUTHORIZED),
            });
        Self(Router::new().nest("/deep/admin", console), who)
    }

    /// Follows a redirect, as a browser would.
    async fn send(&self, mut request: Request<Body>) -> (u16, String) {
        loop {
            request.headers_mut().insert("who", self.1.parse().unwrap());
            let response = self.0.clone().oneshot(request).await.unwrap();
            if let Some(next) = response.headers().get("location") {
                let next = next.to_str().unwrap().strip_prefix("./").unwrap();
                request = Request::get(format!("/deep/admin/{next}")).body(Body::empty()).unwrap();
                continue;
            }
            let status = response.status().as_u16();
            let policy = response.headers().get("content-security-policy");
            assert!(
                status == 401
                    || policy.unwrap().to_str().unwrap().starts_with("default-src 'none'")
            );
            let body = axum::body::to_bytes(response.into_body(), 1 << 22).await.unwrap();
            return (status, String::from_utf8(body.into()).unwrap());
        }
    }

    async fn get(&self, page: &str) -> (u16, String) {
        self.send(Request::get(format!("/deep/admin/{page}")).body(Body::empty()).unwrap()).await
    }

    async fn page(&self, page: &str) -> String {
        let (status, html) = self.get(page).await;
        assert_eq!(status, 200, "{page}: {html}");
        html
    }

    async fn post(&self, page: &str, form: &str) -> (u16, String) {
        self.send(
            Request::post(format!("/deep/admin/{page}")).body(form.to_owned().into()).unwrap(),
        )
        .await
    }

    async fn search(&self, fields: &[(&str, &str)]) -> String {
        self.post("search", &encoded(fields)).await.1
    }

    async fn story(&self, id: Uuid) -> String {
        self.page(&format!("search?id={id}")).await
    }

    /// Checks the question that an action asks, confirms it, and returns the next page.
    async fn confirm(&self, form: &str, question: &str) -> String {
        shows(&self.post("act", form).await.1, &[&question]);
        self.post("act", &format!("{form}&confirmed=yes")).await.1
    }
}

fn encoded(fields: &[(&str, &str)]) -> String {
    reqwest::Url::parse_with_params("http://console/", fields)
        .unwrap()
        .query()
        .unwrap_or_default()
        .into()
}

/// One of everything, in one partition. Most of it is the customer `user / 7`'s.
struct World {
    once: Onetime,
    scope: Scope,
    claim: Uuid,
    dead: Uuid,
    sent_event: Uuid,
    endpoint: Uuid,
    link: Uuid,
    unsettled: Uuid,
    flow: Uuid,
    coupon: Uuid,
    received_event: String,
    hooks: Webhooks,
    receiver: Receiver,
}

impl World {
    async fn new(t: &TestDb, name: &str) -> Self {
        let (once, partition) = (handle(&t.db).await, tenant(name));
        let (outbox, dispatch, receiver) =
            (Outbox::new().max_attempts(1), dispatch::dispatch(), Receiver::start().await);
        let settings = EndpointSettings::new().url(format!("{}/PRIVATE", receiver.url));
        let endpoint = dispatch.create(&t.db, &partition, settings).await.unwrap().endpoint().id;
        let (scope, mut made) =
            (Scope::from_parts(partition.clone(), ["user", "7"]).unwrap(), None);
        let identity = scope.key("k 1").unwrap();
        let ran = OPERATION.run(&once, &identity, request(), async |tx| {
            let mail = Message::new(
                partition.clone(),
                format!("{name}-mail"),
                format!("PRIVATE {MARKUP}"),
            );
            made = Some((
                outbox.enqueue(tx, mail).await?.id(),
                dispatch.publish(tx, &partition, "order.paid", &1).await?,
            ));
            Ok::<_, Error>(424_242)
        });
        let (claim, (dead, sent_event)) = (ran.await.unwrap().claim_id(), made.unwrap());
        let fails = async |_| {
            Err(Failure::retry(format!("PRIVATE {MARKUP} {} THE END", "and so on ".repeat(40))))
        };
        drain(&outbox.relay(once.pool()).handle(&*format!("{name}-mail"), fails)).await.unwrap();
        dispatch::deliver(t, &dispatch).await;
        let queued = Message::new(partition.clone(), format!("{name}-queue"), "")
            .ordering_key("line")
            .delay(HOUR);
        send(t, &outbox, vec![queued; 2]).await;

        let steps = Flow::<()>::of(&once, "checkout").step("reserve", async |_, _| Ok(()));
        let checkout =
            steps.wait_for("packed", HOUR).step("ship", async |_, _| Ok(())).build().unwrap();
        let flow = checkout.start(&once, &scope.key("checkout").unwrap(), &()).await.unwrap().id;
        advance(&once, &checkout, flow).await.unwrap();
        let nightly = Schedule::every(24 * HOUR).named("nightly");
        Outbox::of(&once)
            .set_schedule(
                &once,
                &partition,
                onetime_outbox::Job::<onetime_outbox::Tick>::new("report"),
                &nightly,
            )
            .await
            .unwrap();

        let coupons = Coupons::of(&once);
        let coupon = coupons
            .create(&once, &partition, &format!("SUMMER{}", name.len()), NewCoupon::uses(5))
            .await
            .unwrap()
            .id;
        coupons
            .redeem(&once, &scope.key("coupon").unwrap(), &format!("SUMMER{}", name.len()))
            .await
            .unwrap();
        let link = links(name).issue(&t.db, NewLink::new("alice")).await.unwrap().id();
        let (gateway, cards) = cards(&once);
        gateway.then(Script::LoseAnswer);
        assert!(
            cards
                .charge(&once, &Charge::new(scope.key("card").unwrap(), 500, "eur").unwrap())
                .await
                .unwrap_err()
                .is_retryable()
        );
        gateway::end_leases(t).await;

        let hooks = Webhooks::new(Provider::stripe(), Endpoint::new(partition, ["whsec_1"]))
            .unwrap()
            .log(Log::new());
        let (received_event, unsettled) = (format!("{name}-evt{MARKUP}"), gateway.calls()[0]);
        let world = Self {
            once,
            scope,
            claim,
            dead,
            sent_event,
            endpoint,
            link,
            unsettled,
            flow,
            coupon,
            received_event,
            hooks,
            receiver,
        };
        assert!(world.receive(&world.received_event, "whsec_1", true).await.is_success());
        world
    }

    async fn receive(&self, id: &str, secret: &str, succeeds: bool) -> StatusCode {
        let delivery = Signer::new(Provider::stripe(), secret)
            .request(serde_json::json!({ "id": id, "type": "invoice.paid" }).to_string());
        let handler = async move |(), _, _| {
            if succeeds { Ok(()) } else { Err(Error::other("the ledger is closed")) }
        };
        let route = Router::new().route("/", self.hooks.route(&self.once, handler).build());
        route.oneshot(delivery.unwrap().map(Body::from)).await.unwrap().status()
    }

    fn ids(&self) -> [Uuid; 8] {
        [
            self.claim,
            self.dead,
            self.sent_event,
            self.endpoint,
            self.link,
            self.unsettled,
            self.flow,
            self.coupon,
        ]
    }

    fn received(&self) -> String {
        format!("search?{}", encoded(&[("id", &self.received_event)]))
    }

    fn actions(&self) -> [String; 11] {
        [
            format!("action=Retry&id={}", self.dead),
            format!("action=Discard&id={}", self.dead),
            format!("action=Revoke&id={}", self.link),
            format!("action=Give+up&id={}", self.unsettled),
            format!("action=Disable&id={}", self.endpoint),
            format!("action=Cancel+the+flow&id={}", self.flow),
            format!("action=Switch+off&id={}", self.coupon),
            "action=Retry+all+dead&topic=other-mail".into(),
            "action=Pause&topic=other-mail".into(),
            "action=Revoke+all+valid+links&subject=alice&partition=other".into(),
            "action=Erase+this+customer&name=alice&partition=other".into(),
        ]
    }

    async fn is_untouched(&self, t: &TestDb) -> bool {
        let state = Outbox::new().status(&t.db, self.dead).await.unwrap().unwrap().state;
        let changes = [
            "onetime_links WHERE revoked_at > 0",
            "onetime_endpoints WHERE disabled_at > 0",
            "onetime_coupons WHERE disabled_at > 0",
            "onetime_flows WHERE asked IS NOT NULL",
            "onetime_outbox_pauses",
        ];
        let changes = futures_util::future::join_all(changes.map(|rows| t.count(rows))).await;
        let has_link = t.count("onetime_links").await == t.count("onetime_endpoints").await;
        let claim = Claims::new().find(&t.db, self.unsettled).await.unwrap();
        state == State::Dead
            && changes == [0; 5]
            && has_link
            && claim.is_some_and(|claim| !claim.is_declared_not_made)
    }
}

fn links(partition: &str) -> Links {
    Links::new("login", tenant(partition), [[b'k'; 32]]).unwrap()
}

fn cards(once: &Onetime) -> (TestGateway, onetime_payment::GatewayPayments<TestGateway, Books>) {
    let gateway = TestGateway::new();
    (gateway.clone(), Payments::of(once).through("card", gateway, Books::default()).with_refunds())
}

#[track_caller]
fn shows(html: &str, texts: &[&dyn std::fmt::Display]) {
    for text in texts {
        assert!(
            html.contains(&text.to_string()),
            "no {text} in {}",
            html.split_once("<main").map_or(html, |(_, main)| main)
        );
    }
}

#[track_caller]
fn hides(html: &str, text: &str) {
    assert!(!html.contains(text), "{text} is in {html}");
}
