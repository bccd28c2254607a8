//! Sends webhooks to your customers' endpoints, as [Standard Webhooks](https://www.standardwebhooks.com).
//!
//! ```
//! use onetime::{Error, Keyring, Partition};
//! use onetime_dispatch::{Dispatch, EndpointSettings, testing};
//! use onetime_outbox::Outbox;
//!
//! # #[tokio::main] async fn main() -> Result<(), Error> {
//! # let db = sea_orm::Database::connect("sqlite::memory:").await?;
//! # onetime_migration::Migrator::new().up(&db).await?;
//! # let secret = [7; 32];
//! let dispatch = Dispatch::new(Outbox::new(), Keyring::new([secret])?);
//! # let dispatch = dispatch.resolver(testing::hosts([]));
//! let tenant = Partition::new("acme")?;
//! let settings = EndpointSettings::new().url("https://acme.example/hooks").events(["order.*"]);
//! let created = dispatch.create(&db, &tenant, settings).await?; // Show them `created.secret()`.
//!
//! onetime::transaction(&db, async |tx| dispatch.publish(tx, &tenant, "order.paid", &7).await).await?;
//! // In production, a relay from `dispatch.add_to(relay, db)` now delivers it.
//! assert_eq!(testing::published(&dispatch, &db, &tenant).await?[0]["data"], 7);
//! # Ok(()) }
//! ```
//!
//! # Features
//!
//! - `send` (default): `Dispatch`. Without it, only [`DispatchRecords`] is left.
//! - `axum`: `Dispatch::routes`, with which customers manage their endpoints.

mod endpoint;
mod records;
#[cfg(feature = "axum")]
mod routes;
#[cfg(feature = "send")]
mod send;
#[cfg(feature = "send")]
pub mod testing;

pub use endpoint::{Attempt, EndpointRecord};
pub use records::DispatchRecords;
#[cfg(feature = "send")]
pub use send::{dispatch::Dispatch, manage::Created, settings::EndpointSettings};
