//! Changing a file's content and attributes.
//!
//! The client sends no opens, so a file of another layer is copied up at its first change.

use std::fs;
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::statvfs::{Statvfs, statvfs};
use nix::sys::time::TimeSpec;

use super::targets::{Edit, Target};
use crate::layer::File;
use crate::vfs::upper::UpperFile;
use crate::vfs::{Attributes, Ino, Vfs};

/// What `chmod`, `truncate` and `utimes` ask for.
#[derive(Default)]
pub struct NewAttributes {
    pub mode: Option<u16>,
    pub size: Option<u64>,
    /// The inner `None` means now.
    pub accessed: Option<Option<SystemTime>>,
    pub modified: Option<Option<SystemTime>>,
}

impl NewAttributes {
    /// All but the size.
    fn apply(&self, path: &Path) -> io::Result<()> {
        if let Some(mode) = self.mode {
            fs::set_permissions(path, PermissionsExt::from_mode(mode.into()))?;
        }
        let time = |time: Option<Option<SystemTime>>| match time
            .map(|it| it.map(|it| it.duration_since(UNIX_EPOCH)))
        {
            None => TimeSpec::UTIME_OMIT,
            Some(None) => TimeSpec::UTIME_NOW,
            Some(Some(Ok(after))) => TimeSpec::from_duration(after),
            Some(Some(Err(before))) => -TimeSpec::from_duration(before.duration()),
        };
        if self.accessed.or(self.modified).is_some() {
            utimensat(
                AT_FDCWD,
                path,
                &time(self.accessed),
                &time(self.modified),
                UtimensatFlags::FollowSymlink,
            )?;
        }
        Ok(())
    }
}

impl Vfs {
    /// The file that a change to `ino` goes to. Of a copy, only `limit` bytes are needed.
    fn changeable(&self, ino: Ino, limit: u64) -> io::Result<Arc<UpperFile>> {
        if let Some(upper) = self.upper(ino) {
            return Ok(upper);
        }
        let edit = Edit::begin(self)?;
        if let Some(upper) = self.upper(ino) {
            return Ok(upper);
        }
        let (file, path) = self.file(ino).zip(self.path(ino)).ok_or(Errno::EPERM)?;
        // It may have been deleted or replaced while a program had it open.
        let has_name = matches!(edit.target(&path), Ok(Target::Lower(_)))
            || edit.beneath_derived(&path).is_some();
        let copied = edit.refuse_if_beneath(&path).and_then(|()| match has_name {
            true => edit.check_name(&path).and_then(|()| edit.copy_up(&file, Some(&path), limit)),
            false => edit.copy_up(&file, None, limit),
        });
        // A write through `mmap` is in the client's cache already.
        copied.inspect_err(|_| self.live.invalidator.refresh(ino))
    }

    /// Runs `act` on a descriptor of the file that is open for writing.
    pub fn change_content<T>(
        &self,
        ino: Ino,
        limit: u64,
        act: impl FnOnce(&fs::File) -> io::Result<T>,
    ) -> io::Result<T> {
        let upper = self.changeable(ino, limit)?;
        let handle = self.open_upper(ino, &upper, true)?;
        self.write_layer.iter().for_each(|layer| layer.note_write());
        upper.change(|_| act(&handle.file))
    }

    /// Returns once the bytes are in the real file. Fewer than all are written only if the disk is full.
    pub fn write(&self, ino: Ino, offset: u64, bytes: &[u8]) -> io::Result<usize> {
        self.change_content(ino, u64::MAX, |file| {
            let mut done = 0;
            while done < bytes.len() {
                match file.write_at(&bytes[done..], offset + done as u64) {
                    Ok(count @ 1..) => done += count,
                    Err(error) if done == 0 => return Err(error),
                    _ => break,
                }
            }
            Ok(done)
        })
    }

    pub fn set_attributes(&self, ino: Ino, new: &NewAttributes) -> io::Result<Attributes> {
        if self.live.inodes.lock().folder(ino).is_some() {
            self.set_folder_attributes(ino, new)?;
            return self.attributes(ino);
        }
        if let Some(size) = new.size {
            self.change_content(ino, size, |file| file.set_len(size))?;
        }
        let has_more = new.mode.is_some() || new.accessed.or(new.modified).is_some();
        if has_more && !self.set_beneath_derived(ino, new)? {
            let upper = self.changeable(ino, u64::MAX)?;
            if new.mode.is_some_and(|mode| mode & 0o600 != 0o600) {
                // A program that has it open may go on using it, but it could not be opened again.
                _ = self.open_upper(ino, &upper, true);
            }
            let _unmoved = self.write_layer.as_ref().map(|layer| layer.paths.read());
            upper.change(|path| new.apply(path))?;
        }
        self.attributes(ino)
    }

    /// Returns whether `ino` is derived, and served in place of a file of the write layer.
    fn set_beneath_derived(&self, ino: Ino, new: &NewAttributes) -> io::Result<bool> {
        let Some((File::Derived(_), path)) = self.file(ino).zip(self.path(ino)) else {
            return Ok(false);
        };
        let edit = Edit::begin(self)?;
        let Some(own) = edit.beneath_derived(&path) else { return Ok(false) };
        new.apply(&edit.reach(&own.real)).map(|()| true)
    }

    fn set_folder_attributes(&self, ino: Ino, new: &NewAttributes) -> io::Result<()> {
        let (edit, path) = (Edit::begin(self)?, self.path(ino).ok_or(Errno::ESTALE)?);
        if edit.folder(&path)?.1.loose_part(edit.layer.id).is_none() {
            edit.refuse_if_beneath(&path)?;
        }
        new.apply(&edit.reach(&edit.own_folder(&path)?))
    }

    /// Makes a file, or the names in a folder, survive a power cut.
    pub fn sync(&self, ino: Ino, only_data: bool) -> io::Result<()> {
        if let Some(upper) = self.upper(ino) {
            let file = &self.open_upper(ino, &upper, false)?.file;
            return if only_data { file.sync_data() } else { file.sync_all() };
        }
        let folder = self.live.inodes.lock().folder(ino).map(|inode| inode.folder.clone());
        folder
            .and_then(|folder| self.own_folder_reach(&folder))
            .map_or(Ok(()), |it| fs::File::open(it)?.sync_all())
    }

    /// The size and free space of the disk that takes the writes.
    pub fn disk_space(&self) -> Option<Statvfs> {
        statvfs(&*self.live.context.disk.reach(&self.write_layer.as_ref()?.at_start.real)).ok()
    }
}
