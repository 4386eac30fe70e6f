//! Writes a zip. It has no times and no manifest, so that it can be shipped as it is.

use std::io::{BufWriter, Write};

use flate2::Compression;
use flate2::write::DeflateEncoder;
use rawzip::path::EntryPath;
use rawzip::{CompressionMethod, DataDescriptorOutput, ZipArchiveWriter};
use rayon::prelude::*;

use super::copy::{RUN_SIZE, runs};
use crate::containers::zip::program_before;
use crate::cook::request::{Done, Job, Target};
use crate::cook::select::{self, Item};
use crate::cook::stage::Stage;
use crate::disk::disk_file::ReadAt;
use crate::error::{At, Error, Result};
use crate::format::Payload;
use crate::layer::File;
use crate::path::{self, Escaped, WHITEOUT};
use crate::tree::Node;

/// How many runs of small files are compressed at once.
const RUNS_AT_ONCE: usize = 32;

/// Writes the items, and a whiteout for each path in `deletions`.
pub fn write(job: &Job, mut items: Vec<Item>, deletions: &[Vec<u8>]) -> Result<Done> {
    let size = select::measure(&mut items)?;
    job.progress.set_length(size);
    let stage = Stage::new(job)?;
    let draft = stage.start(0, job.output.into())?;
    if let Some(program) = fused_program(job) {
        program.stream(|piece| (&draft.file).write_all(piece).at(job.output))?;
        draft.make_executable();
    }
    let mut zip = ZipArchiveWriter::new(BufWriter::new(&draft.file));
    if job.base.is_some() {
        zip.set_comment(crate::containers::zip::PATCH_COMMENT);
    }
    for folder in empty_folders(job, deletions) {
        zip.new_dir(name(&[&folder[..], b"/"].concat())?).create().map_err(failure)?;
    }
    for (folder, hidden) in deletions.iter().map(|path| path::split(path)) {
        let whiteout = path::join(folder, &[WHITEOUT, hidden].concat());
        add(&mut zip, &whiteout, 0o644, |out| compress(&Payload::in_memory(Vec::new()), out))?;
    }
    for batch in runs(&items).chunks(RUNS_AT_ONCE) {
        let batch = &items[batch[0].start..batch[batch.len() - 1].end];
        let in_memory = |item: &Item| {
            let mut bytes = Vec::new();
            (item.size <= RUN_SIZE).then(|| Ok((compress(&item.open()?, &mut bytes)?, bytes)))
        };
        let compressed: Vec<Option<Result<_>>> = batch.par_iter().map(in_memory).collect();
        for (item, compressed) in batch.iter().zip(compressed) {
            let mode = if item.file().is_some_and(File::looks_runnable) { 0o755 } else { 0o644 };
            let content = |out: &mut dyn Write| match compressed.transpose()? {
                Some((sums, bytes)) => Ok(out.write_all(&bytes).map(|()| sums)?),
                None => compress(&item.open()?, out),
            };
            add(&mut zip, &item.path, mode, content).map_err(|error| item.name_in(error))?;
            job.progress.inc(item.size);
        }
    }
    zip.finish().map_err(failure)?.flush()?;

    let staged = draft.finish()?;
    select::ensure_unchanged(&items)?;
    Ok(Done { up_to_date: !staged.publish_if_changed(job)?, size, ..Done::default() })
}

/// The program that comes before the source's zip, as in a fused LÖVE game. The output keeps it, unless
/// that is named as an archive or is a patch.
fn fused_program(job: &Job) -> Option<Payload> {
    let archive = job.stack.base().archive().filter(|_| job.base.is_none())?.archive();
    let is_the_source =
        archive.disk_files()[0].path().canonicalize().is_ok_and(|source| source == job.output);
    let is_named_as_archive = Target::of_output(job.output).is_ok();
    program_before(&*archive.reader).filter(|_| is_the_source || !is_named_as_archive)
}

/// The empty folders that the base lacks, or would lose to one of the `deletions`.
fn empty_folders(job: &Job, deletions: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let case = job.stack.rules().case;
    let is_deleted = |folder: &[u8]| {
        let inside = path::join(folder, b"");
        deletions.iter().any(|deleted| path::strip_folder(case, &inside, deleted).is_some())
    };
    let mut found = Vec::new();
    job.stack.root().walk(b"", &mut |path, node| {
        if matches!(node, Node::Folder(folder) if folder.len() == 0)
            && crate::containers::zip::FORMAT.packs(path)
            && job.base.is_none_or(|base| base.find(path).is_none() || is_deleted(path))
        {
            found.push(path.to_vec());
        }
    });
    found
}

fn failure(error: rawzip::Error) -> Error {
    match error.into_kind() {
        rawzip::ErrorKind::IO(error) => error.into(),
        other => Error::refused(format!("{other:?}")),
    }
}

fn name(path: &[u8]) -> Result<EntryPath<'static>> {
    match String::from_utf8(path.into()) {
        // The library would take all before a colon for a drive, and drop it.
        Ok(text) if text.contains(':') => Ok(EntryPath::verbatim(text.into_bytes())),
        Ok(text) => Ok(EntryPath::conformant(text)),
        Err(_) => Err(Error::refused(format!(
            "'{}' is not UTF-8, which a zip's paths must be; rename it",
            Escaped(path)
        ))),
    }
}

fn add(
    zip: &mut ZipArchiveWriter<impl Write>,
    path: &[u8],
    mode: u32,
    content: impl FnOnce(&mut dyn Write) -> Result<DataDescriptorOutput>,
) -> Result<()> {
    let file = zip.new_file(name(path)?).compression_method(CompressionMethod::DEFLATE);
    let mut entry = file.unix_permissions(mode).start().map_err(failure)?.0;
    let sums = content(&mut entry)?;
    entry.finish(sums).map(drop).map_err(failure)
}

fn compress(payload: &Payload, out: &mut dyn Write) -> Result<DataDescriptorOutput> {
    let mut encoder = DeflateEncoder::new(out, Compression::default());
    let mut crc = crc32fast::Hasher::new();
    payload.stream(|piece| {
        crc.update(piece);
        Ok(encoder.write_all(piece)?)
    })?;
    encoder.finish()?;
    Ok(DataDescriptorOutput::new(crc.finalize(), payload.size()))
}
