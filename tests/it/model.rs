//! Random stacks and random edits, against a small model of the rules. Names come from a tiny
//! alphabet, so that they collide.

use std::collections::BTreeMap;
use std::fs;

use fastrand::Rng;

use crate::support::{Files, Sandbox, build, eventually, try_tree};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Loose,
    Cecal,
    Pak,
    Volume,
}

/// A path's parts, and its content, or `None` for a folder.
type Entry = (Vec<String>, Option<Vec<u8>>);

#[derive(Default)]
struct Node {
    spelling: String,
    file: Option<Vec<u8>>,
    children: Option<BTreeMap<String, Node>>,
}

struct Model {
    ignores_case: bool,
    has_volume: bool,
}

impl Model {
    fn key(&self, name: &str) -> String {
        if self.ignores_case { name.to_uppercase() } else { name.into() }
    }

    /// Lays one layer's entries, which are in bytewise order, over a folder.
    fn apply(&self, folder: &mut BTreeMap<String, Node>, entries: &[Entry], is_archive: bool) {
        let mut rivals: BTreeMap<String, Vec<&Entry>> = BTreeMap::new();
        for entry in entries {
            match entry.0[0].strip_prefix(".wh.") {
                Some(target) => _ = folder.remove(&self.key(target)),
                None => rivals.entry(self.key(&entry.0[0])).or_default().push(entry),
            }
        }
        for (key, rivals) in rivals {
            let below = rivals.iter().filter(|(parts, _)| parts.len() > 1);
            let mut below: Vec<Entry> =
                below.map(|(parts, content)| (parts[1..].to_vec(), content.clone())).collect();
            let spelling = rivals.iter().map(|(parts, _)| parts[0].clone()).min().unwrap();
            let is_file = |(parts, content): &&&Entry| parts.len() == 1 && content.is_some();
            let file = rivals.iter().find(is_file).and_then(|(_, content)| content.clone());
            let has_folder = !rivals.iter().all(|entry| is_file(&entry));
            let node = folder.entry(key).or_insert(Node { spelling, ..Node::default() });

            if self.has_volume {
                node.file = file.or(node.file.take());
            } else if has_folder && (is_archive || !is_file(&&rivals[0])) {
                node.file = None;
                below.extend(
                    file.filter(|_| is_archive)
                        .map(|content| (vec!["@self".into()], Some(content))),
                );
            } else {
                node.file = file;
                node.children = None;
                continue;
            }
            if has_folder {
                self.apply(node.children.get_or_insert_default(), &below, is_archive);
            }
        }
    }

    fn flatten(folder: &BTreeMap<String, Node>, prefix: &str, files: &mut Files) {
        for Node { spelling, file, children } in folder.values() {
            let own = if children.is_some() { "/@self" } else { "" };
            files.extend(file.clone().map(|content| (format!("{prefix}{spelling}{own}"), content)));
            if let Some(children) = children {
                Self::flatten(children, &format!("{prefix}{spelling}/"), files);
            }
        }
    }
}

struct World {
    s: Sandbox,
    random: Rng,
    kinds: Vec<Kind>,
    archives: Vec<Files>,
    model: Model,
    counter: u32,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let choices = [
            Kind::Loose,
            Kind::Loose,
            Kind::Loose,
            Kind::Loose,
            Kind::Cecal,
            Kind::Pak,
            Kind::Volume,
        ];
        let kinds: Vec<Kind> =
            (0..random.usize(1..5)).map(|_| choices[random.usize(..7)]).collect();
        let has_volume = kinds.contains(&Kind::Volume);
        let model = Model { ignores_case: has_volume || kinds.contains(&Kind::Cecal), has_volume };
        let mut world = Self {
            s: Sandbox::new(),
            random,
            archives: vec![Files::new(); kinds.len()],
            kinds,
            model,
            counter: 0,
        };

