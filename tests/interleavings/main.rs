//! Tries the orders in which two or three callers' statements can reach PostgreSQL.
//!
//! `ONETIME_ORDERS` adds the larger cases. Those that seem to have no more orders than it says are tried whole,
//! and the others get a tenth as many runs.

mod cases;
mod explorer;
mod gate;
mod removals;
mod search;
mod step;
mod wire;

use std::time::Duration;

use cases::*;
use explorer::{Case, Explorer};
use onetime_tests::{Engine, TestDb, run_in};
use tokio::runtime::Builder;

const RUNS_BY_DEFAULT: u64 = 40;

/// The gate can tell that nothing is left to run only if it shares the callers' thread.
fn on_one_thread(test: impl AsyncFnOnce(&TestDb)) {
    run_in(
        &mut Builder::new_current_thread(),
        TestDb::new(Engine::Postgres),
        Duration::from_secs(6 * 60 * 60),
        test,
    );
}

fn no_order_breaks<C: Case>(name: &str) {
    let asked = std::env::var("ONETIME_ORDERS").ok().map(|runs| runs.parse().unwrap());
    let most_runs = asked.unwrap_or(RUNS_BY_DEFAULT);
    let samples = RUNS_BY_DEFAULT.max(most_runs / 10);
    let sizes = [(2, false), (2, true), (3, false), (3, true)];
    on_one_thread(async |t| {
        for &(callers, may_cut) in &sizes[..if asked.is_some() { 4 } else { 2 }] {
            let explorer = Explorer::new::<C>(t, callers, str::to_owned).await;
            let coverage = explorer.explore::<C>(may_cut, most_runs, samples).await.unwrap();
            println!(
                "{name}, {callers} callers{}: {coverage}",
                if may_cut { " and a cut" } else { "" }
            );
        }
    });
}

macro_rules! cases {
    ($($name:ident: $case:ty,)*) => {
        mod postgres {
            use super::*;
            $(
                #[test]
                #[ignore = "needs PostgreSQL: use tests/run"]
                fn $name() {
                    no_order_breaks::<$case>(stringify!($name));
                }
            )*
        }
    };
}

cases! {
    every_order_of_one_key: OneKey,
    every_order_of_a_nonce_and_the_pruner: NonceAndPruner,
    every_order_of_a_link_and_its_revocation: LinkAndRevocation,
    every_order_of_a_code: OneCode,
    every_order_of_a_coupons_last_use: LastCouponUse,
    every_order_of_a_charge_and_its_webhook: ChargeAndWebhook,
    every_order_of_two_refunds: TwoRefunds,
    every_order_of_a_message_and_its_relays: MessageAndRelays,
    every_order_of_a_tick: OneTick,
    every_order_of_a_flow_and_its_cancellation: FlowAndCancellation,
}
