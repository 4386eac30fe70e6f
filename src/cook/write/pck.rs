//! Writes a Godot pack. It has no times and no manifest, so that it can be shipped as it is.

use md5::{Digest, Md5};
use rayon::prelude::*;

use crate::cook::request::{Done, Job};
use crate::cook::select::{self, Item};
use crate::cook::stage::{Draft, Sink, Stage};
use crate::engine::godot::stubs::{IMPORT, REMAP};
use crate::error::{Result, ensure};
use crate::format::{Payload, Reader};
use crate::godot::layout::{self, FILE_REMOVAL, FOOTER_SIZE, Record};
use crate::path::{self, Escaped, escaped};

/// Each file starts at a multiple of this, as in an export.
const ALIGNMENT: u64 = 16;

/// Writes the items, and a removal for each file at or below a path in `deletions`.
pub fn write(job: &Job, mut items: Vec<Item>, deletions: &[Vec<u8>]) -> Result<Done> {
    let dialect = job.dialect()?;
    let size = select::measure(&mut items)?;
    job.progress.set_length(size);
    let mut records = Vec::new();
    for item in &items {
        let is_text = str::from_utf8(&item.path).is_ok();
        ensure!(
            is_text,
            refused,
            "'{}' is not UTF-8, which a pack's paths must be; rename it",
            Escaped(&item.path)
        );
        records.push(Record {
            path: item.path.clone(),
            position: 0,
            size: item.size,
            md5: [0; 16],
            flags: 0,
        });
    }
    for path in removed_files(job, &items, deletions) {
        records.push(Record { path, position: 0, size: 0, md5: [0; 16], flags: FILE_REMOVAL });
    }

    let (program, least_size) = program(job).unzip();
    let start = program.as_ref().map_or(0, Payload::size);
    let mut end = start + dialect.head_size(records.iter().map(|record| &record.path[..]));
    for record in &mut records {
        record.position = end.next_multiple_of(ALIGNMENT);
        end = record.position + record.size;
    }
    let stage = Stage::new(job)?;
    let draft = stage.start(0, job.output.into())?;
    draft.set_len(end)?;
    if let (Some(program), Some(least_size)) = (program, least_size) {
        // Windows refuses a program that is shorter than its sections say.
        end = end.max(least_size - FOOTER_SIZE.min(least_size));
        copy(&program, &draft, 0)?;
        draft.write_at(end, &layout::footer(end - start))?;
        draft.make_executable();
    }
    items.par_iter().zip(&mut records).try_for_each(|(item, record)| {
        let copied = item.open().and_then(|payload| copy(&payload, &draft, record.position));
        record.md5 = copied.map_err(|error| item.name_in(error))?;
        item.close();
        job.progress.inc(item.size);
        Result::<()>::Ok(())
    })?;
    draft.write_at(start, &dialect.head(start, &records))?;

    let staged = draft.finish()?;
    select::ensure_unchanged(&items)?;
    Ok(Done { up_to_date: !staged.publish_if_changed(job)?, size, ..Done::default() })
}

/// The program that is to come before the pack, and the size of the file that it is from. An output
/// gets one if the source has one, unless it is named as a pack or is a patch.
fn program(job: &Job) -> Option<(Payload, u64)> {
    let (layer, pack) = job.source_pack().filter(|_| job.base.is_none())?;
    let program = pack.program()?;
    if path::has_extension(path::bytes(job.output), "pck") {
        log::info!(
            "note: {} loads the pack inside it and no other; with --format pck, an OUTPUT that is \
             not named .pck becomes a copy of the program with the new pack",
            escaped(layer.path())
        );
        return None;
    }
    Some((program, pack.disk_files()[0].size()))
}

/// A pack can remove only files, so a deleted folder stands for all that the base has in it.
fn removed_files(job: &Job, items: &[Item], deletions: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let mut removed = Vec::new();
    for deleted in deletions {
        match job.base.and_then(|base| base.find(deleted)) {
            Some((listed, node)) => match node.folder() {
                Some(folder) => {
                    removed.extend(folder.files(&listed).into_iter().map(|(path, _)| path));
                }
                None => removed.push(listed),
            },
            None => removed.push(deleted.clone()),
        }
        for suffix in [IMPORT, REMAP] {
            removed.extend(
                job.base
                    .and_then(|base| base.find(&[deleted, suffix].concat()))
                    .map(|(stub, _)| stub),
            );
        }
    }
    removed.retain(|path| items.binary_search_by(|item| item.path.cmp(path)).is_err());
    removed
}

/// Copies checked content to `position`, and returns its MD5.
fn copy(payload: &Payload, draft: &Draft, mut position: u64) -> Result<[u8; 16]> {
    let mut hasher = Md5::new();
    payload.stream(|piece| {
        hasher.update(&*piece);
        draft.write_at(position, piece)?;
        position += piece.len() as u64;
        Ok(())
    })?;
    Ok(hasher.finalize().into())
}
