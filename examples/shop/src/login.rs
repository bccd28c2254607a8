//! A stand-in for a login: `Bearer demo-7` is account 7. Never copy this.

use axum::{
    extract::{FromRequestParts, Path},
    http::{header::AUTHORIZATION, request::Parts},
};
use onetime::{Error, ErrorKind, Partition, Scope};

pub struct Account(pub i64);

impl Account {
    pub fn scope(&self) -> Result<Scope, Error> {
        Scope::new(Partition::GLOBAL, self.0.to_string())
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Account {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Error> {
        let path = Path::<i64>::from_request_parts(parts, state).await;
        let Path(account) = path
            .map_err(|_| Error::new(ErrorKind::InvalidRequest, "the account must be an integer"))?;
        let credentials =
            parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        match credentials {
            Some((scheme, token))
                if scheme.eq_ignore_ascii_case("bearer")
                    && token.trim() == format!("demo-{account}") =>
            {
                Ok(Self(account))
            }
            _ => Err(ErrorKind::VerificationFailed.into()),
        }
    }
}
