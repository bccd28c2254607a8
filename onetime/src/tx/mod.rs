//! Transactions: the one place that begins, commits and rolls back, and that keeps deadlines.
//!
//! The functions that begin, send and finish return a `BoxFuture`, which hides the futures inside them from
//! the compiler. Those would count against the host crate's recursion limit, and a few nested calls would exceed it.

pub(crate) mod db;
pub(crate) mod deadline;
pub(crate) mod forward;
pub(crate) mod handle;
pub(crate) mod nested;

pub(crate) mod watch;
pub(crate) mod work;

mod levels;
pub(crate) mod search_path;
pub(crate) mod session;
mod stream;
