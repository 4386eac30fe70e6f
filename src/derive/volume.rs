//! The volume that an NWBLot game gets in place of its own: its entries, and those of the mods.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::virtual_segment::{AddressSpace, Content, record};
use crate::disk::VisitedPaths;
use crate::error::{At, Error, Result};
use crate::format::Payload;
use crate::layer::{Archive, DerivedFile, File, Layer, LayerId, LooseFolder, build_folder};
use crate::path;
use crate::tree::{Derived, Deriver, Stack};
use crate::volume::{NameHash, artifact, hashed, shaders};

/// Derives the one segment of the game's volume. Its mutex guards the last version.
pub struct VirtualVolume {
    /// Where the segment goes in the tree.
    path: Vec<u8>,
    space: Arc<AddressSpace>,
    last: Mutex<Option<Version>>,
}

struct Version {
    /// The state of each layer that it was made from.
    inputs: Vec<Input>,
    changes: Arc<VolumeEdits>,
    file: File,
}

enum Input {
    Archive((LayerId, u64)),
    Loose(Arc<LooseFolder>),
}

impl Input {
    fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Archive(a), Self::Archive(b)) => a == b,
            (Self::Loose(a), Self::Loose(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

/// How the volume differs from the game's own.
#[derive(Default, PartialEq)]
struct VolumeEdits {
    /// Where the game's own payloads start.
    base_offset: u64,
    removed: HashSet<usize>,
    /// The offset and size of each entry that is added or replaced.
    entries: HashMap<NameHash, (u64, u64)>,
    /// The united shader index, if a mod has one.
    shaders: Option<Vec<u8>>,
}

/// An entry of a mod: the height of its layer in the stack, its hash, its content, and if that is a
/// whole volume, its number there.
type Offer = (usize, NameHash, Content, Option<usize>);

impl VirtualVolume {
    pub fn new(path: Vec<u8>, stack: &Stack, base: &Archive) -> Self {
        let space = AddressSpace::new(
            path::to_os(&path).as_ref(),
            stack.context().disk.clone(),
            base.len(),
        );
        Self { path, space: Arc::new(space), last: Mutex::default() }
    }

    fn find_changes(&self, stack: &Stack, base: &Layer, archive: &Arc<Archive>) -> VolumeEdits {
        let base_offset = self.space.place(Content::Volume(archive.clone())).0;
        let (mut changes, mut offers) =
            (VolumeEdits { base_offset, ..VolumeEdits::default() }, Vec::new());
        offer_files(stack, base, archive, &mut changes.removed, &mut offers);
        let mut indexes = Vec::new();
        for (height, layer) in
            stack.layers().iter().enumerate().filter(|it| !stack.roles().is_the_games(it.1.id()))
        {
            let index = stack.file_in(layer, shaders::INDEX_PATH).map(|file| file.open());
            indexes.extend(index.map(|index| index.at(layer.path())));
            if let Err(error) = offer_artifacts(stack, height, layer, &mut offers, &mut indexes) {
                stack.context().warn(error.hint("the build folder is left out"));
            }
        }
        offers.sort_by_key(|offer| offer.0);
        let winners: BTreeMap<_, _> =
            offers.into_iter().map(|(_, hash, content, entry)| (hash, (content, entry))).collect();
        let room = self.space.most_entries().saturating_sub(archive.len() + 1);
        if winners.len() > room {
            let cause = format!(
                "the mods have {} assets, and only {room} fit in the volume's index",
                winners.len()
            );
            stack
                .context()
                .warn(Error::refused(cause).hint("bake them in with `arcfs pack`").at(base.path()));
        }
        for (hash, (content, entry)) in winners.into_iter().take(room) {
            let span = match (&content, entry) {
                (Content::Volume(volume), Some(entry)) => Some(volume.span(entry)),
                _ => None,
            };
            let (offset, size) = self.space.place(content);
            changes
                .entries
                .insert(hash, span.map_or((offset, size), |span| (offset + span.0, span.1)));
        }
        if !indexes.is_empty() {
            changes.shaders = unite_shaders(stack, archive, indexes);
            changes.entries.remove(&NameHash::of(shaders::INDEX_PATH));
        }
        changes
    }

    fn make_version(
        &self,
        base: &Arc<Archive>,
        changes: &Arc<VolumeEdits>,
        modified: SystemTime,
    ) -> File {
        let mut entries = changes.entries.clone();
        if let Some(index) = &changes.shaders {
            let file = DerivedFile::new(Payload::in_memory(index.clone()), base.layer, modified);
            entries.insert(
                NameHash::of(shaders::INDEX_PATH),
                self.space.place(Content::File(File::Derived(Arc::new(file)))),
            );
        }
        let (layer, base, changes) = (base.layer, base.clone(), changes.clone());
        let records = move || {
            let own =
                base.volume().map(|volume| volume.records()).unwrap_or_default().iter().enumerate();
            let own = own.filter(|(at, it)| {
                !changes.removed.contains(at) && !entries.contains_key(&it.hash)
            });
            let own = own.map(|(_, it)| {
                record(it.hash, (changes.base_offset + it.offset.get(), it.size.get()))
            });
            own.chain(entries.iter().map(|(&hash, &span)| record(hash, span))).collect()
        };
        File::Derived(Arc::new(DerivedFile::new(self.space.version(records), layer, modified)))
    }
}

impl Deriver for VirtualVolume {
    fn derive(&self, stack: &Stack) -> Derived {
        let roles = stack.roles();
        let base = roles.game_archive.and_then(|id| stack.layer(id));
        let Some((base, archive)) = base.and_then(|it| Some((it, it.archive()?.archive()))) else {
            return Derived::by_edits(stack.root(), []);
        };
        let input = |layer: &Layer| match layer {
            Layer::Archive(_) => Input::Archive(layer.paths_version()),
            Layer::Loose(layer) => Input::Loose(layer.root().clone()),
        };
        let inputs: Vec<_> = stack
            .layers()
            .iter()
            .filter(|it| Some(it.id()) != roles.game_folder)
            .map(input)
            .collect();

        let mut last = self.last.lock();
        let is_current = |last: &Version| {
            last.inputs.len() == inputs.len()
                && last.inputs.iter().zip(&inputs).all(|(a, b)| a.is_same(b))
        };
        let version = last.take_if(|last| is_current(last)).unwrap_or_else(|| {
            let changes = Arc::new(self.find_changes(stack, base, archive));
            let file = match last.take() {
                Some(same) if same.changes == changes => same.file,
                Some(_) => self.make_version(archive, &changes, SystemTime::now()),
                None => self.make_version(archive, &changes, archive.modified),
            };
            Version { inputs, changes, file }
        });
        let file = last.insert(version).file.clone();
        Derived::by_edits(stack.root(), [(self.path.clone(), Some(file))])
    }
}

/// Compares the tree with the game's own volume, which skips every folder that no mod has.
fn offer_files(
    stack: &Stack,
    base: &Layer,
    archive: &Archive,
    removed: &mut HashSet<usize>,
    offers: &mut Vec<Offer>,
) {
    let (Some(own), Some(volume)) = (stack.archive_tree(base), archive.volume()) else { return };
    let heights: HashMap<_, _> = stack.layers().iter().map(Layer::id).zip(0..).collect();
    let mut kept = Vec::new();
    own.changes(stack.root(), b"", &mut |path| {
        let names = || path.split(|&byte| byte == b'/');
        removed.extend(own.descend(names()).and_then(|(_, node)| node.file()?.entry()));
        let Some(file) = stack.root().descend(names()).and_then(|(_, node)| node.file().cloned())
        else {
            return;
        };
        if stack.roles().is_the_games(file.layer()) {
            return kept.extend(file.entry());
        }
        let (height, hash) = (heights[&file.layer()], hashed::identify(path).hash);
        let is_an_asset = names().nth(1).is_some()
            && hashed::TOP_FOLDERS
                .iter()
                .any(|top| names().take(1).all(|it| it.eq_ignore_ascii_case(top)));
        if let File::Packed(other, entry) = &file
            && let Some(theirs) = other.volume()
        {
            let entry = *entry as usize;
            offers.push((
                height,
                theirs.records()[entry].hash,
                Content::Volume(other.clone()),
                Some(entry),
            ));
        } else if is_an_asset || volume.find(&hash).is_some() {
            offers.push((height, hash, Content::File(file), None));
        }
    });
    // A mod's folder can turn the game's `x` into `x/@self`, and a mod's index is united with the game's.
    let index = volume.find(&NameHash::of(shaders::INDEX_PATH));
    kept.iter().chain(&index).for_each(|entry| _ = removed.remove(entry));
}

fn offer_artifacts(
    stack: &Stack,
    height: usize,
    layer: &Layer,
    offers: &mut Vec<Offer>,
    indexes: &mut Vec<Result<Payload>>,
) -> Result<()> {
    let (disk, mut found) = (&stack.context().disk, Vec::new());
    for path in build_folder::artifacts(disk, layer, None)?.unwrap_or_default() {
        let source = Arc::new(disk.open(&path, &mut VisitedPaths::new())?);
        for entry in artifact::read(&source)?.entries {
            match entry.hash == NameHash::of(shaders::INDEX_PATH) {
                true => indexes.push(Ok(entry.payload.payload(source.clone()))),
                false => found.push((
                    height,
                    entry.hash,
                    Content::Artifact(path.clone(), *source.stamp(), entry.payload),
                    None,
                )),
            }
        }
    }
    offers.extend(found);
    Ok(())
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
    let all = std::iter::once(shaders::read(base.volume()?)).chain(indexes.into_iter().map(parse));
    let all = all.filter_map(|shaders| shaders.map_err(warn).ok()).flatten();
    let by_entry: BTreeMap<_, _> = all.map(|shader| (shader.record.entry, shader)).collect();
    shaders::unite(by_entry.into_values().collect()).map_err(warn).ok()
}
