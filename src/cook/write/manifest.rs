//! `<output>.manifest.json`: what an archive was packed from, so that an unchanged tree need not be
//! read. One that is foreign, broken, or about another state of the output counts as absent.

use std::path::Path;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::cook::own_names;
use crate::cook::request::{Request, Target};
use crate::cook::select::Item;
use crate::disk::Disk;
use crate::layer::{File, read_text};
use crate::path;
use crate::source::Stamp;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    arcfs_manifest: u32,
    pub options: Settings,
    pub output: StoredStamp,
    /// The output may be the only copy of its files.
    pub pruned: bool,
    pub files: Vec<Record>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Settings {
    format: String,
    all: bool,
    raw: bool,
    /// Of the peppers, patterns and folder, whose text would give a pak's secrets away.
    digest: String,
}

/// A `Stamp`, with times in nanoseconds since 1970.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct StoredStamp {
    size: u64,
    mtime: i64,
    pub ctime: i64,
    inode: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    /// The path; for a pak, whose purpose is to hide names, a hash of it.
    pub id: String,
    pub source: StoredStamp,
    /// Of the content as it was packed.
    pub size: u64,
    pub hash: String,
}

impl Manifest {
    pub fn new(request: &Request, output: StoredStamp, pruned: bool, files: Vec<Record>) -> Self {
        Self { arcfs_manifest: VERSION, options: Settings::of(request), output, pruned, files }
    }

    /// The manifest of `output` as that is now.
    pub fn read(output: &Path) -> Option<Self> {
        let manifest: Self =
            serde_json::from_str(&read_text(&Disk::default(), &own_names::manifest(output)).ok()?)
                .ok()?;
        let now = StoredStamp::of(&Stamp::of(&output.metadata().ok()?));
        (manifest.arcfs_manifest == VERSION && manifest.output == now).then_some(manifest)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("it holds only strings and numbers")
    }
}

impl Settings {
    pub fn of(request: &Request) -> Self {
        let Request { source, include, .. } = request;
        let rest = (source.pepper.0, source.pepper.1, &source.subdir, &source.exclude, include);
        Self {
            format: request.target.single_file().map_or("", |format| format.name).into(),
            all: request.all,
            raw: source.raw,
            digest: hex(xxh3_128(serde_json::json!(rest).to_string().as_bytes())),
        }
    }
}

impl StoredStamp {
    pub fn of(stamp: &Stamp) -> Self {
        let mtime = match stamp.modified.duration_since(UNIX_EPOCH) {
            Ok(after) => after.as_nanos() as i64,
            Err(before) => (before.duration().as_nanos() as i64).wrapping_neg(),
        };
        Self { size: stamp.size, mtime, ctime: stamp.changed, inode: stamp.inode }
    }

    /// A packed file has the mark of whichever of its archive's files changed last.
    pub fn of_item(item: &Item) -> Option<Self> {
        match item.file()? {
            File::Loose(file) => Some(&file.stamp),
            File::Packed(archive, _) => {
                archive.sources().iter().map(|it| it.stamp()).max_by_key(|it| it.changed)
            }
        }
        .map(Self::of)
    }
}

pub fn id(target: Target, path: &[u8]) -> String {
    if target == Target::Pak { format!("{:016x}", xxh3_64(path)) } else { path::text(path) }
}

pub fn hex(hash: u128) -> String {
    format!("{hash:032x}")
}
