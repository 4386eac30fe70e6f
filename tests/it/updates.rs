//! `diff --patch`: the old build with the patch on top must be exactly the new build.

use crate::support::{Files, Sandbox, build};

/// Few names make files and folders collide, and change their kind or their letter case.
fn random_build(random: &mut fastrand::Rng) -> Files {
    let spellings = ["a", "b", "c"]
        .map(|name| if random.u8(..5) == 0 { name.to_uppercase() } else { name.into() });
    let mut files = Files::new();
    for _ in 0..random.usize(1..8) {
        let parts = (0..random.usize(1..4)).map(|_| random.choice(&spellings).unwrap().as_str());
        let path = Vec::from_iter(parts).join("/");
        let is_inside = |inner: &str, outer: &str| inner.starts_with(&format!("{outer}/"));
        if !files.keys().any(|other| is_inside(other, &path) || is_inside(&path, other)) {
            files.insert(path, vec![b'x'; random.usize(..3)]);
        }
    }
    files
}

#[test]
fn a_build_with_its_patch_is_the_next_build() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let s = Sandbox::new();
        let builds = ["old", "new"].map(|name| {
            let files = random_build(&mut random);
            match random.u8(..3) {
                0 => s.write(name, build::cecal(&files)),
                1 => s.write(name, build::pak(&files)),
                _ => s.write_all(name, &files),
            }
            files
        });
        s.ok("arcfs diff old new --patch p.zip; arcfs extract old out --overlay p.zip --strict");
        assert_eq!(s.tree("out"), builds[1], "seed {seed}, from {:?}", builds[0]);
    }
}

#[test]
fn folders_that_differ_only_by_case_get_one_whiteout() {
    let s = Sandbox::new();
    s.write("old", build::cecal([("A/b", "1"), ("a/c", "2")]));
    s.write("new", build::cecal([("c", "3")]));
    s.ok("arcfs diff old new --patch p.zip; arcfs diff new old --overlay p.zip");
}

#[test]
fn a_patch_that_deletes_a_packed_folder_leaves_the_saves_in_it() {
    needs!("fuse");
    let s = Sandbox::new();
    s.write("g/game.cecal", build::cecal([("a.json", "1"), ("saves/default.json", "2")]));
    s.write("new", build::cecal([("a.json", "3")]));
    s.write("g/saves/one", "mine");
    s.ok("arcfs diff g/game.cecal new --patch p.zip");
    let game = "cat saves/one; echo -n two > saves/two; arcfs ls game.cecal";
    assert_eq!(s.ok(&format!("arcfs play g p.zip -- sh -ec '{game}'")).out, "mine");
    assert_eq!(s.text("g/saves/two").unwrap(), "two");
}

#[test]
fn a_patch_notices_another_base_and_ships_no_repository() {
    let s = Sandbox::new();
    s.write("old", build::cecal([("a.json", "1"), ("b.json", "2")]));
    s.write("other", build::cecal([("a.json", "3")]));
    s.ok("mkdir -p new/.git; echo 4 > new/a.json; touch new/.git/config; arcfs diff old new --patch p.zip");
    assert_eq!(s.ok("arcfs ls old p.zip --strict").out, "a.json\n");
    assert!(!s.ok("unzip -l p.zip").out.contains(".git"));
    s.refuses("arcfs ls other p.zip --strict", "a.json: stale");
    s.refuses("arcfs diff old p.zip --patch p.zip", "would replace one of the sources");
}

#[test]
fn a_godot_pack_is_written_only_where_it_can_express_the_update() {
    let s = Sandbox::new();
    s.ok("mkdir -p a/d b; echo 1 > a/d/x.txt; echo 1 > a/y.txt; echo 2 > b/y.txt");
    s.ok("arcfs pack a a.pck --godot 4.4; arcfs diff a.pck b --patch p.pck; arcfs diff b a.pck --overlay p.pck");
    s.refuses(
        "arcfs pack a a.pck --godot 4.3; arcfs diff a.pck b --patch q.pck",
        "only from Godot 4.4",
    );
}

#[test]
fn a_volumes_patch_holds_no_entry_that_only_has_another_name() {
    let s = Sandbox::new();
    s.ok("cp -r $F/volume/cooked res; arcfs extract res x --names $F/volume/cooked.src");
    s.ok("arcfs pack x p.zip --base res").says("the patch is empty");
    s.ok("rm -r x/project/props/flag; echo 1 > x/project/props/shard/@self; arcfs diff res x --patch p.zip");
    s.ok("arcfs diff x res --overlay p.zip");
}
