//! What customers and their receivers do in the field.

use axum::body::Body;
use http::{Request, StatusCode};
use onetime::{Error, ErrorKind::*, Keyring, Maintenance, Person, Scope, transaction};
use onetime_dispatch::{Dispatch, EndpointSettings, testing};
use onetime_outbox::{Filter, Outbox};
use onetime_tests::{TestDb, receiver::Receiver, suite, until};
use tower::ServiceExt;

use super::{add, deliver, dispatch, publish, relay};
use crate::{
    across_kits::discretion::everything_stored,
    kind,
    layer::text,
    outbox::relay::{Running, until_in_state},
    tenant,
};

suite!(
    every: [
        a_body_is_stored_once_and_sealed_for_as_long_as_a_message_needs_it,
        headers_do_not_follow_a_url_to_another_origin,
        a_retried_registration_makes_one_endpoint,
        a_retried_rotation_makes_one_secret,
        a_customer_cannot_resend_what_an_operator_discarded,
    ],
    sqlite: [a_deleted_or_disabled_endpoints_backlog_goes_at_once, an_overloaded_gateway_is_left_alone],
);

async fn a_body_is_stored_once_and_sealed_for_as_long_as_a_message_needs_it(t: &TestDb) {
    let (dispatch, receiver, a) = (dispatch(), Receiver::start().await, tenant("a"));
    for _ in 0..5 {
        add(t, &dispatch, "a", &receiver.url).await;
    }
    add(t, &dispatch, "b", &receiver.url).await;
    let bo = Scope::new(a.clone(), "bo").unwrap();
    for (key, data) in [("small", "PRIVATE".repeat(200)), ("large", "PRIVATE".repeat(20_000))] {
        let (operation, key) = (onetime::Operation::new("publish"), bo.key(key).unwrap());
        let published = operation.run(&t.db, &key, crate::request(), async |tx| {
            dispatch.publish(tx, &a, "t", &data).await
        });
        published.await.unwrap();
    }
    transaction(&t.db, async |tx| dispatch.publish(tx, &tenant("b"), "t", &"PRIVATE").await)
        .await
        .unwrap();
    assert!(!everything_stored(t).await.contains("PRIVATE"));
    assert_eq!(t.count("onetime_outbox WHERE length(payload) > 1000").await, 0);
    assert_eq!(testing::published(&dispatch, &t.db, &a).await.unwrap().len(), 10);

    t.execute("UPDATE onetime_outbox_bodies SET expires_at = 0").await;
    let maintenance = Maintenance::new(t.db.clone());
    assert_eq!((maintenance.prune().await.unwrap().total(), deliver(t, &dispatch).await), (0, 11));
    let sizes = receiver.requests().into_iter().map(|request| request.body().len() / 1400);
    assert_eq!(sizes.sum::<usize>(), 5 * 101);

    t.execute("UPDATE onetime_outbox SET expires_at = 0 WHERE body_bytes > 9000").await;
    for _ in 0..2 {
        maintenance.prune().await.unwrap();
    }
    assert_eq!(t.count("onetime_outbox_bodies").await, 1);
    maintenance.erase_person(&Person::from(bo)).await.unwrap();
    assert_eq!(t.count("onetime_outbox_bodies").await, 0);
}

async fn headers_do_not_follow_a_url_to_another_origin(t: &TestDb) {
    let (dispatch, a, new) = (dispatch(), tenant("a"), EndpointSettings::new);
    let secret = [("authorization", "PRIVATE")];
    let id = dispatch
        .create(&t.db, &a, new().url("https://one.test/a").headers(secret))
        .await
        .unwrap()
        .endpoint()
        .id;
    dispatch.update(&t.db, &a, id, new().url("https://ONE.test:443/b")).await.unwrap();
    for elsewhere in ["https://two.test/a", "https://one.test:8443/a"] {
        assert_eq!(kind(dispatch.update(&t.db, &a, id, new().url(elsewhere)).await), Rejected);
    }
    dispatch
        .update(&t.db, &a, id, new().url("https://two.test/a").headers([("", ""); 0]))
        .await
        .unwrap();
    dispatch.update(&t.db, &a, id, new().url("https://three.test/a")).await.unwrap();
}

