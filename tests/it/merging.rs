//! `--merge`, and patches that the game's update has made stale.

use serde_json::json;

use crate::support::{Sandbox, build, files, fixture};

const TABLE: &str = "{\"lives\": 3, \"hp\": 10}";

/// A cecal game `g`, and the mods `a` and `b`, which change different keys of `data/t.json`.
fn two_mods() -> Sandbox {
    let s = Sandbox::new();
    s.write("g/game.cecal", build::cecal([("data/t.json", TABLE), ("data/i.png", "\0")]));
    s.write("a/data/t.json", "{\r\n  \"hp\": 10,\r\n  \"lives\": 9\r\n}\r\n");
    s.write("b/data/t.json", "{\"lives\":3,\"hp\":50}");
    s
}

#[test]
fn changes_are_merged_for_every_command_and_the_library() {
    let s = two_mods();
    let both = "{\"lives\": 9, \"hp\": 50}";
    let cat = |options: &str| s.ok(&format!("arcfs cat g/game.cecal data/t.json {options}")).bytes;
    assert_eq!(cat("--overlay a --overlay b --merge"), both.as_bytes());
    assert_eq!(cat("--overlay a --overlay b"), s.read("b/data/t.json"));
    assert_eq!(cat("--overlay a --merge"), s.read("a/data/t.json"));
    s.ok("arcfs pack a both.zip --overlay b --base g/game.cecal --merge");
    assert_eq!(cat("--overlay both.zip --strict"), both.as_bytes());

    s.sh("arcfs conflicts --game g a b --check").exits(1).prints("--merge would settle 1 clash");
    let merged = json!([{"path": "data/t.json", "layers": ["a", "b"]}]);
    s.ok("arcfs conflicts --game g a b --check --merge --json")
        .has_fields(json!({"merged": merged}));

    let layers = arcfs::Assets::builder().game(s.at("g")).layer(s.at("a")).layer(s.at("b"));
    let assets = layers.merge(true).build().unwrap();
    assert_eq!(assets.read_to_string("data/t.json").unwrap().unwrap(), both);
    s.replace("a/data/t.json", "{\"lives\": 7, \"hp\": 10}");
    assert_eq!(assets.read_to_string("data/t.json").unwrap().unwrap(), both.replace('9', "7"));
}

#[test]
fn a_true_clash_gives_the_later_file_whole_and_a_warning() {
    let s = two_mods();
    s.write_all("a", &files(&[("data/i.png", "\0a"), ("data/own.txt", "a")]));
    s.write_all(
        "c",
        &files(&[
            ("data/t.json", "{\"lives\":1,\"hp\":10}"),
            ("data/i.png", "\0c"),
            ("data/own.txt", "c"),
        ]),
    );
    let ran = s.ok("arcfs extract --game g --overlay a --overlay b --overlay c --merge out");
    ran.says(
        "data/t.json: not merged, since both change the key lives; the whole file of c wins over a and b",
    )
    .says("data/i.png: not merged, since it is not text")
    .says("data/own.txt: not merged, since the game has no version");
    assert_eq!(s.tree("out"), s.tree("c"));
    s.sh("arcfs conflicts --game g a c --merge --check").exits(1).prints("clash: data/t.json");
}

#[test]
fn a_merged_file_is_live_and_a_write_starts_from_it() {
    needs!("fuse");
    let s = two_mods();
    s.ok("arcfs play g a b -- true").says("--merge would settle 1 clash");
    s.ok("arcfs mount g/game.cecal a b mnt --merge --write w");
    s.ok("arcfs which mnt/data/t.json | grep -c 'merged from'").prints("2");
    s.replace("b/data/t.json", "{\"lives\":3,\"hp\":60}");
    s.becomes("mnt/data/t.json", Some("{\"lives\": 9, \"hp\": 60}"));
    s.ok("echo -n ' ' >> mnt/data/t.json");
    s.replace("a/data/t.json", TABLE);
    s.ok("arcfs which mnt/data/t.json").prints("/w\n");
    assert_eq!(s.text("mnt/data/t.json").unwrap(), "{\"lives\": 9, \"hp\": 60} ");
    s.ok("arcfs revert mnt/data/t.json");
    s.becomes("mnt/data/t.json", Some("{\"lives\":3,\"hp\":60}"));
}

