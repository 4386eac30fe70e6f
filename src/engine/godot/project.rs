//! The files that describe a whole project. Every export has its own, and a mod's must not simply
//! replace the game's.

use std::collections::BTreeMap;

use super::stubs::PROJECT;
use crate::error::{Result, ensure};
use crate::format::fields::Fields;
use crate::layer::File;

/// The classes that scripts can use by name, in Godot 4.
pub const CLASSES: &[u8] = b".godot/global_script_class_cache.cfg";
/// The paths that Godot 4's `uid://` references stand for.
const UIDS: &[u8] = b".godot/uid_cache.bin";
/// The native extensions that Godot 4 loads at its start.
const EXTENSIONS: &[u8] = b".godot/extension_list.cfg";
pub const SHARED_FILES: [&[u8]; 4] = [PROJECT, CLASSES, UIDS, EXTENSIONS];
const LARGEST: u64 = 64 << 20;

/// A class that a mod's plain script declares.
pub struct Class {
    pub name: String,
    pub base: String,
    pub path: String,
}

/// Makes one of the `SHARED_FILES` from all its versions, which are given from the bottom up.
pub fn unite(path: &[u8], versions: &[File], classes: &[Class]) -> Result<Vec<u8>> {
    let mut contents = Vec::new();
    for version in versions {
        let payload = version.open()?;
        ensure!(payload.size() <= LARGEST, unsupported, "it is over the limit of 64 MiB");
        contents.push(payload.read()?);
    }
    match path {
        PROJECT => Ok(choose_settings(contents)),
        CLASSES => Ok(unite_classes(&contents, classes)),
        UIDS => unite_uids(&contents),
        _ => Ok(unite_lines(&contents)),
    }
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
        let path = path.replace('"', "\\\"");
        by_name.entry(name.clone()).or_insert(format!(
            "\"base\": &\"{base}\",\n\"class\": &\"{name}\",\n\"icon\": \"\",\n\"is_abstract\": false,\n\
             \"is_tool\": false,\n\"language\": &\"GDScript\",\n\"path\": \"res://{path}\""
        ));
    }
    let classes: Vec<_> = by_name.into_values().map(|fields| format!("{{\n{fields}\n}}")).collect();
    format!("list=[{}]\n", classes.join(", ")).into()
}

/// The cache is a count, and then for each file its number, the length of its path, and the path.
fn unite_uids(caches: &[Vec<u8>]) -> Result<Vec<u8>> {
    let mut paths = BTreeMap::new();
    for cache in caches {
        let mut fields = Fields::of(cache);
        for _ in 0..fields.u32()? {
            let uid = fields.u64()?;
            let length = fields.u32()?;
            paths.insert(uid, fields.name(length as usize)?);
        }
    }
    let mut united = (paths.len() as u32).to_le_bytes().to_vec();
    for (uid, path) in paths {
        united.extend(uid.to_le_bytes());
        united.extend((path.len() as u32).to_le_bytes());
        united.extend(path);
    }
    Ok(united)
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
