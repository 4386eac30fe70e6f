//! What `pack` writes.

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::samples::expected;
use crate::support::{Files, Sandbox, build, files, fixture, noise, sha256, try_tree};

/// Each with the folder or file that it writes.
pub const FORMATS: [(&str, &str); 5] = [
    ("cecal", "out.cecal"),
    ("pak", "out.pak"),
    ("volume", "res"),
    ("static", "static"),
    ("artifacts", "build"),
];

fn game() -> Files {
    let mut game = files(&[
        ("Game/a.lua", "same"),
        ("Game/b.lua", "same"),
        ("Game/empty.oct", ""),
        ("é/ü.png", "png"),
        ("z", "z"),
    ]);
    game.insert("Game/large.oct".into(), noise(1, 1_500_001));
    game
}

fn digest(s: &Sandbox, output: &str) -> String {
    s.ok(&format!("find {output} -type f | sort | xargs sha256sum | sha256sum")).out[..16].into()
}

#[test]
fn outputs_are_pinned_whatever_the_order_and_times_of_the_files() {
    let one = Sandbox::new();
    let other = Sandbox::new();
    one.write_all("src", &game());
    for (path, content) in game().iter().rev() {
        other.write(&format!("elsewhere/{path}"), content);
    }
    let digests = FORMATS.map(|(format, output)| {
        one.ok(&format!("arcfs pack src {output} --format {format} --all"));
        other.ok(&format!("touch -d 2001-01-01 elsewhere/z; RAYON_NUM_THREADS=5 arcfs cook ./elsewhere/ ./{output} --format {format} --all"));
        assert_eq!(digest(&one, output), digest(&other, output));
        digest(&one, output)
    });
    assert_eq!(
        digests,
        [
            "e7ae224cdc7ceb59",
            "5a6a0c2a17738f48",
            "e8da2a4fb1f08930",
            "0be2e417d274c560",
            "4bf179706bcbd64e"
        ]
    );
}

#[test]
fn a_cecal_is_byte_for_byte_what_an_independent_writer_makes() {
    let s = Sandbox::new();
    s.write_all("src", &game());
    s.ok("arcfs pack src out.cecal --all");
    assert!(s.read("out.cecal") == build::cecal(game()));
}

#[test]
fn volumes_are_byte_for_byte_the_engines() {
    for name in [
        "default_sizes",
        "empty_file",
        "exact_fit",
        "file_and_prefix",
        "mixed_case",
        "namesym",
        "straddle",
    ] {
        let s = Sandbox::new();
        let mut engines = try_tree(&fixture("volume").join(name)).unwrap();
        engines.retain(|name, _| name.ends_with(".vol"));
        let field = |at: usize| {
            u64::from_le_bytes(*engines["eda18e57f4796c04.vol"][at..].first_chunk().unwrap())
        };
        let sizes = format!("--segment-size {} --metadata-size {}", field(8), field(16));
        let sizes = if name == "default_sizes" { "" } else { &sizes };
        s.ok(&format!("arcfs extract $F/volume/{name} src --names $F/volume/{name}.names; arcfs pack src res --format volume --no-names {sizes}"));
        assert!(s.tree("res") == engines, "{name}");
    }
}

