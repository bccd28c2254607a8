use askama::Template;
use axum::response::Response;
use onetime::{Error, ErrorKind, Partition};
use onetime_dispatch::{Attempt, EndpointRecord};
use uuid::Uuid;

use super::{
    show,
    visit::{MENU, PAGE_ROWS, Visit, has_more, render},
};

#[derive(Template)]
#[template(path = "endpoints.html")]
struct Endpoints<'a> {
    visit: &'a Visit,
    endpoints: Vec<EndpointRecord>,
    next: Option<Uuid>,
}

#[derive(Template)]
#[template(path = "endpoint.html")]
struct OneEndpoint<'a> {
    visit: &'a Visit,
    endpoint: EndpointRecord,
    attempts: Vec<Attempt>,
    next: Option<Uuid>,
}

pub(super) async fn page(visit: &Visit) -> Result<Response, Error> {
    let (records, from) = (visit.admin.endpoints(), visit.fields.id("from")?);
    if let Some(id) = visit.fields.id("id")? {
        let endpoint = find(visit, id).await?;
        let endpoint = endpoint
            .ok_or_else(|| Error::new(ErrorKind::NotFound, "There is no such endpoint."))?;
        let partition = Partition::new(&endpoint.partition)?;
        let mut attempts =
            records.attempts(visit.db(), &partition, id, from, PAGE_ROWS + 1).await?;
        let next = has_more(&mut attempts).then(|| attempts.last().map(|last| last.id)).flatten();
        return render(&OneEndpoint { visit, endpoint, attempts, next });
    }
    let from = from.unwrap_or_default();
    let mut endpoints = match visit.partition()? {
        Some(partition) => records.list(visit.db(), &partition).await?,
        None => records.list_all(visit.db(), from, PAGE_ROWS + 1).await?,
    };
    endpoints.retain(|endpoint| endpoint.id >= from);
    let next = endpoints.get(PAGE_ROWS as usize).map(|first| first.id);
    endpoints.truncate(PAGE_ROWS as usize);
    render(&Endpoints { visit, endpoints, next })
}

pub(super) async fn find(visit: &Visit, id: Uuid) -> Result<Option<EndpointRecord>, Error> {
    let next = visit.admin.endpoints().list_all(visit.db(), id, 1).await?.pop();
    Ok(next.filter(|endpoint| endpoint.id == id && visit.visitor.may_see(&endpoint.partition)))
}
