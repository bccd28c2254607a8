//! What a program can observe of the released types, beyond their methods.

use std::panic::{RefUnwindSafe, UnwindSafe};

use onetime::{ErrorKind, Schemas};
use onetime_redemption::Links;
use onetime_webhook::Received;

const _: () = {
    const fn is_unwind_safe<T: UnwindSafe + RefUnwindSafe>() {}
    is_unwind_safe::<(Schemas, Links, Received<i64>)>();
};

#[test]
fn error_kinds_keep_their_numbers() {
    assert_eq!([ErrorKind::NotFound as u8, ErrorKind::OutcomeUnknown as u8], [5, 29]);
}