#[test]
fn a_merged_file_goes_when_all_its_mods_are_switched_off_at_once() {
    needs!("fuse");
    let s = two_mods();
    s.write("mods.txt", "a\nb\n");
    s.ok("arcfs mount g/game.cecal mnt --merge --mods mods.txt");
    s.becomes("mnt/data/t.json", Some("{\"lives\": 9, \"hp\": 50}"));
    s.write("mods.txt", "");
    s.becomes("mnt/data/t.json", Some(TABLE));
}

#[test]
fn a_scrambled_script_merges_as_its_text() {
    needs!("fuse");
    let s = Sandbox::new();
    s.write("g/Content.pak", build::pak([("G/Scripts/a.lua", "a\nb\n")]));
    s.write("a/G/Scripts/a.lua", build::container(b"A\nb\n", build::PEPPER));
    s.write("b/G/Scripts/a.lua", "a\nB\n");
    assert_eq!(s.ok("arcfs play g a b --merge -- cat G/Scripts/a.lua").out, "A\nB\n");
}

#[test]
fn a_stale_patch_is_reported_and_carried_onto_the_update() {
    for extension in ["zip", "cecal"] {
        let s = Sandbox::new();
        let before = [
            ("d/a.json", "{\"x\":1,\"bug\":1}"),
            ("d/b.json", "[1]"),
            ("d/c.json", "[2]"),
            ("d/twin.json", "[2]"),
        ];
        s.write("g/game.cecal", build::cecal(before));
        s.write_all(
            "m",
            &files(&[
                ("d/a.json", "{\"x\":2,\"bug\":1}"),
                ("d/b.json", "[1,1]"),
                ("d/c.json", "[]"),
            ]),
        );
        s.ok(&format!("arcfs pack m old.{extension} --base g/game.cecal")).prints("3 files");
        assert_eq!(
            s.ok(&format!("arcfs ls old.{extension}")).out,
            "d/a.json\nd/b.json\nd/c.json\n"
        );
        let old = format!("old.{extension}");
        s.ok(&format!("arcfs conflicts --game g {old} --check --strict"));

        let after =
            [("d/a.json", "{\"x\":1,\"bug\":0}"), ("e/b.json", "[1]"), ("d/twin.json", "[2]")];
        s.write("g/game.cecal", build::cecal(after));
        let stale = json!([
            {"path": "d/a.json", "layer": old, "change": "changed"},
            {"path": "d/b.json", "layer": old, "change": "moved", "to": "e/b.json"},
            {"path": "d/c.json", "layer": old, "change": "gone"},
        ]);
        s.sh(&format!("arcfs conflicts --game g {old} --check --json"))
            .exits(1)
            .has_fields(json!({"stale": stale}));
        s.refuses(&format!("arcfs ls g/game.cecal {old} --strict"), "d/a.json: stale");
        s.ok(&format!("arcfs pack {old} same.zip --base g/game.cecal")).says("stale");
        s.ok("arcfs ls g/game.cecal same.zip").says("d/a.json: stale");

        s.ok(&format!("arcfs pack {old} new.zip --base g/game.cecal --merge --exclude c.json; arcfs extract new.zip out"));
        assert_eq!(
            s.tree("out"),
            files(&[("d/a.json", "{\"x\":2,\"bug\":0}"), ("e/b.json", "[1,1]")])
        );
        s.ok("arcfs conflicts --game g new.zip --check --strict");
    }
}

#[test]
fn two_patches_both_follow_a_file_that_the_game_has_moved() {
    let s = Sandbox::new();
    s.write("game.cecal", build::cecal([("a.txt", "1\n2\n3\n")]));
    s.write("one/a.txt", "one\n2\n3\n");
    s.write("two/a.txt", "1\n2\ntwo\n");
    s.ok("for name in one two; do arcfs pack $name $name.zip --base game.cecal; done");
    s.write("game.cecal", build::cecal([("b.txt", "1\n2\n3\n")]));
    let layers = "game.cecal --overlay one.zip --overlay two.zip --merge";
    s.ok(&format!("arcfs extract {layers} out --strict"));
    assert_eq!(s.tree("out"), files(&[("b.txt", "one\n2\ntwo\n")]));

    // A mod with no record is not known to belong elsewhere, so its file stays.
    s.write("loose/a.txt", "loose");
    s.ok(&format!("arcfs extract {layers} --overlay loose more"));
    assert_eq!(s.tree("more"), files(&[("a.txt", "loose"), ("b.txt", "one\n2\ntwo\n")]));
}

