//! `diff`, `verify`, `conflicts`, `extract`, `info`, `ls` and `cat`: text, JSON and exit status.

use std::os::unix::fs::FileExt;

use serde_json::json;

use crate::support::{Sandbox, build, files};

#[test]
fn diff_tells_four_kinds_of_difference_across_formats() {
    let s = Sandbox::new();
    s.write(
        "a",
        build::cecal([
            ("same", "1"),
            ("gone", "2"),
            ("edit", "3"),
            ("Dir/Case", "4"),
            ("dir/kept", "5"),
            ("x", "6"),
            ("x/y", "7"),
        ]),
    );
    s.write(
        "b",
        build::pak([
            ("same", "1"),
            ("new", "2"),
            ("edit", "4"),
            ("Dir/case", "4"),
            ("dir/kept", "5"),
            ("x", "6"),
        ]),
    );
    let text =
        "added    new\nremoved  gone\nremoved  x/y\nchanged  edit\ncase     Dir/Case -> Dir/case\n";
    assert_eq!(s.sh("arcfs diff a b").exits(1).out, text);
    let case = json!([{"a": "Dir/Case", "b": "Dir/case"}]);
    let expected = json!({"added": ["new"], "removed": ["gone", "x/y"], "changed": ["edit"], "case": case, "errors": []});
    s.sh("arcfs diff a b --json").exits(1).has_fields(expected);
    assert!(!s.sh("arcfs diff a b --case insensitive").out.contains("case"));
    assert_eq!(s.ok("arcfs diff $F/cecal/game.cecal $F/cecal/game-lehash.cecal").out, "");
    s.refuses("printf 9 | dd of=a bs=1 seek=26 conv=notrunc; arcfs diff a b", "a: same: damaged")
        .prints("added");
}

#[test]
fn diff_sees_through_containers_and_hashes_and_can_ignore_the_unpackable() {
    let s = Sandbox::new();
    s.ok("arcfs extract $F/pak/static plain; arcfs diff plain $F/pak/static");
    s.sh("arcfs diff plain $F/pak/static --raw").exits(1).prints("Player.lua");
    s.sh("arcfs pack plain plain/Content.pak; arcfs diff plain plain/Content.pak")
        .exits(1)
        .prints("removed  Config.ini");
    s.ok("arcfs diff --packable plain/Content.pak plain");
    s.refuses("arcfs diff --packable plain plain", "needs an archive");

    s.write_all("res", &build::volume([("project/a", "1"), ("project/b", "2")], 4096));
    s.write_all("src", &files(&[("Project/A", "1"), ("project/b", "3")]));
    assert_eq!(s.sh("arcfs diff res src").exits(1).out, "changed  project/b\n");
}

#[test]
fn verify_passes_every_sample() {
    let s = Sandbox::new();
    let all = "cecal/*.cecal pak/*.pak pak/static volume/*/ volume/artifacts*/*.nwba volume/cooked.objects/*/*";
    let report = s.ok(&format!("cd $F; arcfs verify --json {all}")).json();
    assert!(report["ok"] == true && report["sources"].as_array().unwrap().len() > 40);
    s.ok("arcfs verify $F/volume/two_volumes").prints("only graphics was checked");
    s.ok("arcfs verify $F/volume/cooked").prints("no checksums").prints("ok, 13 entries");
}

