//! Collects what the mods' plain files declare, and enters it in the files that describe the project.

use super::pass::{Pass, derive};
use crate::engine::godot::classes::{Base, Class};
use crate::engine::godot::project::{self, Additions, ProjectFile};
use crate::engine::godot::stubs::{self, IMPORT, REMAP};
use crate::format::Payload;
use crate::godot::uid;
use crate::layer::File;
use crate::path;

/// A chain of scripts that extend each other is followed this far. It could be a circle.
const MOST_ANCESTORS: usize = 64;
/// A file states its `uid://` name within this many bytes of its start.
const UID_WITHIN: usize = 1024;

/// What the mods add to the project's lists, with the files that declare it.
#[derive(Default)]
pub struct Declarations {
    additions: Additions,
    declaring_files: Vec<(ProjectFile, File)>,
}

impl Declarations {
    /// Notes the class and the `uid://` name that a mod's file may declare. A pack has lists of its own.
    pub fn collect(&mut self, pass: &mut Pass, path: &[u8], file: &File) {
        if pass.is_finished(file) {
            return;
        }
        let is_new_engine = pass.version.major >= 4;
        if path::has_extension(path, "gd")
            && let Some(name) = pass.declaration(file).class_name
        {
            let base = base_of(pass, path, file)
                .unwrap_or(if is_new_engine { "RefCounted" } else { "Reference" }.into());
            self.additions.classes.push(Class { name, base, path: path.into() });
            let list = if is_new_engine { ProjectFile::Classes } else { ProjectFile::Settings };
            self.declaring_files.push((list, file.clone()));
        }
        if is_new_engine && let Some(named) = uid_in(pass, path, file) {
            self.additions.uids.push(named);
            self.declaring_files.push((ProjectFile::Uids, file.clone()));
        }
    }

    pub fn add_translation(&mut self, path: &[u8], table: &File) {
        self.additions.translations.push(path.into());
        self.declaring_files.push((ProjectFile::Settings, table.clone()));
    }

    /// Combines the layers' versions of each file that describes the project, and adds the declarations.
    pub fn enter_in_project(&self, pass: &mut Pass) {
        let stack = pass.stack;
        let roles = stack.roles();
        let major_version = pass.version.major;
        for list in ProjectFile::ALL {
            let path = &list.path(stubs::data_folder(pass.exports()))[..];
            let layers = stack.layers().iter().filter(|layer| {
                roles.game_archive.is_none() || Some(layer.id()) != roles.game_folder
            });
            let versions: Vec<_> = layers.filter_map(|layer| stack.file_in(layer, path)).collect();
            let declaring = self
                .declaring_files
                .iter()
                .filter(|(wanted, _)| *wanted == list)
                .map(|(_, file)| file);
            let inputs: Vec<_> = versions.iter().chain(declaring).collect();
            let Some((&top, others)) = inputs.split_last() else { continue };
            // A project that was never exported has its settings as text, and keeps its lists up itself.
            let is_unexported = versions.is_empty()
                && list != ProjectFile::Classes
                && (list == ProjectFile::Settings || pass.file_at(stubs::PROJECT).is_none());
            if is_unexported || (versions.len() == 1 && others.is_empty()) {
                continue;
            }
            let served = pass.file_at(path);
            let united = pass.put(path, &inputs, || {
                let Some(content) =
                    project::unite(list, &versions, &self.additions, major_version)?
                else {
                    return Ok(None);
                };
                let payload = Payload::in_memory(content);
                if let Some(served) = served
                    && served.open()?.same_content(&payload)?
                    && versions.len() <= 2
                {
                    return Ok(None);
                }
                let others: Vec<_> = others.iter().map(|file| (path, *file)).collect();
                Ok(Some(derive(payload, path, top, &others).into()))
            });
            if let Err(error) = united {
                pass.note_unused(
                    path,
                    top,
                    &format!("it cannot be combined with the game's: {error}"),
                );
            }
        }
    }
}

/// The nearest class with a name that a script extends.
fn base_of(pass: &mut Pass, path: &[u8], script: &File) -> Option<String> {
    let mut path = path.to_vec();
    let mut base = pass.declaration(script).base?;
    for _ in 0..MOST_ANCESTORS {
        path = match base {
            Base::Class(name) => return Some(name),
            Base::Script(written) => stubs::resolve(&path, &written),
        };
        let compiled = pass
            .file_at(&[&path, REMAP].concat())
            .and_then(|remap| pass.targets(remap).first().cloned());
        let script = pass.file_at(&path).or_else(|| pass.file_at(&compiled?))?;
        let ancestor = pass.declaration(script);
        if ancestor.class_name.is_some() {
            return ancestor.class_name;
        }
        base = ancestor.base?;
    }
    None
}

/// The number of the `uid://` name that a file states, and the path of the file which has that name.
fn uid_in(pass: &mut Pass, path: &[u8], file: &File) -> Option<(u64, Vec<u8>)> {
    if stubs::is_unconverted_resource(path) {
        return Some((pass.uid_of_resource(file)?, path.into()));
    }
    let (named, line_start) = if let Some(source) = path.strip_suffix(IMPORT) {
        (source, "uid=")
    } else if let Some(source) = path.strip_suffix(b".uid") {
        (source, "uid://")
    } else if stubs::has_one_of(path, "tscn tres") {
        (path, "[gd_")
    } else {
        return None;
    };
    let head = file.open_to_peek().ok()?.head(UID_WITHIN).ok()?;
    let text = encoding_rs::UTF_8.decode(&head).0;
    let line = text.lines().find(|line| line.trim_start().starts_with(line_start))?;
    Some((uid::find(line)?, named.into()))
}
