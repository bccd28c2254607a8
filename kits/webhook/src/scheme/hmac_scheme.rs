use std::{
    borrow::Cow,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use bytes::Bytes;
use http::Request;
use onetime::Error;

use super::{
    Algorithm, Encoding, Key, Refusal, Scheme, Signed, header, misconfigured, require_url,
    set_header,
};
use crate::json;

/// An HMAC scheme, described piece by piece.
///
/// ```
/// use onetime_webhook::{Provider, scheme::*};
///
/// // X-Acme-Signature: t=1700000000,sig=<hex of "1700000000.<body>">
/// let scheme = HmacScheme::new("x-acme-signature", Encoding::Hex)
///     .list(',')
///     .prefix("sig=")
///     .timestamp(Field::Item("t="))
///     .signs([Piece::Timestamp, Piece::Text("."), Piece::Body])
///     .id(Field::Json("event.id"));
/// let provider = Provider::custom("acme", scheme);
/// # let request = onetime_webhook::testing::Signer::new(provider.clone(), "s").request(r#"{"event":{"id":7}}"#)?;
/// # let endpoint = onetime_webhook::Endpoint::new(onetime::Partition::GLOBAL, ["s"]);
/// # assert_eq!(provider.verify(&endpoint, &request, std::time::SystemTime::now())?.id(), Some("7"));
/// # Ok::<_, onetime::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct HmacScheme {
    header: &'static str,
    encoding: Encoding,
    algorithm: Algorithm,
    prefix: &'static str,
    separator: Option<char>,
    pieces: Vec<Piece>,
    timestamp: Option<Field>,
    unit: Unit,
    id: Option<Field>,
    aliases: Vec<(&'static str, &'static str)>,
    base64_secret: Option<&'static str>,
}

/// Where a request has a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Field {
    /// In the header of this name.
    Header(&'static str),
    /// In the signature header's [list](HmacScheme::list), after this prefix.
    Item(&'static str),
    /// In the JSON body, at this dotted path.
    Json(&'static str),
}

/// A part of the signed bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Piece {
    /// Fixed text.
    Text(&'static str),
    /// The id, as it was sent.
    Id,
    /// The timestamp, as it was sent.
    Timestamp,
    /// The endpoint's configured URL.
    Url,
    /// The raw body.
    Body,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Unit {
    Seconds,
    Milliseconds,
    /// Told apart by size: 10^11 seconds is the year 5138, and as many milliseconds 1973.
    Either,
}

impl HmacScheme {
    /// HMAC-SHA256 of the body, keyed with the secret's bytes, alone in `header`.
    pub fn new(header: &'static str, encoding: Encoding) -> Self {
        Self {
            header,
            encoding,
            algorithm: Algorithm::Sha256,
            prefix: "",
            separator: None,
            pieces: vec![Piece::Body],
            timestamp: None,
            unit: Unit::Seconds,
            id: None,
            aliases: Vec::new(),
            base64_secret: None,
        }
    }

    /// Uses another hash.
    pub fn algorithm(self, algorithm: Algorithm) -> Self {
        Self { algorithm, ..self }
    }

    /// What precedes a signature, such as `sha256=`.
    pub fn prefix(self, prefix: &'static str) -> Self {
        Self { prefix, ..self }
    }

    /// The header is a list. Any item with the prefix may match, and the rest are ignored.
    pub fn list(self, separator: char) -> Self {
        Self { separator: Some(separator), ..self }
    }

    /// The signed bytes, which must include the body.
    pub fn signs(self, pieces: impl Into<Vec<Piece>>) -> Self {
        Self { pieces: pieces.into(), ..self }
    }

    /// Where the time of signing is, in Unix seconds. It must be signed.
    pub fn timestamp(self, field: Field) -> Self {
        self.timestamp_in(field, Unit::Seconds)
    }

    /// As [`timestamp`](Self::timestamp), in milliseconds.
    pub fn timestamp_millis(self, field: Field) -> Self {
        self.timestamp_in(field, Unit::Milliseconds)
    }

    pub(crate) fn timestamp_in(self, field: Field, unit: Unit) -> Self {
        Self { timestamp: Some(field), unit, ..self }
    }

    /// Where the event's id is.
    pub fn id(self, field: Field) -> Self {
        Self { id: Some(field), ..self }
    }

    /// Reads the header `other` where `name` is absent.
    pub fn alias(mut self, name: &'static str, other: &'static str) -> Self {
        self.aliases.push((name, other));
        self
    }

    /// The key is the secret decoded from base64, after this optional prefix.
    pub fn base64_secret(self, prefix: &'static str) -> Self {
        Self { base64_secret: Some(prefix), ..self }
    }

    fn read_header<'a>(
        &self,
        request: &'a Request<Bytes>,
        name: &'static str,
    ) -> Result<Option<&'a str>, Refusal> {
        match (header(request, name)?, self.aliases.iter().find(|alias| alias.0 == name)) {
            (None, Some(&(_, other))) => header(request, other),
            (value, _) => Ok(value),
        }
    }

    fn items<'a>(&self, list: &'a str, prefix: &'static str) -> impl Iterator<Item = &'a str> {
        let separator = self.separator;
        list.split(move |c| Some(c) == separator).filter_map(move |item| {
            let (head, rest) = item.trim_ascii().split_at_checked(prefix.len())?;
            head.eq_ignore_ascii_case(prefix).then_some(rest)
        })
    }

    fn read<'a>(
        &self,
        request: &'a Request<Bytes>,
        list: &'a str,
        field: Field,
    ) -> Result<Option<Cow<'a, str>>, Refusal> {
        Ok(match field {
            Field::Header(name) => self.read_header(request, name)?.map(Cow::from),
            Field::Item(prefix) => self.items(list, prefix).next().map(Cow::from),
            Field::Json(path) => json::scalar(request.body(), path).map(Cow::from),
        })
    }

    fn absent(&self, field: Field) -> Refusal {
        match field {
            Field::Header(name) => Refusal::MissingHeader(name),
            Field::Item(prefix) => {
                Refusal::Malformed(format!("the header {} has no `{prefix}` item", self.header))
            }
            Field::Json(path) => Refusal::Malformed(format!("the body has no `{path}`")),
        }
    }

    fn mac(&self, key: &Key<'_>, id: &str, timestamp: &str, body: &[u8]) -> Vec<u8> {
        let pieces = self.pieces.iter().map(|piece| match piece {
            Piece::Text(text) => text.as_bytes(),
            Piece::Id => id.as_bytes(),
            Piece::Timestamp => timestamp.as_bytes(),
            Piece::Url => key.url().unwrap_or_default().as_bytes(),
            Piece::Body => body,
        });
        self.algorithm.mac(key.bytes(), pieces)
    }

    fn parse_time(&self, text: &str) -> Result<SystemTime, Refusal> {
        let since_epoch = text.parse().ok().map(|count| match self.unit {
            Unit::Seconds => Duration::from_secs(count),
            Unit::Either if count < 100_000_000_000 => Duration::from_secs(count),
            Unit::Milliseconds | Unit::Either => Duration::from_millis(count),
        });
        let time = since_epoch.and_then(|span| UNIX_EPOCH.checked_add(span));
        time.ok_or_else(|| Refusal::Malformed("the timestamp is not a Unix time".into()))
    }
}

