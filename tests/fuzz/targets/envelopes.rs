//! An envelope opens only unchanged, and only in its own row.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use onetime::{
    Keyring,
    kit::{seal, unseal},
};

static KEYRING: LazyLock<Keyring> = LazyLock::new(|| Keyring::new([[1; 32], [2; 32]]).unwrap());

fuzz_target!(|input: (u8, [&[u8]; 2], [&[u8]; 2], &[u8], &[u8])| {
    let (kept, row, other_row, value, tail) = input;
    let open = |row: [&[u8]; 2], envelope: &[u8]| unseal(Some(&KEYRING), &row, envelope).ok();
    let envelope = seal(&KEYRING, &row, value).unwrap();
    assert_eq!(open(row, &envelope).as_deref(), Some(value));
    assert_eq!(open(other_row, &envelope).is_some(), row == other_row);
    let changed = [&envelope[..envelope.len().min(kept.into())], tail].concat();
    assert_eq!(open(row, &changed).is_some(), changed == envelope);
});
