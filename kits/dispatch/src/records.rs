use onetime::{
    Db, Error, ErrorKind, Partition, Schema,
    kit::{Rows, Sql, Upkeep},
};
use uuid::Uuid;

use crate::{Attempt, EndpointRecord};

const ATTEMPTS: &str = "onetime_endpoint_attempts";

/// Reads endpoints and their attempts, and switches endpoints off and on. It needs no keyring.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DispatchRecords {
    pub(crate) schema: Schema,
}

impl DispatchRecords {
    /// The outbox's topic for events on their way to endpoints.
    pub const TOPIC: &str = "onetime.dispatch";

    /// The header of such a message that holds its event's id.
    #[doc(hidden)]
    pub const EVENT_ID_HEADER: &str = "onetime-event-id";

    /// The tables in the default schema.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses the tables in this schema.
    pub fn schema(self, schema: Schema) -> Self {
        Self { schema }
    }

    /// A partition's endpoints, oldest first.
    pub async fn list(
        &self,
        db: &impl Db,
        partition: &Partition,
    ) -> Result<Vec<EndpointRecord>, Error> {
        let select =
            self.select("partition_name = ? ORDER BY endpoint_id").bind(partition.as_str());
        select.rows(db).await?.iter().map(EndpointRecord::read).collect()
    }

    /// A page of all partitions' endpoints, oldest first, starting with the id `from` or the next after it.
    #[doc(hidden)]
    pub async fn list_all(
        &self,
        db: &impl Db,
        from: Uuid,
        limit: u32,
    ) -> Result<Vec<EndpointRecord>, Error> {
        let select = self.select("endpoint_id >= ? ORDER BY endpoint_id LIMIT ?").bind(from);
        select.bind(i64::from(limit)).rows(db).await?.iter().map(EndpointRecord::read).collect()
    }

    /// The latest attempts to send an event, to any endpoint of any partition.
    #[doc(hidden)]
    pub async fn attempts_of_event(
        &self,
        db: &impl Db,
        event_id: Uuid,
        limit: u32,
    ) -> Result<Vec<Attempt>, Error> {
        let text = format!(
            "SELECT {} FROM {{{ATTEMPTS}}} WHERE event_id = ? ORDER BY attempted_at DESC, id DESC LIMIT ?",
            Attempt::COLUMNS,
        );
        let select = Sql::new(&self.schema, text).bind(event_id).bind(i64::from(limit));
        select.rows(db).await?.iter().map(Attempt::read).collect()
    }

    /// One of a partition's endpoints. Another partition's is `not_found`.
    pub async fn find(
        &self,
        db: &impl Db,
        partition: &Partition,
        id: Uuid,
    ) -> Result<EndpointRecord, Error> {
        let select = self.select("partition_name = ? AND endpoint_id = ?").bind(partition.as_str());
        EndpointRecord::read(&select.bind(id).row(db).await?.ok_or_else(no_such_endpoint)?)
    }

    /// An endpoint's attempts, newest first. For the next page, pass the last one's id as `before`.
    pub async fn attempts(
        &self,
        db: &impl Db,
        partition: &Partition,
        id: Uuid,
        before: Option<Uuid>,
        limit: u32,
    ) -> Result<Vec<Attempt>, Error> {
        let text = format!(
            "SELECT {} FROM {{{ATTEMPTS}}} WHERE endpoint_id = ? AND partition_name = ? AND id < ? ORDER BY id DESC LIMIT ?",
            Attempt::COLUMNS,
        );
        let select = Sql::new(&self.schema, text).bind(id).bind(partition.as_str());
        let rows =
            select.bind(before.unwrap_or(Uuid::max())).bind(i64::from(limit)).rows(db).await?;
        rows.iter().map(Attempt::read).collect()
    }

    /// Switches an endpoint off, or on again with a clean record.
    pub async fn set_enabled(
        &self,
        db: &impl Db,
        partition: &Partition,
        id: Uuid,
        enabled: bool,
    ) -> Result<EndpointRecord, Error> {
        let change = match enabled {
            true => {
                "disabled_at = NULL, disabled_reason = NULL, failing_since = NULL WHERE disabled_at IS NOT NULL"
            }
            false => "disabled_at = {now}, disabled_reason = 'requested' WHERE disabled_at IS NULL",
        };
        let text = format!(
            "UPDATE {{onetime_endpoints}} SET {change} AND endpoint_id = ? AND partition_name = ?"
        );
        Sql::new(&self.schema, text).bind(id).bind(partition.as_str()).execute(db).await?;
        self.find(db, partition, id).await
    }

    fn select(&self, condition: &str) -> Sql<'_> {
        Sql::new(
            &self.schema,
            format!(
                "SELECT {} FROM {{onetime_endpoints}} WHERE {condition}",
                EndpointRecord::COLUMNS
            ),
        )
    }
}

pub(crate) fn no_such_endpoint() -> Error {
    Error::new(ErrorKind::NotFound, "there is no such endpoint")
}

impl Upkeep for DispatchRecords {
    fn expired(&self) -> Vec<Rows> {
        vec![
            Rows::expired::<Uuid>(&self.schema, ATTEMPTS, "expires_at", "expires_at <= {now}")
                .if_migrated(),
        ]
    }

    fn of_partition(&self, partition: &Partition) -> Vec<Rows> {
        vec![
            Rows::of_partition::<Vec<u8>>(&self.schema, "onetime_endpoints", partition)
                .if_migrated(),
            Rows::of_partition::<Uuid>(&self.schema, ATTEMPTS, partition).if_migrated(),
        ]
    }
}
