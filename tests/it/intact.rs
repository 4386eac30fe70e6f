//! A reader gets its file's old bytes for as long as they are provably there, and never a mixture.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;

use crate::mounting::bytes_read;
use crate::support::{Sandbox, build, eventually, noise};

const SIZE: usize = 12 << 20;
const NAMES: [&str; 4] = ["cecal", "pak", "volume", "loose"];
const ALL: &str = "a.cecal a.pak a.vol mod/loose";

/// A file in each kind of layer, all with one old time. The loose one is too old and too large to
/// be hashed, so only events can vouch for it.
fn write_build(s: &Sandbox, folder: &str, seed: u64) {
    let content = noise(seed, SIZE);
    s.write(&format!("{folder}/a.cecal"), build::cecal([("cecal", &content)]));
    s.write(&format!("{folder}/a.pak"), build::pak([("pak", &content)]));
    let volume = build::volume([("volume", &content)], 1 << 30).into_values().next().unwrap();
    s.write(&format!("{folder}/a.vol"), volume);
    s.write(&format!("{folder}/mod/loose"), content);
    s.ok(&format!("cd {folder}; touch -d @1000 {ALL}"));
}

/// Mounts a build, and opens each file and reads its first byte.
fn opened(environment: &str) -> (Sandbox, [File; 4]) {
    let s = Sandbox::new();
    write_build(&s, ".", 1);
    s.ok(&format!(
        "echo volume > names; {environment} arcfs mount a.cecal a.pak a.vol mod mnt --names names"
    ));
    let files = NAMES.map(|name| File::open(s.at("mnt").join(name)).unwrap());
    for file in &files {
        file.read_exact_at(&mut [0], 0).unwrap();
    }
    (s, files)
}

/// It returns `None` for an error. Anything but the old bytes fails the test.
fn old_bytes_at(file: &File, megabyte: usize) -> Option<()> {
    let mut piece = [0; 100];
    let at = megabyte << 20;
    file.read_exact_at(&mut piece, at as u64).ok()?;
    assert!(piece == noise(1, SIZE)[at..][..100], "mixed bytes");
    Some(())
}

#[test]
fn touch_chmod_and_rename_harm_no_reader() {
    needs!("fuse");
    let (s, files) = opened("");
    let changes = [
        "touch $f",
        "chmod 600 $f",
        "touch -d @5 $f",
        "mv $f $f.x; mv $f.x $f",
        "ln $f link; rm link",
        "touch $f; cp $f new; mv new $f",
    ];
    for (megabyte, change) in (1..).zip(changes) {
        s.ok(&format!("for f in {ALL}; do {change}; done"));
        for (name, file) in NAMES.iter().zip(&files) {
            assert!(old_bytes_at(file, megabyte).is_some(), "{name} after {change}");
            let fresh = || File::open(s.at("mnt").join(name));
            eventually("the name is back", || fresh().is_ok());
            assert!(
                old_bytes_at(&fresh().unwrap(), megabyte + 5).is_some(),
                "{name} after {change}"
            );
        }
    }
}

#[test]
fn with_no_events_only_checksums_vouch_for_a_touched_file() {
    needs!("fuse");
    let (s, files) = opened("ARCFS_WITHOUT=inotify");
    s.ok(&format!("touch {ALL}"));
    assert_eq!(
        files.each_ref().map(|file| old_bytes_at(file, 3).is_some()),
        [true, true, false, false]
    );
}

#[test]
fn a_rewrite_with_the_same_size_and_time_reaches_every_older_version() {
    needs!("fuse");
    for environment in ["", "ARCFS_WITHOUT=inotify"] {
        let (s, files) = opened(environment);
        write_build(&s, "next", 2);
        s.ok(&format!("chmod 600 {ALL}"));
        eventually("the new versions show", || s.status()["reloads"] == 3);
        s.ok(&format!("for f in {ALL}; do cp -p next/$f $f; done"));
        assert_eq!(files.each_ref().map(|file| old_bytes_at(file, 3)), [None; 4]);
    }
}

#[test]
fn an_edit_through_mmap_is_not_taken_for_a_touch() {
    needs!("fuse");
    let (s, files) = opened("");
    s.ok("chmod 600 mod/loose");
    s.ok("until [ $(stat -c %a mnt/loose) = 600 ]; do sleep 0.01; done; sleep 0.02");
    let file = File::options().read(true).write(true).open(s.at("mod/loose")).unwrap();
    // SAFETY: nothing else changes the file while it is mapped.
    let mut mapped = unsafe { memmap2::MmapMut::map_mut(&file) }.unwrap();
    mapped[3 << 20] ^= 1;
    assert_eq!(old_bytes_at(&files[3], 3), None);
}

