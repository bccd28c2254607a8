//! What a visitor can do, and the words for it.

use onetime::Error;

use super::{fields::invalid, view::Button, visit::Visit};
use crate::{Item, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Retry,
    RetryAll,
    Discard,
    Resend,
    Pause,
    Resume,
    Release,
    GiveUp,
    Dismiss,
    Revoke,
    RevokeAll,
    Enable,
    Disable,
    Recover,
    RunAgain,
    RetryFlow,
    CancelFlow,
    SkipStep,
    SwitchOff,
    SwitchOn,
    RunNow,
    Remove,
    Prune,
    Erase,
}

pub(super) struct Words {
    /// The button's label, and the action's name in a form.
    pub verb: &'static str,
    /// With `#` for the count and the noun.
    pub asked: &'static str,
    pub done: &'static str,
    pub noun: &'static str,
    /// An action that has a warning must be confirmed.
    pub warning: &'static str,
}

impl Action {
    const ALL: [Self; 24] = {
        use Action::*;
        [
            Retry, RetryAll, Discard, Resend, Pause, Resume, Release, GiveUp, Dismiss, Revoke,
            RevokeAll, Enable, Disable, Recover, RunAgain, RetryFlow, CancelFlow, SkipStep,
            SwitchOff, SwitchOn, RunNow, Remove, Prune, Erase,
        ]
    };

    #[rustfmt::skip]
    pub(super) fn words(self) -> Words {
        let (verb, asked, done, noun, warning) = match self {
            Self::Retry => ("Retry", "Retry #", "Retried #", "message",
                "Dead and failing messages are sent now, with all their attempts ahead of them."),
            Self::RetryAll => ("Retry all dead", "Retry #", "Retried #", "message",
                "Every dead message that matches is sent again, including any that dies before you confirm."),
            Self::Discard => ("Discard", "Discard #", "Discarded #", "message",
                "Unfinished messages are given up, and are not delivered. One that waits in line behind them goes ahead."),
            Self::Resend => ("Resend", "Resend #", "Resent #", "message",
                "Delivered messages go out again under the same ids. A receiver that does not notice repeats acts twice."),
            Self::Pause => ("Pause", "Pause #", "Paused #", "topic", ""),
            Self::Resume => ("Resume", "Resume #", "Resumed #", "topic", ""),
            Self::Release => ("Release", "Release #", "Released #", "request",
                "A retry then runs again, so first check what the application wrote."),
            Self::GiveUp => ("Give up", "Give up #", "Gave up #", "request",
                "You declare that the gateway has nothing under this id, so check there first. Within minutes a payment is then closed as not made, and any other call is sent again."),
            Self::Dismiss => ("Dismiss", "Dismiss #", "Dismissed #", "difference",
                "It comes back only for a new finding. First put your books right, or refund the customer."),
            Self::Revoke => ("Revoke", "Revoke #", "Revoked #", "link", "It stops working at once. This cannot be undone."),
            Self::RevokeAll => ("Revoke all valid links", "Revoke #", "Revoked #", "link", "They stop working at once. This cannot be undone."),
            Self::Enable => ("Enable", "Enable #", "Enabled #", "endpoint", ""),
            Self::Disable => ("Disable", "Disable #", "Disabled #", "endpoint",
                "Events are skipped while it is off. Once you enable it again, you can send it what it missed."),
            Self::Recover => ("Send what it missed", "Send #", "Queued #", "missed event",
                "Events that have not arrived at this endpoint go out now. None that did arrive is sent again."),
            Self::RunAgain => ("Run again", "Run # again", "Ran # again", "event",
                "The application handles the event now, unless it has done so meanwhile. The sender's own retry then does nothing."),
            Self::RetryFlow => ("Retry the step", "Retry #", "Retried #", "flow", ""),
            Self::CancelFlow => ("Cancel the flow", "Cancel #", "Cancelled #", "flow",
                "Its finished steps are undone in reverse, and its payments are refunded."),
            Self::SkipStep => ("Skip the step", "Skip #", "Skipped #", "step",
                "The flow goes on as if this had been seen to, so first do it by hand. If the step is a refund, nobody is refunded."),
            Self::SwitchOff => ("Switch off", "Switch off #", "Switched off #", "code", "Nobody can use it until it is switched on again."),
            Self::SwitchOn => ("Switch on", "Switch on #", "Switched on #", "code", ""),
            Self::RunNow => ("Run now", "Run # now", "Started #", "schedule", "Its job runs once more. Its regular runs stay as they are."),
            Self::Remove => ("Remove", "Remove #", "Removed #", "schedule", "It runs no more. One that is still in the application's code comes back."),
            Self::Prune => ("Delete them now", "Delete #", "Deleted #", "old record", "They are past their retention. A very late retry of one of these requests then runs again."),
            Self::Erase => ("Erase this customer", "Erase #", "Erased #", "record",
                "This cannot be undone. Their unsent messages are dropped. Their payments keep their amounts, and their requests still cannot run twice."),
        };
        Words { verb, asked, done, noun, warning }
    }

