//! Making files, folders, links, pipes and sockets.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use rustix::fs::{FileType, Mode, OFlags, mkdirat, mknodat, symlinkat};
use rustix::io::Errno;

use crate::vfs::write::copy_up::{CopyUp, WHOLE_FILE};
use crate::vfs::write::entry::{Branch, Entry, Served};
use crate::vfs::write::inodes::{Access, Handle};
use crate::vfs::write::lookup::Lookups;
use crate::vfs::write::real::{Directory, Stat, descriptor_path, stale};
use crate::vfs::write::writer::Destination;
use crate::vfs::{Attributes, Found, Ino, Kind};

/// Set-user-ID and set-group-ID.
const SET_IDS: u16 = 0o6000;
const SET_GROUP: u16 = 0o2000;

/// The user on whose behalf something is made.
#[derive(Clone, Copy)]
pub struct Creator {
    pub uid: u32,
    pub gid: u32,
}

/// Something to make that is not opened at once.
#[derive(Clone, Copy)]
pub enum NewNode<'a> {
    Folder {
        mode: u16,
    },
    Link {
        target: &'a [u8],
    },
    /// What `mknod` makes. The mode holds its kind too.
    Special {
        mode: u32,
        device: u32,
    },
}

impl Creator {
    /// Whether files must be handed over to this user. Only a server that runs as root can do that.
    fn is_another(self) -> bool {
        let uid = nix::unistd::geteuid();
        let gid = nix::unistd::getegid();
        uid.is_root() && (self.uid != uid.as_raw() || self.gid != gid.as_raw())
    }

    /// The mode to make a file with. It must not run as root before it has changed hands.
    fn first_mode(self, mode: u16) -> u16 {
        if self.is_another() { mode & !SET_IDS } else { mode }
    }

    /// Gives a new file in `folder` the owner and mode that it would have if this user had made it.
    fn give_ownership(self, folder: &Directory, file: &File, mode: u16) -> io::Result<()> {
        if !self.is_another() {
            return Ok(());
        }
        let inherits_group = Stat::of(folder)?.mode & SET_GROUP != 0;
        let path = descriptor_path(file);
        let gid = if inherits_group { None } else { Some(self.gid) };
        // A disk without owners refuses, and needs none.
        if std::os::unix::fs::chown(&path, Some(self.uid), gid).is_ok() && mode & SET_IDS != 0 {
            fs::set_permissions(path, PermissionsExt::from_mode(mode.into()))?;
        }
        Ok(())
    }
}

/// Answers the requests that make a new name.
pub struct Creation {
    pub(crate) copy_up: Arc<CopyUp>,
}

impl Creation {
    /// Puts something at a free name by calling `make`, and gives the kernel its dentry.
    fn make_named<T>(
        &self,
        name: (Ino, &[u8]),
        kind: Kind,
        make: impl FnOnce(&Entry, &Destination) -> io::Result<T>,
    ) -> io::Result<(Found, T)> {
        let CopyUp { lookups, writer, origins } = &*self.copy_up;
        let Lookups { branches, resolver, cache, .. } = &**lookups;
        let (names, [named]) = self.copy_up.lock_and_resolve([name])?;
        let entry = &named.entry;
        writer.check_name(entry)?;
        if entry.served.exists() {
            return Err(Errno::EXIST.into());
        }
        let branch = if kind == Kind::Folder {
            branches.branch_for_folder(entry)
        } else {
            branches.branch_for(entry)
        };
        let at = writer.destination(entry, branch)?;
        writer.make_room(entry, branch)?;
        let made = writer.change(&at.directory, &at.name, || make(entry, &at))?;
        writer.finish_arrival(entry, &at, kind)?;

        cache.note_created(&named);
        let generation = resolver.dir_cache.generation();
        let mut now = resolver.entry_in(named.parent, named.name)?;
        if kind != Kind::Folder {
            // The program must get what it made, even if that is gone or hidden already.
            now.served = Served::Real(at.real()?);
        }
        let found = lookups.reply(named.parent, named.name, now, generation)?;
        drop(names);
        if kind != Kind::Folder {
            origins.record_replacement(entry, branch);
        }
        Ok((found, made))
    }

