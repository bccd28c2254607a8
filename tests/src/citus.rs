//! A test's own database on a cluster from `tests/server start citus`.

use onetime::{Schema, kit::Sql};
use reqwest::Url;
use sea_orm::{ConnectionTrait, DatabaseConnection};

use crate::{
    database::{Engine, TestDb, connect},
    waiting::until,
};

/// The distributed schema that holds a test's tables.
pub const SCHEMA: &str = "home";

/// Creates the database on every node, and returns a connection to each, the coordinator's first.
pub(crate) async fn create_database(
    coordinator: DatabaseConnection,
    url: &Url,
    name: &str,
) -> Vec<DatabaseConnection> {
    let workers = "SELECT nodeport FROM pg_dist_node WHERE groupid > 0 ORDER BY groupid";
    let ports: Vec<i32> =
        Sql::new(&Schema::default(), workers).column(&coordinator, "nodeport").await.unwrap();
    let mut nodes = vec![coordinator];
    for port in ports {
        let mut url = url.clone();
        url.set_port(Some(port.try_into().unwrap())).unwrap();
        nodes.push(connect(Engine::Citus, url.as_str(), 1, |_| {}).await);
    }
    for node in &nodes {
        node.execute_unprepared(&format!("CREATE DATABASE {name} TEMPLATE citus_template"))
            .await
            .unwrap();
    }
    let own = connect(Engine::Citus, url.join(name).unwrap().as_str(), 1, |_| {}).await;
    let add_schema = [
        format!("CREATE SCHEMA IF NOT EXISTS {SCHEMA}"),
        format!("SELECT citus_schema_distribute('{SCHEMA}')"),
        format!("ALTER DATABASE {name} SET search_path = {SCHEMA}, public"),
    ];
    for statement in add_schema {
        own.execute_unprepared(&statement).await.unwrap();
    }
    own.close().await.unwrap();
    nodes
}

pub(crate) async fn drop_database(nodes: &[DatabaseConnection], name: &str) {
    for node in nodes {
        node.execute_unprepared(&format!("DROP DATABASE {name} WITH (FORCE)")).await.unwrap();
    }
}

/// The worker that holds [`SCHEMA`]: 1 or 2.
pub async fn home_worker(t: &TestDb) -> usize {
    let group = "SELECT groupid::bigint FROM pg_dist_placement JOIN pg_dist_shard USING (shardid) \
        WHERE logicalrelid = 'onetime_claims'::regclass";
    t.number(group).await as usize
}

/// Moves [`SCHEMA`] to the other worker, by logical replication, while it is written to.
pub async fn move_home(t: &TestDb) {
    let target = 3 - home_worker(t).await;
    let shift = format!(
        "SELECT citus_schema_move('{SCHEMA}', nodename, nodeport, 'force_logical') FROM pg_dist_node WHERE groupid = {target}"
    );
    // A move gives way in a deadlock, and fails while a crashed worker is still starting.
    until("the schema has moved", async || {
        let moved = t.db.execute_unprepared(&shift).await;
        moved.inspect_err(|error| println!("the move is tried again: {error}")).is_ok()
    })
    .await;
    assert_eq!(home_worker(t).await, target);
}
