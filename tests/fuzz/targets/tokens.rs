//! A token is found wherever it stands in a text, and no other text passes for one.

#![no_main]

#[expect(dead_code)]
#[path = "../../../kits/redemption/src/token.rs"]
mod token;
#[expect(dead_code)]
#[path = "../../../kits/redemption/src/typed.rs"]
mod typed;

use libfuzzer_sys::fuzz_target;
use token::{Audience, Keys};
use uuid::Uuid;

const LOGIN: Audience = Audience { purpose: "login", partition: "acme" };

fuzz_target!(|input: (u128, u8, &str)| {
    let (keys, id, text) = (Keys::new([[7; 32]]).unwrap(), Uuid::from_u128(input.0), input.2);
    let token = keys.seal(LOGIN, id);
    // Text this short cannot hold enough look-alikes to use up the limit on candidates.
    if text.len() < 50 {
        assert_eq!(keys.open(LOGIN, &format!("{text}<{token}>{text}")), Some(id));
    }
    let (head, tail) = token.split_at(usize::from(input.1) % token.len());
    let interrupted = format!("{head}{text}{tail}");
    let opened = keys.open(LOGIN, &interrupted);
    if text.len() < 8000 && text.chars().all(typed::is_gap) {
        assert_eq!(opened, Some(id));
    } else if let Some(found) = opened {
        let letters = interrupted.replace(typed::is_gap, "").to_ascii_lowercase();
        assert!(letters.contains(&keys.seal(LOGIN, found)));
    }
    assert_eq!(keys.open(Audience { purpose: "reset", ..LOGIN }, &token), None);
});
