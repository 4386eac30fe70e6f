//! Writes a Polyphase Static folder. Each file is replaced by itself, in one step, and only after
//! all have been staged. A folder that is half done is still a game that runs.

use std::collections::BTreeSet;
use std::path::Path;
use std::slice;

use foldhash::HashMap;
use rayon::prelude::*;

use super::copy::{self, Copier};
use crate::cook::request::{Done, Job};
use crate::cook::select::{self, Item};
use crate::cook::stage::{self, Sink, Stage, Staged};
use crate::disk;
use crate::disk::output::OutputFolder;
use crate::error::{Result, ensure};
use crate::layer::Layer;
use crate::pak::{self, Pepper, container};
use crate::path::{self, Escaped};

pub fn write(job: &Job, mut items: Vec<Item>) -> Result<Done> {
    let size = select::measure(&mut items)?;
    job.progress.set_length(size);
    let mut output = OutputFolder::new(job.folder);
    let plan = |item: &Item| {
        plan(job, item, &output.join(&item.path)?).map_err(|error| item.name_in(error))
    };
    let plans = items.par_iter().map(plan).collect::<Result<Vec<_>>>()?;
    let work: Vec<_> =
        items.iter().zip(plans).filter_map(|(item, plan)| Some((item, plan?))).collect();
    refuse_to_overwrite_sources(job, &items, work.iter().map(|(item, _)| *item))?;
    if work.is_empty() {
        return Ok(Done { up_to_date: true, size, ..Done::default() });
    }

    job.progress.set_position(0);
    job.progress.set_length(work.iter().map(|(item, _)| item.size).sum());
    let stage = Stage::new(job)?;
    if stage.ignores_case() {
        refuse_case_twins(&items)?;
    }
    let write = |(number, &(item, Plan { wrap })): (usize, &(&Item, Plan))| {
        let draft = stage.start(number, output.join(&item.path)?)?;
        #[cfg(unix)]
        if let Some(file) = item.file().and_then(|file| file.loose()) {
            // A game's executable must stay one. A file system with no modes needs none.
            _ = draft
                .file
                .set_permissions(std::os::unix::fs::PermissionsExt::from_mode(file.mode.into()));
        }
        Copier { sink: &draft, wrap, progress: job.progress }.copy(slice::from_ref(item), 0)?;
        draft.finish()
    };
    let staged = work.par_iter().enumerate().map(write).collect::<Result<Vec<Staged>>>()?;
    select::ensure_unchanged(&items)?;
    for (item, _) in &work {
        let target = output.place(&item.path)?;
        ensure!(!target.is_dir(), refused, "a folder is where '{}' must go", Escaped(&item.path));
    }

    staged.iter().try_for_each(Staged::publish)?;
    let above = staged.iter().flat_map(|staged| staged.target.ancestors().skip(1));
    let folders: BTreeSet<_> = above.filter(|folder| folder.starts_with(job.folder)).collect();
    folders.into_iter().try_for_each(stage::sync_folder)?;
    Ok(Done { size, ..Done::default() })
}

fn refuse_case_twins(items: &[Item]) -> Result<()> {
    let mut seen = HashMap::default();
    for Item { path, .. } in items {
        if let Some(other) = seen.insert(path::Case::Insensitive.key(path), path) {
            let a = Escaped(other);
            let b = Escaped(path);
            return Err(crate::Error::refused(format!(
                "'{a}' and '{b}' are one name on this disk"
            )));
        }
    }
    Ok(())
}

/// An output above its source can have one file's target where another's source is.
fn refuse_to_overwrite_sources<'a>(
    job: &Job,
    items: &[Item],
    written: impl Iterator<Item = &'a Item>,
) -> Result<()> {
    if job
        .stack
        .layers()
        .iter()
        .filter_map(Layer::loose)
        .any(|layer| layer.root().real == job.folder)
    {
        return Ok(());
    }
    let sources: HashMap<&Path, &Item> =
        items.iter().filter_map(|item| Some((&*item.file()?.loose()?.real, item))).collect();
    for item in written {
        if let Some(other) = sources.get(&*job.folder.join(path::to_os(&item.path))) {
            let ours = Escaped(&item.path);
            let theirs = Escaped(&other.path);
            ensure!(
                item.path == other.path,
                refused,
                "'{ours}' would overwrite the source of '{theirs}'"
            );
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Plan {
    wrap: Option<Pepper>,
}

/// It returns `None` if the target is already what it should be.
fn plan(job: &Job, item: &Item, target: &Path) -> Result<Option<Plan>> {
    let (payload, own_salt) = item.open_with_salt()?;
    let is_container = own_salt.is_some();
    let wrap = (is_container || pak::rules::wraps(&item.path))
        .then_some(job.request.source.reading.pepper);
    let stored_size = item.size + wrap.map_or(0, |_| container::HEADER_SIZE as u64);
    ensure!(
        wrap.is_none() || stored_size <= u32::MAX.into(),
        refused,
        "too large to wrap: a container ends at 4 GiB"
    );

    let there = disk::open(target).ok();
    let is_itself = |stamp| {
        item.file().and_then(|file| file.loose()).is_some_and(|file| file.stamp.same_file(stamp))
    };
    let is_done = match &there {
        Some(there) if is_itself(there.stamp()) => {
            payload.verify()?;
            is_container || wrap.is_none()
        }
        Some(there) if there.size() == stored_size && !job.request.force => {
            let write = |sink: &dyn Sink| {
                Copier { sink, wrap, progress: job.progress }.copy(slice::from_ref(item), 0)
            };
            copy::is_there(there, |sink| write(sink).map(drop))?
        }
        _ => false,
    };
    Ok((!is_done).then_some(Plan { wrap }))
}
