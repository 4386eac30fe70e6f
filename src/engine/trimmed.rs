//! Serves a game whose engine asks its archive first, and reads a loose file if the archive lacks the
//! path.
//!
//! The game gets a virtual archive with its own entries, less those that mods replace or delete. The
//! mods' files are shown loose, so an edit to one reaches the game at its next load. A mod in the
//! archive's own format goes into the virtual archive. Every other path in the game's folder is just
//! the disk, so a save can never be confused with an entry of the same name.
//!
//! A running game keeps the index that it has read. The invariant is that whatever any index has left
//! out can be read as a loose file for as long as the mount lasts.
//!
//! Under `--write` the roles are reversed, so that a first edit is live: all entries are shown loose,
//! and the archive keeps only those that cannot be.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::virtual_archive::{self, Content, Spacing, VirtualArchive};
use crate::error::{Error, Result, ensure};
use crate::format::{Payload, composed};
use crate::layer::{Archive, File, Layer};
use crate::path::{self, Escaped};
use crate::tree::{Derived, Deriver, Folder, Shown, Stack};

/// The room that is kept free below a format's size limit, for files that are added in mid-game.
const SPARE_ROOM: u64 = 32 << 20;

/// One record of a virtual archive's index.
pub struct IndexEntry<'a> {
    pub path: Cow<'a, [u8]>,
    pub file: File,
    /// Where the stored form of the file lies in the virtual archive.
    pub position: u64,
    pub size: u64,
}

/// The part of such a virtual archive that is particular to its format.
pub trait Index: Send + Sync {
    const HEADER_SIZE: u64;

    /// The largest size that the virtual archive may have.
    fn size_limit(&self, _unpadded_size: u64) -> u64 {
        i64::MAX as u64
    }

    /// A folder whose files must all be in the archive, whichever layer they come from.
    fn packed_folder(&self) -> Option<&'static [u8]> {
        None
    }

    /// The bytes that the archive stores for a file with this content.
    fn stored_form(&self, _path: &[u8], plain: Vec<u8>) -> Vec<u8> {
        plain
    }

    /// Returns the header, and the index that is to lie at `position`.
    fn write(&self, entries: &[IndexEntry], position: u64) -> Result<(Vec<u8>, Vec<u8>)>;
}

/// Derives the virtual archive, and chooses which files a mount shows loose beside it.
pub struct Trimmed<I> {
    /// The archive's path in the game's folder.
    path: Vec<u8>,
    index: I,
    archive: Arc<VirtualArchive>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The latest version of the archive, with the plan that it was made from.
    latest: Option<(Plan, File)>,
    /// The paths that some version has left to a loose file.
    ever_loose: BTreeSet<Vec<u8>>,
    /// Whether an entry and a real file have the same content, by the version ids of the two.
    comparisons: HashMap<(u64, u64), bool>,
}

/// Which files one version of the archive has.
struct Plan {
    /// The game's own archive. It is `None` under `--write`, where its entries are left out.
    own: Option<Arc<Archive>>,
    /// The paths of the entries of `own` that are left out, as keys of the tree's case rule.
    left_out: HashSet<Vec<u8>>,
    /// The files that are packed besides those of `own`, by their paths in the tree.
    added: BTreeMap<Vec<u8>, File>,
}

impl PartialEq for Plan {
    fn eq(&self, other: &Self) -> bool {
        self.own.as_ref().map(Arc::as_ptr) == other.own.as_ref().map(Arc::as_ptr)
            && self.left_out == other.left_out
            && self.added.keys().eq(other.added.keys())
            && self
                .added
                .values()
                .map(File::version_id)
                .eq(other.added.values().map(File::version_id))
    }
}

/// The game's own archive, as the stack has it now.
struct Base<'a> {
    layer: &'a Layer,
    archive: &'a Arc<Archive>,
    tree: &'a Arc<Folder>,
}

impl<'a> Base<'a> {
    fn of(stack: &'a Stack) -> Option<Self> {
        let layer = stack.layer(stack.roles().game_archive?)?;
        Some(Self { layer, archive: layer.archive()?.archive(), tree: stack.archive_tree(layer)? })
    }

    /// Whether a file comes from this archive, or from a mod in the same format.
    fn is_entry(&self, file: &File) -> bool {
        let is_stacked =
            matches!(file, File::Packed(other, _) if other.format() == self.archive.format());
        (is_stacked || file.layer() == self.layer.id()) && !file.is_preview()
    }

