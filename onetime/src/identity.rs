use std::{borrow::Cow, sync::Arc};

use uuid::Uuid;

use crate::{
    error::{Error, ErrorKind},
    hash::framed_hash,
};

const MAX_NAME_BYTES: usize = 255;
const MAX_SCOPE_BYTES: usize = 4096;
/// The length of the longest idempotency key.
pub const MAX_KEY_BYTES: usize = 4096;

/// The tenant or authority that a record belongs to: 1-255 bytes, stored in clear.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Partition(Cow<'static, str>);

impl Partition {
    /// The partition named `global`, for applications without tenants.
    pub const GLOBAL: Self = Self(Cow::Borrowed("global"));

    /// A tenant's partition. The name `global` is refused, since that tenant would share
    /// [`GLOBAL`](Self::GLOBAL) with your application.
    pub fn new(name: impl Into<String>) -> Result<Self, Error> {
        let partition = Self::tenant_or_global(name)?;
        if partition == Self::GLOBAL {
            let detail =
                "no tenant can be named `global`, which is the application's own partition";
            return Err(Error::new(ErrorKind::InvalidRequest, detail));
        }
        Ok(partition)
    }

    /// Any partition, by a name that was stored or that an operator gave.
    pub fn tenant_or_global(name: impl Into<String>) -> Result<Self, Error> {
        let name = name.into();
        check_text(ErrorKind::InvalidRequest, "a partition", &name, MAX_NAME_BYTES)?;
        Ok(Self(name.into()))
    }

    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

macro_rules! partition_from {
    ($($id:ty)*) => {$(
        /// The partition whose name is this id as text, as for an entity's column.
        impl From<$id> for Partition {
            fn from(id: $id) -> Self {
                Self(id.to_string().into())
            }
        }
    )*};
}

partition_from!(i16 i32 i64 u16 u32 u64 uuid::Uuid);

/// Whose keys these are: a principal within a partition. Stored only as a hash.
///
/// Its parts, like a partition and a key, are non-empty UTF-8 without NUL, and are compared byte for byte.
///
/// Take it from your authentication, never from the request's body: a replay skips the code
/// that would have checked.
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
#[debug("Scope {{ partition: {partition:?}, .. }}")]
pub struct Scope {
    partition: Partition,
    parts: Arc<[String]>,
}

impl Scope {
    /// The scope of one principal, named in 1-4096 bytes.
    pub fn new(partition: Partition, principal: impl Into<String>) -> Result<Self, Error> {
        Self::from_parts(partition, [principal])
    }

    /// A scope of several non-empty parts, 4096 bytes in all. `["a", "bc"]` is not `["ab", "c"]`.
    pub fn from_parts(
        partition: Partition,
        parts: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, Error> {
        let parts: Arc<[String]> = parts.into_iter().map(Into::into).collect();
        for part in parts.iter() {
            check_text(ErrorKind::InvalidRequest, "a scope", part, MAX_SCOPE_BYTES)?;
        }
        let length = parts.iter().map(String::len).sum();
        check_length(ErrorKind::InvalidRequest, "a scope", length, MAX_SCOPE_BYTES)?;
        Ok(Self { partition, parts })
    }

    /// The identity of the request that carries `key` (1-4096 bytes) in this scope.
    pub fn key(&self, key: impl Into<String>) -> Result<Identity, Error> {
        let key = key.into();
        check_key(&key)?;
        Ok(Identity { scope: self.clone(), key })
    }

    /// The partition that the scope lies in.
    pub fn partition(&self) -> &Partition {
        &self.partition
    }

    /// The parts that name the principal.
    pub fn parts(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().map(String::as_str)
    }

    pub(crate) fn nonce_hash(&self, operation: &str, key: &str) -> [u8; 32] {
        self.hash("onetime.nonce.v1", operation, key)
    }

    fn hash(&self, domain: &str, operation: &str, key: &str) -> [u8; 32] {
        let head = [domain, operation, self.partition.as_str()];
        framed_hash(head.into_iter().chain(self.parts()).chain([key]))
    }
}

/// One request: a key within a [`Scope`]. Made by [`Scope::key`], and stored only as a hash.
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
#[debug("Identity {{ partition: {:?}, .. }}", self.partition())]
pub struct Identity {
    scope: Scope,
    key: String,
}

impl Identity {
    /// The partition that the request lies in.
    pub fn partition(&self) -> &Partition {
        &self.scope.partition
    }

    /// Whose key this is.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// Whom the request belongs to.
    pub(crate) fn person(&self) -> Uuid {
        person_of_scope(&self.scope)
    }

    /// What only those who have the key can work out. It is never stored.
    pub(crate) fn claim_secret(&self, operation: &str) -> [u8; 32] {
        self.scope.hash("onetime.claim.secret.v1", operation, &self.key)
    }