#[test]
fn the_library_gives_old_bytes_or_an_error() {
    let s = Sandbox::new();
    write_build(&s, ".", 1);
    write_build(&s, "next", 2);
    let layers = ["a.cecal", "a.pak", "a.vol", "mod"].map(|path| s.at(path));
    let assets = layers
        .iter()
        .fold(arcfs::Assets::builder(), |builder, path| builder.layer(path))
        .build()
        .unwrap();
    s.ok("chmod 600 a.cecal a.pak");
    let mut readers = NAMES.map(|name| assets.open(name).unwrap().unwrap());
    for reader in &mut readers {
        reader.read_exact(&mut [0]).unwrap();
    }
    s.ok(&format!("sleep 0.02; chmod 640 {ALL}; for f in {ALL}; do cp -p next/$f $f; done"));
    assert!(readers.iter_mut().all(|reader| reader.read(&mut [0; 9]).is_err()));
}

#[test]
fn an_append_harms_no_reader_and_a_longer_rewrite_fools_none() {
    needs!("fuse");
    let s = Sandbox::new();
    let content = noise(1, SIZE);
    s.write("mod/log", &content);
    s.write("mod/other", &content);
    s.ok("arcfs mount mod mnt");
    let [read, unread, other] =
        ["log", "log", "other"].map(|name| File::open(s.at("mnt").join(name)).unwrap());
    s.ok("echo line >> mod/log");
    assert!(old_bytes_at(&read, 0).and(old_bytes_at(&unread, 1)).is_some());
    s.ok("echo line >> mod/log");
    assert!(old_bytes_at(&read, 2).is_some());

    let log = File::options().write(true).open(s.at("mod/log")).unwrap();
    for &at in &[5 << 20, 2 * SIZE as u64] {
        log.write_all_at(b"new", at).unwrap();
    }
    s.write("mod/other", noise(2, SIZE + 1));
    assert_eq!([old_bytes_at(&read, 5), old_bytes_at(&other, 5)], [None; 2]);
}

#[test]
fn a_file_that_grows_without_a_pause_can_be_read() {
    needs!("fuse");
    for options in ["", "--cache strict"] {
        let s = Sandbox::new();
        s.write("mod/log", "line\n".repeat(60_000));
        s.ok(&format!("arcfs mount mod mnt {options}"));
        let mut log = File::options().append(true).open(s.at("mod/log")).unwrap();
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| {
                for _ in 0..50 {
                    assert!(s.read("mnt/log").chunks(5).all(|line| b"line\n".starts_with(line)));
                }
            });
            for _ in (0..1_000_000).take_while(|_| !reader.is_finished()) {
                log.write_all(b"line\n").unwrap();
            }
        });
    }
}

#[test]
fn a_fresh_open_just_after_a_save_or_a_deletion_never_fails() {
    needs!("fuse");
    let s = Sandbox::new();
    for at in 0..1500 {
        s.write(&format!("mod/{at}"), "old");
    }
    s.write("base", build::cecal((0..1500).map(|at| (at.to_string(), "packed"))));
    s.ok("ulimit -n 1024; arcfs mount base mod mnt; ls -l mnt >/dev/null");
    for at in (0..1500).step_by(5) {
        match at % 2 {
            0 => s.replace(&format!("mod/{at}"), "new"),
            _ => fs::remove_file(s.at(&format!("mod/{at}"))).unwrap(),
        }
        let text = fs::read_to_string(s.at(&format!("mnt/{at}"))).unwrap();
        assert!(["old", ["new", "packed"][at % 2]].contains(&&*text), "{text}");
    }
}

#[test]
fn idle_files_are_closed_and_those_in_use_are_not() {
    needs!("fuse");
    let s = Sandbox::new();
    s.write("mod/idle", "1");
    s.write("mod/used", "old");
    s.ok("arcfs mount mod mnt; cat mnt/idle");
    let mut used = File::open(s.at("mnt/used")).unwrap();
    let mut text = String::new();
    let open = format!("ls -l /proc/{}/fd", s.server());
    s.ok(&open).prints("mod/idle");
    s.ok(&format!("while {open} | grep -q mod/idle; do sleep 0.1; done"));
    s.replace("mod/used", "new");
    used.read_to_string(&mut text).unwrap();
    assert_eq!(text, "old");
}

#[test]
fn a_damaged_large_entry_is_never_copied_and_a_sound_one_is_read_once() {
    needs!("fuse");
    let content = noise(1, 40 << 20);
    let entries = [("bad", &content), ("seeked", &content), ("sound", &content)];
    for mut archive in [build::cecal(entries), build::pak(entries)] {
        let s = Sandbox::new();
        for megabyte in &[5, 45] {
            archive[megabyte << 20] ^= 1;
        }
        s.write("a", archive);
        s.ok("arcfs mount a mnt --log-file log");
        let server = s.server();
        assert!(s.read("mnt/sound") == content && bytes_read(server) < 44 << 20);
        s.ok("head -c1 mnt/bad; tail -c1 mnt/bad mnt/seeked");
        for _ in 0..2 {
            _ = s.sh("cp mnt/bad copy").exits(1).says("Input/output error");
        }
        eventually("the seeker's file is checked too", || s.status()["damaged_count"] == 2);
        assert!(s.text("log").unwrap().contains("seeked: damaged"));
    }
}
