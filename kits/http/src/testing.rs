//! Helpers for your own tests.

use axum::{body::Body, http};
use onetime::kit::REPLAYED_HEADER;

/// A JSON POST with an `Idempotency-Key`, for `tower::ServiceExt::oneshot`. It panics if the
/// path or the key is not valid in HTTP.
pub fn post_json(path: &str, key: &str, json: impl Into<Body>) -> http::Request<Body> {
    let request = http::Request::post(path).header(onetime::kit::KEY_HEADER, key);
    request
        .header(http::header::CONTENT_TYPE, "application/json")
        .body(json.into())
        .expect("a valid path and key")
}

/// Whether a response is a replay.
pub fn is_replay<B>(response: &http::Response<B>) -> bool {
    let (name, value) = REPLAYED_HEADER;
    response.headers().get(name) == Some(&value)
}
