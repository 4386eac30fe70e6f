//! Defines [`Layer`], which is either an archive or a loose folder, and opens a path as the right
//! one of the two.

use std::path::Path;
use std::sync::Arc;

use super::archive::layer::Storage;
use super::loose::written;
use super::{
    ArchiveLayer, Basis, Context, Item, Kind, LayerId, LooseFolder, LooseLayer, Place, Spec,
    Target, formats,
};
use crate::disk::{Disk, VisitedPaths};
use crate::error::{Error, ErrorKind, Result};
use crate::format::Format;
use crate::path::{self, Case, Escaped};

/// The largest file that `read_small` reads.
const LARGEST_SMALL_FILE: u64 = 16 << 20;

/// One source of files in a stack, as it was when it was last read from the disk. A clone shares
/// all of its files.
#[derive(Clone)]
pub enum Layer {
    Archive(ArchiveLayer),
    Loose(LooseLayer),
}

impl Layer {
    /// Opens a source as whatever its content shows it to be. A loose folder is not scanned until
    /// [`Self::load`] is called.
    pub fn open(context: &Arc<Context>, spec: &Spec) -> Result<Self> {
        let mut layer = match spec.kind {
            Kind::Source => Self::recognise(context, spec)?,
            Kind::Loose if is_a_file(context, &spec.path) => {
                Self::Archive(ArchiveLayer::open_as(context, &spec.path, Storage::Unopened, None)?)
            }
            _ => Self::Loose(LooseLayer::new(&spec.path)),
        };
        if spec.is_mod {
            layer.make_mod();
        }
        if let Some(to) = &spec.to {
            let place =
                Place { to: Target::folder(to)?, basis: Basis::Directed, ..layer.place().clone() };
            layer.set_place(context, place)?;
        }
        Ok(layer)
    }

    /// Opens a path as a folder, an archive, a folder within an archive, or a single plain file.
    fn recognise(context: &Context, spec: &Spec) -> Result<Self> {
        let path = &*spec.path;
        let resolve = |path: &Path| {
            context.disk.resolve(path, &mut VisitedPaths::new()).map(|(_, metadata)| metadata)
        };
        let (file, metadata) = match resolve(path) {
            Ok(metadata) => (path, metadata),
            Err(error) => {
                let found =
                    path.ancestors().skip(1).find_map(|above| Some((above, resolve(above).ok()?)));
                found
                    .filter(|(_, metadata)| metadata.is_file())
                    .ok_or_else(|| Error::from(error).at(path))?
            }
        };
        let mut storage = Storage::of(context, file)?;
        if metadata.is_dir() && matches!(storage, Storage::File) {
            return Ok(Self::Loose(LooseLayer::new(path)));
        }
        let may_be_plain = (spec.is_mod || spec.to.is_some() || spec.target != Target::Automatic)
            && file == path
            && metadata.is_file();
        if may_be_plain && spec.is_mod {
            storage = storage.for_mod(context, file)?;
        }
        if may_be_plain
            && matches!(storage, Storage::File)
            && !formats::is_named_as_archive(file)
            && !formats::looks_like_archive(&context.disk.open(file, &mut VisitedPaths::new())?)?
        {
            return Ok(Self::Archive(ArchiveLayer::open_as(
                context,
                file,
                Storage::Unopened,
                None,
            )?));
        }
        let mut layer = ArchiveLayer::open_as(context, file, storage, spec.encoding.clone())
            .map_err(|error| {
                let is_unknown = may_be_plain
                    && error.kind() == ErrorKind::Unsupported
                    && !formats::is_named_as_download(file);
                if is_unknown {
                    error.hint("to place it as a plain file, write loose: before its path")
                } else {
                    error
                }
            })?;
        layer.place.from = path::normalise(path::bytes(path.strip_prefix(file).unwrap_or(path)));
        layer.given = path.into();
        Ok(Self::Archive(layer))
    }

    /// Marks the layer as a mod, which hides its junk, such as `__MACOSX` and `Thumbs.db`. A loose
    /// folder must be marked before it is loaded.
    pub fn make_mod(&mut self) {
        match self {
            Self::Archive(layer) => layer.is_mod = true,
            Self::Loose(layer) => layer.make_mod(),
        }
    }