#[test]
fn random_trees_come_back_from_every_format() {
    for seed in 0..12 {
        let s = Sandbox::new();
        let mut random = fastrand::Rng::with_seed(seed);
        let mut tree = Files::new();
        for at in 0..random.usize(1..25) {
            let folder: String = (0..random.usize(..4))
                .map(|_| ["A/", "b c/", "É/", ".d/", "日本/"][random.usize(..5)])
                .collect();
            let size = [0, 1, 23, 4096, random.usize(..9000), random.usize(..1_300_000)]
                [random.usize(..6)];
            tree.insert(
                format!("{folder}F{at}{}", [".lua", ".oct", ".png", ""][random.usize(..4)]),
                noise(random.u64(..), size),
            );
        }
        s.write_all("src", &tree);
        s.write("names", tree.keys().cloned().collect::<Vec<_>>().join("\n"));
        // Each is packed from the one before, so every conversion is tried too.
        let segments = format!("--segment-size {}", random.usize(20_000..900_000));
        s.ok(&format!(
            "arcfs pack src static --format static; arcfs pack static a.cecal --all; arcfs pack a.cecal a.pak
             arcfs pack a.pak res --format volume {segments}; arcfs pack res build --format artifacts; arcfs pack build again --format volume"
        ));
        for output in ["static", "a.cecal", "a.pak", "res", "again --names names"] {
            s.ok(&format!("rm -rf back; arcfs extract {output} back; arcfs verify {output}"));
            assert!(s.tree("back") == tree, "seed {seed}: {output}");
        }
    }
}

#[test]
fn each_engine_takes_its_own_files_and_the_summary_shows_the_rest() {
    let s = Sandbox::new();
    let paths = [
        "m.gltf",
        "m.bin",
        "A.PNG",
        "src/Obj/x.png",
        "README",
        "a.lua",
        "B.LUA",
        ".c.lua",
        ".git/d.lua",
        "s.vert",
        "AssetRegistry.txt",
    ];
    for path in &paths {
        s.write(&format!("src/{path}"), "x");
    }
    s.ok("arcfs pack src a.cecal")
        .prints("packed 2 files")
        .prints("left out 1 file of git")
        .prints("skipped 7 files")
        .prints("1 .bin");
    assert_eq!(s.ok("arcfs ls a.cecal").out, "A.PNG\nm.gltf\n");
    let summary =
        s.ok("arcfs pack src a.cecal --include '*.bin' --exclude '*.[Ll]*' --exclude A.PNG --json");
    let skipped = json!({"": 1, "png": 1, "txt": 1, "vert": 1});
    let expected = json!({"output": "a.cecal", "format": "cecal", "up_to_date": false, "files": 2, "size": 2, "skipped": 4, "skipped_extensions": skipped, "pruned": 0});
    summary.has_fields(expected);
    assert!(
        s.ok("arcfs pack src a.pak >/dev/null; arcfs ls a.pak").out
            == ".c.lua\nAssetRegistry.txt\na.lua\ns.vert\n"
    );
    let wrapped =
        s.ok("arcfs pack src st --format static >/dev/null; grep -rl PLYOBF st | sort").out;
    assert_eq!(wrapped, "st/.c.lua\nst/AssetRegistry.txt\nst/a.lua\n");
}

#[test]
fn what_cannot_be_packed_is_refused_by_name() {
    let s = Sandbox::new();
    s.write_all("src", &files(&[("d/a.png", "1"), ("D/A.png", "2")]));
    s.write("base", build::cecal([("x.png", "3")]));
    for arguments in [
        "src o.cecal",
        "src o --format volume",
        "src o --format artifacts",
        "base o.cecal --overlay src",
    ] {
        s.refuses(&format!("arcfs pack {arguments}"), "'d/a.png'").says("'D/A.png'");
    }
    s.refuses("arcfs pack src new/o.pak", "nothing to pack");
    s.refuses("arcfs pack src o", "--format");
    s.refuses("arcfs pack base o.cecal --prune", "only for a pak");
    s.refuses("arcfs pack base o --format volume --metadata-size 100", "at least 128");
    s.refuses("arcfs pack base o --format volume --volume ../x", "letters");
    needs!("unix");
    s.refuses(r"touch src/$'\xff'.png; arcfs pack src o.cecal --exclude D", "not UTF-8");
    s.refuses(r"touch 'src/..\up.lua'; arcfs pack src o.pak", "cannot be a path");
    assert_eq!(s.ok("ls -A").out, "base\nsrc\n");
}

