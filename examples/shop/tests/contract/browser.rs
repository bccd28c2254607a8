//! The link recipes in Chromium, with 200 ms from a request to its answer.

use onetime_tests::{Engine, receiver::Receiver};
use serde_json::json;

use crate::{Shop, chromium::Chromium};

#[test]
#[ignore = "needs chromium and chromedriver: use tests/run"]
fn double_clicks_reloads_and_back_succeed_with_scripts_on_and_off() {
    onetime_tests::run(Engine::Sqlite, async |t| {
        let shop = Shop::start(t, &Receiver::start().await).await;
        for (round, scripts) in [(1, true), (2, false)] {
            Chromium::run(&shop.url, scripts, async |browser| {
                let subject = format!("user{round}@example.test");
                browser.open(&format!("{}.", shop.link_from("/logins", &subject).await)).await;
                browser.shows(&format!("Log in as {subject}")).await;
                assert_eq!(t.count("shop_sessions").await, round - 1);
                browser.double_click().await;
                browser.shows(&format!("You are {subject}")).await;
                assert_eq!(t.count("shop_sessions").await, round);

                let link = shop.link().await;
                browser.open(&link).await;
                browser.double_click().await;
                for step in ["refresh", "back", "forward"] {
                    browser.shows("Done").await;
                    browser.command(step, json!({})).await;
                }
                browser.shows("Done").await;
                assert_eq!(t.count("shop_confirmations").await, round);

                browser
                    .command(
                        "goog/cdp/execute",
                        json!({ "cmd": "Network.clearBrowserCookies", "params": {} }),
                    )
                    .await;
                browser.open(&link).await;
                browser.shows("This link has been used").await;
                browser.photograph("used").await;
                browser.click("a").await;
                browser.shows(if scripts { "The onetime shop" } else { "they need scripts" }).await;
            })
            .await;
        }
    });
}

#[test]
#[ignore = "needs chromium and chromedriver: use tests/run"]
fn a_password_is_reset_from_the_home_page() {
    onetime_tests::run(Engine::Sqlite, async |t| {
        let shop = Shop::start(t, &Receiver::start().await).await;
        Chromium::run(&shop.url, true, async |browser| {
            browser.open(&shop.url).await;
            browser.click("[action='/resets'] button").await;
            browser.shows("Open the link").await;
            browser.photograph("home").await;
            browser.click("output a").await;
            browser.shows("Choose a password for user:1").await;

            let (tab, enter) = ('\u{e004}', '\u{e007}');
            browser.type_in("input", &format!("short{enter}")).await;
            browser.shows("Use at least 12 characters.").await;
            browser.type_in("input", &format!("correct horse{tab}")).await;
            browser.photograph("reset").await;
            browser.double_click().await;
            browser.shows("Your password has been changed").await;
            assert_eq!(t.count("shop_passwords").await, 1);
            browser.command("back", json!({})).await;
            browser.shows("Your password has been changed").await;

            browser.open(&shop.url).await;
            for _ in 0..2 {
                browser.click("[action='/logins'] button").await;
                browser.shows("Open the link").await;
            }
            browser.shows("A link was issued a moment ago.").await;
            browser.shows("Open the link").await;
            browser.click("[action='/coupons'] button").await;
            browser.shows(r#""label":"SUMMER25""#).await;
            browser.click("[action$='coupon-uses'] button").await;
            browser.shows(r#""state":"confirmed""#).await;
            browser.photograph("home-used").await;
        })
        .await;
    });
}

#[test]
#[ignore = "needs chromium and chromedriver: use tests/run"]
fn the_ready_login_survives_double_taps_back_reload_and_a_second_tab() {
    onetime_tests::run(Engine::Sqlite, async |t| {
        let shop = Shop::start(t, &Receiver::start().await).await;
        let newest_code = async || {
            let mails =
                onetime_tests::client().get(format!("{}/mailbox", shop.url)).send().await.unwrap();
            mails.text().await.unwrap().split_once("<b>").unwrap().1[..8].to_owned()
        };
        Chromium::run(&shop.url, false, async |browser| {
            let (start, enter) = (format!("{}/login", shop.url), '\u{e007}');
            browser.open(&start).await;
            browser.photograph("login-address").await;
            browser.type_in("input", "Bo@Example.test").await;
            browser.double_click().await;
            browser.shows("If bo@example.test can log in here").await;
            assert_eq!(t.count("onetime_links").await, 1);
            let (code, first_tab) = (newest_code().await, browser.tab().await);

            let second_tab = browser.command("window/new", json!({ "type": "tab" })).await;
            browser.command("window", second_tab).await;
            browser.open(&start).await;
            browser.type_in("input", &format!("al@example.test{enter}")).await;
            browser.shows("If al@example.test can log in here").await;
            browser.command("window", json!({ "handle": first_tab })).await;

            browser.type_in("[name=code]", "00000000").await;
            browser.double_click().await;
            browser.shows("That code is wrong").await;
            browser.photograph("login-code").await;
            for step in ["refresh", "back", "forward"] {
                browser.command(step, json!({})).await;
                browser.shows("If bo@example.test can log in here").await;
            }
            assert_eq!(
                t.count("onetime_link_limits WHERE uses = 1 AND last_use IS NOT NULL").await,
                1
            );

            browser.type_in("[name=code]", &code).await;
            browser.double_click().await;
            browser.shows("You are bo@example.test").await;
            browser.command("back", json!({})).await;
            browser.shows("Check your mail").await;
            assert_eq!(t.count("shop_sessions").await, 1);
        })
        .await;
    });
}
