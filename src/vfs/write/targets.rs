//! Finds what a change would touch, refuses what it may not, and makes room in the write layer.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::errno::Errno;
use parking_lot::MutexGuard;

use crate::layer::{File, IGNORE_FILE, Item, overlayfs};
use crate::pak::media::asset_of;
use crate::path::{self, Escaped, SELF, WHITEOUT};
use crate::tree::{Folder, Node, Part};
use crate::unnamed::{HIDDEN_PREFIX, UnnamedFile};
use crate::vfs::upper::UpperFile;
use crate::vfs::write_layer::{Location, WriteLayer};
use crate::vfs::{Ino, Vfs};

/// What is at a path.
pub enum Target {
    Missing,
    /// A file of the write layer. The tree may serve a derived file in its place.
    Upper(Location),
    /// A file of another layer.
    Lower(File),
    Folder(Arc<Folder>),
}

/// One change to names, from its checks to its last step. No other runs meanwhile.
pub struct Edit<'a> {
    pub vfs: &'a Vfs,
    pub layer: &'a WriteLayer,
    pub namespace: MutexGuard<'a, ()>,
}

impl<'a> Edit<'a> {
    pub fn begin(vfs: &'a Vfs) -> io::Result<Self> {
        let layer = vfs.write_layer.as_ref().ok_or(Errno::EROFS)?;
        Ok(Self { vfs, layer, namespace: layer.namespace.lock() })
    }

    pub fn reach(&self, real: &Path) -> PathBuf {
        self.vfs.live.context.disk.reach(real).into_owned()
    }

    pub fn mark(&self, real: &Path) {
        self.layer.mark(real, &self.vfs.live);
    }

    pub fn flush(&self) {
        self.layer.flush(&self.vfs.live, &self.namespace);
    }

    pub fn path(&self, parent: Ino, name: &[u8]) -> io::Result<Vec<u8>> {
        Ok(self.vfs.live.inodes.lock().child_path(parent, name).ok_or(Errno::ESTALE)?)
    }

    /// With its path as it is listed.
    pub fn folder(&self, path: &[u8]) -> io::Result<(Vec<u8>, Arc<Folder>)> {
        let root = self.vfs.live.inodes.lock().root().clone();
        let names = path.split(|&byte| byte == b'/').filter(|name| !name.is_empty());
        let (listed, node) = root.descend(names).ok_or(Errno::ENOENT)?;
        Ok((listed, node.folder().ok_or(Errno::ENOTDIR)?.clone()))
    }

    pub fn target(&self, path: &[u8]) -> io::Result<Target> {
        if let Some(pending) = self.layer.pending(path) {
            return Ok(pending.map_or(Target::Missing, Target::Upper));
        }
        let (parent, name) = path::split(path);
        let folder = self.folder(parent)?.1;
        Ok(match folder.get(name) {
            None => Target::Missing,
            Some(Node::Folder(folder)) => Target::Folder(folder.clone()),
            Some(Node::File(File::Loose(file)))
                if self.vfs.is_upper(&File::Loose(file.clone())) =>
            {
                let entry = self.own_entry(&folder, name).unwrap_or_else(|| file.real.clone());
                Target::Upper(Location { entry, real: file.real.clone() })
            }
            Some(Node::File(file)) => match self.beneath_derived(path) {
                Some(own) => Target::Upper(own),
                None => Target::Lower(file.clone()),
            },
        })
    }

    /// The write layer's own file at `path`, if the tree serves a derived file in its place. Only a
    /// change to the content may put the derived bytes there.
    pub fn beneath_derived(&self, path: &[u8]) -> Option<Location> {
        if self.layer.is_beneath || self.layer.pending(path).is_some() {
            return None;
        }
        let (parent, name) = path::split(path);
        let folder = self.folder(parent).ok()?.1;
        let Node::File(File::Derived(_)) = folder.get(name)? else { return None };
        folder.loose_parts(self.layer.id).find_map(|part| {
            let own = part.find_by(self.vfs.case, name)?;
            let Item::File(File::Loose(file)) = &own.item else { return None };
            Some(Location {
                entry: part.real.join(path::to_os(&own.name)),
                real: file.real.clone(),
            })
        })
    }

    /// The real path of the write layer's own entry for a name, in its own spelling.
    pub fn own_entry(&self, folder: &Folder, name: &[u8]) -> Option<PathBuf> {
        let listed = folder.find(name).map_or(name, |it| it.0);
        folder.loose_parts(self.layer.id).find_map(|part| {
            Some(part.real.join(path::to_os(&part.find_by(self.vfs.case, listed)?.name)))
        })
    }

    /// Whether another layer has something of this name in the folder. If so, whether any is a folder.
    pub fn in_other_layers(&self, folder: &Folder, name: &[u8]) -> Option<bool> {
        let in_part = |part: &Part| match part {
            _ if part.layer() == self.layer.id => None,
            Part::Packed(_, packed) => packed.get(name).map(|node| node.folder().is_some()),
            Part::Loose(_, loose) => {
                loose.find_by(self.vfs.case, name).map(|it| matches!(it.item, Item::Folder(_)))
            }
            Part::Own(_) => (name == SELF).then_some(false),
        };
        let own = folder
            .parts()
            .is_empty()
            .then(|| folder.get(name).map(|node| node.folder().is_some()))
            .flatten();
        folder.parts().iter().filter_map(in_part).chain(own).max()
    }