#[test]
fn a_pak_past_4_gib_is_refused_before_writing_and_one_past_2_is_warned_of() {
    let s = Sandbox::new();
    s.refuses(
        "mkdir src; truncate -s 2G src/{a,b}.oct; ulimit -f 1; arcfs pack src a.pak",
        "4 GiB",
    );
    s.refuses("rm src/b.oct; ulimit -f 1; arcfs pack src a.pak --strict", "Windows");
    s.refuses("trap '' XFSZ; ulimit -f 1; arcfs pack src a.pak", "warning: a.pak: at 2 GiB");
    assert_eq!(s.ok("ls -A").out, "src\n");
}

#[test]
fn nothing_is_wrapped_twice_and_equal_files_differ() {
    let s = Sandbox::new();
    s.write_all("src", &game());
    let engines = std::fs::read(fixture("pak/static/Game/Scripts/Player.lua")).unwrap();
    s.write("src/wrapped.lua", &engines);
    s.ok("cp -r src plain; chmod 755 src/z; arcfs pack src src --format static; arcfs diff plain src; test -x src/z");
    assert!(
        s.read("src/Game/a.lua")[24..] != s.read("src/Game/b.lua")[24..]
            && s.read("src/wrapped.lua") == engines
    );
    s.ok("arcfs pack src src/ --format static").prints("up to date");

    s.ok("arcfs pack src raw.cecal --all --raw");
    for source in ["src", "src --raw", "raw.cecal", "plain"] {
        s.ok(&format!("arcfs pack {source} out.pak --all --force; arcfs diff plain out.pak"));
        assert!(s.read("out.pak").windows(engines.len()).any(|bytes| bytes == engines), "{source}");
    }
    s.ok("rm plain/wrapped.lua; arcfs pack plain own.pak --all --pepper 1,2; arcfs diff plain own.pak --pepper 1,2");
    s.refuses("arcfs ls own.pak", "--pepper");
    s.ok("arcfs pack $F/pak/game.pak new.pak --pepper 1,2; arcfs diff $F/pak/game.pak new.pak --pepper 1,2");
    s.refuses("arcfs ls $F/pak/game.pak --pepper 1,2", "--pepper");
}

#[test]
fn a_mod_is_baked_in_even_onto_its_own_source() {
    let s = Sandbox::new();
    s.write(
        "game.cecal",
        build::cecal([("Assets/a.png", "1"), ("Assets/b.png", "2"), ("odd.bin", "3")]),
    );
    s.write_all(
        "mod",
        &files(&[("assets/A.PNG", "4"), ("assets/.wh.b.png", ""), ("notes.txt", "5")]),
    );
    s.ok("arcfs pack game.cecal game.cecal --overlay mod/");
    assert!(s.read("game.cecal") == build::cecal([("Assets/a.png", "4"), ("odd.bin", "3")]));
    s.ok("arcfs pack game.cecal game.cecal --overlay mod/").prints("up to date");
}

#[test]
fn an_output_inside_its_source_never_packs_itself_and_a_second_run_writes_nothing() {
    for (format, output) in FORMATS {
        let s = Sandbox::new();
        s.write_all("src", &game());
        let pack = |output: &str| s.ok(&format!("arcfs pack src {output} --format {format} --all"));
        pack(&format!("src/{output}")).prints("packed 6 files");
        // On Windows the lock is a file, which changes its folder's time.
        let only = if crate::support::is_windows() { "-type f" } else { "" };
        let state = || s.ok(&format!("find . {only} -printf '%p %i %T@ %C@\n'")).out;
        let before = state();
        let slash = if output.contains('.') { "" } else { "/" };
        pack(&format!("./src/{output}{slash}")).prints("up to date, 6 files");
        assert_eq!(state(), before, "{format}");
        pack(&format!("src/{output} --force")).prints("packed 6 files");
        s.ok("cp -p src/z old; echo -n y > src/z; touch -r old src/z");
        pack(&format!("src/{output}")).prints("packed 6 files");
    }
}

