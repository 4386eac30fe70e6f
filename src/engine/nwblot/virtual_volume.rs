//! The volume that an NWBLot game gets in place of its own: its entries, and those of the mods.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::build_folder;
use crate::disk::disk_file::ReadAt;
use crate::disk::stamp::Stamp;
use crate::disk::{Disk, VisitedPaths};
use crate::engine::virtual_archive::{
    self, Content, LayerStates, PAGE, SpacedEntries, Spacing, VirtualArchive,
};
use crate::error::{At, Error, Result};
use crate::format::Payload;
use crate::layer::{Archive, Context, File, Layer};
use crate::tree::{Derived, Deriver, Stack};
use crate::volume::artifact::{self, Span};
use crate::volume::{self, NameHash, Record, as_volume, hashed, shaders, writer};

/// The index has room for twice the entries that the game has, and for this many more.
const SPARE_ENTRIES: u64 = 65_536;
/// The segment size in the header. It is so large that the loader expects no second segment.
const SEGMENT_SIZE: u64 = 1 << 40;

/// Derives the one segment that the game's volume is shown as.
pub struct VirtualVolume {
    /// The segment's path in the tree.
    path: Vec<u8>,
    archive: Arc<VirtualArchive>,
    last: Mutex<Option<Version>>,
}

struct Version {
    made_from: LayerStates,
    edits: Arc<VolumeEdits>,
    file: File,
}

/// How the virtual volume differs from the game's own.
#[derive(Default, PartialEq)]
struct VolumeEdits {
    /// Where the entries of the game's own volume start in the virtual one.
    base_offset: u64,
    /// The numbers of the game's entries that are left out.
    removed: HashSet<usize>,
    /// The offset and size of each entry that is added or replaced.
    entries: HashMap<NameHash, (u64, u64)>,
}

/// An entry that a mod brings.
struct ModEntry {
    /// The position of the mod in the stack. The highest entry with one hash wins.
    height: usize,
    hash: NameHash,
    data: EntryData,
}

/// Where the bytes of a mod's entry are.
enum EntryData {
    /// In the entry of this number, of a mod that is a volume.
    InVolume(Arc<Archive>, usize),
    /// Anywhere else. The path is for the trace, and is empty if the entry's name is not known.
    Own(Vec<u8>, Content),
}

impl VirtualVolume {
    pub fn new(context: &Arc<Context>, path: Vec<u8>, base: &Archive) -> Self {
        let most_entries = 2 * base.len() as u64 + SPARE_ENTRIES;
        let room = volume::HEADER_SIZE + most_entries * volume::RECORD_SIZE;
        let spacing = Spacing::preferred(context);
        let archive =
            VirtualArchive::new(context, &path, None, room.next_multiple_of(PAGE), spacing);
        Self { path, archive, last: Mutex::default() }
    }

    fn find_edits(&self, stack: &Stack, base: &Layer, own: &Arc<Archive>) -> VolumeEdits {
        let (base_offset, _) = self.archive.place_entries(stack, own);
        let mut edits = VolumeEdits { base_offset, ..VolumeEdits::default() };
        let mut brought = Vec::new();
        compare_files(stack, base, own, &mut edits.removed, &mut brought);
        let mut indexes = Vec::new();
        for (height, layer) in stack.layers().iter().enumerate() {
            if stack.roles().belongs_to_game(layer.id()) {
                continue;
            }
            if let Some(index) = stack.file_in(layer, shaders::INDEX_PATH) {
                indexes.push(index.open().at(layer.path()));
            }
            match read_artifacts(stack, height, layer, &mut indexes) {
                Ok(entries) => brought.extend(entries),
                Err(error) => stack.context().warn(error.hint("the build folder is left out")),
            }
        }
        brought.sort_by_key(|entry| entry.height);
        let winners: BTreeMap<_, _> =
            brought.into_iter().map(|entry| (entry.hash, entry)).collect();
        let most_entries = (self.archive.index_room() - volume::HEADER_SIZE) / volume::RECORD_SIZE;
        let room = (most_entries as usize).saturating_sub(own.len() + 1);
        if winners.len() > room {
            let count = winners.len();
            let cause =
                format!("the mods have {count} assets, and only {room} fit in the volume's index");
            let error = Error::refused(cause).hint("bake them in with `arcfs pack`");
            stack.context().warn(error.at(base.path()));
        }
        for (hash, entry) in winners.into_iter().take(room) {
            let extent = match entry.data {
                EntryData::InVolume(volume, number) => {
                    let (start, entries) = self.archive.place_entries(stack, &volume);
                    (start + entries.offset_of(number), volume.span(number).1)
                }
                EntryData::Own(path, content) => self.archive.place(&path, content),
            };
            edits.entries.insert(hash, extent);
        }
        if !indexes.is_empty() {
            let hash = NameHash::of(shaders::INDEX_PATH);
            edits.entries.remove(&hash);
            if let Some(united) = unite_shaders(stack, own, indexes) {
                let key = xxhash_rust::xxh3::xxh3_128(&united).to_le_bytes().into();
                let content = Content::Keyed(key, Payload::in_memory(united));
                edits.entries.insert(hash, self.archive.place(shaders::INDEX_PATH, content));
            }
        }
        edits
    }

