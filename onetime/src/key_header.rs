//! Reads a request's `Idempotency-Key`.

use http::HeaderMap;

use crate::{
    error::{Error, ErrorKind},
    identity::{MAX_KEY_BYTES, check_text},
};

/// The name of the header that holds a request's key.
pub const KEY_HEADER: &str = "idempotency-key";

/// The request's key, without quotes. It may come more than once, but two different keys are an error.
pub fn key_in_headers(headers: &HeaderMap) -> Result<Option<String>, Error> {
    let mut found: Option<String> = None;
    for value in headers.get_all(KEY_HEADER) {
        let mut rest =
            Some(str::from_utf8(value.as_bytes()).map_err(|_| invalid("the key is not UTF-8"))?);
        // A proxy may have joined repeated headers with commas.
        while let Some(list) = rest {
            let key;
            (key, rest) = first_of(list)?;
            check_text(ErrorKind::InvalidKey, "an Idempotency-Key", &key, MAX_KEY_BYTES)?;
            if *found.get_or_insert_with(|| key.clone()) != key {
                return Err(invalid(
                    "the request has two different keys; quote a key that holds a comma",
                ));
            }
        }
    }
    Ok(found)
}

/// The list's first key, and what follows its comma.
fn first_of(list: &str) -> Result<(String, Option<&str>), Error> {
    let Some(quoted) = list.trim_ascii_start().strip_prefix('"') else {
        let (key, rest) = split_at_comma(list);
        return Ok((key.to_owned(), rest));
    };
    let (mut key, mut chars) = (String::new(), quoted.chars());
    loop {
        match chars.next().ok_or_else(|| invalid("the key's closing quote is missing"))? {
            '"' => break,
            '\\' => key.push(
                (chars.next().filter(|escaped| matches!(escaped, '"' | '\\'))).ok_or_else(
                    || invalid("a backslash in a quoted key must precede a quote or a backslash"),
                )?,
            ),
            other => key.push(other),
        }
    }
    // RFC 8941 lets an item have parameters, and has unknown ones ignored.
    let after = chars.as_str();
    let comma = comma_outside_quotes(after)
        .ok_or_else(|| invalid("a parameter's closing quote is missing"))?;
    match after[..comma].trim_ascii() {
        parameters if parameters.is_empty() || parameters.starts_with(';') => {
            Ok((key, after.get(comma + 1..)))
        }
        _ => Err(invalid("the key goes on after its closing quote")),
    }
}

/// Where the item ends: at its comma, or at the end of the text. `None` if a quote is left open.
fn comma_outside_quotes(text: &str) -> Option<usize> {
    let (mut bytes, mut is_quoted) = (text.bytes().enumerate(), false);
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b',' if !is_quoted => return Some(at),
            b'"' => is_quoted = !is_quoted,
            b'\\' if is_quoted => _ = bytes.next(),
            _ => {}
        }
    }
    (!is_quoted).then_some(text.len())
}

fn split_at_comma(list: &str) -> (&str, Option<&str>) {
    let (first, rest) =
        list.split_once(',').map_or((list, None), |(first, rest)| (first, Some(rest)));
    (first.trim_ascii(), rest)
}

fn invalid(detail: &'static str) -> Error {
    Error::new(ErrorKind::InvalidKey, detail)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn read(values: &[&str]) -> Result<Option<String>, Error> {
        let headers = values
            .iter()
            .map(|value| (KEY_HEADER.parse().unwrap(), value.as_bytes().try_into().unwrap()));
        key_in_headers(&headers.collect())
    }

    #[test]
    fn every_spelling_is_one_key() {
        for values in [
            &["k 1"][..],
            &["\"k 1\""],
            &[" k 1\t"],
            &["\"k 1\";v=2"],
            &[r#""k 1";a="x,y";b="\",", "k 1""#],
            &["k 1", "\"k 1\""],
            &["\"k 1\" , k 1"],
        ] {
            assert_eq!(read(values).unwrap().as_deref(), Some("k 1"), "{values:?}");
        }
        assert_eq!(read(&[]).unwrap(), None);
    }

    #[test]
    fn ambiguous_keys_are_refused_by_name() {
        for (values, cause) in [
            (&["a", "b"][..], "two different"),
            (&["a,b"], "two different"),
            (&["\"a"], "closing quote is missing"),
            (&["\"a\"b"], "after its closing"),
            (&["\"a\\n\""], "backslash"),
            (&[""], "1 to 4096"),
            (&["\"\""], "1 to 4096"),
            (&[&"k".repeat(4097)], "1 to 4096"),
        ] {
            let error = read(values).unwrap_err();
            assert!(
                error.kind() == ErrorKind::InvalidKey && error.public_message().contains(cause),
                "{error}"
            );
        }
        assert!(read(&[&"k".repeat(4096)]).is_ok());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn any_key_survives_quoting_and_none_panics(key in r#"[a",;\\ é]{1,8}"#) {
            drop(read(&[&key]));
            let quoted = format!("\"{}\"", key.replace('\\', "\\\\").replace('"', "\\\""));
            prop_assert_eq!(read(&[&quoted]).unwrap(), Some(key));
        }
    }
}
