//! What a source is, and where its bytes go.

use foldhash::HashMap;
use rayon::prelude::*;
use serde::Serialize;

use crate::disk::source::Source;
use crate::engine::SourceNames;
use crate::engine::polyphase::registry::AssetTypes;
use crate::error::Result;
use crate::layer::{Archive, File};
use crate::limits::total;
use crate::path::{self, escaped};
use crate::tree::Stack;
use crate::volume::{as_volume, kind};

pub const HOW_TO_NAME: &str =
    "for more, give --names a list of paths, a .namesym file or the asset source folder";

const LARGEST: usize = 10;

/// The report of `info`.
#[derive(Serialize)]
pub struct Info {
    /// Of several layers, this and all that is about storage are of the base.
    pub path: String,
    /// The layers from the bottom up, if there are several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub layers: Vec<String>,
    pub format: &'static str,
    pub version: Option<u32>,
    pub entries: usize,
    /// Fewer than `entries` only in a volume.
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
    /// What keeping one file of each group would save.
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

/// A file, with what `info` and `diff` group it by.
pub struct SizedFile {
    pub path: Vec<u8>,
    pub file: File,
    pub size: u64,
    pub kind: String,
    /// The path of the file that an engine has converted to this one.
    pub source: Option<String>,
}

/// Names a file's type: by its content in a volume, and for an asset with previews. Else it is the extension.
pub fn kinds(stack: &Stack) -> impl Fn(&[u8], &File) -> Result<String> + Sync {
    let is_volume = stack.naming(stack.base()).is_some();
    let types = stack.imports().then(|| AssetTypes::new(stack));
    move |path, file| {
        if is_volume {
            return Ok(kind::of(&file.open()?.head(kind::TAG_SIZE)?).into());
        }
        let extension = || {
            path::extension(path::without_self(path))
                .map(|extension| path::text(extension).to_lowercase())
        };
        let known = types.as_ref().and_then(|types| types.of(path, file)).or_else(extension);
        Ok(known.unwrap_or("(none)".into()))
    }
}

pub fn describe(stack: &Stack) -> Result<Info> {
    let kind_of = kinds(stack);
    let names = SourceNames::of(stack);
    let sized = |(path, file): (Vec<u8>, File)| {
        Ok(SizedFile {
            size: file.size()?,
            kind: kind_of(&path, &file)?,
            source: names.get(&path),
            path,
            file,
        })
    };
    // A preview takes no room.
    let stored = stack.root().files(b"").into_par_iter().filter(|(_, file)| !file.is_preview());
    let files: Vec<SizedFile> = stored.map(sized).collect::<Result<_>>()?;
    let layer = stack.base();
    let archive = layer.archive().map(|layer| &**layer.archive());
    let volume = archive.and_then(|archive| as_volume(&*archive.reader));
    let stored_size = match archive {
        Some(archive) => total(archive.sources().iter().map(Source::size)),
        None => total(files.iter().map(|sized| sized.file.rough_size())),
    };
    let is_whole =
        |archive: &&Archive| stack.sole_archive().is_some() && !archive.format().is_general;
    let is_shown = |archive: &Archive, entry| {
        archive.path(entry) != Some(path::PATCH_RECORD) && !archive.is_whiteout(entry)
    };
    let entries = archive.filter(is_whole).map_or(files.len(), |archive| {
        (0..archive.len()).filter(|&entry| is_shown(archive, entry)).count()
    });
    let unnamed = stack
        .naming(layer)
        .zip(archive)
        .map_or(0, |(naming, archive)| archive.len() - naming.count());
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
            .filter(|archive| !archive.format().is_general)
            .map_or(0, |archive| dead_space(archive, stored_size)),
        segments: volume.and(archive).map(|volume| volume.sources().len()),
        segment_size: volume.map(|volume| volume.segment_size()),
        volume: layer.archive().and_then(|layer| layer.own_name()).map(Into::into),
        by_type: shares(&files, |sized| sized.kind.clone()),
        by_folder: shares(&files, folder_of),
        largest: largest
            .map(|sized| Largest {
                path: path::text(&sized.path),
                source: sized.source.clone(),
                size: sized.size,
            })
            .collect(),
        duplicate_size: total(duplicates.iter().map(Duplicates::waste)),
        duplicates,
        files,
    })
}

/// Largest first.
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
        let end = (start + size).min(stored_size);
        used += end.saturating_sub(start.max(reached));
        reached = reached.max(end);
    }
    stored_size.saturating_sub(used)
}

/// Reads only the files that share their size and stored checksum with another. A damaged file is
/// nobody's duplicate; `verify` reports it.
pub fn find_duplicates<'a>(files: impl IntoIterator<Item = &'a SizedFile>) -> Vec<Duplicates> {
    let all = vec![files.into_iter().filter(|sized| sized.size != 0).collect()];
    let by_size = subdivide(all, |sized| Some(sized.size.into()));
    let by_checksum = subdivide(by_size, |sized| match &sized.file {
        File::Packed(archive, entry) => archive.content_hash(*entry as usize).or(Some(0)),
        _ => Some(0),
    });
    let by_content = subdivide(by_checksum, |sized| sized.file.open().ok()?.content_hash().ok());

    let describe = |group: Vec<&SizedFile>| Duplicates {
        size: group[0].size,
        paths: group.iter().map(|sized| path::text(&sized.path)).collect(),
    };
    let mut duplicates: Vec<_> = by_content.into_iter().map(describe).collect();
    duplicates.sort_by(|a, b| b.waste().cmp(&a.waste()).then_with(|| a.paths.cmp(&b.paths)));
    duplicates
}

/// Splits each group by a key, and keeps the parts that have several files.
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

/// Says of each volume how many of its entries are named.
pub fn log_naming(stack: &Stack) {
    for layer in stack.layers() {
        if let (Some(naming), Some(archive)) = (stack.naming(layer), layer.archive()) {
            let named = naming.count();
            let entries = archive.archive().len();
            let advice = if named < entries { format!("; {HOW_TO_NAME}") } else { String::new() };
            log::info!("{}: {named} of {entries} named{advice}", escaped(layer.path()));
        }
    }
}

/// A path as reports show it: after the name of its source, if an engine has converted that to it.
pub fn with_source(path: &str, source: Option<&String>) -> String {
    source.map_or_else(|| path.into(), |source| format!("{source} ({path})"))
}
