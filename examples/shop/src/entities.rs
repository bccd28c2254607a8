use sea_orm::{ConnectionTrait, DatabaseConnection, DbErr, Schema};

macro_rules! entity {
    ($module:ident in $table:literal { $($(#[$attribute:meta])* $column:ident: $type:ident,)* }) => {
        pub mod $module {
            use sea_orm::entity::prelude::*;

            #[derive(Clone, Debug, PartialEq, DeriveEntityModel, serde::Serialize, serde::Deserialize)]
            #[sea_orm(table_name = $table)]
            pub struct Model {
                #[sea_orm(primary_key)]
                pub id: i64,
                $($(#[$attribute])* pub $column: $type,)*
            }

            #[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
            pub enum Relation {}

            impl ActiveModelBehavior for ActiveModel {}
        }
    };
}

entity!(charge in "shop_charges" { account: i64, amount: i64, currency: String, });
entity!(order in "shop_orders" { account: i64, details: Json, });
entity!(note in "shop_notes" { account: i64, #[sea_orm(column_type = "Text")] text: String, });
entity!(event in "shop_events" { provider: String, #[sea_orm(column_type = "Text")] event_id: String, });
entity!(confirmation in "shop_confirmations" { subject: String, });

/// A real application has a migrator for this.
pub async fn create_tables(db: &DatabaseConnection) -> Result<(), DbErr> {
    let schema = Schema::new(db.get_database_backend());
    for mut table in [
        schema.create_table_from_entity(charge::Entity),
        schema.create_table_from_entity(order::Entity),
        schema.create_table_from_entity(note::Entity),
        schema.create_table_from_entity(event::Entity),
        schema.create_table_from_entity(confirmation::Entity),
    ] {
        // Of two copies that create a table at once, PostgreSQL fails one.
        if db.execute(table.if_not_exists()).await.is_err() {
            db.execute(&table).await?;
        }
    }
    Ok(())
}
