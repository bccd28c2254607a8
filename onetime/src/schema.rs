use std::sync::Arc;

use crate::{
    error::{Error, ErrorKind},
    identity::check_text,
};

tokio::task_local! {
    static CHOSEN: Schema;
}

/// Where the tables live. The default is the schema of the enclosing [`scope`](Self::scope), or
/// else wherever the connection looks for tables.
///
/// A named schema is for PostgreSQL only, and must exist. Either give the same one to the migrator
/// and to every operation and kit, or give them none and choose it for each request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Schema(Option<Arc<Named>>);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Named {
    name: String,
    is_distributed: bool,
}

impl Schema {
    pub(crate) const DEFAULT: Self = Self(None);

    /// A PostgreSQL schema by its exact name: 1-63 bytes, since a longer one would be truncated.
    pub fn new(name: &str) -> Result<Self, Error> {
        Self::named(name, false)
    }

    /// A schema that Citus has put on one of its workers. It works as [`new`](Self::new) does, with
    /// statements that Citus can commit in one phase.
    pub fn distributed(name: &str) -> Result<Self, Error> {
        Self::named(name, true)
    }

    pub(crate) fn named(name: &str, is_distributed: bool) -> Result<Self, Error> {
        check_text(ErrorKind::Misconfigured, "a schema's name", name, 63)?;
        Ok(Self(Some(Arc::new(Named { name: name.into(), is_distributed }))))
    }

    /// The name, unless this is the default.
    pub fn name(&self) -> Option<&str> {
        self.0.as_ref().map(|named| &*named.name)
    }

    /// Runs `work` in this schema: every operation and kit that was given no schema uses this one.
    /// The transactions that onetime begins also look here first for your own tables.
    ///
    /// A task that you spawn is outside the scope, unless you wrap it in `Schema::current().scope(…)`.
    ///
    /// ```
    /// # use onetime::*;
    /// static EXPORT: Operation<()> = Operation::new("export");
    ///
    /// async fn export(db: &sea_orm::DatabaseConnection, tenant: &str, identity: &Identity) -> Result<(), Error> {
    ///     let run = EXPORT.run(db, identity, Fingerprint::bytes(""), async |_| Ok(()));
    ///     Schema::new(tenant)?.scope(run).await.map(drop)
    /// }
    /// ```
    pub fn scope<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        CHOSEN.scope(self.clone(), work)
    }

    /// The schema of the enclosing [`scope`](Self::scope), or the default outside any.
    pub fn current() -> Self {
        CHOSEN.try_with(Self::clone).unwrap_or_default()
    }
}

/// Whether statements in this schema, or in the scope's, should avoid `INSERT … SELECT`, which
/// Citus commits in two phases.
pub fn is_distributed(schema: &Schema) -> bool {
    resolve(schema).0.is_some_and(|named| named.is_distributed)
}

/// The schema that a statement would use now: this one if it is named, or else the scope's.
pub fn resolve(schema: &Schema) -> Schema {
    if schema.0.is_some() { schema.clone() } else { Schema::current() }
}
