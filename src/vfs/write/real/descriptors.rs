//! Small jobs on a file that is open.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags};
use xxhash_rust::xxh3::Xxh3;

use super::directory::descriptor_path;
use super::stat::Stat;

/// Only these extended attributes reach the real file.
pub const USER_PREFIX: &[u8] = b"user.";
/// The longest value, and the longest list of names, that Linux allows.
pub const LONGEST_ATTRIBUTE: usize = 1 << 16;

const PIECE: usize = 256 << 10;

/// Opens a file again through one of its descriptors, so that it needs no name.
pub fn reopen(file: &File, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::CLOEXEC | OFlags::NONBLOCK;
    Ok(rustix::fs::openat(CWD, descriptor_path(file), flags, Mode::empty())?.into())
}

/// Clears set-user-ID, and set-group-ID on a program, as a write by an ordinary user does.
pub fn drop_privileges(file: &File) -> io::Result<()> {
    let mode = Stat::of(file)?.mode;
    let dropped = if mode & 0o010 != 0 { 0o6000 } else { 0o4000 };
    if mode & dropped == 0 {
        return Ok(());
    }
    match file.set_permissions(PermissionsExt::from_mode((mode & !dropped).into())) {
        // A server that may not change the mode has no privilege either, so its own write clears them.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        outcome => outcome,
    }
}

pub fn user_attribute_names(path: &Path) -> io::Result<Vec<Vec<u8>>> {
    let mut list = vec![0u8; LONGEST_ATTRIBUTE];
    let length = rustix::fs::listxattr(path, &mut list[..])?;
    let names = list[..length].split(|&byte| byte == 0);
    Ok(names
        .filter(|name| name.starts_with(USER_PREFIX) && !name.starts_with(b"user.arcfs."))
        .map(<[u8]>::to_vec)
        .collect())
}

/// Hands over the first `limit` bytes of a real file, piece by piece, and returns their hash.
pub fn read_pieces(
    file: &File,
    limit: u64,
    mut sink: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<u128> {
    let mut buffer = vec![0; PIECE];
    let mut hasher = Xxh3::new();
    let mut offset = 0;
    while offset < limit {
        let room = (limit - offset).min(PIECE as u64) as usize;
        let count = file.read_at(&mut buffer[..room], offset)?;
        if count == 0 {
            break;
        }
        hasher.update(&buffer[..count]);
        sink(&buffer[..count])?;
        offset += count as u64;
    }
    Ok(hasher.digest128())
}
