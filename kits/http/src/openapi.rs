//! Describes a protected route in an OpenAPI document made with utoipa.
//!
//! ```
//! use onetime_http::{IdempotencyKey, openapi::{Problem, Problems}};
//! use utoipa::OpenApi;
//!
//! #[utoipa::path(post, path = "/orders", params(IdempotencyKey), responses((status = 201), Problems))]
//! async fn create_order() {}
//!
//! #[derive(OpenApi)]
//! #[openapi(paths(create_order), components(schemas(Problem)))]
//! struct Api;
//!
//! assert!(Api::openapi().to_json().unwrap().contains("Idempotency-Key"));
//! ```

use std::collections::BTreeMap;

use onetime::{Error, ErrorKind};
use utoipa::{
    IntoParams, IntoResponses, PartialSchema, ToSchema,
    openapi::{
        Content, Header, ObjectBuilder, RefOr, Required, Response, ResponseBuilder, Schema, Type,
        path::{Parameter, ParameterBuilder, ParameterIn},
    },
};

use crate::key::IdempotencyKey;

/// What the layer or an operation can answer with, before or in place of your handler.
const KINDS: [ErrorKind; 10] = [
    ErrorKind::MissingKey,
    ErrorKind::InvalidKey,
    ErrorKind::InvalidRequest,
    ErrorKind::InProgress,
    ErrorKind::ResultExpired,
    ErrorKind::TooLarge,
    ErrorKind::KeyReused,
    ErrorKind::Unavailable,
    ErrorKind::Conflict,
    ErrorKind::CommitUnknown,
];

/// The schema of an `application/problem+json` body, for responses of your own that return an
/// [`onetime::Error`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Problem;

/// The problem responses of a protected route: 400, 409, 410, 413, 422 and 503.
#[derive(Debug)]
#[non_exhaustive]
pub struct Problems;

fn text(description: &str) -> ObjectBuilder {
    ObjectBuilder::new().schema_type(Type::String).description(Some(description))
}

impl IntoParams for IdempotencyKey {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        let description = "A unique value for this request, such as a UUID. Send the same one with every retry: \
            the request then runs once, and a retry gets its answer with `Idempotent-Replayed: true`.";
        let schema = ObjectBuilder::new()
            .schema_type(Type::String)
            .min_length(Some(1))
            .max_length(Some(onetime::kit::MAX_KEY_BYTES));
        let header =
            ParameterBuilder::new().name("Idempotency-Key").parameter_in(ParameterIn::Header);
        vec![
            header
                .required(Required::True)
                .description(Some(description))
                .schema(Some(schema))
                .build(),
        ]
    }
}

impl PartialSchema for Problem {
    fn schema() -> RefOr<Schema> {
        let members = [
            ("code", text("The stable name of the problem")),
            ("detail", text("What went wrong, for people")),
            ("status", ObjectBuilder::new().schema_type(Type::Integer)),
            ("title", text("The name of the status")),
            ("type", text("Always `about:blank`")),
        ];
        let problem = ObjectBuilder::new().description(Some("A problem, as RFC 9457 defines it"));
        members
            .into_iter()
            .fold(problem, |problem, (name, member)| problem.property(name, member).required(name))
            .into()
    }
}

impl ToSchema for Problem {}

impl IntoResponses for Problems {
    fn responses() -> BTreeMap<String, RefOr<Response>> {
        let mut by_status = BTreeMap::<_, Vec<Error>>::new();
        for error in KINDS.map(Error::from) {
            by_status.entry(error.status().as_str().to_owned()).or_default().push(error);
        }
        by_status.into_iter().map(|(status, errors)| (status, response(&errors).into())).collect()
    }
}

/// The schema is inline, so that the document is whole whether or not it lists [`Problem`].
fn response(errors: &[Error]) -> Response {
    let lines: Vec<_> = errors
        .iter()
        .map(|error| format!("- `{}`: {}", error.code(), error.public_message()))
        .collect();
    let content = Content::new(Some(Problem::schema()));
    let mut response = ResponseBuilder::new()
        .description(lines.join("\n"))
        .content("application/problem+json", content);
    if errors.iter().any(Error::is_retryable) {
        let seconds = ObjectBuilder::new()
            .schema_type(Type::Integer)
            .description(Some("Seconds until a retry with the same key"));
        response = response.header("Retry-After", Header::new(seconds));
    }
    response.build()
}
