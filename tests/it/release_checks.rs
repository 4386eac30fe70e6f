//! What changed between two builds, and what a pack leaves out.

use serde_json::json;

use crate::support::{Files, Sandbox, build, files, noise};

/// `a.cecal` and `b.cecal`, of which the second is 3,004 bytes larger.
fn builds() -> Sandbox {
    let side = |folder: &str, grown, own: (&str, &str)| {
        let moved = (0..80).map(|at| (format!("{folder}/icons/{at}.png"), noise(at % 40, 9)));
        let mut all: Files = moved.chain([("art/big.png".into(), noise(1, grown))]).collect();
        all.extend(files(&[("same.json", "{}"), own]));
        build::cecal(all)
    };
    let s = Sandbox::new();
    s.write("a.cecal", side("ui", 1000, ("old.csv", "x")));
    s.write("b.cecal", side("art/hud", 4000, ("new.csv", "12345")));
    s
}

#[test]
fn stat_puts_growth_first_and_a_moved_folder_on_one_line() {
    let s = builds();
    let out = s.sh("arcfs diff a.cecal b.cecal --stat").exits(1).out;
    let lines: Vec<_> =
        out.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect();
    let expected = [
        "1000 B 3.91 KiB +2.93 KiB changed art/big.png",
        "0 B 5 B +5 B added new.csv",
        "1 B 0 B -1 B removed old.csv",
        "720 B 720 B 0 B moved ui/icons/ -> art/hud/icons/ (80 files)",
        "",
    ];
    assert_eq!(lines[1..6], expected);
    assert!(lines.contains(&"1 B 5 B +4 B csv".into()), "{out}");

    let report = s.sh("arcfs diff a.cecal b.cecal --json").exits(1).json();
    assert_eq!((&report["growth"], report["added"].as_array().unwrap().len()), (&json!(3004), 81));
    let moved = json!({"path": "art/hud/icons/0.png", "change": "moved", "old_size": 9, "new_size": 9, "from": "ui/icons/0.png"});
    assert_eq!(report["files"][3], moved);
}

#[test]
fn files_that_two_folders_share_move_with_their_own_folder() {
    let s = Sandbox::new();
    for (folder, own) in [("a/en", "e"), ("a/de", "d"), ("b/english", "e"), ("b/german", "d")] {
        s.write_all(folder, &files(&[("1", "1"), ("sub/2", "2"), ("empty", ""), ("text/t", own)]));
    }
    let ran = s.sh("arcfs diff --stat a b").exits(1);
    ran.prints("en/ -> english/ (4 files)").prints("de/ -> german/ (4 files)");
}

#[test]
fn max_growth_is_a_gate() {
    let s = builds();
    for (limit, status) in
        [("3004", 0), ("3003", 1), ("3K", 0), ("2.5K", 1), ("175%", 0), ("174%", 1), ("x", 2)]
    {
        s.sh(&format!("arcfs diff a.cecal b.cecal --max-growth {limit}")).exits(status);
    }
    s.ok("arcfs diff b.cecal a.cecal --max-growth 0");
}

#[test]
fn patch_and_git_turn_a_into_b() {
    needs!("patch", "git");
    let names = ["a.lua", "d/b c.lua", "d/é\"\t.lua", "e/f/g.lua", "h"];
    for seed in 0..20 {
        let s = Sandbox::new();
        let mut random = fastrand::Rng::with_seed(seed);
        let mut tree = || -> Files {
            let mut text = || {
                let lines: [&[u8]; 6] = [b"a\n", b"b\r\n", b"\xe9\n", b"--- x\n", b"\n", b"c"];
                let length = random.choice([0, 2, 40]).unwrap();
                let line =
                    |at: usize| lines[if random.u8(..9) == 0 { random.usize(..6) } else { at % 6 }];
                let text = Vec::from_iter((0..length).map(line)).concat();
                (random.u8(..4) != 0).then_some(text)
            };
            names.iter().filter_map(|name| Some((name.to_string(), text()?))).collect()
        };
        let mut a = tree();
        let mut b = tree();
        a.extend(files(&[("Case", "1\n"), ("Both", "1\n")]));
        b.extend(files(&[("case", "1\n"), ("both", "2\n")]));
        s.write("a.pak", build::pak(&a));
        s.write("b.pak", build::pak(&b));
        s.sh("arcfs diff -u a.pak b.pak > changes").exits(1);
        for (folder, apply) in [("one", "patch -fp1 <"), ("two", "git apply")] {
            s.write_all(folder, &a);
            s.ok(&format!("cd {folder}; {apply} ../changes"));
            assert_eq!(s.tree(folder), b, "seed {seed}: {apply}");
        }
    }
}

#[test]
fn a_terminal_gets_colours_and_no_escapes_from_the_files() {
    needs!("script");
    let s = Sandbox::new();
    s.write_all("a", &files(&[("t", "old\n"), ("bin", "\0")]));
    s.write_all("b", &files(&[("t", "\x1b[2J\n"), ("bin", "\0\0")]));
    let ran = s.sh("NO_COLOR= script -qec 'arcfs diff -qu a b' /dev/null");
    ran.prints("\x1b[32m+\\x1b[2J\x1b[0m").prints("Binary files a/bin and b/bin differ");
}

#[test]
fn packable_takes_the_options_of_the_pack() {
    let s = Sandbox::new();
    s.write_all("src", &files(&[("a.png", ""), ("a.bin", "")]));
    s.ok("arcfs pack src a.cecal --include '*.bin'; touch src/notes.txt");
    s.ok("arcfs diff --packable --include '*.bin' src a.cecal");
    s.sh("arcfs diff --packable --all src a.cecal").exits(1).prints("notes.txt");
    s.sh("touch src/b.bin; arcfs diff --packable --include '*.bin' src a.cecal")
        .exits(1)
        .prints("b.bin");
}

