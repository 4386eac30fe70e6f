//! Packing zips, and patches against a base.

use crate::placing::game;
use crate::support::{Files, Sandbox, build, files, noise};

#[test]
fn a_zip_is_reproducible_and_other_programs_read_it() {
    needs!("unzip", "7z");
    let s = Sandbox::new();
    let name = if crate::support::is_windows() { "Données/a.txt" } else { "Données/a:b.txt" };
    let mut tree = files(&[(name, "text"), ("é/empty", ""), ("run", "#!/bin/sh")]);
    tree.insert("big".into(), noise(1, 3 << 20));
    s.write_all("src", &tree);
    s.write_all("src", &files(&[(".git/HEAD", ""), ("._run", ""), ("Thumbs.db", "")]));
    s.ok("arcfs pack src a.zip; touch -d 2001-01-01 src/big; arcfs pack src b.zip; cmp a.zip b.zip; 7z t a.zip");
    s.ok("arcfs pack src a.zip; test ! -e a.zip.manifest.json").prints("up to date");
    s.ok("LC_ALL=C.UTF-8 unzip -q a.zip -d out; test -x out/run -a ! -x out/big");
    assert!(s.tree("out") == tree);
}

#[test]
fn a_patch_holds_only_what_differs() {
    needs!("unzip");
    let s = game();
    let changes =
        [("assets/ui/a.png", "new"), ("assets/ui/b.png", "game"), ("assets/.wh.audio", "")];
    s.write_all("m", &files(&changes));
    let listed = s.ok("arcfs pack m p.zip --base g/game.cecal >&2; unzip -Z1 p.zip").out;
    assert_eq!(listed, "assets/.wh.audio\n.arcfs-patch\nassets/ui/a.png\n");
    s.ok("arcfs pack m p.cecal --base g/game.cecal --strict")
        .says("only a zip can hold a deletion")
        .prints("1 file");
    s.ok("arcfs pack m p.cecal").says("assets/audio");
    assert_eq!(s.ok("arcfs pack g/game.cecal baked.cecal --overlay m").err, "");
    s.refuses("arcfs pack m g/game.cecal --base g/game.cecal", "replace the base");
}

#[test]
fn base_plus_patch_equals_base_plus_folder() {
    for seed in 0..25 {
        let s = Sandbox::new();
        let mut random = fastrand::Rng::with_seed(seed);
        let mut tree = |prefixes: &[&str]| -> Files {
            let entry = |_| {
                let mut name = || random.char('a'..='c');
                let folder = format!("{}/{}", name(), name());
                let name = name();
                match (random.choice(prefixes).unwrap(), random.u8(..4)) {
                    (&"", _) => (format!("{folder}/{name}.x"), vec![random.u8(..2)]),
                    (_, 0) => (folder.replace('/', "/.wh."), vec![]),
                    _ => (format!("{folder}/.wh.{name}.x"), vec![]),
                }
            };
            (0..1 + seed % 12).map(entry).collect()
        };
        s.write("base.cecal", build::cecal(tree(&[""])));
        s.write_all("m", &tree(&["", "", ".wh."]));
        s.ok("arcfs pack 'm -> .' p.zip --base base.cecal
              arcfs extract base.cecal one --overlay m; arcfs extract base.cecal two --overlay p.zip; mkdir -p one two");
        assert_eq!(s.tree("one"), s.tree("two"), "seed {seed}");
    }
}

#[test]
fn a_patch_of_the_first_release_still_opens() {
    let s = Sandbox::new();
    s.ok("arcfs extract $F/frozen/v1/game.cecal out --overlay $F/frozen/patch-v1.zip");
    let expected =
        [("Game/Scripts/Main.lua", "edited\n"), ("Données/new.csv", "new\n"), ("save", "1\n")];
    assert_eq!(s.tree("out"), files(&expected));
}

#[test]
fn a_macs_resource_forks_are_not_taken_for_assets() {
    let s = Sandbox::new();
    s.write_all(
        "src",
        &files(&["a.png", "._a.png", "__MACOSX/b.png", "a.lua", "._a.lua"].map(|path| (path, "x"))),
    );
    let ran = s.ok("arcfs pack src a.cecal >&2; arcfs pack src a.pak >&2; arcfs ls a.cecal a.pak");
    assert_eq!(ran.out, "a.lua\na.png\n");
}
