//! Completes a Polyphase `AssetRegistry.txt`. An asset that it lacks does not exist for the game.

use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::format::Payload;
use crate::layer::{DerivedFile, File, Layer, LayerId};
use crate::pak::asset::{self, REGISTRY_NAME, Registry};
use crate::pak::{self, container};
use crate::path;
use crate::tree::{Deriver, Stack};

type Located = (Vec<u8>, File);

/// Adds a line for each unlisted asset. Its mutex guards the last result.
#[derive(Default)]
pub struct CompleteRegistry(Mutex<Option<Derived>>);

struct Derived {
    paths_versions: Vec<(LayerId, u64)>,
    /// The registry and the unlisted assets.
    inputs: Vec<Located>,
    output: Option<Located>,
}

impl Deriver for CompleteRegistry {
    fn derive(&self, stack: &Stack) -> Vec<(Vec<u8>, Option<File>)> {
        let mut last = self.0.lock();
        let paths_versions: Vec<_> = stack.layers().iter().map(Layer::paths_version).collect();
        let is_current = |(path, file): &Located| {
            stack.find_file(path).is_some_and(|it| it.serial() == file.serial())
        };
        if !last.as_ref().is_some_and(|it| {
            it.paths_versions == paths_versions && it.inputs.iter().all(is_current)
        }) {
            let inputs = find(stack).map_or_else(Vec::new, |registry| {
                let unlisted =
                    unlisted(stack, &registry).inspect_err(|error| log::warn!("{error}"));
                [vec![registry], unlisted.unwrap_or_default()].concat()
            });
            let serials =
                |inputs: &[Located]| Vec::from_iter(inputs.iter().map(|it| it.1.serial()));
            let output = match last.take().filter(|it| serials(&it.inputs) == serials(&inputs)) {
                Some(same) => same.output,
                None => complete(stack, &inputs),
            };
            *last = Some(Derived { paths_versions, inputs, output });
        }
        last.iter()
            .flat_map(|it| it.output.clone())
            .map(|(path, file)| (path, Some(file)))
            .collect()
    }
}

/// The project's registry. Of several, that is the one whose folder is named like a project file.
pub fn find(stack: &Stack) -> Option<Located> {
    let root = stack.root();
    let registries = root.children().filter_map(|(name, node)| {
        let (folder, project) = (node.folder()?, [name, b".octp"].concat());
        let (listed, registry) = folder.find(REGISTRY_NAME)?;
        let is_a_project = root.get(&project).or(folder.get(&project)).is_some();
        Some((!is_a_project, path::join(name, listed), registry.file()?.clone()))
    });
    registries.min_by_key(|it| it.0).map(|(_, path, file)| (path, file))
}

/// The content as the engine reads it, even if the stack leaves containers scrambled.
fn plain(stack: &Stack, file: &File) -> Result<Payload> {
    let payload = file.open()?;
    Ok(match container::Header::of(&payload)? {
        Some(header) => {
            header.unwrap(payload, stack.context().pepper, container::DAMAGED_OR_OTHER_PEPPER)
        }
        None => payload,
    })
}

fn read(stack: &Stack, (path, file): &Located) -> Result<Registry> {
    plain(stack, file).and_then(|it| it.read()).map(Registry).map_err(|error| error.about(path))
}

/// The assets of the tree that `registry` lacks.
pub fn unlisted(stack: &Stack, registry: &Located) -> Result<Vec<Located>> {
    let (case, project) = (stack.rules().case, path::split(&registry.0).0);
    let listed: HashSet<_> =
        read(stack, registry)?.entries().map(|(_, key)| case.key(&key).into_owned()).collect();
    let mut unlisted = Vec::new();
    stack.root().walk(b"", &mut |path, node| {
        let Some(file) = node.file().filter(|_| path.ends_with(b".oct") && pak::rules::wraps(path))
        else {
            return;
        };
        // People keep mods and backups in the game's folder, where the engine does not look.
        let top = path::parts(path).next().unwrap_or_default();
        let is_stray =
            stack.roles().game_folder == Some(file.layer()) && top != project && top != b"Engine";
        if !is_stray && !listed.contains(&*case.key(path)) {
            unlisted.push((path.into(), file.clone()));
        }
    });
    Ok(unlisted)
}

/// `inputs` are the registry, and then the assets that it lacks. `None` if no line can be added.
fn complete(stack: &Stack, inputs: &[Located]) -> Option<Located> {
    let (located @ (path, file), unlisted) = inputs.split_first().filter(|it| !it.1.is_empty())?;
    let registry = read(stack, located).ok()?;
    // A type of the game's own can be named only by a line in some layer's registry.
    let of_layer = |layer: &Layer| read(stack, &(path.clone(), stack.file_in(layer, path)?)).ok();
    let registries: Vec<_> = stack.layers().iter().filter_map(of_layer).collect();
    let types: HashSet<&[u8]> =
        registries.iter().flat_map(Registry::entries).map(|(name, _)| name).collect();

    let line = |(key, asset): &Located| {
        let header = asset::Header::parse(&plain(stack, asset)?.head(asset::HEADER_SIZE)?);
        let line = header.ok_or("it is no Polyphase asset").and_then(|header| {
            let line =
                header.registry_line(key, types.iter().copied()).ok_or("its type is unknown")?;
            if key.iter().any(|byte| b",\r\n".contains(byte)) {
                Err("its path has a comma or a line end")
            } else {
                Ok(line)
            }
        });
        line.map_err(|cause| Error::unsupported(cause).at(stack.layer_path(asset)).about(key))
    };
    let note = |error: &Error| log::info!("{error}; the registry still lacks it");
    let lines: Vec<_> =
        unlisted.iter().filter_map(|asset| line(asset).inspect_err(note).ok()).collect();
    if lines.is_empty() {
        return None;
    }
    let modified = inputs.iter().map(|(_, file)| file.modified()).max()?;
    let derived =
        DerivedFile::new(Payload::in_memory(registry.with_lines(&lines)), file.layer(), modified);
    Some((path.clone(), File::Derived(Arc::new(derived))))
}
