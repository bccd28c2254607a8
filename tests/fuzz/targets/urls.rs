//! An endpoint's URL that is accepted names no private address. Nothing is looked up or dialled.

#![no_main]

#[path = "../../../kits/dispatch/src/send/addresses.rs"]
mod addresses;
#[expect(dead_code)]
#[path = "../../../kits/dispatch/src/send/guard.rs"]
mod guard;

use std::net::IpAddr;

use libfuzzer_sys::fuzz_target;

/// By the standard library's lists, which are shorter than ours.
fn is_private(address: IpAddr) -> bool {
    let is_local = match address {
        IpAddr::V4(v4) => {
            v4.is_private() || v4.is_link_local() || v4.is_broadcast() || v4.is_documentation()
        }
        IpAddr::V6(v6) => v6.is_unique_local() || v6.is_unicast_link_local(),
    };
    is_local || address.is_loopback() || address.is_unspecified() || address.is_multicast()
}

fuzz_target!(|text: &str| {
    let guard = guard::Guard::new();
    for text in [text, &format!("https://{text}"), &format!("https://[{text}]")] {
        let Ok(url) = guard.check_url(text) else { continue };
        assert!(url.scheme() == "https" && url.username().is_empty() && url.password().is_none());
        // The stored text is read again for each delivery, and then by the client's own parser.
        assert_eq!(guard.check_url(url.as_str()).unwrap().host(), url.host());
        let Ok(uri) = url.as_str().parse::<http::Uri>() else { continue };
        assert_eq!(uri.host(), url.host_str());
        if let Ok(address) = uri.host().unwrap().trim_matches(['[', ']']).parse::<IpAddr>() {
            assert!(!is_private(address.to_canonical()), "{url}");
        }
    }
});
