use std::io;
use std::path::{Path, PathBuf};

use crate::cli::exit;
use crate::cli::print::name;
use crate::disk::real_path;
use crate::error::{At, Error, Result};
use crate::linux::mounts;
use crate::mount::status;
use crate::path;
use crate::state::{self, Refusal, Reverted};

/// Take back a change or a deletion, so that the layer beneath shows again
///
/// For a folder, every change and deletion in it is taken back. Each is listed, and each changed file
/// is kept in .arcfs/backups, in the game's folder or the write folder. A file of the game's own folder
/// is never removed.
#[derive(clap::Args)]
pub struct Args {
    /// Files or folders of a game, a write folder or a mount that takes writes. They may have been deleted
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut errors = Vec::new();
        for given in &self.paths {
            if let Err(error) = revert(given).and_then(|reverted| report(given, &reverted)) {
                errors.push(error.to_string());
            }
        }
        Ok(exit::conclude(&errors, true))
    }
}

/// Asks the server of the mount that has the path, or else reverts the path on disk.
fn revert(given: &Path) -> Result<Reverted> {
    let (folder, name) = split(given)?;
    let nearest = folder.ancestors().find(|above| above.exists()).unwrap_or(&folder);
    if !status::is_in_mount(nearest).at(given)? {
        let elsewhere = || {
            Error::refused(
                "not in an arcfs mount, in a write folder, or in a game that has changed a mod's file",
            )
        };
        return state::revert_unmounted(&real_path(given)?)?.ok_or_else(|| elsewhere().at(given));
    }
    match status::ask_to_revert(&folder, &name) {
        Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => {
            Err(Error::refused("its mount is read-only, so it has no changes").at(given))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let error = Error::refused("its folder does not exist");
            Err(error.hint("if that was deleted, revert the folder").at(given))
        }
        reverted => reverted.at(given),
    }
}

/// Lists what was taken back, or returns the reason why nothing could be.
fn report(given: &Path, reverted: &Reverted) -> Result<()> {
    if let Some(refusal) = reverted.refusal {
        let error = match refusal {
            Refusal::Missing => Error::refused("no layer has it"),
            Refusal::GamesOwn => Error::refused("it is the game's own, which is never removed"),
            Refusal::NothingBeneath => Error::refused("nothing lies beneath it, so it stays")
                .hint("`rm` removes it for good"),
        };
        return Err(error.at(given));
    }
    if reverted.is_empty() {
        log::info!("{}: it has no change to take back", path::escaped(given));
    }
    for path in &reverted.changes {
        log::info!("took back the change to {}", name(path));
    }
    for path in &reverted.deletions {
        log::info!("took back the deletion of {}", name(path));
    }
    if let Some(backup) = &reverted.backup {
        log::info!("the changed files are kept in {}", name(backup));
    }
    Ok(())
}

/// The folder to ask, and the name within it. The top of a mount has no name.
fn split(given: &Path) -> Result<(PathBuf, Vec<u8>)> {
    let is_folder = given.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
    let whole = if is_folder { given.canonicalize() } else { std::path::absolute(given) };
    let whole = whole.at(given)?;
    let is_a_mount = is_folder && mounts::at(&whole)?.is_some();
    match (whole.parent(), whole.file_name()) {
        (Some(folder), Some(name)) if !is_a_mount => Ok((folder.into(), path::bytes(name).into())),
        _ => Ok((whole, Vec::new())),
    }
}
