//! Reading Godot's packs, VPK, BSA and BA2, and writing Godot's packs.

use std::collections::BTreeMap;

use serde_json::json;

use crate::samples::expected;
use crate::support::{Sandbox, files, sha256};

const READABLE: [&str; 17] = [
    "godot/v1-3.2.3.pck",
    "godot/v1-3.2.3-in-elf.bin",
    "godot/v1-3.2.3-in-pe.bin",
    "godot/v1-3.2.3-zero-md5.pck",
    "godot/v3-4.6.3.pck",
    "godot/v3-4.6.3-in-elf.bin",
    "godot/v3-4.6.3-in-pe.bin",
    "godot/v3-4.6.3-patch.pck",
    "godot/handmade/v2-absolute-embedded.bin",
    "godot/handmade/v2-relative-embedded-no-prefix.bin",
    "love/tiny.love",
    "love/tiny-fused.bin",
    "love/tiny-fused-adjusted.bin",
    "vpk/made-up-v2.vpk",
    "bethesda/made-up-v103.bsa",
    "bethesda/made-up-v2.ba2",
    "bethesda/made-up-v3-lz4.ba2",
];

#[test]
fn every_sample_gives_what_its_own_reader_gave() {
    for sample in READABLE {
        let s = Sandbox::new();
        s.ok(&format!("arcfs verify --strict $F/{sample}; arcfs extract $F/{sample} out"));
        let tree = s.tree("out").into_iter();
        let found: BTreeMap<_, _> = tree.map(|(path, content)| (path, sha256(&content))).collect();
        assert_eq!(found, expected(sample), "{sample}");
    }
}

