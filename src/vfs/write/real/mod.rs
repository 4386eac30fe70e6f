//! Folders on the real disk, reached through descriptors and with no link followed.

mod descriptors;
mod directory;
mod spellings;
mod stat;

pub use descriptors::{
    LONGEST_ATTRIBUTE, USER_PREFIX, drop_privileges, read_pieces, reopen, user_attribute_names,
};
pub use directory::{Directory, Root, descriptor_path};
pub use spellings::Spellings;
pub use stat::{FileId, Stat};

/// ESTALE, on which the kernel looks the path up again and then repeats the call once.
pub fn stale() -> std::io::Error {
    rustix::io::Errno::STALE.into()
}

pub fn is_stale(error: &std::io::Error) -> bool {
    error.kind() == std::io::ErrorKind::StaleNetworkFileHandle
}
