use std::time::Duration;

use onetime::{
    Json, Nonce, Verifier, Window,
    entity::{Once, Protect},
    tables::nonce::{ActiveModel, Column, Entity},
};
use sea_orm::DatabaseConnection;

fn no_partition() {
    Protect::<Entity>::idempotent("op").scope([Column::Operation]);
}

fn no_scope() {
    Protect::<Entity>::idempotent("op").global().fingerprint([Column::Operation]);
}

fn no_fingerprint(row: ActiveModel, db: &DatabaseConnection) {
    let draft = Protect::<Entity>::idempotent("op").global().scope([Column::Operation]);
    row.insert_once(&draft, db, "key");
}

fn a_codec_on_a_nonce(verifier: impl Verifier) {
    let nonce = Nonce::new("op", Window::new(Duration::ZERO));
    Protect::<Entity>::nonce(nonce, verifier).global().scope([Column::Operation]).codec(Json);
}

fn main() {}