#[test]
fn a_pack_is_found_in_a_signed_program_and_its_md5_is_checked() {
    let s = Sandbox::new();
    s.ok("for kind in pe elf; do
            (cat $F/godot/v3-4.6.3-in-$kind.bin; echo signature) > signed
            arcfs diff signed $F/godot/v3-4.6.3.pck
        done
        LC_ALL=C sed 's/\"lives\": 3/\"lives\": 4/' $F/godot/v3-4.6.3.pck > bad.pck");
    s.sh("arcfs verify bad.pck").exits(1).prints("data/levels.json: damaged");
    assert_eq!(s.refuses("arcfs cat bad.pck data/levels.json", "checksum").out, "");
    s.refuses("head -c 3000 $F/godot/v1-3.2.3.pck > cut.pck; arcfs ls cut.pck", "cut off");
}

#[test]
fn what_only_the_engine_can_read_is_refused_by_entry() {
    let s = Sandbox::new();
    s.ok("cp $F/godot/refuse/* .");
    s.refuses("arcfs ls *directory.pck", "encrypted");
    s.refuses("arcfs cat *file.pck data/levels.json", "data/levels.json: encrypted");
    s.ok("arcfs cat *file.pck player.gd.remap").prints("player.gdc");
    s.refuses("arcfs extract *delta.pck out", "delta");
}

#[test]
fn a_patch_removes_files_and_one_that_we_write_does_too() {
    let s = Sandbox::new();
    s.ok("cp $F/godot/v3-4.6.3.pck game.pck; cp $F/godot/v3-4.6.3-patch.pck patch.pck");
    s.write_all("m", &files(&[(".wh.data", ""), ("player.gd", "extends Node")]));
    assert!(!s.ok("arcfs ls game.pck patch.pck").prints("new.txt").out.contains("empty.txt"));
    s.ok("arcfs pack m ours.pck --base game.pck");
    assert_eq!(s.ok("arcfs ls ours.pck").out, "player.gd\nplayer.gd.remap\n");
    assert!(!s.ok("arcfs ls game.pck ours.pck").out.contains("data/"));
}

#[test]
fn a_pack_is_written_like_its_source_and_the_same_each_time() {
    let s = Sandbox::new();
    for (sample, version) in [("v1-3.2.3", 1), ("v3-4.6.3", 3)] {
        s.ok(&format!(
            "cp $F/godot/{sample}.pck in.pck; arcfs pack in.pck out.pck; arcfs diff in.pck out.pck"
        ));
        assert_eq!(s.read("in.pck")[..20], s.read("out.pck")[..20]);
        s.ok("arcfs info out.pck --json").has_fields(json!({"format": "pck", "version": version}));
        s.ok("arcfs pack in.pck out.pck").prints("up to date");
    }
    s.ok("arcfs extract in.pck loose");
    s.refuses("arcfs pack loose again.pck", "--godot");
    s.ok("arcfs pack loose again.pck --godot 4.6.3; cmp out.pck again.pck");
    s.ok("arcfs pack loose old.pck --godot 4.2; grep -q res://project.binary old.pck");
    s.ok(
        "arcfs pack $F/godot/v3-4.6.3-in-pe.bin game.exe --format pck; arcfs diff game.exe in.pck",
    );
    assert!(s.read("game.exe").starts_with(b"MZ"));
}

#[test]
fn textures_have_previews_and_reports_name_their_sources() {
    needs!("compare");
    let s = Sandbox::new();
    for sample in ["v1-3.2.3", "v3-4.6.3"] {
        s.ok(&format!(
            "rm -rf out m; cp $F/godot/{sample}.pck old.pck; arcfs extract old.pck out --previews"
        ));
        s.ok("cd out; identify art/vram.png art/lossy.png
            for image in icon.png art/{raw,rgb,mip}.png; do
                compare -metric AE $image $F/godot/images/${image#art/} null:
            done");
        s.ok("mkdir m; cp $F/godot/images/rgb.png m/icon.png; arcfs pack old.pck new.pck --overlay m");
        s.ok("arcfs cat new.pck icon.png --previews | cmp - m/icon.png");
        s.sh("arcfs diff old.pck new.pck --html page.html").exits(1).prints("changed  icon.png (.");
        assert_eq!(s.text("page.html").unwrap().matches("data:image/png;base64,iVBOR").count(), 2);
    }
}

#[test]
fn mods_are_placed_and_compared_by_the_names_of_the_sources() {
    let s = Sandbox::new();
    s.write("addon/addons/tool/plugin.cfg", "");
    s.write("a/Wrapper/player.gd", "extends Node");
    s.write("c/beep.wav", "RIFF");
    s.write("plugin/init.lua", "");
    s.ok("mkdir g b; arcfs pack $F/godot/v3-4.6.3.pck g/game.pck --overlay addon
        cp $F/godot/images/raw.png a/Wrapper/icon.png; cp $F/godot/images/rgb.png b/icon.png
        arcfs pack b b.pck --base g/game.pck");
    for top in ["b", "b.pck"] {
        let report = s.ok(&format!("arcfs conflicts --game g a {top} --json")).json();
        assert_eq!(
            report["clashes"],
            json!([{"path": "icon.png", "winner": top, "losers": ["a"]}])
        );
        assert_eq!(report["layers"][2]["overrides"][0]["path"], "player.gd");
        assert_eq!(report["layers"][2]["adds"], json!([]));
    }
    s.sh("arcfs conflicts --game g c --check").exits(1).prints("not used: c: beep.wav");
    s.refuses("arcfs pack --game g --overlay c baked.pck", "beep.wav");
    assert_eq!(s.ok("arcfs conflicts --game g plugin --json").json()["layers"][2]["to"], "");
}

/// The tree of a VPK 1 with `a/b.txt`, whose "12" is preloaded and whose "3456789" is in part 7.
fn split_vpk() -> Vec<u8> {
    let tree = b"txt\0a\0b\0\x26\x39\xf4\xcb\x02\0\x07\0\x01\0\0\0\x07\0\0\0\xff\xff12\0\0\0";
    [&b"\x34\x12\xaa\x55\x01\0\0\0"[..], &(tree.len() as u32).to_le_bytes(), tree].concat()
}

#[test]
fn a_vpk_is_read_from_its_parts_and_stays_whole_as_a_mod() {
    let s = Sandbox::new();
    s.write("x_dir.vpk", split_vpk());
    s.write("x_007.vpk", "-3456789");
    assert_eq!(s.ok("arcfs cat x_dir.vpk A/B.txt").out, "123456789");
    assert_eq!(
        s.ok("cp x_dir.vpk y.vpk; cp x_007.vpk y_007.vpk; arcfs cat y.vpk A/B.txt").out,
        "123456789"
    );
    s.refuses("arcfs ls x_007.vpk", "give x_dir.vpk");
    s.write("g/custom/readme", "");
    let report =
        s.ok("arcfs conflicts --game g x_dir.vpk $F/bethesda/made-up-v2.ba2 --into custom --json");
    assert_eq!(report.json()["layers"][1]["adds"], json!(["custom/x_007.vpk", "custom/x_dir.vpk"]));
    assert_eq!(report.json()["layers"][2]["adds"], json!(["custom/made-up-v2.ba2"]));
    s.write("x_007.vpk", "-3456780");
    s.sh("arcfs verify x_dir.vpk").exits(1).prints("checksum");
    s.sh("rm x_007.vpk; arcfs verify x_dir.vpk").exits(1).prints("_007.vpk, which is missing");
}

#[test]
fn morrowinds_bsa_is_told_from_a_font() {
    let s = Sandbox::new();
    s.write("one", b"\0\x01\0\0\x10\0\0\0\x01\0\0\0\x02\0\0\0\0\0\0\0\0\0\0\0d\\f\0hashhashhi");
    assert_eq!(s.ok("arcfs cat one D/F").out, "hi");
    s.write("font.ttf", [&b"\0\x01\0\0\0\x14\x01\0\0\x04\0\x40"[..], &[0; 200_000]].concat());
    s.refuses("arcfs ls font.ttf", "not an archive");
}

#[test]
fn baking_keeps_a_fused_program_deletes_by_source_and_refuses_another_godot() {
    let s = Sandbox::new();
    s.write_all("m", &files(&[(".wh.icon.png", ""), ("override.cfg", "")]));
    s.ok("cp $F/love/tiny-fused.bin game; arcfs pack game --overlay m game --format zip
        cmp -n 200 game $F/love/tiny-fused.bin; arcfs cat game override.cfg main.lua");
    s.ok("cp $F/godot/v3-4.6.3.pck game.pck; arcfs pack game.pck --overlay m baked.pck");
    s.sh("arcfs diff game.pck baked.pck").exits(1).prints("removed  icon.png.import");
    s.refuses(
        "arcfs pack game.pck --overlay $F/godot/v1-3.2.3.pck mixed.pck",
        "exported by Godot 3",
    );
}

#[test]
fn no_damage_to_a_vpks_tree_passes_verify() {
    let s = Sandbox::new();
    let sound = s.ok("cat $F/vpk/made-up-v2.vpk").bytes;
    let tree_size = u32::from_le_bytes(*sound[8..].first_chunk().unwrap()) as usize;
    for at in (28..28 + tree_size).step_by(5) {
        let mut damaged = sound.clone();
        damaged[at] = u8::from(sound[at] == 0);
        s.write("bad.vpk", damaged);
        s.ok("fails arcfs verify bad.vpk");
    }
}
