//! Receives the outbox's HTTP deliveries.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    extract::Request,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http::StatusCode;

pub const SECRET: &str = "whsec_bm90IGEgcmVhbCBzZWNyZXQsIG9ubHkgYSB0ZXN0J3M=";

#[derive(Clone)]
pub struct Receiver {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// `None` is no answer at all.
    answers: VecDeque<Option<Response>>,
    requests: Vec<(Request<Bytes>, StatusCode)>,
}

impl State {
    fn take(&mut self, request: Request<Bytes>) -> Option<Response> {
        let answer = self.answers.pop_front().unwrap_or_else(|| Some(Response::default()));
        let status = answer.as_ref().map_or(StatusCode::REQUEST_TIMEOUT, Response::status);
        self.requests.push((request, status));
        answer
    }
}

impl Receiver {
    pub async fn start() -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = Arc::clone(&state);
        let record = move |parts, body: Bytes| async move {
            // Copied, because the originals pin the connection's whole read buffer.
            let mut request = Request::from_parts(parts, Bytes::copy_from_slice(&body));
            request
                .headers_mut()
                .values_mut()
                .for_each(|value| *value = value.as_bytes().try_into().unwrap());
            *request.uri_mut() = request.uri().to_string().parse().unwrap();
            request.extensions_mut().clear();
            let answer = shared.lock().unwrap().take(request);
            match answer {
                Some(answer) => answer,
                None => std::future::pending().await,
            }
        };
        Self { url: crate::serve(Router::new().fallback(record)).await, state }
    }

    /// Queues the answer to a coming request, in place of a 200.
    pub fn answer(&self, response: impl IntoResponse) {
        self.state.lock().unwrap().answers.push_back(Some(response.into_response()));
    }

    /// A coming request gets no answer.
    pub fn hang(&self) {
        self.state.lock().unwrap().answers.push_back(None);
    }

    /// Every request, whatever it was answered with.
    pub fn requests(&self) -> Vec<Request<Bytes>> {
        self.answered(|_| true)
    }

    /// The requests that were answered with a success. Only these count as delivered.
    pub fn accepted(&self) -> Vec<Request<Bytes>> {
        self.answered(|status| status.is_success())
    }

    fn answered(&self, with: impl Fn(StatusCode) -> bool) -> Vec<Request<Bytes>> {
        let state = self.state.lock().unwrap();
        let matching = state.requests.iter().filter(|(_, status)| with(*status));
        matching.map(|(request, _)| request.clone()).collect()
    }
}

#[tokio::test]
async fn a_refused_request_is_not_accepted() {
    let receiver = Receiver::start().await;
    receiver.answer(StatusCode::SERVICE_UNAVAILABLE);
    for body in ["refused", "accepted"] {
        crate::client().post(&receiver.url).body(body).send().await.unwrap();
    }
    let [accepted] = receiver.accepted().try_into().unwrap();
    assert_eq!((receiver.requests().len(), &accepted.body()[..]), (2, &b"accepted"[..]));
}
