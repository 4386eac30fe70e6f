//! Describes a source for `arcfs info`: its format, and where its bytes go by type, by folder and
//! in duplicates.

use foldhash::HashMap;
use rayon::prelude::*;
use serde::Serialize;

use crate::disk::disk_file::DiskFile;
use crate::engine::{SourceNames, reporting};
use crate::error::Result;
use crate::glob::Selection;
use crate::layer::{Archive, File};
use crate::limits::total;
use crate::path::{self, escaped};
use crate::tree::Stack;

pub const HOW_TO_NAME: &str =
    "for more, give --names a list of paths, a .namesym file or the asset source folder";

const LARGEST: usize = 10;

/// The report of `info`.
#[derive(Serialize)]
pub struct Info {
    /// The path of the source, which for a stack of several layers is the base layer's. The format
    /// and the index are also those of the base.
    pub path: String,
    /// The layers from the bottom up, if there are several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub layers: Vec<String>,
    pub format: &'static str,
    pub version: Option<u32>,
    pub entries: usize,
    /// How many entries have known paths. That is all of them, unless the archive stores only
    /// hashes of its paths.
    pub named: usize,
    /// The total size of the files' content.
    pub size: u64,
    /// The size of the source on disk.
    pub stored_size: u64,
    pub index_size: u64,
    /// Bytes that belong to no entry and not to the index.
    pub dead_space: u64,
    pub segments: Option<usize>,
    pub segment_size: Option<u64>,
    pub volume: Option<String>,
    pub by_type: Vec<Share>,
    pub by_folder: Vec<Share>,
    /// The bytes that would be saved by keeping only one file of each group of duplicates.
    pub duplicate_size: u64,
    pub duplicates: Vec<Duplicates>,
    pub largest: Vec<Largest>,
    /// The files, in order of path.
    #[serde(skip)]
    pub files: Vec<SizedFile>,
}

/// One of the largest files.
#[derive(Serialize)]
pub struct Largest {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    pub size: u64,
}

/// The files of one type, or in one folder.
#[derive(Serialize)]
pub struct Share {
    pub name: String,
    pub files: u64,
    pub size: u64,
}

/// Files with the same content.
#[derive(Serialize)]
pub struct Duplicates {
    /// The size of each of the copies.
    pub size: u64,
    pub paths: Vec<String>,
}

impl Duplicates {
    pub fn waste(&self) -> u64 {
        self.size.saturating_mul(self.paths.len() as u64 - 1)
    }
}

/// A file, with the facts by which `info` and `diff` group it.
#[derive(Clone)]
pub struct SizedFile {
    pub path: Vec<u8>,
    pub file: File,
    pub size: u64,
    pub kind: String,
    /// If an engine's export has made this file from a source asset, this is the source's path.
    pub converted_from: Option<String>,
    /// An engine may store one asset in several files. If this entry stands for such an asset,
    /// these are its files. Otherwise the list is empty.
    pub stored_files: Vec<SizedFile>,
}

impl SizedFile {
    /// The stored file that has the asset's content, or this file itself if it is no such asset.
    pub fn main_file(&self) -> &Self {
        self.stored_files.first().unwrap_or(self)
    }
}

