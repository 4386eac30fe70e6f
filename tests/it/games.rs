//! `--game`: each engine's own view of an installed game.

use crate::support::{Sandbox, build, files};

#[test]
fn a_cecal_is_found_in_the_engines_order() {
    let s = Sandbox::new();
    let served = || s.ok("arcfs cat --game g which").out;
    for name in ["assets", "game", "My.Game"] {
        s.write(&format!("g/{name}.cecal"), build::cecal([("which", name)]));
    }
    s.write("g/Content.pak", build::pak([("which", "pak")]));
    assert_eq!(served(), "game");
    s.ok(if crate::support::is_windows() {
        "touch g/my.game.exe"
    } else {
        "touch g/my.game; chmod +x g/my.game"
    });
    assert_eq!(served(), "My.Game");
    s.refuses("touch g/assets.exe; arcfs ls --game g", "give the layers by name");
    s.ok("rm g/assets.exe; truncate -s 30 g/My.Game.cecal; arcfs ls --game g")
        .says("passed over")
        .says("g/game.cecal");
    s.ok("rm g/My.Game.cecal g/game.cecal");
    assert_eq!(served(), "assets");
}

#[test]
fn the_archive_wins_but_for_the_players_settings() {
    let s = Sandbox::new();
    s.write(
        "g/game.cecal",
        build::cecal([
            ("a.png", "packed"),
            ("settings.json", "packed"),
            ("d/settings.json", "packed"),
        ]),
    );
    s.write_all(
        "g",
        &files(&[
            ("A.png", "loose"),
            ("b.png", "loose"),
            ("settings.json", "loose"),
            ("d/settings.json", "loose"),
        ]),
    );
    s.ok("arcfs extract --game g out");
    let expected = [
        ("A.png", "packed"),
        ("b.png", "loose"),
        ("settings.json", "loose"),
        ("d/settings.json", "packed"),
    ];
    assert_eq!(s.tree("out"), files(&expected));
    let report = s.ok("arcfs conflicts --game g --json").json();
    assert_eq!(report["never_loaded"], serde_json::json!(["A.png", "d/settings.json"]));
    s.ok("arcfs conflicts --game g").prints("never load");
}

#[test]
fn a_pak_or_a_volume_is_found_and_is_no_file_of_the_tree() {
    let s = Sandbox::new();
    s.write_all("g/res", &build::volume([("project/a", "volume")], 4096));
    assert_eq!(s.ok("arcfs cat --game g project/a").out, "volume");
    assert!(!s.ok("arcfs ls --game g").out.contains(".vol"));
    s.write("g/One/Content.pak", build::pak([("One/a.lua", "1")]));
    assert!(!s.ok("arcfs ls --game g").prints("One/a.lua").out.contains("Content.pak"));
    s.write("g/Two/Content.pak", build::pak([("Two/a.lua", "2")]));
    s.refuses("arcfs ls --game g", "Two/Content.pak");
    s.write("g/Content.pak", build::pak([("top.lua", "3")]));
    s.ok("arcfs ls --game g").prints("top.lua");
    assert_eq!(s.ok("arcfs ls --game $F/pak/static").prints("Config.ini").err, "");
}

#[test]
fn a_part_of_a_game_can_be_mounted_over_itself() {
    needs!("fuse");
    let s = Sandbox::new();
    s.write("g/game.cecal", build::cecal([("assets/a.png", "packed")]));
    s.write("g/assets/b.png", "loose");
    s.ok("arcfs mount --game g --subdir assets g/assets; echo saved > g/save");
    assert_eq!(s.tree("g/assets"), files(&[("a.png", "packed"), ("b.png", "loose")]));
}
