//! The application's own entity and migrator.

use sea_orm_migration::prelude::*;

pub mod entry {
    use sea_orm::{NotSet, Set, entity::prelude::*};

    #[sea_orm::model]
    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "entry")]
    pub struct Model {
        #[sea_orm(primary_key)]
        pub id: i64,
        pub kind: String,
    }

    impl ActiveModelBehavior for ActiveModel {}

    pub async fn write(db: &impl ConnectionTrait, kind: &str) -> Result<i64, onetime::Error> {
        Ok(ActiveModel { id: NotSet, kind: Set(kind.into()) }.insert(db).await?.id)
    }
}

#[derive(DeriveMigrationName)]
struct CreateEntries;

#[async_trait::async_trait]
impl MigrationTrait for CreateEntries {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        let schema = sea_orm::Schema::new(manager.get_database_backend());
        manager.create_table(schema.create_table_from_entity(entry::Entity)).await
    }
}

pub struct Migrator;

impl MigratorTrait for Migrator {
    fn migrations() -> Vec<Box<dyn MigrationTrait>> {
        let mut migrations = onetime_migration::Migrator::new().migrations();
        migrations.push(Box::new(CreateEntries));
        migrations
    }
}