async fn a_retried_registration_makes_one_endpoint(t: &TestDb) {
    let routes: axum::Router = dispatch().routes(t.db.clone(), async |headers: http::HeaderMap| {
        Ok::<_, Error>(tenant(headers["tenant"].to_str().unwrap()))
    });
    let register = async |tenant, key, body: &'static str| {
        let request =
            Request::post("/").header("content-type", "application/json").header("tenant", tenant);
        let request = request.header("idempotency-key", key).body(Body::from(body)).unwrap();
        let response = routes.clone().oneshot(request).await.unwrap();
        (response.status().as_u16(), text(response).await)
    };
    let first = register("a", "k", r#"{"url":"https://one.test","enabled":true}"#).await;
    assert_eq!(
        register("a", r#""k""#, r#"{ "enabled": true, "url": "https://one.test" }"#).await,
        first
    );
    assert_eq!(register("a", "k", r#"{"url":"https://two.test"}"#).await.0, 422);
    // A proxy joins a repeated header with a comma.
    for key in ["k, k", r#""k";v=2"#] {
        assert_eq!(register("a", key, r#"{"url":"https://one.test","enabled":true}"#).await, first);
    }
    assert_eq!(register("a", "k, other", r#"{"url":"https://one.test"}"#).await.0, 400);
    assert_eq!((first.0, register("b", "k", r#"{"url":"https://one.test"}"#).await.0), (201, 201));
    assert_eq!(t.count("onetime_endpoints").await, 2);
    assert!(!everything_stored(t).await.contains("whsec_"));
}

async fn a_retried_rotation_makes_one_secret(t: &TestDb) {
    let dispatch = dispatch();
    let one = add(t, &dispatch, "a", "https://one.test").await.endpoint().id;
    let two = add(t, &dispatch, "a", "https://two.test").await.endpoint().id;
    let rotate = async |dispatch: &Dispatch, id, key| {
        let routes: axum::Router =
            dispatch.routes(t.db.clone(), async |()| Ok::<_, Error>(tenant("a")));
        let request =
            Request::post(format!("/{id}/secret")).header("content-type", "application/json");
        let request = request.header("idempotency-key", key).body(Body::empty()).unwrap();
        let response = routes.oneshot(request).await.unwrap();
        (response.status().as_u16(), text(response).await)
    };
    let first = rotate(&dispatch, one, "k").await;
    assert_eq!(rotate(&dispatch, one, "k").await, first);
    assert!(first.1.contains(&dispatch.secret(&t.db, &tenant("a"), one).await.unwrap()));
    assert_eq!(rotate(&dispatch, two, "k").await.0, 422);
    assert_ne!(rotate(&dispatch, one, "another").await, first);

    let with_a_copy = Dispatch::new(Outbox::new(), Keyring::new([[2; 32]]).unwrap());
    assert!(!rotate(&with_a_copy, one, "k").await.1.contains("whsec_"), "the key alone opens it");
}

async fn a_customer_cannot_resend_what_an_operator_discarded(t: &TestDb) {
    let (dispatch, receiver, a) = (dispatch(), Receiver::start().await, tenant("a"));
    let id = add(t, &dispatch, "a", &receiver.url).await.endpoint().id;
    receiver.answer(StatusCode::INTERNAL_SERVER_ERROR);
    let event = publish(t, &dispatch, "a", "t").await;
    deliver(t, &dispatch).await;
    assert_eq!(Outbox::new().discard(&t.db, &Filter::all()).await.unwrap(), 1);
    assert_eq!(kind(dispatch.resend(&t.db, &a, id, event).await), NotFound);
    assert_eq!(dispatch.resend_failed(&t.db, &a, id, std::time::UNIX_EPOCH).await.unwrap(), 0);

    let discarded = Filter::all().state(onetime_outbox::State::Discarded);
    assert_eq!(
        (Outbox::new().resend(&t.db, &discarded).await.unwrap(), deliver(t, &dispatch).await),
        (1, 1)
    );
    dispatch.resend(&t.db, &a, id, event).await.unwrap();
}

async fn a_deleted_or_disabled_endpoints_backlog_goes_at_once(t: &TestDb) {
    let (dispatch, a) = (dispatch(), tenant("a"));
    let fails = onetime_tests::serve(
        axum::Router::new().fallback(async || StatusCode::INTERNAL_SERVER_ERROR),
    )
    .await;
    let [deleted, disabled] =
        [add(t, &dispatch, "a", &fails).await, add(t, &dispatch, "a", &fails).await]
            .map(|new| new.endpoint().id);
    let published = transaction(&t.db, async |tx| {
        for _ in 0..150 {
            dispatch.publish(tx, &a, "t", &0).await?;
        }
        Ok::<_, Error>(())
    });
    published.await.unwrap();
    let relay =
        Running::start(relay(t, &dispatch).poll_interval(std::time::Duration::from_secs(1)));
    until("both are slowed", async || t.count("onetime_endpoint_attempts").await >= 24).await;
    dispatch.delete(&t.db, &a, deleted).await.unwrap();
    dispatch.update(&t.db, &a, disabled, EndpointSettings::new().enabled(false)).await.unwrap();
    until_in_state(t, "discarded", 300).await;
    relay.stop().await;
}

async fn an_overloaded_gateway_is_left_alone(t: &TestDb) {
    let (dispatch, receiver) = (dispatch(), Receiver::start().await);
    add(t, &dispatch, "a", &receiver.url).await;
    for status in [StatusCode::BAD_GATEWAY, StatusCode::GATEWAY_TIMEOUT] {
        t.execute("DELETE FROM onetime_outbox").await;
        receiver.answer(status);
        publish(t, &dispatch, "a", "t").await;
        deliver(t, &dispatch).await;
        assert_eq!(
            t.count("onetime_outbox WHERE due_at >= created_at + 10000").await,
            1,
            "{status}"
        );
    }
}
