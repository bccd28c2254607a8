//! A key that is accepted stays the same when it is quoted, or when a proxy joins its headers.

#![no_main]

use http::{HeaderMap, HeaderValue};
use libfuzzer_sys::fuzz_target;
use onetime::ErrorKind;
use onetime_http::IdempotencyKey;

fn read(lines: &[&[u8]]) -> Option<String> {
    let mut headers = HeaderMap::new();
    for line in lines {
        headers.append("idempotency-key", HeaderValue::from_bytes(line).ok()?);
    }
    let read = IdempotencyKey::from_headers(&headers);
    read.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::InvalidKey)).ok()?.map(Into::into)
}

fuzz_target!(|data: &[u8]| {
    let lines = Vec::from_iter(data.splitn(4, |&byte| byte == b'\n'));
    let Some(key) = read(&lines) else { return };
    assert!((1..=4096).contains(&key.len()));
    let quoted = format!("\"{}\"", key.replace('\\', "\\\\").replace('"', "\\\""));
    assert_eq!(read(&[quoted.as_bytes()]).as_ref(), Some(&key));
    assert_eq!(read(&[&lines.join(&b", "[..])]), Some(key));
});
