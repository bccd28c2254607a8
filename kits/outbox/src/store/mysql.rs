use onetime::{Error, ErrorKind, Schema, Tx, kit::Sql};

use super::Upserts;

pub(super) static UPSERTS: Upserts = Upserts {
    // A duplicate counts as one row, just as an insert does.
    skip_counted: None,
    skip: "ON DUPLICATE KEY UPDATE id = id",
    add_ordinals: "ON DUPLICATE KEY UPDATE last_ordinal = last_ordinal + VALUES(last_ordinal)",
};

/// The server answers a packet that is too large by hanging up, which would look like an outage.
pub(super) async fn check_packet(
    tx: &Tx<'_>,
    schema: &Schema,
    payload: usize,
) -> Result<(), Error> {
    const OTHER_COLUMNS: i64 = 128 << 10;
    let limit = Sql::new(schema, "SELECT CAST(@@max_allowed_packet AS SIGNED)").number(tx).await?;
    if payload as i64 + OTHER_COLUMNS > limit {
        let detail = "the payload does not fit the database's max_allowed_packet";
        return Err(Error::new(ErrorKind::TooLarge, detail));
    }
    Ok(())
}
