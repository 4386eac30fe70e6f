use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;

use super::print::{self, Style, count, name, size};
use super::sources::{CaseRule, Modding, SourceArgs};
use crate::cook;
use crate::disk::real_path;
use crate::engine::nwblot::check_volume_name;
use crate::error::{Error, Result};
use crate::glob::Globs;
use crate::inspect::diff::{self, Diff};
use crate::inspect::growth::{Change, FileChange, Growth, Move, difference};
use crate::inspect::info::with_source;
use crate::inspect::page::Page;
use crate::inspect::unified::{self, Lines};
use crate::layer::Purpose;
use crate::layer::Spec;
use crate::path::Escaped;
use crate::tree::Stack;

/// Compare any two sources
///
/// Lists what B adds, removes and changes, and the paths that differ only in case (unless --case
/// insensitive is given). Exits with 1 if there is any difference.
#[derive(clap::Args)]
pub struct Args {
    /// The old archive or folder
    a: PathBuf,
    /// The new one, to which --overlay and --mods apply
    b: PathBuf,
    /// Show sizes and growth by file, folder and type, largest first, and what only moved
    #[arg(long)]
    stat: bool,
    /// Show the changes to text files, as a patch for `patch -p1`
    #[arg(short, long, conflicts_with = "json")]
    unified: bool,
    /// Exit with 1 only if B is larger than A by more than this: bytes, K, M, G, or a percentage
    #[arg(long, value_name = "SIZE", value_parser = parse_limit)]
    max_growth: Option<Limit>,
    /// Exit with 1 only if B is smaller than A by more than this. With --max-growth, either one fails
    #[arg(long, value_name = "SIZE", value_parser = parse_limit)]
    max_shrink: Option<Limit>,
    /// Also write a page to look at, which needs no server and no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Ignore the loose files that the archive's packer would skip
    #[arg(long)]
    packable: bool,
    /// With --packable: the archive was packed with --all
    #[arg(long, requires = "packable")]
    all: bool,
    /// With --packable: the archive was packed with this --include
    #[arg(long, value_name = "GLOB", requires = "packable")]
    include: Vec<String>,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    modding: Modding,
    #[command(flatten)]
    reading: SourceArgs,
}

#[derive(Clone, Copy)]
enum Limit {
    Bytes(u64),
    Percent(f64),
}

fn parse_limit(text: &str) -> Result<Limit, &'static str> {
    let limit = match text.strip_suffix('%') {
        Some(percent) => percent
            .trim()
            .parse()
            .ok()
            .filter(|percent| (0.0..f64::MAX).contains(percent))
            .map(Limit::Percent),
        None => print::parse_size(text).ok().map(Limit::Bytes),
    };
    limit.ok_or("expected a size such as 500K or 2M, or a percentage such as 5%")
}

impl Limit {
    /// Whether a change of `bytes` to a size of `old_size` is within it. If not, this says that the
    /// build `verb` by more than `option` allows.
    fn allows(self, bytes: i64, old_size: u64, verb: &str, option: &str) -> bool {
        let most = match self {
            Self::Bytes(bytes) => bytes,
            Self::Percent(percent) => (old_size as f64 * percent / 100.0) as u64,
        };
        let bytes = bytes.max(0).unsigned_abs();
        if bytes > most {
            let over = count(bytes - most, "byte", "bytes");
            log::error!("it {verb} by {}, which is {over} more than {option} allows", size(bytes));
        }
        bytes <= most
    }
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    diff: Diff,
    #[serde(flatten)]
    growth: Growth,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let (a, b, mut diff) = self.compare()?;
        let is_same = diff.is_empty();
        let matching = std::mem::take(&mut diff.matching);
        let has_limit = self.max_growth.is_some() || self.max_shrink.is_some();
        let has_options = self.stat || self.unified || has_limit || self.html.is_some();
        if !has_options && !self.style.is_json() {
            print::text(|out| write_names(out, &diff))?;
            return Ok(super::exit::conclude(&diff.errors, is_same));
        }

