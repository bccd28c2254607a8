//! Spells a table for each engine. sea-query cannot write deferred constraints.

use onetime::kit::Engine;

pub(crate) const NULL: bool = true;
pub(crate) const REQUIRED: bool = false;

/// Every part can be repeated, so a migration that was cut off is finished by running it again.
pub(crate) struct Migration {
    pub name: &'static str,
    pub tables: &'static [Table],
    pub changes: &'static [Change],
}

/// A change to a table that may be large and in use. The first name is the table's.
pub(crate) enum Change {
    /// The column allows NULL, so no row is rewritten.
    AddColumn(&'static str, &'static str, Type),
    RenameColumn(&'static str, &'static str, &'static str),
    AddIndex(&'static str, Index),
    Fill(Backfill),
    /// Gives each message its `queue`. That is a hash, which SQLite cannot work out.
    NumberQueues,
    DropTable(&'static str),
    OnPostgres(&'static str),
    /// Left out where Citus has put the table on a worker.
    OnPlainPostgres(&'static str, &'static str),
}

/// Walks along `key`, a column of UUIDs, over the rows that meet `condition`. Each batch of keys is
/// the `{in}` of `statements`, in a transaction of its own.
pub(crate) struct Backfill {
    pub table: &'static str,
    pub key: &'static str,
    pub condition: &'static str,
    pub statements: &'static [&'static str],
}

#[derive(Clone, Copy)]
pub(crate) enum Type {
    Hash,
    Uuid,
    Int16,
    Int32,
    Int64,
    /// Never NULL, and 0 unless it is set. Adding it rewrites no row.
    Int64OrZero,
    /// Up to 255 bytes, compared exactly.
    Name,
    Text,
    Bytes,
}

pub(crate) struct Table {
    pub name: &'static str,
    /// Name, type and whether NULL is allowed. The first is the primary key.
    pub columns: &'static [(&'static str, Type, bool)],
    pub indexes: &'static [Index],
    /// The name of the constraint that a set `guard` column violates at commit.
    pub guard: Option<&'static str>,
}

pub(crate) struct Index {
    pub name: &'static str,
    pub columns: &'static str,
    /// Restricts the index. MySQL has no partial indexes.
    pub only: Option<&'static str>,
    /// What MySQL indexes instead, if `columns` alone would not do.
    pub on_mysql: Option<&'static str>,
    pub is_on_mysql: bool,
}

pub(crate) const fn index(name: &'static str, columns: &'static str) -> Index {
    Index { name, columns, only: None, on_mysql: None, is_on_mysql: true }
}

impl Index {
    /// The statement for PostgreSQL and SQLite.
    pub(crate) fn create(&self, table: &str, manner: &str) -> String {
        let Self { name, columns, only, .. } = self;
        let only = only.map(|condition| format!(" WHERE {condition}")).unwrap_or_default();
        format!("CREATE INDEX {manner} IF NOT EXISTS {name} ON {{{table}}} ({columns}){only}")
    }
}

pub(crate) struct Speller {
    pub engine: Engine,
    pub mariadb: bool,
}

impl Speller {
    /// Statements for `onetime::kit::Sql`. All can be repeated, since MySQL commits each.
    pub(crate) fn create(&self, table: &Table) -> Vec<String> {
        let mut parts: Vec<String> = (table.columns.iter())
            .map(|&(name, kind, nullable)| {
                format!("{name} {}{}", self.spell(kind), if nullable { "" } else { " NOT NULL" })
            })
            .collect();
        parts.push(format!("PRIMARY KEY ({})", table.columns[0].0));
        let head = format!("CREATE TABLE IF NOT EXISTS {{{}}}", table.name);
        match self.engine {
            Engine::MySql => self.with_indexes_inside(table, &head, parts),
            Engine::Postgres | Engine::Sqlite => Self::with_guard(table, &head, parts),
        }
    }

    fn with_indexes_inside(
        &self,
        table: &Table,
        head: &str,
        mut parts: Vec<String>,
    ) -> Vec<String> {
        parts.extend(table.indexes.iter().map(|index| {
            format!("INDEX {} ({})", index.name, index.on_mysql.unwrap_or(index.columns))
        }));
        // The `_bin` collation that both have still ignores trailing spaces.
        let collation = if self.mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" };
        let options = format!("ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE {collation}");
        vec![format!("{head} ({}) {options}", parts.join(", "))]
    }

    fn with_guard(table: &Table, head: &str, mut parts: Vec<String>) -> Vec<String> {
        parts.extend(table.guard.map(|name| {
            format!(
                "CONSTRAINT {name} FOREIGN KEY (guard) REFERENCES {{onetime_never}} (id) \
                 DEFERRABLE INITIALLY DEFERRED"
            )
        }));
        let indexes = table.indexes.iter().map(|index| index.create(table.name, ""));
        [format!("{head} ({})", parts.join(", "))].into_iter().chain(indexes).collect()
    }

    pub(crate) fn spell(&self, kind: Type) -> &'static str {
        let [postgres, mysql, sqlite] = match kind {
            Type::Hash => ["bytea", "BINARY(32)", "BLOB"],
            Type::Uuid => ["uuid", "BINARY(16)", "BLOB"],
            Type::Int16 => ["smallint"; 3],
            Type::Int32 => ["integer"; 3],
            Type::Int64 => ["bigint"; 3],
            Type::Int64OrZero => ["bigint NOT NULL DEFAULT 0"; 3],
            Type::Name => ["text COLLATE \"C\"", "VARCHAR(255)", "TEXT"],
            Type::Text => ["text", "MEDIUMTEXT", "TEXT"],
            Type::Bytes => ["bytea", "LONGBLOB", "BLOB"],
        };
        match self.engine {
            Engine::Postgres => postgres,
            Engine::MySql => mysql,
            Engine::Sqlite => sqlite,
        }
    }
}
