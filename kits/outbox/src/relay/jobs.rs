//! The relay's work in the database. Each job is a task of its own, and ends by the core's
//! deadline, so one that waits on a silent connection holds up no other.

use std::{collections::HashMap, sync::Arc};

use onetime::Error;
use uuid::Uuid;

use super::{
    plan::Plan,
    record::{self, Recorded, Report},
};
use crate::{
    schedule::{Look, Page, Ticket},
    store::{
        leases::{self, Taken, Terms},
        lines::Advanced,
        looks::{self, Wanted},
        topics,
    },
};

pub(super) enum Answer {
    /// The paused topics.
    Polled(Result<Vec<String>, Error>),
    Looked(Vec<(usize, Look)>, Result<Vec<Page>, Error>),
    TookNewcomer(Result<Option<Taken>, Error>),
    Leased(Result<HashMap<Uuid, Taken>, Error>),
    Recorded(Vec<Report>, Result<Recorded, Error>),
    Advanced(Result<Advanced, Error>),
}

pub(super) async fn poll(plan: Arc<Plan>, is_first: bool) -> Answer {
    let (pool, table) = (&plan.pool, &plan.outbox.table);
    let polled = async {
        for (topic, name) in plan.subscribers.iter().filter(|_| is_first) {
            topics::subscribe(pool, &table.schema, topic, name).await?;
        }
        table.measure(pool).await?;
        topics::paused(pool, &table.schema).await
    };
    Answer::Polled(polled.await)
}

pub(super) async fn look(plan: Arc<Plan>, looks: Vec<(usize, Look)>) -> Answer {
    let wanted = Vec::from_iter(looks.iter().map(|(topic, look)| {
        let route = &plan.routes[*topic];
        Wanted { topic: &route.topic, max_attempts: route.retries.max_attempts, look }
    }));
    let pages = looks::read(&plan.pool, &plan.outbox.table, &wanted).await;
    Answer::Looked(looks, pages)
}

pub(super) async fn take_newcomer(plan: Arc<Plan>, topics: Vec<usize>, lease_id: Uuid) -> Answer {
    let routes = || topics.iter().map(|&topic| &plan.routes[topic]);
    let duration = routes().map(|route| route.lease_duration()).max().unwrap_or_default();
    // Topics whose leases are shorter wait for the look.
    let names = routes().filter(|route| route.lease_duration() == duration);
    let names = Vec::from_iter(names.map(|route| route.topic.as_str()));
    let terms = Terms { lease_id, duration };
    Answer::TookNewcomer(leases::newcomer(&plan.pool, &plan.outbox.table, &names, terms).await)
}

pub(super) fn lease(
    plan: Arc<Plan>,
    tickets: &[Ticket],
    lease_id: Uuid,
) -> impl Future<Output = Answer> + use<> {
    let mut by_duration: HashMap<_, Vec<Uuid>> = HashMap::new();
    for Ticket { topic, message, .. } in tickets {
        by_duration.entry(plan.routes[*topic].lease_duration()).or_default().push(message.id);
    }
    let leased = async move {
        let mut leased = HashMap::new();
        for (duration, ids) in by_duration {
            let terms = Terms { lease_id, duration };
            let taken = leases::by_id(&plan.pool, &plan.outbox.table, ids, terms).await?;
            leased.extend(taken.into_iter().map(|taken| (taken.lease.message_id, taken)));
        }
        Ok(leased)
    };
    async { Answer::Leased(leased.await) }
}

pub(super) async fn record(plan: Arc<Plan>, reports: Vec<Report>) -> Answer {
    let recorded = record::record(&plan, &reports).await;
    Answer::Recorded(reports, recorded)
}

pub(super) async fn advance_lines(plan: Arc<Plan>) -> Answer {
    Answer::Advanced(plan.outbox.advance_lines(&plan.pool).await)
}
