//! Lists the changed files and the deletions that an upper directory or a write folder holds.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::directory::StateDirectory;
use crate::disk::is_absence;
use crate::disk::unnamed::HIDDEN_PREFIX;
use crate::layer::IGNORE_FILE;
use crate::layer::loose::{overlayfs, written};
use crate::path::{self, Case, OPAQUE, WHITEOUT};

/// What SQLite adds to a database's name for its write-ahead log, that log's index, and its journal.
const SQLITE_SUFFIXES: [&[u8]; 3] = [b"-wal", b"-shm", b"-journal"];

/// One file or whiteout of an upper directory or a write folder.
pub struct Change {
    /// The path in the tree that it changes or deletes.
    pub path: Vec<u8>,
    pub is_deletion: bool,
    /// The path of the file or the whiteout itself, below the top of its directory.
    pub file: PathBuf,
}

/// The name of the database that a file of this name would belong to, if it is named as SQLite names
/// the companions of a database.
pub fn database_of(name: &[u8]) -> Option<&[u8]> {
    let database = SQLITE_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(*suffix))?;
    Some(database).filter(|database| !matches!(*database, b"" | b"." | b".."))
}

/// The names that SQLite would give the companions of a database with this name or path.
pub fn sqlite_companions(database: &[u8]) -> [Vec<u8>; 3] {
    SQLITE_SUFFIXES.map(|suffix| [database, suffix].concat())
}

/// Lists the changes at or below the path `wanted` in the directory `top`, sorted by path.
pub fn changes_at(top: &Path, wanted: &[u8], case: Case) -> io::Result<Vec<Change>> {
    let wanted: Vec<_> =
        wanted.split(|&byte| byte == b'/').filter(|name| !name.is_empty()).collect();
    let mut changes = Vec::new();
    match collect(top, b"", &wanted, case, &mut changes) {
        Err(error) if !is_absence(&error) => return Err(error),
        _ => {}
    }
    changes.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(changes)
}

/// Adds the changes in `folder`. While `wanted` has names, only the first of them is looked at.
fn collect(
    top: &Path,
    folder: &[u8],
    wanted: &[&[u8]],
    case: Case,
    changes: &mut Vec<Change>,
) -> io::Result<()> {
    for entry in fs::read_dir(top.join(path::to_os(folder)))? {
        let entry = entry?;
        let name = entry.file_name().into_encoded_bytes();
        let hidden_name = name.strip_prefix(WHITEOUT);
        let is_wanted =
            wanted.first().is_none_or(|first| case.same(first, hidden_name.unwrap_or(&name)));
        if !is_wanted || is_arcfs_own(folder, &name) {
            continue;
        }
        let metadata = entry.metadata()?;
        let own_path = path::join(folder, &name);
        if metadata.is_dir() {
            collect(top, &own_path, wanted.get(1..).unwrap_or_default(), case, changes)?;
        } else if wanted.len() <= 1 {
            let path = match hidden_name {
                _ if name == OPAQUE => folder.to_vec(),
                Some(hidden_name) => path::join(folder, hidden_name),
                None => own_path.clone(),
            };
            let is_deletion = hidden_name.is_some() || overlayfs::is_whiteout(&metadata);
            changes.push(Change {
                path,
                is_deletion,
                file: path::to_os(&own_path).into_owned().into(),
            });
        }
    }
    Ok(())
}

fn is_arcfs_own(folder: &[u8], name: &[u8]) -> bool {
    name.starts_with(HIDDEN_PREFIX.as_bytes())
        || name == written::FILE_NAME.as_bytes()
        || (folder.is_empty() && (name == path::STATE_DIRECTORY || name == IGNORE_FILE))
}

/// The shell command that moves a changed file from one upper directory to another. `replaced` is the
/// same path in the receiving directory, and a file there goes into the backups.
///
/// A database and its SQLite companions always move together, since a log would corrupt another
/// database. The game may still make or remove those before the player runs the command, so the
/// command itself looks which of them exist. Running it a second time changes nothing.
pub fn hand_over_command(state: &StateDirectory, file: &Path, replaced: &Path) -> String {
    let quoted =
        |path: &Path| format!("'{}'", path::escaped(path).to_string().replace('\'', r"'\''"));
    let from = quoted(file);
    let to = quoted(replaced);
    let backups = quoted(&state.real.join("backups/handed-over"));
    let suffixes = SQLITE_SUFFIXES.map(path::text).join(" ");
    format!(
        "from={from} to={to} old={backups}; \
         test -e \"$from\" && mkdir -p \"$old\" \"${{to%/*}}\" && for end in '' {suffixes}; do \
         test ! -e \"$to$end\" || mv --backup=numbered \"$to$end\" \"$old\"; \
         test ! -e \"$from$end\" || mv --backup=numbered \"$from$end\" \"$to$end\"; done"
    )
}
