//! Where layers go, what they hide, and what is said when one misses.

use serde_json::json;

use crate::support::{Sandbox, build, files};

pub fn game() -> Sandbox {
    let s = Sandbox::new();
    let entries =
        ["assets/ui/a.png", "assets/ui/b.png", "assets/audio/café.ogg"].map(|path| (path, "game"));
    s.write("g/game.cecal", build::cecal(entries));
    s.write("g/Content.pak", build::pak(entries));
    s
}

/// Each file holds the archive's name, or the text after `=`.
pub fn download(s: &Sandbox, name: &str, paths: &[&str]) {
    let entries: Vec<_> =
        paths.iter().map(|path| path.split_once('=').unwrap_or((path, name))).collect();
    s.write_all("unpacked", &files(&entries));
    let pack = if name.ends_with(".7z") { "7z a" } else { "zip -qr" };
    s.ok(&format!("cd unpacked; LC_ALL=C.UTF-8 {pack} ../new.{0} .; cd ..; rm -r unpacked; mv new.{0} '{name}'", name.rsplit('.').next().unwrap()));
}

#[test]
fn downloads_land_where_they_belong() {
    needs!("fuse", "zip", "7z");
    let s = game();
    download(
        &s,
        "Red.zip",
        &[
            "Red-1.2/Assets/UI/A.png",
            "__MACOSX/Red-1.2/._x",
            "Red-1.2/.DS_Store",
            "Red-1.2/Assets/UI/._A.png",
        ],
    );
    download(
        &s,
        "Blue.7z",
        &["Dark/ui/b.png=dark", "Light/ui/b.png", "Light/ui/a.png", "readme.txt"],
    );
    s.refuses(
        "arcfs ls g/game.cecal Blue.7z",
        "  'Blue.7z/Dark -> assets'\n  'Blue.7z/Light -> assets'",
    );
    s.refuses("arcfs ls g/game.cecal Blue.7z/Grey", "no folder Grey, but has Dark, Light");
    for base in ["g/game.cecal", "g/Content.pak"] {
        s.ok(&format!("arcfs mount --strict {base} Red.zip Blue.7z/Dark mnt"))
            .says("Red.zip: the files in its folder Red-1.2 go into the game's top folder")
            .says("Blue.7z/Dark: its files go into assets/");
        let expected = [
            ("assets/ui/a.png", "Red.zip"),
            ("assets/ui/b.png", "dark"),
            ("assets/audio/café.ogg", "game"),
        ];
        assert_eq!(s.tree("mnt"), files(&expected));
        s.ok("arcfs which mnt/assets/ui/b.png; arcfs unmount mnt").prints("Blue.7z/Dark\n");
    }
    s.ok("arcfs ls Red.zip").prints("__MACOSX");
}

#[test]
fn an_arrow_says_where_unless_the_path_exists() {
    needs!("fuse");
    let s = game();
    s.write_all("m", &files(&[("a.png", "placed")]));
    s.write_all("x -> y", &files(&[("literal", "")]));
    s.ok(r"arcfs mount g/game.cecal 'm -> extra\deep' 'x -> y' 'g/Content.pak/assets/ui -> old' mnt; test -e mnt/literal");
    assert_eq!(
        [s.list("mnt/extra/deep"), s.list("mnt/old")],
        [&["a.png"][..], &["a.png", "b.png"]]
    );
    s.replace("m/a.png", "edited");
    s.becomes("mnt/extra/deep/a.png", Some("edited"));
    s.refuses("arcfs ls 'm -> ../out'", "cannot be a folder");
}

#[test]
fn a_mod_of_play_is_placed_once_even_from_inside_the_game() {
    needs!("fuse");
    let s = game();
    s.write_all(
        "g/mods",
        &files(&[
            ("on/Wrap/ui/a.png", "on"),
            ("on/Wrap/.git/HEAD", ""),
            ("off/Wrap/ui/a.png", "off"),
        ]),
    );
    s.write("m/W/ui/b.png", "m");
    s.ok("arcfs play g g/mods/on m; test ! -e g/assets/.git");
    assert_eq!(s.text("g/assets/ui/a.png").unwrap(), "on");
    s.write("m/assets/ui/b.png", "would stand");
    s.write("m/W/ui/new.png", "new");
    s.becomes("g/assets/ui/new.png", Some("new"));
    assert_eq!(s.text("g/assets/ui/b.png").unwrap(), "m");
}

