//! Where the starter's models take `&DatabaseConnection`, these take `&impl Db`.

use loco_rs::{
    auth::jwt::JWT,
    model::{ModelError, ModelResult},
};
use onetime::Db;
use sea_orm::{NotSet, Set, TransactionSession, entity::prelude::*};
use sea_orm_migration::prelude::{DeriveMigrationName, MigrationTrait, SchemaManager};

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "users")]
pub struct Model {
    #[sea_orm(primary_key)]
    pub id: i64,
    pub pid: Uuid,
    #[sea_orm(unique)]
    pub email: String,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}

impl Model {
    pub async fn find_by_email(db: &impl Db, email: &str) -> ModelResult<Self> {
        Entity::find()
            .filter(Column::Email.eq(email))
            .one(db)
            .await?
            .ok_or(ModelError::EntityNotFound)
    }

    pub async fn find_by_pid(db: &impl Db, pid: &str) -> ModelResult<Self> {
        let pid = Uuid::parse_str(pid).map_err(|error| ModelError::Any(error.into()))?;
        Entity::find().filter(Column::Pid.eq(pid)).one(db).await?.ok_or(ModelError::EntityNotFound)
    }

    pub fn generate_jwt(&self, secret: &str, expiration: u64) -> ModelResult<String> {
        Ok(JWT::new(secret).generate_token(expiration, self.pid.to_string(), Default::default())?)
    }

    /// Like the starter's, it begins a transaction of its own, and drops it to refuse.
    pub async fn create(db: &impl Db, email: &str) -> ModelResult<Self> {
        let txn = db.begin().await?;
        if Self::find_by_email(&txn, email).await.is_ok() {
            return Err(ModelError::EntityAlreadyExists);
        }
        let pid = Set(Uuid::new_v4());
        let user = ActiveModel { id: NotSet, pid, email: Set(email.into()) }.insert(&txn).await?;
        txn.commit().await?;
        Ok(user)
    }
}

#[derive(DeriveMigrationName)]
pub struct CreateUsers;

#[async_trait::async_trait]
impl MigrationTrait for CreateUsers {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        let schema = sea_orm::Schema::new(manager.get_database_backend());
        manager.create_table(schema.create_table_from_entity(Entity)).await
    }
}
