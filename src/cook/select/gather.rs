//! Gathers the artifacts of build folders, by the engine's rules.

use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;

use super::item::{Item, Origin};
use crate::cook::request::{Job, Target};
use crate::disk::{self, Disk};
use crate::error::{At, Error, Result, ensure};
use crate::format::Payload;
use crate::layer::{Layer, read_text};
use crate::path::{self, escaped};
use crate::volume::{NameHash, artifact, hashed, shaders};

/// `None` if the request is not to gather.
pub fn gather(job: &Job) -> Result<Option<Vec<Item>>> {
    if job.request.target != Target::Volume || job.request.all {
        return Ok(None);
    }
    let builds = job
        .stack
        .layers()
        .iter()
        .map(|layer| artifacts_of(job, layer))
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
    let (mut items, mut positions) = (Vec::<Item>::new(), HashMap::default());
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

/// The artifacts that the layer contributes, if it is a build folder.
fn artifacts_of(job: &Job, layer: &Layer) -> Result<Option<Vec<PathBuf>>> {
    let Some(root) = layer.loose().map(|layer| layer.root()) else { return Ok(None) };
    let list = root.real.join(artifact::LIST_NAME);
    if list.is_file() {
        let lines = artifact::parse_list(&read_text(&Disk::default(), &list)?).at(&list)?;
        let resolve = |line: &String| root.real.join(line).canonicalize().at(&root.real.join(line));
        let paths = lines.iter().map(resolve).collect::<Result<_>>();
        return paths.map(Some).map_err(|error| error.hint(format!("{} lists it", escaped(&list))));
    }
    let (mut paths, mut has_others) = (Vec::new(), false);
    root.visit(b"", &mut |path, file| {
        let Some(file) = file
            .loose()
            .filter(|file| !file.real.starts_with(job.output) || root.real.starts_with(job.output))
        else {
            return;
        };
        has_others |= !path::has_extension(path, "nwba");
        paths.push(file.real.clone());
    });
    Ok((!has_others && !paths.is_empty()).then_some(paths))
}

/// Each payload's own checksum is checked when it is copied.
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
        Item::new(name, Origin::Artifact(path.into(), *source.stamp(), entry.payload))
    };
    Ok(artifact.entries.into_iter().map(item).collect())
}

/// Two artifacts have one name.
fn merge(first: &mut Item, second: Item) -> Result<()> {
    let (ours, theirs) = (first.open()?, second.open()?);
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
    first.origin = Origin::Memory(Payload::in_memory(united));
    Ok(())
}
