//! NWBLot cooked volumes, and the files around them.
//!
//! A volume maps 64-byte name hashes to byte ranges, over one or more segment files. It holds no
//! path text and no checksums.

pub mod artifact;
mod file_set;
mod hash;
pub mod hashed;
pub mod kind;
mod layout;
mod names;
pub mod namesym;
mod naming;
pub mod nwb;
mod reader;
pub mod segments;
pub mod shaders;
pub mod writer;

pub use file_set::{FORMAT, VolumeName, as_volume};
pub use hash::{NameHash, canonical, fnv64};
pub use layout::{HEADER_SIZE, MAGIC, MAGIC_STEM, RECORD_SIZE, Record};
pub use reader::Volume;
pub use segments::VolumeId;
