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

use super::copy::CopyPurpose;
use crate::vfs::write::home::stale;
use crate::vfs::write::real::{
    LONGEST_ATTRIBUTE, Status, USER_PREFIX, descriptor_path, drop_privileges, user_attribute_names,
};
use crate::vfs::write::tree::WritableTree;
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

impl WritableTree {
    pub fn set_attributes(&self, ino: Ino, new: &NewAttributes) -> io::Result<Attributes> {
        if let Some(size) = new.size {
            self.change_content(ino, size, |file| {
                if new.drops_privileges {
                    drop_privileges(file)?;
                }
                file.set_len(size)?;
                new.apply(file)
            })?;
            // Content that is on its way would make the file longer again in the client's cache.
            self.vfs.sending.wait_until_empty();
        } else if new.mode.is_some() || new.has_owner() || new.has_times() {
            self.change_attributes(ino, |file| new.apply(file))?;
        }
        self.attributes(ino)
    }

    /// Runs `change` on the real file or folder that holds the attributes of `ino`.
    fn change_attributes(
        &self,
        ino: Ino,
        change: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<()> {
        let file = match self.own_descriptor(ino)? {
            Some(file) => file,
            None => self.copy_inode(ino, CopyPurpose::Attributes)?,
        };
        let before = Status::of(&*file)?;
        change(&file)?;
        let after = Status::of(&*file)?;
        // The cached content is as right as it was.
        if let Some(node) = self.nodes().get(ino).filter(|node| node.cached.same_state(&before)) {
            node.cached = Status { id: node.cached.id, ..after };
        }
        Ok(())
    }

    /// A descriptor of what can be changed for `ino` with no copy. A folder is made if need be.
    fn own_descriptor(&self, ino: Ino) -> io::Result<Option<Arc<File>>> {
        let _changing = self.lock_names_to_change();
        let home = self.nodes().get(ino).map(|node| node.home);
        if let Some(home) = home {
            return self.changes_in_place(home).then(|| self.descriptor_of(ino)).transpose();
        }
        if self.vfs.file(ino).is_none() {
            let directory = self.make_directory(&*self.place_of(ino)?, self.top_home())?;
            return Ok(Some(Arc::new(directory.as_fd().try_clone_to_owned()?.into())));
        }
        // Only a change to its content may put a derived file's bytes in place of the user's own.
        let Ok(entry) = self.entry_at(&self.vfs.path(ino).ok_or_else(stale)?) else {
            return Ok(None);
        };
        let own = self.own_file(&entry).filter(|_| entry.lower_file().is_some());
        own.map(|own| own.open(OFlags::PATH).map(Arc::new)).transpose()
    }

    /// Runs `ask` on the real file or folder of `ino`. `None` if it has none.
    fn ask_real<T>(
        &self,
        ino: Ino,
        ask: impl FnOnce(&Path) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        let _names_locked = self.lock_names_to_resolve();
        if self.nodes().get(ino).is_some() {
            return ask(&descriptor_path(&*self.descriptor_of(ino)?)).map(Some);
        }
        if self.vfs.live.inodes().folder(ino).is_none() {
            return Ok(None);
        }
        let place = self.place_of(ino)?;
        let directory = place.write.as_ref().or(place.game.as_ref());
        directory.map(|directory| ask(&descriptor_path(directory))).transpose()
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
            // Told this, the client would never ask again, about any file.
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
