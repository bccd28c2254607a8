use onetime::{
    Error, Tx,
    kit::{Sql, framed_hash},
};

use sea_orm::QueryResult;

use super::wanted::{COLUMNS, ONE, SPEND, VALID, Wanted};

/// The row's lock decides. The advisory one, which is cheaper than SKIP LOCKED, only spares a
/// rival the wait. Citus allows it only in a subquery.
pub(super) async fn spend(tx: &Tx<'_>, wanted: &Wanted<'_>) -> Result<Option<QueryResult>, Error> {
    let text = format!(
        "UPDATE {{onetime_links}} SET {SPEND} WHERE {ONE} AND {VALID} \
         AND (SELECT pg_try_advisory_xact_lock(? # {{#onetime_links}})) RETURNING {COLUMNS}"
    );
    let random_half = wanted.id.as_u64_pair().1.cast_signed();
    wanted.sql(text).bind(wanted.now).bind(random_half).row(tx).await
}

pub(super) async fn lock_subject(
    tx: &Tx<'_>,
    wanted: &Wanted<'_>,
    subject: &str,
) -> Result<(), Error> {
    let hash = framed_hash([wanted.purpose, wanted.partition.as_str(), subject]);
    let key = i64::from_be_bytes(std::array::from_fn(|index| hash[index]));
    let text = "SELECT pg_advisory_xact_lock(? # {#onetime_links})";
    Sql::new(wanted.schema, text).bind(key).execute(tx).await.map(drop)
}