    /// Whether the user has given the layer as a mod, such as with `--mods` or as a MOD of `play`, and
    /// not as a plain layer. A mod is placed in the game, and its junk is hidden.
    pub fn is_mod(&self) -> bool {
        match self {
            Self::Archive(layer) => layer.is_mod,
            Self::Loose(layer) => layer.is_mod(),
        }
    }

    pub fn place(&self) -> &Place {
        match self {
            Self::Archive(layer) => layer.place(),
            Self::Loose(layer) => layer.place(),
        }
    }

    pub fn set_place(&mut self, context: &Arc<Context>, place: Place) -> Result<()> {
        match self {
            Self::Archive(layer) => layer.place = place,
            Self::Loose(layer) => layer.set_place(context, place)?,
        }
        Ok(())
    }

    /// Scans a loose folder, and does nothing for an archive. The tree's case rule must be set in
    /// `context` by now.
    pub fn load(&mut self, context: &Arc<Context>) -> Result<()> {
        if let Self::Loose(layer) = self { layer.load(context) } else { Ok(()) }
    }

    /// Calls `visitor` with the path that each of the layer's files has in the tree. For a
    /// whiteout, `visitor` gets the path that the whiteout deletes.
    pub fn visit_paths(&self, visitor: &mut dyn FnMut(&[u8])) {
        let mut visit = |path: &[u8], is_empty: &dyn Fn() -> bool| {
            let (folder, name) = path::split(path);
            match name.strip_prefix(path::WHITEOUT).filter(|_| is_empty()) {
                Some(target) => visitor(&path::join(folder, target)),
                None => visitor(path),
            }
        };
        let layer = match self {
            Self::Archive(layer) => layer,
            Self::Loose(layer) => {
                return layer
                    .root()
                    .visit(b"", &mut |path, file| visit(path, &|| file.rough_size() == 0));
            }
        };
        let archive = layer.archive();
        let names = layer.entry_names();
        for entry in (0..archive.len()).filter(|&entry| !archive.is_folder(entry)) {
            let Some(path) = archive.path(entry).or_else(|| names?.name(entry)).map(path::tidy)
            else {
                continue;
            };
            let is_junk = layer.is_mod && path::components(&path).any(crate::junk::is_junk);
            if is_junk || path::split(&path).1 == path::PATCH_RECORD {
                continue;
            } else if let Some(path) = layer.place.apply(Case::Insensitive, &path) {
                visit(&path, &|| archive.is_whiteout(entry));
            }
        }
    }

    /// Calls `visitor` with the path in the tree of each folder that the layer lists, even an empty
    /// one.
    pub fn visit_folders(&self, visitor: &mut dyn FnMut(&[u8])) {
        let layer = match self {
            Self::Archive(layer) => layer,
            Self::Loose(layer) => return visit_loose_folders(layer.root(), b"", visitor),
        };
        let archive = layer.archive();
        for entry in (0..archive.len()).filter(|&entry| archive.is_folder(entry)) {
            let path = path::normalise(archive.path(entry).unwrap_or_default());
            if let Some(path) = layer.place.apply(Case::Insensitive, &path) {
                visitor(&path);
            }
        }
    }

    /// Reads a small file, such as a mod's manifest, by its path in a layer that has not been
    /// placed yet. The result is `None` if the file is missing, too large or unreadable.
    pub fn read_small(&self, path: &[u8]) -> Option<Vec<u8>> {
        let payload = match self {
            Self::Archive(layer) => {
                let archive = layer.archive();
                let wanted = path::join(&layer.place.from, path);
                let is_wanted = |entry: &usize| {
                    archive
                        .path(*entry)
                        .is_some_and(|stored| Case::Insensitive.same(&path::tidy(stored), &wanted))
                };
                archive.open((0..archive.len()).find(is_wanted)?)
            }
            Self::Loose(layer) => {
                let (folders, name) = path::split(path);
                let folder = path::components(folders)
                    .try_fold(layer.root(), |above, name| above.folder(Case::Sensitive, name))?;
                let Item::File(file) = &folder.find(name)?.item else { return None };
                file.open()
            }
        };
        payload.ok().filter(|payload| payload.size() <= LARGEST_SMALL_FILE)?.read().ok()
    }

