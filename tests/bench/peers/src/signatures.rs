use std::{
    hint::black_box,
    time::{Instant, SystemTime},
};

use hmac::Mac;
use onetime::Partition;
use onetime_webhook::{Endpoint, Provider, testing::Signer};

use crate::{
    by_hand::mac,
    measure::{Target, report},
};

pub const SECRET: &str = "whsec_b25seSBhIGJlbmNobWFyaydzIHNlY3JldCwgbm90IHJlYWw=";

/// A Stripe event of about this size. Its bulk is one string, which is the least to parse.
pub fn event(id: &str, bytes: usize) -> String {
    let customer = format!(
        r#"{{"id":"cus_1","object":"customer","created":1,"livemode":false,"metadata":{{}},"description":"{}"}}"#,
        "x".repeat(bytes - 270),
    );
    format!(
        r#"{{"id":"{id}","object":"event","created":1,"livemode":false,"pending_webhooks":1,"type":"customer.created","data":{{"object":{customer}}}}}"#
    )
}

/// Microseconds a call, in each of 31 rounds.
fn times<const N: usize>(calls: [&dyn Fn(); N]) -> [Vec<f64>; N] {
    const CALLS: u32 = 500;
    let mut figures = [const { Vec::new() }; N];
    for contender in (0..31).flat_map(|round| (0..N).map(move |turn| (round + turn) % N)) {
        let started = Instant::now();
        (0..CALLS).for_each(|_| calls[contender]());
        figures[contender].push(started.elapsed().as_secs_f64() * 1e6 / f64::from(CALLS));
    }
    figures
}

pub fn run() {
    for kilobytes in [1, 20] {
        let (body, endpoint) =
            (event("evt_1", kilobytes * 1000), Endpoint::new(Partition::GLOBAL, [SECRET]));
        let [standard, stripe] = [Provider::standard(), Provider::stripe()].map(|provider| {
            (Signer::new(provider.clone(), SECRET).request(body.clone()).unwrap(), provider)
        });
        let ours = |(request, provider): &(_, Provider)| {
            black_box(provider.verify(&endpoint, black_box(request), SystemTime::now()).unwrap());
        };
        let peer = standardwebhooks::Webhook::new(SECRET).unwrap();
        let header = stripe.0.headers()["stripe-signature"].to_str().unwrap();
        let [our_standard, their_standard, our_stripe, their_stripe, bare] = times([
            &|| ours(&standard),
            &|| peer.verify(black_box(body.as_bytes()), standard.0.headers()).unwrap(),
            &|| ours(&stripe),
            &|| {
                drop(
                    stripe_webhook::Webhook::construct_event(black_box(&body), header, SECRET)
                        .unwrap(),
                )
            },
            &|| _ = black_box(mac(SECRET).chain_update(black_box(&body)).finalize()),
        ]);
        let (work, ahead) =
            (format!("Verify {kilobytes} KB, Standard Webhooks"), Target::AtMost(1.0));
        report(&work, &our_standard, "`standardwebhooks`", &their_standard, " µs", ahead);
        let near = if kilobytes == 20 { Target::AtMost(1.2) } else { Target::None };
        report(&work, &our_standard, "bare HMAC", &bare, " µs", near);
        let work = format!("Verify {kilobytes} KB, Stripe");
        report(&work, &our_stripe, "`async-stripe-webhook`", &their_stripe, " µs", ahead);
    }
}
