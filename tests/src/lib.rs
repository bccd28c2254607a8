//! The harness: real databases, a table that counts effects, and stand-ins on loopback.

#![allow(missing_docs, reason = "not published")]

pub mod books;
pub mod checkout;
pub mod citus;
pub mod courier;
mod database;
#[cfg(doctest)]
mod manual;
pub mod process;
pub mod proxy;
pub mod receiver;
pub mod stripe;
mod waiting;

pub use database::{Engine, TestDb, effect, run, run_in, run_on, write_effect};
pub use waiting::{cancel_after, until};

/// Serves a router on a free loopback port for as long as the runtime lives, and returns its URL.
pub async fn serve(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await });
    url
}

/// A client that never goes through a proxy from the environment.
pub fn client() -> reqwest::Client {
    reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap()
}

/// Makes a test on each engine of every named `async fn(&TestDb)`. Those that need a server are
/// ignored unless `tests/run` asks for them. `postgres` includes Citus, and `plain_postgres` does not.
#[macro_export]
macro_rules! suite {
    (
        every: [$($every:ident),* $(,)?]
        $(, servers: [$($server:ident),* $(,)?])?
        $(, sqlite: [$($sqlite:ident),* $(,)?])?
        $(, postgres: [$($postgres:ident),* $(,)?])?
        $(, plain_postgres: [$($plain:ident),* $(,)?])?
        $(, citus: [$($citus:ident),* $(,)?])?
        $(, mysql: [$($mysql:ident),* $(,)?])? $(,)?
    ) => {
        $crate::suite!(@on sqlite Sqlite allow(unused_attributes); $($every)* $($($sqlite)*)?);
        $crate::suite!(@on postgres Postgres ignore = "needs PostgreSQL: use tests/run";
            $($every)* $($($server)*)? $($($postgres)*)? $($($plain)*)?);
        $crate::suite!(@on citus Citus ignore = "needs Citus: set ONETIME_CITUS_BIN, and use tests/run";
            $($every)* $($($server)*)? $($($postgres)*)? $($($citus)*)?);
        $crate::suite!(@on mysql MySql ignore = "needs MariaDB or MySQL: use tests/run";
            $($every)* $($($server)*)? $($($mysql)*)?);

        $crate::suite!(@on mysql_snapshot MySqlSnapshot ignore = "needs MariaDB or MySQL: use tests/run";
            $($($server)*)? $($($mysql)*)?);
        $crate::suite!(@on mysql_read_committed_every_level MySqlReadCommitted ignore = "set ONETIME_EVERY_LEVEL, and use tests/run";
            $($every)* $($($server)*)? $($($mysql)*)?);
        $crate::suite!(@on mysql_snapshot_every_level MySqlSnapshot ignore = "set ONETIME_EVERY_LEVEL, and use tests/run";
            $($every)*);
    };
    (@on $module:ident $engine:ident $attribute:meta; $($name:ident)*) => {
        mod $module {
            $(
                #[test]
                #[$attribute]
                fn $name() {
                    $crate::run($crate::Engine::$engine, super::$name);
                }
            )*
        }
    };
}

/// The ordering key of the message that the fault tests' effect `kind-number` sends, if it has one.
///
/// The numbers in a name are added up. By the last alone, every coupon's customer 1 would share a line,
/// which then gets messages faster than one at a time can be delivered among the faults.
pub fn line_of(effect: &str) -> Option<String> {
    let number: u64 =
        effect.rsplit('-').map_while(|part| part.parse::<u64>().ok()).reduce(|a, b| a + b)?;
    Some(number % 48).filter(|&line| line < 32).map(|line| line.to_string())
}

/// The job that the fault runs put on a schedule.
pub const TICK: onetime_outbox::Job<onetime_outbox::Tick> = onetime_outbox::Job::new("tick");
