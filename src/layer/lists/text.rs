//! Parses the text of a list of mods, which is either in arcfs's own syntax or Mod Organizer's
//! `modlist.txt`.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use crate::disk::{Disk, VisitedPaths};
use crate::error::{Error, Result};
use crate::layer::spec::{Kind, Spec, Target};
use crate::path::{self, Case};

/// One line of a list, with the mod that it names or the reason why it is wrong.
pub struct Line {
    pub number: usize,
    pub spec: Result<Spec>,
}

/// Returns the mods that a list names, from the bottom up. Each mod is placed by `target`, until a
/// line `into:` or `plugins:` sets another.
pub fn parse(disk: &Disk, list: &Path, text: &str, target: &Target) -> Vec<Line> {
    let folder = list.parent().unwrap_or(Path::new(""));
    let numbered = (1..).zip(text.lines().flat_map(|line| line.split('\r')).map(str::trim));
    let lines: Vec<_> =
        numbered.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).collect();
    let exists = |line: &str| disk.resolve(&folder.join(line), &mut VisitedPaths::new()).is_ok();
    let is_a_profile = !lines.is_empty()
        && lines.iter().all(|(_, line)| line.starts_with(['+', '-', '*']) && !exists(line));
    if is_a_profile {
        return parse_profile(disk, folder, &lines, target);
    }

    let mut target = target.clone();
    let mut encoding = None;
    let mut parsed = Vec::new();
    let mut respeller = Respeller::default();
    for (number, line) in lines {
        let setting = line
            .split_once(':')
            .map(|(key, value)| (key.trim_end().to_lowercase(), unquote(value.trim())));
        let as_target = |value: &str, make: fn(Vec<u8>) -> Target| match value {
            "" => Ok(Target::Automatic),
            folder => Target::folder(folder.as_bytes()).map(make),
        };
        let outcome = match setting.as_ref().map(|(key, value)| (key.as_str(), value.as_str())) {
            _ if line.contains(char::REPLACEMENT_CHARACTER) => {
                Err(Error::refused("it is not UTF-8").hint("save the list as that"))
            }
            Some(("into", value)) => as_target(value, Target::Into).map(|new| target = new),
            Some(("plugins", value)) => as_target(value, Target::Plugins).map(|new| target = new),
            Some(("encoding", label)) => check_encoding(label).map(|new| encoding = new),
            _ => {
                let spec = Spec {
                    target: target.clone(),
                    encoding: encoding.clone(),
                    ..parse_source(disk, folder, line, &mut respeller)
                };
                parsed.push(Line { number, spec: Ok(spec) });
                Ok(())
            }
        };
        parsed.extend(outcome.err().map(|error| Line { number, spec: Err(error) }));
    }
    parsed
}

/// Checks the value of a line `encoding:`. An empty value gives `None`, which ends the effect of an
/// earlier such line.
fn check_encoding(label: &str) -> Result<Option<String>> {
    #[cfg(feature = "zip")]
    if !label.is_empty() && crate::format::encoding::Encoding::for_label(label).is_none() {
        return Err(Error::refused(format!("'{label}' is no known encoding")));
    }
    Ok((!label.is_empty()).then(|| label.into()))
}

