//! Changing a file's mode, owner, size, times and extended attributes.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{
    AtFlags, CWD, OFlags, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT, XattrFlags, utimensat,
};
use rustix::io::Errno;

use crate::vfs::write::copy_up::{CopyUp, WHOLE_FILE};
use crate::vfs::write::files::Files;
use crate::vfs::write::lookup::Lookups;
use crate::vfs::write::real::{
    LONGEST_ATTRIBUTE, Stat, USER_PREFIX, descriptor_path, drop_privileges, stale,
    user_attribute_names,
};
use crate::vfs::{Attributes, Ino};

/// A time to set.
#[derive(Clone, Copy)]
pub enum NewTime {
    Now,
    At(SystemTime),
}

/// What `chmod`, `chown`, `truncate` and `utimes` ask for.
#[derive(Default)]
pub struct NewAttributes {
    pub mode: Option<u16>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub size: Option<u64>,
    pub accessed: Option<NewTime>,
    pub modified: Option<NewTime>,
    /// The caller may not leave set-user-ID and set-group-ID in place on a file that it truncates.
    pub drops_privileges: bool,
}

impl NewAttributes {
    fn has_times(&self) -> bool {
        self.accessed.is_some() || self.modified.is_some()
    }

    fn has_owner(&self) -> bool {
        self.uid.is_some() || self.gid.is_some()
    }

    /// Sets all but the size. Through `/proc`, even a link is changed itself and not followed.
    fn apply(&self, file: &File) -> io::Result<()> {
        let path = descriptor_path(file);
        if self.has_owner() {
            std::os::unix::fs::chown(&path, self.uid, self.gid)?;
        }
        if let Some(mode) = self.mode {
            fs::set_permissions(&path, PermissionsExt::from_mode(mode.into()))?;
        }
        if self.has_times() {
            let times = Timestamps {
                last_access: timespec(self.accessed),
                last_modification: timespec(self.modified),
            };
            utimensat(CWD, &path, &times, AtFlags::empty())?;
        }
        Ok(())
    }
}

fn timespec(time: Option<NewTime>) -> Timespec {
    let nanoseconds = match time {
        None => return Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        Some(NewTime::Now) => return Timespec { tv_sec: 0, tv_nsec: UTIME_NOW },
        Some(NewTime::At(time)) => match time.duration_since(UNIX_EPOCH) {
            Ok(after) => after.as_nanos() as i128,
            Err(before) => -(before.duration().as_nanos() as i128),
        },
    };
    Timespec {
        tv_sec: nanoseconds.div_euclid(1_000_000_000) as _,
        tv_nsec: nanoseconds.rem_euclid(1_000_000_000) as _,
    }
}

fn ensure_user_attribute(name: &[u8]) -> io::Result<()> {
    if name.starts_with(USER_PREFIX) { Ok(()) } else { Err(Errno::OPNOTSUPP.into()) }
}

/// Answers `setattr`, and the requests about extended attributes.
pub struct AttributeChanges {
    pub(crate) copy_up: Arc<CopyUp>,
    pub(crate) files: Arc<Files>,
}

impl AttributeChanges {
    pub fn set(&self, ino: Ino, new: &NewAttributes) -> io::Result<Attributes> {
        if let Some(size) = new.size {
            self.files.change_content(ino, size, |file| {
                if new.drops_privileges {
                    drop_privileges(file)?;
                }
                file.set_len(size)?;
                new.apply(file)
            })?;
            // Content that is on its way would make the file longer again in the kernel's cache.
            self.copy_up.lookups.vfs.sending.wait_until_empty();
        } else if new.mode.is_some() || new.has_owner() || new.has_times() {
            self.change_attributes(ino, |file| new.apply(file))?;
        }
        self.copy_up.lookups.attributes(ino)
    }

