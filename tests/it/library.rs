//! The public API, beyond its doctests.

use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;

use arcfs::{Assets, Case, ErrorKind};

use crate::support::{Sandbox, build, fixture, noise};

#[test]
fn a_game_folder_is_read_by_its_engines_rules() {
    let s = Sandbox::new();
    s.write(
        "game.cecal",
        build::cecal([
            ("Dir/a.txt", &b"\xef\xbb\xbfpacked"[..]),
            ("settings.json", b"packed"),
            ("binary", b"\xff"),
        ]),
    );
    s.write("settings.json", "loose");
    let assets = Assets::builder().game(&s.root).build().unwrap();
    assert_eq!(assets.read_to_string(r"dir\A.TXT").unwrap().unwrap(), "packed");
    assert_eq!(assets.read_to_string("binary").unwrap_err().kind(), ErrorKind::Unsupported);
    s.write("settings.json", "saved again");
    assert_eq!(assets.read_to_string("settings.json").unwrap().unwrap(), "saved again");

    for miss in ["nope", "Dir", "", "../game.cecal", "game.cecal", "Dir/a.txt/x"] {
        assert!(
            !assets.exists(miss)
                && assets.open(miss).unwrap().is_none()
                && assets.real_path(miss).unwrap().is_none()
        );
    }
    assert_eq!((assets.list("di"), assets.list("nope/").len()), (vec!["Dir/a.txt".to_owned()], 0));
    assert!(
        !Assets::builder().game(&s.root).case(Case::Sensitive).build().unwrap().exists("dir/a.txt")
    );
}

#[test]
fn threads_seek_and_read_any_range() {
    let s = Sandbox::new();
    let content = noise(1, 100_000);
    s.write("a.pak", build::pak([("f", &content)]));
    s.write_all("res", &build::volume([("f", &content)], 4096));
    for source in ["a.pak", "res"] {
        let assets = Assets::builder().layer(s.at(source)).build().unwrap();
        let read = |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut reader = assets.open("f").unwrap().unwrap();
            for _ in 0..200 {
                let start = random.usize(..101_000);
                let mut piece = Vec::new();
                reader.seek(SeekFrom::Start(start as u64)).unwrap();
                reader.by_ref().take(5000).read_to_end(&mut piece).unwrap();
                assert!(piece == content[start.min(100_000)..(start + 5000).min(100_000)]);
            }
            assert!(reader.seek(SeekFrom::End(-100_001)).is_err());
        };
        std::thread::scope(|scope| {
            for seed in 0..4 {
                scope.spawn(move || read(seed));
            }
        });
    }
}

#[test]
fn only_what_is_not_a_plain_file_is_extracted_and_only_once() {
    let assets = Assets::builder().layer(fixture("pak/static")).build().unwrap();
    assert_eq!(
        assets.real_path("Config.ini").unwrap(),
        fixture("pak/static/Config.ini").canonicalize().ok()
    );
    let copy = assets.real_path("Game/Scripts/Player.lua").unwrap().unwrap();
    assert_eq!(std::fs::read(&copy).ok(), assets.read("Game/Scripts/Player.lua").unwrap());
    assert_eq!(assets.real_path(r"Game\Scripts\Player.lua").unwrap().unwrap(), copy);
    let folder = copy.ancestors().nth(4).unwrap();
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    drop(assets);
    assert!(!folder.exists());
}

#[test]
fn damage_is_an_error_that_names_the_entry() {
    let s = Sandbox::new();
    let mut archive = build::cecal([("a.png", "abc")]);
    archive[26] ^= 1;
    s.write("game.cecal", archive);
    let assets = Assets::builder().layer(s.at("game.cecal")).build().unwrap();
    for error in [
        assets.open("a.png").unwrap_err(),
        assets.read("a.png").unwrap_err(),
        assets.real_path("a.png").unwrap_err(),
    ] {
        assert!(
            error.kind() == ErrorKind::Corrupt
                && error.to_string().contains("game.cecal: a.png: damaged")
        );
    }
}

