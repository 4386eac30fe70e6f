//! `pack` loses nothing. The failure of each single step is tested beside the code, in `cook`.

use crate::packing::FORMATS;
use crate::support::{Sandbox, build, files, noise};

fn versions() -> Sandbox {
    let s = Sandbox::new();
    for (folder, seed) in [("old", 0), ("new", 100)] {
        for at in 0..12 {
            s.write(&format!("{folder}/f{at}.oct"), noise(seed + at, 400_000 * (at as usize % 5)));
        }
    }
    s
}

fn pack(source: &str, (format, output): (&str, &str)) -> String {
    let segments = if format == "volume" { "--segment-size 1M" } else { "" };
    format!("arcfs pack {source} out/{output} --format {format} --all {segments}")
}

/// Which of the two versions the output holds.
fn holds(s: &Sandbox, (format, output): (&str, &str)) -> Option<&'static str> {
    let mut source = format!("out/{output}");
    if format == "artifacts" {
        s.ok(&format!("arcfs pack {source} gathered --format volume"));
        source = "gathered".into();
    }
    ["old", "new"]
        .into_iter()
        .find(|version| s.sh(&format!("arcfs diff {version} {source}")).status == 0)
}

fn has_leftovers(s: &Sandbox) -> bool {
    !s.ok("find out -name '.*'").out.is_empty()
}

/// Runs a command, and kills it as it makes its `nth` call of these. Returns whether it got there.
pub fn killed_at(s: &Sandbox, calls: &str, nth: usize, command: &str) -> bool {
    let strace = format!("strace -fo /dev/null -e inject={calls}:signal=KILL:when={nth}");
    let status = s.sh(&format!("RAYON_NUM_THREADS=1 {strace} {command}; exit")).status;
    assert!([0, 137].contains(&status), "{command}: {status}");
    status != 0
}

const RENAMES: &str = "rename,renameat,renameat2";

#[test]
fn a_kill_leaves_the_old_output_or_the_new() {
    needs!("strace");
    let s = versions();
    for format in FORMATS {
        for (calls, nth) in [("pwrite64", 2), ("fsync", 1), (RENAMES, 1), (RENAMES, 2)] {
            s.ok(&format!("rm -rf out; {}", pack("old", format)));
            assert!(killed_at(&s, calls, nth, &pack("new", format)), "{format:?} {calls}");
            // The next run puts a volume right before it does anything else, even if it then fails.
            s.sh(&pack("nowhere", format)).exits(2);
            if format.0 == "static" {
                s.ok("arcfs verify out/static");
            } else {
                assert!(holds(&s, format).is_some(), "{format:?} at {calls} {nth}");
            }
            assert!(!has_leftovers(&s));
        }
    }
}

#[test]
fn a_half_published_volume_neither_opens_nor_passes() {
    needs!("strace");
    let s = Sandbox::new();
    s.write("src/a", noise(1, 12_000));
    let pack = "arcfs pack src game/res --format volume --segment-size";
    // Two segments move out, and four move in.
    for nth in 2..=6 {
        s.ok(&format!("{pack} 8K --metadata-size 1K"));
        assert!(killed_at(&s, RENAMES, nth, &format!("{pack} 4K --metadata-size 1K")));
        s.refuses("arcfs ls game/res", "half published");
        s.refuses("arcfs verify game/res", "half published");
        s.refuses("arcfs ls --game game", "half published");
        s.sh("arcfs verify game").exits(1).prints("half published");
    }
}

#[test]
fn an_edit_within_one_tick_of_a_coarse_disk_is_packed_and_never_pruned_away() {
    needs!("root", "mkfs.ext4");
    let s = Sandbox::new();
    s.ok("truncate -s 16M image; mkfs.ext4 -q -I 128 image 2>/dev/null; mkdir disk; mount -o loop image disk");
    for (name, second) in [("plain", ""), ("pruned", "--prune")] {
        let pack = format!("arcfs pack disk/{name} disk/{name}.pak");
        // The round counts only if both writes fell within one second.
        let round = format!(
            "rm -rf disk/{name}*; mkdir disk/{name}; echo old > disk/{name}/a.lua; before=$(stat -c %Z disk/{name}/a.lua)
             {pack}; echo new > disk/{name}/a.lua; [ $before = $(stat -c %Z disk/{name}/a.lua) ]"
        );
        assert!((0..50).any(|_| s.sh(&round).status == 0));
        s.ok(&format!("{pack} {second}")).prints("packed");
        assert_eq!(s.ok(&format!("arcfs cat disk/{name}.pak a.lua")).out, "new\n");
    }
}

