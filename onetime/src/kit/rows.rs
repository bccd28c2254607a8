use std::pin::Pin;

use sea_orm::{
    DatabaseConnection, DbErr, QueryResult, TryGetable, Value,
    sea_query::{ArrayType, ValueType},
};

use super::{Sql, Work, dialect::Dialect};
use crate::{Error, ErrorKind, Partition, Schema};

const DEADLOCK_ATTEMPTS: u32 = 5;

/// A kit's part in [`Maintenance`](crate::Maintenance).
pub trait Upkeep: Send + Sync + 'static {
    /// The rows that are past their retention.
    fn expired(&self) -> Vec<Rows>;

    /// All rows of one partition.
    fn of_partition(&self, partition: &Partition) -> Vec<Rows>;

    /// Sets the kit's gauges.
    fn publish_metrics<'a>(
        &'a self,
        _db: &'a DatabaseConnection,
    ) -> Pin<Box<dyn Future<Output = Result<(), Error>> + Send + 'a>> {
        Box::pin(async { Ok(()) })
    }
}

/// Rows to delete in batches, from a table with the primary key `id` and a `partition_name`.
pub struct Rows {
    schema: Schema,
    table: &'static str,
    condition: &'static str,
    values: Vec<Value>,
    /// An indexed time column to walk along; otherwise the walk follows `id`.
    time_column: Option<&'static str>,
    id_type: ArrayType,
    read_id: fn(&QueryResult) -> Result<Value, DbErr>,
    /// Where the last batch ended, so that the next does not wade through its dead entries.
    cursor: Option<Value>,
}

impl Rows {
    /// The rows that meet an [`Sql`] condition, which should bound the indexed `time_column`.
    /// Rows that another transaction has locked are left for the next pass.
    pub fn expired<Id: TryGetable + ValueType + Into<Value>>(
        schema: &Schema,
        table: &'static str,
        time_column: &'static str,
        condition: &'static str,
    ) -> Self {
        Self { time_column: Some(time_column), ..Self::matching::<Id>(schema, table, condition) }
    }

    /// The rows whose `partition_name` is this partition.
    pub fn of_partition<Id: TryGetable + ValueType + Into<Value>>(
        schema: &Schema,
        table: &'static str,
        partition: &Partition,
    ) -> Self {
        Self::matching::<Id>(schema, table, "partition_name = ?").bind(partition.as_str())
    }

    /// Binds the condition's next `?`.
    #[must_use]
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    fn matching<Id: TryGetable + ValueType + Into<Value>>(
        schema: &Schema,
        table: &'static str,
        condition: &'static str,
    ) -> Self {
        Self {
            schema: schema.clone(),
            table,
            condition,
            values: Vec::new(),
            time_column: None,
            id_type: Id::array_type(),
            read_id: |row| row.try_get_by_index::<Id>(0).map(Into::into),
            cursor: None,
        }
    }

    pub(crate) fn table(&self) -> &'static str {
        self.table
    }

    fn sql(&self, text: String) -> Sql<'_> {
        Sql::new(&self.schema, text).bind_all(self.values.iter().cloned())
    }

    pub(crate) async fn count(&self, db: &DatabaseConnection) -> Result<u64, Error> {
        let Self { table, condition, .. } = self;
        let count = self.sql(format!("SELECT COUNT(*) FROM {{{table}}} WHERE {condition}"));
        Ok(count.number(db).await?.unsigned_abs())
    }

    /// Deletes up to `limit` rows in one short transaction, or returns `None` at the end.
    pub(crate) async fn delete_batch(
        &mut self,
        db: &DatabaseConnection,
        limit: u32,
    ) -> Result<Option<u64>, Error> {
        let dialect = Dialect::of(db.get_database_backend())?;
        if self.cursor.is_some() && !dialect.batch_pause.is_zero() {
            tokio::time::sleep(dialect.batch_pause).await;
        }
        // A batch locks many rows, so it can deadlock with a replica or a request.
        for _ in 1..DEADLOCK_ATTEMPTS {
            match self.try_delete_batch(db, limit).await {
                Err(error) if error.kind() == ErrorKind::Conflict => {}
                result => return result,
            }
        }
        self.try_delete_batch(db, limit).await
    }

    async fn try_delete_batch(
        &mut self,
        db: &DatabaseConnection,
        limit: u32,
    ) -> Result<Option<u64>, Error> {
        let work = Work::begin_housekeeping(db).await?;
        let found = self.next_batch(limit).rows(work.tx()).await?;
        let Some(last) = found.last() else { return Ok(None) };
        let reached = match self.time_column {
            Some(_) => last.try_get_by_index::<i64>(1)?.into(),
            None => (self.read_id)(last)?,
        };
        let ids = found.iter().map(self.read_id).collect::<Result<_, _>>()?;
        let table = self.table;
        let text = format!(
            "{{delete}} {{{table}}} AS doomed {{by_id}} WHERE id {{in}} AND partition_name IS NOT NULL"
        );
        let ids = Value::Array(self.id_type.clone(), Some(Box::new(ids)));
        let deleted = Sql::new(&self.schema, text).bind(ids).execute(work.tx()).await;
        let deleted = work.finish(deleted).await?;
        self.cursor = Some(reached);
        Ok(Some(deleted))
    }

    fn next_batch(&self, limit: u32) -> Sql<'_> {
        let Self { table, condition, .. } = self;
        let (order, lock) = self.time_column.map_or(("id", ""), |time| (time, "{skip_locked}"));
        let from = if self.cursor.is_some() { format!("AND {order} >= ?") } else { String::new() };
        self.sql(format!(
            "SELECT id, {order} AS walked FROM {{{table}}} WHERE {condition} {from} \
             ORDER BY {order} LIMIT {limit} {lock}"
        ))
        .bind_all(self.cursor.clone())
    }
}
