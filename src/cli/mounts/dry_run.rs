//! `play --dry-run`: where each mod goes, what it replaces, and what clashes.

use std::io::{self, Write};

use crate::cli::conflicts::write_findings;
use crate::cli::exit;
use crate::cli::print::{Style, count, name};
use crate::cli::sources::SourceArgs;
use crate::engine::Opened;
use crate::error::Result;
use crate::inspect::conflicts::{self, Conflicts, LayerReport};
use crate::inspect::{mods, near_misses};
use crate::layer::Place;
use crate::tree::{Options, Stack};

/// How many of the files that one mod replaces are named without -v.
const MOST_NAMED: usize = 10;

pub fn show(mut options: Options, reading: &SourceArgs, style: &Style) -> Result<u8> {
    // `play` would make it, empty.
    options.write.take_if(|folder| !folder.exists());
    let Opened { stack, game } = reading.open_with(&options)?;
    if let Some(game) = game {
        mods::name_game(&game, &stack, stack.ignores_real_case(options.case));
        mods::log_notes(&game, &stack);
    }
    let misses = near_misses::find(&stack);
    near_misses::log(&stack, &misses);
    let report = conflicts::find(&stack, &misses, &[], false);
    style.report(&report, |out, report| write(out, report, &stack))?;
    Ok(exit::conclude(&report.errors, true))
}

fn write(out: &mut dyn Write, report: &Conflicts, stack: &Stack) -> io::Result<()> {
    let most = if log::log_enabled!(log::Level::Debug) { usize::MAX } else { MOST_NAMED };
    let layers = report.layers.iter().zip(stack.layers());
    let mods = layers.filter(|(_, own)| !stack.roles().belongs_to_game(own.id()));
    let mods: Vec<_> = mods.map(|(layer, _)| layer).collect();
    for layer in &mods {
        let LayerReport { path, from, to, adds, overrides, repeats, hides, .. } = layer;
        writeln!(out, "{}: {}", name(path), Place::new(from.as_bytes(), to.as_bytes()))?;
        for (verb, files) in [("replaces", overrides), ("deletes", hides)] {
            for file in files.iter().take(most) {
                if mods.iter().any(|other| other.path == file.layer) {
                    writeln!(
                        out,
                        "  {verb} {}, which {} has",
                        name(&file.path),
                        name(&file.layer)
                    )?;
                } else {
                    writeln!(out, "  {verb} {}", name(&file.path))?;
                }
            }
            if files.len() > most {
                writeln!(out, "  {verb} {} more; -v names them", files.len() - most)?;
            }
        }
        if !repeats.is_empty() {
            writeln!(
                out,
                "  has {} already there, unchanged",
                count(repeats.len(), "file that is", "files that are")
            )?;
        }
        if !adds.is_empty() {
            writeln!(out, "  adds {}", count(adds.len(), "file", "files"))?;
        }
    }
    write_findings(out, report)
}