#[test]
fn prune_believes_no_manifest() {
    let s = Sandbox::new();
    s.write("src/a.lua", "old");
    s.ok("arcfs pack src a.pak; echo -n new > src/a.lua; arcfs pack src b.pak");
    // This is the manifest that a disk with coarse times could have led to.
    let read = |name| serde_json::from_slice::<serde_json::Value>(&s.read(name)).unwrap();
    let mut stale = read("a.pak.manifest.json");
    let fresh = read("b.pak.manifest.json");
    stale["files"][0]["source"] = fresh["files"][0]["source"].clone();
    s.write("a.pak.manifest.json", stale.to_string());
    s.ok("arcfs pack src a.pak").prints("up to date");
    s.ok("arcfs pack src a.pak --prune").prints("pruned 1");
    assert_eq!(s.ok("arcfs cat a.pak a.lua").out, "new");
}

#[test]
fn a_second_prune_finishes_a_killed_one() {
    needs!("strace");
    let content = files(&[("a.lua", "1"), ("b.lua", "2"), ("c.lua", "3")]);
    for force in ["", "--force"] {
        let s = Sandbox::new();
        s.write_all("src", &content);
        let prune = format!("arcfs pack src out.pak --prune {force}");
        assert!(killed_at(&s, "unlink", 2, &prune));
        assert_eq!(s.list("src").len(), 2);
        s.refuses("arcfs pack src out.pak", "--prune finishes");
        s.ok(&prune).prints("up to date, 3 files").prints("pruned 2");
        s.ok(&prune).prints("up to date, 3 files");
        s.ok("arcfs extract out.pak copy");
        assert!(s.list("src").is_empty() && s.tree("copy") == content);
    }
}

#[test]
fn a_key_keeps_its_bytes_from_one_pak_to_the_next() {
    let s = Sandbox::new();
    let keys = ["x//y", "x/y", "/abs", "d/./e", "../up", "plain"];
    s.write("a.pak", build::pak(keys.map(|key| (key, key))));
    s.write("mod/d/e", "modded");
    s.ok("arcfs pack a.pak b.pak --overlay mod");
    let pak = s.read("b.pak");
    let start = u32::from_le_bytes(pak[16..20].try_into().unwrap()) as usize;
    let stored =
        String::from_utf8_lossy(&build::unwrap(&pak[start..])[24 * keys.len()..]).into_owned();
    assert_eq!(stored, "../up/absd/./eplainx//yx/y");
    assert_eq!(s.ok("arcfs verify -q b.pak >/dev/null; arcfs cat b.pak d/e").out, "modded");
}

#[test]
fn a_full_disk_leaves_the_old_output() {
    needs!("root");
    let s = versions();
    s.ok("mkdir out; mount -t tmpfs -o size=13M none out");
    for format in FORMATS {
        s.ok(&format!("rm -rf out/*; {}", pack("old", format)));
        s.refuses(&pack("new", format), "No space left");
        assert!(holds(&s, format) == Some("old") && !has_leftovers(&s), "{format:?}");
    }
}

#[test]
fn two_packs_to_one_output_take_turns() {
    let s = versions();
    for format in FORMATS {
        let one = pack("old", format);
        let other = pack("new", format);
        s.ok(&format!("for i in 1 2 3; do {one} & first=$!; {other}; wait $first; done"));
        assert!(holds(&s, format).is_some() && !has_leftovers(&s), "{format:?}");
    }
}

