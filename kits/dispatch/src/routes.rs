//! JSON routes with which a customer manages their own endpoints.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{FromRequestParts, Path, Query, Request},
    http::{
        HeaderValue, Method, StatusCode,
        header::{CACHE_CONTROL, CONTENT_TYPE},
        request::Parts,
    },
    response::{IntoResponse, Response},
    routing::{MethodFilter, on},
};
use chrono::{DateTime, Utc};
use onetime::{
    AsPool, Cursor, Error, ErrorKind, Fingerprint, Identity, Operation, Partition, Pool, Scope, kit,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::Dispatch;

const MAX_BODY_BYTES: usize = 64 << 10;
const DAY_SECONDS: u64 = 24 * 60 * 60;

#[derive(Clone, Copy)]
enum Action {
    List,
    Create,
    Show,
    Update,
    Delete,
    Secret,
    Rotate,
    Attempts,
    Test,
    Recover,
    Resend,
}

/// The parameters have a prefix, so that they cannot clash with those of the path above them.
const ROUTES: [(MethodFilter, &str, Action); 11] = [
    (MethodFilter::GET, "/", Action::List),
    (MethodFilter::POST, "/", Action::Create),
    (MethodFilter::GET, "/{onetime_endpoint}", Action::Show),
    (MethodFilter::PATCH, "/{onetime_endpoint}", Action::Update),
    (MethodFilter::DELETE, "/{onetime_endpoint}", Action::Delete),
    (MethodFilter::GET, "/{onetime_endpoint}/secret", Action::Secret),
    (MethodFilter::POST, "/{onetime_endpoint}/secret", Action::Rotate),
    (MethodFilter::GET, "/{onetime_endpoint}/attempts", Action::Attempts),
    (MethodFilter::POST, "/{onetime_endpoint}/test", Action::Test),
    (MethodFilter::POST, "/{onetime_endpoint}/recover", Action::Recover),
    (MethodFilter::POST, "/{onetime_endpoint}/events/{onetime_event}/resend", Action::Resend),
];

impl Dispatch {
    /// Routes to nest under a path of yours, such as `/endpoints`. `docs/dispatch.md` lists them.
    ///
    /// `partition` gets your extractor for the logged-in customer, and says whose endpoints they may
    /// manage. Its refusal, or the extractor's, is the answer.
    ///
    /// Another partition's endpoint is 404, and a refused setting is 422. Creating and rotating honour `Idempotency-Key`. Listing
    /// and showing leave out secrets and headers' values. Testing, resending and recovering need an enabled endpoint.
    /// `keep_old_seconds` is 86,400 by default and 30 days at most, and `since` must have its time zone.
    ///
    /// Each route is also a method here, or on [`records`](Self::records).
    pub fn routes<S, Login, Refusal, F>(
        &self,
        pool: impl AsPool,
        partition: impl FnOnce(Login) -> F + Clone + Send + Sync + 'static,
    ) -> Router<S>
    where
        S: Clone + Send + Sync + 'static,
        Login: FromRequestParts<S> + Send + 'static,
        Refusal: IntoResponse,
        F: Future<Output = Result<Partition, Refusal>> + Send,
    {
        let pool = pool.pool();
        let shared = Arc::new((self.clone(), pool, partition));
        ROUTES.into_iter().fold(Router::new(), |router, (method, path, action)| {
            let shared = Arc::clone(&shared);
            let handler = move |login: Login, request: Request| async move {
                let (dispatch, pool, partition) = &*shared;
                let partition = match partition.clone()(login).await {
                    Ok(partition) => partition,
                    Err(refusal) => return refusal.into_response(),
                };
                let mut response =
                    serve(dispatch, pool, &partition, action, request).await.into_response();
                response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
                response
            };
            router.route(path, on(method, handler))
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rotation {
    keep_old_seconds: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Recovery {
    since: String,
}

#[derive(Deserialize)]
struct Page {
    before: Option<Uuid>,
    limit: Option<u32>,
}

async fn serve(
    dispatch: &Dispatch,
    db: &Pool,
    partition: &Partition,
    action: Action,
    request: Request,
) -> Result<Response, Error> {
    let (mut head, body) = request.into_parts();
    require_json(&head)?;
    let body = kit::read_body(body, MAX_BODY_BYTES, db.uploads()).await?;
    let path = Path::<HashMap<String, String>>::from_request_parts(&mut head, &()).await;
    let id_in = |name: &str| {
        let id = path.as_ref().ok().and_then(|path| path.get(name)?.trim().parse::<Uuid>().ok());
        id.ok_or_else(|| Error::new(ErrorKind::NotFound, "the path holds no valid id"))
    };
    let (records, id) = (dispatch.records(), || id_in("onetime_endpoint"));
    let (status, answer) = match action {
        Action::List => {
            (StatusCode::OK, json!({ "endpoints": records.list(db, partition).await? }))
        }
        Action::Create => {
            (StatusCode::CREATED, create(dispatch, db, partition, &head, &body).await?)
        }
        Action::Show => (StatusCode::OK, json!(records.find(db, partition, id()?).await?)),
        Action::Update => {
            (StatusCode::OK, json!(dispatch.update(db, partition, id()?, parse(&body)?).await?))
        }
        Action::Delete => {
            return dispatch
                .delete(db, partition, id()?)
                .await
                .map(|()| StatusCode::NO_CONTENT.into_response());
        }
        Action::Secret => {
            (StatusCode::OK, json!({ "secret": dispatch.secret(db, partition, id()?).await? }))
        }
        Action::Rotate => {
            let seconds = parse::<Rotation>(&body)?.keep_old_seconds.unwrap_or(DAY_SECONDS);
            if seconds > 30 * DAY_SECONDS {
                return Err(invalid("an old secret can be kept for at most 30 days"));
            }
            let secret = rotate(dispatch, db, partition, &head, id()?, seconds).await?;
            (StatusCode::OK, json!({ "secret": secret }))
        }
        Action::Attempts => {
            let page = Query::<Page>::try_from_uri(&head.uri)
                .ok()
                .filter(|page| page.limit.is_none_or(|limit| limit <= 200));
            let page = page.ok_or_else(|| {
                invalid("`before` is an attempt's id, and `limit` is at most 200")
            })?;
            let id = records.find(db, partition, id()?).await?.id;
            let attempts = records
                .attempts(db, partition, id, Cursor::after(page.before, page.limit.unwrap_or(50)))
                .await?;
            (StatusCode::OK, json!({ "attempts": attempts }))
        }
        Action::Test => (
            StatusCode::ACCEPTED,
            json!({ "event_id": dispatch.send_test(db, partition, id()?).await? }),
        ),
        Action::Recover => {
            let since = parse::<Recovery>(&body)?.since.parse::<DateTime<Utc>>().map_err(|_| {
                invalid("`since` is a time with its zone, such as 2026-12-24T09:00:00Z")
            })?;
            (
                StatusCode::ACCEPTED,
                json!({ "events": dispatch.resend_failed(db, partition, id()?, since.into()).await? }),
            )
        }
        Action::Resend => {
            let event = id_in("onetime_event")?;
            dispatch.resend(db, partition, id()?, event).await?;
            (StatusCode::ACCEPTED, json!({ "event_id": event }))
        }
    };
    Ok((status, Json(answer)).into_response())
}

/// With an `Idempotency-Key`, a retry gets the same endpoint and secret.
async fn create(
    dispatch: &Dispatch,
    db: &Pool,
    partition: &Partition,
    head: &Parts,
    body: &Bytes,
) -> Result<Value, Error> {
    let settings = parse(body)?;
    let Some((operation, identity)) = keyed(dispatch, "onetime.endpoint.create", head, partition)?
    else {
        return Ok(json!(dispatch.create(db, partition, settings).await?));
    };
    let created =
        operation.run(db, &identity, Fingerprint::of(&parse::<Value>(body)?)?, async |tx| {
            Ok::<_, Error>(json!(dispatch.create(tx, partition, settings).await?))
        });
    Ok(created.await?.into_value())
}

/// With an `Idempotency-Key`, a retry gets the same secret.
async fn rotate(
    dispatch: &Dispatch,
    db: &Pool,
    partition: &Partition,
    head: &Parts,
    id: Uuid,
    keep_old_seconds: u64,
) -> Result<String, Error> {
    let keep_old_for = Duration::from_secs(keep_old_seconds);
    let Some((operation, identity)) = keyed(dispatch, "onetime.endpoint.rotate", head, partition)?
    else {
        return dispatch.rotate_secret(db, partition, id, keep_old_for).await;
    };
    let rotated =
        operation.run(db, &identity, Fingerprint::of(&(id, keep_old_seconds))?, async |tx| {
            dispatch.rotate_secret(tx, partition, id, keep_old_for).await
        });
    Ok(rotated.await?.into_value())
}

/// The operation that replays a secret to a retry, and the request's identity in it. `None` if the request has no key.
fn keyed<T>(
    dispatch: &Dispatch,
    name: &'static str,
    head: &Parts,
    partition: &Partition,
) -> Result<Option<(Operation<T>, Identity)>, Error> {
    let Some(key) = kit::key_in_headers(&head.headers)? else { return Ok(None) };
    let identity = Scope::new(partition.clone(), "onetime.endpoints")?.key(key)?;
    let operation = Operation::new(name).schema(dispatch.records().schema.clone());
    // A customer's own key may be too weak to seal a secret.
    Ok(Some((operation.keyring(dispatch.keyring.clone()), identity)))
}

/// Another site's form cannot send this type, so it cannot act with a customer's cookie.
fn require_json(head: &Parts) -> Result<(), Error> {
    let media_type =
        head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    let is_json = media_type
        .is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json"));
    (is_json || head.method != Method::POST)
        .then_some(())
        .ok_or_else(|| invalid("the Content-Type must be application/json"))
}

/// An empty body sets nothing.
fn parse<T: DeserializeOwned>(body: &Bytes) -> Result<T, Error> {
    Ok(Json::from_bytes(if body.trim_ascii().is_empty() { b"{}" } else { body })?.0)
}

fn invalid(detail: &'static str) -> Error {
    Error::new(ErrorKind::InvalidRequest, detail)
}
