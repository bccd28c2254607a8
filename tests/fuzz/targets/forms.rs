//! A form's fingerprint follows its decoded fields, and nothing else.

#![no_main]

#[path = "../../../kits/http/src/fingerprint/form.rs"]
mod form;

use libfuzzer_sys::fuzz_target;
use url::form_urlencoded;

/// As another parser reads them. `None` if it had to replace bytes that are not UTF-8.
fn fields(form: &[u8]) -> Option<Vec<(String, String)>> {
    let mut fields = Vec::from_iter(form_urlencoded::parse(form).into_owned());
    fields.sort_by(|left, right| left.0.cmp(&right.0));
    let is_lossy = fields.iter().any(|(name, value)| format!("{name}{value}").contains('\u{fffd}'));
    (!is_lossy).then_some(fields)
}

fuzz_target!(|data: &[u8]| {
    let of = |form: &[u8]| form::of(form, &["ignored"]);
    let (left, right) = data.split_at(data.iter().position(|&byte| byte == 0).unwrap_or(0));
    assert_eq!(of(&[left, b"&ign%6Fred=1"].concat()), of(left));
    assert_ne!(of(&[left, b"&more"].concat()), of(left));
    let right = right.get(1..).unwrap_or_default();
    let (Some(lefts), Some(rights)) = (fields(left), fields(right)) else { return };
    let respelled = form_urlencoded::Serializer::new(String::new()).extend_pairs(&lefts).finish();
    assert_eq!(of(respelled.as_bytes()), of(left));
    assert_eq!(form::of(left, &[]) == form::of(right, &[]), lefts == rights);
});
