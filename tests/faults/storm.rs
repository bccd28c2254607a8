//! Runs clients and faults side by side, and lets things settle.

use std::{
    cell::Cell,
    collections::BTreeMap,
    env::var,
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use onetime::Partition;
use onetime_outbox::{Missed, Outbox, Schedule};
use onetime_tests::{Engine, TICK, TestDb, proxy::Proxy};
use sea_orm::ConnectionTrait;
use tokio::time::sleep;

use crate::{
    clients::Clients,
    cluster::Peers,
    disk::Disk,
    evidence::{gather, unfinished},
    havoc::{Fault, Havoc},
    jobs,
    server::OwnServer,
};

const CLIENTS: usize = 24;

/// After the last fault, every client has its answer and all background work is done within this
/// time. The longest wait is the 32 s lease on a customer's event, which a killed process held.
const PROGRESS_BOUND: Duration = Duration::from_secs(60);

/// Clients that send nothing for this long are stuck, so the run goes on to say so.
const STALL: Duration = PROGRESS_BOUND;

#[derive(Clone, Copy)]
pub struct Plan {
    pub requests: u64,
    pub faults: u64,
    pub quirk: &'static str,
}

impl Plan {
    pub const SHORT: Self = Self { requests: 4000, faults: 10, quirk: "cancels" };

    /// This size in the long form, and a short run otherwise.
    pub fn sized(requests: u64, faults: u64) -> Self {
        let is_long = var("ONETIME_FAULTS").is_ok_and(|form| form == "long");
        if is_long { Self { requests, faults, ..Self::SHORT } } else { Self::SHORT }
    }

    /// Returns the violations.
    pub async fn run(self, t: &TestDb, server: Option<&OwnServer>) -> Vec<String> {
        let seed = var("ONETIME_FAULT_SEED").map_or(1, |seed| seed.parse().unwrap());
        let mut random = fastrand::Rng::with_seed(seed);
        let kinds = Fault::possible(t.engine, server.is_some()).into_iter();
        let mut faults: Vec<_> = kinds.cycle().take(self.faults as usize).collect();
        random.shuffle(&mut faults);

        let (mut proxy, mut apps_disk) = (None, None);
        if t.engine == Engine::Sqlite {
            t.db.execute_unprepared("PRAGMA journal_mode = WAL").await.unwrap();
            apps_disk = Some(Disk::new());
        } else {
            proxy = Some(Proxy::start(&t.url).await);
        }
        let mut peers = Peers::start(proxy.as_ref().map_or(&t.url, |proxy| &proxy.url)).await;
        peers.environment.extend(apps_disk.iter().flat_map(Disk::environment));
        let apps = join_all((0..3).map(|_| peers.spawn(self.quirk, random.u64(..)))).await;
        peers.register_endpoints(&apps[0]).await;
        let (outbox, each_second) = (Outbox::new(), Schedule::every(Duration::from_secs(1)));
        let each_second = each_second.missed(Missed::RunAll).allow_overlap();
        outbox.set_schedule(&t.db, &Partition::GLOBAL, TICK, &each_second).await.unwrap();
        let clients = Clients::new(&apps);
        let mut havoc = Havoc {
            t,
            server,
            disk: server.map(|server| &server.disk).or(apps_disk.as_ref()),
            proxy: proxy.as_ref(),
            peers: &peers,
            clients: &clients,
            apps,
            quirk: self.quirk,
            random: random.fork(),
        };

        let ended = Cell::new(None);
        let client = async |mut random: fastrand::Rng| {
            while ended.get().is_none() {
                jobs::run_one(&clients, &peers.stripe, &mut random).await;
            }
        };
        let traffic = join_all((0..CLIENTS).map(|_| client(random.fork())));
        let mut inflicted = BTreeMap::new();
        let troubles = async {
            for (number, fault) in (1..).zip(faults) {
                if !has_sent(&clients, self.requests * number / self.faults).await {
                    break;
                }
                havoc.inflict(fault).await;
                *inflicted.entry(fault).or_insert(0) += 1;
                if number % 100 == 0 {
                    println!("{number} faults, {} requests", clients.sent.load(Relaxed));
                }
            }
            has_sent(&clients, self.requests).await;
            ended.set(Some(Instant::now()));
            sleep(PROGRESS_BOUND).await;
        };
        let settled = async {
            traffic.await;
            outbox.remove_schedule(&t.db, &Partition::GLOBAL, "tick", "").await.unwrap();
            while !unfinished(t, &clients).await.is_empty() {
                sleep(Duration::from_millis(200)).await;
            }
        };
        tokio::select! {
            () = troubles => {}
            () = settled => {}
        }
        let settled_in = ended.get().unwrap().elapsed();

        let evidence = gather(t, &peers, &clients).await;
        let (violations, tally) = (evidence.violations(), clients.tally.lock().unwrap().clone());
        println!(
            "{:?}, seed {seed}: {} requests, {} effects, {} proofs, {} deliveries, {} acts at \
             the gateway, settled in {settled_in:.1?}\n  {inflicted:?}\n  {tally:?}",
            t.engine,
            clients.sent.load(Relaxed),
            evidence.effects.len(),
            evidence.spent.len(),
            evidence.deliveries.len(),
            evidence.gateway_acts.len(),
        );
        if violations.is_empty() {
            // Without these, the run proved nothing.
            assert_eq!(inflicted.values().sum::<u64>(), self.faults);
            assert!(peers.receiver.requests().len() > evidence.deliveries.len());
            for ending in ["nonce_already_used", "wrong_state", "cancelled", "no answer"] {
                assert!(tally.contains_key(ending), "no request ended as {ending}");
            }
            for cause in inflicted.keys().filter_map(|fault| fault.cause()) {
                assert!(clients.refusals_for(cause) > 0, "no request failed with {cause}");
            }
            jobs::assert_each_kind_ran(&evidence);
        }
        violations
    }
}

/// Waits for that many requests. `false` if the clients are stuck.
async fn has_sent(clients: &Clients, count: u64) -> bool {
    let (mut sent, mut last_sent_at) = (clients.sent.load(Relaxed), Instant::now());
    while sent < count && last_sent_at.elapsed() < STALL {
        sleep(Duration::from_millis(10)).await;
        if std::mem::replace(&mut sent, clients.sent.load(Relaxed)) < sent {
            last_sent_at = Instant::now();
        }
    }
    sent >= count
}
