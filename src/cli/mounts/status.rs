use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;

use crate::cli::print::{Style, count, name};
use crate::error::{At, Error, Result};
use crate::layer::Place;
use crate::linux::mounts::{self, Mounted};
use crate::mount::server::point;
use crate::mount::server::probe::{Server, probe};
use crate::mount::status;
use crate::path;
use crate::vfs::report::Report;

/// Show live mounts: their layers, reloads and damaged entries
#[derive(clap::Args)]
pub struct Args {
    /// Only this mount [default: all of your own]
    mountpoint: Option<PathBuf>,

    #[command(flatten)]
    style: Style,
}

#[derive(Serialize)]
struct Mounts {
    mounts: Vec<Mount>,
}

#[derive(Serialize)]
struct Mount {
    mountpoint: String,
    state: &'static str,
    #[serde(flatten)]
    report: Option<Report>,
}

/// It returns `None` if the mount is another user's.
fn examine(mounted: &Mounted) -> Result<Option<Mount>> {
    let (state, report) = match probe(mounted) {
        Server::Private => return Ok(None),
        Server::Dead => ("dead", None),
        Server::Silent => ("not answering", None),
        Server::Live(_) => ("live", Some(status::ask_status(&mounted.point).at(&mounted.point)?)),
    };
    Ok(Some(Mount { mountpoint: path::text(path::bytes(&mounted.point)), state, report }))
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let (mounts, mut errors) = match &self.mountpoint {
            Some(given) => {
                let private =
                    || Error::refused("permission denied: the mount is another user's").at(given);
                (vec![examine(&point::find(given)?)?.ok_or_else(private)?], Vec::new())
            }
            // A mount may go while it is being asked.
            None => (
                mounts::arcfs_mounts()?
                    .iter()
                    .filter_map(|mounted| examine(mounted).ok()?)
                    .collect(),
                Vec::new(),
            ),
        };
        if let (Some(given), [Mount { state, report: None, .. }]) = (&self.mountpoint, &mounts[..])
        {
            errors.push(
                Error::refused(format!("its server is {state}; `arcfs unmount` clears it"))
                    .at(given)
                    .to_string(),
            );
        }
        if mounts.is_empty() {
            log::info!("nothing is mounted");
        }
        self.style.report(&Mounts { mounts }, |out, all| {
            all.mounts.iter().try_for_each(|mount| write(out, mount))
        })?;
        Ok(crate::cli::exit::conclude(&errors, true))
    }
}

fn write(out: &mut dyn Write, mount: &Mount) -> io::Result<()> {
    write!(out, "{}: {}", name(&mount.mountpoint), mount.state)?;
    let Some(report) = &mount.report else { return writeln!(out) };
    let Report { pid, case, cache, verify, .. } = report;
    let files = count(report.files, "file", "files");
    writeln!(out, ", {files}, pid {pid}, case {case}, cache {cache}, verify {verify}")?;
    for (number, layer) in (1..).zip(&report.layers) {
        let reloads = if layer.format == "loose" {
            String::new()
        } else {
            format!(", {}", count(layer.reloads, "reload", "reloads"))
        };
        let writes = if report.write.as_ref() == Some(&layer.path) { ", takes writes" } else { "" };
        writeln!(
            out,
            "  layer {number}: {} ({}{reloads}{writes})",
            name(&layer.path),
            layer.format
        )?;
        let place = Place::new(layer.from.as_bytes(), layer.to.as_bytes());
        if !place.is_plain() {
            writeln!(out, "    {place}")?;
        }
        layer
            .trouble
            .iter()
            .try_for_each(|trouble| writeln!(out, "    trouble: {}", name(trouble)))?;
    }
    for list in &report.lists {
        writeln!(out, "  mods: {}", name(&list.path))?;
        list.trouble
            .iter()
            .try_for_each(|trouble| writeln!(out, "    trouble: {}", name(trouble)))?;
    }
    for kept in &report.kept {
        let change = if kept.is_deletion { "deleted" } else { "changed" };
        writeln!(out, "  {change} by the game: {}, of {}", name(&kept.path), name(&kept.layer))?;
    }
    report
        .unused
        .iter()
        .try_for_each(|unused| writeln!(out, "  not used: {}", name(&unused.error)))?;
    report
        .damaged
        .iter()
        .try_for_each(|damage| writeln!(out, "  damaged: {}", name(&damage.error)))?;
    match report.damaged_count - report.damaged.len() {
        0 => Ok(()),
        more => writeln!(out, "  damaged: {more} more; `arcfs verify` lists them all"),
    }
}
