//! Reads a load order. That is either a text file with one mod on each line, or a folder in which
//! each file or subfolder is a mod.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use super::{redirect, text};
use crate::disk::text::read_text;
use crate::disk::{Disk, VisitedPaths};
use crate::error::{At, Error, Result};
use crate::layer::{Kind, Redirect, Spec, Target, formats};
use crate::{junk, path};

/// The extensions that browsers and download managers give a file until it is complete, or to the
/// control file that they keep beside it.
const PARTIAL: &str = "part partial crdownload download opdownload tmp !qb aria2";
/// The extensions of documents and images, which often lie among downloads but are not mods.
const DOCUMENTS: &str = "docx odt xlsx ods pptx epub kra ora doc txt md pdf rtf htm html url nfo jpg jpeg png gif webp meta log torrent sha256 md5 sig asc";

/// A list of mods, as it was read at one moment.
#[derive(Clone, Default)]
pub struct ModList {
    /// The mods, from the bottom up.
    pub mods: Vec<ListedMod>,
    /// The number and the error of each line that could not be understood.
    pub bad_lines: Vec<(usize, String)>,
    /// A message for each child of the folder that was skipped because it is not a mod. Hidden
    /// files and junk, such as `Thumbs.db`, get no message.
    pub skipped: Vec<String>,
    /// The real paths of the folders whose children are the mods.
    pub folders: Vec<PathBuf>,
}

/// One mod of a list.
#[derive(Clone)]
pub struct ListedMod {
    pub spec: Spec,
    /// The mod's line in the list. This is `None` if the list is a folder.
    pub line: Option<usize>,
}

impl ListedMod {
    /// Adds the list's path and the mod's line number to an error about the mod.
    pub fn add_line(&self, list: &Path, error: Error) -> Error {
        let Some(line) = self.line else { return error };
        error.within(list, &format!("line {line}"))
    }
}

impl ModList {
    /// Reads the list at `list`.
    ///
    /// `target` says where the mods go in the tree, unless their lines say otherwise. `redirect` is
    /// given only under `play --write`. A mod for which `is_known` returns `true` is in the stack already, and is not examined
    /// again. `visited` receives the real paths that the list depends on, so that the caller can
    /// watch them.
    pub fn read(
        disk: &Disk,
        list: &Path,
        target: &Target,
        redirect: Option<&Redirect>,
        visited: &mut VisitedPaths,
        is_known: impl Fn(&Spec) -> bool,
    ) -> Result<Self> {
        let source = Self::current_path(disk, list, redirect, visited);
        let (real, metadata) = disk.resolve(&source, visited).at(list)?;
        if metadata.is_dir() {
            let counterpart = redirect.and_then(|redirect| redirect.counterpart(disk, list));
            return Self::read_folder(disk, &source, real, counterpart, target, is_known);
        }
        if formats::by_magic(&disk.open_source(&real, list)?)?.is_some() {
            let error = Error::refused("an archive, not a list of mods");
            return Err(error.hint("give it as a layer, or with --overlay").at(list));
        }
        let mut result = Self::default();
        for line in text::parse(disk, list, &read_text(disk, &source)?, target) {
            match line.spec {
                Ok(mut spec) => {
                    if let Some(replacement) =
                        redirect.and_then(|redirect| redirect.replacement(disk, &spec.path))
                    {
                        spec.path = replacement;
                    }
                    result.mods.push(ListedMod { spec, line: Some(line.number) });
                }
                Err(error) => result.bad_lines.push((line.number, error.to_string())),
            }
        }
        // A mod that is named twice has the later of its two positions.
        let mut seen = HashSet::default();
        result.mods.reverse();
        result.mods.retain(|listed| seen.insert(listed.spec.clone()));
        result.mods.reverse();
        Ok(result)
    }

    /// The path at which the list is read. Under `play --write`, a list in the game's folder is
    /// read from the write folder once it has been edited there. The other of those two paths is
    /// added to `visited`, so that a change at either is noticed.
    pub fn current_path(
        disk: &Disk,
        list: &Path,
        redirect: Option<&Redirect>,
        visited: &mut VisitedPaths,
    ) -> PathBuf {
        let Some(redirect) = redirect else { return list.into() };
        let replacement = redirect.replacement(disk, list);
        let other = if replacement.is_some() {
            Some(list.into())
        } else {
            redirect.counterpart(disk, list)
        };
        if let Some(other) = other {
            _ = disk.resolve(&other, visited);
        }
        replacement.unwrap_or_else(|| list.into())
    }

