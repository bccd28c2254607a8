use sea_orm::{ConnectionTrait, DbErr, QueryResult};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{exactly_one, on_engine};
use crate::{Db, Error, Fingerprint, Schema, Tx, kit::Sql};

/// The columns of a [`Stored`].
pub(super) const STORED: &str = "claim_id, fingerprint, codec, response, response_hash";

/// The columns that an engine's `claim` inserts.
pub(super) const INSERTED: &str =
    "id, claim_id, operation, partition_name, fingerprint, guard, created_at, earliest_expiry";

pub(crate) struct NewClaim<'a> {
    pub schema: &'a Schema,
    pub id: [u8; 32],
    pub claim_id: Uuid,
    pub operation: &'a str,
    pub partition: &'a str,
    pub fingerprint: Fingerprint,
    pub retention_ms: i64,
    pub is_external: bool,
}

impl NewClaim<'_> {
    /// Binds id, claim id, operation, partition, fingerprint and retention, in that order.
    pub(super) fn sql(&self, text: String) -> Sql<'_> {
        Sql::new(self.schema, text)
            .bind(&self.id[..])
            .bind(self.claim_id)
            .bind(self.operation)
            .bind(self.partition)
            .bind(&self.fingerprint.as_bytes()[..])
            .bind(self.retention_ms)
    }
}

pub(crate) enum Claimed {
    /// The key is ours, and the guard is armed.
    Won,
    Found(Stored),
    /// A transaction that has not committed holds the key.
    Held,
}

impl From<Option<Stored>> for Claimed {
    fn from(stored: Option<Stored>) -> Self {
        stored.map_or(Self::Held, Self::Found)
    }
}

pub(crate) struct Stored {
    pub claim_id: Uuid,
    pub fingerprint: Vec<u8>,
    /// Absent while the claim is unfinished.
    pub codec: Option<String>,
    pub response: Option<Vec<u8>>,
    pub response_hash: Option<Vec<u8>>,
}

impl Stored {
    pub(super) fn read(row: &QueryResult) -> Result<Option<Self>, DbErr> {
        let Some(claim_id) = row.try_get_by_index(0)? else { return Ok(None) };
        Ok(Some(Self {
            claim_id,
            fingerprint: row.try_get_by_index(1)?,
            codec: row.try_get_by_index(2)?,
            response: row.try_get_by_index(3)?,
            response_hash: row.try_get_by_index(4)?,
        }))
    }
}

pub(crate) async fn claim(tx: &Tx<'_>, new: &NewClaim<'_>) -> Result<Claimed, Error> {
    on_engine!(claim(tx, new))
}

pub(super) async fn find(
    db: &impl Db,
    new: &NewClaim<'_>,
    lock: &str,
) -> Result<Option<Stored>, Error> {
    let text = format!("SELECT {STORED} FROM {{onetime_claims}} WHERE id = ? {lock}");
    let row = Sql::new(new.schema, text).bind(&new.id[..]).row(db).await?;
    Ok(row.as_ref().map(Stored::read).transpose()?.flatten())
}

/// The claim that a transaction holds.
#[derive(Clone)]
pub(crate) struct HeldClaim {
    pub schema: Schema,
    pub id: [u8; 32],
    pub claim_id: Uuid,
}

impl HeldClaim {
    /// Updates this claim, provided that its guard is still armed in this transaction.
    pub(super) async fn update(
        &self,
        tx: &Tx<'_>,
        assignments: &str,
        values: Vec<sea_orm::Value>,
    ) -> Result<(), Error> {
        let text = format!(
            "UPDATE {{onetime_claims}} SET {assignments} \
             WHERE id = ? AND claim_id = ? AND guard IS NOT NULL"
        );
        let update = Sql::new(&self.schema, text).bind_all(values);
        exactly_one(update.bind(&self.id[..]).bind(self.claim_id).execute(tx).await?)
    }

    pub(crate) async fn withdraw(&self, tx: &Tx<'_>) -> Result<(), Error> {
        let text =
            "DELETE FROM {onetime_claims} WHERE id = ? AND claim_id = ? AND guard IS NOT NULL";
        let delete = Sql::new(&self.schema, text).bind(&self.id[..]).bind(self.claim_id);
        exactly_one(delete.execute(tx).await?)
    }

    pub(crate) async fn complete(
        &self,
        tx: &Tx<'_>,
        codec: &str,
        response: Vec<u8>,
    ) -> Result<(), Error> {
        // An ordinary claim changes no indexed column here, so PostgreSQL updates it in place.
        const COMPLETED: &str = "guard = NULL, completed_at = {now}, \
            expires_at = {now} + earliest_expiry - created_at, lease_until = NULL, \
            context = NULL, codec = ?, response_hash = ?";
        let values = vec![codec.into(), Sha256::digest(&response).to_vec().into()];
        if tx.get_database_backend() == sea_orm::DbBackend::MySql {
            return super::mysql::complete(tx, self, COMPLETED, values, response).await;
        }
        let values = values.into_iter().chain([response.into()]).collect();
        self.update(tx, &format!("{COMPLETED}, response = ?"), values).await
    }
}
