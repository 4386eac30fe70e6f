//! A game saves at random under `play`, while its mods and its surroundings change between mounts.
//!
//! Within a mount, each step must do what it does to a plain folder, also through descriptors that were
//! opened earlier. Across mounts, no saved byte may be lost in silence.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use fastrand::Rng;

use crate::support::{Files, Sandbox, build, files};

const MODS: [&str; 3] = ["alpha", "beta", "gamma"];
const FOLDERS: [&str; 4] = ["d", "e", "d/f", "e/f"];
const NAMES: [&str; 3] = ["a", "b", "c.json"];

fn any_file(rng: &mut Rng) -> String {
    let name = NAMES[rng.usize(..NAMES.len())];
    match FOLDERS.get(rng.usize(..=FOLDERS.len())) {
        Some(folder) => format!("{folder}/{name}"),
        None => name.into(),
    }
}

fn any_files(rng: &mut Rng, content: &str) -> Files {
    (0..4).map(|_| (any_file(rng), content.into())).collect()
}

#[derive(Debug)]
enum Step {
    Write(String),
    SaveByRename(String),
    OpenForAppending(String),
    AppendToOpenFiles,
    Unlink(String),
    Rename(String, String),
    MakeFolder(&'static str),
    RemoveTree(&'static str),
}

impl Step {
    fn random(rng: &mut Rng) -> Self {
        let [folder, other] = [(); 2].map(|()| FOLDERS[rng.usize(..FOLDERS.len())]);
        match rng.u8(..12) {
            0 | 1 => Self::Write(any_file(rng)),
            2 => Self::SaveByRename(any_file(rng)),
            3 => Self::OpenForAppending(any_file(rng)),
            4 => Self::AppendToOpenFiles,
            5 => Self::Unlink(any_file(rng)),
            6 => Self::Rename(any_file(rng), any_file(rng)),
            7 | 8 => Self::Rename(folder.into(), other.into()),
            9 | 10 => Self::MakeFolder(folder),
            _ => Self::RemoveTree(folder),
        }
    }

    fn apply(&self, top: &Path, open_files: &mut Vec<File>, text: &str) -> io::Result<()> {
        match self {
            Self::Write(path) => fs::write(top.join(path), text),
            Self::SaveByRename(path) => {
                fs::write(top.join("temporary"), text)?;
                fs::rename(top.join("temporary"), top.join(path))
            }
            Self::OpenForAppending(path) => {
                open_files.push(File::options().append(true).open(top.join(path))?);
                Ok(())
            }
            Self::AppendToOpenFiles => {
                open_files.iter_mut().try_for_each(|file| file.write_all(text.as_bytes()))
            }
            Self::Unlink(path) => fs::remove_file(top.join(path)),
            Self::Rename(from, to) => fs::rename(top.join(from), top.join(to)),
            Self::MakeFolder(path) => fs::create_dir(top.join(path)),
            Self::RemoveTree(path) => fs::remove_dir_all(top.join(path)),
        }
    }
}

/// One player's game, mods and load order.
struct Player<'a> {
    s: &'a Sandbox,
    rng: Rng,
    game: String,
    versions: BTreeMap<&'static str, u32>,
    load_order: Vec<&'static str>,
    /// All that has happened, for the message of a failure.
    history: Vec<String>,
}

impl Player<'_> {
    fn download_next_version(&mut self, name: &'static str) {
        let version = self.versions.entry(name).or_default();
        *version += 1;
        let folder = format!("{name}-1.{version}");
        self.s.write_all(&folder, &any_files(&mut self.rng, &folder));
    }

    /// Mounts, and returns the messages.
    fn play(&self) -> String {
        let mods =
            self.load_order.iter().map(|name| format!("'{name}-1.{} -> .'", self.versions[name]));
        self.s.ok(&format!("arcfs play {} {}", self.game, Vec::from_iter(mods).join(" "))).err
    }

    fn visible_files(&self) -> Files {
        let mut tree = self.s.tree(&self.game);
        tree.remove("game.cecal");
        tree
    }

