//! Writing through a mount with `--write`.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use crate::support::{Sandbox, build, files, noise};
use crate::users::as_users;

const MOUNT: &str = "arcfs mount base.cecal mnt --write w";

fn unmounted() -> Sandbox {
    let s = Sandbox::new();
    s.write(
        "base.cecal",
        build::cecal([("Dir/a", "packed a"), ("Dir/b", "packed b"), ("c", "packed c")]),
    );
    s
}

fn mounted() -> Sandbox {
    let s = unmounted();
    s.ok(MOUNT);
    s
}

#[test]
fn a_mount_is_read_only_unless_asked() {
    needs!("fuse");
    let s = unmounted();
    s.ok("arcfs mount base.cecal mnt; fails touch mnt/new; fails rm mnt/c").says("Read-only");
    s.refuses("arcfs mount base.cecal other --write w -o ro", "exclude each other");
    s.refuses("arcfs mount base.cecal other --write base.cecal", "base.cecal");
}

#[test]
fn changes_land_in_the_folder_which_then_gives_the_same_tree() {
    needs!("fuse");
    let s = mounted();
    let archive = s.read("base.cecal");
    s.ok("cd mnt; echo -n + >> DIR/A; rm dir/B; mkdir -p new/deep; mv c new/deep/C; sed -i s/packed/moved/ new/deep/C");
    let expected = [("Dir/a", "packed a+"), ("new/deep/C", "moved c")];
    assert_eq!(s.tree("mnt"), files(&expected));
    assert_eq!(s.tree("w"), files(&[&expected[..], &[("Dir/.wh.b", ""), (".wh.c", "")]].concat()));
    s.ok("arcfs unmount mnt; arcfs mount base.cecal w mnt");
    assert_eq!((s.tree("mnt"), s.read("base.cecal")), (files(&expected), archive));
}

#[test]
fn a_write_layer_of_the_first_release_still_opens() {
    needs!("fuse");
    let s = Sandbox::new();
    s.ok("cp -r $F/frozen/write-v1 w; arcfs mount $F/frozen/v1/game.cecal mnt --write w");
    let expected =
        [("Game/Scripts/Main.lua", "edited\n"), ("Données/new.csv", "new\n"), ("save", "1\n")];
    assert_eq!(s.tree("mnt"), files(&expected));
}

#[test]
fn every_spelling_and_every_descriptor_is_the_same_file() {
    needs!("fuse");
    let s = mounted();
    let mut before = File::open(s.at("mnt/Dir/a")).unwrap();
    assert_eq!(s.read("mnt/dir/A"), b"packed a");
    assert!(!s.at("mnt/DIR/new").exists());
    s.write("mnt/DIR/a", "changed, and longer");
    s.write("mnt/dir/new", "new");
    let mut seen = String::new();
    before.read_to_string(&mut seen).unwrap();
    assert_eq!([seen, s.text("mnt/dir/A").unwrap()], ["changed, and longer"; 2]);
    assert_eq!(s.list("mnt/DIR"), ["a", "b", "new"]);
    s.ok("cd mnt; test dir/A -ef DIR/a; rm DIR/new; test ! -e dir/new; flock dir/a bash -c 'fails flock -n DIR/A true'");
}

#[test]
fn a_file_that_is_unlinked_or_replaced_while_open_goes_on_working() {
    needs!("fuse");
    let s = mounted();
    s.write("mnt/own", "packed x");
    for (path, removal) in
        [("c", "rm c"), ("own", "rm own"), ("Dir/a", "echo -n other > t; mv t Dir/a")]
    {
        let mut file = File::options().read(true).write(true).open(s.at("mnt").join(path)).unwrap();
        s.ok(&format!("cd mnt; {removal}"));
        file.write_all(b"PACKED")
            .and_then(|()| file.set_len(7))
            .and_then(|()| file.rewind())
            .unwrap();
        assert_eq!(std::io::read_to_string(file).unwrap(), "PACKED ");
    }
    assert_eq!(s.tree("mnt"), files(&[("Dir/a", "other"), ("Dir/b", "packed b")]));
}

