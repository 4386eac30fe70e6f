//! Under `play` a game can always save: over a mod's files and its archive's too. `revert` undoes that.

use crate::support::{Sandbox, build, files};

fn modded() -> Sandbox {
    let s = Sandbox::new();
    s.write_all("g", &files(&[("config.ini", "own"), ("saves/slot", "save")]));
    s.write_all("mod", &files(&[("config.ini", "mod"), ("extra/list", "list")]));
    s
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
        assert_eq!([s.tree("g"), s.tree("mod")], before);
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
fn a_change_is_kept_even_on_another_disk() {
    needs!("fuse", "root");
    let s = modded();
    let play = "exec 3> t; echo -n 1 >&3; mv t config.ini; echo -n 2 >&3; cat config.ini; mv config.ini old";
    s.write("script", format!("mkdir data; mount -t tmpfs none data; XDG_DATA_HOME=$PWD/data arcfs play g mod -- sh -ec '{play}'"));
    assert_eq!(s.ok_in_namespace("sh -e script").out, "12");
    assert_eq!(s.tree("g"), files(&[("config.ini", "own"), ("old", "12"), ("saves/slot", "save")]));
}

#[test]
fn a_mods_files_and_folders_can_be_deleted_moved_and_brought_back() {
    needs!("fuse");
    let s = modded();
    s.ok("mkdir mod/saves; arcfs play g mod; cd g; rm config.ini; mv saves saves.old; mv extra moved; mkdir saves");
    assert_eq!(s.tree("g"), files(&[("moved/list", "list"), ("saves.old/slot", "save")]));
    s.sh("arcfs which g/config.ini").prints("hides");
    assert_eq!(s.ok("arcfs status g --json").json()["mounts"][0]["kept"][0]["is_deletion"], true);
    s.ok("arcfs unmount g; arcfs play g mod; test ! -e g/extra; arcfs revert g/extra g/config.ini");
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
    s.ok("arcfs revert mnt");
    assert_eq!(
        s.tree("mnt"),
        files(&[("config.ini", "own"), ("saves/new", "1"), ("saves/slot", "save")])
    );
    assert_eq!(s.tree("w"), files(&[("saves/new", "1")]));
}

#[test]
fn a_save_wins_over_the_archives_copy_even_after_an_update() {
    needs!("fuse");
    let s = packed();
    s.write_all(
        "g",
        &files(&[("scores.json", "9000"), ("later.csv", "mine"), ("art/a.png", "stale")]),
    );
    s.ok("arcfs play g -- sh -c 'echo -n 1 > slot.bin'");
    let swept = ["scores.json", "later.csv", "slot.bin", "art/a.png"];
    s.write("g/game.cecal", build::cecal(swept.map(|path| (path, "-"))));
    s.ok("touch -d '+1 hour' g/game.cecal");
    assert_eq!(s.ok(&format!("arcfs play g -- cat {}", swept.join(" "))).out, "9000mine1-");
}

#[test]
fn a_change_to_an_archives_file_lands_in_the_game_and_loses_no_loose_file() {
    needs!("fuse");
    let s = packed();
    s.write("g/art/a.png", "loose");
    let script = "echo -n + >> art/a.png; echo -n 5 > Scores.json; cat art/a.png Scores.json";
    assert_eq!(
        s.ok(&format!("arcfs play g -- sh -c '{script}'")).says("is now in").out,
        "packed+5"
    );
    assert_eq!([s.read("g/art/a.png"), s.read("g/Scores.json")], [&b"packed+"[..], b"5"]);
    assert_eq!(s.ok("cat $XDG_DATA_HOME/arcfs/*/replaced-*/a.png").out, "loose");
    s.refuses("arcfs play g -- arcfs revert art/a.png", "the game's own");
}

#[test]
fn a_file_gets_the_name_that_the_game_asked_for() {
    needs!("fuse");
    let s = packed();
    s.write("g/saves/b", "other");
    let ran = s.ok(r#"arcfs play g -- sh -ec 'cat "ART\a.png"; echo -n 1 > "saves\b"; echo -n 2 > "art\a.png"; cat "art\a.png"'"#);
    assert_eq!(ran.out, "packed2");
    assert_eq!(
        ["g/saves/b", r"g/saves\b", r"g/art\a.png"].map(|path| s.text(path).unwrap()),
        ["other", "1", "2"]
    );
}

#[test]
fn touch_and_chmod_do_not_mask_an_update() {
    needs!("fuse");
    for write in ["", "--write w"] {
        let s = packed();
        s.write_all("mod", &files(&[("touched", "old"), ("written", "old")]));
        let script = "touch touched written; chmod 600 art/a.png; echo -n + >> written; stat -c %a art/a.png";
        assert_eq!(s.ok(&format!("arcfs play g mod {write} -- sh -c '{script}'")).out, "600\n");
        assert_eq!(s.list("g"), ["game.cecal"]);
        s.write("g/game.cecal", build::cecal([("art/a.png", "updated")]));
        s.ok(&format!("arcfs play g mod {write}"));
        assert_eq!(s.text("g/art/a.png").unwrap(), "updated");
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

#[test]
fn what_the_first_version_of_the_store_kept_is_still_served() {
    needs!("fuse");
    let s = modded();
    // The shelves' names depend on the paths, so the frozen content goes into shelves made here.
    s.ok("cp $F/frozen/v1/game.cecal g; echo -n saved > g/save; arcfs play g mod -- sh -c ': > config.ini'
        game=$(echo $XDG_DATA_HOME/arcfs/g-*); mod=$(echo $game/mods/mod-*)
        cp -r $F/frozen/store-v1/game/. $game; cp -r $F/frozen/store-v1/mod/. $mod");
    let script = "cat config.ini; test ! -e extra; test ! -e Game/Scripts/Main.lua";
    assert_eq!(s.ok(&format!("arcfs play g mod -- sh -ec '{script}'")).out, "changed\n");
}

#[test]
fn a_folder_that_is_moved_away_and_back_is_as_it_was() {
    needs!("fuse");
    let s = modded();
    s.write("g/extra/own", "own");
    s.write("mod/extra/own", "replaced");
    let before = s.tree("g");
    let ran = s.ok(
        "arcfs play g mod -- sh -ec 'mv extra away; test ! -e extra; mv away extra; cat extra/*'",
    );
    assert_eq!(ran.out, "listreplaced");
    assert_eq!(s.tree("g"), before);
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
