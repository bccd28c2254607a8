use askama::Template;
use axum::response::Response;
use onetime::Error;
use onetime_outbox::{State, Status};

use super::{
    show,
    visit::{MENU, PAGE_ROWS, Visit, render},
    walk::{Found, Wanted},
};

const STATES: [State; 5] =
    [State::Pending, State::Waiting, State::Dead, State::Delivered, State::Discarded];

#[derive(Template)]
#[template(path = "messages.html")]
struct Messages<'a> {
    visit: &'a Visit,
    /// Empty for every state.
    state: &'a str,
    messages: Vec<Status>,
    next: Option<String>,
}

pub(super) async fn page(visit: &Visit) -> Result<Response, Error> {
    let (fields, partition) = (&visit.fields, visit.partition()?);
    let state = fields.text("state")?.map(str::parse).transpose()?;
    let wanted = Wanted {
        state,
        topic: fields.text("topic")?,
        partition: partition.as_ref(),
        from: fields.text("from")?,
    };
    let Found { messages, next } = wanted.read(&visit.admin, PAGE_ROWS).await?;
    render(&Messages { visit, state: state.map_or("", State::as_str), messages, next })
}
