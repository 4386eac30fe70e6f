//! A stack of layers, and the tree that they make.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::layout::{self, LaidOut};
use super::merge::Merge;
use super::precedence::{LooseFirst, whiteout_target};
use super::{Candidate, Folder, Node, Outcome, Part, Rules};
use crate::archive;
use crate::disk::{Disk, VisitedPaths};
use crate::error::{At, Error, Result};
use crate::glob::Globs;
use crate::layer::{
    Archive, ArchiveLayer, Changes, Context, Exclusions, File, Layer, LayerId, LooseLayer,
    NameSource, Spec, Warning, game,
};
use crate::pak::Pepper;
use crate::path::{self, Case, Escaped};
use crate::volume::segments::SegmentFolder;
use crate::volume::{self, NameHash, Naming};

/// What the user chose about a stack: its layers, and how to read them.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// From the bottom up.
    pub layers: Vec<Spec>,
    /// `None` ignores case if any layer's engine does.
    pub case: Option<Case>,
    pub subdir: Vec<u8>,
    pub exclude: Vec<String>,
    pub names: Vec<PathBuf>,
    pub pepper: Pepper,
    /// A pak that has the engine's own peppers opens too.
    pub pepper_is_optional: bool,
    pub volume: Option<String>,
    pub raw: bool,
    /// The files will be read for a long time, through changes on disk.
    pub is_long_lived: bool,
    /// Links may not lead out of their layer.
    pub confine: bool,
    /// The real paths of loose files and folders to leave out.
    pub hidden: Vec<PathBuf>,
}

/// An archive laid out as folders.
#[derive(Clone)]
struct View {
    archive: Arc<Archive>,
    laid_out: Arc<LaidOut>,
    /// For a volume, the `paths_version` of each layer when the names were gathered.
    lenders: Vec<(LayerId, u64)>,
    /// With the names that other layers lend.
    naming: Option<Arc<Naming>>,
}

/// The two layers of an installed game.
#[derive(Clone, Copy)]
pub struct Game {
    pub folder: LayerId,
    pub archive: LayerId,
}

/// A list of layers, and the tree that they make. It has no lock of its own. Cloning it copies no
/// files, so a slow change can be prepared on a clone while the original is in use.
#[derive(Clone)]
pub struct Stack {
    context: Arc<Context>,
    /// From the bottom up.
    layers: Vec<Layer>,
    /// One for each archive layer.
    views: HashMap<LayerId, View>,
    rules: Rules,
    subdir: Vec<u8>,
    hidden: Vec<PathBuf>,
    game: Option<Game>,
    root: Arc<Folder>,
}

impl Stack {
    pub fn context_for(options: &Options, disk: Disk) -> Result<Context> {
        Ok(Context {
            disk,
            pepper: options.pepper,
            pepper_is_optional: options.pepper_is_optional,
            raw: options.raw,
            confine: options.confine,
            hashes_loose_files: options.is_long_lived,
            volume: options.volume.clone(),
            names: options.names.iter().map(|path| NameSource::new(path)).collect::<Result<_>>()?,
            ..Context::default()
        })
    }

