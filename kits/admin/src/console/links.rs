use askama::Template;
use axum::response::Response;
use onetime::Error;
use onetime_redemption::{Filter, LinkRecord};
use uuid::Uuid;

use super::{
    show,
    story::find_link,
    visit::{MENU, PAGE_ROWS, Visit, has_more, render},
};

#[derive(Template)]
#[template(path = "links.html")]
struct Links<'a> {
    visit: &'a Visit,
    links: Vec<LinkRecord>,
    next: Option<Uuid>,
}

pub(super) async fn page(visit: &Visit) -> Result<Response, Error> {
    let mut links = Vec::new();
    if let Some(subject) = visit.fields.text("subject")? {
        let mut filter =
            visit.partition()?.iter().fold(Filter::all().subject(subject), Filter::partition);
        if let Some(last) = visit.fields.id("from")? {
            filter = find_link(visit, last).await?.iter().fold(filter, Filter::older_than);
        }
        links = visit.admin.links().list(visit.db(), &filter, PAGE_ROWS + 1).await?;
    }
    let next = has_more(&mut links).then(|| links.last().map(|last| last.id)).flatten();
    render(&Links { visit, links, next })
}
