use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::cli::print::{Style, count, name};
use crate::disk::real_path;
use crate::error::{At, Error, Result};
use crate::layer::Place;
use crate::linux::mounts::{self, Mounted};
use crate::linux::processes;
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
    /// Only the game that it was made for sees it.
    is_private: bool,
    #[serde(flatten)]
    report: Option<Report>,
}

/// It returns `None` if the mount is another user's.
fn examine(mounted: &Mounted) -> Result<Option<Mount>> {
    let (state, report) = match probe(mounted) {
        Server::Private => return Ok(None),
        Server::Dead => ("dead", None),
        Server::Silent => ("not answering", None),
        Server::Live(_) => match status::ask_status(&mounted.point) {
            Err(error) if error.kind() == io::ErrorKind::TimedOut => ("not answering", None),
            report => ("live", Some(report.at(&mounted.point)?)),
        },
    };
    Ok(Some(Mount {
        mountpoint: path::text(path::bytes(&mounted.point)),
        state,
        is_private: false,
        report,
    }))
}

/// The private mounts that are this user's, at the real path `point` or else anywhere.
fn private_mounts(point: Option<&Path>) -> Vec<Mount> {
    let mut found = Vec::new();
    for private in processes::private_mounts() {
        if point.is_none_or(|point| point == private.point)
            && let Ok(Some(mount)) = examine(&private.reached)
        {
            let mountpoint = path::text(path::bytes(&private.point));
            found.push(Mount { mountpoint, is_private: true, ..mount });
        }
    }
    found
}

/// The mount at a path that the user gave. A game may have several private ones.
fn mounts_at(given: &Path) -> Result<Vec<Mount>> {
    let real = real_path(given)?;
    if mounts::at(&real)?.is_none() {
        let found = private_mounts(Some(&real));
        if !found.is_empty() {
            return Ok(found);
        }
    }
    let foreign = || Error::refused("permission denied: the mount is another user's").at(given);
    Ok(vec![examine(&point::find(given)?)?.ok_or_else(foreign)?])
}

/// A mount that goes while it is being asked is left out.
fn all_mounts() -> Result<Vec<Mount>> {
    let shared = mounts::arcfs_mounts()?;
    let mut found: Vec<_> = shared.iter().filter_map(|mounted| examine(mounted).ok()?).collect();
    found.extend(private_mounts(None));
    Ok(found)
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mounts = self.mountpoint.as_deref().map_or_else(all_mounts, mounts_at)?;
        let mut errors = Vec::new();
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
    if mount.is_private {
        write!(out, ", private")?;
    }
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
        if !place.is_whole_layer_at_root() {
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