    pub fn refuse(&self, path: &[u8], why: &str, errno: Errno) -> io::Error {
        self.vfs.warn_once(format!("{}: not changed, since {why}", Escaped(path)));
        errno.into()
    }

    /// For a path that another layer decides, where the write layer lies beneath that.
    pub fn refuse_if_beneath(&self, path: &[u8]) -> io::Result<()> {
        let why = "the game's archive or a mod serves or hides it; with --write FOLDER the change would go there";
        if self.layer.is_beneath { Err(self.refuse(path, why, Errno::EROFS)) } else { Ok(()) }
    }

    /// Refuses a path at which nothing may be made, changed or removed.
    pub fn check_name(&self, path: &[u8]) -> io::Result<()> {
        let (parent, name) = path::split(path);
        let starts_with =
            |start: &[u8]| name.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start));
        if path == IGNORE_FILE || starts_with(WHITEOUT) || starts_with(HIDDEN_PREFIX.as_bytes()) {
            return Err(self.refuse(path, "arcfs keeps such names for itself", Errno::EPERM));
        }
        let (listed, folder) = self.folder(parent)?;
        let rules = self.vfs.live.rules.lock().clone();
        let mut reals = folder.parts().iter().filter_map(|part| match part {
            Part::Loose(_, loose) => Some(loose.real.join(path::to_os(name))),
            _ => None,
        });
        let is_archive = self.vfs.engine.as_ref().is_some_and(|engine| engine.would_try(path));
        if is_archive || reals.any(|real| rules.hides_at_or_below(&real)) {
            Err(self.refuse(
                path,
                "it is or holds an archive, or another file that the mount hides",
                Errno::EPERM,
            ))
        } else if rules.excludes(&listed, name)
            || self.vfs.live.write_filter.lock().hides(path, false)
        {
            Err(self.refuse(path, "--exclude or .arcfsignore hides it", Errno::EPERM))
        } else {
            Ok(())
        }
    }

    /// The real path for something new at `path`. Its folder is made in the write layer if need be.
    pub fn new_entry(&self, path: &[u8]) -> io::Result<PathBuf> {
        let (parent, name) = path::split(path);
        let folder = self.folder(parent)?.1;
        if self.layer.is_beneath
            && self.in_other_layers(&folder, &[WHITEOUT, name].concat()).is_some()
        {
            self.refuse_if_beneath(path)?;
        }
        self.replace_device(path, &folder)?;
        let is_listed = self.layer.pending(path).is_none();
        let name = folder.find(name).filter(|_| is_listed).map_or(name, |it| it.0);
        Ok(self.own_folder(parent)?.join(path::to_os(name)))
    }

    /// overlayfs's whiteout takes up the very name, so one of ours must take its place.
    fn replace_device(&self, path: &[u8], folder: &Folder) -> io::Result<()> {
        for part in folder.loose_parts(self.layer.id) {
            if part.find(path::split(path).1).is_some_and(|it| matches!(it.item, Item::Whiteout)) {
                let real = part.real.join(path::to_os(path::split(path).1));
                self.white_out(path).and_then(|()| fs::remove_file(self.reach(&real)))?;
                self.mark(&real);
                self.flush();
            }
        }
        Ok(())
    }

    /// The real path of the write layer's folder for a folder of the tree. It is made if missing.
    pub fn own_folder(&self, path: &[u8]) -> io::Result<PathBuf> {
        let (listed, folder) = self.folder(path)?;
        if let Some(own) =
            folder.loose_part(self.layer.id).filter(|it| !it.real.as_os_str().is_empty())
        {
            return Ok(own.real.clone());
        }
        let real = match path::split(&listed) {
            (_, b"") => {
                self.layer.at_start.real.join(path::to_os(self.vfs.live.state().stack.subdir()))
            }
            (parent, name) => self.own_folder(parent)?.join(path::to_os(name)),
        };
        let made =
            real.ancestors().take_while(|it| !self.reach(it).exists()).last().map(Path::to_owned);
        fs::DirBuilder::new()
            .recursive(true)
            .mode(u32::from(folder.mode) | 0o700)
            .create(self.reach(&real))?;
        self.mark(made.as_ref().unwrap_or(&real));
        self.flush();
        match self.folder(path)?.1.loose_part(self.layer.id) {
            Some(own) => Ok(own.real.clone()),
            None => Err(self.refuse_if_beneath(path).err().unwrap_or(Errno::EIO.into())),
        }
    }

    /// Hides what the other layers have at `path`. What the write layer has there stays in view.
    pub fn white_out(&self, path: &[u8]) -> io::Result<()> {
        let (parent, name) = path::split(path);
        let folder = self.folder(parent)?.1;
        let is_derived = matches!(self.target(path)?, Target::Lower(File::Derived(_)));
        if self.layer.is_beneath || (self.in_other_layers(&folder, name).is_none() && !is_derived) {
            return Ok(());
        }
        self.make_whiteout(path)
    }

    /// Keeps a preview from taking the name of an image that is renamed. An editor that has moved it
    /// to a backup counts on the name being free.
    pub fn white_out_preview(&self, path: &[u8]) -> io::Result<()> {
        let asset = asset_of(path).filter(|_| self.vfs.adds_previews && !self.layer.is_beneath);
        match asset.map(|asset| self.target(asset)).transpose()? {
            Some(Target::Upper(_) | Target::Lower(_)) => self.make_whiteout(path),
            _ => Ok(()),
        }
    }

    fn make_whiteout(&self, path: &[u8]) -> io::Result<()> {
        let real = self.whiteout_path(path)?;
        match fs::File::options().write(true).create_new(true).mode(0o644).open(self.reach(&real)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && self.is_whiteout(&real) => {}
            made => drop(made?),
        }
        self.mark(&real);
        Ok(())
    }

    /// Removes the whiteout of a name at which the write layer now has a file, if that makes it idle.
    pub fn remove_whiteout(&self, path: &[u8]) -> io::Result<()> {
        let (parent, name) = path::split(path);
        let hid_a_file = match self.in_other_layers(&self.folder(parent)?.1, name) {
            Some(is_folder) => !is_folder,
            None => asset_of(name).is_some(),
        };
        if !self.layer.is_beneath && hid_a_file {
            let real = self.whiteout_path(path)?;
            if self.is_whiteout(&real) && fs::remove_file(self.reach(&real)).is_ok() {
                self.mark(&real);
            }
        }
        Ok(())
    }

    fn whiteout_path(&self, path: &[u8]) -> io::Result<PathBuf> {
        let (parent, name) = path::split(path);
        let folder = self.folder(parent)?.1;
        let name = [WHITEOUT, folder.find(name).map_or(name, |it| it.0)].concat();
        match self.own_entry(&folder, &name) {
            Some(known) => Ok(known),
            None => Ok(self.own_folder(parent)?.join(path::to_os(&name))),
        }
    }

    pub fn is_whiteout(&self, real: &Path) -> bool {
        let is_named_so =
            real.file_name().is_some_and(|name| path::bytes(name).starts_with(WHITEOUT));
        fs::symlink_metadata(self.reach(real)).is_ok_and(|it| {
            overlayfs::is_whiteout(&it) || (is_named_so && it.is_file() && it.len() == 0)
        })
    }

    /// Copies a file of another layer into the write layer, as far as `limit`. The copy gets its name
    /// only once it is whole, checked and synced. With no `path` it gets none.
    pub fn copy_up(
        &self,
        file: &File,
        path: Option<&[u8]>,
        limit: u64,
    ) -> io::Result<Arc<UpperFile>> {
        let real = path.map(|path| self.new_entry(path)).transpose()?;
        let folder = match real.as_deref().and_then(Path::parent) {
            Some(folder) => self.reach(folder),
            None => self.reach(&self.own_folder(b"")?),
        };
        let copy = UnnamedFile::create(&folder, file.mode())?;
        if limit != 0 {
            let (mut failure, payload) =
                (None, file.open().map_err(|it| self.vfs.log_failure(it))?);
            let written = payload.stream(|piece| {
                io::Write::write_all(&mut &copy.file, piece)
                    .map_err(|error| failure.insert(error).kind())
                    .map_err(|kind| io::Error::from(kind).into())
            });
            written.map_err(|error| failure.unwrap_or_else(|| self.vfs.log_failure(error)))?;
            copy.file.set_len(limit.min(payload.size()))?;
        }
        // A disk with no modes refuses, and needs none.
        _ = copy.file.set_permissions(PermissionsExt::from_mode(file.mode().into()));
        copy.file.set_modified(file.modified())?;
        copy.file.sync_all()?;

        let _changing = self.layer.paths.write();
        let reach = real.as_deref().map(|real| self.reach(real));
        let descriptor = match &reach {
            // A derived file may stand in for one that the write layer has already.
            Some(reach) => {
                let named = copy.name(reach, matches!(file, File::Derived(_)))?;
                // The events of a write carry the name that the descriptor was opened by.
                fs::File::options().read(true).write(true).open(reach).unwrap_or(named)
            }
            None => copy.file,
        };
        let (upper, handle) = UpperFile::opened(reach, descriptor)?;
        let (upper, mut inodes) = (Arc::new(upper), self.vfs.live.inodes.lock());
        if let Some(ino) = inodes.held(file.serial()) {
            inodes.copied_up(ino, path, &upper);
            drop(inodes);
            self.vfs.hold(ino, &upper, &handle);
        }
        if let Some((path, real)) = path.zip(real) {
            self.mark(&real);
            self.layer.set_pending(path, Some(Location::plain(real)));
        }
        Ok(upper)
    }
}
