//! Makes an exported game load a mod's ordinary files, and shows its textures as ordinary files.
//!
//! A script or a scene needs only its `.remap` out of the way. A PNG is wrapped as a texture, and put
//! wherever its `.import` leads.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use foldhash::{HashMap, HashSet};
use md5::{Digest, Md5};
use parking_lot::Mutex;

use super::project::{self, Class};
use super::stubs::{self, IMPORT, PROJECT, REMAP};
use super::{notes, texture};
use crate::error::{Error, Result};
use crate::format::Payload;
use crate::godot::layout::PATH_PREFIX;
use crate::layer::{DerivedFile, File, Input, LayerId, Role};
use crate::path::{self, NAME_MAX};
use crate::tree::{Derived, Deriver, FileEdit, Folder, Stack, Unused};

/// Converts the layers' files, and may add previews. Its mutex guards what the last pass worked out.
pub struct Converter {
    major_version: u32,
    adds_previews: bool,
    last: Mutex<Known>,
}

/// What one pass has worked out. The next reuses whatever has the same inputs.
#[derive(Default)]
struct Known {
    /// By the serial of a stub.
    targets: HashMap<u64, Arc<[Vec<u8>]>>,
    /// By the serial of a script.
    classes: HashMap<u64, Option<(String, String)>>,
    /// By the path of a derived file, and the serials of its inputs. `None` means that none is needed.
    files: HashMap<(Vec<u8>, Vec<u64>), Option<File>>,
}

/// What the conversion does to a tree.
#[derive(Default)]
struct Outcome {
    edits: Vec<FileEdit>,
    unused: Vec<Unused>,
    /// The PNGs that have replaced one of the game's textures, and that the game never had itself.
    spent: Vec<Vec<u8>>,
}

impl Converter {
    pub fn new(major_version: u32, adds_previews: bool) -> Self {
        Self { major_version, adds_previews, last: Mutex::default() }
    }

    fn convert(&self, stack: &Stack) -> Outcome {
        let mut last = self.last.lock();
        let mut pass = Pass::new(stack, self.major_version, std::mem::take(&mut last));
        stack.root().walk(b"", &mut |path, node| match (node.file(), path.strip_suffix(IMPORT)) {
            (Some(_), _) if pass.is_stub_of_deleted(path) => {
                pass.outcome.edits.push((path.into(), None));
            }
            (Some(stub), Some(source)) if self.adds_previews => pass.add_preview(source, stub),
            (Some(file), None) => pass.take_source(path, file),
            _ => {}
        });
        for path in project::SHARED_FILES {
            pass.unite(path);
        }
        *last = pass.known;
        pass.outcome
    }
}

impl Deriver for Converter {
    fn derive(&self, stack: &Stack) -> Derived {
        let Outcome { edits, unused, .. } = self.convert(stack);
        Derived { unused, ..Derived::by_edits(stack.root(), edits) }
    }

    fn has_preview_for(&self, stack: &Stack, path: &[u8]) -> bool {
        self.adds_previews && is_png(path) && stack.stub_for(stack.root(), path).is_some()
    }
}

/// The edits that `pack` needs. A patch cannot take a `.remap` away, so it gets an empty one.
pub fn baked(stack: &Stack, major_version: u32, is_patch: bool) -> Result<Vec<FileEdit>> {
    stubs::check_versions(stack, major_version)?;
    if stack.has_subdir() {
        return Ok(Vec::new());
    }
    let Outcome { mut edits, unused, spent } = Converter::new(major_version, false).convert(stack);
    let refusal = |unused: &Unused| Error::refused(&unused.cause).hint("--exclude leaves it out");
    Error::all(unused.iter().map(refusal).collect())?;
    for note in notes::on_plain_files(stack, major_version) {
        log::info!("note: {note}");
    }
    if is_patch {
        for (path, file) in &mut edits {
            let source = stubs::source_of(path).and_then(|source| stack.root().file_at(source));
            if let (None, Some(source)) = (&file, source) {
                *file = Some(derive(Payload::in_memory(Vec::new()), path, source, &[]).into());
            }
        }
    }
    edits.extend(spent.into_iter().map(|path| (path, None)));
    Ok(edits)
}

fn is_png(path: &[u8]) -> bool {
    path::has_extension(path, "png")
}

/// Makes a file that is credited to `main`, which lies at `main_path`.
fn derive(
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

/// One walk through a tree.
struct Pass<'a> {
    stack: &'a Stack,
    major_version: u32,
    heights: HashMap<LayerId, usize>,
    /// The layers whose own files fit together already: packs, and the game's folder.
    finished: HashSet<LayerId>,
    /// The tree of those layers, and of the folders that are unpacked exports.
    exports: Arc<Folder>,
    before: Known,
    known: Known,
    /// The classes that the plain scripts declare, each with its script.
    classes: Vec<(Class, File)>,
    outcome: Outcome,
}

