use std::io::{self, Write};
use std::path::PathBuf;

use super::print::{Style, name};
use super::sources::{Reading, Stacking};
use crate::error::Result;
use crate::inspect::conflicts::{self, Clash, Conflicts, LayerReport};
use crate::inspect::misses;
use crate::layer::{Kind, Spec};

/// Show what each layer adds, overrides, repeats unchanged, hides or loses
///
/// The clashes between mods come first. The text only counts what the lowest layer, or a game's own archive, adds; --json lists it.
#[derive(clap::Args)]
pub struct Args {
    /// Archives and folders, from the bottom up
    #[arg(value_name = "LAYER")]
    layers: Vec<PathBuf>,

    /// Exit with 1 if two mods clash, or one does nothing. Folders above the base count as mods
    #[arg(long)]
    check: bool,

    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    stacking: Stacking,
    #[command(flatten)]
    reading: Reading,
}

impl Args {
    pub fn run(mut self) -> Result<u8> {
        let layers = self.stacking.layers(&self.layers)?;
        // A game and its mods are judged as `play` would show them.
        let is_a_mod =
            |it: &Spec| it.kind == Kind::List || (it.kind == Kind::Source && !it.path.is_dir());
        self.reading.previews |= self.stacking.has_game() && layers.iter().any(is_a_mod);
        let stack = self.reading.open(layers)?;
        let misses = misses::find(&stack);
        misses::log(&stack, &misses);
        let report = conflicts::find(&stack, &misses, self.check);
        let base = stack.roles().game_archive.unwrap_or(stack.layers()[0].id());
        let is_base = |number: usize| stack.layers()[number].id() == base;
        self.style.report(&report, |out, report| write(out, report, is_base))?;
        Ok(super::exit::conclude(
            &report.errors,
            !self.check || (report.clashes.is_empty() && report.idle.is_empty()),
        ))
    }
}

fn write(
    out: &mut dyn Write,
    report: &Conflicts,
    is_base: impl Fn(usize) -> bool,
) -> io::Result<()> {
    for Clash { path, winner, losers } in &report.clashes {
        writeln!(
            out,
            "clash: {}: {} wins over {}",
            name(path),
            name(winner),
            name(&losers.join(", "))
        )?;
    }
    report.idle.iter().try_for_each(|layer| writeln!(out, "does nothing: {}", name(layer)))?;
    report.unused.iter().try_for_each(|cause| writeln!(out, "not used: {}", name(cause)))?;
    for (number, layer) in report.layers.iter().enumerate() {
        let LayerReport { path, format, adds, overrides, repeats, hides, loses } = layer;
        let lists = [
            ("overrides", "in", overrides),
            ("repeats", "in", repeats),
            ("hides", "in", hides),
            ("loses", "to", loses),
        ];
        let counts = lists.map(|(verb, _, list)| format!("{verb} {}", list.len())).join(", ");
        writeln!(out, "{} ({format}): adds {}, {counts}", name(path), adds.len())?;
        for path in adds.iter().filter(|_| !is_base(number)) {
            writeln!(out, "  {:<10} {}", "adds", name(path))?;
        }
        for (verb, preposition, list) in lists {
            for it in list {
                writeln!(
                    out,
                    "  {verb:<10} {}  ({preposition} {})",
                    name(&it.path),
                    name(&it.layer)
                )?;
            }
        }
    }
    if !report.never_loaded.is_empty() {
        writeln!(
            out,
            "the engine will never load these loose files, since its archive has them, unless it runs under `arcfs play`:"
        )?;
    }
    report.never_loaded.iter().try_for_each(|path| writeln!(out, "  {}", name(path)))
}
