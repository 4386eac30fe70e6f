//! A Polyphase game: which paks it tries, and what can keep a mod from reaching it.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashSet;

use super::polyphase_config::RegistryConfig;
use super::registry;
use crate::layer::{File, LayerId};
use crate::pak::rules::FILE_NAME;
use crate::path::{self, Case, Escaped};
use crate::tree::Stack;

/// How many paths one note names.
const MOST_NAMED: usize = 3;

/// What is known of one installed Polyphase game.
pub struct Polyphase {
    /// The folder that has the project's assets and scripts. It is empty if there is none.
    project: Vec<u8>,
    pub config: Arc<RegistryConfig>,
}

impl Polyphase {
    /// The game in `folder`, whose archive is `pak`.
    pub fn with_pak(stack: &Stack, folder: &Path, pak: &Path) -> Self {
        let within = path::bytes(pak.strip_prefix(folder).unwrap_or(Path::new("")));
        let registry = registry::find(stack).map(|(path, _)| path);
        let project = match path::split(within).0 {
            b"" => path::split(registry.as_deref().unwrap_or_default()).0,
            beside_pak => beside_pak,
        };
        // With no registry to turn to, the engine must find its assets by looking.
        let config = RegistryConfig::new(registry.is_some().then_some(project));
        Self { project: project.into(), config: Arc::new(config) }
    }

    /// A game that was shipped as loose files, if the tree has a registry.
    pub fn without_pak(stack: &Stack) -> Option<Self> {
        let (registry, _) = registry::find(stack)?;
        let project = path::split(&registry).0.into();
        Some(Self { project, config: Arc::new(RegistryConfig::new(None)) })
    }

    /// The engine tries `Content.pak` in its root and in the project's folder, and nowhere else.
    pub fn would_try(&self, path: &[u8]) -> bool {
        let (folder, name) = path::split(path);
        Case::Insensitive.same(name, FILE_NAME.as_bytes())
            && (folder.is_empty() || Case::Insensitive.same(folder, &self.project))
    }

    pub fn notes(&self, stack: &Stack) -> Vec<String> {
        let mut notes = Vec::new();
        let files = stack.root().files(b"");
        for (path, file) in &files {
            if stack.roles().game_folder == Some(file.layer()) && is_pak(path, file) {
                notes.push(format!(
                    "{}: if the game opens this pak, its files win over the mods'; to put it beneath \
                     them, name it before them as a mod",
                    Escaped(path)
                ));
            }
        }
        notes.extend(embedded_notes(stack, &files));
        notes
    }
}

fn is_pak(path: &[u8], file: &File) -> bool {
    let head = || file.open_to_peek().and_then(|payload| payload.head(16)).unwrap_or_default();
    path::has_extension(path, "pak") && head().starts_with(crate::pak::FORMAT.magic)
}

/// An embedded build has its assets and scripts inside its program, and those win over everything. Its
/// registry gives it away by listing assets that the game has no file for.
fn embedded_notes(stack: &Stack, files: &[(Vec<u8>, File)]) -> Vec<String> {
    let roles = stack.roles();
    let game = stack.tree_of(|layer| roles.is_the_games(layer));
    let is_in_game = |path: &[u8]| game.find_path(path).is_some();
    let Some((registry_path, _)) = registry::find(stack) else { return Vec::new() };
    let Some((_, node)) = game.find_path(&registry_path) else { return Vec::new() };
    let Some(own) = node.file() else { return Vec::new() };
    let mut embedded = HashSet::default();
    for key in registry::keys(stack, &(registry_path, own.clone())) {
        if !is_in_game(&key) {
            embedded.insert(stack.rules().case.key(&key).into_owned());
        }
    }
    let has_scripts = game.files(b"").iter().any(|(path, _)| path::has_extension(path, "lua"));
    if embedded.is_empty() {
        return Vec::new();
    }

    let is_ignored = |path: &[u8]| {
        let asset = crate::pak::media::asset_of(path).unwrap_or(path);
        embedded.contains(&*stack.rules().case.key(asset))
            || (path::has_extension(path, "lua") && !has_scripts)
    };
    let ignored_in = |layer: LayerId| -> Vec<String> {
        let own = files.iter().filter(|(path, file)| file.layer() == layer && is_ignored(path));
        own.map(|(path, _)| Escaped(path).to_string()).collect()
    };
    let mut notes = Vec::new();
    for layer in stack.layers().iter().filter(|layer| !roles.is_the_games(layer.id())) {
        let mut ignored = ignored_in(layer.id());
        if ignored.len() > MOST_NAMED {
            let more = ignored.split_off(MOST_NAMED).len();
            ignored.push(format!("and {more} more"));
        }
        if !ignored.is_empty() {
            notes.push(format!(
                "{}: the game has its assets and scripts embedded in its program, and will ignore \
                 what replaces one of them: {}",
                path::escaped(layer.path()),
                ignored.join(", ")
            ));
        }
    }
    notes
}