#[test]
fn verify_checks_every_archive_in_a_folder_or_says_that_there_is_none() {
    let s = Sandbox::new();
    s.write("g/readme.txt", "hello");
    s.write("g/resources.pak", "another program's");
    s.ok("arcfs verify g").prints("nothing to check");
    assert_eq!(s.ok("arcfs verify g --json").json()["sources"][0]["nothing_to_check"], true);

    s.ok("cp $F/cecal/game.cecal g; mkdir g/dlc; cp $F/pak/dlc.pak g/dlc/data; cp -r $F/volume/two_volumes g/res");
    let formats = |command| {
        let report = s.ok(command).json();
        report["sources"]
            .as_array()
            .unwrap()
            .iter()
            .map(|report| report["format"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(formats("arcfs verify g --json"), ["loose", "pak", "cecal", "volume", "volume"]);
    assert_eq!(formats("arcfs verify g/res --json"), ["volume", "volume"]);
    assert_eq!(formats("arcfs verify --game g --json"), ["loose", "cecal"]);

    let sound = s.read("g/game.cecal");
    for (at, words) in [(100, "fails its checksum"), (0, "not an archive"), (17, "cut off")] {
        let mut damaged = sound.clone();
        damaged[at] ^= 1;
        s.write("g/game.cecal", damaged);
        for command in ["arcfs verify g", "arcfs verify --game g"] {
            assert!(!s.sh(command).exits(1).prints(words).out.contains("g: ok"), "{command}");
        }
    }
}

#[test]
fn verify_reports_all_damage_entry_by_entry() {
    let s = Sandbox::new();
    let entries: Vec<_> = (0..200).map(|at| (format!("f{at:03}"), [7; 1000])).collect();
    for (mut archive, stride) in
        [(build::cecal(entries.clone()), 1000), (build::pak(entries), 1024)]
    {
        for at in &[3, 4, 150] {
            archive[500 + at * stride] ^= 1;
        }
        s.write("a", archive);
        s.sh("arcfs verify a $F/pak/game.pak")
            .exits(1)
            .prints("a: f150: damaged")
            .prints("3 problems in 200")
            .prints("ok, 19");
        let report = s.sh("arcfs verify a --json").exits(1).json();
        let problems = ["f003", "f004", "f150"]
            .map(|path| json!({"path": path, "problem": "damaged: it fails its checksum"}));
        assert_eq!(
            (&report["ok"], &report["sources"][0]["problems"]),
            (&json!(false), &json!(problems))
        );
    }
    s.refuses("arcfs verify nowhere a", "nowhere").prints("3 problems");
}

#[test]
fn verify_knows_the_loaders_rules() {
    let s = Sandbox::new();
    let finds = |bytes: Vec<u8>, words| {
        s.write("a", bytes);
        s.sh("arcfs verify a").exits(1).prints(words);
    };
    let pak = |tamper: fn(&mut Vec<u8>)| {
        build::pak_with(
            ["a", "b"].map(|key| (key, build::container(b"", build::PEPPER))),
            build::PEPPER,
            tamper,
        )
    };
    finds(pak(|index| index[..48].rotate_left(24)), "out of hash order");
    finds(pak(|index| index[0] ^= 1), "key hash is wrong");
    finds(pak(|index| index[19] = 1), "key lies outside");
    finds(pak(|index| index[11] = 1), "past the end");
    finds(build::pak([("a", ""), ("a", "")]), "same key");
    finds(build::pak([(r"a\b", "")]), "lookup misses");
    finds(build::cecal([("a", ""), ("A", "")]), "same path");
    finds(build::cecal([("/a", "")]), "lookup misses");
    let volume = |index: Vec<u8>| {
        build::volume([("shader/index.bin", index)], 4096).into_values().next().unwrap()
    };
    finds(volume(build::shader_index(&["a"], 0)), "which the volume lacks");
    finds(volume(build::shader_index(&["a"], 0)[..50].to_vec()), "cut off");

    s.write("a", pak(|_| ()));
    std::fs::File::options()
        .write(true)
        .open(s.at("a"))
        .unwrap()
        .write_all_at(&[0], 1 << 31)
        .unwrap();
    s.sh("arcfs verify a").exits(1).prints("Windows");

    let mut cooked =
        std::fs::read(crate::support::fixture("volume/cooked/eda18e57f4796c04.vol")).unwrap();
    let code = cooked.windows(4).position(|bytes| bytes == b"\x03\x02\x23\x07").unwrap();
    cooked[code + 5] ^= 1;
    finds(cooked, "SPIR-V differs");
}

#[test]
fn verify_checks_loose_containers_and_artifacts() {
    let s = Sandbox::new();
    s.ok("cp -r $F/volume/artifacts $F/volume/cooked.objects $F/pak/static .; truncate -s -1 static/Game/Scripts/Player.lua
          for f in artifacts/*3c067*.nwba cooked.objects/01c*/*; do printf X | dd of=$f bs=1 seek=150 conv=notrunc; done; rm artifacts/*8f2fc*");
    s.sh("arcfs verify static").exits(1).prints("Player.lua: damaged");
    s.sh("arcfs verify artifacts")
        .exits(1)
        .prints("fails its checksum")
        .prints("listed, but missing");
    s.sh("arcfs verify cooked.objects").exits(1).prints("1 problem in 9");
    s.sh("arcfs verify cooked.objects/01c*/*").exits(1);
}

#[test]
fn conflicts_says_what_each_layer_does() {
    let s = Sandbox::new();
    s.write(
        "base",
        build::cecal([("edit", "1"), ("same", "2"), ("gone", "3"), ("dir/in", "4"), ("kept", "5")]),
    );
    s.write_all(
        "one",
        &files(&[
            ("EDIT", "6"),
            ("same", "2"),
            (".wh.gone", ""),
            ("dir", "7"),
            ("late", "8"),
            ("X", "9"),
            ("x", "0"),
        ]),
    );
    s.write("two/late", "later");
    let text = "base (cecal): adds 1, overrides 0, repeats 0, hides 0, loses 4
  loses      dir/in  (to one)
  loses      edit  (to one)
  loses      gone  (to one)
  loses      same  (to one)
one (loose): adds 2, overrides 1, repeats 1, hides 2, loses 2
  adds       X
  adds       dir
  overrides  edit  (in base)
  repeats    same  (in base)
  hides      dir/in  (in base)
  hides      gone  (in base)
  loses      late  (to two)
  loses      x  (to one)
two (loose): adds 0, overrides 1, repeats 0, hides 0, loses 0
  overrides  late  (in one)
";
    assert_eq!(s.ok("arcfs conflicts -v base one two").out, text);
    let overrides = json!([{"path": "late", "layer": "one"}]);
    let top = json!({"path": "two", "format": "loose", "from": "", "to": "", "adds": [], "overrides": overrides, "repeats": [], "hides": [], "loses": []});
    assert_eq!(s.ok("arcfs conflicts base one two --json").json()["layers"][2], top);
}

#[test]
fn extract_takes_globs_and_overwrites_only_by_force() {
    let s = Sandbox::new();
    let extract = "arcfs extract $F/cecal/game.cecal out";
    s.ok(&format!("{extract} '*.WAV' scenes/Main* 'assets\\data'"));
    assert!(s.tree("out").keys().eq([
        "assets/audio/click.wav",
        "assets/data/levels.json",
        "scenes/MainMenuScene.pgpscn"
    ]));
    s.sh(&format!("{extract} '*.nope'")).exits(1).says("*.nope");
    s.write("out/settings.json", "mine");
    s.refuses(extract, "settings.json: already exists").says("--force");
    assert_eq!((s.text("out/settings.json").unwrap().as_str(), s.tree("out").len()), ("mine", 14));
    s.ok(&format!("{extract} --force; cd out; sha256sum -c $F/cecal/game.sha256"));
}

#[test]
fn extract_never_leaves_its_folder_or_a_bad_file() {
    needs!("unix");
    let s = Sandbox::new();
    let mut archive = build::cecal([
        ("bad", "1"),
        ("folder/f", "2"),
        ("link", "3"),
        ("dangling", "4"),
        ("hard", "5"),
        ("good", "6"),
    ]);
    archive[26] ^= 1;
    s.write("a", archive);
    s.write("outside/f", "safe");
    s.ok("mkdir out; cd out; ln -s ../outside folder; ln -s ../outside/f link; ln -s ../outside/new dangling; ln ../outside/f hard");
    for force in ["", "--force"] {
        s.refuses(&format!("arcfs extract a out {force}"), "bad: damaged")
            .says("never writes through");
        assert_eq!(s.tree("outside"), files(&[("f", "safe")]));
    }
    assert_eq!(
        s.ok("cd out; ls -A | xargs; cat link dangling hard good").out,
        "dangling folder good hard link\n3456"
    );
}

#[test]
fn info_shows_where_the_bytes_go() {
    let s = Sandbox::new();
    let entries = [("ui/a.png", "1234"), ("ui/b.PNG", "1234"), ("ui/c.png", "4321"), ("top", "1")];
    s.write("a", [build::cecal(entries), vec![0; 7]].concat());
    let share = |name, files, size| json!({"name": name, "files": files, "size": size});
    let expected = json!({
        "path": "a", "format": "cecal", "version": 1, "entries": 4, "named": 4, "size": 13, "stored_size": 225,
        "index_size": 205, "dead_space": 7, "segments": null, "segment_size": null, "volume": null,
        "by_type": [share("png", 3, 12), share("(none)", 1, 1)], "by_folder": [share("ui", 3, 12), share(".", 1, 1)],
        "duplicate_size": 4, "duplicates": [{"size": 4, "paths": ["ui/a.png", "ui/b.PNG"]}],
    });
    s.ok("arcfs info a --json").has_fields(expected);
    s.ok("arcfs info a")
        .prints("cecal, version 1")
        .prints("dead space  7 bytes")
        .prints("ui/a.png, ui/b.PNG");
    s.ok("arcfs info $F/pak/game.pak")
        .prints("Game.octp, Game/Game.octp")
        .prints("dead space  0 bytes");
    s.ok("arcfs info $F/volume/straddle")
        .prints("0 of 6 named")
        .prints("--names")
        .prints("11 of up to")
        .prints("graphics");
}

#[test]
fn ls_and_cat_answer_in_order() {
    let s = Sandbox::new();
    s.write("a", build::cecal([("d/x", "1"), ("d.txt", "22")]));
    s.write("mod/e", build::container(b"333", build::PEPPER));
    assert_eq!(s.ok("arcfs ls a").out, "d.txt\nd/x\n");
    assert_eq!(
        s.ok("arcfs ls -l a mod").out,
        "           2  a    d.txt\n           1  a    d/x\n           3  mod  e\n"
    );
    assert_eq!(
        s.ok("arcfs ls mod --json").json(),
        json!({"files": [{"path": "e", "size": 3, "layer": "mod"}]})
    );
    assert_eq!(
        s.sh(r"arcfs cat a 'D\X' nope ./d.txt d")
            .exits(1)
            .says("nope: no such file")
            .says("a folder")
            .out,
        "122"
    );
}