/// Parses the `modlist.txt` of a Mod Organizer profile. The file lies in `profiles/NAME/`, and the
/// mods lie in the folder `mods` beside `profiles`. A line that starts with `+` is a mod that is
/// on, one with `-` is off, and one with `*` is a part of the game. The first line has the highest
/// priority.
fn parse_profile(
    disk: &Disk,
    folder: &Path,
    lines: &[(usize, &str)],
    target: &Target,
) -> Vec<Line> {
    let exists = |path: &PathBuf| disk.resolve(path, &mut VisitedPaths::new()).is_ok();
    let places = [folder.join("../../mods"), folder.join("mods"), folder.into()];
    let mods = places.iter().find(|place| exists(place)).unwrap_or(&places[2]);
    let mods = disk.resolve(mods, &mut VisitedPaths::new()).map_or(mods.clone(), |(real, _)| real);
    let target = match target {
        Target::Automatic => Target::LaidOut(None),
        Target::Into(folder) => Target::LaidOut(Some(folder.clone())),
        other => other.clone(),
    };
    let spec =
        |path| Ok(Spec { target: target.clone(), ..Spec::new(Kind::Source, path).into_mod() });
    let mut parsed = Vec::new();
    let mut respeller = Respeller::default();
    for &(number, line) in lines.iter().rev() {
        if let Some(name) = line.strip_prefix('+').filter(|name| !name.ends_with("_separator")) {
            parsed.push(Line { number, spec: spec(respeller.respelled(disk, &mods.join(name))) });
        }
    }
    // Mod Organizer's folder `overwrite` holds the files that tools have generated, and wins over
    // every mod.
    let overwrite = mods.with_file_name("overwrite");
    if disk.list(&overwrite).is_ok_and(|mut entries| entries.next().is_some()) {
        parsed.push(Line { number: lines[0].0, spec: spec(overwrite) });
    }
    parsed
}

/// Removes shell quotes from around a line, together with any comment after the closing quote.
fn unquote(line: &str) -> String {
    for quote in ['"', '\''] {
        let Some(rest) = line.strip_prefix(quote) else { continue };
        let is_last = |end: &usize| {
            let after = rest[end + 1..].trim_start();
            after.is_empty() || after.starts_with('#')
        };
        if let Some(end) = rest.match_indices(quote).map(|(at, _)| at).find(is_last) {
            return rest[..end].replace(r"'\''", "'");
        }
    }
    line.into()
}

/// Parses a line that names a mod. The line is taken literally if such a file exists. Otherwise it
/// may have shell quotes, `~/`, Windows backslashes or another letter case.
fn parse_source(disk: &Disk, folder: &Path, line: &str, respeller: &mut Respeller) -> Spec {
    let is_there = |path: &Path| disk.resolve(path, &mut VisitedPaths::new()).is_ok();
    let as_written = Spec::parse_in(disk, folder, line.as_bytes()).into_mod();
    if is_there(&as_written.path) {
        return as_written;
    }
    let unquoted = unquote(line);
    let as_unquoted = Spec::parse_in(disk, folder, unquoted.as_bytes()).into_mod();
    if unquoted != line && is_there(&as_unquoted.path) {
        return as_unquoted;
    }
    let line = unquoted.replace('\\', "/");
    let mut spec = match line.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => Spec::parse_in(disk, &home, rest.as_bytes()),
        None => Spec::parse_in(disk, folder, line.as_bytes()),
    };
    spec.path = respeller.respelled(disk, &spec.path);
    spec.into_mod()
}

/// Finds paths that are written in the wrong letter case. It caches the listing of each folder, by
/// the folder's path and then by each name in upper case.
#[derive(Default)]
struct Respeller(HashMap<PathBuf, HashMap<Vec<u8>, Vec<OsString>>>);

impl Respeller {
    /// Returns the path with the letter case of each missing component corrected, where exactly one
    /// name on disk matches that component.
    fn respelled(&mut self, disk: &Disk, path: &Path) -> PathBuf {
        let resolve =
            |path: &Path| disk.resolve(&Path::new(".").join(path), &mut VisitedPaths::new());
        let key = |name: &OsStr| Case::Insensitive.key(path::bytes(name)).into_owned();
        let mut spelled = PathBuf::new();
        for name in path {
            if resolve(&spelled.join(name)).is_ok() {
                spelled.push(name);
                continue;
            }
            let names = self.0.entry(spelled.clone()).or_insert_with(|| {
                let mut names = HashMap::<_, Vec<_>>::default();
                let listing = resolve(&spelled).and_then(|(real, _)| disk.list(&real));
                for entry in listing.into_iter().flatten().flatten() {
                    names.entry(key(&entry.file_name())).or_default().push(entry.file_name());
                }
                names
            });
            match names.get(&key(name)).map(Vec::as_slice) {
                Some([only]) => spelled.push(only),
                _ => spelled.push(name),
            }
        }
        spelled
    }
}