#[test]
fn modes_times_and_free_space_are_the_disks() {
    needs!("fuse");
    let s = mounted();
    s.ok("chmod 750 mnt/c; touch -d @1000000000 mnt/c; chmod 700 mnt/Dir; (umask 077; : > mnt/private)");
    for top in ["mnt", "w"] {
        let script = format!("cd {top}; stat -c '%a %Y %s' c; stat -c %a Dir private");
        assert_eq!(s.ok(&script).out, "750 1000000000 8\n700\n600\n");
    }
    s.ok("test $(stat -fc %b mnt) = $(stat -fc %b w) -a $(stat -fc %a mnt) -gt 0");
}

#[test]
fn what_is_refused_leaves_nothing() {
    needs!("fuse");
    let s = mounted();
    s.ok("cd mnt; fails touch .wh.c; fails mkdir .WH.d; fails mv c .wh.x; fails rmdir Dir");
    assert_eq!(s.list("w"), [""; 0]);
}

#[test]
fn edits_made_beside_the_mount_show_and_links_are_followed() {
    needs!("fuse");
    let s = mounted();
    s.write("mnt/c", "through");
    s.write("w/c", "beside the mount");
    s.becomes("mnt/c", Some("beside the mount"));
    s.ok("rm w/c; mkdir cloud; ln -s ../cloud w/saves");
    s.becomes("mnt/c", Some("packed c"));
    s.ok("until test -d mnt/saves; do sleep 0.01; done; echo -n 1 > mnt/saves/slot");
    assert_eq!(s.tree("cloud"), files(&[("slot", "1")]));
}

#[test]
fn what_write_and_msync_have_returned_survives_the_server() {
    needs!("fuse");
    let s = mounted();
    let file = File::options().read(true).write(true).open(s.at("mnt/c")).unwrap();
    file.write_all_at(b"W", 0).unwrap();
    // SAFETY: nothing else changes the file's length.
    let mut map = unsafe { memmap2::MmapMut::map_mut(&file) }.unwrap();
    map[1] = b'M';
    map.flush().unwrap();
    s.ok(&format!("kill -9 {}", s.server()));
    assert_eq!(s.read("w/c"), b"WMcked c");
}

#[test]
fn a_copy_up_is_whole_or_absent_when_the_server_is_killed() {
    needs!("fuse");
    let s = Sandbox::new();
    let content = noise(1, 48 << 20);
    s.write("base.cecal", build::cecal([("big", &content)]));
    let mut cut_short = 0;
    for written in [1, 16 << 20, 40 << 20, 48 << 20] {
        s.ok(MOUNT);
        let server = s.server();
        s.ok(&format!(
            "chmod 600 mnt/big & until [ $(grep -oP 'wchar: \\K.*' /proc/{server}/io) -ge {written} ]; do :; done
             kill -9 {server}; wait; arcfs unmount mnt"
        ));
        let left = s.tree("w");
        assert!(left.iter().all(|(name, bytes)| name == "big" && *bytes == content));
        cut_short += usize::from(left.is_empty());
        fs::remove_dir_all(s.at("w")).unwrap();
    }
    assert_ne!(cut_short, 0, "no kill came in time");
}

#[test]
fn a_copy_up_holds_up_nothing_else() {
    needs!("fuse");
    let s = Sandbox::new();
    s.ok("mkdir -p base/other; echo 1 > base/other/a; truncate -s 8G base/big; arcfs mount base mnt --write w");
    let server = s.server();
    let script = format!(
        "chmod 600 mnt/big 2>/dev/null & until [ $(grep -oP 'wchar: \\K.*' /proc/{server}/io) -ge 100000 ]; do :; done
        (cd mnt/other; mkdir d; mv a d/b; ls d); test ! -e w/big; kill -9 {server}; wait; arcfs unmount mnt"
    );
    assert_eq!(s.ok(&script).out, "b\n");
}