#[test]
fn a_patch_is_merged_against_the_official_update_that_it_was_made_for() {
    let s = Sandbox::new();
    s.write("game.cecal", build::cecal([("t.json", "{\"lives\":3,\"hp\":1}")]));
    s.write("update.cecal", build::cecal([("t.json", "{\"lives\":5,\"hp\":1}")]));
    s.write("m/t.json", "{\"lives\":3,\"hp\":2}");
    s.ok("arcfs pack m new.zip --base update.cecal; arcfs pack m old.zip --base game.cecal");
    let merged = |patch: &str| {
        let layers = format!("game.cecal --overlay update.cecal --overlay {patch}.zip");
        s.ok(&format!("arcfs extract {layers} {patch} --merge --strict; cat {patch}/t.json")).out
    };
    assert_eq!(merged("new"), "{\"lives\":3,\"hp\":2}");
    assert_eq!(merged("old"), "{\"lives\":5,\"hp\":2}");
}

#[test]
fn a_copy_in_a_write_folder_goes_stale_too() {
    needs!("fuse");
    let s = two_mods();
    let run = "arcfs run g/game.cecal mnt --write w";
    s.ok(&format!("{run} -- sed -i s/3/4/ mnt/data/t.json; {run} --strict -- true"));
    s.write("g/game.cecal", build::cecal([("data/t.json", "{}")]));
    s.ok(&format!("{run} -- true")).says("data/t.json: stale");
    s.sh("arcfs conflicts --game g w --check").exits(1).prints("stale: data/t.json");
    // Merging cannot mend a copy, since only a patch records the text that it was made from.
    s.write("c/data/t.json", "{\"mp\": 1}");
    s.ok("arcfs ls g/game.cecal w c --merge").says("data/t.json: stale");
    s.ok(&format!("{run} -- arcfs revert mnt/data/t.json; {run} --strict -- true"));
}

#[test]
fn frozen_patches_of_both_kinds_still_work() {
    let s = Sandbox::new();
    s.write(
        "game.cecal",
        build::cecal([("assets/data/levels.json", "{\"lives\": 3, \"new\": true}")]),
    );
    s.ok("arcfs ls game.cecal $F/frozen/patch-v1.zip --strict");
    s.ok("arcfs ls $F/frozen/patch-v2/base $F/frozen/patch-v2/patch.zip --strict");
    let layers = arcfs::Assets::builder()
        .layer(s.at("game.cecal"))
        .layer(fixture("frozen/patch-v2/patch.zip"));
    let merged = layers.merge(true).build().unwrap().read_to_string("assets/data/levels.json");
    assert_eq!(merged.unwrap().unwrap(), "{\"lives\": 99, \"new\": true}");
}

#[test]
fn a_patch_that_clashes_with_the_update_can_be_brought_up_to_date() {
    let s = Sandbox::new();
    s.ok("mkdir g m fixed; seq 9 | tee g/a.txt g/b.txt > g/gone.txt; touch m/.wh.gone.txt
        sed s/1/mine/ g/a.txt | tee m/a.txt > m/b.txt; arcfs pack m old.zip --base g
        sed -i s/1/theirs/ g/a.txt; sed -i s/9/fix/ g/b.txt; sed s/theirs/both/ g/a.txt > fixed/a.txt");
    s.ok("arcfs pack old.zip new.zip --base g --merge --overlay fixed; arcfs conflicts --check g new.zip --strict");
    let seen =
        s.ok("arcfs ls g new.zip; arcfs cat g a.txt b.txt --overlay new.zip | grep -v '^[0-9]'");
    assert_eq!(seen.out, "a.txt\nb.txt\nboth\nmine\nfix\n");

    s.ok("cp old.zip same.zip; arcfs pack m same.zip --base g")
        .says("b.txt: the game's file has changed");
    s.ok("arcfs extract new.zip m --force").says("also has 1 deletion");
    let again = s.ok("arcfs pack m old.zip --base g").prints("1 deletion");
    assert!(!again.err.contains("has changed"), "{}", again.err);
}
