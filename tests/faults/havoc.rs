//! The faults, and how each is inflicted.

use std::time::Duration;

use http::StatusCode;
use onetime::kit::LATEST_MIGRATION;
use onetime_migration::Migrator;
use onetime_tests::{Engine, TestDb, citus, proxy::Proxy, stripe, until};
use sea_orm::ConnectionTrait;
use tokio::time::{sleep, timeout};

use crate::{
    clients::Clients,
    cluster::{App, Peers},
    disk::Disk,
    server::OwnServer,
};

/// Longer than the application's deadline. Then the connections break, as when TCP gives up.
const SILENCE: Duration = Duration::from_millis(2500);

/// How long a read-only spell or a full disk goes on after a client has been refused for it.
const SPELL: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    HangReceiver,
    Migrate,
    CutConnections,
    LoseCommitAnswer,
    SilenceConnections,
    FullDisk,
    ReadOnly,
    CrashServer,
    FailOver,
    CrashWorker,
    MoveSchema,
}

impl Fault {
    pub fn possible(engine: Engine, is_own_server: bool) -> Vec<Self> {
        use Fault::*;

        let mut faults = vec![Kill, HangReceiver, Migrate];
        if engine != Engine::Sqlite {
            faults.extend([CutConnections, LoseCommitAnswer, SilenceConnections]);
        }
        match (engine, is_own_server) {
            (Engine::Sqlite, _) => faults.push(FullDisk),
            (Engine::Postgres, true) => faults.extend([FullDisk, ReadOnly, CrashServer, FailOver]),
            (Engine::Citus, true) => faults.extend([CrashWorker, MoveSchema]),
            _ => {}
        }
        // Only Linux's loader knows LD_PRELOAD.
        faults.retain(|&fault| fault != FullDisk || cfg!(target_os = "linux"));
        faults
    }

    /// The words with which the application explains a request that this fault has failed.
    pub fn cause(self) -> Option<&'static str> {
        match self {
            Self::FullDisk => Some("disk is full"),
            Self::ReadOnly => Some("read-only"),
            _ => None,
        }
    }
}

pub struct Havoc<'a> {
    pub t: &'a TestDb,
    pub server: Option<&'a OwnServer>,
    pub disk: Option<&'a Disk>,
    pub proxy: Option<&'a Proxy>,
    pub peers: &'a Peers,
    pub clients: &'a Clients,
    pub apps: Vec<App>,
    pub quirk: &'static str,
    pub random: fastrand::Rng,
}

impl Havoc<'_> {
    /// Returns once the fault is over. The gateway and the receiver also misbehave once each time.
    pub async fn inflict(&mut self, fault: Fault) {
        let dropped = [stripe::Fault::DropBeforeCharging, stripe::Fault::DropAfterCharging];
        self.peers.stripe.account().faults.extend(self.random.choice(dropped));
        self.peers.receiver.answer(StatusCode::SERVICE_UNAVAILABLE);
        let (proxy, server) = (|| self.proxy.unwrap(), || self.server.unwrap());
        match fault {
            Fault::Kill => self.kill_and_restart().await,
            Fault::HangReceiver => (0..40).for_each(|_| self.peers.receiver.hang()),
            Fault::Migrate => self.migrate().await,
            Fault::CutConnections => proxy().cut_connections(),
            Fault::LoseCommitAnswer => {
                let before = proxy().lost_commit_answers();
                proxy().lose_next_commit_answer();
                let is_lost = async || proxy().lost_commit_answers() > before;
                until("a commit's answer is lost", is_lost).await;
            }
            Fault::SilenceConnections => {
                // The fault before this one may have left no connection open.
                let is_silent = async || {
                    proxy().silence_connections();
                    proxy().silent_connections() > 0
                };
                until("a connection is silent", is_silent).await;
                sleep(SILENCE).await;
                proxy().cut_connections();
            }
            Fault::FullDisk => {
                self.disk.unwrap().fill();
                self.spell(fault).await;
                self.disk.unwrap().free();
                // PostgreSQL stops for good if it finds no room for its log, or for its recovery.
                if let Some(server) = self.server {
                    server.undergo("revive", None).await;
                }
            }
            Fault::ReadOnly => {
                self.set_read_only(true).await;
                self.spell(fault).await;
                self.set_read_only(false).await;
            }
            Fault::CrashServer => server().undergo("crash", None).await,
            Fault::FailOver => server().undergo("fail-over", None).await,
            Fault::CrashWorker => {
                server().undergo("crash", Some(citus::home_worker(self.t).await)).await
            }
            Fault::MoveSchema => citus::move_home(self.t).await,
        }
    }

    async fn kill_and_restart(&mut self) {
        let victim = self.random.usize(..self.apps.len());
        let app = &mut self.apps[victim];
        app.process.kill().await;
        *app = self.peers.spawn(self.quirk, self.random.u64(..)).await;
        self.clients.aim_at(&self.apps);
    }

    /// Undoes parts of the latest migration, so that it has locks to take, rows to read and indexes to build
    /// in the tables that the clients are writing to.
    async fn migrate(&self) {
        let t = self.t;
        let indexes = [
            ("onetime_claims", "onetime_claims_person"),
            ("onetime_outbox", "onetime_outbox_creation"),
            ("onetime_payments", "onetime_payments_creation"),
        ];
        let drops = indexes.map(|(table, index)| match t.engine {
            Engine::Sqlite => format!("DROP INDEX {index}"),
            Engine::MySql => format!("DROP INDEX {index} ON {table}"),
            _ => format!("DROP INDEX CONCURRENTLY {index}"),
        });
        let forget = format!("DELETE FROM onetime_migrations WHERE version = '{LATEST_MIGRATION}'");
        for statement in drops.iter().chain([&forget]) {
            // The statement fails if it loses a lock to the clients' writes, so it is tried again.
            until(statement, async || t.db.execute_unprepared(statement).await.is_ok()).await;
        }
        let migrator = Migrator::new();
        assert_eq!(migrator.missing(&t.db).await.unwrap().len(), indexes.len());
        migrator.up(&t.db).await.unwrap();
        assert_eq!(migrator.missing(&t.db).await.unwrap(), [""; 0]);
    }

    async fn spell(&self, fault: Fault) {
        let refusals = || self.clients.refusals_for(fault.cause().unwrap());
        let before = refusals();
        // A server that has stopped gives no reason.
        let refused = until("a client is refused", async || refusals() > before);
        drop(timeout(Duration::from_secs(10), refused).await);
        sleep(SPELL).await;
    }

    async fn set_read_only(&self, is_read_only: bool) {
        let set = format!("ALTER SYSTEM SET default_transaction_read_only = {is_read_only}");
        for statement in [&set, "SELECT pg_reload_conf()"] {
            self.t.nodes()[0].execute_unprepared(statement).await.unwrap();
        }
    }
}
