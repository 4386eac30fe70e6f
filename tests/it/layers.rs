//! Which layer wins, as `ls`, `cat` and a mount all show it.

use serde_json::json;

use crate::support::{Files, Sandbox, build, files};

/// The tree of a mount, which `ls` and `extract` must agree with.
#[track_caller]
fn merged(s: &Sandbox, arguments: &str) -> Files {
    s.ok(&format!("arcfs mount {arguments} mnt"));
    let tree = s.tree("mnt");
    assert!(s.ok(&format!("arcfs unmount mnt; arcfs ls {arguments}")).out.lines().eq(tree.keys()));
    tree
}

fn sandbox(packed: &[(&str, &str)], loose: &[(&str, &str)]) -> Sandbox {
    let s = Sandbox::new();
    s.write("base", build::cecal(packed.iter().copied()));
    s.write_all("mod", &files(loose));
    s
}

#[test]
fn folders_merge_across_layers_and_spellings() {
    needs!("fuse");
    let loose = [
        ("textures/b", "2"),
        ("textures/A", "3"),
        ("meshes/m", "4"),
        ("Meshes/n", "5"),
        ("x", "6"),
        ("X", "7"),
    ];
    let s = sandbox(&[("Textures/a", "1")], &loose);
    let expected = [
        ("Meshes/m", "4"),
        ("Meshes/n", "5"),
        ("Textures/a", "3"),
        ("Textures/b", "2"),
        ("X", "7"),
    ];
    assert_eq!(merged(&s, "base mod"), files(&expected));
    assert_eq!(merged(&s, "base mod --case sensitive").len(), 7);
    assert_eq!(merged(&s, "base --fallback mod")["textures/A"], b"1");
}

#[test]
fn overlays_go_on_top_and_each_fallback_at_the_bottom() {
    let s = Sandbox::new();
    for layer in ["a", "b", "c", "d", "e"] {
        s.write(&format!("{layer}/f"), layer);
    }
    let report =
        s.ok("arcfs conflicts --json --overlay d c --fallback b --overlay e --fallback a").json();
    let order: Vec<_> =
        report["layers"].as_array().unwrap().iter().map(|layer| layer["path"].clone()).collect();
    assert_eq!(order, ["a", "b", "c", "d", "e"]);
    assert_eq!(s.ok("arcfs cat c f --overlay d --fallback b").out, "d");
}

#[test]
fn a_file_and_a_folder_go_to_the_higher_layer_unless_there_is_a_volume() {
    needs!("fuse");
    let s = sandbox(&[("p/in", "1"), ("q", "2")], &[("p", "3"), ("q/in", "4")]);
    s.write("top/p/new", "5");
    assert_eq!(merged(&s, "base mod"), files(&[("p", "3"), ("q/in", "4")]));
    assert_eq!(merged(&s, "base mod top"), files(&[("p/new", "5"), ("q/in", "4")]));
    s.write_all("res", &build::volume([("q", "6")], 4096));
    let both = files(&[("p/@self", "3"), ("p/in", "1"), ("q/@self", "6"), ("q/in", "4")]);
    assert_eq!(merged(&s, "base res mod"), both);
    assert_eq!(s.ok("arcfs cat base q --overlay res --overlay mod").out, "6");
}

#[test]
fn a_whiteout_hides_what_is_below_it() {
    needs!("fuse");
    let loose =
        [(".wh.A", ""), (".wh.d", ""), ("d/own", "4"), (".wh.b", "not empty"), (".wh.top", "")];
    let s = sandbox(&[("a", "1"), ("b", "2"), ("d/x", "3")], &loose);
    s.write("above/top", "5");
    assert_eq!(
        merged(&s, "base mod above"),
        files(&[(".wh.b", "not empty"), ("b", "2"), ("d/own", "4"), ("top", "5")])
    );
    s.sh("arcfs cat base a --overlay mod").exits(1).says("no such file");
}

#[test]
fn subdir_and_exclude_shape_the_tree() {
    needs!("fuse");
    let s = sandbox(
        &[("Assets/a.png", "1"), ("Assets/d/b.psd", "2"), ("top", "3")],
        &[("assets/.git/c", "4"), ("assets/e", "5")],
    );
    assert_eq!(
        merged(&s, "base mod --subdir 'ASSETS\\' --exclude '*.PSD' --exclude .git"),
        files(&[("a.png", "1"), ("e", "5")])
    );
    s.sh("arcfs cat base top --exclude top").exits(1);
    s.refuses("arcfs ls base --subdir top", "no such folder");
}