    pub(crate) fn claim_hash(&self, operation: &str) -> [u8; 32] {
        self.scope.hash("onetime.claim.v1", operation, &self.key)
    }
}

/// A hash that is the same for every key of a scope, for a kit that must know whose a row is.
pub fn scope_hash(identity: &Identity) -> [u8; 32] {
    identity.scope.hash("onetime.scope.v1", "", "")
}

/// A hash of the key within its scope, for a kit that keeps a row for each request. `purpose` keeps kits apart.
pub fn identity_hash(identity: &Identity, purpose: &str) -> [u8; 32] {
    identity.scope.hash("onetime.identity.v1", purpose, &identity.key)
}

/// What a row's `person` column holds if it belongs to this scope: the start of the scope's hash.
pub fn person_of_scope(scope: &Scope) -> Uuid {
    shortened(scope.hash("onetime.scope.v1", "", ""))
}

/// What a row's `person` column holds if it belongs to this subject of links.
pub fn person_of_subject(partition: &Partition, subject: &str) -> Uuid {
    shortened(framed_hash(["onetime.subject.v1", partition.as_str(), subject]))
}

fn shortened(hash: [u8; 32]) -> Uuid {
    Uuid::from_bytes(std::array::from_fn(|at| hash[at]))
}

/// One person of one partition, to be [erased](crate::Maintenance::erase_person): the scopes of their
/// requests, and the subjects of their links.
///
/// ```
/// # use onetime::*;
/// let bo = Person::new(Partition::new("acme")?).scope(["user:7"])?.subject("bo@example.test");
/// # Ok::<_, Error>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Person {{ partition: {partition:?}, .. }}")]
#[must_use]
pub struct Person {
    partition: Partition,
    scopes: Vec<Scope>,
    subjects: Vec<String>,
}

impl Person {
    /// Somebody in this partition, with no scope or subject yet.
    pub fn new(partition: Partition) -> Self {
        Self { partition, scopes: Vec::new(), subjects: Vec::new() }
    }

    /// Adds a scope of theirs, by its [parts](Scope::from_parts).
    pub fn scope(
        mut self,
        parts: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, Error> {
        self.scopes.push(Scope::from_parts(self.partition.clone(), parts)?);
        Ok(self)
    }

    /// Adds a subject that their links were issued for.
    pub fn subject(mut self, subject: impl Into<String>) -> Self {
        self.subjects.push(subject.into());
        self
    }

    /// Their partition.
    pub fn partition(&self) -> &Partition {
        &self.partition
    }

    /// Their scopes.
    pub fn scopes(&self) -> &[Scope] {
        &self.scopes
    }

    /// Their subjects.
    pub fn subjects(&self) -> &[String] {
        &self.subjects
    }

    /// What the `person` column of their rows may hold.
    pub fn ids(&self) -> Vec<Uuid> {
        let subjects =
            self.subjects.iter().map(|subject| person_of_subject(&self.partition, subject));
        self.scopes.iter().map(person_of_scope).chain(subjects).collect()
    }
}

impl From<Scope> for Person {
    fn from(scope: Scope) -> Self {
        Self { partition: scope.partition.clone(), scopes: vec![scope], subjects: Vec::new() }
    }
}

pub(crate) fn check_operation(name: &str) -> Result<(), Error> {
    check_text(ErrorKind::Misconfigured, "an operation's name", name, MAX_NAME_BYTES)
}

pub(crate) fn check_key(key: &str) -> Result<(), Error> {
    check_text(ErrorKind::InvalidKey, "a key", key, MAX_KEY_BYTES)
}

/// Refuses text that is empty, longer than `max` bytes or holds a NUL, without quoting it.
pub fn check_text(kind: ErrorKind, what: &str, text: &str, max: usize) -> Result<(), Error> {
    check_length(kind, what, text.len(), max)?;
    if text.contains('\0') {
        return Err(Error::new(kind, format!("{what} must not contain NUL")));
    }
    Ok(())
}

fn check_length(kind: ErrorKind, what: &str, length: usize, max: usize) -> Result<(), Error> {
    if (1..=max).contains(&length) {
        return Ok(());
    }
    Err(Error::new(kind, format!("{what} must be 1 to {max} bytes long, not {length}")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn hashes_are_pinned() {
        let scope = Scope::from_parts(Partition::new("acme").unwrap(), ["account", "7"]).unwrap();
        let claim = scope.key("k-1").unwrap().claim_hash("billing.charge");
        assert_eq!(
            hex::encode(claim),
            "5b2a9ebfe1062d6d2f385005cdfae548f13fd1f55cc2831cf01cb52ccd96dd1d"
        );
        assert_eq!(
            hex::encode(scope.key("k-1").unwrap().claim_secret("billing.charge")),
            "4f7ece871fea9036a5e26d9dbe861e785f57ccae96a42a0734905610162ddb39"
        );
        assert_eq!(
            person_of_scope(&scope).simple().to_string(),
            "f93a5cce6502468eefcc9a2088304f2c"
        );
        assert_eq!(
            hex::encode(scope.nonce_hash("billing.charge", "k-1")),
            "fdc7497dab60104b350293e623f7678f14a6dde1da6ff3602cbbdabb5e8e7ec1"
        );
    }

    #[test]
    fn names_and_keys_are_bounded_in_bytes() {
        let longest = |check: fn(&str) -> Result<(), Error>, max: usize, kind| {
            check(&"a".repeat(max)).unwrap();
            for bad in ["", "a\0", &"é".repeat(max / 2 + 1)] {
                assert_eq!(check(bad).unwrap_err().kind(), kind);
            }
        };
        longest(check_operation, 255, ErrorKind::Misconfigured);
        longest(check_key, 4096, ErrorKind::InvalidKey);
    }

    fn hash_of(fields: &[String]) -> [u8; 32] {
        let [operation, partition, scope @ .., key] = fields else { unreachable!() };
        let scope = Scope::from_parts(Partition::new(partition).unwrap(), scope).unwrap();
        scope.key(key).unwrap().claim_hash(operation)
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn moving_a_boundary_changes_the_hash(
            left in prop::collection::vec("a{1,2}", 4..7),
            right in prop::collection::vec("a{1,2}", 4..7),
        ) {
            prop_assert_eq!(hash_of(&left) == hash_of(&right), left == right);
        }
    }
}
