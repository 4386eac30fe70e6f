//! A load order: a text file with one source a line, or a folder whose children are the mods.

use std::path::{Path, PathBuf};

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
    /// Of a folder, its real path.
    pub folder: Option<PathBuf>,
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
        visited: &mut VisitedPaths,
        is_known: impl Fn(&Spec) -> bool,
    ) -> Result<Self> {
        let (real, metadata) = disk.resolve(list, visited).at(list)?;
        if metadata.is_dir() {
            return Self::read_folder(disk, list, real, is_known);
        }
        if formats::by_magic(&disk.open_source(&real, list)?)?.is_some() {
            let error = Error::refused("an archive, not a list of mods");
            return Err(error.hint("give it as a layer, or with --overlay").at(list));
        }
        let (text, folder) = (read_text(disk, list)?, list.parent().unwrap_or(Path::new("")));
        let mut mods = Vec::<ListedMod>::new();
        for (number, line) in (1..).zip(text.split('\n')) {
            let lines =
                line.split('\r').map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'));
            for line in lines {
                if line.contains(char::REPLACEMENT_CHARACTER) {
                    let error = Error::refused(format!("line {number}: it is not UTF-8"));
                    return Err(error.hint("save the list as that").at(list));
                }
                let spec = parse_line(disk, folder, line);
                mods.retain(|earlier| earlier.spec != spec);
                mods.push(ListedMod { spec, line: Some(number) });
            }
        }
        Ok(Self { mods, ..Self::default() })
    }

    fn read_folder(
        disk: &Disk,
        list: &Path,
        real: PathBuf,
        is_known: impl Fn(&Spec) -> bool,
    ) -> Result<Self> {
        let names = disk.list(&real).at(list)?.map(|entry| Ok(entry.at(list)?.file_name()));
        let mut names = names.collect::<Result<Vec<_>>>()?;
        names.retain(|name| {
            !path::bytes(name).starts_with(b".") && !litter::is_litter(path::bytes(name))
        });
        // `Red` comes before `Red 2`, whatever their extensions.
        let stem = |name: &std::ffi::OsString| {
            let name = name.to_string_lossy().to_lowercase();
            name.trim_end_matches(".zip").trim_end_matches(".7z").to_owned()
        };
        names.sort_by(|a, b| natord::compare(&stem(a), &stem(b)).then_with(|| a.cmp(b)));

        let mut read = Self { folder: Some(real), ..Self::default() };
        for name in names {
            let spec = Spec::new(Kind::Source, list.join(name)).into_mod();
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