#[test]
fn a_source_that_changes_while_it_is_read_fails_the_pack() {
    let s = versions();
    s.ok("truncate -s 300M new/large.oct");
    for format in FORMATS {
        s.ok(&pack("old", format));
        let meddle =
            "(while :; do echo x; done 1<> new/large.oct) & trap 'kill $!' EXIT; sleep 0.02";
        s.refuses(&format!("{meddle}; {}", pack("new", format)), "large.oct: changed");
        assert!(holds(&s, format) == Some("old") && !has_leftovers(&s), "{format:?}");
    }
}

#[test]
fn a_damaged_source_is_never_given_a_fresh_checksum() {
    let s = Sandbox::new();
    for size in [100, 2_000_000] {
        let mut archive = build::cecal([("a.oct", noise(1, size))]);
        archive[50] ^= 1;
        s.write("bad", archive);
        for format in FORMATS {
            s.refuses(&pack("bad", format), "a.oct: damaged");
            assert!(!s.at("out").exists());
        }
    }
}

#[test]
fn baking_never_drops_an_entry_for_the_type_of_its_replacement() {
    let s = Sandbox::new();
    s.write("a.cecal", build::cecal([("main.lua", "1")]));
    s.write_all(
        "mod",
        &files(&[("MAIN.lua", "2"), ("notes.txt", "3"), ("b.pak.manifest.json", "4")]),
    );
    s.ok("arcfs pack a.cecal a.cecal --overlay mod").prints("skipped 1 file");
    assert_eq!(s.read("a.cecal"), build::cecal([("main.lua", "2")]));
}

#[test]
fn a_static_pack_spares_its_sources_and_checks_what_is_wrapped_already() {
    let s = Sandbox::new();
    s.write_all("z/Game", &files(&[("a.lua", "outer"), ("Game/a.lua", "inner")]));
    s.refuses("arcfs pack z/Game z --format static", "would overwrite");
    s.refuses(
        "arcfs pack z z --format static; arcfs pack z z --format static --pepper 1,2",
        "checksum",
    );
    assert_eq!(s.ok("arcfs cat z Game/a.lua").out, "outer");
}

#[test]
fn prune_deletes_only_what_is_packed_and_never_through_a_link() {
    let s = Sandbox::new();
    s.write_all("game", &files(&[("d/a.lua", "1"), ("Config.ini", "2")]));
    s.write_all("store", &files(&[("b.lua", "3"), ("c.lua", "4")]));
    s.ok("ln -s ../store game/linked; ln -s ../store/c.lua game/c.lua; ln game/d/a.lua game/twin.lua; arcfs pack game game/Content.pak");
    s.refuses("arcfs pack game game/Content.pak --prune --overlay store", "one loose folder");
    s.ok("arcfs pack game game/Content.pak --prune").prints("pruned 2").says("link");
    assert_eq!(
        s.ok("find game store -type f | sort | xargs").out,
        "game/Config.ini game/Content.pak game/Content.pak.manifest.json store/b.lua store/c.lua\n"
    );
    assert_eq!(s.ok("arcfs cat game/Content.pak d/a.lua twin.lua linked/b.lua").out, "113");
}

#[test]
fn a_pak_that_may_be_the_only_copy_is_not_replaced_by_a_smaller_one() {
    let s = Sandbox::new();
    let pack = "arcfs pack game out.pak";
    s.write_all("game", &files(&[("a.lua", "1"), ("b.lua", "2"), ("c.lua", "3"), ("d.lua", "4")]));
    s.ok(&format!("{pack}; rm game/d.lua; {pack}"));
    s.refuses(&format!("rm game/c.lua out.pak.manifest.json; {pack}"), "'c.lua'").says("--force");
    s.ok(&format!("{pack} --force --prune"));
    s.refuses(pack, "nothing to pack");
    s.refuses(&format!("echo 5 > game/new.lua; {pack}"), "lack 2 of its entries");
    s.refuses(&format!("{pack} --format cecal --all"), "--force");
    // Adding to it keeps it the only copy.
    s.refuses(
        &format!("arcfs pack out.pak out.pak --overlay game; {pack}"),
        "lack 2 of its entries",
    );
    s.refuses(&format!("truncate -s -1 out.pak; {pack}"), "--force");
}
