//! What went wrong on Windows. These run on Linux too, where most of them hold just the same.

use crate::support::{Sandbox, build, files, is_windows, noise};

const FORMATS: [&str; 6] = ["cecal", "pak", "zip", "volume", "static", "artifacts"];

fn project() -> Sandbox {
    let s = Sandbox::new();
    s.write_all(
        "src",
        &files(&[("Données/A.lua", "one\r\n"), ("run", "#!/bin/sh"), ("d/e/f.png", "")]),
    );
    s.write("src/big.oct", noise(1, 3 << 20));
    s
}

#[test]
fn both_systems_pack_the_same_bytes() {
    let s = project();
    for format in FORMATS {
        s.ok(&format!(
            "arcfs pack src ours/{format} --all --format {format}; $NATIVE pack src native/{format} --all --format {format}"
        ));
    }
    s.ok("diff -r -x '*.manifest.json' ours native");
}

#[test]
fn an_edit_that_keeps_size_and_time_is_packed() {
    let s = project();
    for format in FORMATS.into_iter().filter(|format| *format != "artifacts") {
        let pack = format!("arcfs pack src {format} --all --format {format}");
        s.ok(&format!("printf 1 > src/run; touch -d 2020-01-01 src/run; {pack}"));
        s.ok(&format!("printf 2 > src/run; touch -d 2020-01-01 src/run; {pack}"));
        assert_eq!(s.ok(&format!("arcfs cat {format} run")).out, "2", "{format}");
    }
}

#[test]
fn an_output_is_known_in_any_spelling() {
    let s = project();
    let source = if is_windows() { r"'.\SRC'" } else { "./src" };
    s.ok(&format!(
        "arcfs pack loose:{source} src --format volume; arcfs pack {source}/d src/d/a.cecal --all"
    ));
    s.ok(&format!("arcfs pack {source}/d src/d/a.cecal --all; rm src/d/a.*"))
        .prints("up to date, 1 file");
    s.ok(&format!("arcfs pack loose:{source} src --format volume")).prints("up to date, 4 files");
    s.write_all("top", &files(&[("in/a.lua", "outer"), ("in/in/a.lua", "inner")]));
    s.refuses("arcfs pack top/in top --format static", "would overwrite the source");
}

#[test]
fn packs_take_turns_and_may_replace_their_source() {
    let s = project();
    s.ok(
        "for it in 1 2 3 4; do arcfs pack src out/a.pak --all --force & pids=\"${pids-} $!\"; done
          for it in $pids; do wait $it; done",
    );
    s.ok("arcfs pack src out/res --format volume --segment-size 1M");
    s.write("mod/run", "new");
    s.ok("arcfs pack out/a.pak out/a.pak --overlay mod; arcfs pack out/res out/res --overlay mod --format volume
          arcfs diff out/a.pak out/res");
    assert_eq!(
        s.ok("arcfs cat out/a.pak run; ls -A out; ls -A out/res | wc -l").out,
        "newa.pak\na.pak.manifest.json\nres\n2\n"
    );
}

#[test]
fn extract_refuses_what_the_disk_cannot_name_and_counts_truly() {
    let odd = ["CON", "aux.txt", "d/C:x", "dot.", "space ", "what?", "twin", "TWIN"];
    let s = Sandbox::new();
    s.write("a.pak", build::pak(odd.into_iter().chain(["fine"]).map(|name| (name, name))));
    for force in ["", "--force"] {
        let ran = s.sh(&format!("arcfs extract a.pak out {force}"));
        let out = s.tree("out");
        assert!(out.iter().all(|(path, content)| path.as_bytes() == content));
        let ran = ran
            .exits(if is_windows() { 2 } else { 0 })
            .says(&format!("extracted {} files", out.len()));
        assert_eq!(out.len(), if is_windows() { 2 } else { 9 });
        assert!(
            odd.iter().all(|name| out.contains_key(*name) || ran.err.contains(name)),
            "{}",
            ran.err
        );
    }
}

#[test]
fn twins_are_not_lost_on_a_linux_disk_that_ignores_case() {
    needs!("fuse");
    let s = Sandbox::new();
    s.write("a.pak", build::pak([("twin.lua", "1"), ("TWIN.lua", "2")]));
    s.ok("arcfs mount $F/cecal/game.cecal mnt --write disk --case insensitive");
    s.refuses("arcfs extract a.pak mnt/out --force", "takes its name for another")
        .says("extracted 1 file");
    s.refuses("arcfs pack a.pak mnt/static --format static", "are one name on this disk");
    s.write("b.pak", build::pak([("F", "1"), ("f/g", "2")]));
    s.refuses("arcfs extract b.pak mnt/b", "takes its name for another");
}

#[test]
fn wildcards_pipes_and_missing_commands_are_understood() {
    let s = Sandbox::new();
    s.write("a.cecal", build::cecal((0..50_000).map(|at| (format!("file{at}"), ""))));
    s.write("b.cecal", build::cecal([("b", "")]));
    s.ok("set -o pipefail; arcfs ls a.cecal | head -1");
    if is_windows() {
        s.ok("arcfs verify '*.cecal'").prints("a.cecal: ok").prints("b.cecal: ok");
        s.refuses("arcfs mount -f a.cecal mnt", "arcfs serve");
        s.refuses("arcfs play . -- game.exe", "--mods");
        s.refuses("arcfs pack b.cecal con.cecal", "Windows cannot name it");
    }
}

#[test]
fn a_list_in_a_code_page_is_reported_as_that() {
    let s = project();
    s.write("mods.txt", b"# f\xfcr alle\r\nsrc/Donn\xe9es\r\n");
    s.refuses("arcfs ls src --mods mods.txt", "mods.txt: line 2: it is not UTF-8");
    s.write("src/.arcfsignore", b"# f\xfcr alle\r\nDonn\xe9es\r\n");
    s.ok("arcfs ls src").says("line 2 is left out: it is not UTF-8");
}

#[test]
fn mods_are_baked_beside_a_kept_original() {
    let s = Sandbox::new();
    s.write("g/game.cecal", build::cecal([("assets/a.png", "game"), ("assets/b.png", "game")]));
    s.write_all(
        "mods",
        &files(&[("Red/Red-1.2/assets/a.png", "red"), ("Blue/assets/B.png", "blue")]),
    );
    s.ok("mv g/game.cecal g/original.cecal; cp g/original.cecal copy");
    for (list, expected) in
        [("mods\\Red\r\nmods\\Blue\r\n", "redblue"), ("#mods\\Red\r\nmods\\Blue\r\n", "gameblue")]
    {
        s.write("mods.txt", list);
        s.ok("arcfs pack g/original.cecal g/game.cecal --mods mods.txt; cmp copy g/original.cecal");
        assert_eq!(s.ok("arcfs cat --game g assets/a.png assets/b.png").out, expected);
    }
}
