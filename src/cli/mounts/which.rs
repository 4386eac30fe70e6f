use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::cli::logging;
use crate::cli::print::{Style, name};
use crate::error::{At, Error, Result};
use crate::mount::server::point;
use crate::mount::status;
use crate::path;
use crate::vfs::report::Hidden;

/// For a path in a mount, show the layer that serves it and those that it hides
#[derive(clap::Args)]
pub struct Args {
    /// Files or folders within a mount
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    style: Style,
}

#[derive(Serialize)]
struct Answers {
    paths: Vec<Answer>,
    /// The paths that are missing because of a whiteout.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hidden: Vec<Hidden>,
}

#[derive(Serialize)]
struct Answer {
    path: String,
    is_folder: bool,
    layer: String,
    /// From the top down. For a folder, these are the other layers that have it.
    hides: Vec<String>,
    /// The layers whose changes are in it, from the bottom up, if it is merged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    merged: Vec<String>,
}

fn ask(path: &Path) -> Result<Answer> {
    let mut layers = match status::ask_layers(path) {
        Err(error)
            if error.kind() == io::ErrorKind::Unsupported
                || error.raw_os_error() == Some(nix::libc::ENODATA) =>
        {
            return Err(point::not_in_a_mount(path));
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound && path.is_symlink() => {
            return Err(Error::from(error).hint("it is a link that leads nowhere").at(path));
        }
        layers => layers.at(path)?.into_iter(),
    };
    let layer = layers
        .next()
        .ok_or_else(|| Error::from(io::Error::from_raw_os_error(nix::libc::ENOENT)).at(path))?;
    Ok(Answer {
        path: path::text(path::bytes(path)),
        is_folder: path.is_dir(),
        layer,
        hides: layers.collect(),
        merged: status::ask_merged(path).unwrap_or_default(),
    })
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut paths = Vec::new();
        let mut errors = Vec::new();
        let mut has_all = true;
        let mut hidden = Vec::new();
        for path in &self.paths {
            match ask(path) {
                Ok(answer) => paths.push(answer),
                Err(error) if error.is_absence() => {
                    hidden.extend(status::ask_whiteout(path));
                    logging::error(error);
                    has_all = false;
                }
                Err(error) => errors.push(error.to_string()),
            }
        }
        self.style.report(&Answers { paths, hidden }, |out, answers| {
            for Answer { path, is_folder, layer, hides, merged } in &answers.paths {
                writeln!(out, "{}: {}", name(path), name(layer))?;
                let verb = if *is_folder { "also in" } else { "hides" };
                for layer in merged {
                    writeln!(out, "  merged from {}", name(layer))?;
                }
                for layer in hides.iter().filter(|layer| !merged.contains(layer)) {
                    writeln!(out, "  {verb} {}", name(layer))?;
                }
            }
            for Hidden { path, layer, hides } in &answers.hidden {
                writeln!(out, "{}: hidden by a whiteout in {}", name(path), name(layer))?;
                hides.iter().try_for_each(|layer| writeln!(out, "  hides {}", name(layer)))?;
            }
            Ok(())
        })?;
        Ok(crate::cli::exit::conclude(&errors, has_all))
    }
}
