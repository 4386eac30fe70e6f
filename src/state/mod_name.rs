//! Names a mod's upper directory, so that all versions of one mod share it.
//!
//! If two versions get different names, `play` warns and the player can hand the changes over. If two
//! different mods get one name, each overwrites the other's saves. So a doubtful number is kept.

use std::path::Path;

use crate::junk::is_one_of;
use crate::layer::formats::{DOWNLOAD_EXTENSIONS, has_one_of};

const PRE_RELEASE_WORDS: &str = "alpha beta rc pre git";
/// The names that a repository's download ends in.
const BRANCHES: &str = "master main";
/// Many mods have a folder of such a name, so the name does not say which mod is meant.
const DATA_FOLDERS: &str = "data data-files gamedata assets content res resources";
/// A lone number with this many digits is a date or a site's id. A shorter one may number a series.
const ID_DIGITS: usize = 5;
/// This leaves room for an extension within the longest file name.
const LONGEST_NAME: usize = 200;

/// The name of the upper directory for the mod at this path: the words of its file name in lower case,
/// without those that give a version.
///
/// `Quest_Mod-1.2.zip`, `Quest Mod v3 (1).7z` and the folder `quest-mod` all give `quest-mod`. The names
/// of the folders above count too if the mod is named only by its version, is named like a game's data
/// folder, or is a folder within a download.
pub fn upper_name(source: &Path) -> String {
    let mut names = Vec::new();
    for path in source.ancestors() {
        let file_name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let Some(name) = without_version(&file_name) else { continue };
        let is_telling = !is_one_of(name.as_bytes(), DATA_FOLDERS)
            && !path.ancestors().skip(1).any(|above| has_one_of(above, DOWNLOAD_EXTENSIONS));
        names.insert(0, name);
        if is_telling {
            break;
        }
    }
    names.dedup();
    let mut name = if names.is_empty() { "mod".into() } else { names.join("-") };
    name.truncate(name.floor_char_boundary(LONGEST_NAME));
    name
}

fn without_version(file_name: &str) -> Option<String> {
    let mut stem = without_download_count(file_name);
    while let Some((start, extension)) = stem.rsplit_once('.')
        && is_one_of(extension.as_bytes(), DOWNLOAD_EXTENSIONS)
    {
        stem = without_download_count(start);
    }

    let words = split_words(stem);
    let is_number = |index: usize| words.get(index).is_some_and(|word| is_version_part(word));
    let mut kept = Vec::new();
    let mut follows_version = false;
    for (index, word) in words.iter().enumerate() {
        let has_number_after = is_number(index + 1) && (index > 0 || word.len() < ID_DIGITS);
        let is_marked = word.strip_prefix('v').is_some_and(is_version_part);
        // A site may name a mod by its id alone, as Steam's workshop does.
        let is_lone_id = word.len() >= ID_DIGITS && index > 0;
        // In `Campaign-2-1.0`, the version is whole without the 2, which numbers a series.
        let is_before_whole_version = words
            .get(index + 1)
            .is_some_and(|next| is_version_part(next) && is_whole_version(next));
        let starts_version = is_lone_id || (has_number_after && !is_before_whole_version);
        let letters =
            word.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
        let is_branch =
            index > 0 && index + 1 == words.len() && is_one_of(word.as_bytes(), BRANCHES);
        let is_version = is_marked
            || is_branch
            || (is_number(index) && (word.contains('.') || starts_version || follows_version))
            || (follows_version && is_one_of(letters.as_bytes(), PRE_RELEASE_WORDS));
        if !is_version {
            // A version may be joined to the word before it, as in `quest1.2`.
            kept.push(if word.contains('.') { letters } else { word });
        }
        follows_version = is_version;
    }
    (!kept.is_empty()).then(|| kept.join("-"))
}

/// Removes the ` (1)` by which a browser tells a second download from the first.
fn without_download_count(name: &str) -> &str {
    let counted = name.strip_suffix(')').and_then(|rest| rest.rsplit_once('('));
    match counted {
        Some((start, count)) if count.parse::<u32>().is_ok() => start.trim_end(),
        _ => name,
    }
}

/// Splits at everything but letters and digits. A dot between two digits does not split.
fn split_words(text: &str) -> Vec<&str> {
    let bytes = text.as_bytes();
    let mut words = Vec::new();
    let mut start = 0;
    for (at, letter) in text.char_indices() {
        let is_decimal_point = letter == '.'
            && at > 0
            && bytes[at - 1].is_ascii_digit()
            && bytes.get(at + 1).is_some_and(u8::is_ascii_digit);
        if !letter.is_alphanumeric() && !is_decimal_point {
            words.push(&text[start..at]);
            start = at + letter.len_utf8();
        }
    }
    words.push(&text[start..]);
    words.retain(|word| !word.is_empty());
    words
}

/// Whether a number needs no other before it to be a version or a site's id.
fn is_whole_version(number: &str) -> bool {
    number.contains('.') || number.len() >= ID_DIGITS
}

/// Whether a word is like `3`, `1.2` or `1.2b`. A lone number with a letter, such as `4k`, is not.
fn is_version_part(word: &str) -> bool {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    match word.split_once('.') {
        Some((first, _)) => is_digits(first),
        None => is_digits(word),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(path: &str) -> String {
        upper_name(Path::new(path))
    }

    #[test]
    fn all_versions_of_a_mod_share_one_name() {
        for path in [
            "Quest",
            "/mods/quest.zip",
            "Quest-1.0.zip",
            "Quest_1.2.3b.tar.gz",
            "Quest v2.7z",
            "Quest-v1.2-beta2.rar",
            "Quest_v1_2.zip",
            "Quest1.2.zip",
            "Quest (1).zip",
            "Quest-1.1.tar (2).gz",
            "Quest-12345-1-2-1699999999.zip",
            "Quest-20240131.zip",
            "mods/Quest/1.2",
            "Quest-1.3+git5",
            "Quest-master.zip",
            "Quest-1.2.zip/Quest-1.2",
        ] {
            assert_eq!(name(path), "quest", "{path}");
        }
        assert_eq!(name("Quest 1.2 HD.zip"), "quest-hd");
    }

    #[test]
    fn a_number_that_names_the_mod_is_kept() {
        for (path, wanted) in [
            ("workshop/1111111", "1111111"),
            ("workshop/1111111-1.2.zip", "1111111"),
            ("workshop/1111111_1_2", "1111111"),
            ("Campaign-2-1.0", "campaign-2"),
            ("Campaign 2 v1.0", "campaign-2"),
            ("Campaign 2-12345-1-0-1699999999.zip", "campaign-2"),
        ] {
            assert_eq!(name(path), wanted, "{path}");
        }
    }

    #[test]
    fn different_mods_have_different_names() {
        let paths =
            ["mod", "mod1", "mod2", "Level 1.zip", "Level 2.zip", "Sky 2k", "Sky 4k", "地図", "音"];
        let names: std::collections::BTreeSet<_> = paths.map(name).into();
        assert_eq!(names.len(), paths.len(), "{names:?}");
        assert_eq!(["a/Red/Data", "a/Blue.7z/Dark"].map(name), ["red-data", "blue-dark"]);
        assert_eq!(name("../.."), "mod");
    }
}
