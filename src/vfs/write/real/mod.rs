//! Folders on the real disk, reached through descriptors and with no link followed.

mod descriptors;
mod directory;
mod spellings;
mod status;

pub use descriptors::{
    LONGEST_ATTRIBUTE, USER_PREFIX, drop_privileges, read_pieces, reopen, user_attribute_names,
};
pub use directory::{Directory, Root, descriptor_path};
pub use spellings::Spellings;
pub use status::{FileId, Status};
