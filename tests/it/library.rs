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
    let folder = copy.ancestors().nth(2).unwrap();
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
    assert!(assets.read("loop/f").is_err());
    assert!(["gone", "folder", "loop/f"].iter().all(|path| !assets.exists(path)));
}
