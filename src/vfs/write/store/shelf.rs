//! What is kept about one game, one mod of it, or one write folder.

use std::fs;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rustix::fs::CWD;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::notes::{Note, Notes};
use crate::disk::{Disk, VisitedPaths};
use crate::path::{self, Case};
use crate::vfs::write::real::{Directory, Root, Status};

const OWNER_FILE: &str = "owner.json";
const PRIVATE: u32 = 0o700;

/// The folder or archive that a shelf belongs to. Its inode finds the shelf again after a rename.
#[derive(PartialEq, Serialize, Deserialize)]
struct Owner {
    path: String,
    /// Its inode number and time of creation, where the disk records both.
    inode: Option<(u64, i64)>,
}

impl Owner {
    fn of(disk: &Disk, given: &Path) -> Self {
        let Ok((real, _)) = disk.resolve(given, &mut VisitedPaths::new()) else {
            // It is a folder inside an archive.
            let absolute = std::path::absolute(given).unwrap_or_else(|_| given.into());
            let (Some(parent), Some(name)) = (absolute.parent(), absolute.file_name()) else {
                return Self { path: path::text(path::bytes(&absolute)), inode: None };
            };
            let path = format!("{}/{}", Self::of(disk, parent).path, path::text(path::bytes(name)));
            return Self { path, inode: None };
        };
        let status = Status::at(CWD, path::bytes(&*disk.direct_path(&real))).ok();
        let id = status.map(|status| status.id).filter(|id| id.born != 0);
        Self { path: path::text(path::bytes(&real)), inode: id.map(|id| (id.inode, id.born)) }
    }

    fn read(shelf: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(shelf.join(OWNER_FILE)).ok()?).ok()
    }

    fn write(&self, shelf: &Path) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(shelf)?;
        serde_json::to_writer(&mut file, self)?;
        file.persist(shelf.join(OWNER_FILE))?;
        Ok(())
    }

    /// The name of its shelf: its own name for people, and a hash of its path.
    fn shelf_name(&self) -> String {
        let name = self.path.rsplit('/').next().unwrap_or_default();
        let short: String = name.chars().filter(|letter| !letter.is_control()).take(50).collect();
        format!("{short}-{:08x}", xxh3_64(self.path.as_bytes()) as u32)
    }
}

/// The notes and changed files that are kept for one owner. Nothing is made on disk until there is
/// something to keep.
pub struct Shelf {
    real: PathBuf,
    /// The way to it that avoids the mount.
    direct_path: PathBuf,
    owner: Owner,
    notes: Mutex<Notes>,
    files: Root,
}

impl Shelf {
    /// Opens the shelf of `owner` in the folder `shelves`.
    pub fn open(disk: &Disk, shelves: &Path, owner: &Path, case: Case) -> Self {
        let owner = Owner::of(disk, owner);
        let real = shelves.join(owner.shelf_name());
        let direct_path = disk.direct_path(&real).into_owned();
        if !direct_path.exists()
            && let Some(former) = find_by_inode(&disk.direct_path(shelves), &owner)
            && let Err(error) = fs::rename(&former, &direct_path)
        {
            log::warn!("{}: cannot follow its owner's rename: {error}", path::escaped(&former));
        }
        if direct_path.exists() && Owner::read(&direct_path).as_ref() != Some(&owner) {
            // Failing here only means that a later rename is not followed.
            _ = owner.write(&direct_path);
        }
        Self {
            notes: Mutex::new(Notes::read(direct_path.join("notes.jsonl"), case)),
            files: Root::new(disk, real.join("files")),
            real,
            direct_path,
            owner,
        }
    }

    /// The real path of the folder that holds the shelves of this game's mods.
    pub fn mods_folder(&self) -> PathBuf {
        self.real.join("mods")
    }

    /// Makes the shelf on disk, if it is not there yet.
    pub fn make(&self) -> io::Result<()> {
        if self.direct_path.join(OWNER_FILE).exists() {
            return Ok(());
        }
        fs::DirBuilder::new().recursive(true).mode(PRIVATE).create(&self.direct_path)?;
        self.owner.write(&self.direct_path)
    }

    pub fn files(&self) -> &Root {
        &self.files
    }

    pub fn make_files(&self) -> io::Result<Directory> {
        self.make()?;
        self.files.make(PRIVATE)
    }

    /// Makes a new folder for a file of the game that would otherwise be overwritten. Returns its real
    /// path and the way to it.
    pub fn make_backup_folder(&self) -> io::Result<(PathBuf, PathBuf)> {
        self.make()?;
        let direct_path =
            tempfile::Builder::new().prefix("replaced-").tempdir_in(&self.direct_path)?.keep();
        Ok((self.real.join(direct_path.file_name().unwrap_or_default()), direct_path))
    }

    pub fn note(&self, path: &[u8]) -> Option<Note> {
        self.notes.lock().get(path).cloned()
    }

    pub fn notes_below(&self, folder: &[u8]) -> Vec<(Vec<u8>, Note)> {
        self.notes.lock().below(folder)
    }

    pub fn set_note(&self, path: &[u8], note: Option<Note>) -> io::Result<()> {
        let mut notes = self.notes.lock();
        if notes.get(path) == note.as_ref() {
            return Ok(());
        }
        self.make()?;
        notes.set(path, note)
    }

    /// Sets a note that must not make a save fail. If it cannot be written, it holds for this mount.
    pub fn try_note(&self, path: &[u8], note: Option<Note>) {
        if let Err(error) = self.set_note(path, note.clone()) {
            log::debug!("{}: a note cannot be kept: {error}", path::escaped(&self.real));
            self.notes.lock().set_in_memory(path, note);
        }
    }
}

/// The shelf that `owner` had under a former path.
fn find_by_inode(shelves: &Path, owner: &Owner) -> Option<PathBuf> {
    owner.inode?;
    let mut folders = fs::read_dir(shelves).ok()?.flatten().map(|entry| entry.path());
    folders.find(|folder| Owner::read(folder).is_some_and(|former| former.inode == owner.inode))
}
