//! How a coupon's code is made up, and how a typed one is read.

use onetime::{Error, ErrorKind};

use crate::typed::digits_in;

/// No two of these look alike. Their number is prime, which the check character needs.
const ALPHABET: &[u8; 23] = b"234679ACDEFHJKMNPRTUWXY";
/// Fifteen random characters are 67 bits. The last one is the check.
const LENGTH: usize = 16;

/// Only letters and digits count, in any case and from any keyboard.
pub(super) fn plain(typed: &str) -> String {
    let narrow = |c| match c {
        'Ａ'..='ｚ' => char::from_u32(u32::from(c) - 0xfee0).unwrap_or(c),
        c => c,
    };
    digits_in(typed)
        .chars()
        .map(narrow)
        // Some capitals are a letter and a separate accent.
        .flat_map(char::to_uppercase)
        .filter(|c| c.is_alphanumeric())
        .collect()
}

pub(super) fn chosen(code: &str) -> Result<String, Error> {
    let refusal =
        || Error::new(ErrorKind::InvalidRequest, "a code needs 3 to 64 letters and digits");
    Some(plain(code)).filter(|plain| (3..=64).contains(&plain.chars().count())).ok_or_else(refusal)
}

/// A new code, in groups of four.
pub(super) fn random() -> Result<String, Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(Error::other)?;
    let number = u128::from_be_bytes(bytes);
    let mut places =
        Vec::from_iter((0..LENGTH as u32 - 1).map(|at| (number / 23_u128.pow(at) % 23) as usize));
    places.push(check(&places));
    let groups = places
        .chunks(4)
        .map(|group| String::from_iter(group.iter().map(|&at| char::from(ALPHABET[at]))));
    Ok(Vec::from_iter(groups).join("-"))
}

/// Whether this looks like a generated code with one wrong character, or with two swapped.
pub(super) fn is_mistyped(plain: &str) -> bool {
    let places = Vec::from_iter(
        plain.bytes().filter_map(|byte| ALPHABET.iter().position(|&letter| letter == byte)),
    );
    plain.len() == LENGTH
        && match places.len() {
            LENGTH => check(&places[..LENGTH - 1]) != places[LENGTH - 1],
            known => known == LENGTH - 1,
        }
}

fn check(places: &[usize]) -> usize {
    places.iter().zip(1..).map(|(place, weight)| place * weight).sum::<usize>() % ALPHABET.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_letter_whose_capital_has_separate_accents_reads_the_same() {
        assert_eq!(plain("πρωτεΐνη"), plain(&"πρωτεΐνη".to_uppercase()));
    }

    #[test]
    fn case_spacing_quotes_and_the_keyboard_do_not_count() {
        for typed in
            ["summer 25", " Summer-25\n", "“SUMMER25”.", "ｓｕｍｍｅｒ２５", "\u{200e}summer٢٥"]
        {
            assert_eq!(plain(typed), "SUMMER25");
        }
        assert!(
            chosen("a-b").is_err() && chosen(&"a".repeat(65)).is_err() && chosen("été").is_ok()
        );
    }

    #[test]
    fn every_wrong_character_and_every_swap_is_noticed() {
        for _ in 0..50 {
            let code = plain(&random().unwrap()).into_bytes();
            let noticed =
                |typed: Vec<u8>| is_mistyped(str::from_utf8(&typed).unwrap()) == (typed != code);
            for at in 0..LENGTH {
                for wrong in (b'0'..=b'9').chain(b'A'..=b'Z') {
                    assert!(noticed([&code[..at], &[wrong], &code[at + 1..]].concat()));
                }
                for other in 0..at {
                    let mut swapped = code.clone();
                    swapped.swap(at, other);
                    assert!(noticed(swapped));
                }
            }
        }
    }
}
