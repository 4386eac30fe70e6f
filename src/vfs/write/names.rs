//! Making, removing and renaming files and folders.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;

use super::targets::{Edit, Target};
use crate::derive::previews::is_preview;
use crate::path;
use crate::tree::{Folder, Node};
use crate::vfs::upper::UpperFile;
use crate::vfs::write_layer::Location;
use crate::vfs::{Attributes, Found, Ino, Vfs};

/// A name, and the folder that it is in.
type Name<'a> = (Ino, &'a [u8]);

impl Vfs {
    /// Makes an empty file. Unless it must be `new`, one that is there in any spelling will do.
    pub fn create(
        &self,
        (parent, name): Name,
        mode: u16,
        must_be_new: bool,
    ) -> io::Result<(Found, bool)> {
        let edit = Edit::begin(self)?;
        let path = edit.path(parent, name)?;
        edit.check_name(&path)?;
        match edit.target(&path)? {
            Target::Missing => {}
            Target::Upper(_) | Target::Lower(_) if !must_be_new => {
                return Ok((self.lookup(parent, name)?, false));
            }
            _ => return Err(Errno::EEXIST.into()),
        }
        let real = edit.new_entry(&path)?;
        let (reach, changing) = (edit.reach(&real), edit.layer.paths.write());
        let file = fs::File::options()
            .read(true)
            .write(true)
            .create_new(true)
            .mode(mode.into())
            .open(&reach)?;
        edit.mark(&real);
        edit.layer.set_pending(&path, Some(Location::plain(real)));
        let (upper, handle) = UpperFile::opened(Some(reach), file)?;
        let (metadata, upper) = (upper.metadata()?, Arc::new(upper));
        let ino = self.live.inodes.lock().acquire_upper(&path, &upper);
        self.hold(ino, &upper, &handle);
        drop(changing);
        _ = edit.remove_whiteout(&path);
        Ok((
            Found {
                attributes: Some(Attributes::of_upper(&self.settings, ino, &metadata)),
                lifetime: Duration::ZERO,
            },
            true,
        ))
    }

    pub fn make_folder(&self, (parent, name): Name, mode: u16) -> io::Result<Found> {
        let edit = Edit::begin(self)?;
        let path = edit.path(parent, name)?;
        edit.check_name(&path)?;
        let Target::Missing = edit.target(&path)? else { return Err(Errno::EEXIST.into()) };
        let real = edit.new_entry(&path)?;
        fs::DirBuilder::new().mode(mode.into()).create(edit.reach(&real))?;
        edit.mark(&real);
        edit.flush();
        self.lookup(parent, name)
    }

    pub fn unlink(&self, (parent, name): Name) -> io::Result<()> {
        let edit = Edit::begin(self)?;
        let path = edit.path(parent, name)?;
        edit.check_name(&path)?;
        let own = match edit.target(&path)? {
            Target::Missing => return Err(Errno::ENOENT.into()),
            Target::Folder(_) => return Err(Errno::EISDIR.into()),
            Target::Lower(_) => edit.refuse_if_beneath(&path).map(|()| None)?,
            Target::Upper(own) => Some(own),
        };
        edit.white_out(&path)?;
        let _changing = edit.layer.paths.write();
        if let Some(own) = own {
            edit.replacing(&path, &own, |entry| fs::remove_file(entry))?;
        }
        edit.layer.set_pending(&path, None);
        Ok(())
    }

    pub fn remove_folder(&self, (parent, name): Name) -> io::Result<()> {
        let edit = Edit::begin(self)?;
        edit.flush();
        let path = edit.path(parent, name)?;
        edit.check_name(&path)?;
        let folder = match edit.target(&path)? {
            Target::Folder(folder) => folder,
            Target::Missing => return Err(Errno::ENOENT.into()),
            _ => return Err(Errno::ENOTDIR.into()),
        };
        let spellings = self.live.inodes.lock().spellings(&path);
        let removed = edit.clear_folder(&path, &folder).and_then(|()| {
            let mut own = folder.loose_parts(edit.layer.id);
            own.try_for_each(|part| edit.remove_own_folder(&path, &part.real))
        });
        if removed.is_ok() {
            self.live.inodes.lock().unlink_folder(parent, name);
        }
        edit.flush();
        self.expire_spellings(spellings);
        removed
    }

