//! Archives that other programs wrote, read through the kernel.

use std::collections::BTreeMap;

use crate::support::{Sandbox, build, fixture, sha256};

pub const VOLUMES: [&str; 10] = [
    "cooked",
    "dead_space",
    "default_sizes",
    "empty_file",
    "empty_volume",
    "exact_fit",
    "file_and_prefix",
    "mixed_case",
    "namesym",
    "straddle",
];

/// Path to SHA-256.
pub fn expected(list: &str) -> BTreeMap<String, String> {
    let text = std::fs::read_to_string(fixture(&format!("{list}.sha256"))).unwrap();
    text.lines().map(|line| (line[66..].to_owned(), line[..64].to_owned())).collect()
}

#[track_caller]
fn check(arguments: &str, list: &str) {
    let s = Sandbox::new();
    s.ok(&format!("cd $F; arcfs mount --strict {arguments} $OLDPWD/mnt"));
    let expected = expected(list);
    let tree = s.tree("mnt");
    let mut unclaimed: Vec<_> = tree.values().map(|content| sha256(content)).collect();
    for (path, hash) in &expected {
        // A shader is listed by its hash alone.
        if path.len() != 135 {
            let own = if s.at("mnt").join(path).is_dir() { "/@self" } else { "" };
            assert_eq!(&sha256(&s.read(&format!("mnt/{path}{own}"))), hash, "{arguments}: {path}");
        }
        unclaimed.swap_remove(unclaimed.iter().position(|found| found == hash).unwrap());
    }
    assert!(unclaimed.is_empty(), "{arguments}");
    let listed = s.ok(&format!("cd $F; arcfs ls {arguments}")).out;
    assert!(listed.lines().eq(tree.keys()), "{arguments}");
    s.ok("arcfs unmount mnt; test ! -e mnt");
}

#[test]
fn every_cecal_mounts() {
    needs!("fuse");
    for name in ["dlc", "empty", "game", "game-lehash", "names", "twocase"] {
        check(&format!("cecal/{name}.cecal"), &format!("cecal/{name}"));
    }
    check("cecal/game.cecal cecal/dlc.cecal", "cecal/game+dlc");
}

#[test]
fn every_pak_and_static_folder_mounts() {
    needs!("fuse");
    for name in ["dlc", "empty", "game", "names", "prewrapped", "sizes"] {
        check(&format!("pak/{name}.pak"), &format!("pak/{name}"));
    }
    check("pak/static", "pak/static");
    check("pak/game.pak --overlay pak/dlc.pak", "pak/game+dlc");
}

#[test]
fn every_volume_mounts() {
    needs!("fuse");
    for name in VOLUMES {
        let names =
            if name == "namesym" { String::new() } else { format!("--names volume/{name}.names") };
        check(&format!("volume/{name} {names}"), &format!("volume/{name}"));
    }
    let both = "--names volume/two_volumes.names";
    check(&format!("volume/two_volumes {both}"), "volume/two_volumes.graphics");
    check(&format!("volume/two_volumes --volume DLC-01 {both}"), "volume/two_volumes.dlc-01");
    check(
        &format!("volume/two_volumes volume/two_volumes/7f59555895bf48de.vol {both}"),
        "volume/two_volumes",
    );
}

#[test]
fn a_volume_opens_from_any_segment_and_without_names() {
    let s = Sandbox::new();
    let unnamed = |path: &String| format!("@unnamed/{}.", build::hash_digits(path));
    for number in 0..11 {
        let listing = s
            .ok(&format!("arcfs ls $F/volume/straddle/{}", build::segment_name("graphics", number)))
            .out;
        assert_eq!(listing.lines().count(), 6);
        assert!(expected("volume/straddle").keys().all(|path| listing.contains(&unnamed(path))));
    }
    let texture = unnamed(&"project/textures/brick".into());
    s.ok("arcfs ls $F/volume/default_sizes")
        .prints(&format!("{texture}texture\n"))
        .prints(".bin\n");
    s.ok("cp $F/volume/empty_file/*.vol renamed; arcfs cat renamed project/full");
}

#[test]
fn several_volumes_are_told_apart() {
    let s = Sandbox::new();
    s.refuses("arcfs ls $F/volume/two_volumes --volume nope", "no volume named 'nope'")
        .says("graphics");
    s.write("src/a", "a");
    s.ok("for name in one two; do arcfs pack src res --format volume --volume $name; done; rm res/two.namesym");
    s.refuses("arcfs ls res", "several volumes").says("one (").says(&build::segment_name("two", 0));
    assert_eq!(s.ok("arcfs ls res --volume two").out, "a\n");
}

#[test]
fn a_payload_that_imitates_a_first_segment_misleads_nobody() {
    let s = Sandbox::new();
    let imitation =
        [vec![0; 256 - 144], build::volume([("b", "b")], 256).into_values().next().unwrap()]
            .concat();
    for (number, bytes) in (0..2).map(|number| (number, build::segment_name("graphics", number))) {
        s.write(
            &format!("res/{}", build::segment_name("other", number)),
            &build::volume([("a", &imitation)], 256)[&bytes],
        );
    }
    for source in ["".into(), build::segment_name("other", 0), build::segment_name("other", 1)] {
        assert_eq!(s.ok(&format!("arcfs cat res/{source} a")).bytes, imitation);
    }
}

#[test]
fn spellings_merge_under_the_bytewise_first() {
    let listing = Sandbox::new().ok("arcfs ls $F/cecal/twocase.cecal").out;
    assert_eq!(listing, "ASSETS/Sub/c.png\nASSETS/Sub/d.png\nASSETS/a.png\nASSETS/b.png\n");
}

#[test]
fn other_peppers_are_suggested_and_work() {
    let s = Sandbox::new();
    s.write(
        "own.pak",
        build::pak_with([("a.lua", build::container(b"secret", [1, 0xAB]))], [1, 0xAB], |_| ()),
    );
    s.write("static/a.lua", build::container(b"secret", [1, 0xAB]));
    for source in ["own.pak", "static"] {
        assert!(s.refuses(&format!("arcfs cat {source} a.lua"), "--pepper").out.is_empty());
        assert_eq!(s.ok(&format!("arcfs cat {source} a.lua --pepper 0x1,ab")).out, "secret");
    }
    assert_eq!(s.ok("arcfs cat --raw static a.lua").bytes, s.read("static/a.lua"));
}
