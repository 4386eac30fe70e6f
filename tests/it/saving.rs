//! Under `play` a game can always save: and all that it saves lies in its folder. `revert` undoes that.

use std::fs::File;
use std::io::Write;

use crate::support::game::Game;
use crate::support::{Files, Sandbox, build, eventually, files};

fn modded() -> Sandbox {
    let s = Sandbox::new();
    s.write_all("g", &files(&[("config.ini", "own"), ("saves/slot", "save")]));
    s.write_all("mod", &files(&[("config.ini", "mod"), ("extra/list", "list")]));
    s
}

/// The files of the game's folder, without its state directory.
fn own_files(s: &Sandbox) -> Files {
    let mut tree = s.tree("g");
    tree.retain(|path, _| !path.starts_with(".arcfs/"));
    tree
}

fn packed() -> Sandbox {
    let s = Sandbox::new();
    s.write("g/game.cecal", build::cecal([("scores.json", "0"), ("art/a.png", "packed")]));
    s.ok("touch -d @1000 g/game.cecal");
    s
}

#[test]
fn a_change_to_a_mods_file_comes_and_goes_with_the_mod() {
    needs!("fuse");
    for save in [
        "echo -n new > config.ini",
        "echo -n new > t; mv t config.ini",
        "rm config.ini; echo -n new > config.ini",
    ] {
        let s = modded();
        let before = [s.tree("g"), s.tree("mod")];
        let ran = s.ok(&format!("arcfs play g mod -- sh -ec '{save}; cat config.ini'"));
        assert_eq!(ran.says("change to it is kept in").out, "new");
        assert_eq!([own_files(&s), s.tree("mod")], before);
        assert_eq!(s.tree("g/.arcfs/upper/mod"), files(&[("config.ini", "new")]));
        assert_eq!(s.ok("arcfs play g -- cat config.ini").out, "own");
        assert_eq!(
            s.ok("arcfs play g mod -- cat config.ini").says("changed or deleted 1").out,
            "new"
        );

        s.write("mod/config.ini", "updated");
        assert_eq!(s.ok("arcfs play g mod -- cat config.ini").says("has changed since").out, "new");
        assert_eq!(
            s.ok("arcfs play g mod -- sh -c 'arcfs revert config.ini; cat config.ini'").out,
            "updated"
        );
    }
}

#[test]
fn a_change_is_kept_even_if_the_data_folder_is_unusable() {
    needs!("fuse", "root");
    let s = modded();
    let play = "exec 3> t; echo -n 1 >&3; mv t config.ini; echo -n 2 >&3; cat config.ini; mv config.ini old";
    s.write("script", format!("mkdir data; mount -t tmpfs -o ro none data; XDG_DATA_HOME=$PWD/data arcfs play g mod -- sh -ec '{play}'"));
    assert_eq!(s.ok_in_namespace("sh -e script").out, "12");
    assert_eq!(
        own_files(&s),
        files(&[("config.ini", "own"), ("old", "12"), ("saves/slot", "save")])
    );
}

#[test]
fn a_mods_files_and_folders_can_be_deleted_moved_and_brought_back() {
    needs!("fuse");
    let s = modded();
    s.ok("mkdir mod/saves; arcfs play g mod; cd g; rm config.ini; mv saves saves.old; mv extra moved; mkdir saves");
    assert_eq!(s.tree("g"), files(&[("moved/list", "list"), ("saves.old/slot", "save")]));
    s.sh("arcfs which g/config.ini").prints("hides");
    assert_eq!(s.ok("arcfs status g --json").json()["mounts"][0]["kept"][0]["is_deletion"], true);
    s.ok("arcfs unmount g; arcfs play g mod; test ! -e g/extra/list; arcfs revert g/extra g/config.ini");
    assert_eq!([s.read("g/config.ini"), s.read("g/extra/list")], [&b"mod"[..], b"list"]);
    s.refuses("arcfs revert g/moved/list", "the game's own");
    s.refuses("arcfs revert g/never", "no layer has it");
    s.refuses("arcfs revert mod/config.ini", "not in an arcfs mount");
    s.ok("arcfs unmount g");
    assert_eq!(s.text("g/config.ini").unwrap(), "own");
}

