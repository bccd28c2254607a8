//! A multipart form's fingerprint follows its parts, and not its boundary or their order.

#![no_main]

#[path = "../../../kits/http/src/fingerprint/multipart.rs"]
mod multipart;

use libfuzzer_sys::fuzz_target;
use onetime::Fingerprint;

const DISPOSITION: &[u8] = b"\r\nContent-Disposition: form-data; name=";

fn of(boundary: &str, parts: [&[u8]; 2]) -> Option<Fingerprint> {
    let mark = format!("--{boundary}").into_bytes();
    let parts = parts.map(|part| [&mark, DISPOSITION, part, b"\r\n"].concat());
    multipart::of([&parts.concat(), &mark, &b"--"[..]].concat().into(), boundary, &[])
}

fuzz_target!(|data: &[u8]| {
    multipart::of(data.to_vec().into(), "b", &[]);
    if data.windows(3).any(|window| matches!(window, b"--b" | b"--c")) {
        return;
    }
    // The data goes on with the first part's head, and may hold the start of its content.
    let [part, changed] =
        ["x", "y"].map(|end| [b"\"a\"", data, b"\r\n\r\n", end.as_bytes()].concat());
    let other = b"\"another name\"\r\n\r\n1";
    let Some(fingerprint) = of("b", [&part, other]) else { return };
    assert_eq!(of("c", [other, &part]), Some(fingerprint));
    assert_ne!(of("b", [&changed, other]), Some(fingerprint));
});