/// Describes a source. The counts and sizes of files cover only those that the `selection` includes, while
/// the figures about an archive's storage are always those of the whole archive.
pub fn describe(stack: &Stack, selection: &Selection) -> Result<Info> {
    let kind_of = reporting::file_types(stack);
    let names = SourceNames::of(stack);
    let sized = |(path, file): (Vec<u8>, File)| {
        Ok(SizedFile {
            size: file.size()?,
            kind: kind_of(&path, &file)?,
            converted_from: names.get(&path),
            stored_files: Vec::new(),
            path,
            file,
        })
    };
    // A preview is computed on demand, and takes no room in the source.
    let stored = stack
        .root()
        .files(b"")
        .into_par_iter()
        .filter(|(path, file)| !file.is_preview() && names.is_selected(selection, path));
    let files: Vec<SizedFile> = stored.map(sized).collect::<Result<_>>()?;
    let layer = stack.base();
    let archive = layer.archive().map(|layer| &**layer.archive());
    let segment_size = archive.and_then(|archive| archive.segment_size());
    let stored_size = match archive {
        Some(archive) => total(archive.disk_files().iter().map(DiskFile::size)),
        None => total(files.iter().map(|sized| sized.file.rough_size())),
    };
    // An engine's archive that is described by itself reports the number of entries in its index,
    // as the engine's own tools do. That can differ from the number of files in the tree, since
    // `--exclude` and arcfs's derived files change only the tree.
    let is_whole = |archive: &&Archive| {
        stack.sole_archive().is_some()
            && selection.is_everything()
            && !archive.format().is_general_purpose
    };
    let is_shown = |archive: &Archive, entry| {
        archive.path(entry) != Some(path::PATCH_RECORD) && !archive.is_whiteout(entry)
    };
    let entries = archive.filter(is_whole).map_or(files.len(), |archive| {
        (0..archive.len()).filter(|&entry| is_shown(archive, entry)).count()
    });
    let mut unnamed = 0;
    if let Some((entry_names, archive)) = stack.entry_names(layer).zip(archive) {
        let is_unnamed = |sized: &&SizedFile| {
            let entry = sized.file.entry().filter(|_| sized.file.layer() == archive.layer);
            entry.is_some_and(|entry| {
                entry_names.name(entry).or(entry_names.shown_path(entry)).is_none()
            })
        };
        unnamed = if selection.is_everything() {
            archive.len() - entry_names.count()
        } else {
            files.iter().filter(is_unnamed).count()
        };
    }
    let duplicates = find_duplicates(&files);

    let folder_of = |sized: &SizedFile| {
        let end = sized.path.iter().position(|&byte| byte == b'/');
        end.map_or(".".into(), |end| path::text(&sized.path[..end]))
    };
    let mut by_size: Vec<_> = files.iter().collect();
    by_size.sort_by_key(|sized| std::cmp::Reverse(sized.size));
    let largest = by_size.iter().take(LARGEST);
    Ok(Info {
        path: path::text(path::bytes(layer.path())),
        format: layer.kind(),
        version: archive.map(|archive| archive.version()),
        entries,
        named: entries.saturating_sub(unnamed),
        layers: stack
            .layers()
            .iter()
            .filter(|_| stack.layers().len() > 1)
            .map(|layer| path::text(path::bytes(layer.path())))
            .collect(),
        size: total(files.iter().map(|sized| sized.size)),
        stored_size,
        index_size: archive.map_or(0, |archive| archive.index_size()),
        dead_space: archive
            .filter(|archive| !archive.format().is_general_purpose)
            .map_or(0, |archive| dead_space(archive, stored_size)),
        segments: segment_size.and(archive).map(|archive| archive.disk_files().len()),
        segment_size,
        volume: layer.archive().and_then(|layer| layer.own_name()).map(Into::into),
        by_type: shares(&files, |sized| sized.kind.clone()),
        by_folder: shares(&files, folder_of),
        largest: largest
            .map(|sized| Largest {
                path: path::text(&sized.path),
                source: sized.converted_from.clone(),
                size: sized.size,
            })
            .collect(),
        duplicate_size: total(duplicates.iter().map(Duplicates::waste)),
        duplicates,
        files,
    })
}

/// Sums the files by the name that `name_of` gives each. The largest group comes first.
fn shares(files: &[SizedFile], name_of: impl Fn(&SizedFile) -> String) -> Vec<Share> {
    let mut sums: HashMap<String, (u64, u64)> = HashMap::default();
    for file in files {
        let (count, size) = sums.entry(name_of(file)).or_default();
        *count += 1;
        *size = size.saturating_add(file.size);
    }
    let mut shares: Vec<_> =
        sums.into_iter().map(|(name, (files, size))| Share { name, files, size }).collect();
    shares.sort_by(|a, b| b.size.cmp(&a.size).then_with(|| a.name.cmp(&b.name)));
    shares
}

