//! Shows that the explorer can fail. The proxy takes one lock, fence or condition out of the statements
//! on their way, and some order must then break a guarantee.

use crate::{
    cases::*,
    explorer::{Case, Explorer},
    on_one_thread,
    wire::Edit,
};

const MOST_RUNS: u64 = 1500;

fn is_noticed<C: Case>(callers: usize, edit: Edit, broken: &str) {
    on_one_thread(async |t| {
        match Explorer::new::<C>(t, callers, edit)
            .await
            .explore::<C>(false, MOST_RUNS, MOST_RUNS)
            .await
        {
            Ok(coverage) => panic!("nothing broke in {coverage}"),
            Err(violation) => assert!(violation.broken.contains(broken), "{violation:?}"),
        }
    });
}

/// The statement with each text replaced, if it names this table.
fn replace(statement: &str, table: &str, changes: &[(&str, &str)]) -> String {
    let changes = changes.iter().filter(|_| statement.contains(table));
    changes.fold(statement.into(), |statement, (old, new)| statement.replace(old, new))
}

macro_rules! removals {
    ($($name:ident: $case:ty, $callers:literal callers, in $table:literal $changes:expr => $broken:literal;)*) => {
        mod postgres {
            use super::*;
            $(
                #[test]
                #[ignore = "needs PostgreSQL: use tests/run"]
                fn $name() {
                    is_noticed::<$case>($callers, |statement| replace(statement, $table, &$changes), $broken);
                }
            )*
        }
    };
}

removals! {
    without_the_claims_conflict: OneKey, 2 callers,
        in "onetime_claims" [("DO NOTHING", "DO UPDATE SET claim_id = excluded.claim_id, guard = 1")]
        => "not there once";
    without_the_nonces_conflict: NonceAndPruner, 2 callers,
        in "onetime_nonce" [("DO NOTHING RETURNING", "DO UPDATE SET guard = excluded.guard RETURNING")]
        => "was not refused";
    without_the_horizon: NonceAndPruner, 2 callers,
        in "onetime_nonce_horizons" [("pruned_until >= $2", "pruned_until >= $2 AND FALSE")]
        => "was not refused";
    without_the_redeemers_look_for_a_revocation: LinkAndRevocation, 2 callers,
        in "SET used_at" [("AND revoked_at IS NULL", "")]
        => "not exactly one winner";
    without_the_revokers_look_for_a_use: LinkAndRevocation, 2 callers,
        in "SET revoked_at" [("AND used_at IS NULL", "")]
        => "not exactly one winner";
    without_the_redeemers_look_for_a_use: OneCode, 2 callers,
        in "SET used_at" [("AND used_at IS NULL", "")]
        => "exactly once";
    without_the_coupons_limit: LastCouponUse, 2 callers,
        in "onetime_coupons" [("total - used >= $3", "total >= $3")]
        => "exactly once";
    without_the_lock_on_an_external_claim: ChargeAndWebhook, 2 callers,
        in "onetime_claims" [("FOR UPDATE SKIP LOCKED", ""), ("FOR UPDATE", "")]
        => "booked once";
    without_the_lock_on_a_payment: TwoRefunds, 2 callers,
        in "onetime_payments" [("FOR UPDATE", "")]
        => "not exactly one refund";
    without_the_leases_fence: MessageAndRelays, 3 callers,
        in "'delivered'" [("AND lease_id = $3", "AND $3::uuid IS NOT NULL")]
        => "commit once";
    without_the_lock_on_a_schedule: OneTick, 2 callers,
        in "onetime_schedules" [("FOR UPDATE SKIP LOCKED", "")]
        => "exactly one message";
    without_the_flows_version: FlowAndCancellation, 2 callers,
        in "onetime_flows" [("AND version = $12", "AND $12::bigint IS NOT NULL")]
        => "";
    without_the_lock_on_a_flow: FlowAndCancellation, 2 callers,
        in "onetime_flows" [("FOR UPDATE", "")]
        => "";
}
