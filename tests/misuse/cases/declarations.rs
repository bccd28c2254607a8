use std::time::Duration;

use onetime::{
    Json, Nonce, Window,
    entity::{Once, Protect},
};
use onetime_tests::effect::{ActiveModel, Column, Entity};
use onetime_webhook::Webhooks;
use sea_orm::DatabaseConnection;

fn no_partition() {
    Protect::<Entity>::idempotent("op").scope([Column::Name]);
}

fn no_scope() {
    Protect::<Entity>::idempotent("op").global().fingerprint([Column::Name]);
}

fn no_fingerprint(row: ActiveModel, db: &DatabaseConnection) {
    let draft = Protect::<Entity>::idempotent("op").global().scope([Column::Name]);
    row.insert_once(&draft, db, "key");
}

fn a_codec_on_a_nonce(verifier: Webhooks) {
    let nonce = Nonce::new("op", Window::new(Duration::ZERO));
    Protect::<Entity>::nonce(nonce, verifier).global().scope([Column::Name]).codec(Json);
}

fn main() {}
