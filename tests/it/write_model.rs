//! Random changes through a mount, each compared with the same change to a plain folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use fastrand::Rng;

use crate::support::{Sandbox, build, eventually, files};
use crate::users::as_users;

#[derive(Debug)]
enum Change {
    Write(Vec<u8>),
    Append(Vec<u8>),
    WriteAt(u64, Vec<u8>),
    Truncate(u64),
    Read,
    List,
    Unlink,
    MakeFolder,
    RemoveFolder,
    Rename(String),
    Link(String),
    HardLink(String),
}

/// How the names of one run are chosen.
#[derive(Clone, Copy, PartialEq)]
enum Names {
    /// The layers' own, in the same case.
    Exact,
    /// The layers' own, in a case that the mount must ignore.
    AnyCase,
    /// Twins that no layer has, which another program writes to as well.
    Twins,
}

impl Names {
    fn path(self, rng: &mut Rng) -> String {
        let letters = if self == Self::Twins { ["x", "X", "y"] } else { ["a", "b", "c"] };
        let depth = if rng.bool() { 1 } else { rng.usize(2..=3) };
        let parts: Vec<_> = (0..depth).map(|_| letters[rng.usize(..3)]).collect();
        parts.join("/")
    }

    fn spell(self, rng: &mut Rng, path: &str) -> String {
        let mut spelt = String::new();
        for letter in path.chars() {
            let is_upper = self == Self::AnyCase && rng.bool();
            spelt.push(if is_upper { letter.to_ascii_uppercase() } else { letter });
        }
        spelt
    }
}

impl Change {
    fn random(rng: &mut Rng, names: Names) -> Self {
        let bytes = vec![rng.u8(..); rng.usize(..6000)];
        match rng.u8(..17) {
            0 => Self::Write(bytes),
            1 => Self::Append(bytes),
            2 => Self::WriteAt(rng.u64(..9000), bytes),
            3 => Self::Truncate(rng.u64(..9000)),
            4 => Self::Read,
            5 => Self::List,
            6..=8 => Self::Unlink,
            9 | 10 => Self::MakeFolder,
            11 => Self::RemoveFolder,
            12 => Self::Link(names.path(rng)),
            13 => Self::HardLink(names.path(rng)),
            _ => Self::Rename(names.path(rng)),
        }
    }

    /// Gives what was read. `locate` turns a path of the tree into one on disk.
    fn apply(
        &self,
        path: &str,
        names: Names,
        locate: &mut dyn FnMut(&str) -> PathBuf,
    ) -> io::Result<Vec<u8>> {
        let path = locate(path);
        let open = || File::options().write(true).open(&path);
        match self {
            Self::Write(bytes) => fs::write(&path, bytes)?,
            Self::Append(bytes) => {
                File::options().append(true).create(true).open(&path)?.write_all(bytes)?;
            }
            Self::WriteAt(offset, bytes) => open()?.write_all_at(bytes, *offset)?,
            Self::Truncate(size) => open()?.set_len(*size)?,
            Self::Read => return fs::read(&path),
            Self::List => return Ok(list(&path, names)?.join(" ").into()),
            Self::Unlink => fs::remove_file(&path)?,
            Self::MakeFolder => fs::create_dir(&path)?,
            Self::RemoveFolder => fs::remove_dir(&path)?,
            Self::Rename(to) => fs::rename(&path, locate(to))?,
            Self::Link(target) => symlink(target, &path)?,
            Self::HardLink(to) => fs::hard_link(&path, locate(to))?,
        }
        Ok(Vec::new())
    }
}

fn list(folder: &Path, names: Names) -> io::Result<Vec<String>> {
    let mut listed = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name().into_string().unwrap();
        listed.push(if names == Names::AnyCase { name.to_lowercase() } else { name });
    }
    listed.sort();
    Ok(listed)
}

/// Each path with what it is: a folder, a link and its target, or a file with its links and content.
fn describe(root: &Path, names: Names) -> io::Result<BTreeMap<PathBuf, (String, Vec<u8>)>> {
    let mut described = BTreeMap::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for name in list(&root.join(&folder), names)? {
            let path = folder.join(name);
            let metadata = fs::symlink_metadata(root.join(&path))?;
            let what = if metadata.is_dir() {
                folders.push(path.clone());
                ("folder".into(), Vec::new())
            } else if metadata.is_symlink() {
                (format!("link to {:?}", fs::read_link(root.join(&path))?), Vec::new())
            } else {
                (
                    format!("{} bytes, {} links", metadata.len(), metadata.nlink()),
                    fs::read(root.join(&path))?,
                )
            };
            described.insert(path, what);
        }
    }
    Ok(described)
}

