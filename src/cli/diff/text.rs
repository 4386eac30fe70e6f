//! Prints a diff: as a list of names, as sizes, or as a patch for `patch -p1`.

use std::io::{self, IsTerminal, Write};

use rayon::prelude::*;

use crate::cli::print::{self, count, name, size};
use crate::inspect::diff::Diff;
use crate::inspect::growth::{Change, FileChange, Growth, Move, difference};
use crate::inspect::info::with_source;
use crate::inspect::unified::{self, Lines};
use crate::path::Escaped;

pub fn write_names(out: &mut dyn Write, diff: &Diff) -> io::Result<()> {
    for (label, paths) in
        [("added", &diff.added), ("removed", &diff.removed), ("changed", &diff.changed)]
    {
        for path in paths {
            writeln!(out, "{label:<8} {}", name(&with_source(path, diff.sources.get(path))))?;
        }
    }
    write_case(out, diff)
}

pub fn write_case(out: &mut dyn Write, diff: &Diff) -> io::Result<()> {
    diff.case
        .iter()
        .try_for_each(|pair| writeln!(out, "{:<8} {} -> {}", "case", name(&pair.a), name(&pair.b)))
}

pub fn write_stat(out: &mut dyn Write, growth: &Growth) -> io::Result<()> {
    let title = |out: &mut dyn Write, title| {
        writeln!(out, "{:>11} {:>11} {:>12}  {title}", "old", "new", "growth")
    };
    let row = |out: &mut dyn Write, old, new, what: &str| {
        let by = print::growth(difference(old, new));
        writeln!(out, "{:>11} {:>11} {by:>12}  {}", size(old), size(new), name(what))
    };
    if growth.files.is_empty() {
        return Ok(());
    }
    title(out, "by file")?;
    for file @ FileChange { change, old_size, new_size, .. } in &growth.files {
        if !matches!(change, Change::Moved | Change::Same) {
            row(out, *old_size, *new_size, &format!("{:<8} {}", change.label(), file.title()))?;
        }
    }
    for Move { from, to, files, size } in growth.moves() {
        let number = if files == 1 {
            String::new()
        } else {
            format!(" ({})", count(files, "file", "files"))
        };
        row(out, size, size, &format!("{:<8} {from} -> {to}{number}", "moved"))?;
    }
    for (label, shares) in
        [("by folder, with its subfolders", &growth.by_tree), ("by type", &growth.by_type)]
    {
        if !shares.is_empty() {
            writeln!(out).and_then(|()| title(out, label))?;
        }
        shares
            .iter()
            .try_for_each(|share| row(out, share.old_size, share.new_size, &share.name))?;
    }
    writeln!(out).and_then(|()| row(out, growth.old_size, growth.new_size, "in all"))
}

pub fn write_patch(
    out: &mut dyn Write,
    growth: &Growth,
    minds_case: bool,
    errors: &mut Vec<String>,
) -> io::Result<()> {
    let respelled = growth.same.par_iter().filter(|file| minds_case && file.is_respelled());
    let mut patches: Vec<_> =
        growth.files.par_iter().chain(respelled).map(|file| (file, unified::hunks(file))).collect();
    // After a header with no hunks, git would take a line about a binary file for its content. A file
    // must go before a folder can take its name.
    patches.sort_by_key(|(file, hunks)| {
        (!matches!(hunks, Ok(None)), file.change != Change::Removed, &file.path)
    });
    let is_terminal = io::stdout().is_terminal();
    let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    for (file, hunks) in patches {
        let Ok(hunks) = hunks.map_err(|error| errors.push(error.to_string())) else { continue };
        let header = unified::header(file, hunks.as_ref(), minds_case);
        for (line, is_header) in header
            .iter()
            .map(|line| (line, true))
            .chain(hunks.iter().flat_map(Lines::as_slice).map(|line| (line, false)))
        {
            if is_terminal {
                write_for_terminal(
                    out,
                    line,
                    has_colour.then_some(if is_header { b'd' } else { line[0] }),
                )?;
            } else {
                out.write_all(line)?;
            }
        }
    }
    Ok(())
}

/// Writes one line of a patch in the colour that goes with `mark`. Control characters other than tabs
/// are escaped.
fn write_for_terminal(out: &mut dyn Write, line: &[u8], mark: Option<u8>) -> io::Result<()> {
    let line = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
    let pieces: Vec<_> =
        line.split(|&byte| byte == b'\t').map(|piece| Escaped(piece).to_string()).collect();
    let colour = match mark {
        Some(b'd') => "1",
        Some(b'@') => "36",
        Some(b'-') => "31",
        Some(b'+') => "32",
        _ => return writeln!(out, "{}", pieces.join("\t")),
    };
    writeln!(out, "\x1b[{colour}m{}\x1b[0m", pieces.join("\t"))
}
