//! The FUSE protocol: requests in, answers and notifications out.

mod adapter;
mod kernel;
mod replies;
mod session;
mod terms;
mod waiters;
mod workers;
mod writable;

pub use kernel::Kernel;
pub use session::mount;
