//! Copies version 1 of the kept changes into the state directory.
//!
//! That version lay under `XDG_DATA_HOME`, and was found by the game's path or inode number:
//!
//! ```text
//! arcfs/GAME-1a2b3c4d/owner.json               the game's path, inode number and time of creation
//!                     replaced-XXXXXX/         a backup of one of the game's files
//!                     mods/MOD-5e6f7a8b/       one for each mod, with an owner.json too
//!                         files/               the mod's files that the game had changed
//!                         notes.jsonl          what those were made from, and the deletions
//! ```
//!
//! The old store is never changed. Each copy is whole before it gets its name, no file is replaced, and a
//! marker is written last. So a migration that is killed is simply made again.

use std::cmp::Reverse;
use std::fs;
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde::Deserialize;

use super::changes::changes_at;
use super::directory::StateDirectory;
use super::mod_name::upper_name;
use super::origins::{OriginLog, Record, data_folder_name, data_home};
use crate::disk::unnamed::UnnamedFile;
use crate::disk::{self, VisitedPaths};
use crate::error::{At, Result};
use crate::layer::loose::written;
use crate::path::{self, Case, WHITEOUT, escaped};

/// The game or the mod that a folder of the old store belongs to.
#[derive(Deserialize)]
struct Owner {
    path: String,
    inode: Option<(u64, i64)>,
}

impl Owner {
    fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join("owner.json")).ok()?).ok()
    }
}

/// The inode number and the time of creation, as the old store recorded them.
fn identity(metadata: &fs::Metadata) -> (u64, i64) {
    let created = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    (metadata.ino(), created.unwrap_or_default().as_nanos() as i64)
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect()
}

/// The one of the old store's `folders` that belongs to the game or the mod at `source`.
fn find_folder<'a>(
    state: &StateDirectory,
    folders: &'a [PathBuf],
    source: &Path,
) -> Option<&'a PathBuf> {
    let (real, metadata) = state.disk.resolve(source, &mut VisitedPaths::new()).ok()?;
    let name = data_folder_name(&real);
    let by_path = folders.iter().find(|folder| folder.ends_with(&name));
    let has_this_inode = |folder: &&PathBuf| {
        Owner::read(folder).is_some_and(|owner| owner.inode == Some(identity(&metadata)))
    };
    by_path.or_else(|| folders.iter().find(has_this_inode))
}

/// Copies what an earlier release kept for the game at the real path `game`, unless that has been done.
/// `mods` are the paths of the mods that are on.
pub fn migrate(state: &StateDirectory, game: &Path, mods: &[&Path]) -> Result<()> {
    let stores = subfolders(&state.direct_path(&data_home()));
    let Some(store) = find_folder(state, &stores, game) else { return Ok(()) };
    let name = store.file_name().unwrap_or_default();
    let marker = state.direct_path(&state.real.join("migrated").join(name));
    let mut backups = subfolders(store);
    backups.retain(|folder| path::split(path::bytes(folder)).1.starts_with(b"replaced-"));
    let mod_folders = subfolders(&store.join("mods"));
    if marker.exists() || (mod_folders.is_empty() && backups.is_empty()) {
        return Ok(());
    }

    let copy_all = || {
        for (folder, name) in name_uppers(state, &mod_folders, mods) {
            migrate_mod(state, game, folder, &name)?;
        }
        for backup in &backups {
            let target = state.real.join("backups").join(backup.file_name().unwrap_or_default());
            for change in changes_at(backup, b"", Case::Sensitive)? {
                copy_new(
                    &backup.join(&change.file),
                    &state.direct_path(&target).join(&change.file),
                )?;
            }
        }
        // The marker must not reach the disk before the names of the copies do.
        make_parent(&marker)?;
        rustix::fs::syncfs(fs::File::open(marker.with_file_name(""))?)?;
        create_empty(&marker)
    };
    let store = data_home().join(name);
    copy_all().at(&state.real).map_err(|error| {
        error.hint(format!(
            "the game's changes to its mods' files must be copied there from {}; to play without \
             them, rename that folder",
            escaped(&store)
        ))
    })?;
    log::info!(
        "the game's changes to its mods' files were copied to {}; {} is no longer used",
        escaped(&state.real),
        escaped(&store)
    );
    Ok(())
}