#[test]
fn links_are_followed_and_bad_ones_skipped() {
    needs!("fuse");
    let s = sandbox(&[("a", "1")], &[("own", "2")]);
    s.write("store/d/f", "3");
    s.ok("cd mod; ln -s ../store/d folder; ln -s $PWD/own file; ln -s gone dangling; ln -s self self; ln -s .. up
          ln -s ../../mod ../store/d/back; mkfifo pipe; ln -s /dev/zero device");
    assert_eq!(
        merged(&s, "base mod"),
        files(&[("a", "1"), ("file", "2"), ("folder/f", "3"), ("own", "2")])
    );
    let ran = s.ok("ln -s ../mnt mod/inward; arcfs mount base mod mnt; test ! -e mnt/inward");
    ran.says("dangling").says("loop").says("pipe").says("into the mount");
    s.refuses("arcfs ls --strict mod", "--strict");
}

#[test]
fn the_mount_point_may_be_a_layer_or_lie_inside_one() {
    needs!("fuse");
    let s = sandbox(&[("a", "1")], &[("own", "2")]);
    s.ok("arcfs mount base ./mnt --overlay .");
    assert_eq!(s.tree("mnt"), files(&[("a", "1"), ("mod/own", "2")]));
    s.ok("test ! -e mnt/mnt; arcfs unmount mnt");

    // The archive and the loose files both lie beneath the mount, and stay live there.
    s.ok("mv base mod/; ln -s own mod/link");
    let beneath = std::fs::File::open(s.at("mod")).unwrap();
    let beneath =
        format!("/proc/{}/fd/{}", std::process::id(), std::os::fd::AsRawFd::as_raw_fd(&beneath));
    s.ok("arcfs mount mod/base mod mod");
    assert_eq!(s.tree("mod"), files(&[("a", "1"), ("link", "2"), ("own", "2")]));
    std::fs::write(format!("{beneath}/own"), "3").unwrap();
    std::fs::write(format!("{beneath}/base"), build::cecal([("a", "4")])).unwrap();
    s.becomes("mod/link", Some("3"));
    s.becomes("mod/a", Some("4"));
    s.ok("arcfs unmount mod; test -f mod/base -a -f mod/own");
}

#[test]
fn listings_are_sorted_and_loose_files_keep_their_mode_and_time() {
    needs!("fuse");
    let s = sandbox(&[("b", ""), ("_", ""), ("C", "")], &[("a", ""), ("Z", "")]);
    s.ok("chmod 751 mod/a; touch -d 2001-02-03 mod/a; arcfs mount base mod mnt");
    assert_eq!(s.list("mnt"), ["C", "Z", "_", "a", "b"]);
    assert_eq!(s.ok("stat -c '%a %.10y' mnt/a").out, "751 2001-02-03\n");
}

#[test]
fn which_and_the_attribute_name_the_layers() {
    needs!("fuse", "getfattr");
    let s = sandbox(&[("d/a", "1"), ("d/b", "2")], &[("D/A", "3")]);
    s.ok("arcfs mount base ./mod/ mnt");
    let [base, top] = ["base", "mod"].map(|layer| s.at(layer).display().to_string());
    assert_eq!(
        s.ok("arcfs which mnt/d/a mnt/D/b").out,
        format!("mnt/d/a: {top}\n  hides {base}\nmnt/D/b: {base}\n")
    );
    let answer = json!({"path": "a", "is_folder": false, "layer": top, "hides": [base]});
    assert_eq!(s.ok("cd mnt/d; arcfs which --json a").json(), json!({"paths": [answer]}));
    s.sh("arcfs which mnt/nope mnt/d").exits(1).prints("also in");
    s.refuses("arcfs which base", "not in an arcfs mount");

    assert_eq!(s.ok("getfattr --only-values -n user.arcfs.layer mnt/d/a").out, top);
    assert!(s.ok("cp -a mnt copy; getfattr -Rd copy").out.is_empty());
    s.ok("arcfs status").prints(&format!("layer 2: {top} (loose)"));
    assert_eq!(
        s.status()["layers"][0],
        json!({"path": base, "format": "cecal", "reloads": 0, "trouble": null})
    );
}

#[test]
fn status_and_which_hold_hundreds_of_layers() {
    needs!("fuse");
    let s = Sandbox::new();
    for at in 0..300 {
        s.write(&format!("layers/{at:0250}/f"), at.to_string());
    }
    s.ok("arcfs mount layers/* mnt");
    assert_eq!(s.text("mnt/f").unwrap(), "299");
    assert_eq!(s.status()["layers"].as_array().unwrap().len(), 300);
    assert_eq!(s.ok("arcfs which mnt/f").out.lines().count(), 300);
}
