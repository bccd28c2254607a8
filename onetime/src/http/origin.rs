use axum::http::{header, request::Parts};

/// Whether a page of another site sent this request or, with `own_origin_only`, one of another
/// origin. Clients that are not browsers send neither header.
pub fn is_from_elsewhere(request: &Parts, own_origin_only: bool) -> bool {
    match request.headers.get("sec-fetch-site") {
        Some(site) if own_origin_only => site != "same-origin" && site != "none",
        Some(site) => site == "cross-site",
        // Browsers send that header only to HTTPS and to localhost.
        None => own_origin_only && names_another_origin(request),
    }
}

fn names_another_origin(request: &Parts) -> bool {
    let Some(origin) = request.headers.get(header::ORIGIN) else { return false };
    let theirs = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
    let host = request.headers.get(header::HOST).and_then(|host| host.to_str().ok());
    let ours = host.or(request.uri.authority().map(|authority| authority.as_str()));
    theirs.zip(ours).is_none_or(|((_, theirs), ours)| !theirs.eq_ignore_ascii_case(ours))
}
