//! The path from a project to a release: what `pack` takes and refuses, and the gates.

use crate::support::{Sandbox, build};

fn touch(s: &Sandbox, folder: &str, paths: &str) {
    for path in paths.split(' ') {
        s.write(&format!("{folder}/{path}"), path);
    }
}

fn listed(s: &Sandbox, arguments: &str) -> String {
    s.ok(&format!("arcfs ls {arguments} | xargs")).out.trim().into()
}

#[test]
fn all_leaves_out_version_control_and_earlier_builds() {
    for name in ["game.cecal", "Content.pak", "game.zip"] {
        let s = Sandbox::new();
        touch(&s, "p", "a.tmx .git/config .hg/store sub/.git");
        for build in ["Debug", "Release", "Debug", "Release"] {
            s.ok(&format!("arcfs pack p p/bin/{build}/{name} --all"));
        }
        assert_eq!(listed(&s, &format!("p/bin/Release/{name}")), "a.tmx");
        s.ok(&format!("arcfs diff p p/bin/Release/{name} --packable --all"));
    }
}

#[test]
fn a_pattern_enters_a_skipped_folder_only_by_its_name() {
    let s = Sandbox::new();
    touch(&s, "p", "a.png s.bin obj/c.bin obj/d.png node_modules/x/y.bin .git/z.bin");
    s.ok("arcfs pack p a.cecal")
        .prints("skipped 1 file (1 .bin); to take some, give --include '*.bin'")
        .prints("left out 3 files in node_modules/, obj/");
    s.ok("arcfs pack p a.cecal --include '*.bin'");
    assert_eq!(listed(&s, "a.cecal"), "a.png s.bin");
    s.ok("arcfs pack p a.cecal --include 'obj/*.bin'");
    assert_eq!(listed(&s, "a.cecal"), "a.png obj/c.bin");
}

