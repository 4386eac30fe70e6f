//! The state of one pass through a tree: which layers are mods, what has been derived so far, and what can
//! be taken over from the pass before.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use foldhash::{HashMap, HashSet};

use crate::engine::godot::assets::read_whole;
use crate::engine::godot::classes::Declaration;
use crate::engine::godot::stubs::{self, PROJECT, Version};
use crate::error::{Error, Result};
use crate::format::Payload;
use crate::godot::resource::Resource;
use crate::godot::uid;
use crate::layer::{DerivedFile, File, Input, LayerId, Role};
use crate::tree::{FileEdit, Folder, Stack, Unused};

/// What one pass has worked out. The next pass reuses whatever has the same inputs, so that an unchanged
/// file keeps its version, and the kernel its cached pages.
#[derive(Default)]
pub struct Cache {
    /// The targets of each stub, by the stub's version id.
    targets: HashMap<u64, Arc<[Vec<u8>]>>,
    /// What each script declares, by the script's version id.
    declarations: HashMap<u64, Declaration>,
    /// The number of each binary resource's `uid://` name, by the resource's version id.
    uids: HashMap<u64, Option<u64>>,
    /// The derived files, by their path and the version ids of their inputs. `None` means that none is needed.
    files: HashMap<(Vec<u8>, Vec<u64>), Option<File>>,
}

/// What the conversion does to a tree.
#[derive(Default)]
pub struct Outcome {
    pub edits: Vec<FileEdit>,
    /// The files that are damaged, or that were meant to replace an asset and cannot.
    pub unused: Vec<Unused>,
    /// The new files that cannot be converted. A script can still read such a file as it is.
    pub left_plain: Vec<Unused>,
}

/// One pass through a tree.
pub struct Pass<'a> {
    pub stack: &'a Stack,
    pub version: Version,
    /// Each layer's index in the stack.
    heights: HashMap<LayerId, usize>,
    /// The layers whose own files fit together already: packs, and the game's folder.
    finished: HashSet<LayerId>,
    /// The tree of those layers, and of the folders that are unpacked exports.
    exports: Arc<Folder>,
    /// For each asset that a mod replaces, the height of the highest such mod so far.
    claims: HashMap<Vec<u8>, usize>,
    previous: Cache,
    cache: Cache,
    outcome: Outcome,
}

/// Makes a file that is credited to `main`, which lies at `main_path`.
pub fn derive(
    payload: Payload,
    main_path: &[u8],
    main: &File,
    others: &[(&[u8], &File)],
) -> DerivedFile {
    let inputs = others.iter().map(|(path, file)| Input::new(file.layer(), path)).collect();
    let newest_other = others.iter().map(|(_, file)| file.modified()).max().unwrap_or(UNIX_EPOCH);
    let modified = main.modified().max(newest_other);
    DerivedFile::new(payload, Input::new(main.layer(), main_path), inputs, modified)
}

impl<'a> Pass<'a> {
    pub fn new(stack: &'a Stack, version: Version, previous: Cache) -> Self {
        let mut finished = HashSet::default();
        let mut exports = HashSet::default();
        for layer in stack.layers() {
            if stubs::pack_of(layer).is_some() || stack.roles().belongs_to_game(layer.id()) {
                finished.insert(layer.id());
            }
            if finished.contains(&layer.id()) || stack.file_in(layer, PROJECT).is_some() {
                exports.insert(layer.id());
            }
        }
        Self {
            stack,
            version,
            heights: stack.layers().iter().map(|layer| layer.id()).zip(0..).collect(),
            finished,
            exports: stack.tree_of(|layer| exports.contains(&layer)),
            claims: HashMap::default(),
            previous,
            cache: Cache::default(),
            outcome: Outcome::default(),
        }
    }

    pub fn finish(self) -> (Outcome, Cache) {
        (self.outcome, self.cache)
    }

