use onetime_tests::{TestDb, client, receiver::Receiver, suite};
use serde_json::json;

use crate::{Shop, send};

suite!(every: [a_code_logs_in_within_five_attempts, a_reset_needs_a_long_password_and_ends_the_others]);

async fn a_code_logs_in_within_five_attempts(t: &TestDb) {
    let shop = Shop::start(t, &Receiver::start().await).await;
    let ask = |subject| send(shop.post("/logins", &json!({ "subject": subject }).to_string()));
    let enter = |subject, code| {
        shop.post("/logins/code", &json!({ "subject": subject, "code": code }).to_string())
    };
    let me = || client().get(format!("{}/me", shop.url));
    let (alice, bob) = (ask("alice@example.test").await.body, ask("bob@example.test").await.body);
    assert_eq!(ask("alice@example.test").await.problem(), (429, "rate_limited"));
    assert_eq!(ask("alice@exämple.test").await.problem(), (400, "invalid_request"));
    assert_eq!(send(me()).await.status, 401);

    let entered =
        enter("alice@example.test", alice["code"].as_str().unwrap()).send().await.unwrap();
    let cookie = entered.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    assert_eq!(
        send(me().header("cookie", cookie)).await.body,
        json!({ "subject": "alice@example.test" })
    );
    assert_eq!(send(client().post(alice["url"].as_str().unwrap())).await.status, 409);

    for wrong in ["1", "2", "3", "4", "5"] {
        assert_eq!(send(enter("bob@example.test", wrong)).await.status, 401);
    }
    assert_eq!(send(enter("bob@example.test", bob["code"].as_str().unwrap())).await.status, 429);
    assert_eq!(t.count("shop_sessions").await, 1);
}

async fn a_reset_needs_a_long_password_and_ends_the_others(t: &TestDb) {
    let shop = Shop::start(t, &Receiver::start().await).await;
    let (first, second) =
        (shop.link_from("/resets", "alice").await, shop.link_from("/resets", "alice").await);
    let choose = |url, password| {
        let request =
            client().post(url).header("content-type", "application/x-www-form-urlencoded");
        send(request.body(format!("password={password}")))
    };
    assert_eq!(choose(&first, "short").await.problem(), (422, "rejected"));
    assert_eq!(choose(&first, "correct+horse").await.status, 200);
    assert_eq!(choose(&second, "battery+staple").await.problem(), (410, "revoked"));
    assert_eq!(t.count("shop_passwords").await, 1);
}
