//! Names for a volume's entries.

use crate::samples::VOLUMES;
use crate::support::{Sandbox, build, files};

#[test]
fn the_asset_sources_name_every_entry_of_a_cooked_volume() {
    let s = Sandbox::new();
    let listing = s.ok("arcfs ls $F/volume/cooked --names $F/volume/cooked.src").out;
    let shaders = "@shaders/engine/shaders/blur/cs.default\n@shaders/project/shaders/glow/ps.Fog=on;QUALITY=0\n";
    assert!(
        listing.starts_with(shaders)
            && !listing.contains("@unnamed")
            && listing.contains("project/props/shard/@self")
    );
    s.ok("cd $F/volume; arcfs info cooked --names cooked.src/game/assets --names cooked.src/impl/assets").prints("13 of 13 named\n");
    s.ok("arcfs info $F/volume/cooked").prints("1 of 13 named; for more");
    s.ok("arcfs ls $F/volume/cooked")
        .prints(&format!("@shaders/{}/cs.default\n", build::hash_digits("engine/shaders/blur")));
}

#[test]
fn extracting_and_repacking_keeps_every_hash() {
    let hashes = |volume: &[u8]| {
        let count = u64::from_le_bytes(*volume[24..].first_chunk().unwrap()) as usize;
        volume[48..]
            .chunks(80)
            .take(count)
            .map(|record| [&record[..64], &record[72..]].concat())
            .collect::<Vec<_>>()
    };
    for name in VOLUMES.into_iter().filter(|name| *name != "empty_volume") {
        for names in
            ["", &format!("--names $F/volume/{name}.names"), "--names $F/volume/cooked.src"]
        {
            let s = Sandbox::new();
            s.ok(&format!("cp -r $F/volume/{name} old; arcfs extract old out {names}; arcfs pack out res --format volume; arcfs diff res old"));
            assert_eq!(
                hashes(&s.read("res/eda18e57f4796c04.vol")),
                hashes(&s.read("old/eda18e57f4796c04.vol"))
            );
            assert_eq!(s.ok("arcfs ls res").out, s.ok("arcfs ls out").out, "{name} {names}");
        }
    }
}

#[test]
fn an_extracted_folder_or_a_listing_names_its_volume_again() {
    let s = Sandbox::new();
    s.ok("cp -r $F/volume/cooked res; arcfs extract res out --names $F/volume/cooked.src");
    let listing = s.ok("arcfs ls out | tee list").prints("@shaders/engine/").prints("/@self").out;
    s.ok(r"tr / '\\' < list > backslashes");
    for source in ["--names out", "--names list", "--names backslashes", "--overlay out"] {
        assert_eq!(s.ok(&format!("arcfs ls res {source}")).out, listing, "{source}");
    }
    s.ok("tr a-z A-Z < list > upper; arcfs info res --names upper").prints("13 of 13 named");
}

#[test]
fn a_name_that_would_not_hash_back_stays_unnamed() {
    let s = Sandbox::new();
    let names = ["a//b", "./c", "../d", "e/@self", "@unnamed/f", ".wh.g", "É/h", "é/i", "plain"];
    s.write_all(
        "res",
        &build::volume(names.map(|name| (name, if name == ".wh.g" { "" } else { name })), 4096),
    );
    s.write("names", names.join("\n"));
    s.ok("arcfs extract res out --names names --strict; arcfs pack out again --format volume; arcfs diff res again");
    assert_eq!(s.list("out/@unnamed").len(), 7);
    assert_eq!(s.ok("arcfs cat res a//b PLAIN --names names").out, "a//bplain");
}

#[test]
fn every_entry_of_a_large_volume_is_found() {
    let s = Sandbox::new();
    // Names that differ only at their end have hashes that bunch together.
    let names: Vec<_> = (0..20_000).map(|at| format!("project/{at}")).collect();
    s.write_all("res", &build::volume(names.iter().map(|name| (name, "")), 1 << 30));
    s.write("names", names.join("\nnone/\n"));
    s.ok("arcfs info res --names names").prints("20000 of 20000 named");
}

#[test]
fn a_list_is_read_as_people_save_it() {
    let s = Sandbox::new();
    s.write_all("res", &build::volume([("project/é", "1"), ("project/with space", "2")], 4096));
    let untidy = "\u{feff}\r\n  project\\é \t\r\n\r\n\"./project/with space\"";
    let utf16 =
        |order: fn(u16) -> [u8; 2]| untidy.encode_utf16().flat_map(order).collect::<Vec<u8>>();
    for list in [
        untidy.into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        "project/é\rproject/with space\r".into(),
    ] {
        s.write("list", list);
        assert_eq!(s.ok("arcfs ls res --names list").out, "project/with space\nproject/é\n");
    }
    s.ok("$NATIVE ls res --names <(cat list)").prints("with space");
    s.write("list", &utf16(u16::to_le_bytes)[2..]);
    s.refuses("arcfs ls res --names list", "byte order mark");
    s.write("list", b"project/\xe9\n");
    s.ok("arcfs ls res --names list").says("list: not all UTF-8");
    s.refuses("arcfs ls res --names list --strict", "list: not all UTF-8");
    s.write("list", &utf16(u16::to_le_bytes)[..41]);
    s.ok("arcfs ls res --names list").says("list: not all UTF-16LE");
    s.write("list", "");
    s.ok("arcfs ls res --names list --strict").says("list: none of its names is in res");
    s.refuses("arcfs ls res --names nowhere", "nowhere");
}

#[test]
fn names_come_unasked_from_name_files_and_other_layers() {
    needs!("fuse");
    let s = Sandbox::new();
    s.ok("mkdir -p game/res; cp $F/volume/namesym/*.vol game/res; cp $F/volume/namesym/*.namesym game/");
    s.ok("arcfs info game/res").prints("4 of 4 named");

    s.write_all("res", &build::volume([("project/a", "1"), ("project/b", "2")], 4096));
    s.write("mod/project/A", "mod");
    s.ok("arcfs mount res mod mnt").says("1 of 2 named").says("--names");
    let unnamed = format!("@unnamed/{}.bin", build::hash_digits("project/b"));
    assert_eq!(s.tree("mnt"), files(&[("project/A", "mod"), (&unnamed, "2")]));
    s.write("mod/project/.wh.b", "");
    s.becomes("mnt/@unnamed", None);
    s.sh("arcfs cat res project/b --overlay mod").exits(1);
    s.ok("rm mod/project/.wh.b; echo project/b > res/late.namesym");
    s.becomes("mnt/project/b", Some("2"));
}