    /// This archive, and the mods in the same format.
    fn stacked_layers(&self, stack: &'a Stack) -> impl Iterator<Item = &'a Layer> {
        let format = self.layer.format();
        stack.layers().iter().filter(move |layer| layer.format() == format)
    }
}

impl<I: Index> Trimmed<I> {
    /// It fails if the game's archive and the mods in its format are too large for one archive.
    pub fn new(stack: &Stack, index: I) -> Result<Self> {
        let base = Base::of(stack).ok_or_else(|| Error::refused("the game has no archive"))?;
        let game_folder = stack.roles().game_folder.and_then(|id| stack.layer(id));
        let within = game_folder.and_then(|game| base.layer.path().strip_prefix(game.path()).ok());
        let path = path::normalise(path::bytes(within.unwrap_or(base.layer.path())));

        let mut count = 0;
        let mut size = 0;
        for layer in base.stacked_layers(stack).filter_map(Layer::archive) {
            let archive = layer.archive();
            count += archive.len() as u64;
            size += archive.index_size();
            for entry in 0..archive.len() {
                size = archive.span(entry).1.saturating_add(size);
            }
        }
        let Some(spare) = index.size_limit(size).checked_sub(size) else {
            let error =
                Error::refused("it and the mods in its format are too large for one archive");
            return Err(error
                .hint("extract those mods, and give them as folders")
                .at(base.layer.path()));
        };
        let context = stack.context();
        let spacing = Spacing::preferred(context).fitting(count, spare.saturating_sub(SPARE_ROOM));
        let archive = VirtualArchive::new(context, &path, None, I::HEADER_SIZE, spacing);
        Ok(Self { path, index, archive, state: Mutex::default() })
    }

    /// The paths at which the archive may have to differ from its default, which is to have all the
    /// game's own entries, or under `--write` to have none.
    fn paths_to_decide(&self, stack: &Stack, base: &Base) -> Vec<Vec<u8>> {
        let mut paths = Vec::new();
        if stack.roles().write_folder.is_none() {
            base.tree.changes(stack.root(), b"", &mut |path| paths.push(path.to_vec()));
            return paths;
        }
        if let Some(game) = stack.roles().game_folder.and_then(|id| stack.layer(id)) {
            game.visit_paths(&mut |path| paths.push(path.to_vec()));
        }
        if let Some(packed) = self.index.packed_folder()
            && let Some(folder) = stack.root().folder_at(packed)
        {
            paths.extend(folder.files(packed).into_iter().map(|(path, _)| path));
        }
        paths
    }

    fn plan(&self, stack: &Stack, base: &Base, state: &mut State) -> Plan {
        let case = stack.rules().case;
        let takes_writes = stack.roles().write_folder.is_some();
        let mut plan = Plan {
            own: (!takes_writes).then(|| base.archive.clone()),
            left_out: HashSet::default(),
            added: BTreeMap::new(),
        };
        for path in self.paths_to_decide(stack, base) {
            let served = stack.root().file_at(&path);
            let is_in_game_folder = served.is_some_and(|file| {
                file.loose().is_some() && Some(file.layer()) == stack.roles().game_folder
            });
            if is_in_game_folder || stack.rules().is_loose_first(&path) {
                continue;
            }
            let is_in_packed_folder = self
                .index
                .packed_folder()
                .is_some_and(|folder| path::strip_folder(case, &path, folder).is_some());
            let is_packed = served.is_some_and(|file| {
                let prefers_loose = takes_writes || matches!(file, File::Derived(_));
                let is_packed_entry = base.is_entry(file)
                    && (!prefers_loose || state.real_file_differs(stack, &path, file));
                is_packed_entry || is_in_packed_folder
            });
            if base.tree.file_at(&path).is_some() {
                plan.left_out.insert(case.key(path::without_self(&path)).into_owned());
            }
            match served {
                Some(file) if is_packed => _ = plan.added.insert(path, file.clone()),
                _ => _ = state.ever_loose.insert(path),
            }
        }
        plan
    }

    /// Makes the version of the archive that follows `plan`.
    fn lay_out(&self, stack: &Stack, base: &Base, plan: &Plan) -> Result<Payload> {
        let case = stack.rules().case;
        let mut entries = Vec::new();
        if let Some(own) = &plan.own {
            let (start, spaced) = self.archive.place_entries(stack, own);
            for number in 0..own.len() {
                let Some(path) = own.path(number) else { continue };
                if plan.left_out.is_empty()
                    || !plan.left_out.contains(&*case.key(&path::tidy(path)))
                {
                    entries.push(IndexEntry {
                        path: path.into(),
                        file: File::Packed(own.clone(), number as u32),
                        position: start + spaced.offset_of(number),
                        size: own.span(number).1,
                    });
                }
            }
        }
        for (path, file) in &plan.added {
            entries.push(self.place(stack, base, path::without_self(path), file)?);
        }

        let position = self.archive.size();
        let (header, index) = self.index.write(&entries, position)?;
        ensure!(
            position + index.len() as u64 <= self.index.size_limit(u64::MAX),
            refused,
            "the mods have outgrown its format; they are loaded once `arcfs play` is started again"
        );
        log::debug!("the virtual {} has {} entries", Escaped(&self.path), entries.len());
        let body = self.archive.version(move |_| header.clone());
        Ok(composed::joined(body, Payload::in_memory(index)))
    }

