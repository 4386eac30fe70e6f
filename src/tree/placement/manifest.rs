//! Recognises the file in which a plug-in describes itself to its game.
//!
//! Every game has its own name for that file, but the names are made of the same few words: one for the
//! thing, one for its description, or both, as in `mod.conf`, `info.json` and `ModInfo.xml`.

use crate::junk::is_one_of;
use crate::path;

const SUBJECTS: &str = "mod mods modpack addon plugin module submodule extension";
const DESCRIPTIONS: &str =
    "info manifest meta metadata descriptor description desc about def definition";
/// The types of file that a game parses. A manifest may also have no extension.
const PARSED_TYPES: &str = "json json5 jsonc hjson xml toml yaml yml ini conf cfg properties lua nut js \
    txt mod info nfo";
/// Some games put up to this many initials before the name, as in `fxmanifest.lua` and
/// `mcmod.info`.
const MOST_INITIALS: usize = 2;

/// Whether a file is a manifest. `path` counts from the folder that may be a plug-in.
pub fn is_manifest(path: &[u8]) -> bool {
    let (folder, name) = path::split(path);
    // A manifest lies at the top, or in a folder that is named as one, such as `About/`.
    let is_at_top =
        folder.is_empty() || describes(&letters(folder)) || is_one_of(folder, "meta-inf");
    let name = name.strip_prefix(b".").or(name.strip_prefix(b"_")).unwrap_or(name);
    let extension = path::extension(name).unwrap_or_default();
    let stem = name[..name.len() - extension.len()].strip_suffix(b".").unwrap_or(name);
    if !is_at_top {
        return false;
    }
    if names_both(&letters(extension)) || is_one_of(extension, "mcmeta uplugin") {
        return true;
    }
    if !extension.is_empty() && !is_one_of(extension, PARSED_TYPES) {
        return false;
    }
    // In `fabric.mod.json`, the last word before the extension counts.
    let word = letters(stem.rsplit(|&byte| byte == b'.').next().unwrap_or_default());
    // A plain text called `info.txt` or `about` is usually a readme, so there a description word
    // alone is not enough. `mod.txt` does count.
    let is_for_people = extension.is_empty() && path == name || is_one_of(extension, "txt nfo");
    let is_entry_script =
        folder.is_empty() && word == b"init" && is_one_of(extension, "lua nut js");
    let is_named_so = |initials: usize| {
        let word = word.get(initials..).unwrap_or_default();
        is_one_of(word, SUBJECTS) || names_both(word) || (describes(word) && !is_for_people)
    };
    is_entry_script || (0..=MOST_INITIALS).any(is_named_so)
}

/// Returns a name in lower case and without separators, so that `Mod_Info` and `modinfo` are equal.
fn letters(name: &[u8]) -> Vec<u8> {
    name.iter().filter(|byte| !b"_-. ".contains(byte)).map(u8::to_ascii_lowercase).collect()
}

fn describes(word: &[u8]) -> bool {
    is_one_of(word, DESCRIPTIONS)
}

/// Whether a word is a subject and then a description, as `modinfo` is.
fn names_both(word: &[u8]) -> bool {
    SUBJECTS.split(' ').any(|subject| word.strip_prefix(subject.as_bytes()).is_some_and(describes))
}

#[cfg(test)]
mod tests {
    use super::is_manifest;

    #[test]
    fn a_manifest_is_known_by_its_words() {
        let manifests = "mod.json mod_info.json ModInfo.xml About/About.xml .metadata _metadata mod.hjson \
            fabric.mod.json META-INF/mods.toml descriptor.mod Maps.modinfo fxmanifest.lua SubModule.xml \
            addoninfo.txt plugin.txt info.nut init.lua pack.mcmeta .metadata/metadata.json";
        let others = "info.txt about.txt info level.json model.json gunmod.json mod.png theme.mod \
            game.exe.manifest data/mod.json package.json config.json about/logo.png lua/init.lua";
        for path in manifests.split_whitespace() {
            assert!(is_manifest(path.as_bytes()), "{path}");
        }
        for path in others.split_whitespace() {
            assert!(!is_manifest(path.as_bytes()), "{path}");
        }
    }
}
