use std::io::{self, Write};
use std::path::PathBuf;

use super::print::{self, Style, count, name, size};
use super::sources::{Only, SourceArgs, Stacking};
use crate::error::Result;
use crate::inspect::info::{self, HOW_TO_NAME, Info, Share};
use crate::inspect::page::Page;

/// The text shows this many rows of each table. The JSON has them all.
const ROWS: usize = 10;

/// Describe a source, and show where its bytes go
#[derive(clap::Args)]
pub struct Args {
    /// An archive or a folder
    #[arg(required_unless_present = "game", conflicts_with = "game")]
    source: Option<PathBuf>,
    /// Also write a page to look at, which needs no server and no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    #[command(flatten)]
    only: Only,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    stacking: Stacking,
    #[command(flatten)]
    reading: SourceArgs,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let stack = self.reading.open(self.stacking.layers(self.source.as_slice())?)?;
        let info = info::describe(&stack, &self.only.selection(&stack)?)?;
        self.html.iter().try_for_each(|file| Page::of_info(&stack, &info).save(file))?;
        self.style.report(&info, write).map(|()| 0)
    }
}

fn write(out: &mut dyn Write, info: &Info) -> io::Result<()> {
    let exact = |bytes| {
        if bytes < 1024 {
            format!("{bytes} bytes")
        } else {
            format!("{} ({bytes} bytes)", size(bytes))
        }
    };
    let mut row = |label: &str, value: String| writeln!(out, "{label:<12}{value}");
    row("source", name(&info.path).to_string())?;
    row(
        "format",
        info.version
            .map_or("loose files".into(), |version| format!("{}, version {version}", info.format)),
    )?;
    for layer in &info.layers {
        row("layer", name(layer).to_string())?;
    }
    row("entries", info.entries.to_string())?;
    if let (Some(segments), Some(segment_size)) = (info.segments, info.segment_size) {
        let advice =
            if info.named < info.entries { format!("; {HOW_TO_NAME}") } else { String::new() };
        row("names", format!("{} of {} named{advice}", info.named, info.entries))?;
        row("volume", info.volume.clone().unwrap_or("(its name is not known)".into()))?;
        row("segments", format!("{segments} of up to {}", exact(segment_size)))?;
    }
    row("content", exact(info.size))?;
    row("on disk", exact(info.stored_size))?;
    if info.version.is_some() {
        row("index", exact(info.index_size))?;
        row("dead space", exact(info.dead_space))?;
    }
    row(
        "duplicates",
        format!(
            "{} in {}",
            exact(info.duplicate_size),
            count(info.duplicates.len(), "group", "groups")
        ),
    )?;

    let share = |share: &Share| {
        format!(
            "{:>12}  {:>13}  {}",
            size(share.size),
            count(share.files, "file ", "files"),
            name(&share.name)
        )
    };
    table(out, "by type", info.by_type.iter().map(share))?;
    table(out, "by top folder", info.by_folder.iter().map(share))?;
    let file = |largest: &info::Largest| {
        format!(
            "{:>12}  {}",
            size(largest.size),
            name(&info::with_source(&largest.path, largest.source.as_ref()))
        )
    };
    table(out, "largest files", info.largest.iter().map(file))?;
    let group = |group: &info::Duplicates| {
        let more = if group.paths.len() > 4 {
            format!(" and {} more", group.paths.len() - 4)
        } else {
            String::new()
        };
        let paths = group.paths[..group.paths.len().min(4)].join(", ");
        format!("{:>12}  {}{more}", size(group.waste()), print::name(&paths))
    };
    table(out, "duplicate content", info.duplicates.iter().map(group))
}

fn table(
    out: &mut dyn Write,
    title: &str,
    rows: impl ExactSizeIterator<Item = String>,
) -> io::Result<()> {
    let count = rows.len();
    if count != 0 {
        writeln!(out, "\n{title}")?;
    }
    rows.take(ROWS).try_for_each(|row| writeln!(out, "{row}"))?;
    if count > ROWS {
        writeln!(out, "{:>12}  and {} more; --json has them all", "", count - ROWS)?;
    }
    Ok(())
}
