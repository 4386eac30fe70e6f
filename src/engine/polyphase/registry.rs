//! Completes a Polyphase `AssetRegistry.txt`. An asset that it lacks does not exist for the game.

use foldhash::HashSet;
use parking_lot::Mutex;

use super::asset::Asset;
use crate::error::{Error, Result};
use crate::format::Payload;
use crate::layer::{DerivedFile, File, Input, Layer, LayerId};
use crate::pak;
use crate::pak::asset::{self, REGISTRY_NAME, Registry};
use crate::path;
use crate::tree::{Derived, Deriver, Stack};

type Located = (Vec<u8>, File);

/// Adds a line for each unlisted asset. Its mutex guards the last result.
#[derive(Default)]
pub struct CompleteRegistry(Mutex<Option<Completed>>);

struct Completed {
    paths_versions: Vec<(LayerId, u64)>,
    /// The registry and the unlisted assets.
    inputs: Vec<Located>,
    output: Option<Located>,
}

impl Deriver for CompleteRegistry {
    fn derive(&self, stack: &Stack) -> Derived {
        let mut last = self.0.lock();
        let paths_versions: Vec<_> = stack.layers().iter().map(Layer::paths_version).collect();
        let is_current = |(path, file): &Located| {
            stack.find_file(path).is_some_and(|current| current.version_id() == file.version_id())
        };
        if !last.as_ref().is_some_and(|known| {
            known.paths_versions == paths_versions && known.inputs.iter().all(is_current)
        }) {
            let inputs = find(stack).map_or_else(Vec::new, |registry| {
                let unlisted =
                    unlisted(stack, &registry).inspect_err(|error| log::warn!("{error}"));
                [vec![registry], unlisted.unwrap_or_default()].concat()
            });
            let version_ids = |inputs: &[Located]| {
                Vec::from_iter(inputs.iter().map(|(_, file)| file.version_id()))
            };
            let output = match last
                .take()
                .filter(|known| version_ids(&known.inputs) == version_ids(&inputs))
            {
                Some(same) => same.output,
                None => complete(stack, &inputs),
            };
            *last = Some(Completed { paths_versions, inputs, output });
        }
        let output = last.iter().flat_map(|completed| completed.output.clone());
        Derived::by_edits(stack.root(), output.map(|(path, file)| (path, Some(file))))
    }
}

/// The project's registry. Of several, that is the one whose folder is named like a project file.
pub fn find(stack: &Stack) -> Option<Located> {
    let root = stack.root();
    let registries = root.children().filter_map(|(name, node)| {
        let folder = node.folder()?;
        let project = [name, b".octp"].concat();
        let (listed, registry) = folder.find(REGISTRY_NAME)?;
        let is_a_project = root.get(&project).or(folder.get(&project)).is_some();
        Some((!is_a_project, path::join(name, listed), registry.file()?.clone()))
    });
    registries
        .min_by_key(|&(is_no_project, _, _)| is_no_project)
        .map(|(_, path, file)| (path, file))
}

fn read(stack: &Stack, (path, file): &Located) -> Result<Registry> {
    let text = Asset::peek(stack, file).and_then(|(asset, _)| asset.open()?.read());
    text.map(Registry).map_err(|error| error.about(path))
}

/// The paths that a registry lists. There are none if it cannot be read.
pub fn keys(stack: &Stack, registry: &Located) -> Vec<Vec<u8>> {
    let registry = read(stack, registry);
    registry.iter().flat_map(Registry::entries).map(|(_, key)| key).collect()
}

/// Names the types of assets. A game's own can be named only by a line in some layer's registry.
pub struct AssetTypes<'a> {
    stack: &'a Stack,
    own: HashSet<Vec<u8>>,
}

impl<'a> AssetTypes<'a> {
    pub fn new(stack: &'a Stack) -> Self {
        let path = find(stack).map(|(path, _)| path).unwrap_or_default();
        let mut own = HashSet::default();
        for file in stack.layers().iter().filter_map(|layer| stack.file_in(layer, &path)) {
            let registry = read(stack, &(path.clone(), file));
            own.extend(registry.iter().flat_map(Registry::entries).map(|(name, _)| name.into()));
        }
        Self { stack, own }
    }

    fn header_and_name(&self, file: &File) -> Result<(asset::Header, &[u8])> {
        let header = asset::Header::parse(&Asset::peek(self.stack, file)?.1);
        let header = header.ok_or_else(|| Error::unsupported("it is no Polyphase asset"))?;
        let name = header.type_name(self.own.iter().map(Vec::as_slice));
        Ok((header, name.ok_or_else(|| Error::unsupported("its type is unknown"))?))
    }

    /// It returns `None` unless it is an asset of a known type.
    pub fn of(&self, path: &[u8], file: &File) -> Option<String> {
        let found = path::has_extension(path, "oct").then(|| self.header_and_name(file).ok())??;
        Some(path::text(found.1))
    }
}

/// The assets of the tree that `registry` lacks.
pub fn unlisted(stack: &Stack, registry: &Located) -> Result<Vec<Located>> {
    let case = stack.rules().case;
    let project = path::split(&registry.0).0;
    let listed: HashSet<_> =
        read(stack, registry)?.entries().map(|(_, key)| case.key(&key).into_owned()).collect();
    let mut unlisted = Vec::new();
    stack.root().walk(b"", &mut |path, node| {
        let Some(file) = node.file().filter(|_| path.ends_with(b".oct") && pak::rules::wraps(path))
        else {
            return;
        };
        // People keep mods and backups in the game's folder, where the engine does not look.
        let top = path::components(path).next().unwrap_or_default();
        let is_stray =
            stack.roles().game_folder == Some(file.layer()) && top != project && top != b"Engine";
        if !is_stray && !listed.contains(&*case.key(path)) {
            unlisted.push((path.into(), file.clone()));
        }
    });
    Ok(unlisted)
}

/// Makes a registry with a line for each asset that it lacked. `inputs` are the registry, and then
/// those assets. It returns `None` if no line can be added.
fn complete(stack: &Stack, inputs: &[Located]) -> Option<Located> {
    let (located @ (path, _), unlisted) =
        inputs.split_first().filter(|(_, rest)| !rest.is_empty())?;
    let registry = read(stack, located).ok()?;
    let types = AssetTypes::new(stack);
    let line = |(key, asset): &Located| {
        let line = if key.iter().any(|byte| b",\r\n".contains(byte)) {
            Err(Error::unsupported("its path has a comma or a line end"))
        } else {
            types.header_and_name(asset).map(|(header, name)| header.registry_line(name, key))
        };
        line.map_err(|error| error.at(stack.layer_path(asset)).about(key))
    };
    let note = |error: &Error| log::info!("{error}; the registry still lacks it");
    let lines: Vec<_> =
        unlisted.iter().filter_map(|asset| line(asset).inspect_err(note).ok()).collect();
    if lines.is_empty() {
        return None;
    }
    let modified = inputs.iter().map(|(_, file)| file.modified()).max()?;
    let input = |(path, file): &Located| Input::new(file.layer(), path);
    let payload = Payload::in_memory(registry.with_lines(&lines));
    let derived =
        DerivedFile::new(payload, input(located), unlisted.iter().map(input).collect(), modified);
    Some((path.clone(), derived.into()))
}