#[test]
fn the_manifest_spares_reading_and_hides_a_paks_names() {
    needs!("strace");
    let s = Sandbox::new();
    s.write_all("src", &game());
    let pack = "arcfs pack src out.pak --exclude 'Game/secret*'";
    let opens = || {
        s.ok(&format!(
            "strace -fo log -e trace=open,openat,openat2 {pack}; grep -c '[.]lua' log || true"
        ))
        .out
    };
    s.ok(pack);
    assert!(opens().contains("up to date") && opens().ends_with("\n0\n"));
    assert!(!s.text("out.pak.manifest.json").unwrap().contains("Game"));

    let inode = s.at("out.pak").metadata().unwrap().ino();
    s.ok("touch src/Game/a.lua");
    assert!(opens().ends_with("\n1\n") && opens().ends_with("\n0\n"));
    assert_eq!(s.at("out.pak").metadata().unwrap().ino(), inode);
    for harm in [
        "echo '{\"files\": 1}' > out.pak.manifest.json",
        "truncate -s 99 out.pak.manifest.json",
        "touch out.pak",
        "rm out.pak",
    ] {
        s.ok(&format!("{harm}; {pack}")).prints("packed");
    }
    s.ok(&format!("{pack} --pepper 1,2")).prints("packed");
}

#[test]
fn packing_a_volume_onto_itself_compacts_it_and_spares_its_neighbours() {
    let s = Sandbox::new();
    s.ok("cp -r $F/volume/dead_space res; cp $F/volume/two_volumes/{7f59,5723,2daa,b199}*.vol res/; echo keep > res/notes");
    assert!(s.ok("arcfs info res --json").json()["dead_space"].as_u64().unwrap() > 0);
    s.ok("arcfs pack res res --format volume; arcfs diff res $F/volume/dead_space; arcfs verify res --volume dlc-01");
    let info = s.ok("arcfs info res --json").json();
    assert_eq!(
        (&info["dead_space"], &info["segments"], s.list("res").len()),
        (&json!(0), &json!(1), 7)
    );
}

#[test]
fn a_folder_that_becomes_a_volume_says_how_to_pack_its_files_again() {
    let s = Sandbox::new();
    s.write("res/a", "1");
    s.ok("arcfs pack res res/ --format volume").says("write loose:res");
    s.write("res/a", "2");
    s.ok("arcfs pack res res --format volume").prints("up to date").says("write loose:res");
    assert_eq!(s.ok("arcfs pack loose:res res --format volume").err, "");
    assert_eq!(s.ok("arcfs ls res; arcfs cat res a").out, "a\n2");
    assert_eq!(s.ok("rm res/a; arcfs pack res res --format volume").err, "");
    s.ok("arcfs pack res res --format volume --no-names").says("graphics.namesym: is left");
    s.refuses("arcfs pack res res --format volume --no-names --strict", "graphics.namesym");
}

#[test]
fn build_folders_of_both_versions_are_gathered() {
    for name in ["artifacts", "artifacts_v2"] {
        let s = Sandbox::new();
        s.ok(&format!("cp -r $F/volume/{name} build; sed -i '1s/^/\\xef\\xbb\\xbf.\\\\/; s/$/\\r/' build/assets.list"));
        let names = format!("--names $F/volume/{name}.names");
        s.ok(&format!("arcfs pack build res --format volume; arcfs extract res out {names}"));
        let found = s.tree("out").into_iter().map(|(path, content)| (path, sha256(&content)));
        assert!(found.eq(expected(&format!("volume/{name}"))), "{name}");
        // Three entries of version 2 carry their path.
        s.ok("arcfs info res").prints(if name == "artifacts" {
            "0 of 5 named"
        } else {
            "3 of 4 named"
        });

        s.refuses("echo >> build/assets.list; arcfs pack build res --format volume", "is blank");
        s.ok("sed -i '$d' build/assets.list; for f in build/*.nwba; do printf X | dd of=$f bs=1 seek=200 conv=notrunc; done");
        s.refuses("arcfs pack build res --format volume --force", ".nwba");
    }
}

