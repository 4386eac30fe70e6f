//! What every archive format provides. A format is a folder that implements [`Reader`] and
//! defines a [`Format`], and one line in `layer::formats`.

mod checksum;
pub mod composed;
#[cfg(feature = "zip")]
pub mod decoded;
#[cfg(feature = "zip")]
mod decoded_cache;
#[cfg(feature = "zip")]
pub mod encoding;
#[cfg(feature = "packs")]
pub mod fields;
pub mod hashed;
mod payload;
pub mod single;
mod traits;

pub use checksum::{Checksum, Digest};
pub use payload::{Check, Payload};
pub use traits::{Fault, FileSet, Format, Members, OpenOptions, Reader};