    pub fn rename(&self, from: Name, to: Name, may_replace: bool) -> io::Result<()> {
        let edit = Edit::begin(self)?;
        let (source, destination) = (edit.path(from.0, from.1)?, edit.path(to.0, to.1)?);
        edit.check_name(&source).and_then(|()| edit.check_name(&destination))?;
        let is_respelling = self.case.same(&source, &destination);
        match (edit.target(&source)?, edit.target(&destination)?) {
            (Target::Missing, _) => Err(Errno::ENOENT.into()),
            (_, Target::Upper(_) | Target::Lower(_) | Target::Folder(_)) if !may_replace => {
                Err(Errno::EEXIST.into())
            }
            (Target::Folder(_), Target::Upper(_) | Target::Lower(_)) => Err(Errno::ENOTDIR.into()),
            (Target::Folder(_), _) => edit.rename_folder((from, &source), (to, &destination)),
            (_, Target::Folder(_)) => Err(Errno::EISDIR.into()),
            _ if is_respelling => Ok(()),
            (moved, replaced) => edit.rename_file((&source, moved), (&destination, replaced)),
        }
    }
}

impl Edit<'_> {
    /// Runs a step that takes away the name of the file at `path`. A program may still have it open.
    fn replacing(
        &self,
        path: &[u8],
        own: &Location,
        step: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<()> {
        let held =
            self.vfs.live.inodes.lock().upper_at(path).map(|(ino, file)| (ino, file.clone()));
        held.iter().for_each(|(_, file)| file.pin());
        step(&self.reach(&own.entry))?;
        self.mark(&own.entry);
        if let Some((ino, file)) = held {
            file.moved(&self.reach(&own.entry), None);
            self.vfs.live.inodes.lock().name_upper(ino, None);
        }
        Ok(())
    }

    fn rename_file(
        &self,
        (source, moved): (&[u8], Target),
        (destination, replaced): (&[u8], Target),
    ) -> io::Result<()> {
        if let Target::Lower(_) = replaced {
            self.refuse_if_beneath(destination)?;
        }
        if let Target::Lower(file) = &moved {
            self.refuse_if_beneath(source)?;
            self.copy_up(file, Some(source), u64::MAX)?;
        }
        let Target::Upper(from) = self.target(source)? else { return Err(Errno::ESTALE.into()) };
        let to = match replaced {
            Target::Upper(own) => own,
            _ => Location::plain(self.new_entry(destination)?),
        };
        self.white_out(source).and_then(|()| self.white_out_preview(source))?;

        let (reach, changing) = (self.reach(&from.entry), self.layer.paths.write());
        self.replacing(destination, &to, |entry| fs::rename(&reach, entry))?;
        self.mark(&from.entry);
        let real = if from.real == from.entry { to.entry.clone() } else { from.real };
        let held =
            self.vfs.live.inodes.lock().upper_at(source).map(|(ino, file)| (ino, file.clone()));
        if let Some((ino, file)) = held {
            file.moved(&reach, Some(&self.reach(&to.entry)));
            self.vfs.live.inodes.lock().name_upper(ino, Some(destination));
        }
        self.layer.set_pending(source, None);
        self.layer.set_pending(destination, Some(Location { entry: to.entry, real }));
        drop(changing);
        _ = self.remove_whiteout(destination);
        Ok(())
    }

    /// Leaves a folder that looks empty with nothing in it on disk, and nothing beneath it.
    fn clear_folder(&self, path: &[u8], folder: &Folder) -> io::Result<()> {
        if folder.len() != 0 {
            return Err(Errno::ENOTEMPTY.into());
        }
        self.refuse_if_shared(path, folder)?;
        self.white_out(path)?;
        for part in folder.loose_parts(self.layer.id).filter(|_| !self.layer.is_beneath) {
            let entries = part.entries.iter().map(|entry| part.real.join(path::to_os(&entry.name)));
            for whiteout in entries.filter(|real| self.is_whiteout(real)) {
                fs::remove_file(self.reach(&whiteout))?;
                self.mark(&whiteout);
            }
        }
        Ok(())
    }

    fn refuse_if_shared(&self, path: &[u8], folder: &Folder) -> io::Result<()> {
        let is_own = !folder.parts().is_empty()
            && folder.parts().iter().all(|it| it.layer() == self.layer.id);
        if is_own { Ok(()) } else { self.refuse_if_beneath(path) }
    }

    fn remove_own_folder(&self, path: &[u8], real: &Path) -> io::Result<()> {
        let (parent, name) = path::split(path);
        let link =
            self.own_entry(&self.folder(parent)?.1, name).filter(|it| self.reach(it).is_symlink());
        self.mark(link.as_deref().unwrap_or(real));
        if let Some(link) = link {
            return fs::remove_file(self.reach(&link));
        }
        // A FUSE disk keeps a deleted file under a hidden name until we have closed it.
        for _ in 0..20 {
            match fs::remove_dir(self.reach(real)) {
                Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {
                    std::thread::sleep(Duration::from_millis(5))
                }
                outcome => return outcome,
            }
        }
        Err(Errno::ENOTEMPTY.into())
    }

    /// Copies up all that other layers have below a folder, which changes nothing in the tree.
    fn copy_folder_up(&self, path: &[u8], folder: &Folder) -> io::Result<()> {
        // Two spellings of a folder cannot be moved in one step. `mv` then copies, as between disks.
        if folder.loose_parts(self.layer.id).nth(1).is_some() {
            return Err(Errno::EXDEV.into());
        }
        self.own_folder(path)?;
        folder.children().try_for_each(|(name, node)| {
            let path = path::join(path, name);
            match node {
                Node::File(file) if self.vfs.is_upper(file) || is_preview(name, file) => Ok(()),
                Node::File(_) if self.beneath_derived(&path).is_some() => Ok(()),
                Node::File(file) => self.copy_up(file, Some(&path), u64::MAX).map(drop),
                Node::Folder(inner) => self.copy_folder_up(&path, inner),
            }
        })
    }

    fn rename_folder(
        &self,
        (from, source): (Name, &[u8]),
        (to, destination): (Name, &[u8]),
    ) -> io::Result<()> {
        self.flush();
        let (case, folder) = (self.vfs.case, self.folder(source)?.1);
        if case.key(destination).starts_with(&path::join(&case.key(source), b"")) {
            return Err(Errno::EINVAL.into());
        }
        let is_respelling = case.same(source, destination);
        let replaced = self.folder(destination).ok().map(|it| it.1).filter(|_| !is_respelling);
        if replaced.as_ref().is_some_and(|it| it.len() != 0) {
            return Err(Errno::ENOTEMPTY.into());
        }
        self.refuse_if_shared(source, &folder)?;
        if !self.layer.is_beneath {
            self.copy_folder_up(source, &folder)?;
        }
        if let Some(replaced) = replaced {
            self.refuse_if_shared(destination, &replaced)?;
            self.own_folder(destination)?;
            self.clear_folder(destination, &replaced)?;
        }
        self.flush();
        let own_entry = |path| {
            let (parent, name) = path::split(path);
            io::Result::Ok(self.own_entry(&self.folder(parent)?.1, name))
        };
        let old = own_entry(source)?.ok_or(Errno::ENOENT)?;
        let new = match own_entry(destination)? {
            _ if is_respelling => old.with_file_name(path::to_os(to.1)),
            Some(replaced) => replaced,
            None => self.new_entry(destination)?,
        };
        self.white_out(source)?;

        // The tree must not be seen between the disk's change and the inodes'.
        let (live, changing) = (&self.vfs.live, self.layer.paths.write());
        let mut state = live.state();
        let (old_reach, new_reach) = (self.reach(&old), self.reach(&new));
        fs::rename(&old_reach, &new_reach)?;
        let mut inodes = live.inodes.lock();
        let (files, spellings) = (inodes.uppers_below(source), inodes.spellings(source));
        inodes.move_folder(from, to);
        drop(inodes);
        files.iter().for_each(|(_, file)| file.moved(&old_reach, Some(&new_reach)));
        [old, new].iter().for_each(|real| self.mark(real));
        self.layer.flush_into(&mut state, live, &self.namespace);
        drop((state, changing));
        self.vfs.expire_spellings(spellings);
        Ok(())
    }
}