#[test]
fn a_page_keeps_names_out_of_its_markup_and_spares_archives() {
    let s = builds();
    s.write("c.cecal", build::cecal([("</script><!--\"the data\"", "</script>")]));
    s.sh("arcfs diff a.cecal c.cecal --html page.html").exits(1);
    assert_eq!(s.text("page.html").unwrap().matches("</script>").count(), 2);
    s.refuses("arcfs info a.cecal --html b.cecal", "will not overwrite");
    s.refuses("echo 1 > a.json; arcfs info a.cecal --html a.json", "will not overwrite");
    s.ok("arcfs verify b.cecal; arcfs info a.cecal --html page.html");
}

#[test]
fn a_dry_run_names_each_rule_and_writes_nothing() {
    let s = Sandbox::new();
    s.write_all(
        "src",
        &files(&["a.png", "assets/Bin/trash.png", "b.bin", "wip/c.png"].map(|path| (path, "x"))),
    );
    let pack = "arcfs pack src out/a.cecal --dry-run --exclude wip";
    s.ok(pack)
        .prints("pack  a.png\nskip  assets/Bin/trash.png  (in a folder named bin)\n")
        .prints("skip  wip/c.png  (--exclude wip)")
        .prints("would pack 1 file");
    let report = s.ok(&format!("{pack} --json")).json();
    assert_eq!(
        (&report["packed_files"], &report["skipped_files"][1]["path"]),
        (&json!(["a.png"]), &json!("b.bin"))
    );
    s.ok("touch src/a.lua; arcfs pack -n src src/a.pak --prune; arcfs pack -n src out --format volume");
    assert_eq!((s.list(".").len(), s.tree("src").len()), (1, 5));
}

#[test]
fn a_dry_run_names_what_an_ignore_file_hides() {
    let s = Sandbox::new();
    s.write_all("src", &files(&["a.png", "wip/b.png", "ui/c.png"].map(|path| (path, "x"))));
    s.write("src/.arcfsignore", "wip/\r\nc.png\r\n");
    s.ok("(cd src && zip -qr ../src.zip .)");
    for source in ["src", "src.zip"] {
        s.ok(&format!("arcfs pack -n {source} a.cecal"))
            .prints("skip  ui/c.png  (.arcfsignore)\n")
            .prints("skip  wip/b.png  (.arcfsignore)\n")
            .prints("would pack 1 file");
    }
}

#[test]
fn verbose_says_why_it_packs_again() {
    let s = Sandbox::new();
    s.write("src/a.png", "1");
    for (change, why) in [
        ("true", "no output"),
        ("echo 2 > src/a.png", "a.png has changed"),
        ("touch src/b.png", "b.png is new"),
        ("rm src/b.png", "were removed"),
        ("rm a.cecal.manifest.json", "no manifest"),
    ] {
        s.ok(&format!("{change}; arcfs pack -v src a.cecal")).says(why);
    }
}

#[test]
fn removals_are_allowed_only_where_nothing_was_pruned() {
    let s = Sandbox::new();
    s.write_all("src", &files(&[("a.lua", "1"), ("b.lua", "2")]));
    let restore = "cp a.pak cached; mv cached a.pak; touch -d 2020-01-01 a.pak";
    s.ok(&format!("arcfs pack src a.pak; {restore}; rm src/b.lua"));
    s.refuses("arcfs pack src a.pak", "--allow-removals");
    s.ok("arcfs pack src a.pak --allow-removals").prints("packed 1 file");
    s.ok("arcfs pack src a.pak --allow-removals").prints("up to date");
    s.refuses("arcfs pack src a.pak --allow-removals --prune", "exclude each other");
    s.ok(&format!("arcfs pack src a.pak --prune; {restore}; touch src/c.lua"));
    s.refuses("arcfs pack src a.pak --allow-removals", "records a prune");
    assert_eq!(s.ok("arcfs ls a.pak").out, "a.lua\n");
}

#[test]
fn surprises_are_notes_that_strict_ignores() {
    let s = Sandbox::new();
    s.write("g/game.cecal", build::cecal([("a.png", "1")]));
    s.write("g/saves/slot1.json", "{}");
    s.write("out.cecal", "a letter");
    let ran = s.ok("arcfs pack --game g out.cecal --strict");
    ran.says("not an archive of ours").says("saves/slot1.json");
    assert_eq!(s.ok("arcfs pack g/game.cecal out.cecal").err, "");
}

#[test]
fn sha256sum_checks_a_loose_tree_against_the_hashes() {
    let s = Sandbox::new();
    let tree = files(&[("a b", "1"), ("d/new\nline", "2"), ("-", "3"), ("e\x1b", "")]);
    s.write("a.pak", build::pak(&tree));
    s.write_all("loose", &tree);
    let check = "arcfs ls --hash a.pak > sums; cd loose; sha256sum --strict -c ../sums";
    assert_eq!(s.ok(check).out.matches(": OK").count(), 4);
    s.sh(&format!("echo >> 'loose/a b'; {check}")).exits(1);
}

#[test]
fn info_names_the_largest_files() {
    let s = builds();
    assert_eq!(
        s.ok("arcfs info b.cecal --json").json()["largest"][0],
        json!({"path": "art/big.png", "size": 4000})
    );
    s.ok("arcfs info b.cecal").prints("largest files\n    3.91 KiB  art/big.png");
}

#[test]
fn tar_finds_no_attributes_and_does_not_warn() {
    needs!("fuse");
    assert_eq!(builds().ok("arcfs run a.cecal mnt -- tar --xattrs -cf out.tar mnt").err, "");
}
