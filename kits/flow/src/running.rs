//! What a step sees of its flow.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    ops::{Deref, DerefMut},
};

use onetime::{Error, ErrorKind, Scope};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::{RawValue, to_raw_value};
use uuid::Uuid;

/// The largest state, as JSON: 256 KiB.
pub const MAX_STATE_BYTES: usize = 256 << 10;

/// The error with which a step says no, so that the flow is undone. The flow's owner may see the reason.
///
/// Any other final error with a 4xx status does the same, such as a coupon's `none_left`. So does `rate_limited`,
/// before [`no_way_back`](crate::Steps::no_way_back).
pub fn refuse(reason: impl Into<Cow<'static, str>>) -> Error {
    Error::new(ErrorKind::Rejected, reason)
}

/// A flow's state, as its steps get it. It dereferences to your type, and what a step changes is stored with that step.
#[derive(derive_more::Debug)]
#[debug("Running {{ flow_id: {:?}, .. }}", context.flow_id)]
pub struct Running<S> {
    state: S,
    context: Context,
}

/// All that a step may know beside the state.
#[derive(Clone)]
pub(crate) struct Context {
    pub flow_id: Uuid,
    pub scope: Scope,
    /// By the present names of their steps, as are the payments.
    pub signals: BTreeMap<String, Box<RawValue>>,
    pub payments: BTreeMap<String, Uuid>,
}

impl<S> Running<S> {
    /// The flow's id.
    pub fn flow_id(&self) -> Uuid {
        self.context.flow_id
    }

    /// Whose flow this is.
    pub fn scope(&self) -> &Scope {
        &self.context.scope
    }

    /// The value that came with this [signal](crate::Flow::signal), if it has come.
    pub fn signal<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        self.context.signals.get(name).map(|value| decode("the signal's value", value)).transpose()
    }

    /// The payment that this [charging step](crate::Steps::charge) has made, if it has.
    pub fn payment_id(&self, step: &str) -> Option<Uuid> {
        self.context.payments.get(step).copied()
    }
}

impl<S> Deref for Running<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.state
    }
}

impl<S> DerefMut for Running<S> {
    fn deref_mut(&mut self) -> &mut S {
        &mut self.state
    }
}

/// A state that was read for one step.
pub(crate) struct Opened<S> {
    pub running: Running<S>,
    /// The fields that `S` does not know. During a deploy they are a newer replica's, and must not be lost.
    unknown: Fields,
}

type Fields = BTreeMap<String, Box<RawValue>>;

impl<S: Serialize + DeserializeOwned> Opened<S> {
    pub(crate) fn new(stored: &RawValue, context: Context) -> Result<Self, Error> {
        let state: S = decode("the flow's state", stored)?;
        let (known, mut unknown) = (to_json(&state)?, Fields::new());
        if known.get() != stored.get() {
            let known = fields_of(&known);
            unknown.extend(
                fields_of(stored).into_iter().filter(|(name, _)| !known.contains_key(name)),
            );
        }
        Ok(Self { running: Running { state, context }, unknown })
    }

    /// The state to store.
    pub(crate) fn close(self) -> Result<Box<RawValue>, Error> {
        let Self { running: Running { state, .. }, mut unknown } = self;
        let mut json = to_json(&state)?;
        if !unknown.is_empty() && json.get().starts_with('{') {
            unknown.extend(fields_of(&json));
            let merged = to_json(&unknown)?;
            // A field that serde knows by an alias would now be there twice.
            if serde_json::from_str::<S>(merged.get()).is_ok() {
                json = merged;
            }
        }
        within_limit(json, ErrorKind::ResponseTooLarge)
    }
}

fn fields_of(json: &RawValue) -> Fields {
    serde_json::from_str(json.get()).unwrap_or_default()
}

pub(crate) fn within_limit(state: Box<RawValue>, kind: ErrorKind) -> Result<Box<RawValue>, Error> {
    match state.get().len() {
        ..=MAX_STATE_BYTES => Ok(state),
        bytes => Err(Error::new(
            kind,
            format!(
                "a flow's state may take {MAX_STATE_BYTES} bytes of JSON, and this one takes {bytes}"
            ),
        )),
    }
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<Box<RawValue>, Error> {
    to_raw_value(value).map_err(|cause| Error::from(ErrorKind::Unencodable).with_source(cause))
}

/// serde's own message may quote a value, and this error's text is stored in clear.
pub(crate) fn decode<T: DeserializeOwned>(what: &str, json: &RawValue) -> Result<T, Error> {
    serde_json::from_str(json.get())
        .map_err(|_| Error::new(ErrorKind::Undecodable, format!("this deploy cannot read {what}")))
}
