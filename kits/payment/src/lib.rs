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
//! For a charge that leaves the database, see [`Payments::through`]. Its service also has holds and refunds.
//!
//! # Features
//!
//! - `axum`: [`Charged`] can be returned from handlers.
//! - `stripe`: `Stripe`, a [`Gateway`] for PaymentIntents.

pub mod testing;

mod amounts;
mod charge;
mod charged;
mod charging;
mod elsewhere;
mod ends;
mod events;
mod gateway;
mod history;
mod holds;
mod imports;
mod ledger;
mod local;
mod notice;
mod operator;
mod orders;
mod payments;
mod reconcile;
mod records;
mod refunds;
mod service;
#[cfg(feature = "stripe")]
mod stripe;
mod terms;

pub use charge::{Capture, Charge, Refund};
pub use charged::{Charged, Status};
pub use ends::{HoldEnd, RefundEnd, Settlement};
pub use gateway::{Gateway, HoldGateway, RefundGateway};
pub use history::{Entry, EntryKind, Payment, PaymentState};
pub use ledger::{Booking, HoldLedger, Ledger, RefundLedger};
pub use notice::{DisputeStep, Facts, Kind, Listing, Notice};
pub use operator::{PaymentRecord, PaymentRecords};
pub use orders::{Order, OrderGateway, OrderKind, OrderLedger, OrderState, Orders};
pub use payments::Payments;
pub use reconcile::Reconciled;
pub use service::GatewayPayments;
#[cfg(feature = "stripe")]
pub use stripe::{Stripe, Units};
pub use terms::{Options, Terms};
