//! Reads the text of a list of mods: our own kind, or Mod Organizer's `modlist.txt`.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use crate::disk::{Disk, VisitedPaths};
use crate::error::{Error, Result};
use crate::layer::spec::{Kind, Spec, Target};
use crate::path::{self, Case};

/// One line that names a mod, or that is wrong.
pub struct Line {
    pub number: usize,
    pub spec: Result<Spec>,
}

/// The mods that a list names, from the bottom up. `target` holds until a line says otherwise.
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

/// It returns `None` for an empty label, which ends an earlier one.
fn check_encoding(label: &str) -> Result<Option<String>> {
    #[cfg(feature = "zip")]
    if !label.is_empty() && crate::format::encoding::Encoding::for_label(label).is_none() {
        return Err(Error::refused(format!("'{label}' is no known encoding")));
    }
    Ok((!label.is_empty()).then(|| label.into()))
}

/// A profile of Mod Organizer lies in `profiles/NAME/`, beside the folder `mods`. A line that starts
/// with `+` is on, one with `-` is off, and one with `*` is a part of the game. The first line wins.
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
    // It holds what tools have made, and wins over every mod.
    let overwrite = mods.with_file_name("overwrite");
    if disk.list(&overwrite).is_ok_and(|mut entries| entries.next().is_some()) {
        parsed.push(Line { number: lines[0].0, spec: spec(overwrite) });
    }
    parsed
}

/// Takes off a shell's quotes, and a comment after them.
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

/// A line may have been written on Windows, or as for a shell.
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

/// Finds paths whatever their letter case. It lists each folder only once, however many lines need it.
#[derive(Default)]
struct Respeller(HashMap<PathBuf, HashMap<Vec<u8>, Vec<OsString>>>);

impl Respeller {
    /// The path with each missing part in the one other letter case in which it exists.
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
