//! Asks the database which tables, columns, indexes and guards it has.

use onetime::{
    Db, Error, Schema,
    kit::{Engine, Sql},
};

/// The table's columns, or none if there is no such table.
pub(crate) async fn columns(
    db: &impl Db,
    schema: &Schema,
    table: &str,
) -> Result<Vec<String>, Error> {
    let select = match Engine::of(db)? {
        Engine::Postgres => {
            let text =
                "SELECT attname::text AS name FROM pg_attribute WHERE attrelid = to_regclass(?)";
            let qualified = Sql::new(schema, format!("{{{table}}}")).build_for(db)?.sql;
            Sql::new(schema, text).bind(qualified)
        }
        Engine::Sqlite => Sql::new(schema, "SELECT name FROM pragma_table_info(?)").bind(table),
        Engine::MySql => {
            let text = "SELECT CAST(column_name AS CHAR) AS name FROM information_schema.columns \
                        WHERE table_schema = DATABASE() AND table_name = ?";
            Sql::new(schema, text).bind(table)
        }
    };
    select.column(db, "name").await
}

pub(crate) async fn has_table(db: &impl Db, schema: &Schema, table: &str) -> Result<bool, Error> {
    Ok(!columns(db, schema, table).await?.is_empty())
}

/// Whether Citus manages this PostgreSQL table. The migrator may not have been told so.
pub(crate) async fn is_distributed(
    db: &impl Db,
    schema: &Schema,
    table: &str,
) -> Result<bool, Error> {
    let has_citus = "SELECT COUNT(to_regclass('pg_catalog.pg_dist_partition'))";
    let is_listed = format!(
        "SELECT COUNT(*) FROM pg_catalog.pg_dist_partition WHERE logicalrelid = {{#{table}}}"
    );
    Ok(Sql::new(schema, has_citus).number(db).await? > 0
        && Sql::new(schema, is_listed).number(db).await? > 0)
}

/// The table's indexes that are fully built.
pub(crate) async fn indexes(
    db: &impl Db,
    schema: &Schema,
    table: &str,
) -> Result<Vec<String>, Error> {
    let text = match Engine::of(db)? {
        Engine::Postgres => format!(
            "SELECT relname::text AS name FROM pg_index JOIN pg_class ON oid = indexrelid \
             WHERE indrelid = {{#{table}}} AND indisvalid"
        ),
        Engine::Sqlite => format!("SELECT name FROM pragma_index_list('{table}')"),
        Engine::MySql => format!(
            "SELECT CAST(index_name AS CHAR) AS name FROM information_schema.statistics \
             WHERE table_schema = DATABASE() AND table_name = '{table}'"
        ),
    };
    Sql::new(schema, text).column(db, "name").await
}

/// Whether the table should have a guard in force on this engine, and has none.
pub(crate) async fn lacks_guard(db: &impl Db, schema: &Schema, table: &str) -> Result<bool, Error> {
    let guards = match Engine::of(db)? {
        // A foreign key is enforced by triggers, which can be switched off.
        Engine::Postgres => format!(
            "SELECT COUNT(*) FROM pg_constraint AS guard WHERE conrelid = {{#{table}}} \
             AND confrelid = {{#onetime_never}} AND condeferred \
             AND current_setting('session_replication_role') <> 'replica' AND NOT EXISTS \
             (SELECT FROM pg_trigger WHERE tgconstraint = guard.oid AND tgenabled = 'D')"
        ),
        Engine::Sqlite => format!(
            "SELECT COUNT(*) FROM pragma_foreign_key_list('{table}'), pragma_foreign_keys \
             WHERE \"table\" = 'onetime_never' AND foreign_keys"
        ),
        Engine::MySql => return Ok(false),
    };
    Ok(Sql::new(schema, guards).number(db).await? == 0)
}