    /// Makes the segment with an index that has these edits.
    fn make_segment(
        &self,
        own: Arc<Archive>,
        spaced: Arc<SpacedEntries>,
        edits: Arc<VolumeEdits>,
    ) -> Payload {
        let index_room = self.archive.index_room();
        self.archive.version(move |size| {
            let mut records = Vec::new();
            let own_records = as_volume(&*own.reader).map(|volume| volume.records());
            for (entry, record) in own_records.unwrap_or_default().iter().enumerate() {
                if !edits.removed.contains(&entry) && !edits.entries.contains_key(&record.hash) {
                    let offset = edits.base_offset + spaced.offset_of(entry);
                    records.push(Record { offset: offset.into(), ..*record });
                }
            }
            for (&hash, &(offset, size)) in &edits.entries {
                records.push(Record { hash, offset: offset.into(), size: size.into() });
            }
            writer::head(records, SEGMENT_SIZE.max(size), index_room, size)
        })
    }

    fn next_version(
        &self,
        stack: &Stack,
        base: &Layer,
        own: &Arc<Archive>,
        last: Option<Version>,
    ) -> Version {
        let made_from = LayerStates::of(stack);
        let last = match last {
            Some(last) if last.made_from == made_from => return last,
            last => last,
        };
        let edits = Arc::new(self.find_edits(stack, base, own));
        let modified = match last {
            Some(last) if last.edits == edits => return Version { made_from, ..last },
            Some(_) => SystemTime::now(),
            None => own.modified,
        };
        log::debug!("the virtual volume now has {} entries from mods", edits.entries.len());
        let (_, spaced) = self.archive.place_entries(stack, own);
        let segment = self.make_segment(own.clone(), spaced, edits.clone());
        let file = virtual_archive::derived_file(stack, base.id(), segment, modified).into();
        Version { made_from, edits, file }
    }
}

impl Deriver for VirtualVolume {
    fn derive(&self, stack: &Stack) -> Derived {
        let base = stack.roles().game_archive.and_then(|id| stack.layer(id));
        let Some(base @ Layer::Archive(layer)) = base else {
            return Derived::by_edits(stack.root(), []);
        };
        let mut last = self.last.lock();
        let version = self.next_version(stack, base, layer.archive(), last.take());
        let file = version.file.clone();
        *last = Some(version);
        Derived::by_edits(stack.root(), [(self.path.clone(), Some(file))])
    }
}