#[test]
fn all_that_is_listed_can_be_read_and_nothing_else_exists() {
    let s = Sandbox::new();
    s.write("a.pak", build::pak([(&b"d\xff/caf\xe9"[..], "1"), (b"x", "2"), (b"x/y", "3")]));
    s.ok(r"mkdir -p mod/loop; touch mod/gone mod/folder mod/loop/f 'mod/a\b'");
    let assets = Assets::builder().layer(s.at("a.pak")).layer(s.at("mod")).build().unwrap();
    s.ok("cd mod; rm -r gone folder loop; mkdir folder; ln -s loop loop");
    assert_eq!(assets.list(""), [r"a\b", r"d\xff/caf\xe9", "x/@self", "x/y"]);
    assert!(assets.list("").iter().all(|path| assets.read(path).unwrap().is_some()));
    assert_eq!(assets.list(r"d\xff/"), [r"d\xff/caf\xe9"]);
    assert!(assets.read("loop/f").unwrap().is_none());
    assert!(["gone", "folder", "loop/f"].iter().all(|path| !assets.exists(path)));
}

#[test]
fn a_game_lists_folders_places_mods_and_hears_of_changes() {
    let s = Sandbox::new();
    s.write("game.cecal", build::cecal([("assets/a.json", "packed"), ("assets/ui/b.png", "b")]));
    s.write("mods/Red-1.0/Red/assets/a.json", "red");
    let assets =
        arcfs::Assets::builder().layer(s.at("game.cecal")).mods(s.at("mods")).build().unwrap();
    let clone = assets.clone();
    let text = |path| clone.read_to_string(path).unwrap();
    let children =
        assets.read_dir("Assets").unwrap().into_iter().map(|entry| (entry.name, entry.is_dir));
    assert_eq!(Vec::from_iter(children), [("a.json".into(), false), ("ui".into(), true)]);
    let metadata = assets.metadata("assets/a.json").unwrap().unwrap();
    assert_eq!((metadata.size, metadata.layer), (3, s.at("mods/Red-1.0")));
    assert!(assets.refresh().unwrap().is_empty());

    s.ok("cd mods/Red-1.0/Red/assets; echo -n new > c.json; rm a.json");
    assert_eq!(text("assets/a.json").unwrap(), "packed");
    assert_eq!(assets.refresh().unwrap(), ["assets/a.json", "assets/c.json"]);
    s.write("mods/Blue/ui/b.png", "blue");
    assert_eq!(assets.refresh().unwrap(), ["assets/ui/b.png"]);
    s.replace(
        "game.cecal",
        build::cecal([("assets/a.json", "packed"), ("assets/ui/b.png", "b"), ("d", "d")]),
    );
    assert_eq!(assets.refresh().unwrap(), ["d"]);
    s.replace("game.cecal", "broken");
    assert!(assets.refresh().is_err());
    assert_eq!(["d", "assets/ui/b.png"].map(|path| text(path).unwrap()), ["d", "blue"]);
}

#[test]
fn a_model_lies_beside_the_files_that_it_refers_to() {
    let s = Sandbox::new();
    let gltf = r#"{"buffers":[{"uri":"my%20ship.bin"}],"images":[{"uri":"../t/hull.png"},{"uri":"../../out.png"}]}"#;
    let entries = [
        ("m/ship.gltf", gltf),
        ("m/my ship.bin", "bin"),
        ("t/hull.png", "packed"),
        ("m/a.mtl", "map_Kd -bm 1 ../t/hull.png\r\n"),
    ];
    s.write("game.cecal", build::cecal(entries));
    s.write("mod/t/hull.png", "modded");
    s.write("mod/m/a.obj", "mtllib a.mtl\nv 1.0 2.0 3.0\n");
    let assets =
        arcfs::Assets::builder().layer(s.at("game.cecal")).layer(s.at("mod")).build().unwrap();
    let beside = |model, other| {
        std::fs::read_to_string(assets.real_path(model).unwrap().unwrap().with_file_name(other))
            .unwrap()
    };
    assert_eq!(beside("m/ship.gltf", "my ship.bin"), "bin");
    assert_eq!(beside("m/a.obj", "../t/hull.png"), "modded");
    s.replace("mod/t/hull.png", "edited");
    assert_eq!(beside("m/ship.gltf", "../t/hull.png"), "edited");
}

#[test]
fn the_example_game_reloads_an_edited_asset() {
    let s = Sandbox::new();
    s.write("game.cecal", build::cecal([("a.json", "1")]));
    s.write("mods/m/a.json", "22");
    s.ok("hot_reload game.cecal mods 3000 > log & trap 'kill $!' EXIT
        sees() { until grep -q \"$1\" log; do sleep 0.05; done; }
        sees '2 bytes'; echo 333 > mods/m/a.json; sees '4 bytes'; rm mods/m/a.json; sees 'from game.cecal'");
}
