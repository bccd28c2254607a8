//! The three currencies whose minor unit at Stripe is not ISO 4217's.

use onetime::{Error, ErrorKind};

use crate::Terms;

/// The note of a payment whose amounts are converted. Those without it are sent as they are.
pub(super) const ISO: &str = "iso_units";

/// How amounts in ISK, MGA and UGX are counted. It makes no difference to any other currency.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Units {
    /// As ISO 4217 does: whole krónur and shillings, and hundredths of an ariary. They are converted.
    Iso,
    /// As Stripe does: hundredths of a króna or a shilling, and whole ariary. They are sent as they are.
    Stripe,
}

/// ISO's units, and as many of Stripe's as they are worth.
fn ratio(currency: &str) -> Option<(i64, i64)> {
    match currency {
        "isk" | "ugx" => Some((1, 100)),
        "mga" => Some((100, 1)),
        _ => None,
    }
}

/// Decides for a new payment, and for all its later steps.
pub(super) fn fix(units: Option<Units>, terms: &mut Terms) -> Result<(), Error> {
    match (ratio(terms.currency()), units) {
        (None, _) | (Some(_), Some(Units::Stripe)) => {}
        (Some(_), Some(Units::Iso)) => terms.set_note(ISO),
        (Some(_), None) => {
            let detail = "Stripe counts this currency otherwise than ISO 4217: say which you use with `Stripe::units`";
            return Err(Error::new(ErrorKind::Misconfigured, detail));
        }
    }
    Ok(())
}

pub(super) fn to_stripe(terms: &Terms, amount: i64) -> Result<i64, Error> {
    let Some((iso, stripe)) = ratio(terms.currency()).filter(|_| terms.note() == Some(ISO)) else {
        return Ok(amount);
    };
    let converted = (amount / iso).checked_mul(stripe).filter(|_| amount % iso == 0);
    converted.ok_or_else(|| {
        Error::new(ErrorKind::InvalidRequest, "Stripe cannot move this amount of this currency")
    })
}

pub(super) fn to_iso(currency: &str, amount: i64) -> i64 {
    ratio(currency).map_or(amount, |(iso, stripe)| (amount / stripe).saturating_mul(iso))
}
