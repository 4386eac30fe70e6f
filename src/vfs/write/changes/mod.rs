//! Changing the tree. Every change goes straight to a real folder, by steps of which each leaves
//! either the old tree or the new one.

mod attributes;
mod copy;
mod destination;
mod duplicate;
mod make;
mod moved;
mod remove;
mod rename;
mod revert;
mod review;
mod write_back;

pub use attributes::{NewAttributes, NewTime};
pub use copy::CopyPurpose;
pub use make::{Creator, NewNode};
pub use rename::Rename;
pub use revert::Unrevertable;
