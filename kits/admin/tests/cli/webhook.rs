use std::{io::Write, process::Command};

use onetime_tests::receiver::SECRET;
use onetime_webhook::Provider;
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
    for name in Provider::presets().iter().map(Provider::name) {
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
        assert_eq!(ran(&mut verify()).json(0)["event_id"], json!((name != "zoom").then_some("e1")));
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
