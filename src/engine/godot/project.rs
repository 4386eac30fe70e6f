//! The files that describe a whole project. Every export has its own, and a mod's must not simply
//! replace the game's.

use std::collections::BTreeMap;

use super::assets::read_whole;
use super::classes::Class;
use super::stubs::{PROJECT, quoted_path};
use crate::error::Result;
use crate::godot::layout::PATH_PREFIX;
use crate::godot::settings::{self, Settings};
use crate::godot::uid;
use crate::layer::File;
use crate::path;

const OLD_CLASSES: &str = "_global_script_classes";

/// One of the files that describe a project. All but the settings are Godot 4's.
#[derive(Clone, Copy, PartialEq)]
pub enum ProjectFile {
    Settings,
    /// The classes that scripts can use by name.
    Classes,
    /// The paths that `uid://` names stand for.
    Uids,
    /// The native extensions that the engine loads at its start.
    Extensions,
}

impl ProjectFile {
    pub const ALL: [Self; 4] = [Self::Settings, Self::Classes, Self::Uids, Self::Extensions];

    pub fn path(self, data_folder: &str) -> Vec<u8> {
        match self {
            Self::Settings => PROJECT.into(),
            Self::Classes => format!("{data_folder}/global_script_class_cache.cfg").into(),
            Self::Uids => format!("{data_folder}/uid_cache.bin").into(),
            Self::Extensions => format!("{data_folder}/extension_list.cfg").into(),
        }
    }
}

/// What the mods' plain files declare. None of it replaces an entry that a list has already.
#[derive(Default)]
pub struct Additions {
    pub classes: Vec<Class>,
    /// The number of each `uid://` name, with the path of its file.
    pub uids: Vec<(u64, Vec<u8>)>,
    /// The paths of translations.
    pub translations: Vec<Vec<u8>>,
}

/// Makes a project file from all its versions, which are given from the bottom up. Returns `None` if there
/// is only one version, and it needs no change.
pub fn unite(
    list: ProjectFile,
    versions: &[File],
    additions: &Additions,
    major_version: u32,
) -> Result<Option<Vec<u8>>> {
    let contents = versions.iter().map(read_whole).collect::<Result<Vec<_>>>()?;
    let unite_with = |additions: &Additions| match list {
        ProjectFile::Settings => {
            add_to_settings(choose_settings(contents.clone()), additions, major_version)
        }
        ProjectFile::Classes => Ok(unite_classes(&contents, &additions.classes)),
        ProjectFile::Uids => unite_uids(&contents, &additions.uids),
        ProjectFile::Extensions => Ok(unite_lines(&contents)),
    };
    let united = unite_with(additions)?;
    let is_needless = contents.len() == 1 && united == unite_with(&Additions::default())?;
    Ok((!is_needless).then_some(united))
}

/// The settings list a game's translations, and in Godot 3 its classes.
fn add_to_settings(file: Vec<u8>, additions: &Additions, major_version: u32) -> Result<Vec<u8>> {
    let classes = if major_version < 4 { &additions.classes[..] } else { &[] };
    if classes.is_empty() && additions.translations.is_empty() {
        return Ok(file);
    }
    let resource_path = |path: &[u8]| path::text(&[PATH_PREFIX, path].concat());
    let mut settings = Settings::read(&file)?;
    for Class { name, base, path } in classes {
        let naming = [settings::encode_string("class"), settings::encode_string(name)].concat();
        if !settings.has_within(OLD_CLASSES, &naming) {
            let fields = [
                ("base", &base[..]),
                ("class", name),
                ("language", "GDScript"),
                ("path", &resource_path(path)),
            ];
            settings.push(
                OLD_CLASSES,
                settings::OLD_ARRAY,
                &settings::encode_old_dictionary(&fields),
            )?;
        }
    }
    let (key, list_type) = if major_version < 4 {
        ("locale/translations", settings::OLD_STRING_ARRAY)
    } else {
        ("internationalization/locale/translations", settings::STRING_ARRAY)
    };
    for path in additions.translations.iter().map(|path| resource_path(path)) {
        if !settings.has_within(key, path.as_bytes()) {
            settings.push(key, list_type, &settings::encode_array_string(&path))?;
        }
    }
    Ok(settings.to_bytes())
}