fn compare_with_a_plain_folder(s: &Sandbox, seed: u64) {
    let packed = files(&[("a/a/a", "1"), ("a/a/b", "2"), ("a/b", "3"), ("b/a", "4"), ("c", "5")]);
    let loose = files(&[("a/a/b", "6"), ("b/c/a", "7")]);
    s.write("base.cecal", build::cecal(&packed));
    s.write_all("mod", &loose);
    s.write_all("plain", &packed);
    s.write_all("plain", &loose);
    s.ok("mkdir g w");
    let mut rng = Rng::with_seed(seed);
    let names = [Names::Exact, Names::AnyCase, Names::Twins][seed as usize % 3];
    let case = match names {
        Names::Exact => "--case sensitive",
        Names::AnyCase => "--case insensitive",
        Names::Twins => "",
    };
    let (mount, point, written) = match seed % 2 {
        0 => (format!("arcfs mount base.cecal mod mnt --write w {case}"), "mnt", "w"),
        _ => (format!("arcfs play g 'base.cecal -> .' 'mod -> .' {case}"), "g", "g"),
    };
    let beneath = File::open(s.at(written)).unwrap();
    let outside = PathBuf::from(format!("/proc/self/fd/{}", beneath.as_raw_fd()));
    s.ok(&mount);

    let is_same = || describe(&s.at(point), names).ok() == describe(&s.at("plain"), names).ok();
    let mut log = Vec::new();
    for _ in 0..400 {
        let change = Change::random(&mut rng, names);
        let path = names.path(&mut rng);
        let is_outside = names == Names::Twins && rng.u8(..4) == 0;
        let root = if is_outside { outside.clone() } else { s.at(point) };
        let ours = change.apply(&path, names, &mut |path| {
            let spelt = names.spell(&mut rng, path);
            log.push(format!(
                "{:.14} {spelt}{}",
                format!("{change:?}"),
                if is_outside { " outside" } else { "" }
            ));
            root.join(spelt)
        });
        let plain = change.apply(&path, names, &mut |path| s.at("plain").join(path));
        let last = &log[log.len().saturating_sub(60)..];
        assert!(
            ours.as_ref().ok() == plain.as_ref().ok(),
            "seed {seed}: ours {:?}, plain {:?}, after {last:?}",
            ours.as_ref().map(Vec::len),
            plain.as_ref().map(Vec::len)
        );
        if is_outside {
            eventually(&format!("seed {seed}: the change shows, after {last:?}"), || {
                let is_seen = |path: &str| {
                    let kind = |top: &str| {
                        s.at(top).join(path).symlink_metadata().map(|found| found.file_type()).ok()
                    };
                    kind(point) == kind("plain")
                };
                is_same() && every_twin_path().iter().all(|path| is_seen(path))
            });
        }
    }
    eventually(&format!("seed {seed}: the trees are the same"), is_same);
    s.ok(&format!("arcfs unmount {point}; {mount}"));
    let next = describe(&s.at(point), names).unwrap();
    let plain = describe(&s.at("plain"), names).unwrap();
    for path in next.keys().chain(plain.keys()) {
        // Under `play`, a mod's folder that the game has removed may show again, empty.
        if point == "g" && !plain.contains_key(path) && next[path].0 == "folder" {
            continue;
        }
        let kinds = [&next, &plain].map(|tree| tree.get(path).map(|(kind, _)| kind));
        assert!(
            next.get(path) == plain.get(path),
            "seed {seed}, next mount: {path:?} is {kinds:?}"
        );
    }
    assert_eq!(s.tree("mod"), loose);
    s.ok(&format!("arcfs unmount {point}"));
}

fn every_twin_path() -> Vec<String> {
    let mut paths = vec![String::from(".")];
    for at in 0..13 {
        let deeper = ["x", "X", "y"].map(|name| format!("{}/{name}", paths[at]));
        paths.extend(deeper);
    }
    paths
}

#[test]
fn random_changes_match_a_plain_folder() {
    needs!("fuse");
    let seeds = std::env::var("ARCFS_MODEL_SEEDS").map_or(24, |count| count.parse().unwrap());
    for seed in 0..seeds {
        compare_with_a_plain_folder(&Sandbox::new(), seed);
    }
}

#[test]
fn they_do_for_an_ordinary_user_too() {
    needs!("fuse", "root", "fusermount3");
    // This very program runs again as that user, and finds arcfs on its path.
    let script = format!(
        "cp {} bin/tests
        ARCFS_MODEL_SEEDS=6 CI=true alice tests --exact write_model::random_changes_match_a_plain_folder",
        std::env::current_exe().unwrap().display()
    );
    as_users(&Sandbox::new(), &script).prints("1 passed");
}
