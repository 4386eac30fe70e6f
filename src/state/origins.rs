//! Records which version of a file each copy-up was made from.
//!
//! The records serve only to notice that the original has been updated since. Losing them hides no file,
//! so no failure to read or write one is an error.
//!
//! A log has one JSON object a line, and a later line about a path replaces an earlier one. Lines are only
//! appended, so a kill can cut off no more than the last. An upper directory's log is in the state
//! directory. A write folder is often shipped as a mod, so its log is kept under `XDG_DATA_HOME`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::disk::{self, Disk};
use crate::layer;
use crate::path::{self, Case};
use crate::tree::combine::{self, Fingerprint, Origins};

/// A file up to this size is read just to record which version a change was made to.
pub const LARGEST_HASHED: u64 = 16 << 20;

/// The version of a file from which a copy was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub size: u64,
    /// The time of the last change, in nanoseconds since 1970.
    pub modified: u64,
    /// The XXH3-128 of the content in hex, unless the file was too large to read for this alone.
    pub hash: Option<String>,
}

impl Origin {
    pub fn new(size: u64, modified: SystemTime, hash: Option<u128>) -> Self {
        let modified = modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        Self { size, modified, hash: hash.map(|hash| format!("{hash:032x}")) }
    }

    /// The version of a file of the snapshot. This reads the file if it is small.
    pub fn of(file: &layer::File) -> Self {
        let mut hash = None;
        if file.rough_size() <= LARGEST_HASHED {
            hash = file.open().and_then(|payload| payload.content_hash()).ok();
        }
        Self::new(file.rough_size(), file.modified(), hash)
    }

    pub fn has_stamp(&self, size: u64, modified: SystemTime) -> bool {
        self.size == size && self.modified == Self::new(size, modified, None).modified
    }

    /// Whether both versions are known to have the same content.
    pub fn has_content_of(&self, other: &Self) -> bool {
        self.hash.is_some() && self.hash == other.hash
    }
}

/// What one line says about its path.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Record {
    /// The file began as a copy of one beneath it.
    Copied { origin: Origin },
    /// The game has deleted the mod's file. Only version 1 of the kept changes has these. `hides` is the
    /// inode number and the time of creation of the game's own file that was hidden along with it.
    Deleted { hides: Option<(u64, i64)> },
    #[serde(other)]
    Other,
}

/// One line of a log. With no record, it takes an earlier line back.
#[derive(Serialize, Deserialize)]
struct Line {
    path: String,
    #[serde(rename = "note")]
    record: Option<Record>,
}

fn format_line(path: &[u8], record: Option<Record>) -> Vec<u8> {
    let line = Line { path: path::text(path), record };
    let mut text = serde_json::to_vec(&line).expect("a line holds only text and numbers");
    text.push(b'\n');
    text
}

/// The content of a log.
#[derive(Default)]
struct Records {
    /// By the case rule's key of each path: the path itself, and its record.
    by_key: BTreeMap<Vec<u8>, (Vec<u8>, Record)>,
    lines_in_file: usize,
    /// The file ends in a line that was cut off.
    is_torn: bool,
}

impl Records {
    fn read(file: &Path, case: Case) -> Self {
        let text = fs::read(file).unwrap_or_default();
        let mut records =
            Self { is_torn: !text.is_empty() && !text.ends_with(b"\n"), ..Self::default() };
        for line in text.split(|&byte| byte == b'\n') {
            if let Ok(Line { path, record }) = serde_json::from_slice(line) {
                records.set(
                    case,
                    &path::from_text(&path).unwrap_or_else(|| path.into_bytes()),
                    record,
                );
                records.lines_in_file += 1;
            }
        }
        records
    }

    fn set(&mut self, case: Case, path: &[u8], record: Option<Record>) {
        let key = case.key(path).into_owned();
        match record {
            Some(record) => self.by_key.insert(key, (path.into(), record)),
            None => self.by_key.remove(&key),
        };
    }
}

/// The log of origins of one upper directory or write folder. The file is read at its first use.
pub struct OriginLog {
    file: PathBuf,
    case: Case,
    records: Mutex<Option<Records>>,
}

impl OriginLog {
    pub(super) fn new(file: PathBuf, case: Case) -> Self {
        Self { file, case, records: Mutex::default() }
    }

    /// The log of the write folder at this real path.
    pub fn of_write_folder(disk: &Disk, real: &Path, case: Case) -> Self {
        let file = data_home().join(data_folder_name(real)).join("notes.jsonl");
        Self::new(disk.direct_path(&file).into_owned(), case)
    }

