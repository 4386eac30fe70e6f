//! `<output>.manifest.json`: what an archive was packed from, so that an unchanged tree need not be
//! read. One that is foreign, broken, or about another state of the output counts as absent.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::cook::own_names;
use crate::cook::request::{Job, Request, Target};
use crate::cook::select::Item;
use crate::cook::stage::{self, Stage};
use crate::disk::stamp::Stamp;
use crate::disk::text::read_text;
use crate::disk::{self, Disk};
use crate::error::{At, Result};
use crate::layer::File;
use crate::path;

const VERSION: u32 = 1;

/// The kernel's clock for file times may advance in steps this long.
const CLOCK_TICK: Duration = Duration::from_millis(12);
/// In place of the ctime of a file whose stamp proves nothing, so that the next run reads it.
const UNPROVEN: i64 = -1;

/// What one output was packed from, as it is stored in JSON.
#[derive(Serialize, Deserialize)]
pub struct Manifest<Files = Vec<Record>> {
    arcfs_manifest: u32,
    pub options: Settings,
    pub output: StoredStamp,
    /// The output may be the only copy of its files.
    pub pruned: bool,
    /// A hash of the source's real path. Older manifests lack it.
    #[serde(default)]
    source: String,
    pub files: Files,
}

/// Records that are made one by one as they are written, since all of them would take much memory.
struct Streamed<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Streamed<I> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// Writes and publishes the manifest of the output as it is now.
pub fn save(
    job: &Job,
    stage: &Stage,
    pruned: bool,
    records: impl Iterator<Item: Serialize> + Clone,
) -> Result<()> {
    let options = Settings::of(job.request);
    let output = StoredStamp::of_path(job.output)?;
    let manifest = Manifest {
        arcfs_manifest: VERSION,
        options,
        output,
        pruned,
        source: source_hash(job),
        files: Streamed(records),
    };
    let draft = stage.start(1, own_names::manifest(job.output))?;
    draft.fill(|out| Ok(serde_json::to_writer(out, &manifest)?))?;
    draft.finish()?.publish()?;
    stage::sync_folder(job.folder)
}

/// Identifies the lowest layer of a pack's source, without giving its path away.
fn source_hash(job: &Job) -> String {
    let source = job.stack.layers()[0].path();
    let real = disk::real_path(source).unwrap_or_else(|_| source.into());
    hex(xxh3_128(&path::join(path::bytes(&real), job.stack.subdir())))
}

/// The options that decide an output's bytes.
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
    ctime: i64,
    inode: u64,
}

/// One packed file.
#[derive(Serialize, Deserialize)]
pub struct Record {
    /// The path; for a pak, whose purpose is to hide names, a hash of it.
    pub id: String,
    pub source: StoredStamp,
    /// The size of the content as it was packed.
    pub size: u64,
    pub hash: String,
}

impl Manifest {
    /// The manifest of `output`, if that has the recorded size and time. See [`Self::describes`].
    pub fn read(output: &Path) -> Option<Self> {
        let path = own_names::manifest(output);
        let mut manifest: Self =
            serde_json::from_str(&read_text(&Disk::default(), &path).ok()?).ok()?;
        // Earlier releases trusted a coarse stamp, however close it was to the pack's own time.
        let written = path.metadata().ok()?.modified().ok()?;
        for record in manifest.files.iter_mut().filter(|record| !record.source.step().is_zero()) {
            record.source = record.source.as_of(written);
        }
        let now = StoredStamp::of_path(output).ok()?;
        let is_alike = (manifest.output.size, manifest.output.mtime) == (now.size, now.mtime);
        (manifest.arcfs_manifest == VERSION && is_alike).then_some(manifest)
    }

    /// Whether the manifest of `output` records a prune, whatever state of the output it is about.
    pub fn records_a_prune(output: &Path) -> bool {
        #[derive(Deserialize)]
        struct Pruned {
            pruned: bool,
        }
        let text = read_text(&Disk::default(), &own_names::manifest(output));
        text.is_ok_and(|text| {
            serde_json::from_str(&text).is_ok_and(|manifest: Pruned| manifest.pruned)
        })
    }

    pub fn has_source_of(&self, job: &Job) -> bool {
        self.source == source_hash(job)
    }