    /// Whether the layer is known to use the game's own paths, so that placement must not move it.
    /// That is so for a patch, a write folder, and an archive that stores hashes of its paths.
    pub fn is_laid_out_like_game(&self, disk: &Disk) -> bool {
        match self {
            Self::Archive(layer) => {
                layer.archive().is_patch() || layer.archive().hashed().is_some()
            }
            Self::Loose(layer) => written::is_marked(&disk.direct_path(layer.real())),
        }
    }

    /// Returns the argument `SOURCE -> FOLDER` that would give this layer the place `place`. It is
    /// quoted, so that the user can paste it into a shell or a list of mods.
    pub fn argument_for(&self, place: &Place) -> String {
        let given = path::bytes(self.path());
        let source = path::join(given.strip_suffix(b"/").unwrap_or(given), &place.from);
        let source = Escaped(source.strip_suffix(b"/").unwrap_or(&source));
        let is_unopened = self.kind() == crate::format::single::FORMAT.name;
        let prefix = if is_unopened { "loose:" } else { "" };
        let to = Escaped(if place.to.is_empty() { b"." } else { &place.to });
        format!("'{}'", format!("{prefix}{source} -> {to}").replace('\'', r"'\''"))
    }

    /// Calls `visitor` for each file that the layer's `.arcfsignore` hides, with the path that it would
    /// have in the tree.
    pub fn visit_ignored(
        &self,
        context: &Arc<Context>,
        visitor: &mut dyn FnMut(&[u8]),
    ) -> Result<()> {
        let filter = match self {
            Self::Archive(layer) => &layer.filter(context)?,
            Self::Loose(layer) => &**layer.filter(),
        };
        let mut visit = |path: &[u8]| {
            let shown = self.place().apply(Case::Insensitive, path);
            if let Some(shown) = shown.filter(|_| filter.ignores(path, false)) {
                visitor(&shown);
            }
        };
        if !filter.has_ignores() {
            return Ok(());
        }
        match self {
            Self::Loose(layer) => layer.unfiltered(context)?.visit(b"", &mut |path, _| visit(path)),
            Self::Archive(layer) => {
                let archive = layer.archive();
                let files = (0..archive.len()).filter(|&entry| !archive.is_folder(entry));
                for stored in files.filter_map(|entry| archive.path(entry)) {
                    visit(&path::tidy(stored));
                }
            }
        }
        Ok(())
    }

    pub fn id(&self) -> LayerId {
        match self {
            Self::Archive(layer) => layer.archive().layer,
            Self::Loose(layer) => layer.id(),
        }
    }

    /// A value that changes whenever a path may have been added to the layer or removed from it.
    pub fn paths_version(&self) -> (LayerId, u64) {
        match self {
            Self::Archive(layer) => (self.id(), layer.version()),
            Self::Loose(layer) => (self.id(), layer.renamings()),
        }
    }

    /// The layer's path, as the user gave it.
    pub fn path(&self) -> &Path {
        match self {
            Self::Archive(layer) => &layer.given,
            Self::Loose(layer) => layer.path(),
        }
    }

    pub fn archive(&self) -> Option<&ArchiveLayer> {
        match self {
            Self::Archive(layer) => Some(layer),
            Self::Loose(_) => None,
        }
    }

    pub fn loose(&self) -> Option<&LooseLayer> {
        match self {
            Self::Archive(_) => None,
            Self::Loose(layer) => Some(layer),
        }
    }

    /// The archive's format, or `None` for a loose folder.
    pub fn format(&self) -> Option<&'static Format> {
        self.archive().map(|layer| layer.archive().format())
    }

    pub fn kind(&self) -> &'static str {
        self.format().map_or("loose", |format| format.name)
    }
}

fn is_a_file(context: &Context, path: &Path) -> bool {
    context
        .disk
        .resolve(path, &mut VisitedPaths::new())
        .is_ok_and(|(_, metadata)| metadata.is_file())
}

fn visit_loose_folders(folder: &LooseFolder, prefix: &[u8], visitor: &mut dyn FnMut(&[u8])) {
    for entry in folder.entries.iter() {
        if let Item::Folder(inner) = &entry.item {
            let path = path::join(prefix, &entry.name);
            visitor(&path);
            visit_loose_folders(inner, &path, visitor);
        }
    }
}