    fn records(&self) -> MappedMutexGuard<'_, Records> {
        MutexGuard::map(self.records.lock(), |records| {
            records.get_or_insert_with(|| Records::read(&self.file, self.case))
        })
    }

    pub fn get(&self, path: &[u8]) -> Option<Origin> {
        match self.records().by_key.get(&*self.case.key(path)) {
            Some((_, Record::Copied { origin })) => Some(origin.clone()),
            _ => None,
        }
    }

    pub(super) fn all_records(&self) -> Vec<(Vec<u8>, Record)> {
        self.records().by_key.values().cloned().collect()
    }

    /// Each path that has an origin, with that origin.
    pub fn all(&self) -> Vec<(Vec<u8>, Origin)> {
        let mut origins = Vec::new();
        for (path, record) in self.all_records() {
            if let Record::Copied { origin } = record {
                origins.push((path, origin));
            }
        }
        origins
    }

    /// Sets or removes the origin of a path. If the file cannot be written, the change holds only for
    /// this process.
    pub fn set(&self, path: &[u8], origin: Option<Origin>) {
        if self.get(path) == origin {
            return;
        }
        let record = origin.map(|origin| Record::Copied { origin });
        let mut records = self.records();
        records.set(self.case, path, record.clone());
        let outcome = if records.lines_in_file > 1000 + 4 * records.by_key.len() {
            self.rewrite(&mut records)
        } else {
            self.append(&mut records, format_line(path, record))
        };
        if let Err(error) = outcome {
            log::debug!("{}: its origin cannot be recorded: {error}", path::Escaped(path));
        }
    }

    /// Moves the records of the files in a folder that has been renamed.
    pub(super) fn rename_folder(&self, from: &[u8], to: &[u8]) {
        for (old_path, origin) in self.all() {
            if let Some(within) = path::strip_folder(self.case, &old_path, from) {
                self.set(&old_path, None);
                self.set(&path::join(to, within), Some(origin));
            }
        }
    }

    fn append(&self, records: &mut Records, mut line: Vec<u8>) -> io::Result<()> {
        if records.lines_in_file == 0 {
            fs::DirBuilder::new()
                .recursive(true)
                .mode(0o755)
                .create(self.file.with_file_name(""))?;
        }
        if records.is_torn {
            line.insert(0, b'\n');
        }
        let mut options = File::options();
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o644);
        let mut file = options.append(true).create(true).open(&self.file)?;
        let written = file.write_all(&line);
        records.is_torn = written.is_err();
        records.lines_in_file += 1;
        written
    }

    /// Replaces the file with one that has only the lines that still hold.
    fn rewrite(&self, records: &mut Records) -> io::Result<()> {
        let mut text = Vec::new();
        for (path, record) in records.by_key.values() {
            text.extend(format_line(path, Some(record.clone())));
        }
        let mut new = tempfile::NamedTempFile::new_in(self.file.with_file_name(""))?;
        new.write_all(&text)?;
        new.persist(&self.file)?;
        records.lines_in_file = records.by_key.len();
        records.is_torn = false;
        Ok(())
    }
}

/// The real path of arcfs's folder under `XDG_DATA_HOME`.
pub(super) fn data_home() -> PathBuf {
    let chosen = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from);
    let base = chosen.filter(|folder| folder.is_absolute()).unwrap_or_else(|| {
        std::env::home_dir().unwrap_or_else(|| "/nonexistent".into()).join(".local/share")
    });
    let folder = base.join("arcfs");
    disk::real_path(&folder).unwrap_or(folder)
}

/// The name under [`data_home`] for the folder or archive at a real path: its own name for people to
/// read, and a hash of its path.
pub(super) fn data_folder_name(real: &Path) -> String {
    let path = path::text(path::bytes(real));
    let name = path.rsplit('/').next().unwrap_or_default();
    let short: String = name.chars().filter(|letter| !letter.is_control()).take(50).collect();
    format!("{short}-{:08x}", xxh3_64(path.as_bytes()) as u32)
}

/// What each copy in the write folder at the real path `folder` was made from.
pub fn copy_origins(disk: &Disk, folder: &Path, case: Case) -> Origins {
    let mut origins = Origins::default();
    for (path, origin) in OriginLog::of_write_folder(disk, folder, case).all() {
        if let Some(hash) = origin.hash.and_then(|hash| u128::from_str_radix(&hash, 16).ok()) {
            let replaced = Some(Fingerprint { size: origin.size, hash });
            origins.0.insert(path, combine::Origin { replaced, ..Default::default() });
        }
    }
    origins
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_outlast_a_line_that_was_cut_off_and_the_file_stays_small() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("log.jsonl");
        let origin = Origin::new(1, UNIX_EPOCH, Some(7));
        let first = format_line(b"a", Some(Record::Copied { origin: origin.clone() }));
        fs::write(&file, [&first[..], b"{\"pa"].concat()).unwrap();
        let log = OriginLog::new(file.clone(), Case::Insensitive);
        log.set(b"Dir/\xff", Some(origin.clone()));
        assert_eq!(OriginLog::new(file.clone(), Case::Insensitive).all().len(), 2);
        for _ in 0..2000 {
            log.set(b"temporary", Some(origin.clone()));
            log.set(b"temporary", None);
        }

        let read = OriginLog::new(file, Case::Insensitive);
        assert_eq!(read.get(b"A"), Some(origin.clone()));
        assert_eq!(read.all()[1], (b"Dir/\xff".to_vec(), origin));
        assert!(read.records().lines_in_file < 1100);
    }
}
