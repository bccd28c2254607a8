//! The requests that follow a payment.

use onetime::{Error, Identity};
use uuid::Uuid;

use crate::{
    Terms,
    charge::{check_amount, common_options},
};

/// A request to take money that is held. What it leaves is released.
///
/// Its identity must have the scope that the hold had, with a key of its own.
#[derive(Clone, Debug)]
#[must_use]
pub struct Capture {
    pub(crate) identity: Identity,
    pub(crate) terms: Terms,
}

/// A request to give money back.
///
/// Its identity must have the scope that the payment had, with a key of its own. So one account
/// cannot refund another's payment, even if it learns the id.
#[derive(Clone, Debug)]
#[must_use]
pub struct Refund {
    pub(crate) identity: Identity,
    pub(crate) terms: Terms,
}

/// Stands for "all that there is", until the payment's record says how much that is.
pub(crate) const ALL: i64 = 0;

pub(crate) fn step_of(payment_id: Uuid, amount: i64) -> Terms {
    let mut terms = Terms::new(amount, String::new());
    terms.more.payment_id = Some(payment_id);
    terms
}

impl Capture {
    /// Takes all of the hold with this [id](crate::Charged::payment_id).
    pub fn full(identity: Identity, payment_id: Uuid) -> Self {
        Self { identity, terms: step_of(payment_id, ALL) }
    }

    /// Takes a positive amount of it, in minor units.
    pub fn partial(identity: Identity, payment_id: Uuid, amount: i64) -> Result<Self, Error> {
        check_amount(amount).map(|()| Self { identity, terms: step_of(payment_id, amount) })
    }

    common_options!();

    /// Replaces the hold's [fee](crate::Charge::application_fee).
    pub fn application_fee(mut self, amount: i64) -> Self {
        self.terms.more.options.application_fee = Some(amount);
        self
    }
}

impl Refund {
    /// Gives back all that is left of the payment with this [id](crate::Charged::payment_id).
    pub fn full(identity: Identity, payment_id: Uuid) -> Self {
        Self { identity, terms: step_of(payment_id, ALL) }
    }

    /// Gives back a positive amount of it, in minor units.
    pub fn partial(identity: Identity, payment_id: Uuid, amount: i64) -> Result<Self, Error> {
        check_amount(amount).map(|()| Self { identity, terms: step_of(payment_id, amount) })
    }

    common_options!();

    /// Takes the money back from the charge's [destination](crate::Charge::destination). Otherwise
    /// the platform pays for the refund.
    pub fn reverse_transfer(mut self) -> Self {
        self.terms.more.options.reverse_transfer = true;
        self
    }

    /// Also gives back the platform's [fee](crate::Charge::application_fee), in proportion.
    pub fn refund_application_fee(mut self) -> Self {
        self.terms.more.options.refund_application_fee = true;
        self
    }
}
