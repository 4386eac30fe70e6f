//! Makes a copy of a file that has no name until it is whole, checked and synced.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use rustix::fs::{FileType, Mode, OFlags, XattrFlags, mknodat, readlinkat, symlinkat};
use rustix::io::Errno;
use xxhash_rust::xxh3::Xxh3;

use crate::disk::unnamed::UnnamedFile;
use crate::layer::File;
use crate::state::Origin;
use crate::vfs::write::entry::Identity;
use crate::vfs::write::real::{
    Directory, FileId, LONGEST_ATTRIBUTE, Stat, descriptor_path, read_pieces, reopen, stale,
    user_attribute_names,
};
use crate::vfs::write::writer::Destination;
use crate::vfs::{Kind, Vfs};

/// What is to be copied.
pub enum Original {
    /// A lower file, with the permission bits that it is shown with.
    Lower(File, u16),
    /// A descriptor of something in a branch that is only read.
    Real(Arc<fs::File>, FileId),
}

impl Original {
    pub fn identity(&self) -> Identity {
        match self {
            Self::Lower(file, _) => Identity::Lower(file.version_id()),
            Self::Real(_, id) => Identity::Real(*id),
        }
    }
}

enum Content {
    File(UnnamedFile),
    Link(Vec<u8>),
    /// A pipe, a socket or a device.
    Special(Stat),
}

/// A copy that has no name yet.
pub struct UnnamedCopy {
    pub of: Identity,
    pub origin: Origin,
    content: Content,
    /// An unnamed file is known by a path through this directory's descriptor, which must stay open.
    _directory: Directory,
}

impl UnnamedCopy {
    /// Copies the first `needed` bytes into a new file on the disk of `directory`. This can be slow.
    pub fn make(
        vfs: &Vfs,
        original: &Original,
        directory: &Directory,
        needed: u64,
    ) -> io::Result<Self> {
        let (content, origin) = match original {
            Original::Lower(file, mode) => {
                let copy = UnnamedFile::create(&descriptor_path(directory), *mode)?;
                let origin = copy_lower(vfs, file, &copy.file, needed)?;
                finish(&copy.file, *mode, file.modified())?;
                (Content::File(copy), origin)
            }
            Original::Real(file, _) => {
                let stat = Stat::of(&**file)?;
                let (content, hash) = copy_real(file, &stat, directory, needed)?;
                (content, Origin::new(stat.size, stat.modified, hash))
            }
        };
        Ok(Self { of: original.identity(), origin, content, _directory: directory.clone() })
    }

    /// Gives the copy its name, in place of whatever has that name. Returns a descriptor of the copy.
    pub fn name(self, at: &Destination) -> io::Result<fs::File> {
        let directory = &at.directory;
        let name = &at.name[..];
        if !matches!(self.content, Content::File(_)) && at.is_taken {
            directory.unlink(name)?;
        }
        match self.content {
            Content::File(unnamed) => {
                let named = unnamed.name(&directory.path_to(name), at.is_taken)?;
                // The inotify events of a write carry the name that the descriptor was opened by.
                return Ok(directory.open(name, OFlags::RDWR, 0).unwrap_or(named));
            }
            Content::Link(target) => symlinkat(&target[..], directory, name)?,
            Content::Special(stat) => {
                let kind = match stat.kind() {
                    Kind::Pipe => FileType::Fifo,
                    Kind::Socket => FileType::Socket,
                    _ => return Err(Errno::PERM.into()),
                };
                mknodat(directory, name, kind, Mode::from_raw_mode(stat.mode.into()), 0)?;
            }
        }
        directory.open(name, OFlags::PATH, 0)
    }

    /// Keeps the copy outside the tree, for an open file that has lost its name there. The copy gets
    /// the path `backup`, if one is given.
    pub fn into_file(self, backup: Option<&Path>) -> io::Result<fs::File> {
        let Content::File(unnamed) = self.content else { return Err(stale()) };
        match backup {
            Some(backup) => unnamed.name(backup, false),
            None => Ok(unnamed.file),
        }
    }
}

/// Writes the first `needed` bytes of a lower file into `copy`, and returns the version that they
/// came from.
fn copy_lower(vfs: &Vfs, file: &File, mut copy: &fs::File, needed: u64) -> io::Result<Origin> {
    if needed == 0 {
        return Ok(Origin::of(file));
    }
    let payload = file.open().map_err(|error| vfs.log_failure(error))?;
    let mut hasher = Xxh3::new();
    let mut left = needed;
    let mut write_error = None;
    // The whole file is read even if little is kept, since only the whole can pass its checksum.
    let streamed = payload.stream(|piece| {
        hasher.update(piece);
        let kept = &piece[..left.min(piece.len() as u64) as usize];
        left -= kept.len() as u64;
        copy.write_all(kept)
            .map_err(|error| io::Error::from(write_error.insert(error).kind()).into())
    });
    if let Err(error) = streamed {
        return Err(write_error.unwrap_or_else(|| vfs.log_failure(error)));
    }
    Ok(Origin::new(file.rough_size(), file.modified(), Some(hasher.digest128())))
}

/// Returns the copy, and the hash of the content if all of the content was read.
fn copy_real(
    file: &fs::File,
    stat: &Stat,
    directory: &Directory,
    needed: u64,
) -> io::Result<(Content, Option<u128>)> {
    match stat.kind() {
        Kind::File => {}
        Kind::Link => return Ok((Content::Link(readlinkat(file, "", Vec::new())?.into()), None)),
        _ => return Ok((Content::Special(*stat), None)),
    }
    // The copy has a new owner, so it must lose set-user-ID and set-group-ID.
    let mode = stat.mode & 0o777;
    let copy = UnnamedFile::create(&descriptor_path(directory), mode)?;
    let original = reopen(file, OFlags::RDONLY)?;
    let hash = read_pieces(&original, needed, |piece| (&copy.file).write_all(piece))?;
    let mut value = vec![0; LONGEST_ATTRIBUTE];
    for name in user_attribute_names(&descriptor_path(&original)).unwrap_or_default() {
        if let Ok(length) = rustix::fs::fgetxattr(&original, &name[..], &mut value[..]) {
            // The copy's disk may not support extended attributes.
            _ = rustix::fs::fsetxattr(&copy.file, &name[..], &value[..length], XattrFlags::empty());
        }
    }
    finish(&copy.file, mode, stat.modified)?;
    Ok((Content::File(copy), (needed >= stat.size).then_some(hash)))
}

fn finish(file: &fs::File, mode: u16, modified: SystemTime) -> io::Result<()> {
    // A disk without modes refuses this, and needs none.
    _ = file.set_permissions(PermissionsExt::from_mode(mode.into()));
    file.set_modified(modified)?;
    file.sync_all()
}