    /// Whether it concerns every partition.
    pub(super) fn is_for_all(self) -> bool {
        matches!(self, Self::Pause | Self::Resume | Self::Prune)
    }

    /// The kind of record that it takes by id, and the states in which it may apply to one.
    pub(super) fn applies_to(self) -> Option<(Kind, &'static [&'static str])> {
        Some(match self {
            Self::Retry => (Kind::Message, &["dead", "failing", "pending"]),
            Self::Discard => (Kind::Message, &["dead", "failing", "pending", "waiting"]),
            Self::Resend => (Kind::Message, &["delivered"]),
            Self::Release => (Kind::Request, &["abandoned"]),
            Self::GiveUp => (Kind::Request, &["unsettled"]),
            Self::Revoke => (Kind::Link, &["valid"]),
            Self::Enable => (Kind::Endpoint, &["disabled"]),
            Self::Disable | Self::Recover => (Kind::Endpoint, &["enabled", "failing"]),
            Self::RunAgain => (Kind::Received, &["failed"]),
            Self::RetryFlow => (Kind::Flow, &["stuck", "running", "undoing"]),
            Self::CancelFlow => (Kind::Flow, &["stuck", "running"]),
            Self::SkipStep => (Kind::Flow, &["stuck"]),
            Self::SwitchOff => (Kind::Coupon, &["valid", "not yet valid", "used up"]),
            Self::SwitchOn => (Kind::Coupon, &["switched off"]),
            Self::RunNow | Self::Remove => (Kind::Schedule, &["on time", "overdue"]),
            Self::RetryAll
            | Self::Pause
            | Self::Resume
            | Self::Dismiss
            | Self::RevokeAll
            | Self::Prune
            | Self::Erase => return None,
        })
    }

    /// Why the visitor may not do this, if they may not.
    pub(super) fn refusal(self, visit: &Visit) -> Option<&'static str> {
        if !visit.visitor.may_act {
            Some("You may look, but not change anything.")
        } else if self == Self::Erase && !visit.visitor.may_erase {
            Some("You may not erase customers.")
        } else if self.is_for_all() && visit.own().is_some() {
            Some("This concerns all tenants, so you may not do it.")
        } else {
            None
        }
    }

    pub(super) fn is_allowed(self, visit: &Visit) -> bool {
        self.refusal(visit).is_none()
    }

    /// Its button, if the visitor may use it. The first field names what it acts on.
    pub(super) fn button<const N: usize>(
        self,
        visit: &Visit,
        fields: [(&'static str, &str); N],
    ) -> Option<Button> {
        let verb = self.words().verb;
        let is_grave = matches!(
            self,
            Self::Discard
                | Self::RevokeAll
                | Self::CancelFlow
                | Self::SkipStep
                | Self::Remove
                | Self::Erase
        );
        self.is_allowed(visit).then(|| Button {
            action: verb,
            label: verb.into(),
            about: fields.first().map(|&(_, about)| about.into()).unwrap_or_default(),
            class: if is_grave { "danger" } else { "" },
            fields: fields.map(|(name, value)| (name, value.into())).into(),
            input: None,
        })
    }

    /// Its button for one record, if it applies to that.
    pub(super) fn on(self, visit: &Visit, item: &Item) -> Option<Button> {
        self.applies_to()
            .filter(|(kind, states)| *kind == item.kind && states.contains(&&*item.state))?;
        self.button(visit, [("id", &item.id.to_string())])
    }
}

impl std::str::FromStr for Action {
    type Err = Error;

    fn from_str(verb: &str) -> Result<Self, Error> {
        let found =
            Self::ALL.into_iter().find(|action| action.words().verb.eq_ignore_ascii_case(verb));
        found.ok_or_else(|| invalid("There is no such action."))
    }
}
