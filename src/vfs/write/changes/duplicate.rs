//! Makes a copy of a file. That is done with no lock held, and the copy has no name meanwhile. It gets
//! its name only once it is whole, checked and synced.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use rustix::fs::{FileType, Mode, OFlags, XattrFlags, mknodat, readlinkat, symlinkat};
use rustix::io::Errno;
use xxhash_rust::xxh3::Xxh3;

use super::destination::Destination;
use crate::disk::unnamed::UnnamedFile;
use crate::layer::File;
use crate::vfs::Kind;
use crate::vfs::write::entry::{Entry, Meaning, Served};
use crate::vfs::write::home::stale;
use crate::vfs::write::real::{
    Directory, Status, descriptor_path, read_pieces, reopen, user_attribute_names,
};
use crate::vfs::write::store::Origin;
use crate::vfs::write::tree::WritableTree;

/// What is to be copied.
pub enum Source {
    /// A lower file, with the permission bits that it is shown with.
    Version(File, u16),
    /// A descriptor of something real.
    Real(Arc<fs::File>),
}

/// A copy that has no name yet.
pub struct Copy {
    pub of: Meaning,
    pub content: Content,
    pub origin: Origin,
    /// An unnamed file is known by a path through this folder's descriptor.
    _folder: Directory,
}

/// What a copy holds.
pub enum Content {
    File(UnnamedFile),
    Link(Vec<u8>),
    /// A pipe, a socket or a device.
    Special(Status),
}

impl WritableTree {
    pub(super) fn source_of(&self, entry: &Entry) -> io::Result<Source> {
        match &entry.served {
            Served::Version(file) => {
                Ok(Source::Version(file.clone(), file.mode() | self.added_mode(entry, file)))
            }
            Served::Real(real) => Ok(Source::Real(Arc::new(real.open(OFlags::PATH)?))),
            Served::Nothing | Served::Folder => Err(stale()),
        }
    }

    /// Copies the first `needed` bytes into a new file on the disk of `folder`. It can be slow.
    pub(super) fn make_copy(
        &self,
        source: &Source,
        folder: &Directory,
        needed: u64,
    ) -> io::Result<Copy> {
        let (of, content, origin) = match source {
            Source::Version(file, mode) => {
                let copy = UnnamedFile::create(&descriptor_path(folder), *mode)?;
                let origin = self.copy_version(file, &copy.file, needed)?;
                finish_copy(&copy.file, *mode, file.modified())?;
                (Meaning::Version(file.serial()), Content::File(copy), origin)
            }
            Source::Real(file) => {
                let status = Status::of(&**file)?;
                let (content, hash) = copy_real(file, &status, folder, needed)?;
                (Meaning::Real(status.id), content, Origin::new(status.size, status.modified, hash))
            }
        };
        Ok(Copy { of, content, origin, _folder: folder.clone() })
    }

    fn copy_version(&self, file: &File, mut copy: &fs::File, needed: u64) -> io::Result<Origin> {
        if needed == 0 {
            return Ok(Origin::of(file));
        }
        let payload = file.open().map_err(|error| self.vfs.log_failure(error))?;
        let mut hasher = Xxh3::new();
        let mut left = needed;
        let mut write_error = None;
        // All of it is read even if little is kept, since only the whole can pass its check.
        let streamed = payload.stream(|piece| {
            hasher.update(piece);
            let kept = &piece[..left.min(piece.len() as u64) as usize];
            left -= kept.len() as u64;
            copy.write_all(kept)
                .map_err(|error| io::Error::from(write_error.insert(error).kind()).into())
        });
        if let Err(error) = streamed {
            return Err(write_error.unwrap_or_else(|| self.vfs.log_failure(error)));
        }
        Ok(Origin::new(file.rough_size(), file.modified(), Some(hasher.digest128())))
    }

    /// Gives a copy its name, in place of whatever has that. Returns a descriptor of it.
    pub(super) fn name_copy(&self, copy: Copy, at: &Destination) -> io::Result<fs::File> {
        let directory = &at.directory;
        let name = &at.name[..];
        self.spellings.changing(directory, name, || {
            if !matches!(copy.content, Content::File(_)) && at.replaced.is_some() {
                directory.unlink(name)?;
            }
            match copy.content {
                Content::File(unnamed) => {
                    let named = unnamed.name(&directory.path_to(name), at.replaced.is_some())?;
                    // The events of a write carry the name that the descriptor was opened by.
                    return Ok(directory.open(name, OFlags::RDWR, 0).unwrap_or(named));
                }
                Content::Link(target) => symlinkat(&target[..], directory, name)?,
                Content::Special(status) => {
                    let kind = match status.kind() {
                        Kind::Pipe => FileType::Fifo,
                        Kind::Socket => FileType::Socket,
                        _ => return Err(Errno::PERM.into()),
                    };
                    mknodat(directory, name, kind, Mode::from_raw_mode(status.mode.into()), 0)?;
                }
            }
            directory.open(name, OFlags::PATH, 0)
        })
    }
}

/// Returns the copy, and the hash of the content if all of it was read.
fn copy_real(
    file: &fs::File,
    status: &Status,
    folder: &Directory,
    needed: u64,
) -> io::Result<(Content, Option<u128>)> {
    match status.kind() {
        Kind::File => {}
        Kind::Link => return Ok((Content::Link(readlinkat(file, "", Vec::new())?.into()), None)),
        _ => return Ok((Content::Special(*status), None)),
    }
    // The copy has a new owner, who must not be impersonated.
    let mode = status.mode & 0o777;
    let copy = UnnamedFile::create(&descriptor_path(folder), mode)?;
    let original = reopen(file, OFlags::RDONLY)?;
    let hash = read_pieces(&original, needed, |piece| (&copy.file).write_all(piece))?;
    let mut value = vec![0; 1 << 16];
    for name in user_attribute_names(&descriptor_path(&original)).unwrap_or_default() {
        if let Ok(length) = rustix::fs::fgetxattr(&original, &name[..], &mut value[..]) {
            // The other disk may have no such attributes.
            _ = rustix::fs::fsetxattr(&copy.file, &name[..], &value[..length], XattrFlags::empty());
        }
    }
    finish_copy(&copy.file, mode, status.modified)?;
    Ok((Content::File(copy), (needed >= status.size).then_some(hash)))
}

fn finish_copy(file: &fs::File, mode: u16, modified: std::time::SystemTime) -> io::Result<()> {
    // A disk without modes refuses, and needs none.
    _ = file.set_permissions(PermissionsExt::from_mode(mode.into()));
    file.set_modified(modified)?;
    file.sync_all()
}
