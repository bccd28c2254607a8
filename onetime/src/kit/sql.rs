use std::{borrow::Cow, fmt::Write};

use sea_orm::{ConnectionTrait, DbBackend, QueryResult, Statement, Value, sea_query::ValueType};

use super::{dialect::Dialect, uncancelled};
use crate::{Db, Error, ErrorKind, Schema, tx::sealed::Place};

/// A statement written once for all engines. Its text must come from code, never from users.
///
/// | In the text | Stands for |
/// |---|---|
/// | `?` | the next bound value |
/// | `{in}` | `IN (…)` over the next [list](Self::bind_list) |
/// | `{onetime_claims}`, or any other name | that table, in the schema |
/// | `{#onetime_claims}` | that table's OID, on PostgreSQL |
/// | `{now}` | the database's clock, in milliseconds since the epoch |
/// | `{for_update}`, `{skip_locked}` | a locking clause, where the engine has one |
/// | `{by_id}` | after a table's name: find the rows by primary key, without a locking scan |
/// | `{delete} {table} AS doomed` | starts a `DELETE` that `{by_id}` may follow |
///
/// MySQL and MariaDB still scan a small table for a `DELETE` that reads only `id`, and wait for
/// every lock on the way. A test of any other column, such as `IS NOT NULL`, prevents that.
#[must_use]
pub struct Sql<'a> {
    schema: &'a Schema,
    text: Cow<'a, str>,
    values: Vec<Value>,
}

impl<'a> Sql<'a> {
    /// A statement with nothing bound yet.
    pub fn new(schema: &'a Schema, text: impl Into<Cow<'a, str>>) -> Self {
        Self { schema, text: text.into(), values: Vec::new() }
    }

    /// Binds the next value.
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    /// Binds the next several values.
    pub fn bind_all(mut self, values: impl IntoIterator<Item = Value>) -> Self {
        self.values.extend(values);
        self
    }

    /// Binds the next `{in}`, or an array on PostgreSQL.
    pub fn bind_list<T: Into<Value> + ValueType>(self, items: impl IntoIterator<Item = T>) -> Self {
        let items = items.into_iter().map(Into::into).collect();
        self.bind(Value::Array(T::array_type(), Some(Box::new(items))))
    }

    /// Runs the statement, and returns how many rows it matched.
    pub async fn execute(self, db: &impl Db) -> Result<u64, Error> {
        let backend = db.get_database_backend();
        let statement = self.build(backend)?;
        let result = match db.place() {
            Place::Pool(pool) => {
                uncancelled::on(backend, pool, |pool| pool.execute_raw(statement)).await
            }
            Place::Transaction(tx) => tx.execute_raw(statement).await,
        };
        Ok(result?.rows_affected())
    }

    /// Runs the statement, and returns its rows.
    pub async fn rows(self, db: &impl Db) -> Result<Vec<QueryResult>, Error> {
        let backend = db.get_database_backend();
        let statement = self.build(backend)?;
        Ok(match db.place() {
            Place::Pool(pool) => {
                uncancelled::on(backend, pool, |pool| pool.query_all_raw(statement)).await?
            }
            Place::Transaction(tx) => tx.query_all_raw(statement).await?,
        })
    }

    /// Runs a statement that returns at most one row.
    pub async fn row(self, db: &impl Db) -> Result<Option<QueryResult>, Error> {
        // `query_one` may stop at the row and miss an error that follows it.
        Ok(self.rows(db).await?.pop())
    }

    /// Runs a statement that returns one integer, such as a count.
    pub async fn number(self, db: &impl Db) -> Result<i64, Error> {
        let row = self.row(db).await?.ok_or(ErrorKind::NotFound)?;
        Ok(row.try_get_by_index(0)?)
    }

    /// The statement as `backend` spells it.
    pub fn build(self, backend: DbBackend) -> Result<Statement, Error> {
        let dialect = Dialect::of(backend)?;
        if self.schema.name().is_some() && !dialect.has_schemas {
            return Err(Error::new(ErrorKind::Misconfigured, "a named schema needs PostgreSQL"));
        }
        let mut out = Rendered {
            dialect,
            text: String::with_capacity(self.text.len() + 256),
            bound: Vec::with_capacity(self.values.len()),
        };
        let mut values = self.values.into_iter();
        let mut rest = &*self.text;
        while let Some(at) = rest.bytes().position(|byte| byte == b'?' || byte == b'{') {
            out.text.push_str(&rest[..at]);
            let (name, after) = match rest[at..].strip_prefix('{') {
                Some(inside) => inside.split_once('}').ok_or_else(malformed)?,
                None => rest[at..].split_at(1),
            };
            match name {
                "?" => out.parameter(values.next().ok_or_else(malformed)?),
                "in" => out.list(values.next().ok_or_else(malformed)?)?,
                "now" => out.text.push_str(dialect.now),
                "skip_locked" => out.text.push_str(dialect.skip_locked),
                "for_update" => out.text.push_str(dialect.for_update),
                "delete" => out.text.push_str(dialect.delete),
                "by_id" => out.text.push_str(dialect.by_id),
                table => out.table(self.schema, table),
            }
            rest = after;
        }
        out.text.push_str(rest);
        // What is left belongs to PostgreSQL's own `$1`, `$2`.
        out.bound.extend(values);
        Ok(Statement::from_sql_and_values(backend, out.text, out.bound))
    }
}

fn malformed() -> Error {
    Error::new(ErrorKind::Misconfigured, "a statement's placeholders and values do not match")
}

struct Rendered {
    dialect: &'static Dialect,
    text: String,
    bound: Vec<Value>,
}

impl Rendered {
    fn parameter(&mut self, value: Value) {
        self.bound.push(value);
        if self.dialect.numbered_parameters {
            let _ = write!(self.text, "${}", self.bound.len());
        } else {
            self.text.push('?');
        }
    }

    fn list(&mut self, list: Value) -> Result<(), Error> {
        if self.dialect.numbered_parameters {
            self.text.push_str("= ANY(");
            self.parameter(list);
        } else {
            let Value::Array(_, Some(items)) = list else { return Err(malformed()) };
            self.text.push_str("IN (");
            self.text.push_str(&if items.is_empty() {
                "NULL".into()
            } else {
                vec!["?"; items.len()].join(", ")
            });
            self.bound.extend(*items);
        }
        self.text.push(')');
        Ok(())
    }

    fn table(&mut self, schema: &Schema, table: &str) {
        let prefix = schema.name().map(|name| format!("\"{}\".", name.replace('"', "\"\"")));
        let prefix = prefix.unwrap_or_default();
        let _ = match table.strip_prefix('#') {
            None => write!(self.text, "{prefix}{table}"),
            Some(table) => {
                let literal = prefix.replace('\\', "\\\\").replace('\'', "''");
                write!(self.text, "E'{literal}{table}'::regclass::oid::bigint")
            }
        };
    }
}
