//! What people and their mail clients do to a token or a code.

/// Room for a whole URL with tracking parameters.
pub(crate) const MAX_INPUT_BYTES: usize = 8192;

/// White space, and the invisible characters with which mail clients let a long word wrap.
pub(crate) fn is_gap(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
}

/// The code without spaces and dashes, and in ASCII digits.
pub(crate) fn digits_in(typed: &str) -> String {
    // The zeros of the keyboards that type other digits: full-width, Arabic and Persian.
    const ZEROS: [char; 3] = ['\u{ff10}', '\u{660}', '\u{6f0}'];
    let is_dash = |c| matches!(c, '-' | '\u{2010}'..='\u{2015}' | '\u{2212}' | '\u{ff0d}');
    let in_ascii = |c: char| {
        let digit = |zero: char| char::from_digit(u32::from(c).checked_sub(zero.into())?, 10);
        ZEROS.into_iter().find_map(digit).unwrap_or(c)
    };
    let typed = if typed.len() <= MAX_INPUT_BYTES { typed } else { "" };
    typed.chars().filter(|&c| !is_gap(c) && !is_dash(c)).map(in_ascii).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spacing_dashes_and_the_keyboard_do_not_count() {
        for typed in [" 012 349\n", "012-349", "01\u{a0}23–49", "０１２３４９", "٠١٢٣٤٩", "۰۱۲۳۴۹"]
        {
            assert_eq!(digits_in(typed), "012349");
        }
        assert_eq!(digits_in("012x349"), "012x349");
    }
}
