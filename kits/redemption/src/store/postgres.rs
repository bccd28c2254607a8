use onetime::{
    Error, Tx,
    kit::{Sql, framed_hash},
};

use super::Wanted;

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