    pub fn file_at(&self, path: &[u8]) -> Option<&'a File> {
        self.stack.root().file_at(path)
    }

    /// The tree that the layers from Godot's exporter make.
    pub fn exports(&self) -> &Folder {
        &self.exports
    }

    /// The game's own file at `path`, even if a mod replaces it.
    pub fn games_file(&self, path: &[u8]) -> Option<File> {
        let mut layers =
            self.stack.layers().iter().filter(|layer| self.finished.contains(&layer.id()));
        layers.find_map(|layer| self.stack.file_in(layer, path))
    }

    /// An asset can be replaced under two names, such as `logo.jpg` and `logo.jpg.png`. This notes that
    /// `source` replaces `asset`, and returns `false` if a higher layer's file does so already.
    pub fn claim(&mut self, asset: &[u8], source: &File) -> bool {
        let height = self.heights[&source.layer()];
        let key = self.stack.rules().case.key(asset).into_owned();
        let highest = self.claims.entry(key).or_default();
        *highest = height.max(*highest);
        *highest == height
    }

    /// Whether a file comes from a layer other than the game.
    pub fn belongs_to_mod(&self, file: &File) -> bool {
        let is_lowest_pack = self.heights[&file.layer()] == 0 && self.is_finished(file);
        !is_lowest_pack && !self.stack.roles().belongs_to_game(file.layer())
    }

    /// Whether a file comes from a pack or from the game's folder.
    pub fn is_finished(&self, file: &File) -> bool {
        self.finished.contains(&file.layer())
    }

    /// Whether a source is meant to replace `converted`.
    pub fn outranks(&self, source: &File, converted: &File) -> bool {
        if source.layer() == converted.layer() {
            return !self.is_finished(source);
        }
        self.heights[&source.layer()] > self.heights[&converted.layer()]
    }

    pub fn targets(&mut self, stub: &File) -> Arc<[Vec<u8>]> {
        let known = self.previous.targets.remove(&stub.version_id());
        let targets = self.cache.targets.entry(stub.version_id());
        targets.or_insert_with(|| known.unwrap_or_else(|| stubs::targets(stub).into())).clone()
    }

    /// What a script declares. It may be text or compiled.
    pub fn declaration(&mut self, script: &File) -> Declaration {
        let known = self.previous.declarations.remove(&script.version_id());
        let declaration = self.cache.declarations.entry(script.version_id());
        declaration.or_insert_with(|| known.unwrap_or_else(|| Declaration::of(script))).clone()
    }

    /// The number of the `uid://` name in a binary resource's header, if it has one.
    pub fn uid_of_resource(&mut self, resource: &File) -> Option<u64> {
        let read = || Some(Resource::read(&read_whole(resource).ok()?).ok()?.uid);
        let known = self.previous.uids.remove(&resource.version_id());
        let number = known.unwrap_or_else(|| read().filter(|&number| uid::name(number).is_some()));
        self.cache.uids.insert(resource.version_id(), number);
        number
    }

    /// Puts a derived file at `path`. `make` is called only if the inputs are new, and may find that no
    /// file is needed. Returns whether a file was put there.
    pub fn put(
        &mut self,
        path: &[u8],
        inputs: &[&File],
        make: impl FnOnce() -> Result<Option<File>>,
    ) -> Result<bool> {
        let key = (path.to_vec(), inputs.iter().map(|file| file.version_id()).collect());
        let file = match self.previous.files.remove(&key) {
            Some(known) => known,
            None => make()?,
        };
        self.cache.files.insert(key, file.clone());
        let is_needed = file.is_some();
        if is_needed {
            self.outcome.edits.push((path.into(), file));
        }
        Ok(is_needed)
    }

    /// Puts a small file at `path` that depends only on the mod's file `source`.
    pub fn put_stub(
        &mut self,
        path: &[u8],
        source_path: &[u8],
        source: &File,
        text: &str,
    ) -> Result<()> {
        let stub = || derive(Payload::in_memory(text.into()), source_path, source, &[]);
        self.put(path, &[source], || Ok(Some(stub().into()))).map(drop)
    }

    /// Keeps a mod's file out of the game's pack if `is_needless` says so. A mount still shows the file,
    /// as a preview. `others` are the files that the answer depends on. Returns the answer.
    pub fn leave_out_if(
        &mut self,
        path: &[u8],
        file: &File,
        others: &[&File],
        is_needless: impl FnOnce() -> bool,
    ) -> Result<bool> {
        self.put(path, &[&[file], others].concat(), || {
            if !is_needless() {
                return Ok(None);
            }
            let mut shown = derive(file.self_checking()?, path, file, &[]);
            shown.role = Role::Preview;
            Ok(Some(shown.into()))
        })
    }

    /// Serves the exported game's own file at `path`, or no file if the game has none.
    pub fn restore(&mut self, path: &[u8]) {
        self.outcome.edits.push((path.into(), self.exports.file_at(path).cloned()));
    }

    pub fn remove(&mut self, path: &[u8]) {
        self.outcome.edits.push((path.into(), None));
    }

    pub fn note_unused(&mut self, path: &[u8], file: &File, cause: &str) {
        let unused = self.describe(path, file, cause);
        self.outcome.unused.push(unused);
    }

    pub fn note_left_plain(&mut self, path: &[u8], file: &File, cause: &str) {
        let plain = self.describe(path, file, cause);
        self.outcome.left_plain.push(plain);
    }

    fn describe(&self, path: &[u8], file: &File, cause: &str) -> Unused {
        let cause = Error::refused(cause).at(self.stack.layer_path(file)).about(path).to_string();
        Unused { layer: file.layer(), path: path.into(), cause }
    }
}
