//! Random changes through a mount, each compared with the same change to a plain folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use fastrand::Rng;

use crate::support::{Files, Sandbox, build, files};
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
}

fn random_path(rng: &mut Rng) -> String {
    let parts: Vec<_> = (0..rng.usize(1..=3)).map(|_| rng.char('a'..='c').to_string()).collect();
    parts.join("/")
}

impl Change {
    fn random(rng: &mut Rng) -> Self {
        let bytes = vec![rng.u8(..); rng.usize(..6000)];
        match rng.u8(..13) {
            0 => Self::Write(bytes),
            1 => Self::Append(bytes),
            2 => Self::WriteAt(rng.u64(..9000), bytes),
            3 => Self::Truncate(rng.u64(..9000)),
            4 => Self::Read,
            5 => Self::List,
            6 | 7 => Self::Unlink,
            8 => Self::MakeFolder,
            9 => Self::RemoveFolder,
            _ => Self::Rename(random_path(rng)),
        }
    }

    /// Gives what was read. `spell` may choose another letter case.
    fn apply(
        &self,
        root: &Path,
        path: &str,
        spell: &mut dyn FnMut(&str) -> String,
    ) -> io::Result<Vec<u8>> {
        let path = root.join(spell(path));
        let open = || File::options().write(true).open(&path);
        match self {
            Self::Write(bytes) => fs::write(&path, bytes)?,
            Self::Append(bytes) => {
                File::options().append(true).create(true).open(&path)?.write_all(bytes)?
            }
            Self::WriteAt(offset, bytes) => open()?.write_all_at(bytes, *offset)?,
            Self::Truncate(size) => open()?.set_len(*size)?,
            Self::Read => return fs::read(&path),
            Self::List => {
                let names = fs::read_dir(&path)?
                    .map(|entry| entry.unwrap().file_name().into_encoded_bytes());
                let mut names: Vec<_> = names.map(|name| name.to_ascii_lowercase()).collect();
                names.sort();
                return Ok(names.join(&b' '));
            }
            Self::Unlink => fs::remove_file(&path)?,
            Self::MakeFolder => fs::create_dir(&path)?,
            Self::RemoveFolder => fs::remove_dir(&path)?,
            Self::Rename(to) => fs::rename(&path, root.join(spell(to)))?,
        }
        Ok(Vec::new())
    }
}

fn lowered(tree: Files) -> Files {
    tree.into_iter().map(|(path, content)| (path.to_lowercase(), content)).collect()
}

fn compare_with_a_plain_folder(s: &Sandbox, seed: u64) {
    let packed = files(&[("a/a/a", "1"), ("a/a/b", "2"), ("a/b", "3"), ("b/a", "4"), ("c", "5")]);
    let loose = files(&[("a/a/b", "6"), ("b/c/a", "7")]);
    s.write("base.cecal", build::cecal(&packed));
    s.write_all("mod", &loose);
    [&packed, &loose].into_iter().for_each(|layer| s.write_all("plain", layer));
    let (mut rng, ignores_case) = (Rng::with_seed(seed), seed.is_multiple_of(2));
    let case = if ignores_case { "--case insensitive" } else { "--case sensitive" };
    s.ok(&format!("arcfs mount base.cecal mod mnt --write w {case}"));

    let mut log = Vec::new();
    for _ in 0..400 {
        let (change, path) = (Change::random(&mut rng), random_path(&mut rng));
        let mut spell = |path: &str| -> String {
            let letter =
                |it: char| if ignores_case && rng.bool() { it.to_ascii_uppercase() } else { it };
            let spelt = path.chars().map(letter).collect();
            log.push(format!("{:.12} {spelt}", format!("{change:?}")));
            spelt
        };
        let ours = change.apply(&s.at("mnt"), &path, &mut spell).ok();
        let plain = change.apply(&s.at("plain"), &path, &mut |path| path.into()).ok();
        let last = &log[log.len().saturating_sub(40)..];
        assert!(
            ours == plain,
            "seed {seed}: ours {}, plain {}, after {last:?}",
            ours.is_some(),
            plain.is_some()
        );
    }
    assert!(lowered(s.tree("mnt")) == s.tree("plain"), "seed {seed}: the trees differ");
    s.ok(&format!("arcfs unmount mnt; arcfs mount base.cecal mod w mnt {case}"));
    assert!(
        lowered(s.tree("mnt")) == s.tree("plain"),
        "seed {seed}: the folder gives another tree"
    );
    assert_eq!(s.tree("mod"), loose);
    s.ok("arcfs unmount mnt");
}

#[test]
fn random_changes_match_a_plain_folder() {
    needs!("fuse");
    let seeds = std::env::var("ARCFS_MODEL_SEEDS").map_or(12, |count| count.parse().unwrap());
    (0..seeds).for_each(|seed| compare_with_a_plain_folder(&Sandbox::new(), seed));
}

#[test]
fn they_do_for_an_ordinary_user_too() {
    needs!("fuse", "root", "fusermount3");
    // This very program runs again as that user, and finds arcfs on its path.
    let script = format!(
        "cp {} bin/tests
        ARCFS_MODEL_SEEDS=4 CI=true alice tests --exact write_model::random_changes_match_a_plain_folder",
        std::env::current_exe().unwrap().display()
    );
    as_users(&Sandbox::new(), &script).prints("1 passed");
}
