//! Application processes, retrying clients and faults, and then a check of what they left.
//!
//! `ONETIME_FAULTS=long` runs the long form, and `ONETIME_FAULT_SEED` chooses other faults.

mod checker;
mod clients;
mod cluster;
mod kills;
mod storm;

use std::{process::Command, time::Duration};

use onetime_tests::{Engine, TestDb, run, run_on};

use storm::Plan;

const SERVER_SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/server");
const LIMIT: Duration = Duration::from_secs(3600);

/// A server or a cluster that no other test uses, so that it can be crashed.
struct OwnServer(tempfile::TempDir);

impl OwnServer {
    fn survives(engine: Engine, name: &str) {
        let server = Self(tempfile::tempdir().unwrap());
        let folder = server.0.path();
        let started =
            Command::new(SERVER_SCRIPT).args(["start", name]).arg(folder).output().unwrap();
        assert!(started.status.success(), "{started:?}");
        let url = String::from_utf8(started.stdout).unwrap();
        let (requests, faults) =
            if engine == Engine::Citus { (20_000, 60) } else { (200_000, 240) };
        run_on(TestDb::on_server(engine, url.trim()), LIMIT, async |t| {
            let plan = Plan { crashable: Some(folder), ..Plan::sized(requests, faults) };
            assert_eq!(plan.run(t).await, [""; 0]);
        });
    }
}

impl Drop for OwnServer {
    fn drop(&mut self) {
        drop(Command::new(SERVER_SCRIPT).arg("stop").arg(self.0.path()).status());
    }
}

#[test]
#[ignore = "needs PostgreSQL's binaries: use tests/run"]
fn own_server_crashes_kills_and_cut_connections_break_no_guarantee() {
    OwnServer::survives(Engine::Postgres, "postgres");
}

#[test]
#[ignore = "needs Citus: set ONETIME_CITUS_BIN, and use tests/run"]
fn citus_worker_crashes_and_schema_moves_break_no_guarantee() {
    OwnServer::survives(Engine::Citus, "citus");
}

fn survives(engine: Engine) {
    run_on(TestDb::new(engine), LIMIT, async |t| {
        assert_eq!(Plan::sized(20_000, 60).run(t).await, [""; 0]);
    });
}

#[test]
fn sqlite_kills_break_no_guarantee() {
    survives(Engine::Sqlite);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn postgres_kills_and_cut_connections_break_no_guarantee() {
    survives(Engine::Postgres);
}

#[test]
#[ignore = "needs MariaDB or MySQL: use tests/run"]
fn mysql_kills_and_cut_connections_break_no_guarantee() {
    survives(Engine::MySql);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn postgres_check_then_insert_is_caught() {
    run(Engine::Postgres, async |t| {
        let plan = Plan { requests: 1000, faults: 0, quirk: "naive", crashable: None };
        let violations = plan.run(t).await;
        assert!(violations.iter().any(|violation| violation.ends_with("happened twice")));
        let mut doubled = violations.iter().filter(|violation| violation.ends_with("twice"));
        assert!(doubled.all(|violation| violation.starts_with("charge-")), "{violations:?}");
    });
}
