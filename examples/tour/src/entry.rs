//! The host's own entity: one row for each effect.

use onetime::{Error, Partition};
use sea_orm::{Set, entity::prelude::*};

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "tour_entry")]
pub struct Model {
    #[sea_orm(primary_key)]
    pub id: i64,
    pub tenant: String,
    pub kind: String,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}

pub async fn write(
    db: &impl ConnectionTrait,
    tenant: &Partition,
    kind: &str,
) -> Result<i64, Error> {
    let entry = ActiveModel {
        tenant: Set(tenant.as_str().into()),
        kind: Set(kind.into()),
        ..Default::default()
    };
    Ok(entry.insert(db).await?.id)
}
