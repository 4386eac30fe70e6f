mod gate;
mod text;

use std::path::{Path, PathBuf};

use gate::Gate;
use serde::Serialize;
use text::{write_case, write_names, write_patch, write_stat};

use super::print::{self, Style};
use super::sources::{CaseRule, Modding, Only, SourceArgs, ensure_readable};
use crate::cook;
use crate::disk::real_path;
use crate::engine::nwblot::check_volume_name;
use crate::error::{Error, Result, ensure};
use crate::inspect::diff::{self, Diff, Matching};
use crate::inspect::growth::Growth;
use crate::inspect::packable::{Choice, PackRules};
use crate::inspect::page::Page;
use crate::inspect::project_view::{self, Assets};
use crate::layer::{Purpose, Spec};
use crate::path::{self, Escaped};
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
    #[command(flatten)]
    gate: Gate,
    /// Write the patch for which A plus FILE is exactly B: a .zip, or a Godot .pck. A difference is then no failure
    #[arg(long, value_name = "FILE", conflicts_with = "subdir")]
    patch: Option<PathBuf>,
    /// Also write a page to look at, which needs no server and no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Ignore the loose files that the archive's packer would skip, given the folder's .arcfsinclude
    #[arg(long)]
    packable: bool,
    /// With --packable: the archive was packed with --all
    #[arg(long, requires = "packable")]
    all: bool,
    /// With --packable: the archive was packed with this --include
    #[arg(long, value_name = "GLOB", requires = "packable")]
    include: Vec<String>,
    #[command(flatten)]
    only: Only,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    modding: Modding,
    #[command(flatten)]
    reading: SourceArgs,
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
        let matching = std::mem::take(&mut diff.matching);
        if let Some(file) = &self.patch {
            for error in &diff.errors {
                super::logging::error(error);
            }
            ensure!(
                diff.errors.is_empty(),
                refused,
                "no patch is written, since not all files could be compared"
            );
            let has_unpacked_old = self.packable && a.base().format().is_none();
            let is_partial = has_unpacked_old
                || !self.only.selection(&b)?.is_everything()
                || self.reading.has_exclusions();
            cook::write_update([&a, &b], &matching, is_partial, file, &print::progress("packing"))?;
        }
        let has_options = self.stat
            || self.unified
            || self.gate.is_set()
            || self.patch.is_some()
            || self.html.is_some()
            || self.reading.previews;
        if !has_options && !self.style.is_json() {
            print::text(|out| write_names(out, &diff))?;
            return Ok(super::exit::conclude(&diff.errors, diff.is_empty()));
        }

        let mut growth = Growth::of(matching, &a, &b);
        let shows_assets = self.stat || self.html.is_some() || self.reading.previews;
        let assets = shows_assets.then(|| Assets::of(&[&a, &b])).flatten();
        let by_asset = assets.map(|assets| assets.growth(&growth));
        if let Some(file) = &self.html {
            Page::of_diff([&a, &b], &diff, by_asset.as_ref().unwrap_or(&growth)).save(file)?;
        }
        if let Some(by_asset) = by_asset.as_ref().filter(|_| self.reading.previews) {
            growth = project_view::drop_reexported(&mut diff, growth, by_asset);
        }
        let mut report = Report { diff, growth };
        let mut errors = Vec::new();
        self.style.report(&report, |out, Report { diff, growth }| {
            if self.stat {
                write_stat(out, by_asset.as_ref().unwrap_or(growth))
                    .and_then(|()| write_case(out, diff))?;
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
        let is_yes = if self.gate.is_set() || self.patch.is_some() {
            self.gate.passes(&report.diff, &report.growth)
        } else {
            report.diff.is_empty()
        };
        Ok(super::exit::conclude(&report.diff.errors, is_yes))
    }

    fn compare(&self) -> Result<(Stack, Stack, Diff)> {
        let open = |source: &Path, above: Vec<Spec>, other: &Path| {
            let mut options = self.reading.options([vec![Spec::parse(source)], above].concat());
            ensure_readable(&options.layers[0])?;
            options.may_lack_subdir = true;
            // An archive may lie in the folder that it was packed from.
            let other = real_path(&Spec::parse(other).path)?;
            let mut errors = Vec::new();
            options.hidden = vec![cook::manifest_path(&other), other];
            for output in self.html.iter().chain(&self.patch) {
                options.hidden.push(real_path(output)?);
            }
            options.purpose = Purpose::Combine;
            self.reading.open_whole(&options, &mut errors).map(|stack| (stack, errors))
        };
        let (a, a_errors) = open(&self.a, Vec::new(), &self.b)?;
        let (b, b_errors) = open(&self.b, self.modding.layers().collect(), &self.a)?;
        if a.layer_roots().is_empty() && b.layer_roots().is_empty() {
            return Err(Error::refused(format!(
                "--subdir {}: neither source has such a folder",
                Escaped(a.subdir())
            )));
        }
        let volumes =
            [&a, &b].into_iter().filter(|stack| stack.entry_names(stack.base()).is_some());
        volumes.map(check_volume_name).reduce(Result::or).transpose()?;

        let rules = self.packable.then(|| self.pack_rules(&a, &b)).transpose()?;
        let ignores_case = self.reading.case == CaseRule::Insensitive;
        let selection = self.only.selection(&b)?;
        let mut diff = diff::compare(
            &a,
            &b,
            &selection,
            rules.as_ref(),
            ignores_case,
            &print::progress("comparing"),
        );
        let Matching { only_a, only_b, pairs } = &diff.matching;
        let has_no_files = only_a.is_empty() && only_b.is_empty() && pairs.is_empty();
        if has_no_files && !selection.is_everything() {
            log::warn!("--only matches no file of either source");
        }
        diff.errors.extend([a_errors, b_errors].concat());
        Ok((a, b, diff))
    }

    /// The rules by which the loose side would be packed into the archive on the other side.
    fn pack_rules(&self, a: &Stack, b: &Stack) -> Result<PackRules> {
        let (loose, packed) = if a.base().format().is_none() { (a, b) } else { (b, a) };
        let Some(format) = packed.base().format() else {
            return Err(Error::refused(
                "--packable needs an archive on one side, to know what a packer skips",
            ));
        };
        let mut rules = PackRules::new(
            loose,
            Some(format),
            &Choice { all: self.all, include: self.include.clone() },
        )?;
        let name = packed.base().path().file_name().map(|name| path::bytes(name).to_vec());
        if self.all || !format.is_general_purpose {
            rules.guard_earlier_outputs(loose, Vec::from_iter(name));
        }
        loose.report_warnings(self.reading.strict)?;
        Ok(rules)
    }
}
