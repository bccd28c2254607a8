//! Every change goes through here: it is allowed, confirmed, recorded, and carried out once.

use std::time::Duration;

use axum::response::{IntoResponse, Redirect, Response};
use onetime::{
    Error, Fingerprint, Operation, Partition, Scope,
    kit::{self, Sql},
};
use uuid::Uuid;

use super::{
    action::{Action, Words},
    problems::forbidden,
    rows,
    targets::Targets,
    view::{Block, Button, Card, Inline, Notice, render},
    visit::Visit,
};
use crate::{
    Admin,
    actions::{OPERATION, as_name},
    words::{count, number},
};

/// How long a repeat waits for the first to say what it did.
const PATIENCE: Duration = Duration::from_secs(5);
const ROWS_SHOWN: usize = 10;

pub(super) async fn act(visit: &Visit) -> Result<Response, Error> {
    let action: Action = visit.fields.required("action")?.parse()?;
    if let Some(refusal) = action.refusal(visit) {
        return forbidden(visit, refusal);
    }
    let (page, query) = visit.way_back()?;
    let targets = Targets::find(visit, action).await;
    if !action.words().warning.is_empty() && visit.fields.text("confirmed")?.is_none() {
        return confirm(visit, action, targets?, visit.address(page, query));
    }
    let (admin, who) = (visit.admin.clone(), visit.visitor.name.clone());
    // A page has one token for all its buttons, so the whole form is the key. A form with no token is never a repeat.
    let form = visit
        .fields
        .clone()
        .with("token", visit.fields.id("token")?.unwrap_or(visit.token))
        .encoded();
    let identity = Scope::new(Partition::GLOBAL, format!("console:{}", as_name(&who)))?
        .key(hex::encode(kit::framed_hash([form])))?;
    let targets = targets.map(|targets| (targets.touched(visit), targets));
    // A visitor who hangs up must not leave a change half recorded.
    let id = visit.db().run_to_end(async move {
        let (once, mut fresh) =
            (Operation::<()>::new(OPERATION).schema(admin.schema.clone()).wait(PATIENCE), None);
        let begun = once.run(&admin.db, &identity, Fingerprint::bytes(""), async |tx| {
            // A repeat does not come here, so it may well find its targets gone.
            let (touched, targets) = targets?;
            fresh = Some(targets);
            admin
                .insert_action(
                    tx,
                    tx.claim_id().unwrap_or_default(),
                    (&who, action.words().verb, "begun"),
                    &touched,
                )
                .await
        });
        let id = begun.await?.claim_id();
        match fresh {
            Some(targets) => carry_out(&admin, id, &who, action, targets).await?,
            None => wait_for_report(&admin, id).await?,
        }
        Ok::<_, Error>(id)
    });
    Ok(Redirect::to(&visit.address(page, query.with("done", id.await?))).into_response())
}

async fn carry_out(
    admin: &Admin,
    id: Uuid,
    who: &str,
    action: Action,
    targets: Targets,
) -> Result<(), Error> {
    let (changed, Words { done, noun, .. }) = (targets.change(admin, action).await, action.words());
    let (rows, error) = (changed.as_ref().ok(), changed.as_ref().err().map(Error::code));
    let ids = Vec::from_iter(targets.items.iter().map(|item| item.id));
    tracing::warn!(target: "onetime::console", ?who, ?action, rows, error, ?ids, "an operator acted");
    let (outcome, report) = match changed {
        Ok(0) => ("no change", "Nothing was changed, because this no longer applies.".into()),
        Ok(changed) if targets.left_out > 0 => (
            "done",
            format!(
                "{}. It no longer applied to {} more.",
                done.replace('#', &count(changed, noun)),
                targets.left_out
            ),
        ),
        Ok(changed) => ("done", format!("{}.", done.replace('#', &count(changed, noun)))),
        Err(error) => (
            "failed",
            format!("That did not work: {}.", error.public_message().trim_end_matches('.')),
        ),
    };
    let update = Sql::new(
        &admin.schema,
        "UPDATE {onetime_actions} SET outcome = ?, report = ? WHERE action_id = ?",
    );
    update.bind(outcome).bind(report).bind(id).execute(&admin.db).await.map(drop)
}