impl Scheme for HmacScheme {
    fn verify(&self, request: &Request<Bytes>, key: &Key<'_>) -> Result<Signed, Refusal> {
        let list =
            self.read_header(request, self.header)?.ok_or(Refusal::MissingHeader(self.header))?;
        let mut signatures = self.items(list, self.prefix).peekable();
        signatures.peek().ok_or_else(|| self.absent(Field::Item(self.prefix)))?;
        let require = |field| self.read(request, list, field)?.ok_or_else(|| self.absent(field));
        let piece = |piece, field: Option<Field>| {
            field.filter(|_| self.pieces.contains(&piece)).map(require).transpose()
        };
        let (id, timestamp) =
            (piece(Piece::Id, self.id)?, piece(Piece::Timestamp, self.timestamp)?);

        let mac = self.mac(
            key,
            id.as_deref().unwrap_or(""),
            timestamp.as_deref().unwrap_or(""),
            request.body(),
        );
        if !signatures.any(|signature| self.encoding.matches(signature, &mac)) {
            return Err(Refusal::NoMatch);
        }

        let mut signed = Signed::new();
        if let Some(field) = self.timestamp {
            signed =
                signed.timestamp(self.parse_time(&timestamp.map_or_else(|| require(field), Ok)?)?);
        }
        Ok(match (id, self.id) {
            (Some(id), _) => signed.signed_id(id),
            (None, None) => signed,
            (None, Some(field)) => match self.read(request, list, field)? {
                Some(id) if matches!(field, Field::Json(_)) => signed.signed_id(id),
                Some(id) => signed.unsigned_id(id),
                None => signed,
            },
        })
    }

    fn decode_secret<'a>(&self, secret: &'a str) -> Result<Cow<'a, [u8]>, Error> {
        let Some(prefix) = self.base64_secret else { return Ok(secret.as_bytes().into()) };
        let key = STANDARD_PAD_INDIFFERENT.decode(secret.strip_prefix(prefix).unwrap_or(secret));
        let key = key.ok().filter(|key| !key.is_empty());
        key.map(Cow::from)
            .ok_or_else(|| misconfigured("a webhook secret is not base64 after its prefix"))
    }

    fn check(&self, key: &Key<'_>) -> Result<(), Error> {
        let signs = |piece| self.pieces.contains(&piece);
        let outside_body = |field| matches!(field, Some(Field::Header(_) | Field::Item(_)));
        if !signs(Piece::Body) {
            return Err(misconfigured("a scheme must sign the body"));
        }
        if signs(Piece::Timestamp) != outside_body(self.timestamp) {
            return Err(misconfigured(
                "a timestamp must be in the body, or both located and signed",
            ));
        }
        if signs(Piece::Id) && !outside_body(self.id) {
            return Err(misconfigured("a signed id must be located in a header"));
        }
        if signs(Piece::Url) { require_url(key.url()) } else { Ok(()) }
    }

    fn sign(
        &self,
        request: &mut Request<Bytes>,
        key: &Key<'_>,
        id: &str,
        at: SystemTime,
    ) -> Result<(), Error> {
        let since_epoch = at.duration_since(UNIX_EPOCH).unwrap_or_default();
        let timestamp = match self.unit {
            Unit::Milliseconds => since_epoch.as_millis().to_string(),
            Unit::Seconds | Unit::Either => since_epoch.as_secs().to_string(),
        };
        let mut items = Vec::new();
        for (field, value) in [(self.id, id), (self.timestamp, &timestamp)] {
            match field {
                Some(Field::Header(name)) => set_header(request, name, value)?,
                Some(Field::Item(prefix)) => items.push(format!("{prefix}{value}")),
                Some(Field::Json(_)) | None => {}
            }
        }
        let signature = self.encoding.encode(&self.mac(key, id, &timestamp, request.body()));
        items.push(format!("{}{signature}", self.prefix));
        set_header(
            request,
            self.header,
            &items.join(&self.separator.map(String::from).unwrap_or_default()),
        )
    }
}
