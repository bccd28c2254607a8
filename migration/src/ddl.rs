//! Spells a table for each engine. sea-query cannot write deferred constraints.

use sea_orm::DbBackend;

#[derive(Clone, Copy)]
pub(crate) enum Type {
    Hash,
    Uuid,
    Int16,
    Int32,
    Int64,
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
}

pub(crate) struct Engine {
    pub backend: DbBackend,
    pub mariadb: bool,
}

impl Engine {
    /// Statements for `onetime::kit::Sql`. All can be repeated, since MySQL commits each.
    pub(crate) fn create(&self, table: &Table) -> Vec<String> {
        let mut parts: Vec<String> = (table.columns.iter())
            .map(|&(name, kind, nullable)| {
                format!("{name} {}{}", self.spell(kind), if nullable { "" } else { " NOT NULL" })
            })
            .collect();
        parts.push(format!("PRIMARY KEY ({})", table.columns[0].0));
        let head = format!("CREATE TABLE IF NOT EXISTS {{{}}}", table.name);
        if self.backend == DbBackend::MySql {
            parts.extend(table.indexes.iter().map(|index| {
                format!("INDEX {} ({})", index.name, index.on_mysql.unwrap_or(index.columns))
            }));
            // The `_bin` collation that both have still ignores trailing spaces.
            let collation = if self.mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" };
            let options = format!("ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE {collation}");
            return vec![format!("{head} ({}) {options}", parts.join(", "))];
        }
        parts.extend(table.guard.map(|name| {
            format!(
                "CONSTRAINT {name} FOREIGN KEY (guard) REFERENCES {{onetime_never}} (id) \
                 DEFERRABLE INITIALLY DEFERRED"
            )
        }));
        let indexes = table.indexes.iter().map(|Index { name, columns, only, .. }| {
            let only = only.map(|condition| format!(" WHERE {condition}")).unwrap_or_default();
            format!("CREATE INDEX IF NOT EXISTS {name} ON {{{}}} ({columns}){only}", table.name)
        });
        [format!("{head} ({})", parts.join(", "))].into_iter().chain(indexes).collect()
    }

    fn spell(&self, kind: Type) -> &'static str {
        let [postgres, mysql, sqlite] = match kind {
            Type::Hash => ["bytea", "BINARY(32)", "BLOB"],
            Type::Uuid => ["uuid", "BINARY(16)", "BLOB"],
            Type::Int16 => ["smallint"; 3],
            Type::Int32 => ["integer"; 3],
            Type::Int64 => ["bigint"; 3],
            Type::Name => ["text COLLATE \"C\"", "VARCHAR(255)", "TEXT"],
            Type::Text => ["text", "MEDIUMTEXT", "TEXT"],
            Type::Bytes => ["bytea", "LONGBLOB", "BLOB"],
        };
        match self.backend {
            DbBackend::Postgres => postgres,
            DbBackend::MySql => mysql,
            _ => sqlite,
        }
    }
}
