//! Gives a file that cannot be changed where it lies a copy that can. The inode of the original then
//! stands for the copy, in the programs that have it open too.

use std::fs;
use std::io;
use std::sync::Arc;

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::destination::Destination;
use super::duplicate::{Content, Copy, Source};
use crate::path::{self, Escaped};
use crate::vfs::write::cache::answers::Answer;
use crate::vfs::write::cache::tasks::Task;
use crate::vfs::write::entry::{Entry, Meaning, Real, Served};
use crate::vfs::write::home::{Home, stale};
use crate::vfs::write::real::{Status, reopen};
use crate::vfs::write::saves::has_same_content;
use crate::vfs::write::store::Note;
use crate::vfs::write::tree::WritableTree;
use crate::vfs::{Ino, Kind};

/// Why a file is copied.
#[derive(Clone, Copy, PartialEq)]
pub enum CopyPurpose {
    /// Its content is about to change, and only so many of its bytes will be kept.
    Content { needed: u64 },
    /// Only its mode, owner, times or extended attributes are.
    Attributes,
}

impl CopyPurpose {
    pub const WHOLE: Self = Self::Content { needed: u64::MAX };

    fn needed(self) -> u64 {
        match self {
            Self::Content { needed } => needed,
            Self::Attributes => u64::MAX,
        }
    }
}

impl WritableTree {
    /// Copies what `ino` stands for, so that it can be changed. Returns a descriptor of the copy.
    pub(crate) fn copy_inode(&self, ino: Ino, purpose: CopyPurpose) -> io::Result<Arc<fs::File>> {
        self.vfs.stop_sending_ahead(ino);
        let mut made = None;
        loop {
            let changing = self.lock_names_to_change();
            let known = self.nodes().get(ino).map(|node| (node.home, node.writer.clone()));
            match known {
                // Another thread has copied it meanwhile.
                Some((_, Some(writer))) => return Ok(writer),
                Some((home, None)) if self.writes_content_in_place(home) => {
                    return reopen(&*self.descriptor_of(ino)?, OFlags::RDWR).map(Arc::new);
                }
                _ => {}
            }
            let (source, entry) = self.locate(ino)?;
            let mut at = None;
            if let Some(entry) = &entry {
                self.check_name(entry)?;
                at = Some(self.destination(entry, self.home_of_copy(entry, purpose))?);
            }
            let Some(copy) = made.take() else {
                let folder = at.map_or_else(|| self.top_directory(), |at| Ok(at.directory))?;
                drop(changing);
                made = Some(self.make_copy(&source, &folder, purpose.needed())?);
                continue;
            };
            let (Some(entry), Some(at)) = (entry, at) else {
                // It was deleted or replaced while a program had it open.
                return self.adopt_unnamed(ino, copy, None);
            };
            if purpose != CopyPurpose::Attributes && self.needs_write_back(&entry, at.home) {
                return self.adopt_unnamed(ino, copy, Some(entry.path()));
            }
            return self.put_copy(&entry, copy, &at, purpose, Some(ino));
        }
    }

    fn home_of_copy(&self, entry: &Entry, purpose: CopyPurpose) -> Home {
        match (self.home_for(entry), entry.lower_file()) {
            // Touching an archive's file leaves nothing in the game's folder.
            (Home::Game, Some(file)) if purpose == CopyPurpose::Attributes => {
                Home::Kept(file.layer())
            }
            (home, _) => home,
        }
    }

    /// What `ino` stands for, and its entry unless it has lost its name.
    fn locate(&self, ino: Ino) -> io::Result<(Source, Option<Entry>)> {
        if self.nodes().get(ino).is_some() {
            let entry = self
                .find_by_names(ino)
                .ok()
                .filter(|(entry, real)| entry.served.meaning() == Meaning::Real(real.status.id));
            return Ok((Source::Real(self.descriptor_of(ino)?), entry.map(|(entry, _)| entry)));
        }
        let (file, path) = self.vfs.file(ino).zip(self.vfs.path(ino)).ok_or(Errno::PERM)?;
        // A newer version may have come since it was opened. The change must still land.
        let entry = self.entry_at(&path).ok();
        let entry = entry.filter(|entry| matches!(entry.served, Served::Version(_)));
        let added_mode = entry.as_ref().map_or(0, |entry| self.added_mode(entry, &file));
        let mode = file.mode() | added_mode;
        Ok((Source::Version(file, mode), entry))
    }

    /// Copies a whole file of a folder that is about to be renamed into the folder that takes writes.
    pub(super) fn copy_path(&self, path: &[u8]) -> io::Result<()> {
        let mut made: Option<Copy> = None;
        loop {
            let changing = self.lock_names_to_change();
            let entry = self.entry_at(path)?;
            let at = self.destination(&entry, self.top_home())?;
            if let Some(copy) = made.take_if(|copy| copy.of == entry.served.meaning()) {
                let ino = self.inode_of(copy.of);
                return self.put_copy(&entry, copy, &at, CopyPurpose::WHOLE, ino).map(drop);
            }
            let source = self.source_of(&entry)?;
            drop(changing);
            self.stop_sending_ahead(entry.served.meaning());
            made = Some(self.make_copy(&source, &at.directory, u64::MAX)?);
        }
    }

    /// The inode that the client holds for a file, if any.
    pub(super) fn inode_of(&self, meaning: Meaning) -> Option<Ino> {
        match meaning {
            Meaning::Version(serial) => self.vfs.live.inodes().held(serial),
            Meaning::Real(id) => self.nodes().ino_of(id),
            Meaning::Nothing | Meaning::Folder => None,
        }
    }

