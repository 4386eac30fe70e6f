//! Making files, folders, links, pipes and sockets.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, linkat, mkdirat, mknodat, symlinkat};
use rustix::io::Errno;

use super::copy::CopyPurpose;
use super::destination::Destination;
use crate::vfs::write::entry::{Entry, Served};
use crate::vfs::write::handles::{Access, Handle};
use crate::vfs::write::home::{Home, stale};
use crate::vfs::write::real::{Directory, Status, descriptor_path};
use crate::vfs::write::tree::WritableTree;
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
    fn take_over(self, folder: &Directory, file: &File, mode: u16) -> io::Result<()> {
        if !self.is_another() {
            return Ok(());
        }
        let inherits_group = Status::of(folder)?.mode & SET_GROUP != 0;
        let path = descriptor_path(file);
        let gid = if inherits_group { None } else { Some(self.gid) };
        // A disk without owners refuses, and needs none.
        if std::os::unix::fs::chown(&path, Some(self.uid), gid).is_ok() && mode & SET_IDS != 0 {
            fs::set_permissions(path, PermissionsExt::from_mode(mode.into()))?;
        }
        Ok(())
    }
}

impl WritableTree {
    /// Puts something at a free name by calling `make`, and hands it to the client.
    fn make_named<T>(
        &self,
        entry: &Entry,
        folder: Ino,
        kind: Kind,
        make: impl FnOnce(&Destination) -> io::Result<T>,
    ) -> io::Result<(Found, T)> {
        self.check_name(entry)?;
        if entry.served.exists() {
            return Err(Errno::EXIST.into());
        }
        let home = if kind == Kind::Folder { self.top_home() } else { self.home_for(entry) };
        let at = self.destination(entry, home)?;
        if let Some(left_over) = at.replaced.as_ref().filter(|_| matches!(home, Home::Kept(_))) {
            left_over.directory.unlink(&left_over.name)?;
        }
        self.make_room(entry)?;
        let made = self.spellings.changing(&at.directory, &at.name, || make(&at))?;
        self.note_arrival(entry, &at, kind)?;

        let path = entry.path();
        let name = &entry.asked;
        self.answers().take(&path, folder, name);
        self.expire_stale_spellings(&path);
        let generation = self.generation();
        let mut now = self.entry_in(folder, name)?;
        if kind != Kind::Folder {
            // The program must get what it made, even if that is gone or covered already.
            now.served = Served::Real(at.real()?);
        }
        Ok((self.hand_over(folder, name, now, generation)?, made))
    }

    /// Makes a file and opens it. If the name turns out to be taken and the file need not be new, the
    /// request is stale, so that the client opens that file with its usual checks.
    pub fn create(
        &self,
        (folder, name): (Ino, &[u8]),
        mode: u16,
        (access, must_be_new): (Access, bool),
        creator: Creator,
    ) -> io::Result<(Found, Handle)> {
        let _changing = self.lock_names_to_change();
        let entry = self.entry_in(folder, name)?;
        let made = self.make_named(&entry, folder, Kind::File, |at| {
            let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL;
            let file = at.directory.open(&at.name, flags, creator.first_mode(mode))?;
            creator.take_over(&at.directory, &file, mode)?;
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
        folder: Ino,
        mode: u16,
        access: Access,
        creator: Creator,
    ) -> io::Result<(Found, Handle)> {
        let _changing = self.lock_names_to_change();
        let home = self.top_home();
        let directory = self.make_directory(&*self.place_of(folder)?, home)?;
        let file =
            directory.open(b".", OFlags::RDWR | OFlags::TMPFILE, creator.first_mode(mode))?;
        creator.take_over(&directory, &file, mode)?;
        let status = Status::of(&file)?;
        let ino = self.nodes().acquire(home, &status).0;
        // The kernel counts the link down itself.
        let attributes = Attributes { links: 1, ..self.real_attributes(ino, home, &status) };
        let found = Found { attributes: Some(attributes), lifetime: attributes.lifetime };
        Ok((found, self.open_new(ino, file, access)))
    }

    fn open_new(&self, ino: Ino, file: File, access: Access) -> Handle {
        let file = Arc::new(file);
        let mut nodes = self.nodes();
        if let Some(node) = nodes.get(ino) {
            node.last_write = Some(std::time::Instant::now());
            node.reader = access.reads.then(|| file.clone());
            node.writer = access.writes.then_some(file);
        }
        nodes.count_open(ino, access.writes);
        Handle::new(access)
    }

    pub fn make(
        &self,
        (folder, name): (Ino, &[u8]),
        node: NewNode,
        creator: Creator,
    ) -> io::Result<Found> {
        let _changing = self.lock_names_to_change();
        let entry = self.entry_in(folder, name)?;
        let kind = if let NewNode::Folder { .. } = node { Kind::Folder } else { Kind::File };
        let made = self.make_named(&entry, folder, kind, |at| {
            let directory = &at.directory;
            let name = &at.name[..];
            let mut set_ids_mode = 0;
            match node {
                NewNode::Folder { mode } => {
                    mkdirat(directory, name, Mode::from_raw_mode(mode.into()))?;
                }
                NewNode::Link { target } => symlinkat(target, directory, name)?,
                NewNode::Special { mode, device } => {
                    let kind = FileType::from_raw_mode(mode);
                    if at.home == Home::Write && kind == FileType::CharacterDevice && device == 0 {
                        return Err(self.refuse(&entry, "such a device marks a deleted name"));
                    }
                    set_ids_mode = (mode & 0o7777) as u16;
                    let mode = Mode::from_raw_mode(creator.first_mode(set_ids_mode).into());
                    mknodat(directory, name, kind, mode, device.into())?;
                }
            }
            creator.take_over(directory, &directory.open(name, OFlags::PATH, 0)?, set_ids_mode)
        });
        made.map(|(found, ())| found)
    }

    /// Gives a file another name.
    pub fn link(&self, ino: Ino, (folder, name): (Ino, &[u8])) -> io::Result<Found> {
        let home = self.nodes().get(ino).map(|node| node.home);
        if !home.is_some_and(|home| self.writes_content_in_place(home)) {
            self.copy_inode(ino, CopyPurpose::WHOLE)?;
        }
        let _changing = self.lock_names_to_change();
        let file = self.descriptor_of(ino)?;
        let entry = self.entry_in(folder, name)?;
        let made = self.make_named(&entry, folder, Kind::File, |at| {
            let source = descriptor_path(&*file);
            Ok(linkat(CWD, source, &at.directory, &at.name[..], AtFlags::SYMLINK_FOLLOW)?)
        });
        self.note_written_copy(ino);
        made.map(|(found, ())| found)
    }
}
