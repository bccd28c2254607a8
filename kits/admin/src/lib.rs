//! The operator's view of all of onetime's tables, and the `onetime` command line over it.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), onetime::Error> {
//! # let db = sea_orm::Database::connect("sqlite::memory:").await?;
//! let admin = onetime_admin::Admin::new(db);
//! admin.migrator().up(admin.db()).await?;
//!
//! assert!(admin.doctor().await?.iter().all(|finding| finding.is_healthy()));
//! assert_eq!(admin.claims().stats(admin.db()).await?.claims, 0);
//! # Ok(()) }
//! ```
//!
//! # Features
//!
//! - `cli` (default): the `onetime` binary, with all three drivers and rustls. Turn it off to
//!   build an admin page on the library alone.

mod doctor;

use onetime::{Maintenance, Schema, claims::Claims};
use onetime_dispatch::DispatchRecords;
use onetime_migration::Migrator;
use onetime_outbox::Outbox;
use onetime_redemption::LinkRecords;
use onetime_webhook::WebhookRecords;
use sea_orm::DatabaseConnection;

pub use doctor::Finding;

/// Hands out each crate's operator API, set up for one database and schema.
#[derive(Clone, Debug)]
#[must_use]
pub struct Admin {
    db: DatabaseConnection,
    schema: Schema,
}

impl Admin {
    /// The tables in the default schema.
    pub fn new(db: DatabaseConnection) -> Self {
        Self { db, schema: Schema::default() }
    }

    /// Uses the tables in this schema.
    pub fn schema(self, schema: Schema) -> Self {
        Self { schema, ..self }
    }

    /// The pool, for the calls below.
    pub fn db(&self) -> &DatabaseConnection {
        &self.db
    }

    /// Migrations.
    pub fn migrator(&self) -> Migrator {
        Migrator::new().schema(self.schema.clone())
    }

    /// Claims of every operation.
    pub fn claims(&self) -> Claims {
        Claims::new().schema(self.schema.clone())
    }

    /// Messages of every topic.
    pub fn outbox(&self) -> Outbox {
        Outbox::new().schema(self.schema.clone())
    }

    /// Links of every purpose.
    pub fn links(&self) -> LinkRecords {
        LinkRecords::new().schema(self.schema.clone())
    }

    /// The log of webhooks' deliveries.
    pub fn webhooks(&self) -> WebhookRecords {
        WebhookRecords::new().schema(self.schema.clone())
    }

    /// Customers' endpoints, and the log of what was sent to them.
    pub fn endpoints(&self) -> DispatchRecords {
        DispatchRecords::new().schema(self.schema.clone())
    }

    /// Pruning, reaping and erasing, over all the tables.
    pub fn maintenance(&self) -> Maintenance {
        Maintenance::new(self.db.clone())
            .schema(self.schema.clone())
            .with(self.outbox())
            .with(self.links())
            .with(self.webhooks())
            .with(self.endpoints())
            .with(onetime_payment::Payments::new().schema(self.schema.clone()))
    }
}