    /// Whether the output is still the one on record. Some disks, such as exFAT, give a file a new
    /// inode number now and then, and only the content can tell that from another file.
    pub fn describes(&self, job: &Job) -> bool {
        let Ok(now) = StoredStamp::of_path(job.output) else { return false };
        now == self.output
            || (now.inode != self.output.inode && self.has_content_of(job) == Some(true))
    }

    fn has_content_of(&self, job: &Job) -> Option<bool> {
        let format = job.request.target.single_file()?;
        let options = job.stack.context().open_options();
        let archive = (format.open)(disk::open(job.output).ok()?, &options).ok()?;
        let hashes: HashMap<_, _> =
            self.files.iter().map(|record| (&record.id, &record.hash)).collect();
        let is_recorded = |entry| {
            let hash = hex(archive.open(entry).ok()?.content_hash().ok()?);
            Some(**hashes.get(&id(job.request.target, archive.path(entry)?))? == hash)
        };
        let mut entries = 0..archive.len();
        Some(entries.len() == hashes.len() && entries.all(|entry| is_recorded(entry) == Some(true)))
    }
}

impl Settings {
    pub fn of(request: &Request) -> Self {
        let Request { source, choice, .. } = request;
        let rest = (
            source.reading.pepper.0,
            source.reading.pepper.1,
            &source.subdir,
            &source.exclude,
            &choice.include,
        );
        Self {
            format: request.target.single_file().map_or("", |format| format.name).into(),
            all: choice.all,
            raw: source.reading.raw,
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

    pub fn of_path(path: &Path) -> Result<Self> {
        Ok(Self::of(&Stamp::of_path(path, &path.metadata().at(path)?)))
    }

    /// The step in which this file's disk seems to keep times: FAT's is 2 s, and exFAT's 10 ms.
    fn step(&self) -> Duration {
        let steps = [(1_000_000_000, 2000), (10_000_000, 10)];
        let found = steps.into_iter().find(|(unit, _)| self.last_change() % unit == 0);
        Duration::from_millis(found.map_or(0, |(_, step)| step))
    }

    /// The mtime stands in where the system has no ctime.
    fn last_change(&self) -> i64 {
        if self.ctime == 0 { self.mtime } else { self.ctime }
    }

    /// The moment from which an edit is sure to give the file another stamp.
    fn settles(&self) -> SystemTime {
        UNIX_EPOCH
            + Duration::from_nanos(self.last_change().max(0) as u64)
            + self.step()
            + CLOCK_TICK
    }

    /// What to record for content that is read from the moment `read` on.
    pub fn as_of(self, read: SystemTime) -> Self {
        if self.settles() <= read { self } else { Self { ctime: UNPROVEN, ..self } }
    }

    /// Whether this is the very file that `other` saw, though perhaps too early to be sure of its bytes.
    pub fn is_same_file(&self, other: &Self) -> bool {
        Self { ctime: other.ctime, ..*self } == *other
    }

    /// A packed file has the stamp of whichever of its archive's files changed last.
    pub fn of_item(item: &Item) -> Option<Self> {
        match item.file()? {
            // It has no stamp, but is in memory, so its hash can stand in for one.
            file @ File::Derived(_) => {
                let inode = file.open().ok()?.content_hash().ok()? as u64;
                return Some(Self { size: file.rough_size(), mtime: 0, ctime: 1, inode });
            }
            File::Loose(file) => Some(&file.stamp),
            File::Packed(archive, _) => archive
                .disk_files()
                .iter()
                .map(|source| source.stamp())
                .max_by_key(|stamp| stamp.changed),
        }
        .map(Self::of)
    }
}

/// Waits out the clock's tick, if that lets the newest stamp prove something, and returns the time.
/// Content that is read from then on belongs with [`StoredStamp::as_of`] that time.
pub fn wait_for_stamps(stamps: &[StoredStamp]) -> SystemTime {
    let now = SystemTime::now();
    let waits = stamps.iter().filter_map(|stamp| stamp.settles().duration_since(now).ok());
    std::thread::sleep(waits.filter(|wait| *wait <= 2 * CLOCK_TICK).max().unwrap_or_default());
    SystemTime::now()
}

pub fn id(target: Target, path: &[u8]) -> String {
    if target == Target::Pak { format!("{:016x}", xxh3_64(path)) } else { path::text(path) }
}

pub fn hex(hash: u128) -> String {
    format!("{hash:032x}")
}