    pub fn open(options: &Options, disk: Disk) -> Result<Self> {
        let context = Arc::new(Self::context_for(options, disk)?);
        let (mut layers, game) = open_layers(&context, &options.layers)?;

        let formats = || layers.iter().filter_map(Layer::format);
        let folds = formats().any(|format| format.case == Case::Insensitive);
        let case = options.case.unwrap_or(if folds { Case::Insensitive } else { Case::Sensitive });
        let is_cecal =
            |id| layers.iter().any(|it| it.id() == id && it.format() == Some(&archive::FORMAT));
        let rules = Rules {
            case,
            keep_both: formats().any(|format| *format == volume::FORMAT),
            exclude: Arc::new(Globs::new(&options.exclude, case)?),
            hidden: HashSet::default(),
            loose_first: game.filter(|game| is_cecal(game.archive)).map(|game| LooseFirst {
                name: archive::rules::SETTINGS,
                folder: game.folder,
                above: game.archive,
            }),
        };
        let subdir = path::normalise(&options.subdir);
        context.exclusions.get_or_init(|| Exclusions {
            globs: rules.exclude.clone(),
            subdir: subdir.clone(),
            case,
        });
        for layer in &mut layers {
            if let Layer::Loose(layer) = layer {
                layer.load(&context)?;
            }
        }
        let mut stack = Self {
            views: HashMap::default(),
            subdir,
            hidden: options.hidden.clone(),
            root: Arc::new(Folder::empty()),
            context,
            layers,
            rules,
            game,
        };
        stack.rebuild(false)?;
        if stack.root_parts().is_empty() {
            let cause = format!("--subdir {}: the tree has no such folder", Escaped(&stack.subdir));
            return Err(Error::refused(cause));
        }
        Ok(stack)
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// `None` once the layer has left the stack.
    pub fn layer(&self, id: LayerId) -> Option<&Layer> {
        self.layers.iter().find(|layer| layer.id() == id)
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub fn root(&self) -> &Arc<Folder> {
        &self.root
    }

    pub fn game(&self) -> Option<Game> {
        self.game
    }

    pub fn subdir(&self) -> &[u8] {
        &self.subdir
    }

    pub fn has_subdir(&self) -> bool {
        !self.subdir.is_empty()
    }

    /// The archive, if it is the only layer.
    pub fn sole_archive(&self) -> Option<&ArchiveLayer> {
        self.layers.first().filter(|_| self.layers.len() == 1)?.archive()
    }

    /// The names known for a layer that is a volume.
    pub fn naming(&self, layer: &Layer) -> Option<&Naming> {
        self.views.get(&layer.id())?.naming.as_deref()
    }

    pub fn take_warnings(&self) -> Vec<Warning> {
        std::mem::take(&mut self.context.warnings.lock())
    }

    /// Logs the warnings, or if `strict`, refuses the first.
    pub fn report_warnings(&self, strict: bool) -> Result<()> {
        self.take_warnings().into_iter().try_for_each(|warning| warning.report(strict))
    }

    /// Fails if there are volumes, and none is the one that was asked for by name.
    pub fn check_volume_name(&self) -> Result<()> {
        let Some(wanted) = &self.context.volume else { return Ok(()) };
        let volumes = || self.layers.iter().filter_map(Layer::archive);
        let found = volumes()
            .filter_map(ArchiveLayer::volume_name)
            .any(|name| name.eq_ignore_ascii_case(wanted));
        let Some(folder) = volumes().find_map(ArchiveLayer::segment_folder).filter(|_| !found)
        else {
            return Ok(());
        };
        let there = SegmentFolder::read(&self.context.disk, folder, &mut VisitedPaths::new())?
            .describe(&self.context.disk)?;
        Err(Error::refused(format!("has no volume named '{wanted}', only {there}")).at(folder))
    }

    /// Takes in changes to the loose layers.
    pub fn refresh(&mut self, changes: &Changes) -> Result<()> {
        let mut changed = false;
        for layer in &mut self.layers {
            if let Layer::Loose(layer) = layer {
                changed |= layer.refresh(&self.context, changes);
            }
        }
        if changed { self.rebuild(true) } else { Ok(()) }
    }

    /// Gives the stack a new list of layers. What was worked out for those that it has already is
    /// kept, wherever they now stand. If that fails, the stack stays as it is.
    pub fn set_layers(&mut self, layers: Vec<Layer>) -> Result<()> {
        let mut next = Self { layers, ..self.clone() };
        next.rebuild(true)?;
        *self = next;
        Ok(())
    }

    /// Puts a new version of a layer in place of the old one.
    pub fn replace(&mut self, next: Layer) -> Result<()> {
        let choose = |old: &Layer| if old.id() == next.id() { &next } else { old }.clone();
        self.set_layers(self.layers.iter().map(choose).collect())
    }

    /// Takes the layer `id` from `prepared`, a clone in which it was replaced. The work done for the
    /// clone is kept, and only what has changed here since is merged anew. Returns the old stack.
    pub fn adopt(&mut self, mut prepared: Self, id: LayerId) -> Result<Self> {
        let choose =
            |ours: &Layer| prepared.layer(id).filter(|_| ours.id() == id).unwrap_or(ours).clone();
        let layers = self.layers.iter().map(choose).collect();
        for (other, view) in self.views.iter().filter(|(other, _)| **other != id) {
            if !prepared.views.get(other).is_some_and(|it| Arc::ptr_eq(&it.archive, &view.archive))
            {
                prepared.views.insert(*other, view.clone());
            }
        }
        prepared.set_layers(layers)?;
        Ok(std::mem::replace(self, prepared))
    }

    fn rebuild(&mut self, has_tree: bool) -> Result<()> {
        let view =
            |layer: &ArchiveLayer| Ok((layer.archive().layer, self.view(layer).at(layer.path())?));
        self.views =
            self.layers.iter().filter_map(Layer::archive).map(view).collect::<Result<_>>()?;
        let archives = self.layers.iter().filter_map(Layer::archive);
        let archives = archives.flat_map(|layer| layer.stamps().real_paths());
        let cover = self.context.disk.cover.iter().map(|cover| &*cover.real);
        let hidden: HashSet<OsString> = archives
            .chain(cover)
            .chain(self.hidden.iter().map(PathBuf::as_path))
            .map(Into::into)
            .collect();

        let old = (has_tree && hidden == self.rules.hidden).then_some(&self.root);
        self.rules.hidden = hidden;
        let merge = Merge {
            rules: &self.rules,
            context: &self.context,
            starts_at_root: !self.has_subdir(),
        };
        self.root = merge.folder(self.root_parts(), b"", old);
        Ok(())
    }

    /// The archive as folders: the present view, unless the archive or its names have changed.
    fn view(&self, layer: &ArchiveLayer) -> Result<View> {
        let archive = layer.archive();
        let lenders = self.layers.iter().take_while(|_| layer.naming().is_some());
        let lenders: Vec<_> = lenders.map(Layer::paths_version).collect();
        let old = self.views.get(&archive.layer).filter(|view| Arc::ptr_eq(&view.archive, archive));
        if let Some(view) = old.filter(|view| view.lenders == lenders) {
            return Ok(view.clone());
        }
        let naming = self.borrow_names(layer);
        if let Some(view) = old.filter(|view| view.naming == naming) {
            return Ok(View { lenders, ..view.clone() });
        }
        let laid_out = layout::lay_out(archive, naming.as_deref(), self.rules.case)?;
        if naming.is_none() && !laid_out.odd.is_empty() {
            self.context.warn(layout::describe_renamed(archive, &laid_out.odd).at(layer.path()));
        }
        Ok(View { archive: archive.clone(), laid_out: Arc::new(laid_out), lenders, naming })
    }

    /// A volume's own names, and those that the paths of the other layers reveal.
    fn borrow_names(&self, layer: &ArchiveLayer) -> Option<Arc<Naming>> {
        let (own, volume) = (layer.naming()?, layer.archive().volume()?);
        if self.layers.len() == 1 || own.count() == volume.records().len() {
            return Some(own.clone());
        }
        let mut naming = Naming::clone(own);
        for other in self.layers.iter().filter(|other| other.id() != layer.archive().layer) {
            naming.learn(volume, |offer| offer_paths(other, offer));
        }
        Some(if naming == **own { own.clone() } else { Arc::new(naming) })
    }

    /// What the layers bring to the root of the tree. Nothing, if its folder does not exist.
    pub fn root_parts(&self) -> Vec<Part> {
        let part = |layer: &Layer| match layer {
            Layer::Loose(loose) => Part::Loose(layer.id(), loose.root().clone()),
            Layer::Archive(_) => {
                Part::Packed(layer.id(), self.views[&layer.id()].laid_out.root.clone())
            }
        };
        let mut parts: Vec<_> = self.layers.iter().map(part).collect();
        for name in path::parts(&self.subdir) {
            // The way may lead through the mount point, which is otherwise hidden.
            let is_it = |candidate: &Candidate| self.rules.case.same(candidate.name, name);
            parts = match self.rules.resolve(&mut self.rules.candidates_where(&parts, false, is_it))
            {
                Outcome::Folder(_, parts) => parts,
                _ => Vec::new(),
            };
        }
        parts
    }

    /// The layers that have something at `path`: first the one that serves it, then those that it
    /// hides or, for a folder, merges with, from the top down.
    pub fn providers(&self, path: &[u8]) -> Vec<LayerId> {
        let mut parts = self.root_parts();
        let mut layers: Vec<_> = parts.iter().rev().map(Part::layer).collect();
        // What a folder that lost holds at the same path is hidden too.
        let mut lost: Vec<Part> = Vec::new();
        for (depth, name) in
            path.split(|&byte| byte == b'/').filter(|name| !name.is_empty()).enumerate()
        {
            let is_it = |candidate: &Candidate| {
                self.rules.case.same(candidate.name, name) && !self.rules.is_hidden(candidate)
            };
            let mut namesakes =
                self.rules.candidates_where(&parts, depth == 0 && !self.has_subdir(), is_it);
            let outcome = self.rules.resolve(&mut namesakes);
            namesakes.reverse();
            namesakes.sort_by_key(|candidate| candidate.lost_to.is_some());
            let standing =
                namesakes.iter().take_while(|candidate| candidate.lost_to.is_none()).count();
            namesakes.extend(self.rules.candidates_where(&lost, false, is_it).iter().rev());

            layers = namesakes
                .iter()
                .filter(|candidate| !candidate.is_whiteout())
                .map(|candidate| candidate.layer)
                .collect();
            let still_lost = namesakes[standing..].iter().filter(|candidate| candidate.is_folder());
            (lost, parts) = (
                still_lost.filter_map(Candidate::part).collect(),
                if let Outcome::Folder(_, parts) = outcome { parts } else { Vec::new() },
            );
        }
        let mut seen = HashSet::default();
        layers.retain(|layer| seen.insert(*layer));
        layers
    }

    /// What is at a path that a user typed, with the path as it is listed.
    pub fn find(&self, path: &[u8]) -> Option<(Vec<u8>, Node)> {
        // A loose file's name can have a `\` in it.
        let literal = path.split(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b"."));
        self.root.descend(literal).or_else(|| self.root.descend(path::parts(path)))
    }

    /// The file that a game would get for this path, even one whose name the tree does not know.
    pub fn find_file(&self, path: &[u8]) -> Option<File> {
        let known = self.find(path).and_then(|(_, node)| node.own_file().cloned());
        let tidy = path::normalise(path);
        if known.is_some() || self.rules.exclude.covers(&tidy) {
            return known;
        }
        let names = [path, &tidy].map(|path| path::join(&self.subdir, path));
        let unnamed = |view: &View| {
            let (archive, odd) = (&view.archive, &view.laid_out.odd);
            let entry =
                names.iter().find_map(|name| archive.volume()?.find(&NameHash::of(name)))? as u32;
            odd.binary_search(&entry).is_ok().then(|| File::Packed(archive.clone(), entry))
        };
        self.layers.iter().rev().filter_map(|layer| self.views.get(&layer.id())).find_map(unnamed)
    }

    /// Every file, by path. Where the tree is one archive, the folders in each path are spelled as
    /// that entry spells them, and not as they are listed.
    pub fn files_as_stored(&self) -> Vec<(Vec<u8>, File)> {
        let mut files = self.root.files(b"");
        if self.sole_archive().is_some() && self.rules.case == Case::Insensitive {
            for (listed, file) in &mut files {
                let File::Packed(archive, entry) = file else { continue };
                let entry = *entry as usize;
                let stored =
                    archive.path(entry).or_else(|| self.naming(&self.layers[0])?.name(entry));
                let stored = path::normalise(stored.unwrap_or_default());
                if self.rules.case.same(&stored, listed) {
                    *listed = stored;
                }
            }
            files.sort_by(|a, b| a.0.cmp(&b.0));
        }
        files
    }

    /// The path of the layer that a file of this tree comes from.
    pub fn layer_path(&self, file: &File) -> &Path {
        self.layer(file.layer()).map_or(Path::new(""), Layer::path)
    }
}

fn open_layers(context: &Arc<Context>, specs: &[Spec]) -> Result<(Vec<Layer>, Option<Game>)> {
    let (mut layers, mut game) = (Vec::new(), None);
    for spec in specs {
        let layer = match spec {
            Spec::Source(path) => Layer::open(context, path)?,
            Spec::Loose(path) | Spec::Game(path) => Layer::Loose(LooseLayer::new(path)),
        };
        let folder = layer.id();
        layers.push(layer);
        if let Spec::Game(path) = spec {
            let archive = game::find_archive(context, path)?.map(Layer::Archive);
            game = archive.as_ref().map(|archive| Game { folder, archive: archive.id() });
            layers.extend(archive);
        }
    }
    if layers.is_empty() {
        return Err(Error::refused("no layer was given"));
    }
    Ok((layers, game))
}

/// Offers each of the layer's paths as a name for another layer's entry.
fn offer_paths(layer: &Layer, offer: &mut dyn FnMut(&[u8])) {
    match layer {
        Layer::Loose(layer) => layer.root().visit(b"", &mut |path, file| {
            let (folder, name) = path::split(path);
            match whiteout_target(name, file) {
                Some(target) => offer(&path::join(folder, target)),
                None => offer(path),
            }
        }),
        Layer::Archive(layer) => {
            let (archive, names) = (layer.archive(), layer.naming());
            let name = |entry| archive.path(entry).or_else(|| names?.name(entry));
            (0..archive.len()).filter_map(name).for_each(|path| offer(&path::normalise(path)));
            let shaders = names.iter().flat_map(|names| names.shaders());
            shaders.filter_map(|(.., name)| name).for_each(offer);
        }
    }
}
