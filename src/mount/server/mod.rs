//! The server's life: starting it, mounting, finding it again, and cleaning up however it ends.

pub mod daemon;
mod guard;
pub mod keeper;
pub mod launch;
pub mod point;
mod preload;
pub mod probe;
mod serve;
mod supervise;
mod witness;
mod writer;

pub use serve::serve;
