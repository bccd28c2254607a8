//! Transactions: the one place that begins, commits and rolls back, and that keeps deadlines.
//!
//! The functions that every call ends in return a `BoxFuture`. Otherwise their nesting would count against
//! the compiler's recursion limit in the host's crate, and a few nested calls would not compile.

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