    /// Makes a file and opens it. If the name turns out to be taken and the file need not be new, this fails
    /// with ESTALE, so that the kernel opens the existing file with its usual checks.
    pub fn create(
        &self,
        name: (Ino, &[u8]),
        mode: u16,
        (access, must_be_new): (Access, bool),
        creator: Creator,
    ) -> io::Result<(Found, Handle)> {
        let made = self.make_named(name, Kind::File, |_, at| {
            let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL;
            let file = at.directory.open(&at.name, flags, creator.first_mode(mode))?;
            creator.give_ownership(&at.directory, &file, mode)?;
            Ok(file)
        });
        let (found, file) = match made {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && !must_be_new => {
                return Err(stale());
            }
            made => made?,
        };
        let ino = found.attributes.ok_or_else(stale)?.ino;
        Ok((found, self.open_new(ino, file, access)))
    }

    /// Makes a file with no name, for `O_TMPFILE`.
    pub fn create_unnamed(
        &self,
        parent: Ino,
        mode: u16,
        access: Access,
        creator: Creator,
    ) -> io::Result<(Found, Handle)> {
        let CopyUp { lookups, writer, .. } = &*self.copy_up;
        let _names = lookups.resolver.lock_to_change();
        let dir = lookups.resolver.dir_of(parent)?;
        let branch = lookups.branches.branch_for_new_names(&dir);
        let directory = writer.make_directory(&dir, branch)?;
        let file =
            directory.open(b".", OFlags::RDWR | OFlags::TMPFILE, creator.first_mode(mode))?;
        creator.give_ownership(&directory, &file, mode)?;
        let stat = Stat::of(&file)?;
        let ino = lookups.inodes.acquire(branch, &stat);
        // The kernel counts the one link down itself.
        let attributes = Attributes { links: 1, ..lookups.real_attributes(ino, branch, &stat) };
        let found = Found { attributes: Some(attributes), ttl: attributes.ttl };
        Ok((found, self.open_new(ino, file, access)))
    }

    fn open_new(&self, ino: Ino, file: File, access: Access) -> Handle {
        let inodes = &self.copy_up.lookups.inodes;
        inodes.with(ino, |inode| inode.last_synced = Some(std::time::Instant::now()));
        inodes.open_real(ino, access, &Arc::new(file), access)
    }

    /// Makes a directory, a link, a pipe, a socket or a device.
    pub fn make(&self, name: (Ino, &[u8]), node: NewNode, creator: Creator) -> io::Result<Found> {
        let kind = if let NewNode::Folder { .. } = node { Kind::Folder } else { Kind::File };
        let made = self.make_named(name, kind, |entry, at| {
            let directory = &at.directory;
            let name = &at.name[..];
            let mut set_ids_mode = 0;
            match node {
                // Only a tombstone has hidden this directory, and all that it holds is whited out.
                NewNode::Folder { .. }
                    if entry.real_in(at.branch).is_some_and(|real| real.is_folder()) =>
                {
                    return Ok(());
                }
                NewNode::Folder { mode } => {
                    mkdirat(directory, name, Mode::from_raw_mode(mode.into()))?;
                }
                NewNode::Link { target } => symlinkat(target, directory, name)?,
                NewNode::Special { mode, device } => {
                    let kind = FileType::from_raw_mode(mode);
                    if at.branch != Branch::Game && kind == FileType::CharacterDevice && device == 0
                    {
                        return Err(self
                            .copy_up
                            .writer
                            .refuse(entry, "such a device is a whiteout"));
                    }
                    set_ids_mode = (mode & 0o7777) as u16;
                    let mode = Mode::from_raw_mode(creator.first_mode(set_ids_mode).into());
                    mknodat(directory, name, kind, mode, device.into())?;
                }
            }
            creator.give_ownership(directory, &directory.open(name, OFlags::PATH, 0)?, set_ids_mode)
        });
        made.map(|(found, ())| found)
    }

    /// Gives a file another name.
    pub fn link(&self, ino: Ino, name: (Ino, &[u8])) -> io::Result<Found> {
        let lookups = &self.copy_up.lookups;
        if !lookups.inodes.branch(ino).is_some_and(|branch| lookups.branches.is_writable(branch)) {
            self.copy_up.copy_inode(ino, WHOLE_FILE)?;
        }
        let made =
            self.make_named(name, Kind::File, |_, at| at.link_to(&*lookups.descriptor_of(ino)?));
        made.map(|(found, ())| found)
    }
}
