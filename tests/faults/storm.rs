//! Runs clients and faults side by side, lets things settle, and gathers the evidence.

use std::{
    cell::Cell, collections::BTreeMap, env::var, path::Path, sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use futures_util::future::join_all;
use http::StatusCode;
use onetime_tests::{Engine, TestDb, citus, effect, proxy::Proxy, stripe, until};
use sea_orm::{ConnectionTrait, EntityTrait};

use crate::{checker::Evidence, clients::Clients, cluster::Peers};

const APPS: usize = 3;
const CLIENTS: usize = 24;

pub struct Plan<'a> {
    pub requests: u64,
    pub faults: u64,
    pub quirk: &'static str,
    /// The folder of a server that may be crashed.
    pub crashable: Option<&'a Path>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Kill,
    CutConnections,
    LoseCommitAnswer,
    CrashServer,
    CrashWorker,
    MoveSchema,
}

impl Plan<'_> {
    /// This size in the long form, and a small one otherwise.
    pub fn sized(requests: u64, faults: u64) -> Self {
        let is_long = var("ONETIME_FAULTS").is_ok_and(|form| form == "long");
        let (requests, faults) = if is_long { (requests, faults) } else { (2000, 12) };
        Self { requests, faults, quirk: "cancels", crashable: None }
    }

    /// Returns the violations.
    pub async fn run(&self, t: &TestDb) -> Vec<String> {
        let seed = var("ONETIME_FAULT_SEED").map_or(1, |seed| seed.parse().unwrap());
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut kinds, mut proxy) = (vec![Fault::Kill], None);
        if t.engine == Engine::Sqlite {
            t.db.execute_unprepared("PRAGMA journal_mode = WAL").await.unwrap();
        } else {
            kinds.extend([Fault::CutConnections, Fault::LoseCommitAnswer]);
            proxy = Some(Proxy::start(&t.url).await);
        }
        match (self.crashable, t.engine) {
            (Some(_), Engine::Citus) => kinds.extend([Fault::CrashWorker, Fault::MoveSchema]),
            (Some(_), _) => kinds.push(Fault::CrashServer),
            (None, _) => {}
        }
        let mut faults: Vec<_> = kinds.into_iter().cycle().take(self.faults as usize).collect();
        random.shuffle(&mut faults);

        let peers = Peers::start(proxy.as_ref().map_or(&t.url, |proxy| &proxy.url)).await;
        let mut apps = join_all((0..APPS).map(|_| peers.spawn(self.quirk, random.u64(..)))).await;
        let clients = Clients::new(apps.iter().map(|app| app.url.clone()).collect());
        let (is_over, mut inflicted) = (Cell::new(false), BTreeMap::new());
        let sent = async |count| {
            while clients.sent.load(Relaxed) < count {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };

        let client = async |mut random: fastrand::Rng| {
            while !is_over.get() {
                clients.job(&mut random).await;
            }
        };
        let traffic = join_all((0..CLIENTS).map(|_| client(random.fork())));
        let havoc = async {
            for (number, fault) in (1..).zip(faults) {
                sent(self.requests * number / (self.faults + 1)).await;
                let dropped = [stripe::Fault::DropBeforeCharging, stripe::Fault::DropAfterCharging];
                peers.stripe.account().faults.extend(random.choice(dropped));
                peers.receiver.answer(StatusCode::SERVICE_UNAVAILABLE);
                match fault {
                    Fault::Kill => {
                        let victim = random.usize(..APPS);
                        apps[victim].process.kill().await;
                        apps[victim] = peers.spawn(self.quirk, random.u64(..)).await;
                        clients.app_urls.write().unwrap()[victim] = apps[victim].url.clone();
                    }
                    Fault::CutConnections => proxy.as_ref().unwrap().cut_connections(),
                    Fault::LoseCommitAnswer => lose_commit_answer(proxy.as_ref().unwrap()).await,
                    Fault::CrashServer => crash(self.crashable.unwrap()).await,
                    Fault::CrashWorker => {
                        crash(
                            &self.crashable.unwrap().join(citus::home_worker(t).await.to_string()),
                        )
                        .await
                    }
                    Fault::MoveSchema => citus::move_home(t).await,
                }
                *inflicted.entry(fault).or_insert(0) += 1;
            }
            sent(self.requests).await;
            is_over.set(true);
        };
        tokio::join!(traffic, havoc);

        until("the sweep and the relays have caught up", async || {
            t.count("onetime_claims WHERE completed_at IS NULL").await == 0
                && t.count("onetime_outbox WHERE finished_at IS NULL").await == 0
        })
        .await;
        let (evidence, tally) = (gather(t, &peers, &clients).await, clients.tally.lock().unwrap());
        println!(
            "{:?}, seed {seed}: {} requests, {} effects, {} deliveries, {} card charges\n  {inflicted:?}\n  {tally:?}",
            t.engine,
            clients.sent.load(Relaxed),
            evidence.effects.len(),
            evidence.deliveries.len(),
            evidence.card_charges.len(),
        );
        // Without these, the run proved nothing.
        assert!(self.faults == 0 || peers.receiver.requests().len() > evidence.deliveries.len());
        assert!(tally.contains_key("nonce_already_used") && !evidence.card_charges.is_empty());
        assert!(
            self.faults == 0 || tally.contains_key("cancelled") && tally.contains_key("no answer")
        );
        evidence.violations()
    }
}

async fn lose_commit_answer(proxy: &Proxy) {
    let before = proxy.lost_commit_answers();
    proxy.lose_next_commit_answer();
    until("a commit's answer is lost", async || proxy.lost_commit_answers() > before).await;
}

async fn crash(server: &Path) {
    let mut command = tokio::process::Command::new(crate::SERVER_SCRIPT);
    assert!(command.arg("crash").arg(server).status().await.unwrap().success());
}

async fn gather(t: &TestDb, peers: &Peers, clients: &Clients) -> Evidence {
    let effects = effect::Entity::find().all(&t.db).await.unwrap();
    let text = |bytes: &[u8]| str::from_utf8(bytes).unwrap().to_owned();
    let deliveries = peers.receiver.accepted().into_iter();
    let account = peers.stripe.account();
    Evidence {
        effects: effects.into_iter().map(|row| (row.name, row.id)).collect(),
        answers: clients.answers.lock().unwrap().clone(),
        deliveries: deliveries
            .map(|request| (text(request.body()), text(request.headers()["webhook-id"].as_bytes())))
            .collect(),
        card_charges: account
            .intents
            .iter()
            .map(|intent| intent["customer"].as_str().unwrap().into())
            .collect(),
    }
}
