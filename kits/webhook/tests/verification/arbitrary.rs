//! Arbitrary input reaches every parser: none panics, and none accepts.

use http::{HeaderValue, Request};
use onetime_webhook::Provider;
use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};

use crate::{genuine, signer, verify};

fn preset() -> impl Strategy<Value = Provider> {
    prop::sample::select(Provider::presets())
}

fn header_value() -> impl Strategy<Value = Vec<u8>> {
    let pieces = "(t=|ts=|v0=|v1=|v1,|h1=|sha256=|[,; =]|é|-|[0-9]{1,22}|[a-f0-9]{64}|[A-Za-z0-9+/]{43}=){0,7}";
    prop_oneof![
        pieces.prop_map(String::into_bytes),
        vec(prop_oneof![32..127u8, 128..=255u8], 0..80)
    ]
}

fn body() -> impl Strategy<Value = Vec<u8>> {
    let pieces = r#"(\{|\}|\[|\]|:|,|"id":|"event_id":|"webhookTimestamp":|"type":|"\\u0000"|"\\ud800"|""|-?[0-9]{1,25}|1e999|%f|&|=){0,9}"#;
    prop_oneof![pieces.prop_map(String::into_bytes), vec(any::<u8>(), 0..60)]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn arbitrary_requests_are_refused(provider in preset(), values in vec(header_value(), 3), body in body()) {
        let mut request = Request::new(body.into());
        for (name, value) in genuine(&provider).headers().keys().zip(values) {
            request.headers_mut().insert(name, HeaderValue::from_bytes(&value).unwrap());
        }
        prop_assert!(verify(&provider, &request).is_err());
    }

    #[test]
    fn a_changed_or_shortened_body_is_refused(provider in preset(), at: Index, cut: bool) {
        // These two sign only parts of the body.
        prop_assume!(!["adyen", "mailgun"].contains(&provider.name()));
        let request = genuine(&provider).map(|body| {
            let (mut body, at) = (body.to_vec(), at.index(body.len()));
            if cut { body.truncate(at) } else { body[at] ^= 1 }
            body.into()
        });
        prop_assert!(verify(&provider, &request).is_err());
    }

    #[test]
    fn any_signed_body_makes_a_fact_or_a_named_refusal(provider in preset(), body in body()) {
        // Twilio cannot sign JSON at this URL, and others sign nothing else.
        let Ok(request) = signer(&provider).request(body) else { return Ok(()) };
        match verify(&provider, &request) {
            Ok(event) => {
                prop_assert!(event.fact().is_ok() && event.event_type().is_none_or(|kind| !kind.is_empty()));
                prop_assert!(event.split().into_iter().flatten().all(|part| part.fact().is_ok()));
            }
            refused => prop_assert_ne!(crate::refusal(refused).reason(), "no_match"),
        }
    }
}
