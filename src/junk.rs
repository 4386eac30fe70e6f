//! Names that come along with a mod, and are no assets.

use std::borrow::Cow;

use crate::path;

pub const FORK_RULE: &str = "a macOS resource fork";

/// Whether the name is one of those in a list that spaces divide, in any case.
pub fn is_one_of(name: &[u8], list: &str) -> bool {
    list.split_ascii_whitespace().any(|word| name.eq_ignore_ascii_case(word.as_bytes()))
}

/// The resource forks that macOS puts beside files. They keep the files' extensions.
pub fn is_apple_double(name: &[u8]) -> bool {
    name.starts_with(b"._") || is_one_of(name, "__MACOSX")
}

/// What file managers and git leave in a folder.
pub fn is_junk(name: &[u8]) -> bool {
    is_apple_double(name) || is_one_of(name, ".DS_Store Thumbs.db .git")
}

/// The backup, swap, undo and lock files that editors keep beside a file.
pub fn is_editor_backup(name: &[u8]) -> bool {
    let extension = path::extension(name).unwrap_or_default();
    let is_swap = name.starts_with(b".") && matches!(extension, [b's', b'w', b'a'..=b'p']);
    is_swap
        || name.ends_with(b"~")
        || name.starts_with(b".#")
        || (name.ends_with(b"#") && (name.starts_with(b"#") || name.starts_with(b".~lock.")))
        || is_one_of(extension, "bak swp kate-swp blend1 blend2")
}

/// Why a path is left out of a zip, if it is.
pub fn rule(path: &[u8]) -> Option<Cow<'static, str>> {
    if path::components(path).any(is_junk) {
        return Some("left by a file manager or git".into());
    }
    is_editor_backup(path::split(path).1).then_some("an editor's backup or swap file".into())
}

/// What a store or a mod manager keeps at the top of every mod.
pub fn is_metadata(path: &[u8]) -> bool {
    is_one_of(
        path,
        "manifest.json icon.png meta.ini modinfo.ini preview.png preview.jpg thumbnail.png screenshot.png",
    )
}

/// What is meant for people or installers. Many mods have the same, so it says nothing about where
/// a mod belongs, and two mods do not clash over it.
pub fn is_documentation(path: &[u8]) -> bool {
    let (folder, name) = path::split(path);
    let stem = name.split(|byte| b"._- ".contains(byte)).next().unwrap_or_default();
    let is_text = path::extension(name)
        .is_none_or(|extension| is_one_of(extension, "txt md html htm pdf rtf nfo"));
    (is_text
        && is_one_of(
            stem,
            "readme license licence copying copyright changelog changes credits install contributing",
        ))
        || path::components(path).any(|part| part.starts_with(b".git"))
        || path::components(folder).any(|part| is_one_of(part, "fomod"))
        || path::components(folder).next().is_some_and(|top| is_one_of(top, "docs doc screenshots"))
}

/// The manifest that `pack` writes beside an archive. It is JSON, but neither an asset nor a mod.
pub fn is_archive_manifest(path: &[u8]) -> bool {
    path.ends_with(b".cecal.manifest.json") || path.ends_with(b".pak.manifest.json")
}

/// The folder in which a version control system keeps its history. In a git worktree it is a file.
pub fn is_version_control(name: &[u8]) -> bool {
    name == b"CVS" || is_one_of(name, ".git .hg .svn .bzr .jj .sl .pijul _darcs .plastic .fslckout")
}
