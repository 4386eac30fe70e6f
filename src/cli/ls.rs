use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use rayon::prelude::*;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::print::{self, Style};
use super::sources::{Only, SourceArgs, Stacking};
use crate::engine::polyphase::registry::AssetTypes;
use crate::error::{Error, Result};
use crate::layer::{File, Warning};
use crate::path::{self, Escaped};
use crate::trace::Asked;
use crate::tree::Stack;

/// List every file's path, one a line, sorted
#[derive(clap::Args)]
pub struct Args {
    /// Archives and folders, from the bottom up
    #[arg(value_name = "LAYER")]
    layers: Vec<PathBuf>,

    /// Also show each file's size, of several layers which one serves it, and with --previews an asset's type
    #[arg(short, long)]
    long: bool,
    /// Show each file's SHA-256, in the form that `sha256sum -c` checks
    #[arg(long, conflicts_with = "long")]
    hash: bool,

    /// List only the files that this trace of a mount never opened. Give it once for each trace
    #[arg(long, value_name = "TRACE")]
    unused: Vec<PathBuf>,

    /// List what the game asked for in this trace, and never got. Give it once for each trace
    #[arg(long, value_name = "TRACE", conflicts_with_all = ["unused", "long", "hash"])]
    missing: Vec<PathBuf>,

    #[command(flatten)]
    only: Only,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    stacking: Stacking,
    #[command(flatten)]
    reading: SourceArgs,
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
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    asset_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<String>,
}

fn sha256(file: &File) -> Result<String> {
    let mut hasher = Sha256::new();
    file.open()?.stream(|piece| {
        hasher.update(piece);
        Ok(())
    })?;
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Writes one line in the form of `sha256sum`. The other control characters are escaped only for a
/// terminal.
fn write_hash(out: &mut dyn Write, hash: &str, path: &[u8], is_terminal: bool) -> io::Result<()> {
    if is_terminal {
        return writeln!(out, "{hash}  {}", Escaped(path));
    }
    let escape = |byte: &u8| match byte {
        b'\\' | b'\n' | b'\r' => byte.escape_ascii().collect(),
        _ => vec![*byte],
    };
    let name: Vec<u8> = path.iter().flat_map(escape).collect();
    let mark: &[u8] = if name == path { b"" } else { b"\\" };
    // `-` alone would stand for standard input.
    let start: &[u8] = if path == b"-" { b"  ./" } else { b"  " };
    out.write_all(&[mark, hash.as_bytes(), start, &name, b"\n"].concat())
}

fn write_long(out: &mut dyn Write, lines: &[Line], shows_layers: bool) -> io::Result<()> {
    let layer_width = lines.iter().map(|line| line.layer.chars().count()).max().unwrap_or(0);
    let type_width = lines.iter().filter_map(|line| Some(line.asset_type.as_ref()?.len())).max();
    for Line { path, size, layer, asset_type, .. } in lines {
        write!(out, "{size:>12}  ")?;
        if let Some(width) = type_width {
            write!(
                out,
                "{:width$}  ",
                print::name(asset_type.as_deref().unwrap_or("-")).to_string()
            )?;
        }
        if shows_layers {
            write!(out, "{:layer_width$}  ", print::name(layer).to_string())?;
        }
        writeln!(out, "{}", print::name(path))?;
    }
    Ok(())
}

#[derive(Serialize)]
struct Misses {
    files: Vec<Miss>,
}

#[derive(Serialize)]
struct Miss {
    path: String,
    /// How often the game asked for it.
    count: u64,
}

impl Args {
    fn list_missing(&self, stack: &Stack) -> Result<u8> {
        let missed = Asked::read(&self.missing, stack.rules().case)?.missed().into_iter();
        let selection = self.only.selection(stack)?;
        let still_missing =
            missed.filter(|(path, _)| selection.has(path) && stack.find(path.as_bytes()).is_none());
        let files = still_missing.map(|(path, count)| Miss { path, count }).collect();
        self.style.report(&Misses { files }, |out, misses| {
            misses.files.iter().try_for_each(|miss| writeln!(out, "{}", print::name(&miss.path)))
        })?;
        Ok(0)
    }

    pub fn run(self) -> Result<u8> {
        let stack = self.reading.open(self.stacking.layers(&self.layers)?)?;
        let mut files = stack.root().files(b"");
        if !self.missing.is_empty() {
            return self.list_missing(&stack);
        }
        if let Some(trace) = self.unused.first() {
            let opened = Asked::read(&self.unused, stack.rules().case)?;
            let unknown = opened.count_unknown(files.iter().map(|(path, _)| &path[..]));
            if unknown != 0 {
                let cause = format!("{unknown} of the files that it opened are not in this tree");
                let error = Error::refused(cause)
                    .hint("give the layers, --subdir and --names of the mount");
                Warning::from(error.at(trace)).report(self.reading.strict)?;
            }
            files.retain(|(path, _)| !opened.contains(path));
        }
        let selection = self.only.selection(&stack)?;
        files.retain(|(path, _)| selection.has(path));
        if !self.long && !self.hash && !self.style.is_json() {
            print::text(|out| {
                files.iter().try_for_each(|(path, _)| writeln!(out, "{}", Escaped(path)))
            })?;
            return Ok(0);
        }

        let types = self.reading.previews.then(|| AssetTypes::new(&stack));
        let describe = |(path, file): &(Vec<u8>, File)| {
            let size = file.size();
            let hash = self.hash.then(|| sha256(file)).transpose();
            let line = Line {
                path: path::text(path),
                size: size.as_ref().map_or(file.rough_size(), |size| *size),
                layer: path::text(path::bytes(stack.layer_path(file))),
                asset_type: types.as_ref().and_then(|types| types.of(path, file)),
                sha256: hash.as_ref().ok().cloned().flatten(),
            };
            (line, size.and(hash).err().map(|error| error.about(path).to_string()))
        };
        let (lines, errors): (Vec<_>, Vec<_>) = files.par_iter().map(describe).unzip();
        self.style.report(&Listing { files: lines }, |out, listing| {
            if !self.hash {
                return write_long(out, &listing.files, stack.layers().len() > 1);
            }
            let is_terminal = io::stdout().is_terminal();
            let hashed = listing.files.iter().zip(&files);
            let mut hashed =
                hashed.filter_map(|(line, (path, _))| Some((line.sha256.as_ref()?, path)));
            hashed.try_for_each(|(hash, path)| write_hash(out, hash, path, is_terminal))
        })?;
        Ok(super::exit::conclude(&Vec::from_iter(errors.into_iter().flatten()), true))
    }
}