        let mut report = Report { growth: Growth::of(matching, &a, &b), diff };
        let page =
            |file: &PathBuf| Page::of_diff([&a, &b], &report.diff, &report.growth).save(file);
        self.html.iter().try_for_each(page)?;
        let mut errors = Vec::new();
        self.style.report(&report, |out, Report { diff, growth }| {
            if self.stat {
                write_stat(out, growth).and_then(|()| write_case(out, diff))?;
            }
            if self.unified {
                write_patch(out, growth, !diff.case.is_empty(), &mut errors)
            } else if self.stat {
                Ok(())
            } else {
                write_names(out, diff)
            }
        })?;
        report.diff.errors.extend(errors);
        let Growth { growth, old_size, .. } = report.growth;
        let is_within = self
            .max_growth
            .is_none_or(|limit| limit.allows(growth, old_size, "grew", "--max-growth"))
            && self.max_shrink.is_none_or(|limit| {
                limit.allows(growth.saturating_neg(), old_size, "shrank", "--max-shrink")
            });
        let is_yes = if has_limit { is_within } else { is_same };
        Ok(super::exit::conclude(&report.diff.errors, is_yes))
    }

    fn compare(&self) -> Result<(Stack, Stack, Diff)> {
        let open = |source: &Path, above: Vec<Spec>, other: &Path| {
            let mut options = self.reading.options([vec![Spec::parse(source)], above].concat());
            // An archive may lie in the folder that it was packed from.
            let other = real_path(&Spec::parse(other).path)?;
            let mut errors = Vec::new();
            options.hidden = vec![cook::manifest_path(&other), other];
            options.hidden.extend(self.html.as_deref().map(real_path).transpose()?);
            options.purpose = Purpose::Combine;
            self.reading.open_whole(&options, &mut errors).map(|stack| (stack, errors))
        };
        let (a, a_errors) = open(&self.a, Vec::new(), &self.b)?;
        let (b, b_errors) = open(&self.b, self.modding.layers().collect(), &self.a)?;
        let volumes =
            [&a, &b].into_iter().filter(|stack| stack.naming(&stack.layers()[0]).is_some());
        volumes.map(check_volume_name).reduce(Result::or).transpose()?;

        let format = a.layers()[0].format().or(b.layers()[0].format()).filter(|_| self.packable);
        if self.packable && format.is_none() {
            return Err(Error::refused(
                "--packable needs an archive on one side, to know what a packer skips",
            ));
        }
        let loose = if a.layers()[0].format().is_none() { &a } else { &b };
        let include = Globs::new(&self.include, loose.rules().case)?;
        let counts = |path: &[u8]| {
            self.all || format.is_none_or(|format| format.packs(path)) || include.covers(path)
        };
        let ignores_case = self.reading.case == CaseRule::Insensitive;
        let mut diff = diff::compare(&a, &b, counts, ignores_case, &print::progress("comparing"));
        diff.errors.extend([a_errors, b_errors].concat());
        Ok((a, b, diff))
    }
}

fn write_names(out: &mut dyn Write, diff: &Diff) -> io::Result<()> {
    for (label, paths) in
        [("added", &diff.added), ("removed", &diff.removed), ("changed", &diff.changed)]
    {
        for path in paths {
            writeln!(out, "{label:<8} {}", name(&with_source(path, diff.sources.get(path))))?;
        }
    }
    write_case(out, diff)
}

fn write_case(out: &mut dyn Write, diff: &Diff) -> io::Result<()> {
    diff.case
        .iter()
        .try_for_each(|pair| writeln!(out, "{:<8} {} -> {}", "case", name(&pair.a), name(&pair.b)))
}

fn write_stat(out: &mut dyn Write, growth: &Growth) -> io::Result<()> {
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
        let label = match change {
            Change::Added => "added",
            Change::Removed => "removed",
            Change::Changed => "changed",
            Change::Moved | Change::Same => continue,
        };
        row(out, *old_size, *new_size, &format!("{label:<8} {}", file.title()))?;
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

fn write_patch(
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