    /// Runs `change` on the real file or folder that holds the attributes of `ino`.
    fn change_attributes(
        &self,
        ino: Ino,
        change: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<()> {
        let file = match self.own_descriptor(ino)? {
            Some(file) => file,
            None => self.copy_up.copy_inode(ino, WHOLE_FILE)?,
        };
        let before = Stat::of(&*file)?;
        change(&file)?;
        let after = Stat::of(&*file)?;
        // The new time of change must not be taken for a write from outside the mount.
        self.copy_up.lookups.inodes.with(ino, |inode| {
            if inode.cached.same_state(&before) {
                inode.set_cached(after);
            }
        });
        Ok(())
    }

    /// A descriptor of what can be changed for `ino` with no copy-up. A directory is made if need be.
    fn own_descriptor(&self, ino: Ino) -> io::Result<Option<Arc<File>>> {
        let CopyUp { lookups, writer, .. } = &*self.copy_up;
        let Lookups { vfs, branches, resolver, inodes, .. } = &**lookups;
        let _names = resolver.lock_to_change();
        if let Some(branch) = inodes.branch(ino) {
            return branches.is_writable(branch).then(|| lookups.descriptor_of(ino)).transpose();
        }
        if vfs.file(ino).is_none() {
            let dir = resolver.dir_of(ino)?;
            let directory = writer.make_directory(&dir, branches.branch_for_new_names(&dir))?;
            return Ok(Some(Arc::new(directory.as_fd().try_clone_to_owned()?.into())));
        }
        // Only a change to its content may put a derived file's bytes in place of the user's own file.
        let Ok(entry) = resolver.entry_at(&vfs.path(ino).ok_or_else(stale)?) else {
            return Ok(None);
        };
        let own = resolver.own_file(&entry).filter(|_| entry.lower_file().is_some());
        own.map(|own| own.open(OFlags::PATH).map(Arc::new)).transpose()
    }

    /// Runs `ask` on the real file or directory of `ino`. It returns `None` if `ino` has neither.
    fn ask_real<T>(
        &self,
        ino: Ino,
        ask: impl FnOnce(&Path) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        let lookups = &self.copy_up.lookups;
        let _names = lookups.resolver.lock_to_read();
        if lookups.inodes.branch(ino).is_some() {
            return ask(&descriptor_path(&*lookups.descriptor_of(ino)?)).map(Some);
        }
        if lookups.vfs.live.inodes().folder(ino).is_none() {
            return Ok(None);
        }
        let dir = lookups.resolver.dir_of(ino)?;
        dir.main_directory().map(|(_, directory)| ask(&descriptor_path(directory))).transpose()
    }

    pub fn extended_attribute(&self, ino: Ino, name: &[u8]) -> io::Result<Vec<u8>> {
        ensure_user_attribute(name)?;
        let value = self.ask_real(ino, |path| {
            let mut value = vec![0; LONGEST_ATTRIBUTE];
            let length = rustix::fs::getxattr(path, name, &mut value[..])?;
            value.truncate(length);
            Ok(value)
        })?;
        value.ok_or(Errno::NODATA.into())
    }

    pub fn extended_attribute_names(&self, ino: Ino) -> io::Result<Vec<Vec<u8>>> {
        match self.ask_real(ino, user_attribute_names) {
            // Told this, the kernel would never ask again, about any file.
            Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(Vec::new()),
            names => Ok(names?.unwrap_or_default()),
        }
    }

    pub fn set_extended_attribute(
        &self,
        ino: Ino,
        name: &[u8],
        value: &[u8],
        flags: u32,
    ) -> io::Result<()> {
        ensure_user_attribute(name)?;
        let flags = XattrFlags::from_bits_retain(flags);
        self.change_attributes(ino, |file| {
            Ok(rustix::fs::setxattr(descriptor_path(file), name, value, flags)?)
        })
    }

    pub fn remove_extended_attribute(&self, ino: Ino, name: &[u8]) -> io::Result<()> {
        // Nothing is copied for an attribute that is not there.
        self.extended_attribute(ino, name)?;
        self.change_attributes(ino, |file| {
            Ok(rustix::fs::removexattr(descriptor_path(file), name)?)
        })
    }
}
