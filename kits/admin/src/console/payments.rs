use askama::Template;
use axum::response::Response;
use onetime::{
    Error,
    claims::{Claim, Contradiction, State},
};
use uuid::Uuid;

use super::{
    show,
    visit::{MENU, PAGE_ROWS, Visit, has_more, render},
};

#[derive(Template)]
#[template(path = "payments.html")]
struct Payments<'a> {
    visit: &'a Visit,
    contradictions: Vec<Contradiction>,
    has_more_contradictions: bool,
    claims: Vec<Claim>,
    next: Option<Uuid>,
}

/// What an operator can do about a claim.
pub(super) struct Advice {
    pub text: &'static str,
    pub can_release: bool,
}

pub(super) async fn page(visit: &Visit) -> Result<Response, Error> {
    let (records, db, partition) = (visit.admin.claims(), visit.db(), visit.partition()?);
    let mut contradictions =
        records.contradictions_from(db, partition.as_ref(), Uuid::nil(), PAGE_ROWS + 1).await?;
    let has_more_contradictions = has_more(&mut contradictions);
    let after = visit.fields.id("from")?.unwrap_or_default();
    let mut claims =
        records.unfinished_external(db, partition.as_ref(), after, PAGE_ROWS + 1).await?;
    let next = has_more(&mut claims).then(|| claims.last().map(|last| last.id)).flatten();
    render(&Payments { visit, contradictions, has_more_contradictions, claims, next })
}

pub(super) fn advice(claim: &Claim) -> Advice {
    let (text, can_release) = match claim.state {
        State::Completed => (
            "It ran once, and was answered. The stored result says how: it may be a refusal, such as a decline.",
            false,
        ),
        State::Leased => {
            ("A call to the gateway may be on its way. Look again in a minute.", false)
        }
        State::Unsettled if claim.peer_has_settled => (
            "The gateway has settled it, but your application fails to store the result. Mend the error in the sweep’s log, and it finishes.",
            false,
        ),
        State::Unsettled if claim.reference.is_some() => (
            "The gateway has it, and waits for the customer or a bank. A webhook or the sweep will finish it. Look its reference up there.",
            false,
        ),
        State::Unsettled => (
            "The gateway’s answer never came. The sweep asks again by itself. Release it only if the gateway has nothing under this id.",
            true,
        ),
        _ => (
            "The application committed after the call had failed. Check what it wrote, then release it.",
            true,
        ),
    };
    Advice { text, can_release }
}
