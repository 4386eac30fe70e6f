//! `arcfs play`: what a game sees, where its saves go, and how long the mount lasts.

use crate::support::game::Game;
use crate::support::{Sandbox, build, eventually, files};
use crate::users::as_users;

fn cecal_game() -> Sandbox {
    let s = Sandbox::new();
    let packed = [("assets/a.txt", "packed"), ("assets/b.txt", "packed"), ("settings.json", "{}")];
    s.write("g/game.cecal", build::cecal(packed));
    s.write("g/assets.cecal", build::cecal([("assets/a.txt", "second archive")]));
    s.write_all("g", &files(&[("settings.json", "own"), ("assets/b.txt", "loose")]));
    s.write_all("mod", &files(&[("Assets/A.txt", "modded"), ("settings.json", "modded")]));
    s
}

fn pak_game() -> Sandbox {
    let s = Sandbox::new();
    let entries = [
        ("Game/AssetRegistry.txt", b"Texture,Game/Assets/T_Old.oct\r\n".to_vec()),
        ("Game/Assets/T_Old.oct", build::oct(11, 0, "old")),
        ("Game/Scripts/Main.lua", b"packed".to_vec()),
    ];
    s.write("g/Content.pak", build::pak(entries));
    s.write("g/Game.octp", "name=Game");
    s
}

#[test]
fn a_cecal_game_sees_the_mod_and_an_edit_and_saves() {
    needs!("fuse");
    let s = cecal_game();
    let mut expected = s.tree("g");
    let mut unmodded = Game::start(&s, "cd g; stand-in cecal");
    assert_eq!(unmodded.load("assets/a.txt"), "packed");

    let mut game = Game::start(&s, "arcfs play g mod -- stand-in cecal 2>log");
    let loaded = [r"ASSETS\a.TXT", "assets/b.txt", "settings.json"].map(|path| game.load(path));
    assert_eq!(loaded, ["modded", "packed", "own"]);
    s.replace("mod/Assets/A.txt", "edited");
    game.comes_to_load(r"ASSETS\a.TXT", "edited");
    game.save("volume=3");
    assert_eq!(game.quit(), Some(0));

    expected.insert("settings.json".into(), "volume=3".into());
    assert_eq!((s.mounts(), s.tree("g")), (0, expected));
    s.ok("cat log").prints("a cecal game").prints("mod: replaces 1, adds 0");
}

#[test]
fn settings_are_the_games_own_even_if_it_has_none_yet() {
    needs!("fuse");
    let s = cecal_game();
    s.ok("rm g/settings.json; arcfs play g mod -- sh -c 'echo -n new > settings.json'");
    assert_eq!(s.text("g/settings.json").unwrap(), "new");
}

#[test]
fn a_polyphase_game_sees_new_assets_of_two_mods_and_saves() {
    needs!("fuse");
    let s = pak_game();
    let scrambled = build::container(b"scrambled", build::PEPPER);
    s.write("a/Game/Scripts/Main.lua", &scrambled);
    s.write("a/Game/Assets/T_A.oct", build::oct(31, 0xAB, "from a"));
    s.write("a/Game/AssetRegistry.txt", "Texture,Game/Assets/T_A.oct\n");
    s.write("b/Game/Assets/T_B.oct", build::oct(11, 0, "from b"));
    s.write("b/Game/AssetRegistry.txt", "Texture,Game/Assets/T_B.oct\n");

    let mut game = Game::start(&s, "arcfs -q play g a b -- stand-in polyphase");
    for (name, end) in [("Old", "old"), ("A", "from a"), ("B", "from b")] {
        assert!(game.load(&format!(r"Game\Assets\T_{name}.oct")).ends_with(end), "{name}");
    }
    assert_eq!(game.load("Game/Scripts/Main.lua"), "scrambled");
    assert_eq!(s.read("g/Game/Scripts/Main.lua"), scrambled);
    s.ok("cat g/Game/AssetRegistry.txt").prints("Texture,Game/Assets/T_A.oct,00000000000000ab\n");
    s.replace("a/Game/Scripts/Main.lua", "edited");
    game.comes_to_load("Game/Scripts/Main.lua", "edited");
    for text in ["level 1", "level 2"] {
        game.save(text);
    }
    assert_eq!(game.quit(), Some(0));
    assert_eq!(
        Vec::from_iter(s.tree("g").into_keys()),
        ["Content.pak", "Game.octp", "Game/Saves/slot.sav"]
    );
    assert_eq!(s.text("g/Game/Saves/slot.sav").unwrap(), "level 2");
}

