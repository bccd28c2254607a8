//! What makes two HTTP requests the same, as `docs/formats.md` defines it.

use axum::extract::OriginalUri;
use http::{header, request::Parts};
use onetime::{Error, Fingerprint, kit::framed_hash};
use percent_encoding::percent_decode;

pub(crate) fn of(parts: &Parts, body: &[u8]) -> Result<Fingerprint, Error> {
    // A nested router sees only the end of the path.
    let uri = parts.extensions.get::<OriginalUri>().map_or(&parts.uri, |original| &original.0);
    let segments =
        uri.path().split('/').map(|segment| percent_decode(segment.as_bytes()).collect::<Vec<_>>());
    Ok(Fingerprint::combine([
        Fingerprint::bytes(parts.method.as_str()),
        Fingerprint::from_digest(framed_hash(segments)),
        of_form(uri.query().unwrap_or_default().as_bytes()),
        of_body(parts, body)?,
    ]))
}

fn of_body(parts: &Parts, body: &[u8]) -> Result<Fingerprint, Error> {
    let media_type =
        parts.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.parse().ok());
    let is_plain = !body.is_empty() && !parts.headers.contains_key(header::CONTENT_ENCODING);
    Ok(match media_type.filter(|_: &mime::Mime| is_plain) {
        Some(kind) if kind.subtype() == mime::JSON || kind.suffix() == Some(mime::JSON) => {
            Fingerprint::json(body)?
        }
        Some(kind) if kind.subtype() == mime::WWW_FORM_URLENCODED => of_form(body),
        _ => Fingerprint::bytes(body),
    })
}

/// Decodes to bytes, since lossy text would equate different requests. Fields are sorted by
/// name, and those of one name keep their order.
fn of_form(form: &[u8]) -> Fingerprint {
    let decode = |text: &[u8]| {
        let spaced: Vec<u8> =
            text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
        percent_decode(&spaced).collect::<Vec<_>>()
    };
    let fields = form.split(|&byte| byte == b'&').filter(|field| !field.is_empty()).map(|field| {
        let mut halves = field.splitn(2, |&byte| byte == b'=');
        [(); 2].map(|()| decode(halves.next().unwrap_or_default()))
    });
    let mut fields: Vec<_> = fields.collect();
    fields.sort_by(|left, right| left[0].cmp(&right[0]));
    Fingerprint::from_digest(framed_hash(
        [b"onetime.form.v1".to_vec()].iter().chain(fields.iter().flatten()),
    ))
}
