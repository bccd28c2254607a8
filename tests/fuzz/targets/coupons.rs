//! A coupon's code, or an address, is read the same whatever its case and spacing.

#![no_main]

#[expect(dead_code)]
#[path = "../../../kits/redemption/src/coupon/spelling.rs"]
mod spelling;
#[path = "../../../kits/redemption/src/typed.rs"]
mod typed;

use libfuzzer_sys::fuzz_target;
use spelling::{is_mistyped, plain};
use typed::address;

fuzz_target!(|text: &str| {
    if text.len() > typed::MAX_INPUT_BYTES / 4 {
        return;
    }
    let code = plain(text);
    assert!(!is_mistyped(&code) || code.len() == 16);
    let spaced = format!(" {}\u{200b}\n", text.to_ascii_uppercase());
    assert_eq!(plain(&format!("“{spaced}”-")), code);
    assert_eq!(plain(&text.to_uppercase()), code);
    assert_eq!(address(&spaced).ok(), address(text).ok());
    // No other script's letter may become a part of somebody's ASCII address.
    let letters = text.replace(typed::is_gap, "");
    assert!(address(text).is_err() || letters.is_ascii());
    // Yet every plain name must pass.
    let name = String::from_iter(text.chars().filter(char::is_ascii_alphanumeric).take(64));
    let expected = format!("x{}@example.test", name.to_ascii_lowercase());
    assert_eq!(address(&format!(" X{name}@Example.test\n")).ok(), Some(expected));
});