/// A mod that was exported from a copy of the game's project may change its settings. Those of any
/// other project would start that in place of the game.
fn choose_settings(mut versions: Vec<Vec<u8>>) -> Vec<u8> {
    let game = versions.first().and_then(|settings| project_name(settings)).map(<[u8]>::to_vec);
    let chosen = versions
        .iter()
        .rposition(|settings| game.is_some() && project_name(settings) == game.as_deref());
    versions.swap_remove(chosen.unwrap_or(0))
}

/// The stored value of a project's name, which follows its key and its length.
fn project_name(settings: &[u8]) -> Option<&[u8]> {
    const KEY: &[u8] = b"\x17\0\0\0application/config/name";
    let rest = &settings[memchr::memmem::find(settings, KEY)? + KEY.len()..];
    let (length, value) = rest.split_first_chunk()?;
    value.get(..u32::from_le_bytes(*length) as usize)
}

/// The list is text, with a pair of braces for each class.
fn unite_classes(lists: &[Vec<u8>], declared: &[Class]) -> Vec<u8> {
    let mut by_name = BTreeMap::new();
    for list in lists {
        let text = String::from_utf8_lossy(list);
        for fields in text.split("{\n").skip(1).filter_map(|rest| rest.split("\n}").next()) {
            let name = fields.split("\"class\": ").nth(1).and_then(|rest| rest.split('"').nth(1));
            by_name.insert(name.unwrap_or_default().to_owned(), fields.to_owned());
        }
    }
    for Class { name, base, path } in declared {
        let path = quoted_path(path);
        by_name.entry(name.clone()).or_insert(format!(
            "\"base\": &\"{base}\",\n\"class\": &\"{name}\",\n\"icon\": \"\",\n\"is_abstract\": false,\n\
             \"is_tool\": false,\n\"language\": &\"GDScript\",\n\"path\": {path}"
        ));
    }
    let classes: Vec<_> = by_name.into_values().map(|fields| format!("{{\n{fields}\n}}")).collect();
    format!("list=[{}]\n", classes.join(", ")).into()
}

fn unite_uids(caches: &[Vec<u8>], declared: &[(u64, Vec<u8>)]) -> Result<Vec<u8>> {
    let mut paths = BTreeMap::new();
    for cache in caches {
        paths.extend(uid::read_cache(cache)?);
    }
    for (number, path) in declared {
        paths.entry(*number).or_insert([PATH_PREFIX, path].concat());
    }
    Ok(uid::write_cache(&paths))
}

fn unite_lines(lists: &[Vec<u8>]) -> Vec<u8> {
    let mut seen = foldhash::HashSet::default();
    let mut united = Vec::new();
    for line in lists.iter().flat_map(|list| list.split(|&byte| byte == b'\n')) {
        if !line.trim_ascii().is_empty() && seen.insert(line.trim_ascii()) {
            united.extend(line.trim_ascii());
            united.push(b'\n');
        }
    }
    united
}

/// The sources that a Godot 2 export has converted. It has no stubs, and lists them in `engine.cfb`.
pub fn sources_in_godot_2(path: &[u8], file: &File) -> Vec<Vec<u8>> {
    let read = || Settings::read(&read_whole(file).ok()?).ok();
    let settings = (path == b"engine.cfb").then(read).flatten();
    let remaps =
        settings.as_ref().and_then(|settings| settings.get("remap/all")).unwrap_or_default();
    let mut sources = Vec::new();
    for source in remaps.split(|&byte| byte == 0).filter_map(|text| text.strip_prefix(PATH_PREFIX))
    {
        sources.push(source.to_vec());
        // A converted scene also names the temporary file that it was made from.
        sources.extend(
            path::extension(source).map(|extension| [source, b".convert.", extension].concat()),
        );
    }
    sources
}
