//! The parts of Stripe's answers that decide a charge.

use onetime::external::Reply;
use serde::Deserialize;
use uuid::Uuid;

use crate::Settlement;

#[derive(Deserialize)]
pub(super) struct Intent {
    pub id: String,
    status: String,
    last_payment_error: Option<Fault>,
    metadata: Option<Metadata>,
}

#[derive(Deserialize)]
struct Metadata {
    onetime_claim_id: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Fault {
    r#type: Option<String>,
    code: Option<String>,
    decline_code: Option<String>,
    param: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Refused {
    pub error: Fault,
}

#[derive(Deserialize)]
pub(super) struct List {
    pub data: Vec<Intent>,
    pub has_more: bool,
}

#[derive(Deserialize)]
pub(super) struct Event {
    pub r#type: String,
    pub account: Option<String>,
    pub data: EventData,
}

#[derive(Deserialize)]
pub(super) struct EventData {
    pub object: Intent,
}

impl Intent {
    pub(super) fn claim_id(&self) -> Option<Uuid> {
        self.metadata.as_ref()?.onetime_claim_id.as_ref()?.parse().ok()
    }

    pub(super) fn reply(self) -> Reply<Settlement> {
        match (&*self.status, self.last_payment_error) {
            ("succeeded", _) => Reply::Settled(Settlement::Captured(self.id)),
            ("canceled", _) => Reply::Settled(Settlement::Declined(self.status)),
            // We never confirm an intent a second time, so its failure is final.
            ("requires_payment_method", Some(fault)) => Reply::Settled(fault.declined()),
            // Without an error, the call that created it may still be confirming it.
            _ => Reply::Pending(self.id),
        }
    }
}

impl Fault {
    /// `None` unless it proves that nothing was charged, and that a retry would fare no better.
    pub(super) fn into_decline(self) -> Option<Settlement> {
        let is_refusal =
            matches!(self.r#type.as_deref(), Some("card_error" | "invalid_request_error"));
        let is_passing = matches!(
            self.code.as_deref(),
            Some("rate_limit" | "lock_timeout" | "idempotency_key_in_use")
        );
        if self.r#type.as_deref() != Some("card_error") {
            // The client sees a decline, but the fault may be in our settings.
            tracing::warn!(kind = ?self.r#type, code = ?self.code, param = ?self.param, "Stripe refused a request");
        }
        (is_refusal && !is_passing).then(|| self.declined())
    }

    fn declined(self) -> Settlement {
        Settlement::Declined(
            self.decline_code.or(self.code).or(self.r#type).unwrap_or_else(|| "declined".into()),
        )
    }
}
