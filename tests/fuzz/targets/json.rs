//! Two JSON texts have one fingerprint exactly when they have one value.

#![no_main]

use libfuzzer_sys::fuzz_target;
use onetime::{ErrorKind, Fingerprint};
use serde_json::Value;

fn read(text: &[u8]) -> Option<(Fingerprint, Value)> {
    let fingerprint = Fingerprint::json(text)
        .inspect_err(|error| assert_eq!(error.kind(), ErrorKind::InvalidRequest))
        .ok()?;
    assert_eq!(Fingerprint::json([b" \n", text, b"\t"].concat()).unwrap(), fingerprint);
    let value = serde_json::from_slice(text).ok()?;
    if is_exact(&value) {
        assert_eq!(Fingerprint::json(format!("{value:#}")).unwrap(), fingerprint);
    }
    Some((fingerprint, value))
}

/// serde_json rounds every number but a small integer, and we round none.
fn is_exact(value: &Value) -> bool {
    match value {
        Value::Number(number) => !number.is_f64(),
        Value::Array(items) => items.iter().all(is_exact),
        Value::Object(members) => members.values().all(is_exact),
        _ => true,
    }
}

fuzz_target!(|data: &[u8]| {
    let mut texts = data.splitn(2, |&byte| byte == 0).filter_map(read);
    let (Some(left), Some(right)) = (texts.next(), texts.next()) else { return };
    if is_exact(&left.1) && is_exact(&right.1) {
        assert_eq!(left.0 == right.0, left.1 == right.1);
    } else if left.0 == right.0 {
        assert_eq!(left.1.as_f64(), right.1.as_f64());
    }
});