        let names = ["a", "b"].iter().flat_map(|x| {
            ["", "/a", "/b", "/a/a", "/a/b", "/b/a", "/b/b"].map(|rest| format!("{x}{rest}\n"))
        });
        world.s.write("names", names.collect::<String>());
        for layer in 0..world.kinds.len() {
            if world.kinds[layer] == Kind::Loose {
                fs::create_dir(world.s.at(&layer.to_string())).unwrap();
            }
            for _ in 0..6 {
                world.edit(layer);
            }
        }
        world
    }

    fn path(&mut self) -> String {
        let parts: Vec<_> = (0..self.random.usize(1..4))
            .map(|_| ["a", "A", "b", "B"][self.random.usize(..4)])
            .collect();
        parts.join("/")
    }

    /// An edit that the disk refuses, such as a file where a folder is, changes nothing.
    fn edit(&mut self, layer: usize) {
        self.counter += 1;
        let name = layer.to_string();
        let content = self.counter.to_string().into_bytes();
        let path = self.path();
        let other = self.path();
        let kind = self.kinds[layer];
        if kind != Kind::Loose {
            let entries = &mut self.archives[layer];
            entries.retain(|known, _| {
                ![&path, &other].iter().any(|changed| changed.eq_ignore_ascii_case(known))
            });
            entries.insert(if kind == Kind::Volume { path.to_lowercase() } else { path }, content);
            return match kind {
                Kind::Cecal => self.s.replace(&name, build::cecal(&*entries)),
                Kind::Pak => self.s.replace(&name, build::pak(&*entries)),
                _ => self.s.replace(
                    &name,
                    build::volume(&*entries, 1 << 20).into_values().next().unwrap(),
                ),
            };
        }
        let root = self.s.at(&name);
        let scratch = self.s.at(&format!("scratch{}", self.counter));
        let path = root.join(path);
        let other = root.join(other);
        _ = fs::create_dir_all(path.parent().unwrap());
        _ = match self.random.u8(..20) {
            0..7 => fs::write(path, content),
            7..10 => fs::write(&scratch, content).and_then(|()| fs::rename(scratch, path)),
            10..13 => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(path)),
            13..16 => fs::rename(path, other),
            16..18 => fs::write(
                path.with_file_name(format!(".wh.{}", other.file_name().unwrap().display())),
                "",
            ),
            18 => fs::create_dir(path),
            _ => fs::rename(&root, scratch).and_then(|()| fs::create_dir(root)),
        };
    }

    fn expected(&self) -> Files {
        let mut root = BTreeMap::new();
        let mut files = Files::new();
        for (layer, &kind) in self.kinds.iter().enumerate() {
            let split = |path: &str| path.split('/').map(String::from).collect::<Vec<_>>();
            let mut entries: Vec<Entry> = self.archives[layer]
                .iter()
                .map(|(path, bytes)| (split(path), Some(bytes.clone())))
                .collect();
            let top = self.s.at(&layer.to_string());
            let mut queue = if kind == Kind::Loose { vec![top.clone()] } else { vec![] };
            while let Some(folder) = queue.pop() {
                for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                    entries.push((
                        split(path.strip_prefix(&top).unwrap().to_str().unwrap()),
                        fs::read(&path).ok(),
                    ));
                    queue.extend(path.is_dir().then_some(path));
                }
            }
            entries.sort();
            self.model.apply(&mut root, &entries, kind != Kind::Loose);
        }
        Model::flatten(&root, "", &mut files);
        files
    }

    fn lookup<'a>(&self, files: &'a Files, asked: &str) -> Option<&'a Vec<u8>> {
        files
            .iter()
            .find(|(path, _)| self.model.key(path) == self.model.key(asked))
            .map(|(_, content)| content)
    }

    fn edit_any(&mut self) {
        let layer = self.random.usize(..self.kinds.len());
        self.edit(layer);
    }
}

#[test]
fn the_tree_agrees_with_the_model() {
    for seed in 0..150 {
        let mut world = World::new(seed);
        for step in 0..6 {
            let builder = arcfs::Assets::builder().names(world.s.at("names"));
            let builder = (0..world.kinds.len())
                .fold(builder, |builder, layer| builder.layer(world.s.at(&layer.to_string())));
            let assets = builder.build().unwrap();
            let expected = world.expected();
            let found = assets
                .list("")
                .into_iter()
                .map(|path| (assets.read(&path).unwrap().unwrap(), path));
            assert_eq!(
                found.map(|(content, path)| (path, content)).collect::<Files>(),
                expected,
                "seed {seed}, step {step}"
            );

            let asked = world.path();
            let meant = (0..3).find_map(|depth| {
                world.lookup(&expected, &(asked.clone() + &"/@self".repeat(depth)))
            });
            assert_eq!(assets.read(&asked).unwrap().as_ref(), meant, "seed {seed}, step {step}");
            world.edit_any();
        }
    }
}

#[test]
fn a_live_mount_agrees_with_the_model() {
    needs!("fuse");
    for seed in 0..30 {
        let mut world = World::new(1000 + seed);
        let layers: String = (0..world.kinds.len()).map(|layer| format!("{layer} ")).collect();
        world.s.ok(&format!(
            "arcfs mount {layers} mnt --names names --cache {}",
            if seed % 6 == 5 { "strict" } else { "full" }
        ));
        let mut asked = Vec::new();
        for step in 0..40 {
            asked.push(world.path());
            for _ in 0..world.random.usize(1..4) {
                world.edit_any();
            }
            let expected = world.expected();
            let mnt = world.s.at("mnt");
            // Every spelling ever asked for is in the kernel's cache, as a hit or as a miss.
            let agrees = |path: &String| {
                fs::read(mnt.join(path)).ok().as_ref() == world.lookup(&expected, path)
            };
            let is_current =
                || asked.iter().all(agrees) && try_tree(&mnt).is_ok_and(|tree| tree == expected);
            eventually(&format!("seed {seed}, step {step} shows"), is_current);
        }
    }
}
