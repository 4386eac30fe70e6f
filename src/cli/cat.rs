use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use super::sources::{SourceArgs, Stacking};
use super::{logging, print};
use crate::error::{Error, Result, ensure};
use crate::layer::File;
use crate::pak::media::asset_replaced_by;
use crate::path;

/// Write files to standard output, each after checking it
#[derive(clap::Args)]
#[command(
    override_usage = "arcfs cat [OPTIONS] SOURCE PATH...\n       arcfs cat [OPTIONS] ARCHIVE/PATH...\n       arcfs cat [OPTIONS] --game FOLDER PATH..."
)]
pub struct Args {
    /// The archive or folder, then the paths within it
    #[arg(value_name = "SOURCE PATH", required = true)]
    operands: Vec<OsString>,

    #[command(flatten)]
    stacking: Stacking,
    #[command(flatten)]
    reading: SourceArgs,
}

/// Failing to read one file is not failing to write any more.
enum Failure {
    Reading(Error),
    Writing(io::Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Reading(error)
    }
}

/// Writes a file's content, but only after all of it has passed its checksum.
fn copy(file: &File, out: &mut dyn Write) -> Result<(), Failure> {
    let payload = file.open()?;
    payload.verify()?;
    payload.stream_unchecked(|piece| out.write_all(piece).map_err(Failure::Writing))
}

/// Rewrites operands such as `game.cecal/a/b.json` as the archive and the paths within it, if all of them
/// lead into one archive.
fn split_paths_into_archive(operands: &[OsString]) -> Option<Vec<OsString>> {
    let archive = Path::new(&operands[0]).ancestors().skip(1).find(|above| above.is_file())?;
    let mut rewritten = vec![archive.into()];
    for operand in operands {
        rewritten.push(Path::new(operand).strip_prefix(archive).ok()?.into());
    }
    Some(rewritten)
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let rewritten =
            split_paths_into_archive(&self.operands).filter(|_| !self.stacking.has_game());
        let operands = rewritten.unwrap_or_else(|| self.operands.clone());
        let (layers, paths) = self.stacking.split(&operands)?;
        ensure!(!paths.is_empty(), refused, "give the path of a file to print; see --help");
        let stack = self.reading.open(layers)?;
        let mut errors = Vec::new();
        let mut has_all = true;
        print::text(|out| {
            for path in paths.iter().map(path::bytes) {
                let Some(file) = stack.find_file(path) else {
                    let cause = match stack.find(path) {
                        Some(_) => "a folder, not a file",
                        None if asset_replaced_by(path).is_some() && !self.reading.previews => {
                            "no such file without --previews"
                        }
                        None if stack.stub_for(stack.root(), path).is_some() => {
                            "the game has it only in a converted form; --previews shows a texture as a PNG, \
                             unless it is compressed for a graphics card"
                        }
                        None => "no such file",
                    };
                    logging::error(Error::refused(cause).at(stack.layers()[0].path()).about(path));
                    has_all = false;
                    continue;
                };
                match copy(&file, out) {
                    Ok(()) => {}
                    Err(Failure::Reading(error)) => errors.push(error.about(path).to_string()),
                    Err(Failure::Writing(error)) => return Err(error),
                }
            }
            Ok(())
        })?;
        Ok(super::exit::conclude(&errors, has_all))
    }
}
