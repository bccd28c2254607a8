//! A stateful stand-in for Stripe's PaymentIntents, as its documentation describes them.
//!
//! The payment method decides the result: `pm_declined`, `pm_processing`, `pm_missing`, or any
//! other for success.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard},
    time::{SystemTime, UNIX_EPOCH},
};

use axum::{
    Form, Json, Router,
    extract::{Path, Query, State},
    routing::{get, post},
};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

pub const API_KEY: &str = "sk_test_standin";

type Answer = (StatusCode, Json<Value>);
type Parameters = BTreeMap<String, String>;

/// What goes wrong with one call to create an intent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    DropBeforeCharging,
    DropAfterCharging,
    HangAfterCharging,
    /// Answers with this status, type and code, without charging.
    Refuse(u16, &'static str, &'static str),
}

#[derive(Default)]
pub struct Account {
    pub faults: VecDeque<Fault>,
    pub intents: Vec<Value>,
    /// The first parameters and answer under each idempotency key.
    pub keys: HashMap<String, (Parameters, Answer)>,
    /// The idempotency key of each call to create.
    pub calls: Vec<String>,
    pub reads_fail: bool,
    pub search_lags: bool,
}

#[derive(Clone)]
pub struct StripeStandIn {
    pub url: String,
    account: Shared,
}

type Shared = Arc<Mutex<Account>>;

impl StripeStandIn {
    pub async fn start() -> Self {
        let account = Shared::default();
        let router = Router::new()
            .route("/v1/payment_intents", post(create).get(list))
            .route("/v1/payment_intents/search", get(search))
            .route("/v1/payment_intents/{id}", get(retrieve));
        Self { url: crate::serve(router.with_state(Arc::clone(&account))).await, account }
    }

    pub fn gateway(&self) -> onetime_payment::Stripe {
        onetime_payment::Stripe::new(API_KEY).unwrap().base_url(&self.url).unwrap()
    }

    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap()
    }

    /// How many times money was taken.
    pub fn captures(&self) -> usize {
        self.account().intents.iter().filter(|intent| intent["status"] == "succeeded").count()
    }
}

fn error(status: u16, kind: &str, code: &str) -> Answer {
    (status.try_into().unwrap(), Json(json!({ "error": { "type": kind, "code": code } })))
}

fn ok(body: Value) -> Answer {
    (StatusCode::OK, Json(body))
}

/// Unwinding ends the connection's task, which closes the socket without an answer.
fn drop_connection() -> ! {
    std::panic::resume_unwind(Box::new(()))
}

async fn create(
    State(account): State<Shared>,
    headers: HeaderMap,
    Form(form): Form<Parameters>,
) -> Answer {
    if headers["authorization"] != format!("Bearer {API_KEY}") {
        return error(401, "invalid_request_error", "api_key_invalid");
    }
    let key = headers["idempotency-key"].to_str().unwrap().to_owned();
    account.lock().unwrap().calls.push(key.clone());
    let fault = account.lock().unwrap().faults.pop_front();
    match fault {
        Some(Fault::DropBeforeCharging) => drop_connection(),
        Some(Fault::Refuse(status, kind, code)) => return error(status, kind, code),
        _ => {}
    }
    let answer = account.lock().unwrap().create(key, form);
    match fault {
        Some(Fault::DropAfterCharging) => drop_connection(),
        Some(Fault::HangAfterCharging) => std::future::pending().await,
        _ => answer,
    }
}

impl Account {
    fn create(&mut self, key: String, form: Parameters) -> Answer {
        match self.keys.get(&key) {
            Some((first, answer)) if *first == form => return answer.clone(),
            Some(_) => return error(400, "idempotency_error", ""),
            None => assert_eq!(form["confirm"], "true"),
        }
        let declined = json!({ "type": "card_error", "code": "card_declined", "decline_code": "insufficient_funds" });
        let (status, fault) = match form.get("payment_method").map(String::as_str) {
            None | Some("pm_missing") => {
                return error(400, "invalid_request_error", "resource_missing");
            }
            Some("pm_declined") => ("requires_payment_method", declined),
            Some("pm_processing") => ("processing", Value::Null),
            Some(_) => ("succeeded", Value::Null),
        };
        let intent = json!({
            "id": format!("pi_{}", self.intents.len()),
            "amount": form["amount"].parse::<i64>().unwrap(),
            "created": SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs(),
            "customer": form.get("customer"),
            "description": form.get("description"),
            "last_payment_error": fault,
            "metadata": { "onetime_claim_id": form["metadata[onetime_claim_id]"] },
            "status": status,
        });
        self.intents.push(intent.clone());
        let answer = if fault.is_null() {
            ok(intent)
        } else {
            (StatusCode::PAYMENT_REQUIRED, Json(json!({ "error": fault })))
        };
        self.keys.insert(key, (form, answer.clone()));
        answer
    }

    fn read(&self, answer: impl FnOnce(&[Value]) -> Answer) -> Answer {
        if self.reads_fail { error(500, "api_error", "") } else { answer(&self.intents) }
    }
}

async fn list(State(account): State<Shared>, Query(query): Query<Parameters>) -> Answer {
    let (since, limit): (u64, usize) =
        (query["created[gte]"].parse().unwrap(), query["limit"].parse().unwrap());
    account.lock().unwrap().read(|intents| {
        let end = query.get("starting_after").map_or(intents.len(), |id| {
            intents.iter().position(|intent| intent["id"] == **id).unwrap()
        });
        let mut newest_first = (intents[..end].iter().rev())
            .filter(|intent| intent["created"].as_u64() >= Some(since))
            .filter(|intent| {
                query.get("customer").is_none_or(|customer| intent["customer"] == **customer)
            });
        let page: Vec<_> = newest_first.by_ref().take(limit).collect();
        ok(json!({ "data": page, "has_more": newest_first.next().is_some() }))
    })
}

async fn search(State(account): State<Shared>, Query(query): Query<Parameters>) -> Answer {
    let wanted = query["query"]
        .strip_prefix("metadata['onetime_claim_id']:'")
        .unwrap()
        .trim_end_matches('\'');
    let account = account.lock().unwrap();
    account.read(|intents| {
        let hits = intents.iter().filter(|intent| {
            !account.search_lags && intent["metadata"]["onetime_claim_id"] == wanted
        });
        ok(json!({ "data": hits.collect::<Vec<_>>(), "has_more": false }))
    })
}

async fn retrieve(State(account): State<Shared>, Path(id): Path<String>) -> Answer {
    account.lock().unwrap().read(|intents| match intents.iter().find(|intent| intent["id"] == id) {
        Some(intent) => ok(intent.clone()),
        None => error(404, "invalid_request_error", "resource_missing"),
    })
}