#[test]
fn revert_empties_a_write_folder_of_all_but_its_new_files() {
    needs!("fuse");
    let s = modded();
    s.ok("arcfs mount g mnt --write w; cd mnt; echo + >> config.ini; rm -r saves; mkdir saves; echo -n 1 > saves/new");
    s.refuses("arcfs revert mnt/saves/new", "nothing lies beneath");
    s.ok("arcfs revert mnt").says("the change to config.ini").says("the deletion of saves");
    assert_eq!(
        s.tree("mnt"),
        files(&[("config.ini", "own"), ("saves/new", "1"), ("saves/slot", "save")])
    );
    assert_eq!(s.ok("cat w/.arcfs/backups/*/w/config.ini; rm -r w/.arcfs").out, "own+\n");
    assert_eq!(s.tree("w"), files(&[("saves/new", "1")]));
}

#[test]
fn revert_works_with_nothing_mounted_and_keeps_a_copy() {
    needs!("fuse");
    let s = modded();
    s.ok("arcfs play g mod -- sh -c 'echo -n new > config.ini; rm -r extra'");
    s.ok("arcfs revert g/CONFIG.ini").says("the change to config.ini").says(".arcfs/backups");
    s.ok("arcfs revert g").says("the deletion of extra/list");
    assert_eq!(s.ok("arcfs play g mod -- cat config.ini extra/list").out, "modlist");
    assert_eq!(s.ok("cat g/.arcfs/backups/*/mod/config.ini").out, "new");

    s.ok("arcfs run g mnt --write w -- sh -c 'echo -n 1 > mnt/config.ini; echo -n 2 > mnt/new'");
    s.refuses("arcfs revert w/new", "nothing lies beneath");
    s.ok("arcfs revert w; test ! -e w/config.ini -a -e w/new");
}

#[test]
fn no_command_takes_the_state_directory_for_a_part_of_the_game() {
    needs!("fuse");
    let s = modded();
    s.ok("arcfs play g mod -- bash -ec 'echo new > config.ini; test ! -e .arcfs; fails mkdir .arcfs'");
    for listing in ["ls g", "ls --game g", "pack g all.zip >&2; arcfs ls all.zip"] {
        assert_eq!(s.ok(&format!("arcfs {listing}")).out, "config.ini\nsaves/slot\n");
    }
}

#[test]
fn a_real_file_is_never_hidden_by_an_entry_and_an_entry_is_no_file() {
    needs!("fuse");
    let s = packed();
    s.write("g/scores.json", "9000");
    s.ok("touch -d @1 g/scores.json");
    let script = "cat scores.json; arcfs -q cat game.cecal scores.json";
    assert_eq!(s.ok(&format!("arcfs play g -- sh -ec '{script}; test ! -e art'")).out, "90000");

    // Under --write an entry is a loose file, unless a real file differs from it.
    let script = format!("{script}; cat art/a.png; arcfs -q ls game.cecal");
    assert_eq!(
        s.ok(&format!("arcfs play g --write w -- sh -ec '{script}'")).out,
        "90000packedscores.json\n"
    );
    s.write("g/scores.json", "0");
    assert_eq!(s.ok("arcfs play g --write w -- arcfs -q ls game.cecal").out, "");
}

#[test]
fn a_running_games_index_stays_valid_when_mods_are_switched() {
    needs!("fuse");
    let s = packed();
    s.write_all("first", &files(&[("art/a.png", "first")]));
    s.write_all("second", &files(&[("scores.json", "second")]));
    s.write("dlc.cecal", build::cecal([("art/new.png", "dlc")]));
    s.ok("printf 'dlc.cecal\nfirst\n' > list; arcfs play g --mods list --log-file log; test ! -e g/art/new.png");
    let mut running = Game::start(&s, "cd g; stand-in cecal");
    assert_eq!(running.load("art/a.png"), "first");

    s.replace("list", "second\n");
    running.comes_to_load("art/a.png", "packed");
    eventually("the log names the delay", || s.times_logged("scores.json: a running game") == 1);
    assert_eq!(["scores.json", "art/new.png"].map(|path| running.load(path)), ["0", "dlc"]);
    s.becomes("g/scores.json", Some("second"));
    let mut next = Game::start(&s, "cd g; stand-in cecal");
    let loaded = ["scores.json", "art/a.png", "art/new.png"].map(|path| next.load(path));
    assert_eq!(loaded, ["second", "packed", "missing"]);
}

#[test]
fn a_damaged_entry_fails_alone() {
    needs!("fuse");
    let s = packed();
    s.ok("sed -i s/packed/pocked/ g/game.cecal");
    let mut game = Game::start(&s, "arcfs play g -- stand-in cecal");
    assert!(game.load("art/a.png").contains("Input/output error"));
    assert_eq!(game.load("scores.json"), "0");
}