    /// Makes random changes in the mount, and the same ones to a copy of it.
    fn change_files(&mut self) {
        let s = self.s;
        s.ok(&format!("rm -rf plain; cp -r {} plain; rm plain/game.cecal", self.game));
        let mut open_in_mount = Vec::new();
        let mut open_in_copy = Vec::new();
        for _ in 0..25 {
            let step = Step::random(&mut self.rng);
            let text = format!("[saved {}]", self.history.len());
            self.history.push(format!("{step:?}"));
            let outcome = step.apply(&s.at(&self.game), &mut open_in_mount, &text);
            // A folder that hides a file of the game may be refused, and must then stay as it is.
            let is_refused =
                outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::CrossesDevices)
                    && matches!(&step, Step::Rename(from, _) if FOLDERS.contains(&from.as_str()));
            if !is_refused {
                let expected = step.apply(&s.at("plain"), &mut open_in_copy, &text);
                assert_eq!(
                    outcome.is_ok(),
                    expected.is_ok(),
                    "{outcome:?} after {:#?}",
                    self.history
                );
            }
            assert_eq!(self.visible_files(), s.tree("plain"), "{:#?}", self.history);
        }
    }

    /// Changes something between two mounts. Returns whether that was the mods.
    fn change_surroundings(&mut self) -> bool {
        let name = MODS[self.rng.usize(..MODS.len())];
        let choice = self.rng.u8(..5);
        match choice {
            0 => {
                self.s.ok(&format!("cp -r {0} {0}2; rm -r {0}", self.game));
                self.game.push('2');
            }
            1 => _ = self.s.ok("rm -rf $XDG_DATA_HOME $XDG_STATE_HOME $XDG_CACHE_HOME/arcfs"),
            2 => self.download_next_version(name),
            3 => self.rng.shuffle(&mut self.load_order),
            _ if self.load_order.contains(&name) => self.load_order.retain(|other| *other != name),
            _ => self.load_order.push(name),
        }
        self.history
            .push(format!("change {choice}, then {:?} {:?}", self.load_order, self.versions));
        choice >= 2
    }
}

fn play_with_seed(s: &Sandbox, seed: u64) {
    let mut player = Player {
        s,
        rng: Rng::with_seed(seed),
        game: "g".into(),
        versions: BTreeMap::new(),
        load_order: MODS.into(),
        history: vec![format!("seed {seed}")],
    };
    s.write("g/game.cecal", build::cecal(files(&[("c.json", "packed"), ("d/a", "packed")])));
    s.write_all("g", &any_files(&mut player.rng, "own"));
    for name in MODS {
        player.download_next_version(name);
    }
    player.play();
    for _ in 0..6 {
        player.change_files();
        let before = player.visible_files();
        s.ok(&format!("arcfs unmount {}", player.game));
        let have_mods_changed = player.change_surroundings();
        let on_disk = s.tree(&player.game);
        let messages = player.play();
        let after = player.visible_files();
        if !have_mods_changed {
            assert_eq!(after, before, "{:#?}", player.history);
        }
        for (path, content) in before.iter().filter(|(_, content)| content.ends_with(b"]")) {
            let is_kept_for_a_mod_that_is_off = MODS.iter().any(|name| {
                on_disk.get(&format!(".arcfs/upper/{name}/{path}")) == Some(content)
                    && messages.contains(&format!("upper/{name} has the game's changes"))
            });
            let is_safe = after.get(path) == Some(content)
                || on_disk.get(path) == Some(content)
                || messages.contains(&format!("{path}: the game's change in"))
                || is_kept_for_a_mod_that_is_off;
            assert!(is_safe, "{path} is lost: {messages} {:#?}", player.history);
        }
    }
    s.ok(&format!("arcfs unmount {}", player.game));
}

#[test]
fn no_save_is_lost_in_silence() {
    needs!("fuse");
    let seeds = std::env::var("ARCFS_MODEL_SEEDS").map_or(16, |count| count.parse().unwrap());
    for seed in 0..seeds {
        play_with_seed(&Sandbox::new(), seed);
    }
}
