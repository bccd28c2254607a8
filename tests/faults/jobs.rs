//! What the clients ask for. A job's name is its kind and a number, and names its effects too.

use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use futures_util::future::join_all;

use crate::{
    checker::{Answer, Evidence},
    clients::Clients,
};

const KINDS: [&str; 13] = [
    "charge", "order", "hook", "link", "card", "nested", "batch", "proof", "inbox", "code", "hold",
    "fan", "event",
];

pub async fn run_one(clients: &Clients, random: &mut Rng) {
    let kind = KINDS[random.usize(..KINDS.len())];
    let name = &format!("{kind}-{}", clients.begun_jobs.fetch_add(1, Relaxed));
    clients.open_jobs.fetch_add(1, Relaxed);
    match kind {
        "link" => link(clients, name, random).await,
        "code" => code(clients, name, random).await,
        "batch" => batch(clients, name, random).await,
        "proof" => proofs(clients, name, random).await,
        "hold" => hold(clients, name, random).await,
        _ => clients.note(name, clients.race(&format!("{kind}/{name}"), name, random.fork()).await),
    }
    clients.open_jobs.fetch_sub(1, Relaxed);
}

pub fn assert_each_kind_ran(evidence: &Evidence) {
    let names = || evidence.effects.iter().map(|(name, _)| name).chain(&evidence.spent);
    for part in KINDS.into_iter().chain(["-captured", "-released", "-refunded"]) {
        assert!(names().any(|name| name.contains(part)), "no effect has {part} in its name");
    }
}

/// The body of a step that the job cannot go on without.
async fn prepare(clients: &Clients, verb: &str, name: &str, random: &mut Rng) -> Option<String> {
    match clients.see_through(&format!("{verb}/{name}"), name, random.fork()).await {
        Answer::Done(body) => Some(body),
        refusal => {
            clients.note(name, [refusal]);
            None
        }
    }
}

async fn link(clients: &Clients, name: &str, random: &mut Rng) {
    let Some(token) = prepare(clients, "issue", name, random).await else { return };
    clients.note(name, clients.race(&format!("link/{token}"), name, random.fork()).await);
}

/// The right code races a wrong one, and sometimes the link.
async fn code(clients: &Clients, name: &str, random: &mut Rng) {
    let Some(issued) = prepare(clients, "issue-code", name, random).await else { return };
    let (token, code) = issued.split_once(' ').unwrap();
    let [right, wrong] = [code, "0"].map(|typed| format!("code/{name}/{typed:0>12}"));
    let (link, races_the_link) = (format!("link/{token}"), random.bool());
    let [first, second, third] = [(); 3].map(|()| random.fork());
    let by_link =
        async { if races_the_link { clients.race(&link, name, third).await } else { Vec::new() } };
    let (mut answers, guessed, by_link) = tokio::join!(
        clients.race(&right, name, first),
        clients.see_through(&wrong, name, second),
        by_link
    );
    if !matches!(guessed, Answer::Refused(_)) {
        clients.note(name, [Answer::Refused("nothing, for a wrong code".into())]);
    }
    // A used code looks like a wrong one, so only the link can say whether the refusal was right.
    if answers.contains(&refused("verification_failed")) {
        let confirmed = clients.see_through(&link, name, random.fork()).await;
        answers.retain(|answer| {
            confirmed != Answer::Used || *answer != refused("verification_failed")
        });
    }
    // Guesses that were cut short stay counted.
    answers.retain(|answer| *answer != refused("rate_limited"));
    clients.note(name, answers.into_iter().chain(by_link));
}

/// Two batches that overlap, and name their keys in different orders.
async fn batch(clients: &Clients, name: &str, random: &mut Rng) {
    let send = async |items: &str, random| {
        for answer in clients.race(&format!("batch/{name}/{items}"), name, random).await {
            let Answer::Done(body) = answer else { return clients.note(name, [answer]) };
            for (item, id) in items.chars().zip(serde_json::from_str::<Vec<i64>>(&body).unwrap()) {
                clients.note(&format!("{name}-{item}"), [Answer::Done(id.to_string())]);
            }
        }
    };
    tokio::join!(send("abc", random.fork()), send("dcb", random.fork()));
}

/// Enough at once for some to share a commit.
async fn proofs(clients: &Clients, name: &str, random: &mut Rng) {
    let spend = async |name: String, random| {
        clients.note(&name, clients.race(&format!("proof/{name}"), &name, random).await);
    };
    join_all((0..8).map(|number| spend(format!("{name}-{number}"), random.fork()))).await;
}

/// A capture races a cancellation, and a refund follows the capture.
async fn hold(clients: &Clients, name: &str, random: &mut Rng) {
    let Some(id) = prepare(clients, "hold", name, random).await else { return };
    clients.note(&format!("{name}-held"), [Answer::Done(String::new())]);
    let step =
        async |verb: &str, random| clients.race(&format!("{verb}/{name}/{id}"), name, random).await;
    let (mut captures, mut cancellations) =
        tokio::join!(step("capture", random.fork()), step("cancel", random.fork()));
    let has_lost = |answers: &[Answer]| answers.contains(&refused("wrong_state"));
    // One of the two must lose. If both did, the second's refusal is noted.
    if has_lost(&captures) {
        captures.retain(|answer| *answer != refused("wrong_state"));
    } else {
        cancellations.retain(|answer| *answer != refused("wrong_state"));
    }
    if captures.iter().any(|answer| matches!(answer, Answer::Done(_))) {
        clients.note(&format!("{name}-refunded"), step("refund", random.fork()).await);
    }
    clients.note(&format!("{name}-captured"), captures);
    clients.note(&format!("{name}-released"), cancellations);
}

fn refused(code: &str) -> Answer {
    Answer::Refused(code.into())
}
