//! Names that come along with a mod, and are no assets.

use std::borrow::Cow;

use crate::path;

pub const FORK_RULE: &str = "a macOS resource fork";

fn is_one_of(name: &[u8], list: &str) -> bool {
    list.split(' ').any(|it| name.eq_ignore_ascii_case(it.as_bytes()))
}

/// The resource forks that macOS puts beside files. They keep the files' extensions.
pub fn is_apple_double(name: &[u8]) -> bool {
    name.starts_with(b"._") || is_one_of(name, "__MACOSX")
}

/// What file managers and git leave in a folder.
pub fn is_litter(name: &[u8]) -> bool {
    is_apple_double(name) || is_one_of(name, ".DS_Store Thumbs.db .git")
}

/// Why a path is left out of a zip, if it is.
pub fn rule(path: &[u8]) -> Option<Cow<'static, str>> {
    path::parts(path).any(is_litter).then_some("left by a file manager or git".into())
}

/// What is meant for people or installers. Many mods have the same, so it says nothing about where
/// a mod belongs, and two mods do not clash over it.
pub fn is_paperwork(path: &[u8]) -> bool {
    let (folder, name) = path::split(path);
    let stem = name.split(|byte| b"._- ".contains(byte)).next().unwrap_or_default();
    let is_text =
        path::extension(name).is_none_or(|it| is_one_of(it, "txt md html htm pdf rtf nfo"));
    (is_text && is_one_of(stem, "readme license licence copying changelog changes credits install"))
        || name.starts_with(b".git")
        || path::parts(folder).any(|part| is_one_of(part, "fomod"))
        || path::parts(folder).next().is_some_and(|top| is_one_of(top, "docs doc screenshots"))
}
