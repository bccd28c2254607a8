use jiff::tz::TimeZone;
use onetime::{Error, ErrorKind, Partition};

/// Who is using the [console](crate::Admin::console), and what they may do. Your authoriser returns it.
///
/// ```
/// # use onetime::Partition;
/// # use onetime_admin::Visitor;
/// # fn main() -> Result<(), onetime::Error> {
/// let on_call = Visitor::operator("on-call").sees_payloads(true);
/// let support = Visitor::reader("support").confined_to(Partition::new("acme")?);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Visitor {
    pub(super) name: String,
    pub(super) may_act: bool,
    pub(super) may_erase: bool,
    pub(super) sees_payloads: bool,
    pub(super) partition: Option<Partition>,
    pub(super) zone: TimeZone,
}

impl Visitor {
    /// Someone who may look, and change nothing. The name goes into the log, and into the table of actions.
    pub fn reader(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            may_act: false,
            may_erase: false,
            sees_payloads: false,
            partition: None,
            zone: TimeZone::UTC,
        }
    }

    /// Someone who may also put things right: retry, cancel, revoke and so on.
    pub fn operator(name: impl Into<String>) -> Self {
        Self { may_act: true, ..Self::reader(name) }
    }

    /// Lets an operator erase a customer, which cannot be undone. It is off by default.
    pub fn may_erase(self, may_erase: bool) -> Self {
        Self { may_erase, ..self }
    }

    /// Lets them open payloads and results, and read what may quote those: handlers' errors,
    /// endpoints' answers and endpoints' whole URLs. It is off by default.
    pub fn sees_payloads(self, sees_payloads: bool) -> Self {
        Self { sees_payloads, ..self }
    }

    /// Hides every other partition from them, on every page and in every action. They cannot see
    /// the database's health, or pause a topic, since those concern all partitions.
    pub fn confined_to(self, partition: Partition) -> Self {
        Self { partition: Some(partition), ..self }
    }

    /// Shows and reads times in this zone, such as `Europe/Berlin`. The default is UTC.
    pub fn time_zone(self, name: &str) -> Result<Self, Error> {
        let unknown = |_| {
            Error::new(
                ErrorKind::Misconfigured,
                format!("{name:?} is no time zone, such as Europe/Berlin"),
            )
        };
        Ok(Self { zone: TimeZone::get(name.trim()).map_err(unknown)?, ..self })
    }

    pub(super) fn may_see(&self, partition: &str) -> bool {
        self.partition.as_ref().is_none_or(|own| own.as_str() == partition)
    }

    /// The partition that a page shows: the one that was asked for, or else their own or all.
    pub(super) fn narrow(&self, asked: Option<&str>) -> Result<Option<Partition>, Error> {
        match asked {
            Some(name) if self.may_see(name) => Partition::tenant_or_global(name).map(Some),
            Some(_) => Err(Error::new(ErrorKind::NotFound, "You can see only your own tenant.")),
            None => Ok(self.partition.clone()),
        }
    }
}
