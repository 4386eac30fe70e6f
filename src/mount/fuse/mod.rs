//! The FUSE protocol: requests in, answers and notifications out.

mod adapter;
mod kernel;
mod replies;
mod session;
mod workers;

pub use kernel::Kernel;
pub use session::mount;
