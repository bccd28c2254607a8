use askama::Template;
use axum::response::Response;
use onetime::Error;
use onetime_webhook::LoggedDelivery;
use uuid::Uuid;

use super::{
    show,
    visit::{MENU, PAGE_ROWS, Visit, has_more, render},
};

#[derive(Template)]
#[template(path = "webhooks.html")]
struct Received<'a> {
    visit: &'a Visit,
    deliveries: Vec<LoggedDelivery>,
    next: Option<Uuid>,
}

pub(super) async fn page(visit: &Visit) -> Result<Response, Error> {
    let (partition, before) = (visit.partition()?, visit.fields.id("from")?.unwrap_or(Uuid::max()));
    let log = visit.admin.webhooks();
    let mut deliveries =
        log.deliveries_before(visit.db(), partition.as_ref(), None, before, PAGE_ROWS + 1).await?;
    let next = has_more(&mut deliveries).then(|| deliveries.last().map(|last| last.id)).flatten();
    render(&Received { visit, deliveries, next })
}
