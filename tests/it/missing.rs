//! The gates for what a build lacks: references, traces, and shrinking.

use serde_json::json;

use crate::support::{Sandbox, build, files};

#[test]
fn a_reference_to_a_skipped_file_fails_and_names_the_rule() {
    let s = Sandbox::new();
    let gltf = "{\"buffers\": [{\"uri\": \"data:,x\"},\r\n{\"uri\": \"my%20ship.bin\"}]}";
    s.write_all(
        "project/assets",
        &files(&[
            ("ship.gltf", gltf),
            ("my ship.bin", ""),
            ("crate.obj", "# mtllib old.mtl\nmtllib crate.mtl"),
            ("ui/a.png", ""),
            (
                "scene.pgpscn",
                "\u{feff}{\"icon\": \"Assets\\\\UI\\\\a.png\",\n\"next\": \"levels/2.json\"}",
            ),
            ("items.csv", "id,icon\n1,assets/ui/a.png\n2,\"assets/ui/b.png\""),
        ]),
    );
    s.ok("arcfs pack project game.cecal")
        .says("assets/ship.gltf refers to assets/my ship.bin, which is skipped");
    s.ok("arcfs verify game.cecal");
    let report = s.sh("arcfs verify --references game.cecal --json").exits(1).json();
    let found = report["sources"][0]["missing"].as_array().unwrap().iter();
    let found: Vec<_> =
        found.map(|missing| json!([missing["asset"], missing["line"], missing["path"]])).collect();
    let expected = json!([
        ["assets/crate.obj", 2, "assets/crate.mtl"],
        ["assets/items.csv", 3, "assets/ui/b.png"],
        ["assets/scene.pgpscn", 2, "levels/2.json"],
        ["assets/ship.gltf", 2, "assets/my ship.bin"],
    ]);
    assert_eq!(json!(found), expected);
    s.sh("arcfs verify --references game.cecal")
        .prints("was skipped: not an extension that the engine packs");
}

#[test]
fn only_plain_paths_in_a_script_count_and_case_follows_the_engine() {
    let s = Sandbox::new();
    let script = r#"-- load("G/old.oct")
        load("G/" .. name .. "/x.oct"); load(prefix .. "G/y.oct"); load(("G/%d.oct"):format(1))
        if exists("G/extra.oct") then
            load("G/extra.oct") end
        local slot = "G/save1.json"; open("http://a.b/c.png"); print("see docs/a.png")
        load("G/A.oct")"#;
    let tree = [("G/main.lua", script), ("G/a.oct", "")];
    s.write("a.cecal", build::cecal(tree));
    s.write("a.pak", build::pak(tree));
    s.ok("arcfs verify --references a.cecal");
    s.sh("arcfs verify --references a.pak")
        .exits(1)
        .prints("line 6 names G/A.oct")
        .prints("1 problem");
}

#[test]
fn godots_exports_are_silent_until_they_lack_something() {
    let s = Sandbox::new();
    s.ok("arcfs verify --references $F/godot/*.{pck,bin} $F/love/*.love");
    for sample in ["v1-3.2.3", "v3-4.6.3"] {
        for (excluded, named) in [
            ("icon.png.import", "names icon.png"),
            ("*/icon.png-*", "tex,"),
            ("main.tscn*", "names main.tscn"),
        ] {
            s.ok(&format!("arcfs pack $F/godot/{sample}.pck cut.pck --exclude '{excluded}'"));
            s.sh("arcfs verify --references cut.pck").exits(1).prints(named);
        }
    }
}

#[test]
fn neverball_is_silent() {
    needs!("/usr/games/neverball");
    Sandbox::new().ok("arcfs verify --references /usr/share/games/neverball");
}

#[test]
fn a_folder_is_searched_for_archives_by_their_content() {
    let s = Sandbox::new();
    s.ok(r#"mkdir g; cp $F/love/tiny.love g/pak0.pk3; gzip < $F/love/tiny.love > g/level.gz
        sed 's/"lives": 3/"lives": 4/' $F/godot/v3-4.6.3-in-elf.bin > g/game"#);
    s.sh("arcfs verify g").exits(1).prints("pak0.pk3: ok").prints("g: game: the archive fails");
}

#[test]
fn traces_tell_what_was_never_found() {
    needs!("fuse");
    let s = Sandbox::new();
    s.write("g.cecal", build::cecal([("a.jpg", ""), ("b", ""), ("c", "")]));
    s.ok("arcfs run g.cecal mnt --trace 1 -- sh -c 'cat mnt/a.png mnt/a.jpg mnt/lost.ogg; true'");
    s.ok("cp 1 2; arcfs run g.cecal mnt --trace 2 -- sh -c 'cat mnt/b mnt/gone; true'")
        .says("replacing the trace");
    assert_eq!(s.ok("arcfs ls g.cecal --missing 1 --missing 2").out, "gone\nlost.ogg\n");
    assert_eq!(s.ok("arcfs ls g.cecal --unused 1 --unused 2").out, "c\n");
    assert!(s.ok("tail -n1 1").json()["time"].as_f64().unwrap() > 0.0);
}

#[test]
fn max_shrink_is_a_gate_and_folders_have_their_true_sizes() {
    let s = Sandbox::new();
    s.write(
        "a.cecal",
        build::cecal([
            ("x/one/f", "12345"),
            ("x/two/f", "123"),
            ("y/f", "123456"),
            ("y/moved", "1"),
        ]),
    );
    s.write("b.cecal", build::cecal([("z/moved", "1")]));
    for (limits, status) in [("14", 0), ("13", 1), ("90%", 1), ("14 --max-growth 0", 0)] {
        s.sh(&format!("arcfs diff a.cecal b.cecal --max-shrink {limits}")).exits(status);
    }
    let report = s.sh("arcfs diff a.cecal b.cecal --json").json();
    assert_eq!(report["by_tree"][0], json!({"name": "x", "old_size": 8, "new_size": 0}));
    assert_eq!(report["by_folder"][0], json!({"name": "y", "old_size": 7, "new_size": 0}));
    assert_eq!(report["by_folder"][3], json!({"name": "z", "old_size": 0, "new_size": 1}));
}
