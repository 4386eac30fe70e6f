//! Gathers the artifacts of build folders, by the engine's rules.

use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;

use super::item::{Item, Origin};
use crate::cook::request::{Job, Target};
use crate::disk::{self, Disk};
use crate::engine::nwblot::build_folder;
use crate::error::{At, Error, Result, ensure};
use crate::format::Payload;
use crate::path::{self, escaped};
use crate::volume::{NameHash, artifact, hashed, shaders};

/// It returns `None` if the request is not to gather.
pub fn gather(job: &Job) -> Result<Option<Vec<Item>>> {
    if job.request.target != Target::Volume || job.request.choice.all {
        return Ok(None);
    }
    let builds = job
        .stack
        .layers()
        .iter()
        .map(|layer| build_folder::artifacts(&Disk::default(), layer, Some(job.output)))
        .collect::<Result<Vec<_>>>()?;
    if builds.iter().all(Option::is_none) {
        return Ok(None);
    }
    let is_plain = builds.iter().all(Option::is_some)
        && !job.stack.has_subdir()
        && job.request.source.exclude.is_empty();
    ensure!(
        is_plain,
        refused,
        "a build folder is gathered whole, and only with other build folders; gather it first, then pack that volume"
    );
    let mut paths: Vec<PathBuf> = builds.into_iter().flatten().flatten().collect();
    paths.sort_by(|a, b| path::bytes(a).cmp(path::bytes(b)));
    paths.dedup();

    let read = paths.par_iter().map(|path| read(path)).collect::<Result<Vec<_>>>()?;
    let mut items = Vec::<Item>::new();
    let mut positions = HashMap::default();
    for item in read.into_iter().flatten() {
        match positions.entry(item.hash()) {
            Entry::Vacant(free) => {
                free.insert(items.len());
                items.push(item);
            }
            Entry::Occupied(at) => merge(&mut items[*at.get()], item)?,
        }
    }
    Ok(Some(items))
}

/// Lists the entries of one artifact. Their checksums are checked later, when they are copied.
fn read(path: &Path) -> Result<Vec<Item>> {
    let source = Arc::new(disk::open(path)?);
    let artifact = artifact::read(&source)?;
    if artifact.entries.is_empty() {
        return Err(Error::refused("a .nwbobj carries no name, so it cannot be gathered").at(path));
    }
    artifact.body.map(|body| body.payload(source.clone()).verify()).transpose()?;
    let item = |entry: artifact::Entry| {
        let name = entry.path.filter(|name| hashed::is_faithful(name));
        let name = name.unwrap_or_else(|| path::join(hashed::UNNAMED, &entry.hash.digits()));
        Item::new(name, Origin::Artifact(Box::new((path.into(), *source.stamp(), entry.payload))))
    };
    Ok(artifact.entries.into_iter().map(item).collect())
}

/// Two artifacts have one name.
fn merge(first: &mut Item, second: Item) -> Result<()> {
    let ours = first.open()?;
    let theirs = second.open()?;
    if hashed::identify(&first.path).is_made_up {
        first.path = second.path;
    }
    if ours.same_content(&theirs)? {
        return Ok(());
    }
    if first.hash() != NameHash::of(shaders::INDEX_PATH) {
        let cause = format!("{} has other content for the same name", escaped(theirs.path()));
        return Err(Error::refused(cause).at(ours.path()).about(&first.path));
    }
    let parse = |payload: &Payload| {
        shaders::check_size(payload.size())
            .and_then(|()| shaders::parse(&payload.read()?))
            .at(payload.path())
    };
    let united = shaders::unite([parse(&ours)?, parse(&theirs)?].concat()).at(theirs.path())?;
    first.origin = Origin::Memory(Payload::in_memory(united).into());
    Ok(())
}
