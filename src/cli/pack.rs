use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use super::print::{self, Style, count, name, parse_size, size};
use super::sources::{SourceArgs, Stacking};
use crate::cook::{self, Request, Skip, Summary, Target};
use crate::error::{Error, Result};
use crate::godot::layout::Dialect;
use crate::inspect::packable::{Choice, SkipKind};
use crate::path;
use crate::volume::writer::Sizes;

/// Write an archive from a folder, another archive, or a stack of layers
///
/// Of loose files, a cecal or a pak takes those that its engine's own packer takes. An archive is
/// taken whole. The same input gives the same bytes, and a run with nothing to do writes nothing.
/// --volume and --pepper describe the output, and also a source that needs them. A pak's
/// scrambling is obfuscation, not encryption.
#[derive(clap::Args)]
#[command(
    override_usage = "arcfs pack [OPTIONS] SOURCE OUTPUT\n       arcfs pack [OPTIONS] --game FOLDER OUTPUT"
)]
pub struct Args {
    /// The folder or archive, then the file or folder to write
    #[arg(value_name = "SOURCE OUTPUT", required = true)]
    operands: Vec<OsString>,

    /// What to write [default: by OUTPUT's extension, .cecal, .pak, .pck or .zip]
    #[arg(long, value_enum)]
    format: Option<Target>,

    /// Make a patch of a mod: place it as `play` would, and leave out what this game has already
    #[arg(long, value_name = "SOURCE")]
    base: Option<PathBuf>,

    /// For a .pck: the Godot that will load it, such as 3.5 or 4.3 [default: as the pack among the sources]
    #[arg(long, value_name = "VERSION", value_parser = parse_godot)]
    godot: Option<Dialect>,

    /// Take every file but those of version control, and the archives and manifests of earlier packs
    #[arg(long)]
    all: bool,

    /// Also take the files that match, as a line of SOURCE/.arcfsinclude would. A skipped folder such as obj must be named
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,

    /// Pack even if nothing has changed, and replace an archive that has entries which the new one lacks
    #[arg(short, long)]
    force: bool,

    /// Delete the packed originals, once the pak has been read back and verified
    #[arg(long)]
    prune: bool,

    /// Replace an archive that has entries which the new one lacks. Not for a pak that is pruned
    #[arg(long)]
    allow_removals: bool,
    /// Write nothing, and list what would be packed and what skipped, with the rule
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// The size of a volume's segments, in bytes or with K, M or G [default: 512M]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    segment_size: Option<u64>,

    /// The room for a volume's header and index [default: 512K, or more for many files]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    metadata_size: Option<u64>,

    /// Write no NAME.namesym beside a volume
    #[arg(long)]
    no_names: bool,

    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    stacking: Stacking,
    #[command(flatten)]
    reading: SourceArgs,
}

fn parse_godot(text: &str) -> Result<Dialect, &'static str> {
    Dialect::of_engine(text).ok_or("expected a version of Godot 3 or 4, such as 3.5 or 4.3")
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let (layers, [output]) = self.stacking.split(&self.operands)? else {
            return Err(Error::refused(
                "give one source and one output; --overlay adds more layers",
            ));
        };
        let output = PathBuf::from(output);
        let request = Request {
            source: self.reading.options(layers),
            target: self.format.map_or_else(|| Target::of_output(&output), Ok)?,
            output,
            base: self.base.as_deref().map(crate::layer::Spec::parse),
            choice: Choice { all: self.all, include: self.include },
            force: self.force,
            prune: self.prune,
            allows_removals: self.allow_removals,
            is_dry_run: self.dry_run,
            lists_files: self.dry_run || self.style.is_json(),
            strict: self.reading.strict,
            sizes: Sizes { segment: self.segment_size, metadata: self.metadata_size },
            writes_names: !self.no_names,
            godot: self.godot,
        };
        let summary = cook::pack(&request, &print::progress("packing"))?;
        self.style.report(&summary, write).map(|()| 0)
    }
}

fn write(out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
    summary.packed_files.iter().try_for_each(|path| writeln!(out, "pack  {}", name(path)))?;
    for skip in summary.skipped_files.iter().filter(|_| summary.dry_run) {
        writeln!(out, "skip  {}  ({})", name(&skip.path), name(&skip.rule))?;
    }
    for path in summary.deletions.iter().filter(|_| summary.dry_run) {
        writeln!(out, "hide  {}", name(path))?;
    }
    let verdict = match (summary.up_to_date, summary.dry_run) {
        (true, _) => "up to date,",
        (false, true) => "would pack",
        (false, false) => "packed",
    };
    let files = count(summary.files, "file", "files");
    writeln!(out, "{}: {verdict} {files} ({})", name(&summary.output), size(summary.size))?;
    if !summary.deletions.is_empty() {
        writeln!(out, "with {}", count(summary.deletions.len(), "deletion", "deletions"))?;
    }
    write_skipped(out, &summary.skipped_files)?;
    if summary.pruned != 0 {
        writeln!(out, "pruned {}", count(summary.pruned, "original", "originals"))?;
    }
    Ok(())
}

/// Counts the skipped files by their kind, and says how to take those that may be assets.
fn write_skipped(out: &mut dyn Write, skipped: &[Skip]) -> io::Result<()> {
    let mut by_pattern = BTreeMap::<String, Vec<&str>>::new();
    let mut by_folder = BTreeMap::<&str, usize>::new();
    let mut junk = 0;
    for skip in skipped {
        match &skip.kind {
            Some(SkipKind::OtherType) => {
                let extension = path::extension(skip.path.as_bytes()).unwrap_or_default();
                by_pattern.entry(path::text(extension)).or_default().push(&skip.path);
            }
            Some(SkipKind::InFolder(folder)) => *by_folder.entry(folder).or_default() += 1,
            Some(SkipKind::Junk) => junk += 1,
            None => {}
        }
    }
    if junk != 0 {
        writeln!(
            out,
            "left out {} of git, editors, file managers or earlier packs",
            count(junk, "file", "files")
        )?;
    }
    if !by_folder.is_empty() {
        let folders: Vec<_> = by_folder.keys().map(|folder| format!("{}/", name(folder))).collect();
        let files = count(by_folder.values().sum::<usize>(), "file", "files");
        writeln!(
            out,
            "left out {files} in {}, where the engine's packer does not look",
            folders.join(", ")
        )?;
    }
    let Some((commonest, paths)) =
        by_pattern.iter().max_by_key(|(extension, paths)| (!extension.is_empty(), paths.len()))
    else {
        return Ok(());
    };
    let describe = |(extension, paths): (&String, &Vec<&str>)| match &**extension {
        "" => format!("{} with no extension", paths.len()),
        _ => format!("{} .{}", paths.len(), name(extension)),
    };
    let kinds: Vec<_> = by_pattern.iter().map(describe).collect();
    let files = count(by_pattern.values().map(Vec::len).sum::<usize>(), "file", "files");
    let pattern =
        if commonest.is_empty() { format!("/{}", paths[0]) } else { format!("*.{commonest}") };
    writeln!(
        out,
        "skipped {files} ({}); to take some, give --include '{pattern}', or put that pattern in .arcfsinclude",
        kinds.join(", "),
        pattern = name(&pattern)
    )
}