    /// Reads a folder whose children are the mods. Under `play --write`, the entries of the folder's
    /// `counterpart` in the write folder count too.
    fn read_folder(
        disk: &Disk,
        list: &Path,
        real: PathBuf,
        counterpart: Option<PathBuf>,
        target: &Target,
        is_known: impl Fn(&Spec) -> bool,
    ) -> Result<Self> {
        let mut paths = HashMap::default();
        for entry in disk.list(&real).at(list)? {
            let name = entry.at(list)?.file_name();
            paths.insert(name.clone(), list.join(name));
        }
        if let Some(counterpart) = &counterpart {
            apply_write_folder(disk, counterpart, &mut paths)?;
        }
        let mut names: Vec<_> = paths.keys().cloned().collect();
        names.retain(|name| {
            !path::bytes(name).starts_with(b".") && !junk::is_junk(path::bytes(name))
        });
        names.sort_by(|a, b| natord::compare(&sort_key(a), &sort_key(b)).then_with(|| a.cmp(b)));

        let mut result =
            Self { folders: std::iter::once(real).chain(counterpart).collect(), ..Self::default() };
        for name in names {
            let spec = Spec {
                target: target.clone(),
                ..Spec::new(Kind::Source, paths[&name].clone()).into_mod()
            };
            match if is_known(&spec) { None } else { why_no_mod(disk, &spec.path) } {
                Some(why) => {
                    result.skipped.push(format!("{}: skipped: {why}", path::escaped(&spec.path)));
                }
                None => result.mods.push(ListedMod { spec, line: None }),
            }
        }
        Ok(result)
    }
}

/// Brings `paths`, which maps the names in a folder of mods to their paths, up to date with what has
/// been added, replaced and deleted in that folder's `counterpart` in the write folder.
fn apply_write_folder(
    disk: &Disk,
    counterpart: &Path,
    paths: &mut HashMap<OsString, PathBuf>,
) -> Result<()> {
    let entries = match disk.list(counterpart) {
        Err(error) if crate::disk::is_absence(&error) => return Ok(()),
        entries => entries.at(counterpart)?,
    };
    let mut names = Vec::new();
    for entry in entries {
        names.push(entry.at(counterpart)?.file_name());
    }
    // Whiteouts are applied first, so that a mod which was deleted and then put back counts.
    for name in &names {
        if let Some(deleted) = path::bytes(name).strip_prefix(path::WHITEOUT) {
            paths.remove(&*path::to_os(deleted));
        }
    }
    for name in names {
        let written = counterpart.join(&name);
        if paths.get(&name).is_none_or(|original| redirect::replaces(disk, &written, original)) {
            paths.insert(name, written);
        }
    }
    Ok(())
}

/// A mod's name in lower case and without its archive extensions, so that `Red.zip` comes before
/// `Red 2.zip`.
fn sort_key(name: &OsStr) -> String {
    let name = name.to_string_lossy().to_lowercase();
    let mut stem = Path::new(&name);
    while formats::has_one_of(stem, formats::DOWNLOAD_EXTENSIONS) {
        stem = Path::new(stem.file_stem().unwrap_or_default());
    }
    stem.to_string_lossy().into_owned()
}

/// Says why a child of a folder of mods is to be skipped, or returns `None` if the child is a mod.
/// An archive that arcfs cannot read counts as a mod, so that opening it reports the real error.
fn why_no_mod(disk: &Disk, child: &Path) -> Option<&'static str> {
    let (real, metadata) = match disk.resolve(child, &mut VisitedPaths::new()) {
        Ok(found) => found,
        Err(error) => return crate::disk::is_absence(&error).then_some("a dangling link"),
    };
    if metadata.is_dir() {
        // Where a mod belongs in the game is worked out from the paths of its files. So a folder
        // becomes a mod only once it has something in it.
        return disk.list(&real).ok()?.next().is_none().then_some("an empty folder");
    }
    if formats::has_one_of(child, PARTIAL) {
        return Some("a partial download");
    }
    let name = path::bytes(child.file_name().unwrap_or_default());
    if !metadata.is_file()
        || formats::has_one_of(child, DOCUMENTS)
        || junk::is_documentation(name)
        || junk::is_editor_backup(name)
        || junk::is_archive_manifest(name)
    {
        return Some("not an archive or a folder");
    }
    let source = disk.open_source(&real, child).ok()?;
    let is_partial = match formats::recognise(&source).ok()? {
        // Only decompressing the whole tar would show whether it is cut off, which is too slow
        // here.
        Some(format) if format.name == "tar" => false,
        Some(format) => {
            (format.open)(source, &Default::default()).is_err_and(|error| error.is_cut_off())
        }
        None => source.size() == 0,
    };
    is_partial.then_some("a partial download")
}
