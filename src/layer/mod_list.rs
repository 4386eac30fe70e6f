//! A load order: a text file with one source a line, or a folder whose children are the mods.

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::{Kind, Spec, formats, read_text};
use crate::disk::{Disk, VisitedPaths};
use crate::error::{At, Error, ErrorKind, Result};
use crate::litter;
use crate::path::{self, Case};

/// What browsers and download managers call a file until it is whole.
const PARTIAL: &str = "part partial crdownload download opdownload tmp !qb aria2";
/// Documents that are zips inside.
const DOCUMENTS: &str = "docx odt xlsx ods pptx epub kra ora";

/// A list of mods, as it was read at one moment.
#[derive(Clone, Default)]
pub struct ModList {
    /// From the bottom up.
    pub mods: Vec<ListedMod>,
    /// The children of a folder that are no mods, each with the reason.
    pub skipped: Vec<String>,
    /// The real paths of the folders whose children are the mods.
    pub folders: Vec<PathBuf>,
}

/// Under `play --write`, what is saved in the game's folder lands in the write folder.
#[derive(Clone)]
pub struct Redirect {
    /// The real paths of the two.
    pub game: PathBuf,
    pub write: PathBuf,
}

impl Redirect {
    /// Where a change to `path` would land, if that lies in the game's folder.
    pub fn landing(&self, disk: &Disk, path: &Path) -> Option<PathBuf> {
        let absolute = std::path::absolute(path).ok()?;
        let real_of = |path: &Path| disk.resolve(path, &mut VisitedPaths::new()).ok();
        let (known, (real, _)) =
            absolute.ancestors().find_map(|above| Some((above, real_of(above)?)))?;
        let within =
            real.strip_prefix(&self.game).ok()?.iter().chain(absolute.strip_prefix(known).ok()?);
        Some(self.write.iter().chain(within).collect())
    }

    /// The place in the write folder that has taken over from `path`, if there is one.
    fn landed(&self, disk: &Disk, path: &Path) -> Option<PathBuf> {
        let exists =
            |path: &Path| disk.resolve(path, &mut VisitedPaths::new()).map(|found| found.1);
        let landing = self.landing(disk, path)?;
        // A folder that both have holds only some changes to the game's.
        (!exists(&landing).ok()?.is_dir() || exists(path).is_err()).then_some(landing)
    }
}

/// One mod of a list.
#[derive(Clone)]
pub struct ListedMod {
    pub spec: Spec,
    /// `None` in a folder.
    pub line: Option<usize>,
}

impl ListedMod {
    /// Makes an error about the mod say where it is listed.
    pub fn locate(&self, list: &Path, error: Error) -> Error {
        let Some(line) = self.line else { return error };
        error.within(list, &format!("line {line}"))
    }
}

impl ModList {
    /// The mods that `is_known` are not examined. `visited` gets what a change to it would touch.
    pub fn read(
        disk: &Disk,
        list: &Path,
        redirect: Option<&Redirect>,
        visited: &mut VisitedPaths,
        is_known: impl Fn(&Spec) -> bool,
    ) -> Result<Self> {
        let source = Self::locate(disk, list, redirect, visited);
        let (real, metadata) = disk.resolve(&source, visited).at(list)?;
        if metadata.is_dir() {
            let landing = redirect.and_then(|redirect| redirect.landing(disk, list));
            return Self::read_folder(disk, &source, real, landing, is_known);
        }
        if formats::by_magic(&disk.open_source(&real, list)?)?.is_some() {
            let error = Error::refused("an archive, not a list of mods");
            return Err(error.hint("give it as a layer, or with --overlay").at(list));
        }
        let (text, folder) = (read_text(disk, &source)?, list.parent().unwrap_or(Path::new("")));
        let mut mods = Vec::<ListedMod>::new();
        for (number, line) in (1..).zip(text.split('\n')) {
            let lines =
                line.split('\r').map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'));
            for line in lines {
                if line.contains(char::REPLACEMENT_CHARACTER) {
                    let error = Error::refused(format!("line {number}: it is not UTF-8"));
                    return Err(error.hint("save the list as that").at(list));
                }
                let mut spec = parse_line(disk, folder, line);
                if let Some(landed) =
                    redirect.and_then(|redirect| redirect.landed(disk, &spec.path))
                {
                    spec.path = landed;
                }
                mods.retain(|earlier| earlier.spec != spec);
                mods.push(ListedMod { spec, line: Some(number) });
            }
        }
        Ok(Self { mods, ..Self::default() })
    }

    /// The path at which the list is read. `visited` gets the other place that could come to hold it.
    pub fn locate(
        disk: &Disk,
        list: &Path,
        redirect: Option<&Redirect>,
        visited: &mut VisitedPaths,
    ) -> PathBuf {
        let Some(redirect) = redirect else { return list.into() };
        let landed = redirect.landed(disk, list);
        let other = if landed.is_some() { Some(list.into()) } else { redirect.landing(disk, list) };
        if let Some(other) = other {
            _ = disk.resolve(&other, visited);
        }
        landed.unwrap_or_else(|| list.into())
    }

