//! Reading a typed code drops no digit or letter, and makes no digit up.

#![no_main]

#[path = "../../../kits/redemption/src/typed.rs"]
mod typed;

use libfuzzer_sys::fuzz_target;
use typed::{MAX_INPUT_BYTES, digits_in};

fuzz_target!(|text: &str| {
    let read = digits_in(text);
    assert_eq!(digits_in(&read), read);
    if text.len() <= MAX_INPUT_BYTES {
        let kept = |text: &str| Vec::from_iter(text.chars().filter(|c| c.is_alphanumeric()));
        assert_eq!(kept(text).len(), kept(&read).len());
        for (typed, read) in kept(text).into_iter().zip(kept(&read)) {
            assert!(
                typed == read || !typed.is_ascii() && typed.is_numeric() && read.is_ascii_digit()
            );
        }
    }
});