#[test]
fn a_trace_names_the_entries_that_a_game_reads_from_its_archive() {
    needs!("fuse");
    let entries = [
        ("project/a", "1"),
        ("project/b", "2"),
        ("project/c", "3"),
        ("Game/AssetRegistry.txt", ""),
    ];
    for engine in ["cecal", "polyphase", "nwblot"] {
        let s = Sandbox::new();
        match engine {
            "cecal" => s.write("g/game.cecal", build::cecal(entries)),
            "polyphase" => s.write("g/Content.pak", build::pak(entries)),
            _ => {
                s.write_all("g/res", &build::volume(entries, 4096));
                s.write("names", "project/a\nproject/b\nproject/c\n");
            }
        }
        let names = if engine == "nwblot" { "--names names" } else { "" };
        let mut game =
            Game::start(&s, &format!("arcfs play g {names} --trace trace -- stand-in {engine}"));
        assert_eq!(["project/b", "project/gone"].map(|path| game.load(path)), ["2", "missing"]);
        game.quit();
        let unused = s.ok(&format!("arcfs ls --game g {names} --unused trace | grep project"));
        assert_eq!(unused.out, "project/a\nproject/c\n", "{engine}");
        if engine != "nwblot" {
            s.ok("cat trace").prints(r#""event":"miss","path":"project/gone""#);
        }
    }
}

#[test]
fn a_hidden_change_is_named_with_a_command_that_hands_it_over() {
    needs!("fuse");
    let s = modded();
    s.write("other/config.ini", "other");
    s.ok("arcfs play g mod -- sh -c 'echo -n tuned > config.ini'");
    let ran = s.ok("arcfs play g other -- cat config.ini").says("config.ini: the game's change in");
    assert_eq!(ran.out, "other");
    s.ok(ran.err.split_once("and run: ").unwrap().1.lines().next().unwrap());
    assert_eq!(s.ok("arcfs play g other -- cat config.ini").out, "tuned");
    assert!(!s.ok("arcfs play g mod other -- true").err.contains("warning"));

    s.ok("arcfs play g mod -- sh -c 'echo -n again > config.ini; echo log > config.ini-wal'");
    let ran = s.ok("arcfs play g mod other -- true").says("a later mod's changes hide it");
    assert!(!ran.err.contains("stale"));
    s.ok(ran.err.split_once("and run: ").unwrap().1.lines().next().unwrap());
    assert_eq!(s.ok("arcfs play g mod other -- cat config.ini config.ini-wal").out, "againlog\n");
    assert_eq!(s.text("g/.arcfs/backups/handed-over/config.ini").unwrap(), "tuned");
}

#[test]
fn a_database_is_handed_over_with_the_logs_that_exist_by_then() {
    needs!("fuse");
    let s = modded();
    s.ok("mkdir other; echo mod > mod/a.db; echo other > other/a.db");
    s.ok("arcfs play g mod -- sh -c 'echo -n mine > a.db; echo index > a.db-shm'");
    let ran = s.ok("arcfs play g other -- sh -c 'echo -n theirs > a.db; echo -n log > a.db-wal'");
    let command = ran.err.split_once("and run: ").unwrap().1.lines().next().unwrap();
    s.ok(command);
    s.sh(command);
    assert_eq!(s.tree("g/.arcfs/upper/other"), files(&[("a.db", "mine"), ("a.db-shm", "index\n")]));
    let backups = s.tree("g/.arcfs/backups/handed-over");
    assert_eq!(backups, files(&[("a.db", "theirs"), ("a.db-wal", "log")]));

    s.ok("arcfs play g mod -- sh -c 'echo again > a.db; echo index > a.db-shm'");
    assert_eq!(s.ok("arcfs play g mod other -- true").err.matches("and run: ").count(), 1);
}

#[test]
fn a_write_to_an_open_file_is_kept_after_its_mod_is_switched_off() {
    needs!("fuse");
    // Beneath the mod's file lies nothing, or another mod's file. Or the file is in an upper directory.
    for (others, write) in [("", ""), ("other", ""), ("", "--write w")] {
        let s = modded();
        s.write("other/extra/list", "other");
        s.write("mods.txt", format!("{others}\nmod"));
        if !write.is_empty() {
            s.ok("arcfs play g mod -- sh -c 'echo -n list > extra/list'");
        }
        s.ok(&format!("arcfs play g --mods mods.txt --log-file log {write}"));
        let mut open = File::options().append(true).open(s.at("g/extra/list")).unwrap();
        s.write("mods.txt", others);
        s.becomes("g/config.ini", Some("own"));
        open.write_all(b" and more").unwrap();
        drop(open);
        s.ok("arcfs unmount g; grep 'extra/list: .*backups' log; test ! -e g/.arcfs/upper/other");
        assert_eq!(s.ok("cat ?/.arcfs/backups/*/extra/list").out, "list and more");
    }
}

#[test]
fn writes_to_two_open_versions_are_both_kept_and_a_deleted_file_is_not() {
    needs!("fuse");
    let s = modded();
    s.ok("arcfs play g mod");
    let open = |path: &str| File::options().append(true).open(s.at(path)).unwrap();
    let mut deleted = open("g/config.ini");
    s.ok("rm g/config.ini");
    deleted.write_all(b"scratch").unwrap();

    let mut first = open("g/extra/list");
    s.replace("mod/extra/list", "next");
    s.becomes("g/extra/list", Some("next"));
    let mut second = open("g/extra/list");
    first.write_all(b" one").unwrap();
    second.write_all(b" two").unwrap();
    drop((deleted, first, second));
    s.ok("arcfs unmount g");
    assert_eq!(s.text("g/.arcfs/upper/mod/extra/list").unwrap(), "list one");
    assert_eq!(s.ok("find g/.arcfs/backups -type f | xargs cat").out, "next two");
}

#[test]
fn a_write_to_one_of_the_games_hard_links_is_found_under_that_name() {
    needs!("fuse");
    let s = modded();
    s.ok("ln g/saves/slot g/twin");
    s.ok("arcfs play g --write w -- sh -c 'cat saves/slot; echo -n d >> twin'");
    assert_eq!(s.tree("w"), files(&[("saves/slot", "saved"), ("twin", "saved")]));
    assert_eq!(s.text("g/twin").unwrap(), "save");
}

#[test]
fn a_folder_is_not_half_moved_onto_a_hidden_file() {
    needs!("fuse");
    let s = Sandbox::new();
    s.ok("mkdir -p g/t g/s/x m/t; touch g/t/x m/t/x g/s/{a,b,c,y,z,x/f}");
    s.write("script", "rm -r t; perl -e 'rename(\"s\", \"t\") or print \"$!\n\"'; echo */*");
    let seen = s.ok("arcfs play g m -- sh -e $PWD/script").out;
    assert_eq!(seen, "Invalid cross-device link\ns/a s/b s/c s/x s/y s/z\n");
}

#[test]
fn an_unreadable_folder_of_the_game_is_not_taken_for_empty() {
    needs!("fuse", "root", "setpriv");
    let s = modded();
    s.ok("chmod 300 g/saves");
    let as_any_user = "setpriv --bounding-set=-dac_override,-dac_read_search";
    s.sh(&format!("{as_any_user} arcfs play g --write w -- rmdir saves")).exits(1);
    assert_eq!(s.tree("w"), Files::new());
}

#[test]
fn a_plugins_update_is_noticed_under_its_new_folder() {
    needs!("fuse");
    // The second layout spells out where the plug-in goes.
    for inner in [".", "mods/ores-$v"] {
        let s = Sandbox::new();
        s.ok(&format!(
            "mkdir -p g/mods; for v in 1.0 1.1; do mkdir -p ores-$v/{inner}
            echo $v | tee ores-$v/{inner}/init.lua > ores-$v/{inner}/mod.conf; done"
        ));
        s.ok("arcfs play g ores-1.0 -- sh -ec 'cd mods/ores-1.0; touch init.lua; echo mine >> mod.conf'");
        let ran = s.ok("arcfs play g ores-1.1 -- sh -c 'cat mods/*/*'").says("mod.conf: stale");
        assert_eq!(ran.out, "1.1\n1.0\nmine\n", "{inner}");

        // If both versions have changes, neither replaces the other.
        s.ok("arcfs play g ores-1.0 ores-1.1 -- sh -c 'echo old >> mods/ores-1.0/mod.conf'");
        s.ok("arcfs play g ores-1.1 -- true").says("upper/ores/mods/ores-1.0: it may hold");
    }
}

#[test]
fn a_change_follows_a_plugin_whose_folder_has_its_version() {
    needs!("fuse");
    let s = Sandbox::new();
    s.ok("mkdir -p g/mods ores-1.0; echo a > ores-1.0/init.lua; cp -r ores-1.0 ores-1.1");
    s.ok("arcfs play g ores-1.0 -- sh -c 'echo b >> mods/ores-1.0/init.lua'");
    let ran =
        s.ok("arcfs play g ores-1.1 -- sh -c 'ls mods; cat mods/*/*; touch mods/ores-1.1/new'");
    assert_eq!(ran.out, "ores-1.1\na\nb\n");
    s.ok("arcfs play g ores-1.0 -- true").says("mods/ores-1.1: it may hold what the game saved");
}

#[test]
fn a_folder_can_take_the_place_of_a_removed_one_in_which_a_mod_hid_a_file() {
    needs!("fuse");
    let s = Sandbox::new();
    s.ok("mkdir -p g/d/e m/d/e; echo game > g/d/e/a; echo own > g/d/e/b; echo mod > m/d/e/a");
    let script = "cp -r d t; echo new > t/c; rm -r d; perl -e 'rename(\"t\", \"d\") or die'; ls; cat d/e/* d/c";
    s.write("script", script);
    assert_eq!(s.ok("arcfs play g m -- sh -e $PWD/script").out, "d\nmod\nown\nnew\n");
    assert_eq!(s.ok("cat g/d/e/* g/d/c").out, "game\nown\nnew\n");
}

#[test]
fn a_databases_log_stays_beside_it() {
    needs!("fuse");
    for write in ["", "--write w"] {
        let s = Sandbox::new();
        s.write_all(
            "g",
            &files(&[("a.db", "own"), ("a.db-wal", "own log"), ("a.db-journal", "j")]),
        );
        s.write_all("mod", &files(&[("a.db", "mod"), ("a.db-wal", "mod log")]));
        let script = "test ! -e a.db-journal; : > a.db-shm; cat a.db a.db-wal";
        assert_eq!(
            s.ok(&format!("arcfs play g mod {write} -- sh -ec '{script}'")).out,
            "modmod log"
        );
        let upper = s.tree(if write.is_empty() { "g/.arcfs/upper/mod" } else { "w" });
        assert_eq!(upper, files(&[("a.db", "mod"), ("a.db-wal", "mod log"), ("a.db-shm", "")]));
        s.ok(&format!("arcfs play g mod {write} -- sh -ec 'rm a.db; rm -f a.db-wal a.db-journal'"));
        assert_eq!(own_files(&s).len(), 3);
    }
}

#[test]
fn a_mods_file_answers_to_backslashes_and_a_save_gets_the_very_name() {
    needs!("fuse");
    let s = packed();
    s.write("g/saves/b", "other");
    s.write("mod/art/a.png", "modded");
    let ran = s.ok(r#"arcfs play g mod -- sh -ec 'cat "ART\a.png"; echo -n 1 > "saves\b"'"#);
    assert_eq!(ran.out, "modded");
    assert_eq!(["g/saves/b", r"g/saves\b"].map(|path| s.text(path).unwrap()), ["other", "1"]);
}

#[test]
fn touch_and_chmod_do_not_mask_an_update() {
    needs!("fuse");
    for write in ["", "--write w"] {
        let s = packed();
        s.write_all("mod", &files(&[("touched", "old"), ("private", "old"), ("written", "old")]));
        let script =
            "touch touched written; chmod 600 private; echo -n + >> written; stat -c %a private";
        assert_eq!(s.ok(&format!("arcfs play g mod {write} -- sh -c '{script}'")).out, "600\n");
        assert_eq!(own_files(&s).len(), 1);
        s.write("mod/private", "updated");
        s.ok(&format!("arcfs play g mod {write} --strict"));
        assert_eq!(s.text("g/private").unwrap(), "updated");
        s.write_all("mod", &files(&[("touched", "new"), ("written", "new")]));
        s.becomes("g/touched", Some("new"));
        assert_eq!(s.text("g/written").unwrap(), "old+");
    }
}

#[test]
fn a_touched_copy_that_was_edited_outside_the_mount_stays() {
    needs!("fuse");
    let s = modded();
    s.ok("arcfs run g mnt --write w -- touch mnt/config.ini; echo -n edit > w/config.ini; echo update > g/config.ini");
    assert_eq!(s.ok("arcfs run g mnt --write w -- cat mnt/config.ini").out, "edit");
}

#[test]
fn a_mods_file_that_replaces_a_program_can_be_run() {
    needs!("fuse");
    let s = modded();
    s.write("mod/game", "#!/bin/sh\necho modded");
    assert_eq!(s.ok("cp /bin/true g/game; arcfs play g mod -- g/game").out, "modded\n");
}

/// The name of the folder that version 1 of the kept changes had for a game or a mod.
fn name_in_old_store(s: &Sandbox, folder: &str) -> String {
    let hash = xxhash_rust::xxh3::xxh3_64(s.at(folder).to_str().unwrap().as_bytes());
    format!("{folder}-{:08x}", hash as u32)
}

#[test]
fn the_first_version_of_the_kept_changes_is_copied_over_once_even_after_a_kill() {
    needs!("fuse", "strace");
    let [game, its_mod] = ["g", "mod"];
    for kill_at in ["", "linkat", "fsync", "syncfs", "mkdir:when=4"] {
        let s = modded();
        let store = format!("$XDG_DATA_HOME/arcfs/{}", name_in_old_store(&s, game));
        s.ok(&format!(
            "cp $F/frozen/v1/game.cecal g; mkdir -p {store}/mods; cp $F/frozen/store-v1/game/* {store}
             cp -r $F/frozen/store-v1/mod {store}/mods/{}; cp -r $XDG_DATA_HOME before",
            name_in_old_store(&s, its_mod)
        ));
        if !kill_at.is_empty() {
            s.sh(&format!(
                "strace -f -o /dev/null -e inject={kill_at}:signal=KILL arcfs play g mod -- true"
            ));
            assert!(s.ok("ls g/.arcfs/migrated || true").out.is_empty(), "{kill_at}");
        }
        let script = "cat config.ini; test ! -e extra/list; arcfs revert config.ini";
        assert_eq!(s.ok(&format!("arcfs play g mod -- sh -ec '{script}'")).out, "changed\n");
        assert_eq!(s.ok("arcfs play g mod -- cat config.ini").out, "mod");
        s.ok("diff -r before $XDG_DATA_HOME");
    }
}

#[test]
fn the_second_version_of_the_kept_changes_is_still_served() {
    needs!("fuse");
    let s = modded();
    s.ok("cp -r $F/frozen/state-v2 g/.arcfs; mv mod 'Mod 1.2'; echo -n update > 'Mod 1.2'/config.ini");
    let ran = s.ok("arcfs play g 'Mod 1.2' -- sh -ec 'cat config.ini; test ! -e extra/list'");
    assert_eq!(ran.says("has changed since").out, "changed\n");
}

#[test]
fn a_renamed_folder_takes_the_mods_files_along_unless_one_hides_a_file_of_the_game() {
    needs!("fuse");
    let s = modded();
    let before = own_files(&s);
    let script =
        "exec 3>> extra/list; mv extra away; test ! -e extra; mv away extra; echo -n + >&3";
    assert_eq!(s.ok(&format!("arcfs play g mod -- sh -ec '{script}; cat extra/*'")).out, "list+");
    assert_eq!(own_files(&s), before);
    assert!(!s.at("g/extra").exists());

    s.write_all("g", &files(&[("extra/list", "own"), ("extra/save", "save")]));
    let before = s.tree("g");
    s.ok("arcfs play g mod --log-file log");
    let error = std::fs::rename(s.at("g/extra"), s.at("g/away")).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::CrossesDevices);
    s.ok("arcfs unmount g; grep 'not renamed, since the mod .*/mod hides' log");
    assert_eq!(s.tree("g"), before);
    let script = "mv extra away; test ! -e extra; cat away/*";
    assert_eq!(s.ok(&format!("arcfs play g mod -- sh -ec '{script}'")).out, "list+save");
    assert_eq!(s.text("g/extra/list").unwrap(), "own");
}

#[test]
fn a_folder_that_was_made_only_to_hold_a_passing_file_is_not_left_in_the_game() {
    needs!("fuse");
    let s = modded();
    s.ok("arcfs play g mod -- sh -ec 'touch extra/lock; rm extra/lock'; test ! -e g/extra");
}

#[test]
fn a_link_that_a_mod_has_files_under_stays_a_link() {
    needs!("fuse");
    let s = modded();
    s.write("elsewhere/kept", "kept");
    s.ok("ln -s ../elsewhere g/extra");
    let ran = s.ok("arcfs play g 'mod -> .' -- sh -ec 'test -L extra; cat extra/*; rm -r extra'");
    assert_eq!(ran.out, "keptlist");
    assert_eq!(s.tree("elsewhere"), files(&[("kept", "kept")]));
}
