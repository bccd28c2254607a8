use std::{io, net::IpAddr, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use ipnet::IpNet;
use onetime::{Error, ErrorKind, Keyring, Tx, kit::Sql};
use onetime_outbox::Outbox;
use reqwest::ClientBuilder;

use super::guard::Guard;
use crate::{DispatchRecords, EndpointRecord};

const HOUR: Duration = Duration::from_secs(60 * 60);

type Register = dyn Fn(&Dispatch) + Send + Sync;
type OnDisabled =
    Arc<dyn Fn(Tx<'static>, EndpointRecord) -> BoxFuture<'static, Result<(), Error>> + Send + Sync>;

/// Keeps customers' endpoints, and sends them events through an [`Outbox`]. It is cheap to clone.
#[derive(Clone, derive_more::Debug)]
#[debug("Dispatch {{ .. }}")]
#[must_use]
pub struct Dispatch {
    pub(crate) outbox: Outbox,
    pub(super) records: DispatchRecords,
    pub(crate) keyring: Keyring,
    pub(super) guard: Guard,
    pub(super) adjust_client: Arc<dyn Fn(ClientBuilder) -> ClientBuilder + Send + Sync>,
    pub(super) on_disabled: Option<OnDisabled>,
    pub(super) max_endpoints: u32,
    pub(super) timeout: Duration,
    pub(super) concurrency: usize,
    pub(super) max_attempts: u32,
    pub(super) backoff: (Duration, Duration),
    pub(super) disable_after: Duration,
    pub(super) log_retention: Duration,
    /// Gives a handle's relay a handler with these settings.
    pub(super) register: Option<Arc<Register>>,
}

impl Dispatch {
    /// A service that you [add to a relay](Self::add_to) yourself. With a handle, use [`of`](Self::of).
    ///
    /// The keyring seals the endpoints' secrets and headers and, if the outbox has none, the events. The tables are those in the outbox's schema.
    pub fn new(outbox: Outbox, keyring: Keyring) -> Self {
        Self {
            records: DispatchRecords::new().schema(outbox.configured_schema().clone()),
            outbox: outbox.or_keyring(keyring.clone()),
            keyring,
            guard: Guard::new(),
            adjust_client: Arc::new(|client| client),
            on_disabled: None,
            max_endpoints: 20,
            timeout: Duration::from_secs(15),
            concurrency: 512,
            max_attempts: 28,
            backoff: (Duration::from_secs(5), 6 * HOUR),
            disable_after: 5 * 24 * HOUR,
            log_retention: 7 * 24 * HOUR,
            register: None,
        }
    }

    /// Lets endpoints be in these networks although they are not public, and use plain HTTP there.
    /// Each is an address or a range such as `10.1.0.0/16`. **Every customer can then reach them.**
    pub fn allow_networks(
        mut self,
        networks: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, Error> {
        for network in networks {
            let text = network.as_ref().trim();
            let parsed = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
            let wrong = |_| {
                Error::new(
                    ErrorKind::Misconfigured,
                    format!("{text:?} is not an address, or a range such as 10.1.0.0/16"),
                )
            };
            self.guard.allowed.push(parsed.map_err(wrong)?);
        }
        Ok(self.registered())
    }

    /// Looks names up with this instead of the system's resolver. Its answers are checked all the same.
    pub fn resolver<F>(
        mut self,
        lookup: impl FnOnce(String) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = io::Result<Vec<IpAddr>>> + Send + 'static,
    {
        self.guard.lookup = Arc::new(move |host| Box::pin(lookup.clone()(host)));
        self.registered()
    }

    /// Adjusts the HTTP client, as to trust a root certificate or to set the `User-Agent`. Redirects,
    /// proxies and the resolver stay as the guard needs them.
    pub fn client(
        self,
        adjust: impl Fn(ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    ) -> Self {
        Self { adjust_client: Arc::new(adjust), ..self }.registered()
    }

    /// Runs once, in the transaction that disables an endpoint for a 410 or for failing. Enqueue a
    /// mail to its owner here. If it fails, the endpoint stays enabled until its next failure.
    pub fn on_disabled<F>(
        self,
        tell: impl FnOnce(Tx<'static>, EndpointRecord) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        Self {
            on_disabled: Some(Arc::new(move |tx, endpoint| Box::pin(tell.clone()(tx, endpoint)))),
            ..self
        }
        .registered()
    }

    /// How many endpoints one partition may have, from 1 to 1,000. The default is 20.
    pub fn max_endpoints(self, endpoints: u32) -> Self {
        Self { max_endpoints: endpoints.clamp(1, 1000), ..self }.registered()
    }

    /// How long a receiver gets to answer. The default is 15 seconds.
    ///
    /// After the status, at most 1 KiB of the answer is read, for at most a second.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }.registered()
    }

    /// How many requests one relay has open at once. The default is 512, of which one endpoint gets 4.
    pub fn concurrency(self, requests: usize) -> Self {
        Self { concurrency: requests, ..self }.registered()
    }

    /// How often an event is tried at one endpoint (at least once). The default is 28 times.
    pub fn max_attempts(self, attempts: u32) -> Self {
        Self { max_attempts: attempts.max(1), ..self }.registered()
    }

    /// As [`Outbox::backoff`]. The default is from 5 seconds to 6 hours, about three days in all.
    ///
    /// If a receiver answers 429, 502 or 504, or fails with `Retry-After`, this relay also holds back the endpoint's
    /// other events. The pause is the `Retry-After`, up to an hour, or else 10 seconds.
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { backoff: (first, longest), ..self }.registered()
    }

    /// Disables an endpoint that has had only failures for this long. The default is 5 days.
    pub fn disable_after(self, disable_after: Duration) -> Self {
        Self { disable_after, ..self }.registered()
    }

    /// How long attempts are kept. The default is 7 days. An event can be sent again for as long as
    /// both this and the outbox's retention last.
    ///
    /// For this long after an endpoint is disabled, its new events are logged as `skipped`. They can be resent or
    /// recovered too.
    pub fn log_retention(self, log_retention: Duration) -> Self {
        Self { log_retention, ..self }.registered()
    }

    /// Reads endpoints and attempts.
    pub fn records(&self) -> &DispatchRecords {
        &self.records
    }

    pub(super) fn registered(self) -> Self {
        self.register.iter().for_each(|register| register(&self));
        self
    }

    pub(super) fn sql<'a>(&'a self, text: impl Into<std::borrow::Cow<'a, str>>) -> Sql<'a> {
        Sql::new(&self.records.schema, text)
    }
}

onetime::upkeep_in_schema!(Dispatch, |dispatch| &dispatch.records.schema);
