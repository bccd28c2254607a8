//! Any bytes are refused or decoded, and what is decoded survives being stored again.

#![no_main]

#[path = "../../../kits/http/src/stored.rs"]
mod stored;

use libfuzzer_sys::fuzz_target;
use onetime::Codec;
use stored::HttpCodec;

fuzz_target!(|data: &[u8]| {
    let Ok(first) = HttpCodec.decode("http.v1", data) else { return };
    assert!(data.ends_with(&first.body));
    let again = HttpCodec.decode("http.v1", &HttpCodec.encode(&first).unwrap()).unwrap();
    assert_eq!(
        (first.status, &first.headers, &first.body),
        (again.status, &again.headers, &again.body)
    );
    assert_eq!(again.replay().status(), first.status);
});
