//! Makes an effect happen once in a SeaORM application.
//!
//! The claim on a key, your writes and the stored answer commit in one transaction, and a
//! primary key decides every race.
//!
//! ```
//! use onetime::{Error, Fingerprint, Operation, Partition, Scope};
//!
//! static TOP_UP: Operation<i64> = Operation::new("wallet.top_up");
//!
//! # #[tokio::main] async fn main() -> Result<(), Error> {
//! let db = sea_orm::Database::connect("sqlite::memory:").await?;
//! onetime_migration::Migrator::new().up(&db).await?;
//!
//! let identity = Scope::new(Partition::GLOBAL, "account:7")?.key("request-1")?;
//! for retry in [false, true] {
//!     let outcome = TOP_UP
//!         .run(&db, &identity, Fingerprint::of(&500)?, async |_tx| {
//!             // Writes through `_tx` commit with the claim.
//!             Ok::<_, Error>(500)
//!         })
//!         .await?;
//!     assert_eq!((*outcome.value(), outcome.replayed()), (500, retry));
//! }
//! # Ok(()) }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Set up an application: its secret, kits and background work | [`Onetime`] |
//! | Run code once per idempotency key | [`Operation`] |
//! | Accept a signed proof once | [`Nonce`] |
//! | Protect an insert, update or delete | [`entity`] |
//! | Call a peer that cannot share the transaction | [`external`] |
//! | Compose several calls in one commit | [`transaction`] |
//! | Prune, inspect and mend | [`Maintenance`], [`claims`] |
//!
//! # Features
//!
//! - `axum`: [`Error`] and [`Outcome`] can be returned from handlers, and the handle can run beside a server.
//! - `jwt`: `Jwt` verifies JSON Web Tokens, for a [`Nonce`].
//!
//! No database driver, TLS stack or runtime feature of SeaORM is turned on: choose them in
//! your own manifest. Calls must run on Tokio.

pub mod claims;
pub mod entity;
pub mod external;
pub mod kit;
pub mod tables;

mod admission;
mod background;
mod blocking;
mod classify;
mod codec;
mod config;
mod duty;
mod engine;
mod error;
mod fingerprint;
mod group;
mod handle;
mod hash;
#[cfg(feature = "axum")]
mod http;
mod identity;
mod key_header;
mod keyring;
mod maintenance;
mod nonce;
mod observe;
mod operation;
mod outcome;
mod pool;
mod schema;
mod schemas;
mod seen;
mod sending;
mod sql;
mod store;
mod stored;
#[cfg(test)]
mod testing;
mod time;
mod tx;

pub use admission::{Admission, Admit};
pub use classify::{CallInfo, Verdict};
pub use codec::{Codec, Json, MAX_RESPONSE_BYTES, Raw};
pub use error::{BoxError, Error, ErrorKind};
pub use fingerprint::Fingerprint;
pub use handle::{Onetime, Setup, shutdown_signal};
pub use identity::{Identity, Partition, Person, Scope};
pub use keyring::Keyring;
pub use maintenance::{Maintenance, Resealed, SecretInUse, Tally};
#[cfg(feature = "jwt")]
pub use nonce::jwt::Jwt;
pub use nonce::{Nonce, Spender, Verified, Verifier, Window};
pub use operation::{batch::Fresh, settings::Operation};
pub use outcome::Outcome;
pub use pool::{AsPool, Pool, transaction};
pub use schema::{Schema, Schemas};
pub use sql::statement::Cursor;
pub use store::guard::ALLOW_PARTIAL_COMMITS;
pub use time::Clock;
pub use tx::{
    db::{Db, InTransaction},
    handle::Tx,
    nested::NestedTx,
};