impl<'a> Pass<'a> {
    fn new(stack: &'a Stack, major_version: u32, before: Known) -> Self {
        let mut finished = HashSet::default();
        let mut exports = HashSet::default();
        for layer in stack.layers() {
            if stubs::pack_of(layer).is_some() || stack.roles().is_the_games(layer.id()) {
                finished.insert(layer.id());
            }
            if finished.contains(&layer.id()) || stack.file_in(layer, PROJECT).is_some() {
                exports.insert(layer.id());
            }
        }
        Self {
            stack,
            major_version,
            heights: stack.layers().iter().map(|layer| layer.id()).zip(0..).collect(),
            finished,
            exports: stack.tree_of(|layer| exports.contains(&layer)),
            before,
            known: Known::default(),
            classes: Vec::new(),
            outcome: Outcome::default(),
        }
    }

    fn file_at(&self, path: &[u8]) -> Option<&'a File> {
        self.stack.root().file_at(path)
    }

    /// Whether this is the stub of a source that a mod deletes.
    fn is_stub_of_deleted(&self, path: &[u8]) -> bool {
        let Some((folder, name)) = stubs::source_of(path).map(path::split) else { return false };
        let above = self.stack.root().folder_at(folder);
        above.is_some_and(|above| above.has_whiteout(name) && above.get(name).is_none())
    }

    /// Whether a source is meant to replace `converted`.
    fn outranks(&self, source: &File, converted: &File) -> bool {
        if source.layer() == converted.layer() {
            return !self.finished.contains(&source.layer());
        }
        self.heights[&source.layer()] > self.heights[&converted.layer()]
    }

    fn targets(&mut self, stub: &File) -> Arc<[Vec<u8>]> {
        let known = self.before.targets.remove(&stub.serial());
        let targets = self.known.targets.entry(stub.serial());
        targets.or_insert_with(|| known.unwrap_or_else(|| stubs::targets(stub).into())).clone()
    }

    /// Puts a derived file at `path`. `make` is called only if the inputs are new, and may find that
    /// none is needed. Returns whether one was put there.
    fn put(
        &mut self,
        path: &[u8],
        inputs: &[&File],
        make: impl FnOnce() -> Result<Option<DerivedFile>>,
    ) -> Result<bool> {
        let key = (path.to_vec(), inputs.iter().map(|file| file.serial()).collect());
        let file = match self.before.files.remove(&key) {
            Some(known) => known,
            None => make()?.map(File::from),
        };
        self.known.files.insert(key, file.clone());
        let is_needed = file.is_some();
        if is_needed {
            self.outcome.edits.push((path.into(), file));
        }
        Ok(is_needed)
    }

    fn note_unused(&mut self, path: &[u8], file: &File, cause: &str) {
        let cause = Error::refused(cause).at(self.stack.layer_path(file)).about(path).to_string();
        self.outcome.unused.push(Unused { layer: file.layer(), path: path.into(), cause });
    }

    /// Does whatever makes the game load this file.
    fn take_source(&mut self, path: &[u8], file: &File) {
        let is_lowest_pack =
            self.heights[&file.layer()] == 0 && self.finished.contains(&file.layer());
        if is_lowest_pack || self.stack.roles().is_the_games(file.layer()) {
            return;
        }
        let import_of = |source: &[u8]| self.file_at(&[source, IMPORT].concat());
        let import = import_of(path).or_else(|| import_of(notes::image_behind(path)?));
        let converted = match import {
            Some(stub) => self.replace_import(path, file, stub),
            None if is_png(path) && self.exports.file_at(path).is_none() => {
                self.add_texture(path, file)
            }
            None => self.drop_remap(path, file),
        };
        if let Err(error) = converted {
            self.note_unused(path, file, error.cause());
        }
        if self.major_version >= 4
            && path::has_extension(path, "gd")
            && !self.finished.contains(&file.layer())
        {
            let class =
                self.before.classes.remove(&file.serial()).unwrap_or_else(|| notes::class_of(file));
            self.known.classes.insert(file.serial(), class.clone());
            if let Some((name, base)) = class {
                self.classes.push((Class { name, base, path: path::text(path) }, file.clone()));
            }
        }
    }

    fn drop_remap(&mut self, path: &[u8], file: &File) -> Result<()> {
        let remap_path = [path, REMAP].concat();
        let Some(remap) = self.file_at(&remap_path).filter(|remap| self.outranks(file, remap))
        else {
            return Ok(());
        };
        if self.stack.roles().is_real(remap.layer()) {
            // A mount cannot take a real file away, but an empty stub leads nowhere either.
            let empty = || Ok(Some(derive(Payload::in_memory(Vec::new()), path, file, &[])));
            self.put(&remap_path, &[file], empty)?;
        } else {
            self.outcome.edits.push((remap_path, None));
        }
        Ok(())
    }

    fn replace_import(&mut self, path: &[u8], file: &File, stub: &File) -> Result<()> {
        let targets = self.targets(stub);
        let existing: Vec<_> = targets.iter().filter_map(|target| self.file_at(target)).collect();
        // With no target, the editor was told to keep the file as it is.
        if targets.is_empty() || existing.iter().any(|target| !self.outranks(file, target)) {
            return Ok(());
        }
        let own_import = existing.iter().find(|target| target.layer() == file.layer());
        if !is_png(path) || !targets.iter().all(|target| texture::is_named_as_one(target)) {
            return match own_import {
                Some(_) => Ok(()),
                None if is_png(path) => Err(Error::refused(
                    "the game has imported this image as something other than a plain texture; \
                     export the mod from the editor as a pack",
                )),
                None => Err(Error::refused(notes::NEEDS_THE_EDITOR)),
            };
        }
        let mut is_used = false;
        for target in targets.iter() {
            let original = self.file_at(target).or(existing.first().copied());
            let inputs: Vec<_> = std::iter::once(file).chain(original).collect();
            is_used |= self.put(target, &inputs, || {
                if own_import.is_some_and(|own| texture::shows(own, file)) {
                    return Ok(None);
                }
                let others = Vec::from_iter(original.map(|original| (&target[..], original)));
                Ok(Some(derive(texture::wrap(target, file, original)?, path, file, &others)))
            })?;
        }
        if is_used && !existing.is_empty() && self.exports.file_at(path).is_none() {
            self.outcome.spent.push(path.into());
        }
        Ok(())
    }

    /// Gives a new PNG a texture and a stub, under the names that the editor would.
    fn add_texture(&mut self, path: &[u8], file: &File) -> Result<()> {
        let (folder, extension, class) = if self.major_version >= 4 {
            (".godot/imported", "ctex", "CompressedTexture2D")
        } else {
            (".import", "stex", "StreamTexture")
        };
        let hash = u128::from_be_bytes(Md5::digest([PATH_PREFIX, path].concat()).into());
        let is_plain = |letter: &char| letter.is_alphanumeric() || "._- ".contains(*letter);
        let name: String =
            path::text(path::split(path).1).chars().filter(is_plain).take(50).collect();
        let target = format!("{folder}/{name}-{hash:032x}.{extension}");
        self.put(target.as_bytes(), &[file], || {
            Ok(Some(derive(texture::wrap(target.as_bytes(), file, None)?, path, file, &[])))
        })?;
        self.put(&[path, IMPORT].concat(), &[file], || {
            let stub = format!(
                "[remap]\n\nimporter=\"texture\"\ntype=\"{class}\"\npath=\"res://{target}\"\n"
            );
            Ok(Some(derive(Payload::in_memory(stub.into()), path, file, &[])))
        })?;
        Ok(())
    }

    /// Shows a texture under the name of its source, with `.png` added if that has another extension.
    fn add_preview(&mut self, source: &[u8], stub: &File) {
        let path = if is_png(source) { source.to_vec() } else { [source, b".png"].concat() };
        let targets = self.targets(stub);
        let mut textures = targets.iter().filter(|target| texture::is_named_as_one(target));
        let Some((target, texture)) =
            textures.find_map(|target| Some((target, self.file_at(target)?)))
        else {
            return;
        };
        let (folder, name) = path::split(&path);
        let above = self.stack.root().folder_at(folder);
        let is_free =
            above.is_some_and(|above| above.get(name).is_none() && !above.has_whiteout(name));
        if !is_free || name.len() > NAME_MAX || self.stack.rules().excludes(folder, name) {
            return;
        }
        _ = self.put(&path, &[texture], || {
            let Some(payload) = texture::as_png(texture) else { return Ok(None) };
            let mut preview = derive(payload, target, texture, &[]);
            preview.role = Role::Preview;
            Ok(Some(preview))
        });
    }

    /// Combines the layers' versions of a file that describes the whole project.
    fn unite(&mut self, path: &[u8]) {
        let stack = self.stack;
        let roles = stack.roles();
        let layers = stack.layers().iter();
        let layers = layers
            .filter(|layer| roles.game_archive.is_none() || Some(layer.id()) != roles.game_folder);
        let versions: Vec<_> = layers.filter_map(|layer| stack.file_in(layer, path)).collect();
        let declared =
            if path == project::CLASSES { std::mem::take(&mut self.classes) } else { Vec::new() };
        let (classes, scripts): (Vec<_>, Vec<_>) = declared.into_iter().unzip();
        let inputs: Vec<_> = versions.iter().chain(&scripts).collect();
        let Some((&top, others)) = inputs.split_last() else { return };
        if versions.len() < 2 && scripts.is_empty() {
            return;
        }
        let served = self.file_at(path);
        let united = self.put(path, &inputs, || {
            let payload = Payload::in_memory(project::unite(path, &versions, &classes)?);
            if let Some(served) = served
                && served.open()?.same_content(&payload)?
                && versions.len() <= 2
            {
                return Ok(None);
            }
            let others: Vec<_> = others.iter().map(|file| (path, *file)).collect();
            Ok(Some(derive(payload, path, top, &others)))
        });
        if let Err(error) = united {
            self.note_unused(path, top, &format!("it cannot be combined with the game's: {error}"));
        }
    }
}
