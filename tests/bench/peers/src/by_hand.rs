//! What a careful engineer writes without the library: raw statements, and an index to prune by.

use std::time::{SystemTime, UNIX_EPOCH};

use hmac::{Hmac, KeyInit, Mac};
use sea_orm::{
    ActiveModelTrait, ConnectionTrait, DatabaseConnection, DatabaseTransaction, NotSet, Set,
    Statement, TransactionTrait, Value,
};
use sha2::{Digest, Sha256};
use uuid::Uuid;

pub const TABLES: &str = r#"
    CREATE TABLE claims (operation text, scope text, key text, fingerprint bytea NOT NULL, response bytea,
        expires_at bigint NOT NULL, PRIMARY KEY (operation, scope, key));
    CREATE INDEX claims_expiry ON claims (expires_at);
    CREATE TABLE nonces (operation text, scope text, key text, expires_at bigint NOT NULL,
        PRIMARY KEY (operation, scope, key));
    CREATE INDEX nonces_expiry ON nonces (expires_at);
    CREATE TABLE links (id uuid PRIMARY KEY, purpose text NOT NULL, subject text NOT NULL, data text,
        expires_at bigint NOT NULL, used_at bigint, revoked_at bigint);
    CREATE INDEX links_subject ON links (subject);
    CREATE INDEX links_expiry ON links (expires_at)"#;

/// The application's own table, which every contender writes in the same way.
pub mod order {
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, serde::Serialize, serde::Deserialize)]
    #[sea_orm(table_name = "orders")]
    pub struct Model {
        #[sea_orm(primary_key)]
        pub id: i64,
        pub account: i64,
        pub amount: i64,
        pub currency: String,
    }

    #[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
    pub enum Relation {}

    impl ActiveModelBehavior for ActiveModel {}
}

pub const ORDER: (i64, &str) = (500, "eur");

pub fn new_order() -> order::ActiveModel {
    order::ActiveModel {
        id: NotSet,
        account: Set(7),
        amount: Set(ORDER.0),
        currency: Set(ORDER.1.into()),
    }
}

pub fn new_key() -> String {
    Uuid::new_v4().to_string()
}

pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs().cast_signed()
}

pub fn mac(secret: &str) -> Hmac<Sha256> {
    Hmac::new_from_slice(secret.as_bytes()).unwrap()
}

fn sql<const N: usize>(db: &impl ConnectionTrait, text: &str, values: [Value; N]) -> Statement {
    Statement::from_sql_and_values(db.get_database_backend(), text, values)
}

/// Claim insert, effect, claim update. A duplicate blocks behind the winner, and then replays.
pub async fn once(
    db: &DatabaseConnection,
    key: &str,
    request: &[u8],
    effect: impl AsyncFnOnce(&DatabaseTransaction) -> Vec<u8>,
) -> Vec<u8> {
    let fingerprint = Sha256::digest(request).to_vec();
    let txn = db.begin().await.unwrap();
    let claim = "INSERT INTO claims (operation, scope, key, fingerprint, expires_at) \
        VALUES ('order.create', $1, $2, $3, $4) ON CONFLICT DO NOTHING";
    let claim = sql(
        db,
        claim,
        ["7".into(), key.into(), fingerprint.clone().into(), (now() + 86_400).into()],
    );
    if txn.execute_raw(claim).await.unwrap().rows_affected() == 0 {
        let find = "SELECT response FROM claims \
            WHERE operation = 'order.create' AND scope = $1 AND key = $2 AND fingerprint = $3";
        let row = txn.query_one_raw(sql(db, find, ["7".into(), key.into(), fingerprint.into()]));
        return row.await.unwrap().unwrap().try_get_by_index(0).unwrap();
    }
    let response = effect(&txn).await;
    let complete = "UPDATE claims SET response = $1 WHERE operation = 'order.create' AND scope = $2 AND key = $3";
    let complete = sql(db, complete, [response.clone().into(), "7".into(), key.into()]);
    assert_eq!(txn.execute_raw(complete).await.unwrap().rows_affected(), 1);
    txn.commit().await.unwrap();
    response
}

pub async fn insert_order(txn: &DatabaseTransaction) -> Vec<u8> {
    serde_json::to_vec(&new_order().insert(txn).await.unwrap()).unwrap()
}

pub async fn spend(db: &DatabaseConnection, key: &str) {
    let insert = "INSERT INTO nonces VALUES ('door.unlock', $1, $2, $3) ON CONFLICT DO NOTHING";
    let insert = sql(db, insert, ["7".into(), key.into(), (now() + 60).into()]);
    assert_eq!(db.execute_raw(insert).await.unwrap().rows_affected(), 1);
}

pub async fn stripe_webhook(db: &DatabaseConnection, secret: &str, header: &str, body: &[u8]) {
    let item = |name| header.split(',').find_map(|item| item.strip_prefix(name)).unwrap();
    let signed = mac(secret).chain_update(item("t=")).chain_update(".").chain_update(body);
    signed.verify_slice(&hex::decode(item("v1=")).unwrap()).unwrap();
    assert!(item("t=").parse::<i64>().unwrap().abs_diff(now()) <= 300);
    let mut event: serde_json::Map<_, _> = serde_json::from_slice(body).unwrap();
    event.remove("pending_webhooks");
    let (id, stable) = (event["id"].as_str().unwrap(), serde_json::to_vec(&event).unwrap());
    once(db, id, &stable, insert_order).await;
}

pub fn link_token(secret: &str, id: Uuid) -> String {
    let mac = mac(secret).chain_update("login").chain_update(id).finalize().into_bytes();
    hex::encode([id.as_bytes(), &mac[..16]].concat())
}

/// PostgreSQL answers COMMIT with success after it has rolled back, so a handler that hides an
/// error is noticed only by one more statement: `checks` sends it.
pub async fn redeem(db: &DatabaseConnection, secret: &str, token: &str, checks: bool) {
    let token = hex::decode(token).unwrap();
    let id = Uuid::from_slice(&token[..16]).unwrap();
    mac(secret).chain_update("login").chain_update(id).verify_truncated_left(&token[16..]).unwrap();
    let txn = db.begin().await.unwrap();
    let spend = "UPDATE links SET used_at = $2 WHERE id = $1 AND purpose = 'login' AND used_at IS NULL \
        AND revoked_at IS NULL AND expires_at >= $2 RETURNING subject, data";
    txn.query_one_raw(sql(db, spend, [id.into(), now().into()])).await.unwrap().unwrap();
    new_order().insert(&txn).await.unwrap();
    if checks {
        let check =
            sql(db, "SELECT 1 FROM links WHERE id = $1 AND used_at IS NOT NULL", [id.into()]);
        txn.query_one_raw(check).await.unwrap().unwrap();
    }
    txn.commit().await.unwrap();
}
