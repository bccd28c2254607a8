//! Finds one member of a JSON body without building, or even reading, the rest.

use std::fmt;

use serde::{
    Deserializer,
    de::{Error, IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

/// The string or number at a dotted path.
pub(crate) fn scalar(body: &[u8], path: &str) -> Option<String> {
    let json =
        path.split('.').try_fold(body, |json, name| Some(member(json, name)?.get().as_bytes()))?;
    match json.first()? {
        b'"' => serde_json::from_slice(json).ok(),
        b'-' | b'0'..=b'9' => str::from_utf8(json).ok().map(str::to_owned),
        _ => None,
    }
}

fn member<'a>(json: &'a [u8], name: &str) -> Option<&'a RawValue> {
    let mut found = None;
    // The search ends in an error either way: that is how a visitor stops early.
    drop(
        serde_json::Deserializer::from_slice(json)
            .deserialize_map(Search { name, found: &mut found }),
    );
    found
}

struct Search<'a, 'de> {
    name: &'a str,
    found: &'a mut Option<&'de RawValue>,
}

impl<'de> Visitor<'de> for Search<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(name) = members.next_key::<String>()? {
            if name == self.name {
                *self.found = Some(members.next_value()?);
                break;
            }
            members.next_value::<IgnoredAny>()?;
        }
        Err(Error::custom(""))
    }
}