    pub(super) fn stop_sending_ahead(&self, meaning: Meaning) {
        if let Some(ino) = self.inode_of(meaning) {
            self.vfs.stop_sending_ahead(ino);
        }
    }

    /// Puts a copy at the name of its original.
    fn put_copy(
        &self,
        entry: &Entry,
        copy: Copy,
        at: &Destination,
        purpose: CopyPurpose,
        ino: Option<Ino>,
    ) -> io::Result<Arc<fs::File>> {
        let path = entry.path();
        let only_attributes = purpose == CopyPurpose::Attributes;
        if purpose.needed() != 0 && at.home == Home::Game {
            self.back_up_loose_copy(entry)?;
        }
        let note = Note::Copied { origin: copy.origin.clone(), only_attributes };
        if only_attributes || matches!(at.home, Home::Kept(_)) {
            self.shelf_for(at.home)?.try_note(&path, Some(note));
        }
        let file = Arc::new(self.name_copy(copy, at)?);
        log::debug!("{}: copied to {}", Escaped(&path), path::escaped(at.directory.real()));
        if !only_attributes {
            self.note_arrival(entry, at, Kind::File)?;
        }
        if let Some(ino) = ino {
            let status = self.adopt(ino, at.home, &file)?;
            let answers = self.answers().at(&path);
            for answer in answers.into_iter().filter(|answer| answer.ino == Some(ino)) {
                if let Some(node) = self.nodes().get(ino) {
                    node.add_name(answer.folder, &answer.name);
                    node.is_copied_only_for_attributes = only_attributes;
                }
                let renewed = Answer { meaning: Meaning::Real(status.id), ..answer };
                self.answers().record(&path, renewed.clone());
                // Nothing watches a shelf, so its names must not stay cached.
                if matches!(at.home, Home::Kept(_)) {
                    self.tasks.add(Task::Expire(renewed));
                }
            }
        }
        self.expire_stale_spellings(&path);
        Ok(file)
    }

    /// A loose file of the game loses to the archive's, and is about to be replaced by a changed copy
    /// of that. Without arcfs its content would have stayed, so it is put aside.
    pub(super) fn back_up_loose_copy(&self, entry: &Entry) -> io::Result<()> {
        let (Some(loose), Some(packed)) = (&entry.game, entry.lower_file()) else { return Ok(()) };
        if self.write.is_some()
            || Some(packed.layer()) != self.roles.game_archive
            || entry.served.meaning() == Meaning::Real(loose.status.id)
            || loose.status.kind() != Kind::File
            || has_same_content(loose, packed)
        {
            return Ok(());
        }
        let (real, direct_path) = self.shelf_for(Home::Game)?.make_backup_folder()?;
        fs::copy(loose.directory.path_to(&loose.name), direct_path.join(path::to_os(&loose.name)))?;
        let path = entry.path();
        let folder = path::escaped(&real);
        log::warn!("{}: the loose file that the archive hid is now in {folder}", Escaped(&path));
        Ok(())
    }

    fn adopt_unnamed(
        &self,
        ino: Ino,
        copy: Copy,
        write_back: Option<Vec<u8>>,
    ) -> io::Result<Arc<fs::File>> {
        let Content::File(unnamed) = copy.content else { return Err(stale()) };
        let file = Arc::new(unnamed.file);
        let version = self.vfs.live.inodes().name_of_file(ino);
        self.adopt(ino, self.top_home(), &file)?;
        if let Some(node) = self.nodes().get(ino) {
            node.anchor = Some(file.clone());
            // A scratch copy keeps a name that does not lead to it, which makes the next open stale.
            node.names = version.filter(|_| write_back.is_some()).into_iter().collect();
            node.write_back = write_back;
        }
        Ok(file)
    }

    /// Makes `ino` stand for a copy from now on, in the programs that have it open too.
    pub(super) fn adopt(&self, ino: Ino, home: Home, file: &Arc<fs::File>) -> io::Result<Status> {
        let status = Status::of(&**file)?;
        // A descriptor that is open for writing must not outlive the last writer.
        let is_open = self.nodes().opens(ino).all != 0;
        let reader = is_open.then(|| reopen(file, OFlags::RDONLY).map_or(file.clone(), Arc::new));
        let mut nodes = self.nodes();
        let original = nodes.remove(ino);
        let lookups = match &original {
            Some((_, lookups)) => Some(*lookups),
            None => self.vfs.surrender(ino),
        };
        let Some(lookups) = lookups else { return Ok(status) };
        nodes.insert(ino, home, &status, lookups);
        nodes.set_heard(ino, false);
        let opens = nodes.opens(ino);
        if let Some(node) = nodes.get(ino) {
            node.names = original.as_ref().map(|(node, _)| node.names.clone()).unwrap_or_default();
            node.last_write = Some(std::time::Instant::now());
            node.reader = reader.filter(|_| opens.all != 0);
            node.writer = (opens.for_writing != 0 && self.writes_content_in_place(home))
                .then(|| file.clone());
        }
        drop(nodes);
        if let Some(client) = self.client.get() {
            client.expire_attributes(ino);
        }
        Ok(status)
    }

    /// Notes that a copy which was made for its attributes has now been changed in earnest.
    pub(crate) fn note_written_copy(&self, ino: Ino) {
        let Ok((entry, Real { home, directory, name, .. })) = self.find_by_names(ino) else {
            return;
        };
        let Ok(shelf) = self.shelf_for(home) else { return };
        let path = entry.path();
        if let Some(Note::Copied { origin, only_attributes: true }) = shelf.note(&path) {
            shelf.try_note(&path, Some(Note::Copied { origin, only_attributes: false }));
            if matches!(home, Home::Kept(_)) {
                self.say_where_kept(&path, &Destination { home, directory, name, replaced: None });
            }
        }
    }
}
