use onetime::{Fingerprint, Identity, Nonce, Operation, Scope, Tx, Verified};
use onetime_outbox::{Message, Outbox};
use sea_orm::DatabaseConnection;

static OPERATION: Operation<()> = Operation::new("op");

fn a_pool_at_the_boundary(pool: &DatabaseConnection, identity: &Identity, request: Fingerprint) {
    let _ = OPERATION.admit(pool, identity, request);
}

fn a_pool_for_a_message(pool: &DatabaseConnection, outbox: &Outbox, message: Message) {
    let _ = outbox.enqueue(pool, message);
}

fn a_transaction_for_an_independent_spend(tx: &Tx<'_>, nonce: &Nonce, scope: &Scope) {
    let _ = nonce.spend_independently(tx, scope, &[]);
}

fn a_key_without_a_scope(tx: &Tx<'_>, request: Fingerprint) {
    let _ = OPERATION.admit(tx, "key", request);
}

fn request_data_as_a_fact(nonce: &Nonce, tx: &Tx<'_>, scope: &Scope, key: String) {
    let facts: [Verified; 1] = [key];
    let _ = nonce.spend(tx, scope, &facts);
}

fn committing_from_a_handler(tx: Tx<'_>) {
    tx.commit();
}

fn main() {}
