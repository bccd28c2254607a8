//! Citus runs `INSERT … SELECT` as a `COPY`, which it always commits in two phases. So in a
//! distributed schema the advisory lock is a statement of its own, and the row follows as `VALUES`.
//!
//! The coordinator takes that lock, as it does for the statements in `postgres`, so callers of both
//! kinds exclude each other.

use super::{
    claim_row::{self, NewClaim},
    nonce_row::{self, NewNonce},
    postgres::lock_key,
};
use crate::{error::Error, schema::Schema, sql::statement::Sql, tx::handle::Tx};

/// Whether the claim went in.
pub(super) async fn insert_claim(tx: &Tx<'_>, new: &NewClaim<'_>) -> Result<bool, Error> {
    if !try_lock(tx, new.schema, "onetime_claims", &new.id).await? {
        return Ok(false);
    }
    let text = format!(
        "INSERT INTO {{onetime_claims}} ({}) VALUES (?, ?, ?, ?, ?, 1, {{now}}, {{now}} + ?) \
         ON CONFLICT (id) DO NOTHING",
        claim_row::INSERTED,
    );
    Ok(new.sql(text).execute(tx).await? == 1)
}

/// If the nonce went in, the time just after. It is the worker's, by which the row is also pruned.
pub(super) async fn insert_nonce(tx: &Tx<'_>, new: &NewNonce<'_>) -> Result<Option<i64>, Error> {
    if !try_lock(tx, new.schema, "onetime_nonces", &new.id).await? {
        return Ok(None);
    }
    let text = format!(
        "INSERT INTO {{onetime_nonces}} ({}) VALUES (?, ?, ?, ?, GREATEST(?, {{now}} + ?)) \
         ON CONFLICT (id) DO NOTHING",
        nonce_row::INSERTED,
    );
    if new.sql(text).execute(tx).await? == 0 {
        return Ok(None);
    }
    // `{now}` is rounded to the nearest millisecond, and this time must not be early.
    let clock = Sql::new(new.schema, "SELECT {now} + 1 FROM {onetime_nonces} WHERE id = ?");
    clock.bind(&new.id[..]).number(tx).await.map(Some)
}

async fn try_lock(tx: &Tx<'_>, schema: &Schema, table: &str, id: &[u8; 32]) -> Result<bool, Error> {
    let text = format!("SELECT 1 WHERE pg_try_advisory_xact_lock(? # {{#{table}}})");
    Ok(Sql::new(schema, text).bind(lock_key(id)).row(tx).await?.is_some())
}
