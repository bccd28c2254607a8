//! What people and their mail clients do to a token, a code or an address.

use onetime::{Error, ErrorKind};

/// Room for a whole URL with tracking parameters.
pub(crate) const MAX_INPUT_BYTES: usize = 8192;

/// The zero of each script's decimal digits, which Unicode keeps in runs of ten.
const ZEROS: [u32; 68] = [
    0x30, 0x660, 0x6f0, 0x7c0, 0x966, 0x9e6, 0xa66, 0xae6, 0xb66, 0xbe6, 0xc66, 0xce6, 0xd66,
    0xde6, 0xe50, 0xed0, 0xf20, 0x1040, 0x1090, 0x17e0, 0x1810, 0x1946, 0x19d0, 0x1a80, 0x1a90,
    0x1b50, 0x1bb0, 0x1c40, 0x1c50, 0xa620, 0xa8d0, 0xa900, 0xa9d0, 0xa9f0, 0xaa50, 0xabf0, 0xff10,
    0x104a0, 0x10d30, 0x11066, 0x110f0, 0x11136, 0x111d0, 0x112f0, 0x11450, 0x114d0, 0x11650,
    0x116c0, 0x11730, 0x118e0, 0x11950, 0x11c50, 0x11d50, 0x11da0, 0x11f50, 0x16a60, 0x16ac0,
    0x16b50, 0x1d7ce, 0x1d7d8, 0x1d7e2, 0x1d7ec, 0x1d7f6, 0x1e140, 0x1e2f0, 0x1e4f0, 0x1e950,
    0x1fbf0,
];

/// White space, and the invisible characters with which mail clients let a long word wrap or set
/// its direction.
pub(crate) fn is_gap(c: char) -> bool {
    c.is_whitespace()
        || matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{61c}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// The code without spaces and dashes, and in ASCII digits.
pub(crate) fn digits_in(typed: &str) -> String {
    let is_dash = |c| matches!(c, '-' | '\u{2010}'..='\u{2015}' | '\u{2212}' | '\u{ff0d}');
    let in_ascii = |c: char| {
        let digit = |zero| char::from_digit(u32::from(c).checked_sub(zero)?, 10);
        ZEROS.into_iter().find_map(digit).unwrap_or(c)
    };
    let typed = if typed.len() <= MAX_INPUT_BYTES { typed } else { "" };
    typed.chars().filter(|&c| !is_gap(c) && !is_dash(c)).map(in_ascii).collect()
}

/// The subject for an email address as somebody typed it: in lower case, without spaces or invisible marks.
///
/// Anything but one mailbox in ASCII is `invalid_request`. A list, or a name around it, would send a mail elsewhere than to its
/// subject. And a database that ignores accents would find one person's account for another's address.
///
/// ```
/// use onetime_redemption::address;
///
/// assert_eq!(address(" Bo@Example.test\n").unwrap(), "bo@example.test");
/// assert!(address("bo@example.test, eve@elsewhere.test").is_err());
/// assert!(address("bo@exämple.test").is_err());
/// ```
pub fn address(typed: &str) -> Result<String, Error> {
    let is_part = |part: &str| {
        !part.is_empty() && !part.contains(|c: char| c.is_control() || r#"@,;:<>()"\"#.contains(c))
    };
    let address = tidied(typed);
    let is_mailbox = address.is_ascii()
        && address.len() <= 254
        && address.split_once('@').is_some_and(|(name, host)| is_part(name) && is_part(host));
    is_mailbox
        .then_some(address)
        .ok_or_else(|| Error::new(ErrorKind::InvalidRequest, "This is not an email address."))
}

/// The text without gaps, and in lower case.
pub(crate) fn tidied(typed: &str) -> String {
    // Only ASCII is lowered, since Unicode's rules would make one subject of the Kelvin sign and a K.
    typed.chars().filter(|&c| !is_gap(c)).map(|c| c.to_ascii_lowercase()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spacing_dashes_and_the_keyboard_do_not_count() {
        for typed in [
            " 012 349\n",
            "012-349",
            "01\u{a0}23–49",
            "０１２３４９",
            "٠١٢٣٤٩",
            "۰۱۲۳۴۹",
            "०१२३४९",
            "\u{202a}๐๑๒๓๔๙\u{2069}",
        ] {
            assert_eq!(digits_in(typed), "012349");
        }
        assert_eq!(digits_in("012x349"), "012x349");
    }
}
