//! sqlx's MySQL driver cannot be interrupted. A cancelled BEGIN returns the connection to the
//! pool inside a transaction, and a cancelled PREPARE leaves it out of step with the server.

use std::{future::poll_fn, pin::Pin, task::Poll};

use sea_orm::DbBackend;

use super::dialect::Dialect;

pub(crate) type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Runs `call` on `db`. Where the driver needs it, the call goes on in a task once it is dropped.
pub(crate) async fn on<D: Clone + Send + Sync + 'static, T: Send + 'static>(
    backend: DbBackend,
    db: &D,
    call: impl for<'a> FnOnce(&'a D) -> Boxed<'a, T> + Send + 'static,
) -> T {
    if Dialect::of(backend).is_ok_and(|dialect| dialect.survives_cancellation) {
        return call(db).await;
    }
    let db = db.clone();
    let mut running = Running(Some(Box::pin(async move { call(&db).await })));
    poll_fn(|context| {
        // Taken out while it is polled, so that one that ends or panics is not handed on.
        let Some(mut call) = running.0.take() else { return Poll::Pending };
        let polled = call.as_mut().poll(context);
        running.0 = polled.is_pending().then_some(call);
        polled
    })
    .await
}

struct Running<T: Send + 'static>(Option<Boxed<'static, T>>);

impl<T: Send + 'static> Drop for Running<T> {
    fn drop(&mut self) {
        if let (Some(call), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(call);
        }
    }
}