    /// Puts a file into the address space, and returns its record.
    fn place(
        &self,
        stack: &Stack,
        base: &Base,
        listed: &[u8],
        file: &File,
    ) -> Result<IndexEntry<'static>> {
        let mut path = stack.path_as_in(base.layer, listed, file);
        let (position, size) = match file {
            File::Packed(archive, number) if archive.format() == base.archive.format() => {
                let number = *number as usize;
                // The rest of such a mod refers to a new entry in the spelling that the mod has stored.
                if let Some(stored) = archive.path(number)
                    && base.tree.file_at(listed).is_none()
                    && stack.rules().case.same(stored, listed)
                {
                    path = stored.into();
                }
                let (start, spaced) = self.archive.place_entries(stack, archive);
                (start + spaced.offset_of(number), archive.span(number).1)
            }
            _ => {
                let plain = file.open_unscrambled(stack.context())?.read()?;
                let stored = Payload::in_memory(self.index.stored_form(&path, plain));
                self.archive
                    .place(listed, Content::Keyed(file.version_id().to_le_bytes().into(), stored))
            }
        };
        Ok(IndexEntry { path: path.into(), file: file.clone(), position, size })
    }

    /// Makes a new version of the archive, if the stack calls for one.
    fn update(&self, stack: &Stack, base: &Base, state: &mut State) -> Result<()> {
        let plan = self.plan(stack, base, state);
        let modified = match &state.latest {
            Some((earlier, _)) if *earlier == plan => return Ok(()),
            Some((earlier, _)) => {
                log_delayed_changes(stack, base, earlier, &plan);
                SystemTime::now()
            }
            None => base.archive.modified,
        };
        let payload = self.lay_out(stack, base, &plan)?;
        let file = virtual_archive::derived_file(stack, base.layer.id(), payload, modified);
        state.latest = Some((plan, file.into()));
        Ok(())
    }
}

impl State {
    /// Whether the game's folder has a file at `path` with other content than `entry`. The real file is
    /// what the game would read there, so the entry cannot be served loose.
    fn real_file_differs(&mut self, stack: &Stack, path: &[u8], entry: &File) -> bool {
        let game = stack.roles().game_folder.and_then(|id| stack.layer(id));
        let Some(real) = game.and_then(|game| stack.file_in(game, path)) else { return false };
        let compare = || {
            let ours = entry.open_unscrambled(stack.context())?;
            let theirs = real.open_unscrambled(stack.context())?;
            Ok::<_, Error>(ours.size() == theirs.size() && ours.same_content(&theirs)?)
        };
        let is_same = self.comparisons.entry((entry.version_id(), real.version_id()));
        !*is_same.or_insert_with(|| compare().unwrap_or(false))
    }
}

const MOST_DELAYS_NAMED: usize = 10;

/// Tells of the paths that the `earlier` index has, and for which `plan` has something else. A running
/// game goes on reading the old entry for each of those.
fn log_delayed_changes(stack: &Stack, base: &Base, earlier: &Plan, plan: &Plan) {
    let mut delayed = BTreeSet::new();
    if earlier.own.is_some() {
        for key in plan.left_out.difference(&earlier.left_out) {
            let entry = base.tree.find_path(key);
            delayed.insert(entry.map_or(key.clone(), |(listed, _)| listed));
        }
    }
    for (path, file) in &earlier.added {
        if stack.root().file_at(path).map(File::version_id) != Some(file.version_id()) {
            delayed.insert(path.clone());
        }
    }
    let cause = "a running game has read its archive's index already, so this change takes effect at the game's next start";
    for path in delayed.iter().take(MOST_DELAYS_NAMED) {
        log::info!("note: {}: {cause}", Escaped(path));
    }
    if delayed.len() > MOST_DELAYS_NAMED {
        log::info!("note: the same holds for {} more files", delayed.len() - MOST_DELAYS_NAMED);
    }
}

impl<I: Index> Deriver for Trimmed<I> {
    fn derive(&self, stack: &Stack) -> Derived {
        let Some(base) = Base::of(stack) else { return Derived::by_edits(stack.root(), []) };
        let mut state = self.state.lock();
        if let Err(error) = self.update(stack, &base, &mut state) {
            stack.context().warn(error.at(base.layer.path()));
        }
        let archive =
            state.latest.as_ref().map(|(_, file)| (self.path.clone(), Some(file.clone())));
        let mut derived = Derived::by_edits(stack.root(), archive.clone());
        // If no archive could be made, the game still finds every file loose.
        if stack.roles().write_folder.is_none() && archive.is_some() {
            let mut except = Vec::from_iter(archive);
            for path in &state.ever_loose {
                if let Some(file) = stack.root().file_at(path).filter(|file| base.is_entry(file)) {
                    except.push((path.clone(), Some(file.clone())));
                }
            }
            let layers = base.stacked_layers(stack).map(Layer::id).collect();
            derived.shown = Some(Shown::Without { layers, except });
        }
        derived
    }
}
