use std::path::PathBuf;

use serde::Serialize;

use super::print::{self, Style};
use super::sources::{Reading, Stacking};
use crate::error::{Error, Result};
use crate::inspect::trace::Opened;
use crate::layer::Warning;
use crate::path::{self, Escaped};

/// List every file's path, one a line, sorted
#[derive(clap::Args)]
pub struct Args {
    /// Archives and folders, from the bottom up
    #[arg(value_name = "LAYER")]
    layers: Vec<PathBuf>,

    /// Also show each file's size and, of several layers, which one serves it
    #[arg(short, long)]
    long: bool,

    /// List only the files that this trace of a mount never opened
    #[arg(long, value_name = "FILE")]
    unused: Option<PathBuf>,

    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    stacking: Stacking,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Serialize)]
struct Listing {
    files: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    path: String,
    size: u64,
    layer: String,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let stack = self.reading.open(self.stacking.layers(&self.layers)?)?;
        let mut files = stack.root().files(b"");
        if let Some(trace) = &self.unused {
            let opened = Opened::read(trace, stack.rules().case)?;
            let unknown = opened.count_unknown(files.iter().map(|(path, _)| &path[..]));
            if unknown != 0 {
                let cause = format!("{unknown} of the files that it opened are not in this tree");
                let error = Error::refused(cause)
                    .hint("give the layers, --subdir and --names of the mount");
                Warning::from(error.at(trace)).report(self.reading.strict)?;
            }
            files.retain(|(path, _)| !opened.contains(path));
        }
        if !self.long && !self.style.is_json() {
            print::text(|out| {
                files.iter().try_for_each(|(path, _)| writeln!(out, "{}", Escaped(path)))
            })?;
            return Ok(0);
        }

        let mut errors = Vec::new();
        let line = |(path, file): &(Vec<u8>, crate::layer::File)| Line {
            path: path::text(path),
            size: file
                .size()
                .map_err(|error| errors.push(error.to_string()))
                .unwrap_or(file.rough_size()),
            layer: path::text(path::bytes(stack.layer_path(file))),
        };
        self.style.report(
            &Listing { files: files.iter().map(line).collect() },
            |out, listing| {
                let width =
                    listing.files.iter().map(|line| line.layer.chars().count()).max().unwrap_or(0);
                for Line { path, size, layer } in &listing.files {
                    write!(out, "{size:>12}  ")?;
                    if stack.layers().len() > 1 {
                        write!(out, "{:width$}  ", print::name(layer).to_string())?;
                    }
                    writeln!(out, "{}", print::name(path))?;
                }
                Ok(())
            },
        )?;
        Ok(super::exit::conclude(&errors, true))
    }
}