#[test]
fn a_mod_finds_a_volumes_entries_by_their_hashes() {
    needs!("zip");
    let s = Sandbox::new();
    s.write_all("res", &build::volume([("project/props/flag", "game")], 4096));
    download(&s, "m.zip", &["Flags/props/flag"]);
    assert_eq!(s.ok("arcfs cat res project/props/flag --overlay m.zip").out, "m.zip");
}

#[test]
fn with_a_mod_case_matters_only_if_the_rest_needs_it() {
    needs!("zip");
    let s = Sandbox::new();
    s.write("base/d/a", "base");
    download(&s, "m.zip", &["D/A"]);
    assert_eq!(s.ok("arcfs ls base m.zip").out, "d/a\n");
    s.write("base/d/A", "twin");
    assert_eq!(s.ok("arcfs ls base m.zip").out, "D/A\nd/A\nd/a\n");
}

#[test]
fn a_plain_layer_stays_put_and_what_it_missed_is_noted() {
    needs!("fuse");
    for (path, note) in [
        ("Cool-1.2/assets/ui/a.png", "m/Cool-1.2 -> .'?"),
        ("ui/a.png", "m -> assets'?"),
        ("assets/a.png", "m/assets -> assets/ui'?"),
        ("asset/ui/a.png", "m/asset -> assets'"),
        ("Assets/ui/a.png", "letter case"),
        ("assets/ui/A.PNG", "letter case"),
        ("assets/ui/a.png.png", "an extension too many"),
        ("assets/ui/a.jpg", "another extension"),
        ("assets/ui/a (1).png", "like a copy"),
        ("assets/ui/a.png ", "stray space"),
        ("assets/audio/cafe\u{301}.ogg", "Unicode forms"),
        (r"assets\ui\a.png", "where a folder was meant"),
        ("Red.zip", "not opened"),
        ("other/new.png", "only adds"),
    ] {
        let s = game();
        s.write(&format!("m/{path}"), "mod");
        s.ok("arcfs conflicts --strict g/Content.pak m").says(note);
        s.ok("arcfs pack --strict g/Content.pak out --format static --overlay m").says(note);
        s.ok("arcfs mount --strict g/Content.pak m mnt").says(note);
        assert_eq!(s.read(&format!("mnt/{path}")), b"mod");
    }
    let s = game();
    s.write_all(
        "m",
        &files(&[
            ("assets/ui/a.json", ""),
            ("assets/ui/b.png", ""),
            ("assets/ui/b.jpg", ""),
            ("assets/new/c.png", ""),
        ]),
    );
    assert_eq!(s.ok("arcfs conflicts g/Content.pak m").err, "");
}

#[test]
fn an_ignore_file_hides_in_folders_and_zips_and_is_followed() {
    needs!("fuse", "zip");
    let s = game();
    s.write_all(
        "m",
        &files(
            &["assets/ui/a.png", "assets/ui/a.xcf", "assets/keep.xcf", "work/x"]
                .map(|path| (path, "mod")),
        ),
    );
    s.write("m/.arcfsignore", "\u{feff}# notes\r\n\r\n*.XCF\r\n!keep.xcf\r\n/work/\r\n");
    let listed = "assets/audio/café.ogg\nassets/keep.xcf\nassets/ui/a.png\nassets/ui/b.png\n";
    s.ok("zip -qr m.zip m");
    for layer in ["m", "m.zip"] {
        assert_eq!(s.ok(&format!("arcfs ls g/game.cecal {layer}")).out, listed);
    }
    s.ok("arcfs mount g/game.cecal mnt --write m; fails touch mnt/new.xcf");
    s.replace("m/.arcfsignore", "a.png");
    s.becomes("mnt/assets/ui/a.png", Some("game"));
    s.becomes("mnt/work/x", Some("mod"));
}

