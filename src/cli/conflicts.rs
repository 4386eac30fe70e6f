use std::io::{self, Write};
use std::path::PathBuf;

use super::print::{Style, count, name};
use super::sources::{Only, SourceArgs, Stacking};
use crate::error::Result;
use crate::inspect::conflicts::{self, Clash, Conflicts, LayerReport, Merged, Relation, StaleFile};
use crate::inspect::near_misses;
use crate::layer::{Kind, Purpose};
use crate::tree::{Options, Stack};

/// Show what each layer adds, overrides, repeats unchanged, hides or loses
///
/// The text gives the clashes between mods, and each layer's totals. With -v it names every file, as
/// --json does. With --game, the other layers are mods, and are judged as `arcfs play` shows them.
#[derive(clap::Args)]
pub struct Args {
    /// Archives and folders, from the bottom up; with --game, its mods
    #[arg(value_name = "LAYER")]
    layers: Vec<PathBuf>,

    /// Exit with 1 if two mods clash, one does nothing, or a patch is stale. Folders above the base count as mods
    #[arg(long)]
    check: bool,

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
        let mut layers = self.stacking.layers(&self.layers)?;
        let first_mod = layers.iter().position(|spec| spec.kind == Kind::Game).map(|game| game + 1);
        let stack = match first_mod.filter(|&first| first < layers.len()) {
            Some(first) => {
                for spec in &mut layers[first..] {
                    spec.is_mod = true;
                }
                let options = Options { purpose: Purpose::Play, ..self.reading.options(layers) };
                self.reading.open_with(&options)?.stack
            }
            None => self.reading.open(layers)?,
        };
        let misses = near_misses::find(&stack);
        near_misses::log(&stack, &misses);
        let mut report = conflicts::find(&stack, &misses, self.stacking.overlays(), self.check);
        report.narrow_to(&self.only.selection(&stack)?);
        self.style.report(&report, |out, report| write(out, report, &stack))?;
        let is_clean =
            report.clashes.is_empty() && report.idle.is_empty() && report.stale.is_empty();
        Ok(super::exit::conclude(&report.errors, !self.check || is_clean))
    }
}

/// Writes what stands in the way of the mods working as their makers meant.
pub fn write_findings(out: &mut dyn Write, report: &Conflicts) -> io::Result<()> {
    for Clash { path, winner, losers } in &report.clashes {
        writeln!(
            out,
            "clash: {}: {} wins over {}",
            name(path),
            name(winner),
            name(&losers.join(", "))
        )?;
    }
    if report.mergeable != 0 {
        writeln!(out, "--merge would settle {}", count(report.mergeable, "clash", "clashes"))?;
    }
    for Merged { path, layers } in &report.merged {
        writeln!(out, "merged: {}: {}", name(path), name(&layers.join(", ")))?;
    }
    for StaleFile { path, layer, change, to } in &report.stale {
        let to = to.as_ref().map(|to| format!(" to {to}")).unwrap_or_default();
        writeln!(
            out,
            "stale: {} in {}: the original is {change}{}",
            name(path),
            name(layer),
            name(&to)
        )?;
    }
    for layer in &report.idle {
        writeln!(out, "does nothing: {}", name(layer))?;
    }
    for cause in &report.unused {
        writeln!(out, "not used: {}", name(cause))?;
    }
    Ok(())
}

fn write(out: &mut dyn Write, report: &Conflicts, stack: &Stack) -> io::Result<()> {
    write_findings(out, report)?;
    let names_files = log::log_enabled!(log::Level::Debug);
    let base = stack.roles().game_archive.unwrap_or(stack.layers()[0].id());
    for (layer, own) in report.layers.iter().zip(stack.layers()) {
        let LayerReport { path, format, adds, overrides, repeats, hides, loses, .. } = layer;
        let lists = [
            ("overrides", "in", overrides),
            ("repeats", "in", repeats),
            ("hides", "in", hides),
            ("loses", "to", loses),
        ];
        let counts = lists.map(|(verb, _, list)| format!("{verb} {}", list.len())).join(", ");
        writeln!(out, "{} ({format}): adds {}, {counts}", name(path), adds.len())?;
        if !names_files {
            continue;
        }
        for path in adds.iter().filter(|_| own.id() != base) {
            writeln!(out, "  {:<10} {}", "adds", name(path))?;
        }
        for (verb, preposition, list) in lists {
            for Relation { path, layer } in list {
                writeln!(out, "  {verb:<10} {}  ({preposition} {})", name(path), name(layer))?;
            }
        }
    }
    if !report.never_loaded.is_empty() {
        let files = count(report.never_loaded.len(), "loose file", "loose files");
        writeln!(
            out,
            "without `arcfs play`, the engine will never load {files} that its archive has too"
        )?;
    }
    for path in report.never_loaded.iter().filter(|_| names_files) {
        writeln!(out, "  {}", name(path))?;
    }
    Ok(())
}