fn dead_space(archive: &Archive, stored_size: u64) -> u64 {
    let mut spans: Vec<_> = (0..archive.len()).map(|entry| archive.span(entry)).collect();
    spans.sort_unstable();
    // Entries may overlap, and a damaged one may reach past the end.
    let mut used = archive.index_size();
    let mut reached = 0;
    for (start, size) in spans {
        let end = start.saturating_add(size).min(stored_size);
        used += end.saturating_sub(start.max(reached));
        reached = reached.max(end);
    }
    stored_size.saturating_sub(used)
}

/// Finds the groups of files that have the same content.
///
/// A file is read only if another has the same size and the same stored checksum. A damaged file is
/// left out, since reporting damage is the job of `verify`.
pub fn find_duplicates<'a>(files: impl IntoIterator<Item = &'a SizedFile>) -> Vec<Duplicates> {
    let all = vec![files.into_iter().filter(|sized| sized.size != 0).collect()];
    let by_size = subdivide(all, |sized| Some(sized.size.into()));
    // Stored checksums can tell files apart only if all of them come from one archive, and so are of one kind.
    let (with_checksums, mut by_checksum): (Vec<_>, Vec<_>) =
        by_size.into_iter().partition(|group| {
            let layer = group[0].file.layer();
            group
                .iter()
                .all(|sized| sized.file.layer() == layer && stored_checksum(sized).is_some())
        });
    by_checksum.extend(subdivide(with_checksums, stored_checksum));
    let by_content = subdivide(by_checksum, |sized| sized.file.open().ok()?.content_hash().ok());

    let describe = |group: Vec<&SizedFile>| Duplicates {
        size: group[0].size,
        paths: group.iter().map(|sized| path::text(&sized.path)).collect(),
    };
    let mut duplicates: Vec<_> = by_content.into_iter().map(describe).collect();
    duplicates.sort_by(|a, b| b.waste().cmp(&a.waste()).then_with(|| a.paths.cmp(&b.paths)));
    duplicates
}

fn stored_checksum(sized: &SizedFile) -> Option<u128> {
    let File::Packed(archive, entry) = &sized.file else { return None };
    archive.content_hash(*entry as usize)
}

/// Splits each group by a key, and keeps only the subgroups that have more than one file.
fn subdivide(
    groups: Vec<Vec<&SizedFile>>,
    key: impl Fn(&SizedFile) -> Option<u128> + Sync,
) -> Vec<Vec<&SizedFile>> {
    let parts = groups.into_par_iter().flat_map_iter(|group| {
        let mut parts: HashMap<u128, Vec<&SizedFile>> = HashMap::default();
        for (key, file) in group.into_iter().filter_map(|file| Some((key(file)?, file))) {
            parts.entry(key).or_default().push(file);
        }
        parts.into_values().filter(|part| part.len() > 1)
    });
    parts.collect()
}

/// Logs how many entries have known paths, for each archive that stores only hashes of its paths.
pub fn log_naming(stack: &Stack) {
    for layer in stack.layers() {
        if let (Some(naming), Some(archive)) = (stack.entry_names(layer), layer.archive()) {
            let named = naming.count();
            let entries = archive.archive().len();
            let advice = if named < entries { format!("; {HOW_TO_NAME}") } else { String::new() };
            log::info!("{}: {named} of {entries} named{advice}", escaped(layer.path()));
        }
    }
}

/// Formats a path for a report. If an engine has made the file from a source asset, the result is
/// `SOURCE (PATH)`.
pub fn with_source(path: &str, source: Option<&String>) -> String {
    source.map_or_else(|| path.into(), |source| format!("{source} ({path})"))
}