#[test]
fn only_what_is_kept_is_copied_and_a_long_name_can_be_deleted() {
    needs!("fuse", "root");
    let s = Sandbox::new();
    let long = "x".repeat(253);
    s.write("base/big", noise(3, 3 << 20));
    s.write(&format!("base/{long}/{long}"), "1");
    s.write("script", format!(
        "mkdir w; mount -t tmpfs -o size=1m none w
        arcfs run base mnt --write w -- sh -ec 'cd mnt; truncate -s 10 big; rm -r {long}; mkdir {long}'
        arcfs ls base w; cmp -n 10 base/big w/big"
    ));
    assert_eq!(s.ok_in_namespace("sh -e script").out, "big\n");
}

#[test]
fn a_damaged_entry_is_not_copied_up() {
    needs!("fuse");
    let s = Sandbox::new();
    let mut archive = build::cecal([("a", "packed")]);
    archive[26] ^= 1;
    s.write("base.cecal", archive);
    s.ok(&format!("{MOUNT}; fails sh -c 'echo >> mnt/a'; test ! -e w/a; echo -n new > mnt/a"));
    assert_eq!(s.read("mnt/a"), b"new");
}

#[test]
fn a_full_disk_gives_enospc_and_loses_nothing() {
    needs!("fuse", "root", "fusermount3");
    let s = Sandbox::new();
    s.write("big", noise(2, 2 << 20));
    s.write("base.cecal", build::cecal([("big", s.read("big"))]));
    let script = format!(
        "mkdir w; mount -t tmpfs -o size=1m none w; alice {MOUNT}
        alice bash -euc 'cd mnt; echo -n kept > save; fails dd if=/dev/zero of=big bs=1 count=1 conv=notrunc
            fails mv big moved; cmp big ../big; fails cp big new; cmp -n $(stat -c %s new) big new; cat save'
        ls w"
    );
    let ran = as_users(&s, &script);
    assert_eq!((ran.err.matches("No space left").count(), &*ran.out), (3, "keptnew\nsave\n"));
}

#[test]
fn sqlite_and_git_work_for_root_and_for_an_ordinary_user() {
    needs!("fuse", "root", "fusermount3", "sqlite3", "git");
    let work = r#"export HOME=$PWD; cd mnt
        sqlite3 db 'pragma journal_mode=wal; create table t(n)'
        for writer in 1 2 3; do
            for n in $(seq 20); do echo "insert into t values($n);"; done | sqlite3 -cmd '.timeout 20000' db &
        done; wait
        sqlite3 db 'pragma integrity_check; select sum(n) from t'
        git() { command git -c user.name=n -c user.email=n@example.org "$@"; }
        git init -q; git add .; git commit -qm one; git mv Dir moved; echo >> c; git commit -qam two
        git gc -q; git checkout -q HEAD~; git fsck --strict; git status --short; cat Dir/a"#;
    for user in ["", "alice"] {
        let s = unmounted();
        s.write("work", work);
        let script = format!("{user} {MOUNT}; {user} bash -eu work; {user} arcfs unmount mnt");
        assert_eq!(as_users(&s, &script).out, "wal\nok\n630\npacked a");
    }
}

#[test]
#[ignore = "needs `cargo install fsx`, and takes minutes"]
fn fsx_finds_nothing_in_a_million_operations() {
    let config = "[weights]\nclose_open = 1\ninvalidate = 1\nfsync = 0.01\nposix_fallocate = 1\npunch_hole = 1";
    for user in ["", "alice"] {
        let s = Sandbox::lasting(Duration::from_secs(3600));
        s.write("base.cecal", build::cecal([("c", "packed")]));
        s.write("fsx.toml", config);
        s.ok("cp $(command -v fsx) .");
        // fsx never unmaps what it has read, so one long run slows to a crawl.
        let script = format!(
            "{user} {MOUNT}
            for seed in $(seq 500); do {user} ./fsx -f fsx.toml -N 2000 -S $seed mnt/C; {user} cmp mnt/c w/c; done"
        );
        assert_eq!(as_users(&s, &script).out.matches("A-OK").count(), 500);
    }
}
