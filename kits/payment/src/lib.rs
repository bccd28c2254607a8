//! Charges that happen once per account and client key, in your own ledger or through a gateway.
//!
//! ```
//! use onetime::{Error, Partition, Scope};
//! use onetime_payment::{Charge, Payments, Status};
//!
//! # #[tokio::main] async fn main() -> Result<(), Error> {
//! # let db = sea_orm::Database::connect("sqlite::memory:").await?;
//! # onetime_migration::Migrator::new().up(&db).await?;
//! let payments = Payments::new();
//! let account = Scope::new(Partition::GLOBAL, "account:7")?;
//! let charge = Charge::new(account.key("client-key-1")?, 500, "EUR")?;
//!
//! for retry in [false, true] {
//!     let charged = payments.charge(&db, &charge, async |tx| {
//!         // Write the ledger entry through `tx`.
//!         Ok::<_, Error>(Status::Captured(tx.claim_id()))
//!     });
//!     assert_eq!(charged.await?.replayed(), retry);
//! }
//! # Ok(()) }
//! ```
//!
//! For a charge that leaves the database, see [`Payments::through`].
//!
//! # Features
//!
//! - `axum`: [`Charged`] can be returned from handlers.
//! - `stripe`: `Stripe`, a [`Gateway`] for PaymentIntents.

pub mod testing;

mod charge;
mod charged;
mod gateway;
mod payments;
#[cfg(feature = "stripe")]
mod stripe;

pub use charge::{Charge, Terms};
pub use charged::{Charged, Status};
pub use gateway::{Gateway, GatewayPayments, Ledger, Settlement};
pub use payments::Payments;
#[cfg(feature = "stripe")]
pub use stripe::Stripe;
