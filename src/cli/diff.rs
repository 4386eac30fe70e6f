use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::print::{self, Style, name};
use super::sources::{CaseRule, Modding, Reading};
use crate::cook;
use crate::disk::real_path;
use crate::error::{Error, Result};
use crate::inspect::diff::{self, Diff};
use crate::layer::Spec;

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

    /// Ignore the loose files that the archive's packer would skip
    #[arg(long)]
    packable: bool,

    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    modding: Modding,
    #[command(flatten)]
    reading: Reading,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut errors = Vec::new();
        let mut open = |source: &Path, above: Vec<Spec>, other: &Path| {
            let mut options = self.reading.options([vec![Spec::parse(source)], above].concat());
            // An archive may lie in the folder that it was packed from.
            let other = real_path(&Spec::parse(other).path)?;
            options.hidden = vec![cook::manifest_path(&other), other];
            options.pepper_is_optional = true;
            self.reading.open_whole(&options, &mut errors)
        };
        let a = open(&self.a, Vec::new(), &self.b)?;
        let b = open(&self.b, self.modding.layers().collect(), &self.a)?;
        let volumes =
            [&a, &b].into_iter().filter(|stack| stack.naming(&stack.layers()[0]).is_some());
        volumes.map(|stack| stack.check_volume_name()).reduce(Result::or).transpose()?;

        let format = a.layers()[0].format().or(b.layers()[0].format()).filter(|_| self.packable);
        if self.packable && format.is_none() {
            return Err(Error::refused(
                "--packable needs an archive on one side, to know what a packer skips",
            ));
        }
        let ignores_case = self.reading.case == CaseRule::Insensitive;
        let mut diff = diff::compare(&a, &b, format, ignores_case, &print::progress("comparing"));
        diff.errors.extend(errors);
        self.style.report(&diff, write)?;
        Ok(super::exit::conclude(&diff.errors, diff.is_empty()))
    }
}

fn write(out: &mut dyn Write, diff: &Diff) -> io::Result<()> {
    for (label, paths) in
        [("added", &diff.added), ("removed", &diff.removed), ("changed", &diff.changed)]
    {
        paths.iter().try_for_each(|path| writeln!(out, "{label:<8} {}", name(path)))?;
    }
    diff.case
        .iter()
        .try_for_each(|pair| writeln!(out, "{:<8} {} -> {}", "case", name(&pair.a), name(&pair.b)))
}
