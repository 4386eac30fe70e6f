//! The volume that `arcfs play` gives an NWBLot game.

use crate::support::game::Game;
use crate::support::{Sandbox, build, eventually, files};

const START: &str = "cd g; stand-in nwblot";

/// Its volume has several segments, and no names.
fn sandbox() -> Sandbox {
    let s = Sandbox::new();
    let entries = [
        ("project/a", b"packed a".to_vec()),
        ("project/long", vec![b'x'; 10_000]),
        ("odd/b", b"packed b".to_vec()),
        ("project/gone", b"packed".to_vec()),
        ("shader/index.bin", build::shader_index(&["base"], 1)),
    ];
    s.write_all("g/res", &build::volume(entries, 4096));
    s
}

#[test]
fn the_game_sees_the_mod_and_saves_its_cache() {
    needs!("fuse");
    let s = sandbox();
    let mut expected = s.tree("g");
    let mod_files = [
        ("Project/New", "new"),
        ("odd/b", "modded b"),
        ("readme.txt", "no asset"),
        ("project/.wh.gone", ""),
    ];
    s.write_all("mod", &files(&mod_files));
    s.write(&format!("mod/@unnamed/{}", build::hash_digits("project/a")), "modded a");

    let mut game = Game::start(&s, "arcfs -q play g mod -- stand-in nwblot");
    let paths = ["project/a", "odd/b", "project/new", "readme.txt", "project/gone"];
    assert_eq!(
        paths.map(|path| game.load(path)),
        ["modded a", "modded b", "new", "missing", "missing"]
    );
    assert_eq!(game.load("project/long"), "x".repeat(10_000));
    assert_eq!(s.list("g/res"), [build::segment_name("graphics", 0)]);
    game.save("cache");
    assert_eq!(game.quit(), Some(0));
    expected.insert(format!("res/{}", build::segment_name("pipeline_cache", 0)), "cache".into());
    assert_eq!(s.tree("g"), expected);
}

#[test]
fn an_offset_keeps_its_meaning_and_the_next_start_sees_the_change() {
    needs!("fuse");
    let s = sandbox();
    let names = ["project/1", "project/2", "project/3", "project/4"];
    s.write_all("mod", &files(&names.map(|name| (name, "first"))));
    s.ok("arcfs play g mod");
    let mut running = Game::start(&s, START);
    assert_eq!(running.load("project/4"), "first");

    s.write("mod/project/2", "written in place");
    s.replace("mod/project/4", "replaced");
    s.write("mod/project/a", "added");
    eventually("a new start sees the changes", || {
        let mut next = Game::start(&s, START);
        let loaded = ["project/2", "project/4", "project/a"].map(|path| next.load(path));
        next.quit();
        loaded == ["written in place", "replaced", "added"]
    });
    assert!(running.load("project/2").contains("Input/output error"));
    let replaced = running.load("project/4");
    assert!(replaced == "first" || replaced.contains("Input/output error"), "{replaced}");
    let kept = ["project/1", "project/3", "project/a"].map(|path| running.load(path));
    assert_eq!(kept, ["first", "first", "packed a"]);
}

#[test]
fn mods_may_be_volumes_and_build_folders_and_shader_indexes_are_united() {
    needs!("fuse");
    let s = sandbox();
    let entries =
        [("odd/c", b"volume".to_vec()), ("shader/index.bin", build::shader_index(&["one"], 2))];
    s.write_all("volume", &build::volume(entries, 4096));
    s.write("build/1.nwba", build::artifact("project/a", b"built"));
    s.write(
        "build/2.nwba",
        build::artifact("shader/index.bin", &build::shader_index(&["two", "base"], 3)),
    );
    s.write("build/assets.list", "1.nwba\n2.nwba\n");

    let mut game = Game::start(&s, "arcfs -q play g volume build -- stand-in nwblot");
    assert_eq!(
        ["odd/c", "project/a", "odd/b"].map(|path| game.load(path)),
        ["volume", "built", "packed b"]
    );
    let index = s.ok("arcfs -q cat g/res shader/index.bin").bytes;
    let record = |name, checksum| build::shader_index(&[name], checksum)[12..].to_vec();
    let mut records: Vec<_> = index[12..].chunks(record("one", 0).len()).collect();
    let mut expected = [record("base", 3), record("one", 2), record("two", 3)];
    records.sort();
    expected.sort();
    assert_eq!(records, expected);
}

#[test]
fn with_no_mod_it_holds_what_the_engines_cooker_wrote() {
    needs!("fuse");
    Sandbox::new().ok("mkdir g; cp -r $F/volume/cooked g/res
        arcfs play g -- sh -ec 'arcfs verify res; arcfs diff res $F/volume/cooked'");
}
