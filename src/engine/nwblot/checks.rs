//! Checks what NWBLot's loader relies on, beyond what opening a volume checks.

use std::path::Path;
use std::sync::Arc;

use crate::disk::disk_file::DiskFile;
use crate::disk::text::read_text;
use crate::disk::{self, Disk, VisitedPaths};
use crate::engine::traits::Findings;
use crate::error::{Error, Result};
use crate::format::{Fault, Reader};
use crate::layer::{ArchiveLayer, File};
use crate::path;
use crate::tree::Stack;
use crate::volume::segments::SegmentFolder;
use crate::volume::{Volume, artifact, as_volume, shaders};

/// Checks a stack of one volume, or of one build folder.
pub fn check(stack: &Stack, findings: &mut Findings) {
    let Some(layer) = stack.layers()[0].archive() else { return check_list(stack, findings) };
    if let Some(volume) = as_volume(&*layer.archive().reader) {
        findings.notes.extend(note_on_other_volumes(layer, volume));
        check_overlaps(volume, findings);
        check_shaders(volume, findings);
    }
}

/// Checks the file at `real` if it is a build artifact by its name, or with `by_content` by its first bytes.
pub fn check_file(real: &Path, by_content: bool) -> Option<Result<()>> {
    let is_named_so = ["nwba", "nwbobj"]
        .iter()
        .any(|extension| path::has_extension(path::bytes(real), extension));
    let has_magic = || {
        disk::open(real).and_then(|file| file.head(4)).is_ok_and(|head| artifact::has_magic(&head))
    };
    (is_named_so || (by_content && has_magic())).then(|| disk::open(real).and_then(check_artifact))
}

fn check_artifact(source: DiskFile) -> Result<()> {
    let artifact = artifact::read(&source)?;
    let source = Arc::new(source);
    let mut spans = artifact.entries.iter().map(|entry| entry.payload).chain(artifact.body);
    spans.try_for_each(|span| span.payload(source.clone()).verify())
}

/// Returns a note if the volume's folder also has segments of other volumes.
fn note_on_other_volumes(layer: &ArchiveLayer, volume: &Volume) -> Option<String> {
    let listing =
        SegmentFolder::read(&Disk::default(), volume.location()?.0, &mut VisitedPaths::new())
            .ok()?;
    let others = listing.segment_count().saturating_sub(volume.disk_files().len());
    let name = layer.own_name().unwrap_or("one volume");
    (others != 0).then(|| {
        format!(
            "only {name} was checked for this report; its folder has {others} other segment files"
        )
    })
}

fn check_overlaps(volume: &Volume, findings: &mut Findings) {
    findings
        .notes
        .push("volumes have no checksums, so damage inside a payload cannot be seen".into());
    let mut spans: Vec<_> =
        (0..volume.len()).map(|entry| volume.span(entry)).filter(|span| span.1 != 0).collect();
    spans.sort_unstable();
    if spans.windows(2).any(|pair| pair[0].0 + pair[0].1 > pair[1].0) {
        findings
            .notes
            .push("entries share bytes; the engine loads that, but cannot compact it".into());
    }
}

fn check_shaders(volume: &Volume, findings: &mut Findings) {
    let mut problems = Vec::new();
    let shaders = shaders::read(volume).map_err(|error| problems.push(error)).unwrap_or_default();
    if !shaders.is_sorted_by(|a, b| a.order() < b.order()) {
        problems.push(Error::corrupt("its records are out of order, or repeat"));
    }
    for shader in &shaders {
        let hash = shader.record.entry;
        if !shader.follows_the_formula() {
            problems.push(Error::corrupt(format!(
                "the hash {hash} is not that of its shader, variant and stage"
            )));
        }
        let Some(entry) = volume.find(&hash) else {
            problems.push(Error::corrupt(format!(
                "it lists the shader {hash}, which the volume lacks"
            )));
            continue;
        };
        match volume.open(entry).and_then(|payload| payload.read()) {
            Ok(payload) if shader.contradicts(&payload) => {
                let cause = "its SPIR-V differs from the checksum in the shader index";
                findings.faults.push(Fault { entry: Some(entry), cause });
            }
            Ok(_) => {}
            Err(error) => findings.failures.push((None, error)),
        }
    }
    findings
        .failures
        .extend(problems.into_iter().map(|error| (Some(shaders::INDEX_PATH.into()), error)));
}

/// A build folder's list must lead to its artifacts, which may lie outside the folder.
fn check_list(stack: &Stack, findings: &mut Findings) {
    let name = artifact::LIST_NAME.as_bytes();
    let Some(File::Loose(list)) = stack.find_file(name) else { return };
    let disk = Disk::default();
    let lines = read_text(&disk, &list.real).and_then(|text| artifact::parse_list(&text));
    for line in lines
        .map_err(|error| findings.failures.push((Some(name.into()), error)))
        .unwrap_or_default()
    {
        if stack.find_file(line.as_bytes()).is_some() {
            continue;
        }
        let opened = disk.open(&stack.layers()[0].path().join(&line), &mut VisitedPaths::new());
        if let Err(error) = opened.and_then(check_artifact) {
            let error =
                if error.is_absence() { Error::corrupt("listed, but missing") } else { error };
            findings.failures.push((Some(line.into()), error));
        }
    }
}
