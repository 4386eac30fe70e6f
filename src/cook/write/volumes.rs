//! Writes a volume, and its name file.

use std::fs;
use std::path::{Path, PathBuf};

use super::copy::{self, Copier};
use crate::cook::request::{Done, Job, leads_to};
use crate::cook::select::{self, Item, Origin};
use crate::cook::stage::{self, Draft, Sink, Stage};
use crate::disk::unnamed::HIDDEN_PREFIX;
use crate::disk::{self, Disk, VisitedPaths};
use crate::error::{At, Error, Result, ensure};
use crate::layer::{Kind, Spec, Warning};
use crate::path;
use crate::volume::segments::{self, SegmentFolder};
use crate::volume::writer::{self, Plan};
use crate::volume::{Volume, VolumeId, canonical, hashed, namesym};

/// Every reader of a volume keeps all its segments open.
const MOST_SEGMENTS: u64 = 10_000;

fn namesym_path(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.namesym"))
}

/// The volume's segments, with strays past a gap, which `count` new ones could join up with.
fn old_segments(folder: &Path, name: &str, count: usize) -> Result<Vec<PathBuf>> {
    let listing = SegmentFolder::read(&Disk::default(), folder, &mut VisitedPaths::new())?;
    let id = VolumeId::named(name);
    Ok(listing
        .numbers(id, count + 16)
        .into_iter()
        .filter_map(|number| listing.segment(id, number))
        .collect())
}

pub fn own_files(folder: &Path, name: &str) -> Result<Vec<PathBuf>> {
    Ok([old_segments(folder, name, 0)?, vec![namesym_path(folder, name)]].concat())
}

/// Payloads go in bytewise order of canonical path, or as they were gathered. Empty ones go last,
/// where the engine's compaction cannot mistake them for overlaps.
pub fn arrange(items: &mut [Item]) {
    let is_gathered = |item: &Item| !matches!(item.origin, Origin::File(_));
    items.sort_by_cached_key(|item| {
        (item.size == 0, (!is_gathered(item)).then(|| canonical(&item.path)))
    });
}

pub fn write(job: &Job, mut items: Vec<Item>) -> Result<Done> {
    let Job { request, folder, progress, .. } = *job;
    mention_loose_files(job)?;
    let size = select::measure(&mut items)?;
    arrange(&mut items);
    let entries: Vec<_> = items.iter().map(|item| (item.hash(), item.size)).collect();
    let plan = writer::plan(&entries, request.sizes)?;
    let count = plan.size.div_ceil(plan.segment_size);
    ensure!(
        count <= MOST_SEGMENTS,
        refused,
        "{count} segments are over the limit of {MOST_SEGMENTS}; raise --segment-size"
    );

    let name = request.volume_name();
    let names = items.iter().filter_map(|item| hashed::identify(&item.path).name.map(Vec::from));
    let names = request.writes_names.then(|| namesym::write(names));
    let names_path = namesym_path(folder, &name);
    if names.is_none() && names_path.exists() {
        let error = Error::refused("is left as it is").hint("delete it to ship no names");
        Warning::from(error.at(&names_path)).report(request.strict)?;
    }
    let names = names.filter(|names| request.force || !stage::holds(&names_path, names));

    let fill = |sink: &dyn Sink| {
        progress.set_position(0);
        sink.write_at(0, &plan.head)?;
        Copier { sink, wrap: None, progress }.copy(&items, plan.metadata_size).map(drop)
    };
    progress.set_length(size);
    let old = old_segments(folder, &name, count as usize)?;
    let is_current = match open_alike(folder, &name, &old, &plan).filter(|_| !request.force) {
        Some(volume) => copy::is_there(volume.data(), fill)?,
        None => false,
    };
    if is_current && names.is_none() {
        return Ok(Done { up_to_date: true, size, ..Done::default() });
    }

    let stage = Stage::new(job)?;
    let names = names.map(|names| stage.write(count as usize, names_path, &names)).transpose()?;
    if !is_current {
        let start = |(number, length): (usize, u64)| {
            let draft =
                stage.start(number, folder.join(VolumeId::named(&name).file_name(number)))?;
            draft.set_len(length).map(|()| draft)
        };
        let drafts = plan.segment_lengths().enumerate().map(start).collect::<Result<_>>()?;
        let segments = Segments { drafts, size: plan.segment_size };
        fill(&segments)?;
        let new = segments.drafts.into_iter().map(Draft::finish).collect::<Result<Vec<_>>>()?;
        select::ensure_unchanged(&items)?;
        stage::swap_segments(folder, &name, &old, &new)?;
    }
    if let Some(names) = names {
        names.publish()?;
        stage::sync_folder(folder)?;
    }
    Ok(Done { size, ..Done::default() })
}

/// A source that is also the output reads as a volume from the first run on. The same command then
/// says `up to date`, however the loose files change.
fn mention_loose_files(job: &Job) -> Result<()> {
    let is_loose = |entry: fs::DirEntry| {
        let name = entry.file_name();
        let name = path::bytes(&name);
        let is_ours =
            path::has_extension(name, "namesym") || name.starts_with(HIDDEN_PREFIX.as_bytes());
        segments::stem(name).is_none() && !is_ours
    };
    for spec in &job.request.source.layers {
        if let Spec { kind: Kind::Source, path: folder, .. } = spec
            && leads_to(folder, job.output)
            && fs::read_dir(folder).at(folder)?.flatten().any(is_loose)
        {
            let name = path::escaped(folder);
            log::info!(
                "{name}: once it holds a volume, only that is read; to pack its loose files again, \
                 write loose:{name}"
            );
        }
    }
    Ok(())
}

/// The old volume, if its segments have the planned lengths.
fn open_alike(folder: &Path, name: &str, old: &[PathBuf], plan: &Plan) -> Option<Volume> {
    let id = VolumeId::named(name);
    let open = |number| disk::open(&folder.join(id.file_name(number))).ok();
    let sources: Vec<_> = (0..old.len()).map(open).collect::<Option<_>>()?;
    let is_alike = sources.iter().map(|source| source.size()).eq(plan.segment_lengths());
    is_alike.then(|| Volume::open(folder, Some(id), sources).ok())?
}

struct Segments {
    drafts: Vec<Draft>,
    size: u64,
}

impl Sink for Segments {
    fn write_at(&self, mut offset: u64, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let position = offset % self.size;
            let (now, later) =
                bytes.split_at((self.size - position).min(bytes.len() as u64) as usize);
            self.drafts[(offset / self.size) as usize].write_at(position, now)?;
            offset += now.len() as u64;
            bytes = later;
        }
        Ok(())
    }
}
