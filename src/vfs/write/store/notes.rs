//! Notes about paths, which last from one mount to the next.
//!
//! The file has one JSON object a line, and a later line about a path replaces an earlier one. Lines
//! are only appended, so a kill can cut off no more than the last.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::layer;
use crate::path::{self, Case};
use crate::vfs::write::real::{FileId, Status};

/// A file up to this size is read just to remember which version a change was made to.
pub const LARGEST_HASHED: u64 = 16 << 20;

/// What is remembered about one path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Note {
    /// The file in the game's folder is a save, and wins over the archive's.
    Saved,
    /// The game has deleted this layer's file.
    Deleted {
        /// The inode number and time of creation of the game's own file that lay beneath it. That
        /// one stays hidden too.
        hides: Option<(u64, i64)>,
        /// Set if it was not deleted by itself, but moved away with its folder.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        moved: Option<MovedAway>,
    },
    /// The game has removed this folder, so it is hidden for as long as it is empty.
    RemovedFolder,
    /// The file began as a copy of one beneath it.
    Copied {
        origin: Origin,
        /// The copy was made only to change a mode, an owner or a time.
        only_attributes: bool,
    },
}

impl Note {
    pub fn deleted(hides: Option<FileId>) -> Self {
        Self::Deleted { hides: hides.map(|id| (id.inode, id.born)), moved: None }
    }
}

/// The file in the game's folder that went along in place of a lower one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MovedAway {
    inode: u64,
    /// Its time of last change, in nanoseconds since 1970. Moving its folder leaves that as it is.
    changed: u64,
    /// It is a copy of the lower file, and not the game's own.
    pub is_copy: bool,
}

impl MovedAway {
    pub fn of(status: &Status, is_copy: bool) -> Self {
        let changed =
            status.changed.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        Self { inode: status.id.inode, changed, is_copy }
    }
}

/// The version of a file from which a copy was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub size: u64,
    /// The time of the last change, in nanoseconds since 1970.
    pub modified: u64,
    /// The XXH3-128 of the content in hex, unless that was too large to read for this alone.
    pub hash: Option<String>,
}

impl Origin {
    pub fn new(size: u64, modified: SystemTime, hash: Option<u128>) -> Self {
        let modified = modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        Self { size, modified, hash: hash.map(|hash| format!("{hash:032x}")) }
    }

    /// The version of a lower file, as a note records it.
    pub fn of(file: &layer::File) -> Self {
        let is_small = file.rough_size() <= LARGEST_HASHED;
        let hash = is_small.then(|| file.open().and_then(|payload| payload.content_hash()).ok());
        Self::new(file.rough_size(), file.modified(), hash.flatten())
    }

    pub fn has_stamp_of(&self, other: &Self) -> bool {
        self.size == other.size && self.modified == other.modified
    }
}

/// One line of the file. With no note, it takes an earlier one back.
#[derive(Serialize, Deserialize)]
struct Line {
    path: String,
    note: Option<Note>,
}

impl Line {
    fn text(path: &[u8], note: Option<Note>) -> Vec<u8> {
        let line = Self { path: path::text(path), note };
        let mut text = serde_json::to_vec(&line).expect("a line holds only text and numbers");
        text.push(b'\n');
        text
    }
}

/// The notes of one shelf.
pub struct Notes {
    file: PathBuf,
    case: Case,
    /// By the case rule's key of each path: the path itself, and its note.
    by_key: BTreeMap<Vec<u8>, (Vec<u8>, Note)>,
    lines_in_file: usize,
    /// The file ends in a line that was cut off.
    is_torn: bool,
}

impl Notes {
    pub fn read(file: PathBuf, case: Case) -> Self {
        let text = fs::read(&file).unwrap_or_default();
        let is_torn = !text.is_empty() && !text.ends_with(b"\n");
        let mut notes = Self { file, case, by_key: BTreeMap::new(), lines_in_file: 0, is_torn };
        for line in text.split(|&byte| byte == b'\n') {
            if let Ok(Line { path, note }) = serde_json::from_slice(line) {
                let path = path::from_text(&path).unwrap_or_else(|| path.into_bytes());
                notes.set_in_memory(&path, note);
                notes.lines_in_file += 1;
            }
        }
        notes
    }

    pub fn get(&self, path: &[u8]) -> Option<&Note> {
        if self.by_key.is_empty() {
            return None;
        }
        self.by_key.get(&*self.case.key(path)).map(|(_, note)| note)
    }

    /// The notes about everything in a folder, at any depth.
    pub fn below(&self, folder: &[u8]) -> Vec<(Vec<u8>, Note)> {
        let prefix = path::join(&self.case.key(folder), b"");
        let from_there = self.by_key.range(prefix.clone()..);
        let inside = from_there.take_while(|(key, _)| key.starts_with(&prefix));
        inside.map(|(_, noted)| noted.clone()).collect()
    }

    pub fn set_in_memory(&mut self, path: &[u8], note: Option<Note>) {
        let key = self.case.key(path).into_owned();
        match note {
            Some(note) => self.by_key.insert(key, (path.into(), note)),
            None => self.by_key.remove(&key),
        };
    }

    /// Changes a note, in the file first. The file's folder must exist.
    pub fn set(&mut self, path: &[u8], note: Option<Note>) -> io::Result<()> {
        if self.lines_in_file > 1000 + 4 * self.by_key.len() {
            self.rewrite()?;
        }
        let mut text = Line::text(path, note.clone());
        if self.is_torn {
            text.insert(0, b'\n');
        }
        let mut file = File::options().append(true).create(true).mode(0o600).open(&self.file)?;
        let written = file.write_all(&text);
        self.is_torn = written.is_err();
        written?;
        self.lines_in_file += 1;
        self.set_in_memory(path, note);
        Ok(())
    }

    /// Replaces the file with one that has only the notes that still hold.
    fn rewrite(&mut self) -> io::Result<()> {
        let mut text = Vec::new();
        for (path, note) in self.by_key.values() {
            text.extend(Line::text(path, Some(note.clone())));
        }
        let mut new = tempfile::NamedTempFile::new_in(self.file.with_file_name(""))?;
        new.write_all(&text)?;
        new.as_file().sync_all()?;
        new.persist(&self.file)?;
        self.lines_in_file = self.by_key.len();
        self.is_torn = false;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_outlast_a_line_that_was_cut_off_and_the_file_stays_small() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("notes.jsonl");
        fs::write(&file, "{\"path\":\"a\",\"note\":{\"kind\":\"saved\"}}\n{\"pa").unwrap();
        let mut notes = Notes::read(file.clone(), Case::Insensitive);
        notes.set(b"Dir/\xff", Some(Note::RemovedFolder)).unwrap();
        assert_eq!(Notes::read(file.clone(), Case::Insensitive).below(b"").len(), 2);
        for _ in 0..2000 {
            notes.set(b"temporary", Some(Note::Saved)).unwrap();
            notes.set(b"temporary", None).unwrap();
        }

        let read = Notes::read(file, Case::Insensitive);
        assert_eq!(read.get(b"A"), Some(&Note::Saved));
        assert_eq!(read.below(b"dir"), [(b"Dir/\xff".to_vec(), Note::RemovedFolder)]);
        assert!(read.lines_in_file < 1100);
    }
}
