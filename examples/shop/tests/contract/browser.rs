//! Clicks a link's button in Chromium, through the WebDriver protocol.

use futures_util::FutureExt;
use onetime_tests::{Engine, client, process::Process, receiver::Receiver, until};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::Shop;

async fn command(url: String, body: Value) -> Value {
    let response = client().post(url).json(&body).send().await.unwrap();
    response.json::<Value>().await.unwrap()["value"].take()
}

#[test]
#[ignore = "needs chromium and chromedriver: use tests/run"]
fn opening_a_link_spends_nothing_and_clicking_spends_it_once() {
    onetime_tests::run(Engine::Sqlite, async |t| {
        let shop = Shop::start(t, &Receiver::start().await).await;
        let mut driver = Process::spawn(Command::new("chromedriver").arg("--port=0"));
        let port = driver.after("successfully on port ").await.unwrap();
        let sessions = format!("http://127.0.0.1:{}/session", port.trim_end_matches('.'));
        let arguments = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let wanted = json!({ "alwaysMatch": { "goog:chromeOptions": { "args": arguments } } });
        let session = command(sessions.clone(), json!({ "capabilities": wanted })).await;
        let session = format!("{sessions}/{}", session["sessionId"].as_str().expect("no browser"));

        let ask = |path: &str, body| command(format!("{session}/{path}"), body);
        let shows = async |heading: &str| {
            let script =
                json!({ "script": "return document.querySelector('h1').innerText", "args": [] });
            until(heading, async || ask("execute/sync", script.clone()).await == heading).await;
        };
        let visit = async {
            let link = shop.link().await;
            ask("url", json!({ "url": format!("{link}.") })).await;
            shows("Confirm to continue").await;
            assert_eq!(t.count("shop_confirmations").await, 0);

            let button =
                ask("element", json!({ "using": "css selector", "value": "button" })).await;
            let button = button.as_object().unwrap().values().next().unwrap().as_str().unwrap();
            ask(&format!("element/{button}/click"), json!({})).await;
            shows("Done").await;

            ask("url", json!({ "url": link })).await;
            shows("This link has been used").await;
            assert_eq!(t.count("shop_confirmations").await, 1);
        };
        // Only ending the session closes the browser.
        let visited = std::panic::AssertUnwindSafe(visit).catch_unwind().await;
        client().delete(&session).send().await.unwrap();
        visited.unwrap();
    });
}