async fn wait_for_report(admin: &Admin, id: Uuid) -> Result<(), Error> {
    let reported = async {
        for pause in kit::pauses_for_a_rival() {
            let begun = Sql::new(
                &admin.schema,
                "SELECT 1 FROM {onetime_actions} WHERE action_id = ? AND outcome = 'begun' LIMIT 1",
            );
            if begun.bind(id).row(&admin.db).await?.is_none() {
                break;
            }
            tokio::time::sleep(pause).await;
        }
        Ok(())
    };
    tokio::time::timeout(PATIENCE, reported).await.unwrap_or(Ok(()))
}

/// What the visitor's own action did, from its record. An address can name an action, but cannot say what it did.
pub(super) async fn notice(visit: &Visit) -> Result<Option<(&'static str, String)>, Error> {
    let Ok(Some(id)) = visit.fields.id("done") else { return Ok(None) };
    let select = Sql::new(
        &visit.admin.schema,
        "SELECT outcome, report FROM {onetime_actions} WHERE action_id = ? AND who = ?",
    );
    let select = select.bind(id).bind(as_name(&visit.visitor.name)).within(visit.own());
    let Some(row) = select.first("id", 1).row(visit.db()).await? else { return Ok(None) };
    let tone = match &*row.try_get::<String>("", "outcome")? {
        "done" => "good",
        "failed" => "bad",
        _ => "busy",
    };
    let report: Option<String> = row.try_get("", "report")?;
    Ok(Some((
        tone,
        report.unwrap_or_else(|| {
            "This has begun, and has not said yet what it did. Reload to see.".into()
        }),
    )))
}

fn confirm(
    visit: &Visit,
    action: Action,
    targets: Targets,
    cancel: String,
) -> Result<Response, Error> {
    let Words { verb, asked, noun, warning, .. } = action.words();
    if targets.count == 0 && !targets.has_more {
        let why = if targets.left_out > 0 {
            format!("This does not apply to what you selected. {warning}")
        } else {
            "Nothing is selected, or nothing is left to do.".into()
        };
        return render(
            visit,
            "Nothing to do",
            vec![
                Block::text(&why),
                Block::Text(vec![Inline::Link { href: cancel, text: "Go back".into() }]),
            ],
        );
    }
    let question = asked.replace(
        '#',
        &format!(
            "{}{}",
            if targets.has_more { "at least " } else { "" },
            count(targets.count, noun)
        ),
    );
    let mut blocks = vec![Block::Notice(Notice::new("busy", warning, ""))];
    if targets.left_out > 0 {
        blocks.push(Block::text(&format!(
            "This does not apply to {} of your selection, which will be left alone.",
            targets.left_out
        )));
    }
    if !targets.items.is_empty() {
        blocks.push(rows::without_buttons(
            visit,
            &targets.items[..targets.items.len().min(ROWS_SHOWN)],
        ));
        blocks.extend(
            (targets.items.len() > ROWS_SHOWN)
                .then(|| Block::text(&format!("These are the first {ROWS_SHOWN}."))),
        );
    }
    if !targets.tally.is_empty() {
        blocks.push(Block::text(&format!("Of the customer {}:", visit.fields.shown("name"))));
        let facts = targets
            .tally
            .iter()
            .map(|&(table, rows)| (in_words(table), vec![Inline::text(number(rows))]));
        blocks.push(Block::Facts(Card { facts: facts.collect(), ..Card::default() }));
    }
    let fields = targets.fields.into_iter().chain([("confirmed", "yes".into())]).collect();
    let button = Button {
        action: verb,
        label: question.clone(),
        about: String::new(),
        class: "primary",
        fields,
        input: None,
    };
    blocks.push(Block::Confirm { button, cancel });
    render(visit, &format!("{question}?"), blocks)
}

fn in_words(table: &'static str) -> &'static str {
    match table {
        "onetime_claims.response" => "Stored answers",
        "onetime_payments.details" => "Details of payments",
        "onetime_outbox" => "Messages",
        "onetime_outbox_bodies" => "Bodies of events, and results of jobs",
        "onetime_endpoint_attempts" => "Attempts at endpoints",
        "onetime_links" => "Links",
        "onetime_flows" => "Finished flows",
        own => own,
    }
}
