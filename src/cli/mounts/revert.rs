use std::io;
use std::path::{Path, PathBuf};

use crate::cli::exit;
use crate::error::{At, Error, Result};
use crate::linux::mounts;
use crate::mount::server::point;
use crate::mount::status;
use crate::path;
use crate::vfs::write::Unrevertable;

/// Take back a change or a deletion in a mount, so that the layer beneath shows again
///
/// For a folder, every change and deletion in it is taken back. A file of the game's own folder is
/// never removed, and nor is a file that has nothing beneath it.
#[derive(clap::Args)]
pub struct Args {
    /// Files or folders within a mount that takes writes, which may have been deleted
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let failures = self.paths.iter().filter_map(|path| revert(path).err());
        let errors: Vec<_> = failures.map(|error| error.to_string()).collect();
        Ok(exit::conclude(&errors, true))
    }
}

fn revert(given: &Path) -> Result<()> {
    let (folder, name) = split(given)?;
    let refusal = match status::ask_to_revert(&folder, &name) {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(refusal)) => refusal,
        Err(error) if error.kind() == io::ErrorKind::Unsupported => {
            return Err(point::not_in_a_mount(given));
        }
        Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => {
            return Err(Error::refused("its mount is read-only, so it has no changes").at(given));
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let error = Error::refused("its folder does not exist");
            return Err(error.hint("if that was deleted, revert the folder").at(given));
        }
        Err(error) => return Err(error).at(given),
    };
    let error = match refusal {
        Unrevertable::Unchanged => {
            log::info!("{}: it has no change to take back", path::escaped(given));
            return Ok(());
        }
        Unrevertable::Missing => Error::refused("no layer has it"),
        Unrevertable::GamesOwn => Error::refused("it is the game's own, which is never removed")
            .hint("if the game's archive has it too, delete it yourself and revert it again"),
        Unrevertable::NothingBeneath => {
            Error::refused("nothing lies beneath it, so it stays").hint("`rm` removes it for good")
        }
    };
    Err(error.at(given))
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