#[test]
fn the_projects_own_rules_hold_for_pack_diff_and_verify() {
    let s = Sandbox::new();
    touch(
        &s,
        "p",
        "a.png ship.bin levels/one.sol levels/test.sol obj/c.bin obj/keep.bin notes.txt wip.png",
    );
    s.write("p/ship.gltf", r#"{"buffers": [{"uri": "ship.bin"}]}"#);
    s.write(
        "p/.arcfsinclude",
        "\u{feff}# more\r\nobj/keep.bin\r\n*.BIN\r\n\r\nlevels/\r\n!test.sol\r\n",
    );
    s.write("p/.arcfsignore", "wip.png");
    s.ok("arcfs pack p a.cecal --case insensitive");
    assert_eq!(listed(&s, "a.cecal"), "a.png levels/one.sol obj/keep.bin ship.bin ship.gltf");
    s.ok("sed -i s/BIN/bin/ p/.arcfsinclude; arcfs diff p a.cecal --packable; arcfs verify --references p a.cecal");
    s.sh("touch p/new.bin; arcfs diff p a.cecal --packable").exits(1).prints("new.bin");
    s.ok("rm p/.arcfsignore; echo '*.sol' > p/.arcfsinclude; arcfs pack p a.zip --all");
    assert!(!listed(&s, "a.zip").contains(".arcfs"));
    s.sh("arcfs verify --references p")
        .exits(1)
        .prints("ship.bin, which the build lacks (it would be skipped");
}

#[test]
fn a_mod_does_not_replace_a_game_of_any_engine() {
    for output in
        ["game.cecal", "Content.pak", "game.pck --godot 4.3", "game.love", "res --format volume"]
    {
        let s = Sandbox::new();
        touch(&s, "p", "project/1 project/2 project/3 project/4");
        touch(&s, "m", "project/1");
        let name = output.split(' ').next().unwrap();
        s.ok(&format!("arcfs pack p {output} --all"));
        let refusal = s.refuses(&format!("arcfs pack m {output} --all"), "would lack 3 of");
        s.ok(refusal.err.split('`').nth(1).unwrap());
        assert_eq!(s.ok(&format!("arcfs ls {name} | wc -l")).out.trim(), "4", "{output}");
        s.ok(&format!("arcfs pack m {output} --all --allow-removals"));
    }
    let s = Sandbox::new();
    touch(&s, "p", "1.png 2.png 3.png");
    s.ok("arcfs pack p a.cecal; arcfs pack p a.zip; rm p/[12].png; arcfs pack p a.cecal; arcfs pack p a.zip");
}

#[test]
fn a_mod_does_not_replace_an_encrypted_pack_or_a_zip_under_another_name() {
    needs!("zip");
    let s = Sandbox::new();
    touch(&s, "p", "1.json 2.json 3.json");
    touch(&s, "m", "1.json");
    s.ok(
        "cp $F/godot/refuse/v3-4.6.3-encrypted-directory.pck game.pck; cd p; zip -q ../data.pak *",
    );
    s.refuses("arcfs pack m game.pck --godot 4.6.3", "--allow-removals");
    s.ok("cmp game.pck $F/godot/refuse/v3-4.6.3-encrypted-directory.pck");
    s.refuses("arcfs pack m data.pak --all", "would lack 2 of");
    s.ok("arcfs pack m game.pck --godot 4.6.3 --allow-removals");
}

#[test]
fn a_git_lfs_pointer_is_not_shipped() {
    let s = Sandbox::new();
    s.write(
        "p/hero.png",
        format!("version https://git-lfs.github.com/spec/v1\noid sha256:{:064}\nsize 9\n", 7),
    );
    for output in ["a.cecal", "a.zip", "res --format volume"] {
        s.refuses(&format!("arcfs pack p {output}"), "hero.png: a Git LFS pointer");
    }
    s.sh("arcfs verify --references p").exits(1).prints("hero.png: a Git LFS pointer");
}

#[test]
fn a_prune_removes_the_folders_that_it_has_emptied() {
    let s = Sandbox::new();
    touch(&s, "p", "Game/Boss/a.oct Game/notes.txt");
    s.ok("mkdir p/Saves; arcfs pack p p/Content.pak --prune");
    assert_eq!(s.ok("cd p; find . -type d | sort | xargs").out, ". ./Game ./Saves\n");
}

#[test]
fn a_gate_fails_only_for_its_kinds() {
    let s = Sandbox::new();
    s.write("a", build::cecal([("gone.png", "1"), ("old/x.png", "22"), ("same.wav", "3")]));
    s.write("b", build::cecal([("new/x.png", "22"), ("same.wav", "3")]));
    for (options, status) in [
        ("--fail-on added,changed", 0),
        ("--fail-on added,removed", 1),
        ("--fail-on moved", 1),
        ("--fail-on added --max-shrink 0", 1),
        ("--fail-on removed --only '*.wav' --only 'x.*'", 0),
        ("--fail-on same", 2),
    ] {
        s.sh(&format!("arcfs diff a b {options}")).exits(status);
    }
    s.sh("arcfs diff a b --subdir new").exits(1).prints("added    x.png");
    s.refuses("arcfs diff a b --subdir none", "neither source");
}

#[test]
fn references_include_a_registry_and_maps_with_options() {
    let s = Sandbox::new();
    let registry =
        "Texture,G/a.oct\r\nTexture,Engine/e.oct\r\nTexture,G/b.oct\r\n\r\nTexture,G/c.oct";
    let mtl = "map_Kd -o 1 2 -clamp on -imfchan r a b.png\nmap_Ks -bm 1 2 c.png";
    s.write(
        "a.pak",
        build::pak([
            ("G/AssetRegistry.txt", registry),
            ("G/a.oct", ""),
            ("m.mtl", mtl),
            ("a b.png", ""),
        ]),
    );
    let missing =
        &s.sh("arcfs verify --references a.pak --json").exits(1).json()["sources"][0]["missing"];
    let paths: Vec<_> =
        missing.as_array().unwrap().iter().map(|it| it["path"].as_str().unwrap()).collect();
    assert_eq!(paths, ["G/b.oct", "2 c.png"]);
}

#[test]
fn an_installed_game_is_a_source_and_only_narrows_reports() {
    let s = Sandbox::new();
    s.write("ship/game.cecal", build::cecal([("a/b.json", "{}"), ("a/c.wav", "c")]));
    touch(&s, "ship", "d.wav");
    touch(&s, "m", "a/b.json a/c.wav");
    assert_eq!(listed(&s, "game:ship --only '*.wav'"), "a/c.wav d.wav");
    assert_eq!(
        listed(&s, "'game:ship -> v1' 'game:ship -> v2' --only '*.json'"),
        "v1/a/b.json v2/a/b.json"
    );
    assert_eq!(s.ok("arcfs cat ship/game.cecal/a/b.json; arcfs cat game:ship a/c.wav").out, "{}c");
    assert_eq!(s.sh("arcfs diff ship/game.cecal game:ship").exits(1).out, "added    d.wav\n");
    s.ok("arcfs verify game:ship").prints("game.cecal: ok");
    assert_eq!(s.ok("arcfs info ship/game.cecal --only '*.json' --json").json()["size"], 2);
    s.ok("arcfs conflicts game:ship m --only '*.wav'").prints("m (loose): adds 0, overrides 1");
}

#[test]
fn a_patch_of_a_mod_is_placed_on_the_installed_game() {
    let s = Sandbox::new();
    s.write(
        "ship/Content.pak",
        build::pak([("Game/Scripts/a.lua", "old"), ("Game/Scripts/b.lua", "Scripts/b.lua")]),
    );
    touch(&s, "m", "Scripts/a.lua Scripts/b.lua");
    for base in ["ship", "game:ship", "ship/Content.pak"] {
        s.ok(&format!(
            "arcfs pack m p.zip --base {base}; arcfs conflicts --game ship p.zip --check --strict"
        ));
        assert_eq!(listed(&s, "p.zip"), "Game/Scripts/a.lua");
    }
    s.refuses("arcfs pack m ship/Content.pak --base ship", "would replace the base");
    s.write("new.pak", build::pak([("Game/Scripts/a.lua", "new")]));
    s.ok("arcfs pack new.pak p.zip --base ship").says("deletes nothing").says("--patch");
}

#[test]
fn an_archive_is_stale_once_a_rule_has_left_the_project() {
    let s = Sandbox::new();
    touch(&s, "project", "a.json b.po");
    s.ok("echo '*.po' > project/.arcfsinclude; arcfs pack project game.cecal; arcfs diff project game.cecal --packable");
    s.sh("echo '*.map' > project/.arcfsinclude; arcfs diff project game.cecal --packable")
        .exits(1)
        .prints("b.po");
}