/// Compares the tree with the game's own volume. That skips every folder which no mod has.
fn compare_files(
    stack: &Stack,
    base: &Layer,
    archive: &Archive,
    removed: &mut HashSet<usize>,
    brought: &mut Vec<ModEntry>,
) {
    let Some(own) = stack.archive_tree(base) else { return };
    let Some(volume) = as_volume(&*archive.reader) else { return };
    let heights: HashMap<_, _> = stack.layers().iter().map(Layer::id).zip(0..).collect();
    let mut kept = Vec::new();
    own.changes(stack.root(), b"", &mut |path| {
        let names = || path.split(|&byte| byte == b'/');
        removed.extend(own.descend(names()).and_then(|(_, node)| node.file()?.entry()));
        let Some(file) = stack.root().descend(names()).and_then(|(_, node)| node.file().cloned())
        else {
            return;
        };
        if stack.roles().belongs_to_game(file.layer()) {
            kept.extend(file.entry());
            return;
        }
        let height = heights[&file.layer()];
        if let File::Packed(other, entry) = &file
            && let Some(theirs) = as_volume(&*other.reader)
        {
            let hash = theirs.records()[*entry as usize].hash;
            let data = EntryData::InVolume(other.clone(), *entry as usize);
            brought.push(ModEntry { height, hash, data });
            return;
        }
        let hash = hashed::identify(path).hash;
        let top = names().next().unwrap_or_default();
        let is_an_asset = top.len() < path.len()
            && hashed::TOP_FOLDERS.iter().any(|known| top.eq_ignore_ascii_case(known));
        if is_an_asset || volume.find(&hash).is_some() {
            let data = EntryData::Own(path.into(), Content::File(file));
            brought.push(ModEntry { height, hash, data });
        }
    });
    // A mod's folder can turn the game's `x` into `x/@self`, and a mod's index is united with the game's.
    kept.extend(volume.find(&NameHash::of(shaders::INDEX_PATH)));
    for entry in kept {
        removed.remove(&entry);
    }
}

/// The entries of a mod that is a build folder. Its shader indexes are added to `indexes` instead.
fn read_artifacts(
    stack: &Stack,
    height: usize,
    layer: &Layer,
    indexes: &mut Vec<Result<Payload>>,
) -> Result<Vec<ModEntry>> {
    let disk = &stack.context().disk;
    let mut entries = Vec::new();
    for path in build_folder::artifacts(disk, layer, None)?.unwrap_or_default() {
        let source = Arc::new(disk.open(&path, &mut VisitedPaths::new())?);
        let stamp = *source.stamp();
        for artifact::Entry { hash, payload: span, .. } in artifact::read(&source)?.entries {
            if hash == NameHash::of(shaders::INDEX_PATH) {
                indexes.push(Ok(span.payload(source.clone())));
                continue;
            }
            let key = format!("{:?}", (&path, stamp.changed, span.position)).into_bytes();
            let store = ArtifactPayload {
                disk: disk.clone(),
                path: path.clone(),
                stamp,
                span,
                is_checked: OnceLock::new(),
            };
            let content = Content::Keyed(key, Payload::new(Arc::new(store), 0, span.size, None));
            entries.push(ModEntry { height, hash, data: EntryData::Own(Vec::new(), content) });
        }
    }
    Ok(entries)
}

/// A payload in a build artifact. The artifact is opened for each read, since there may be thousands.
struct ArtifactPayload {
    disk: Disk,
    path: PathBuf,
    /// The artifact must still have this stamp.
    stamp: Stamp,
    span: Span,
    /// This is set once the payload has passed its checksum.
    is_checked: OnceLock<()>,
}

impl ReadAt for ArtifactPayload {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        let source = self.disk.open(&self.path, &mut VisitedPaths::new())?;
        if !source.stamp().same_state(&self.stamp) {
            return Err(Error::changed().at(&self.path));
        }
        let payload = self.span.payload(Arc::new(source));
        if self.is_checked.get().is_none() {
            payload.verify()?;
            self.is_checked.get_or_init(|| ());
        }
        payload.read_at(position, buffer)
    }

    fn path(&self) -> &Path {
        &self.path
    }
}

/// The game's shaders and those of the mods' `indexes`, where a later record of one shader wins.
fn unite_shaders(stack: &Stack, base: &Archive, indexes: Vec<Result<Payload>>) -> Option<Vec<u8>> {
    let parse = |index: Result<Payload>| {
        let index = index?;
        shaders::check_size(index.size())
            .and_then(|()| shaders::parse(&index.read()?))
            .at(index.path())
    };
    let warn = |error: Error| stack.context().warn(error.hint("its shaders are left out"));
    let all = std::iter::once(shaders::read(as_volume(&*base.reader)?))
        .chain(indexes.into_iter().map(parse));
    let all = all.filter_map(|shaders| shaders.map_err(warn).ok()).flatten();
    let by_entry: BTreeMap<_, _> = all.map(|shader| (shader.record.entry, shader)).collect();
    shaders::unite(by_entry.into_values().collect()).map_err(warn).ok()
}