    /// `landing` is the folder in which changes to this one land, if that is another.
    fn read_folder(
        disk: &Disk,
        list: &Path,
        real: PathBuf,
        landing: Option<PathBuf>,
        is_known: impl Fn(&Spec) -> bool,
    ) -> Result<Self> {
        let mut paths = HashMap::default();
        for entry in disk.list(&real).at(list)? {
            let name = entry.at(list)?.file_name();
            paths.insert(name.clone(), list.join(name));
        }
        if let Some(landing) = &landing {
            let mut landed: Vec<_> = disk
                .list(landing)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name())
                .collect();
            landed.sort_by_key(|name| !path::bytes(name).starts_with(path::WHITEOUT));
            for name in landed {
                if let Some(deleted) = path::bytes(&name).strip_prefix(path::WHITEOUT) {
                    paths.remove(&*path::to_os(deleted));
                } else if !paths.contains_key(&name)
                    || disk.metadata(&landing.join(&name)).is_ok_and(|found| !found.is_dir())
                {
                    paths.insert(name.clone(), landing.join(name));
                }
            }
        }
        let mut names: Vec<_> = paths.keys().cloned().collect();
        names.retain(|name| {
            !path::bytes(name).starts_with(b".") && !litter::is_litter(path::bytes(name))
        });
        // `Red` comes before `Red 2`, whatever their extensions.
        let stem = |name: &std::ffi::OsString| {
            let name = name.to_string_lossy().to_lowercase();
            name.trim_end_matches(".zip").trim_end_matches(".7z").to_owned()
        };
        names.sort_by(|a, b| natord::compare(&stem(a), &stem(b)).then_with(|| a.cmp(b)));

        let mut read =
            Self { folders: std::iter::once(real).chain(landing).collect(), ..Self::default() };
        for name in names {
            let spec = Spec::new(Kind::Source, paths[&name].clone()).into_mod();
            match if is_known(&spec) { None } else { why_no_mod(disk, &spec.path) } {
                Some(why) => {
                    read.skipped.push(format!("{}: skipped: {why}", path::escaped(&spec.path)))
                }
                None => read.mods.push(ListedMod { spec, line: None }),
            }
        }
        Ok(read)
    }
}

/// A line may have been written on Windows, or as for a shell.
fn parse_line(disk: &Disk, folder: &Path, line: &str) -> Spec {
    let is_there = |path: &Path| disk.resolve(path, &mut VisitedPaths::new()).is_ok();
    let as_written = Spec::parse_in(disk, folder, line.as_bytes()).into_mod();
    if is_there(&as_written.path) {
        return as_written;
    }
    let unquoted = ['"', '\''].iter().find_map(|&it| line.strip_prefix(it)?.strip_suffix(it));
    let line = unquoted.unwrap_or(line).replace('\\', "/");
    let mut spec = match line.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => Spec::parse_in(disk, &home, rest.as_bytes()),
        None => Spec::parse_in(disk, folder, line.as_bytes()),
    };
    spec.path = spec.path.iter().fold(PathBuf::new(), |above, name| {
        let other_case = || {
            let real = disk.resolve(&Path::new(".").join(&above), &mut VisitedPaths::new()).ok()?.0;
            let names = disk.list(&real).ok()?.flatten().map(|entry| entry.file_name());
            let alike: Vec<_> = names
                .filter(|it| Case::Insensitive.same(path::bytes(it), path::bytes(name)))
                .collect();
            <[_; 1]>::try_from(alike).ok().map(|[only]| above.join(only))
        };
        Some(above.join(name))
            .filter(|it| is_there(it))
            .or_else(other_case)
            .unwrap_or_else(|| above.join(name))
    });
    spec.into_mod()
}

/// An archive that arcfs cannot read is still meant as a mod, so opening it will say why.
fn why_no_mod(disk: &Disk, child: &Path) -> Option<&'static str> {
    let has_one_of =
        |list: &str| list.split(' ').any(|it| path::has_extension(path::bytes(child), it));
    if has_one_of(PARTIAL) {
        return Some("a partial download");
    }
    let Ok((real, metadata)) = disk.resolve(child, &mut VisitedPaths::new()) else {
        return Some("a dangling link");
    };
    if metadata.is_dir() {
        // It can be placed only once it has something in it.
        return disk.list(&real).ok()?.next().is_none().then_some("an empty folder");
    }
    let Some(source) = metadata.is_file().then(|| disk.open_source(&real, child)) else {
        return Some("not an archive or a folder");
    };
    let source = source.ok()?;
    match formats::recognise(&source).ok()?.filter(|_| !has_one_of(DOCUMENTS)) {
        Some(format) => {
            let error = (format.open)(source, &Default::default()).err()?;
            (error.kind() == ErrorKind::Corrupt && error.cause().starts_with("cut off"))
                .then_some("a partial download")
        }
        None if source.size() == 0 && has_one_of("zip 7z rar") => Some("a partial download"),
        None if source.head(4).ok()? == b"Rar!" => None,
        None => Some("not an archive or a folder"),
    }
}