#[test]
fn pack_completes_the_registry_of_several_layers_and_verify_notes_what_it_lacks() {
    let s = pak_game();
    let registry = |source: &str| s.ok(&format!("arcfs cat {source} Game/AssetRegistry.txt")).out;
    s.write("same/Game/Assets/T_Old.oct", build::oct(11, 0, "repainted"));
    s.write("new/Game/Assets/T_New.oct", build::oct(12, 7, "new"));
    s.ok("arcfs pack g/Content.pak same.pak --overlay same");
    assert_eq!(registry("same.pak"), registry("g/Content.pak"));

    let complete = registry("same.pak") + "Texture,Game/Assets/T_New.oct,0000000000000007\r\n";
    s.ok("arcfs pack g/Content.pak new.pak --overlay new");
    s.ok("arcfs pack g/Content.pak static --format static --overlay new");
    assert_eq!([registry("new.pak"), registry("static")], [&*complete; 2]);
    assert!(!s.ok("arcfs verify new.pak").out.contains("note"));

    s.ok("arcfs extract g/Content.pak new; arcfs pack new alone.pak; arcfs verify alone.pak")
        .prints("T_New.oct");
}

#[test]
fn hidden_archives_cannot_be_made_replaced_or_removed() {
    needs!("fuse");
    let s = cecal_game();
    s.ok("mkdir p; mkdir p/Game; cp $F/pak/game.pak p/Game/Content.pak");
    s.write_all("v/res", &build::volume([("project/a", vec![1; 9000])], 4096));
    let before = ["g", "p", "v"].map(|game| s.tree(game));
    let segments = [0, 1].map(|number| format!("res/{}", build::segment_name("graphics", number)));
    for write in ["", "--write w"] {
        for (game, archive, folder) in [
            ("g", "game.cecal", ""),
            ("g", "ASSETS.cecal", ""),
            ("p", "Game/Content.pak", "Game"),
            ("v", &segments[0], "res"),
            ("v", &segments[1], "res"),
        ] {
            s.ok(&format!(
                "arcfs play {game} {write} -- bash -euc 'fails cp /etc/passwd {archive}; fails mkdir {archive}
                 touch new; fails mv new {archive}; rm new; fails unlink {archive}
                 [ -z \"{folder}\" ] || {{ fails mv {folder} moved; fails rmdir {folder}; }}'"
            ));
        }
    }
    assert_eq!(["g", "p", "v"].map(|game| s.tree(game)), before);
}

#[test]
fn with_write_every_change_lands_in_that_folder() {
    needs!("fuse");
    let s = cecal_game();
    let before = [s.tree("g"), s.tree("mod")];
    s.ok("arcfs play g mod --write w -- sh -c 'echo -n ! >> assets/a.txt; rm assets/b.txt; echo -n 1 > save'")
        .says("saves go there too")
        .says("w received 3 files");
    s.ok("arcfs play g mod --write w -- sh -c 'printf 1 > save'").says("w received 1 file");
    assert_eq!([s.tree("g"), s.tree("mod")], before);
    assert_eq!(
        s.tree("w"),
        files(&[("assets/a.txt", "modded!"), ("assets/.wh.b.txt", ""), ("save", "1")])
    );
}

#[test]
fn a_mod_matches_in_any_case_and_replaces_only_one_of_two_twins() {
    needs!("fuse");
    let s = Sandbox::new();
    s.write_all("g", &files(&[("data/a", "own")]));
    s.write_all("mod", &files(&[("DATA/A", "modded")]));
    assert_eq!(s.ok("arcfs play g mod -- cat data/a").says("a game of loose files").out, "modded");
    s.write("g/data/A", "twin");
    assert_eq!(s.ok("arcfs play g mod -- cat data/a data/A").out, "ownmodded");
}

#[test]
fn the_command_starts_in_the_mount_and_its_descendants_are_waited_for() {
    needs!("fuse");
    let s = cecal_game();
    s.write("launcher", "#!/bin/sh\n(setsid sh -c 'sleep 0.3; cat assets/a.txt > seen' &); exit 7");
    s.sh("chmod +x launcher; arcfs play g mod -- ./launcher").exits(7);
    assert_eq!((s.mounts(), s.text("g/seen").unwrap()), (0, "modded".into()));
    assert_eq!(s.ok("cd g/assets; arcfs play .. ../../mod -- cat a.txt").out, "modded");
    s.sh("arcfs play g -- ./nothing").exits(127);
    assert_eq!(s.mounts(), 0);
}

#[test]
fn with_no_command_it_stays_and_other_commands_say_so() {
    needs!("fuse");
    let s = cecal_game();
    assert_eq!(s.ok("arcfs play g mod; cat g/assets/a.txt").out, "modded");
    for command in ["ls --game g", "verify --game g", "play g", "mount --game g mnt"] {
        s.refuses(&format!("arcfs {command}"), "`arcfs play`");
    }
    s.ok("arcfs ls g").says("`arcfs play`");
    s.ok("arcfs unmount g; test -e g/game.cecal");
}

#[test]
fn a_running_game_is_never_uncovered() {
    needs!("fuse");
    let pid_of_server = "$(arcfs status g | grep -oP 'pid \\K\\d+')";
    for (attack, answer) in [
        (format!("kill -KILL {pid_of_server}"), "not connected"),
        (format!("kill -TERM {pid_of_server}"), "modded"),
        ("kill -KILL $(cat front)".into(), "modded"),
    ] {
        let s = cecal_game();
        let script = "exec 3<&0; arcfs -q play g mod -- stand-in cecal <&3 & echo $! > front; wait";
        let mut game = Game::start(&s, script);
        s.ok(&attack);
        s.refuses("arcfs unmount g", "busy");
        s.refuses("arcfs unmount --lazy g", "busy");
        s.sh("arcfs play g mod").exits(2);
        eventually(&attack, || game.load("assets/a.txt").contains(answer));
        assert_eq!(s.mounts(), 1);
        game.quit();
        eventually("the game is uncovered", || s.at("g/game.cecal").exists());
    }
}

#[test]
fn an_ordinary_user_plays_their_own_game_and_privately_that_of_another() {
    needs!("fuse", "root", "fusermount3");
    let script = r#"fails alice arcfs play g mod -- true
        alice arcfs play g mod --private --write w -- sh -c 'cat assets/a.txt; echo -n 1 > save; ! grep -q " $PWD " /proc/'$$'/mountinfo'
        cat w/save; chown -R 65534 g
        alice arcfs play g mod -- sh -c 'cat assets/a.txt; echo -n 2 > save'; cat g/save"#;
    assert_eq!(as_users(&cecal_game(), script).says("--private").out, "modded1modded2");
}

#[test]
#[ignore = "needs Wine, whose first start takes a minute"]
fn a_win32_program_under_wine_reads_a_mod_and_saves() {
    let s = Sandbox::lasting(std::time::Duration::from_secs(600));
    s.write_all("g", &files(&[("Data/Level.txt", "own")]));
    s.write_all("mod", &files(&[("DATA/level.TXT", "modded")]));
    s.ok(r"export WINEPREFIX=$PWD/prefix WINEDEBUG=-all WINEDLLOVERRIDES='mscoree=;mshtml='
        wineboot -i; wineserver -w
        arcfs play g mod -- wine cmd /c 'mkdir Saves & copy /b data\LEVEL.txt SAVES\Slot.tmp & ren saves\slot.TMP Slot.sav'");
    assert_eq!(s.tree("g"), files(&[("Data/Level.txt", "own"), ("Saves/Slot.sav", "modded")]));
}

#[test]
fn a_mods_whiteout_hides_a_loose_file_of_the_game_and_keeps_it_safe() {
    needs!("fuse");
    let s = Sandbox::new();
    let game = files(&[("a", "a"), ("b", "b"), ("d/c", "c"), ("d/e", "e"), ("f/g", "g")]);
    s.write_all("g", &game);
    s.write_all("m", &files(&[(".wh.a", ""), ("d/.wh.c", ""), (".wh.f", ""), ("f/h", "h")]));
    s.ok("arcfs play g m");
    assert_eq!(s.tree("g"), files(&[("b", "b"), ("d/e", "e"), ("f/h", "h")]));
    assert_eq!(s.ok("cd g; for f in a d/c f/g; do cp b $f; cat $f; rm $f; done").out, "bbb");
    s.ok("rm m/d/.wh.c; touch m/.wh.b");
    s.becomes("g/d/c", Some("c"));
    s.becomes("g/b", None);
    s.ok("arcfs unmount g; rm -r g/.arcfs");
    assert_eq!(s.tree("g"), game);
}
