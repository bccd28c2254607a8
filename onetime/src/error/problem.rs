use http::{HeaderValue, Response, header};

use super::Error;

impl Error {
    /// This error as an RFC 9457 `application/problem+json` response with a `code` member.
    /// A retryable error also gets `Retry-After`.
    pub fn problem(&self) -> Response<String> {
        self.problem_of_type("about:blank")
    }

    /// As [`problem`](Self::problem), with the URL of your documentation as its `type`.
    pub fn problem_of_type(&self, url: &str) -> Response<String> {
        let status = self.status();
        let body = serde_json::json!({
            "code": self.code(),
            "detail": self.public_message(),
            "status": status.as_u16(),
            "title": status.canonical_reason(),
            "type": url,
        });
        let mut response = Response::new(body.to_string());
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        if let Some(wait) = self.retry_after() {
            let seconds = wait.as_secs().saturating_add(u64::from(wait.subsec_nanos() > 0));
            headers.insert(header::RETRY_AFTER, seconds.into());
        }
        response
    }
}

/// The response has the error in its extensions, as an `Arc<Error>`, for middleware that reports causes.
#[cfg(feature = "axum")]
impl axum::response::IntoResponse for Error {
    fn into_response(self) -> axum::response::Response {
        // The client is not shown the detail.
        if self.status().is_server_error() {
            tracing::error!(error = %self, "request failed");
        }
        let mut response = self.problem().map(Into::into);
        response.extensions_mut().insert(std::sync::Arc::new(self));
        response
    }
}

/// Lets a handler that takes `Result<Json<T>, JsonRejection>` answer with problem+json.
#[cfg(feature = "axum")]
impl From<axum::extract::rejection::JsonRejection> for Error {
    fn from(rejection: axum::extract::rejection::JsonRejection) -> Self {
        use axum::extract::rejection::JsonRejection::{JsonDataError, MissingJsonContentType};

        use super::ErrorKind::{InvalidRequest, TooLarge};

        // The rejection's own text may quote the body.
        let error = match &rejection {
            _ if rejection.status() == http::StatusCode::PAYLOAD_TOO_LARGE => TooLarge.into(),
            MissingJsonContentType(_) => {
                Self::new(InvalidRequest, "the Content-Type must be application/json")
            }
            JsonDataError(error) => Self::new(
                InvalidRequest,
                wrong_shape(error).unwrap_or_else(|| "the JSON has the wrong shape".into()),
            ),
            _ => Self::new(InvalidRequest, "the body is not JSON"),
        };
        error.with_source(rejection)
    }
}

/// Says what is wrong and where. Serde's own message is passed on only where it names the type's fields and no value.
#[cfg(feature = "axum")]
fn wrong_shape(rejection: &(dyn std::error::Error + 'static)) -> Option<String> {
    let cause = std::iter::successors(Some(rejection), |error| error.source())
        .find_map(|error| error.downcast_ref::<serde_path_to_error::Error<serde_json::Error>>())?
        .inner();
    let (message, line, column) = (cause.to_string(), cause.line(), cause.column());
    Some(match message.split_once(" field `") {
        Some(("missing" | "duplicate", _)) => format!("the JSON has a {message}"),
        Some(("unknown", _)) => {
            format!("the JSON has an unknown field at line {line} column {column}")
        }
        _ => format!("the JSON has a wrong type or value at line {line} column {column}"),
    })
}

#[cfg(all(test, feature = "axum"))]
mod tests {
    use super::*;

    #[test]
    fn json_of_the_wrong_shape_is_told_the_cause_and_is_not_quoted() {
        #[derive(Debug, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Order {
            #[serde(rename = "amount")]
            _amount: i64,
        }

        for (body, wanted) in [
            (r#"{}"#, "missing field `amount` at line 1 column 2"),
            (r#"{"amount":1,"amount":2}"#, "duplicate field `amount` at line 1 column 20"),
            (r#"{"secret":1}"#, "unknown field at line 1 column 9"),
            (r#"{"amount":"missing field `secret"}"#, "wrong type or value at line 1 column 33"),
        ] {
            let error = Error::from(axum::Json::<Order>::from_bytes(body.as_bytes()).unwrap_err());
            let problem = error.problem().into_body();
            assert!(problem.contains(wanted) && !problem.contains("secret"), "{problem}");
        }
    }
}
