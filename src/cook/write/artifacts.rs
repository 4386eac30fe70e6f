//! Writes a build folder: version 1 `.nwba` files, and last the list that makes them count.
//!
//! No artifact is ever overwritten with other bytes, so the old list stays true until it goes.

use std::hash::Hasher;
use std::slice;

use fnv::FnvHasher;
use rayon::prelude::*;

use super::copy::{self, Copier};
use super::volumes;
use crate::cook::request::{Done, Job};
use crate::cook::select::{self, Item};
use crate::cook::stage::{self, Sink, Stage, Staged};
use crate::disk;
use crate::error::{Result, ensure};
use crate::volume::{artifact, kind};

struct Artifact<'a> {
    item: &'a Item,
    header: Vec<u8>,
    kind: &'static str,
    checksum: u64,
}

impl<'a> Artifact<'a> {
    fn new(item: &'a Item) -> Result<Self> {
        ensure!(!item.hash().is_null(), refused, "an artifact's name hash cannot be all zeros");
        let payload = item.open()?;
        let mut hasher = FnvHasher::default();
        payload.stream(|piece| {
            hasher.write(piece);
            Ok(())
        })?;
        let checksum = hasher.finish();
        let kind = kind::of(&payload.head(kind::TAG_SIZE)?);
        Ok(Self {
            item,
            header: artifact::header(item.hash(), item.size, checksum),
            kind,
            checksum,
        })
    }

    fn write(&self, job: &Job, sink: &dyn Sink) -> Result<()> {
        sink.write_at(0, &self.header)?;
        let copier = Copier { sink, wrap: None, progress: job.progress };
        copier.copy(slice::from_ref(self.item), self.header.len() as u64).map(drop)
    }

    /// Takes the next slot whose name is free or has these very bytes. Returns the name, and which.
    fn find_slot(&self, job: &Job, slots: &mut std::ops::RangeFrom<u64>) -> Result<(String, bool)> {
        loop {
            let slot = slots.next().unwrap_or_default();
            let name = artifact::file_name(slot, self.kind, self.item.size, self.checksum);
            let there = match disk::open(&job.folder.join(&name)) {
                Err(error) if error.is_absence() => return Ok((name, false)),
                there => there?,
            };
            let is_alike = there.size() == self.header.len() as u64 + self.item.size;
            if is_alike && copy::is_there(&there, |sink| self.write(job, sink))? {
                return Ok((name, true));
            }
        }
    }
}

pub fn write(job: &Job, mut items: Vec<Item>) -> Result<Done> {
    let size = select::measure(&mut items)?;
    job.progress.set_length(size);
    volumes::arrange(&mut items);
    let describe = |item| Artifact::new(item).map_err(|error| item.name_in(error));
    let artifacts = items.par_iter().map(describe).collect::<Result<Vec<_>>>()?;

    let mut list = String::new();
    let mut missing = Vec::new();
    let mut slots = 0..;
    for artifact in &artifacts {
        let (name, is_there) = artifact.find_slot(job, &mut slots)?;
        list.extend([&name, "\n"]);
        if !is_there || job.request.force {
            missing.push((artifact, name));
        }
    }
    let list_path = job.folder.join(artifact::LIST_NAME);
    if missing.is_empty() && stage::holds(&list_path, list.as_bytes()) {
        return Ok(Done { up_to_date: true, size, ..Done::default() });
    }

    let stage = Stage::new(job)?;
    let write = |(number, (artifact, name)): (usize, &(&Artifact, String))| {
        let draft = stage.start(number, job.folder.join(name))?;
        artifact.write(job, &draft)?;
        draft.finish()
    };
    let staged = missing.par_iter().enumerate().map(write).collect::<Result<Vec<Staged>>>()?;
    let list = stage.write(staged.len(), list_path, list.as_bytes())?;
    select::ensure_unchanged(&items)?;
    staged.iter().try_for_each(Staged::publish)?;
    stage::sync_folder(job.folder)?;
    list.publish()?;
    stage::sync_folder(job.folder)?;
    Ok(Done { size, ..Done::default() })
}
