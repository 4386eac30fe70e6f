//! Zip archives, read with `rawzip`.

mod codecs;
mod reader;
mod record;

pub use reader::{FORMAT, PATCH_COMMENT, has_index, program_before};