/// Gives each mod's folder of the old store the name of its upper directory. Several versions of a mod
/// share one of those, so the mods that are on come first, and then the most recently used.
fn name_uppers<'a>(
    state: &StateDirectory,
    folders: &'a [PathBuf],
    mods: &[&Path],
) -> Vec<(&'a PathBuf, String)> {
    let mut named = Vec::new();
    for source in mods.iter().rev() {
        named
            .extend(find_folder(state, folders, source).map(|folder| (folder, upper_name(source))));
    }
    let mut others: Vec<_> =
        folders.iter().filter(|folder| !named.iter().any(|(known, _)| known == folder)).collect();
    others.sort_by_cached_key(|folder| {
        Reverse(folder.join("notes.jsonl").metadata().and_then(|notes| notes.modified()).ok())
    });
    for folder in others {
        let own_name = folder.file_name().unwrap_or_default().to_string_lossy();
        let without_hash = own_name.rsplit_once('-').map_or(&*own_name, |(name, _)| name);
        let source =
            PathBuf::from(Owner::read(folder).map_or(without_hash.into(), |owner| owner.path));
        // A mod that was a folder within an archive is named after that archive.
        let archive = source.ancestors().find(|path| state.direct_path(path).is_file());
        named.push((folder, upper_name(archive.unwrap_or(&source))));
    }
    named
}

fn migrate_mod(state: &StateDirectory, game: &Path, folder: &Path, name: &str) -> io::Result<()> {
    let upper = state.direct_path(&state.upper(name));
    let origins = state.origin_log(name, Case::Insensitive);
    let files = folder.join("files");
    let old_log = OriginLog::new(folder.join("notes.jsonl"), Case::Insensitive);
    for change in changes_at(&files, b"", Case::Sensitive)? {
        let target = upper.join(&change.file);
        let source = files.join(&change.file);
        if copy_new(&source, &target)? {
            origins.set(&change.path, old_log.get(&change.path));
        } else if !has_same_content(&source, &target) {
            log::warn!(
                "{}: not copied, since another version of that mod has changed the same file",
                escaped(&source)
            );
        }
    }

    for (path, record) in old_log.all_records() {
        let Record::Deleted { hides } = record else { continue };
        if !path::components(&path).all(path::is_safe) {
            continue;
        }
        let path = path.strip_prefix(b"/").unwrap_or(&path);
        let target = upper.join(path::to_os(path));
        let own = state.direct_path(game).join(path::to_os(path));
        match own.symlink_metadata() {
            // A file that the game has made since the deletion was served, so it must not be hidden now.
            Ok(metadata) if metadata.is_file() && Some(identity(&metadata)) != hides => {
                copy_new(&own, &target)?;
            }
            _ if target.symlink_metadata().is_err() => {
                let name = [WHITEOUT, path::split(path).1].concat();
                make_parent(&target)?;
                create_empty(&target.with_file_name(path::to_os(&name)))?;
            }
            _ => {}
        }
    }
    if upper.exists() {
        _ = written::mark(&upper);
    }
    Ok(())
}

fn make_parent(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o755).create(path.with_file_name(""))
}

fn create_empty(path: &Path) -> io::Result<()> {
    fs::File::create(path).map(drop)
}

/// Copies a file or a link, unless `target` exists. Returns whether it did.
fn copy_new(source: &Path, target: &Path) -> io::Result<bool> {
    if target.symlink_metadata().is_ok() {
        return Ok(false);
    }
    make_parent(target)?;
    let metadata = source.symlink_metadata()?;
    if metadata.is_symlink() {
        std::os::unix::fs::symlink(fs::read_link(source)?, target)?;
    } else if metadata.is_file() {
        let mut copy = UnnamedFile::create(&target.with_file_name(""), disk::mode(&metadata))?;
        io::copy(&mut fs::File::open(source)?, &mut copy.file)?;
        copy.file.set_modified(metadata.modified()?)?;
        copy.file.sync_all()?;
        copy.name(target, false)?;
    }
    Ok(true)
}

fn has_same_content(first: &Path, second: &Path) -> bool {
    let hash = |path: &Path| {
        let source = disk::open(path).ok()?;
        let size = source.size();
        crate::format::Payload::new(std::sync::Arc::new(source), 0, size, None).content_hash().ok()
    };
    hash(first) == hash(second)
}
