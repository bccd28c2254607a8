use std::{io::Write, process::Command};

use onetime::{Error, Partition};
use onetime_tests::{Engine, receiver::SECRET};
use onetime_webhook::{Endpoint, Log, Provider, Webhooks, testing::Signer};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::{onetime, ran};

fn file(text: &str) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

fn webhook(words: &str, body: &NamedTempFile) -> Command {
    let mut command = onetime(&format!("webhook {words} --url https://shop.example/hooks"));
    command.arg("--body").arg(body.path()).env("ONETIME_WEBHOOK_SECRET", SECRET);
    command
}

#[test]
fn what_sign_prints_verifies_for_every_scheme() {
    let tried_elsewhere = ["adyen", "mailgun", "discord", "sendgrid", "telnyx"];
    let without_ids = ["hubspot", "lemon_squeezy", "meta", "sentry", "zoom"];
    for name in Provider::presets()
        .iter()
        .map(Provider::name)
        .filter(|name| !tried_elsewhere.contains(name))
    {
        let body = file(match name {
            "twilio" => "To=1",
            _ => r#"{"id":"e1","event_id":"e1","webhookTimestamp":1800000000000}"#,
        });
        let signed =
            ran(&mut webhook(&format!("sign --scheme {name} --id e1 --at 1800000000"), &body));
        let verify = || {
            let words = format!("verify --scheme {} --at 1800000000", name.to_uppercase());
            let mut command = webhook(&words, &body);
            command.args(signed.out.lines().flat_map(|header| ["-H", header]));
            command
        };
        assert_eq!(
            ran(&mut verify()).json(0)["event_id"],
            json!((!without_ids.contains(&name)).then_some("e1"))
        );
        ran(verify().env("ONETIME_WEBHOOK_SECRET", "whsec_b3RoZXI=")).fails(1, "no secret matches");
    }
}

#[test]
fn a_refusal_says_why() {
    let body = file("{}");
    let signed = ran(&mut webhook("sign --scheme stripe --at 1000", &body));
    let verify = |words| ran(webhook(words, &body).args(["-H", signed.out.trim()]));
    verify("verify --scheme stripe --at 1400").fails(1, "400 s old");
    verify("verify --scheme stripe --at 600").fails(1, "400 s in the future");
    verify("verify --scheme github").fails(1, "x-hub-signature-256 is missing");
    assert!(
        verify("verify --scheme stripe --at 1400 --tolerance 400").json(0)["event_id"].is_null()
    );
}

#[test]
fn bad_usage_is_exit_code_2() {
    let body = file("{}");
    let verify = || webhook("verify --scheme standard", &body);
    ran(&mut webhook("verify --scheme acme", &body)).fails(2, "standard, svix");
    ran(verify().env_clear()).fails(2, "ONETIME_WEBHOOK_SECRET");
    ran(verify().env("ONETIME_WEBHOOK_SECRET", "whsec_!")).fails(2, "base64");
    ran(verify().args(["-H", "no colon"])).fails(2, "Name: value");
    ran(verify().args(["--at", "noon"])).fails(2, "seconds since 1970");
    let mut missing = verify();
    body.close().unwrap();
    ran(&mut missing).fails(2, "cannot read");
}

#[test]
fn a_public_key_verifies_what_its_private_key_signed() {
    let (body, private) = (file("{}"), format!("whsk_{}", "B".repeat(42) + "A="));
    for (provider, id) in [
        (Provider::standard(), ""),
        (Provider::standard(), " --endpoint-id ep_1"),
        (Provider::discord(), ""),
        (Provider::sendgrid(), ""),
        (Provider::telnyx(), ""),
    ] {
        let words = |verb| format!("{verb} --scheme {}{id}", provider.name());
        let public = Signer::new(provider.clone(), &private).endpoint_secret().unwrap();
        let signed = ran(webhook(&words("sign"), &body).env("ONETIME_WEBHOOK_SECRET", &private));
        let mut verify = webhook(&words("verify"), &body);
        verify.args(signed.out.lines().flat_map(|header| ["-H", header]));
        assert_eq!(
            ran(verify.env("ONETIME_WEBHOOK_SECRET", &public)).json(0)["scheme"],
            provider.name()
        );
        ran(webhook(&words("sign"), &body).env("ONETIME_WEBHOOK_SECRET", &public))
            .fails(2, "whsk_");
    }
    ran(&mut webhook("sign --scheme mailgun", &body)).fails(2, "webhook send");
}

#[test]
fn what_send_posts_is_handled_and_found_in_the_log() {
    onetime_tests::run(Engine::Sqlite, async |t| {
        let hooks =
            Webhooks::new(Provider::mailgun(), Endpoint::new(Partition::GLOBAL, [SECRET])).unwrap();
        let route = hooks.log(Log::new()).route(t.db.clone(), async |(), _, _| Ok::<_, Error>(()));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        tokio::spawn(
            axum::serve(listener, axum::Router::new().route("/", route.build())).into_future(),
        );

        let body = file(r#"{"event-data":{"id":"e1","event":"opened"}}"#);
        for (secret, exit, status) in [("wrong", 1, 401), (SECRET, 0, 200)] {
            let mut send =
                onetime(&format!("webhook send --json --scheme mailgun --url {url} --body"));
            send.arg(body.path()).env("ONETIME_WEBHOOK_SECRET", secret).env("NO_PROXY", "*");
            let sent = tokio::task::spawn_blocking(move || ran(&mut send)).await.unwrap();
            assert_eq!(sent.json(exit)["status"], status);
        }
        let log = ran(onetime("webhook log e1 --json").env("DATABASE_URL", &t.url)).json(0);
        let [delivery] = &log["deliveries"].as_array().unwrap()[..] else { panic!("{log}") };
        assert!(delivery["outcome"] == "handled" && delivery["event_type"] == "opened");
    });
}
