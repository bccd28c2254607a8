//! Results that are kept for less time than their claims. Each has a row here, by its claim's id,
//! so that the claims' table needs no further index.

use uuid::Uuid;

use super::{
    claim_row::{Encoded, HeldClaim},
    rows::Rows,
};
use crate::{
    error::Error, identity::Partition, schema::Schema, sql::statement::Sql, tx::handle::Tx,
};

const TABLE: &str = "onetime_result_expiries";

/// Has the results of these completed claims erased `retention_ms` from now.
pub(crate) async fn schedule(
    tx: &Tx<'_>,
    schema: &Schema,
    claims: &[HeldClaim],
    retention_ms: i64,
) -> Result<(), Error> {
    // Citus 13.2 garbles an `INSERT … SELECT` from the claims' table.
    let rows = vec!["(?, {now} + ?, ?)"; claims.len()].join(", ");
    let text = format!("INSERT INTO {{{TABLE}}} (id, expires_at, partition_name) VALUES {rows}");
    let row = |claim: &HeldClaim| {
        [claim.claim_id.into(), retention_ms.into(), claim.partition.as_str().into()]
    };
    Sql::new(schema, text).bind_all(claims.iter().flat_map(row)).execute(tx).await.map(drop)
}

pub(crate) fn expired(schema: &Schema) -> Rows {
    let erase = format!(
        "UPDATE {{onetime_claims}} SET codec = '{}', response = NULL, response_hash = NULL WHERE claim_id {{in}}",
        Encoded::ERASED,
    );
    Rows::expired::<Uuid>(schema, TABLE, "expires_at", "expires_at <= {now}")
        .if_migrated()
        .after(erase)
}

pub(crate) fn of_partition(schema: &Schema, partition: &Partition) -> Rows {
    Rows::of_partition::<Uuid>(schema, TABLE, partition).if_migrated()
}