#[test]
fn gathering_collapses_repeats_and_unites_shader_indexes() {
    let s = Sandbox::new();
    let index = |name, shaders: &[&str], source| {
        s.write(name, build::artifact("shader/index.bin", &build::shader_index(shaders, source)));
    };
    s.write("build/a.nwba", build::artifact("x", b"same"));
    s.write("build/sub/b.nwba", build::artifact("X", b"same"));
    index("build/c.nwba", &["one", "two"], 1);
    index("other/d.nwba", &["three", "two"], 1);
    s.ok("arcfs pack build res --format volume --overlay other").prints("2 files");
    let mut shaders = ["one", "two", "three"];
    shaders.sort_by_key(|name| build::hash_digits(name));
    assert_eq!(s.ok("arcfs cat res shader/index.bin").bytes, build::shader_index(&shaders, 1));

    index("other/d.nwba", &["two"], 2);
    s.refuses("arcfs pack build res --format volume --overlay other", "differ");
    s.write("build/sub/b.nwba", build::artifact("x", b"else"));
    s.refuses("arcfs pack build res --format volume", "a.nwba").says("b.nwba");
}

#[test]
fn artifacts_are_the_engines_bytes_and_identical_ones_are_reused() {
    let s = Sandbox::new();
    s.write_all("src", &files(&[("a", "1"), ("b", "2")]));
    s.ok("arcfs pack src build --format artifacts");
    let listed = || {
        s.text("build/assets.list")
            .unwrap()
            .lines()
            .map(|name| format!("build/{name}"))
            .collect::<Vec<_>>()
    };
    let before = listed();
    let inode = s.at(&listed()[0]).metadata().unwrap().ino();
    assert_eq!(
        [s.read(&before[0]), s.read(&before[1])],
        [build::artifact("a", b"1"), build::artifact("b", b"2")]
    );
    s.ok("echo 3 > src/b; arcfs pack src build --format artifacts");
    assert!(s.at(&listed()[0]).metadata().unwrap().ino() == inode && listed()[1] != before[1]);
}

/// These files were written by the first release, and must stay as they are.
#[test]
fn what_a_release_wrote_still_opens() {
    let s = Sandbox::new();
    s.ok("cp -r $F/frozen/v1/. .; arcfs pack artifacts gathered --format volume");
    for output in ["game.cecal", "game.pak", "volume", "static", "gathered"] {
        s.ok(&format!("arcfs verify {output}; arcfs diff source {output}"));
    }
    assert_eq!(s.ok("arcfs ls volume").out, s.ok("arcfs ls source").out);
    // A manifest is tied to its output's stamp, which no checkout keeps.
    for output in ["game.cecal", "game.pak"] {
        let name = format!("{output}.manifest.json");
        let now = s.at(output).metadata().unwrap();
        let mut manifest: serde_json::Value = serde_json::from_slice(&s.read(&name)).unwrap();
        let mtime = now.mtime() * 1_000_000_000 + now.mtime_nsec();
        let ctime = now.ctime() * 1_000_000_000 + now.ctime_nsec();
        manifest["output"] =
            json!({"size": now.len(), "mtime": mtime, "ctime": ctime, "inode": now.ino()});
        s.write(&name, manifest.to_string());
        s.ok(&format!("$NATIVE pack source {output} --all")).prints("up to date");
    }
}

#[test]
fn progress_shows_only_on_a_terminal() {
    needs!("script");
    let s = Sandbox::new();
    s.write_all("src", &game());
    assert!(s.ok("arcfs pack src a.pak").err.is_empty());
    s.ok("TERM=xterm script -qec 'arcfs pack src b.pak' /dev/null").prints("packing");
}