#[test]
fn the_upper_folder_of_fuse_overlayfs_gives_the_tree_that_it_gave() {
    needs!("fuse", "root", "fuse-overlayfs");
    let s = Sandbox::new();
    s.write_all("low", &files(&["gone", "kept", "d/old", "e/old"].map(|path| (path, "low"))));
    s.ok("mkdir up work o; fuse-overlayfs -o lowerdir=low,upperdir=up,workdir=work o
          rm -r o/gone o/d; mkdir o/d; echo -n new > o/d/new; umount o; mkdir up/e; setfattr -n user.overlay.opaque -v y up/e");
    s.ok("arcfs mount --strict low mnt --write up");
    assert_eq!(s.tree("mnt"), files(&[("kept", "low"), ("d/new", "new")]));
    s.write("mnt/gone", "back");
    s.ok("test $(cat up/gone) = back; rm mnt/gone; test ! -e mnt/gone");
}

#[test]
fn conflicts_lists_clashes_first_and_can_gate() {
    needs!("zip");
    let s = game();
    download(&s, "a.zip", &["ui/a.png", "ui/b.png=same", "README.txt"]);
    download(&s, "b.zip", &["B/assets/ui/a.png", "B/assets/new.png"]);
    download(&s, "c.zip", &["ui/a.png"]);
    download(&s, "d.zip", &["ui/b.png=same", "ui/d.png", "README.txt"]);
    download(&s, "e.zip", &["ui/b.png=game"]);
    let ran = s.sh("arcfs conflicts --check g/game.cecal a.zip b.zip c.zip").exits(1);
    assert!(
        ran.out.starts_with("clash: assets/ui/a.png: c.zip wins over b.zip, a.zip\ng/game"),
        "{}",
        ran.out
    );
    s.ok("arcfs conflicts g/game.cecal a.zip b.zip; arcfs conflicts --check g/game.cecal a.zip d.zip");
    let report = s.sh("arcfs conflicts --check --json g/game.cecal e.zip").exits(1).json();
    assert_eq!((&report["idle"], &report["clashes"]), (&json!(["e.zip"]), &json!([])));
}

#[test]
fn a_file_that_one_mod_deletes_and_a_later_one_has_is_a_clash() {
    needs!("zip");
    let s = game();
    download(&s, "a.zip", &["assets/ui/.wh.a.png="]);
    download(&s, "b.zip", &["assets/ui/a.png"]);
    for (first, last) in [("a.zip", "b.zip"), ("b.zip", "a.zip")] {
        s.sh(&format!("arcfs conflicts --check g/game.cecal {first} {last}"))
            .exits(1)
            .prints(&format!("clash: assets/ui/a.png: {last} wins over {first}\n"));
    }
}

#[test]
fn which_explains_a_whiteout() {
    needs!("fuse", "zip");
    let s = game();
    download(&s, "m.zip", &["assets/.wh.ui="]);
    s.ok("arcfs mount g/game.cecal m.zip mnt");
    assert_eq!(s.list("mnt/assets"), ["audio"]);
    s.sh("arcfs which mnt/assets/UI/a.png")
        .exits(1)
        .prints("hidden by a whiteout in")
        .prints("m.zip\n  hides");
}

#[test]
fn commands_take_more_layers_or_say_how_to_give_them() {
    needs!("fuse", "script");
    let s = game();
    s.write("mods/a/assets/new.png", "new");
    s.write("mods/b/assets/ui/a.png", "b");
    s.sh("arcfs diff g/game.cecal g/game.cecal --mods mods")
        .exits(1)
        .prints("added    assets/new.png\nchanged  assets/ui/a.png");
    assert_eq!(s.ok("arcfs info --json g/game.cecal --overlay mods/a").json()["entries"], 4);
    s.ok("arcfs info --game g").prints("cecal");
    s.refuses(
        "arcfs extract g/game.cecal g/Content.pak out",
        "arcfs extract g/game.cecal FOLDER --overlay g/Content.pak",
    );
    s.ok("mkdir mnt; script -qec 'arcfs mount g/game.cecal mnt --overlay mods/*' /dev/null")
        .prints("mods/b: the mount point has files")
        .prints("at mods/b");
}

#[test]
fn placing_leaves_nothing_out() {
    let s = game();
    s.write_all("mods/m", &files(&[("W/ui/a.png", "new"), ("music/new.ogg", "")]));
    s.refuses("arcfs ls g/game.cecal --mods mods", "'mods/m/W -> assets'").says("mods/m/music");
    s.write("plain/assets/ui/.wh.a.png", "\n");
    s.ok("arcfs conflicts g/game.cecal plain").says("hides nothing, since it is not empty");
}

#[test]
fn play_and_its_dry_run_count_alike() {
    needs!("fuse");
    let s = Sandbox::new();
    s.ok("mkdir -p g/ui; echo 1 > g/ui/a.png; echo 2 > g/ui/b.png; cp -r g m");
    s.ok("arcfs play g m --dry-run").prints("has 2 files that are already there, unchanged");
    s.ok("arcfs play g m -- true").says("replaces 0, adds 0, 2 already there, unchanged");
    s.ok("echo 3 > m/ui/b.png; arcfs play g m --dry-run").prints("replaces ui/b.png");
    s.ok("arcfs play g m -- true").says("replaces 1, adds 0, 1 already there, unchanged");
}
