//! Archives that are rebuilt under a mount.

use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use crate::support::{Files, Paused, Sandbox, build, eventually, noise, try_tree};

/// What the server logs when it has examined a changed archive, and has not taken it.
const HELD_BACK: &str = "not reloaded yet";

fn version(number: u64) -> Files {
    (0..20).map(|at| (format!("d/f{at}"), noise(number * 100 + at, 30_000))).collect()
}

fn shows(s: &Sandbox, files: &Files) {
    eventually("the new version shows", || try_tree(&s.at("mnt")).is_ok_and(|tree| tree == *files));
}

#[test]
fn a_file_opened_before_a_rename_keeps_its_old_bytes() {
    needs!("fuse");
    let s = Sandbox::new();
    s.write("a", build::cecal(version(1)));
    s.ok("arcfs mount a mnt");
    let mut held = File::open(s.at("mnt/d/f3")).unwrap();
    let mut content = Vec::new();
    s.replace("a", build::pak(version(2)));
    shows(&s, &version(2));
    held.read_to_end(&mut content).unwrap();
    assert!(content == version(1)["d/f3"]);
    // Another test's fork can hold the new file open past the rename, and its close is then a write.
    assert!(matches!(s.status()["reloads"].as_u64(), Some(1 | 2)));
}

#[test]
fn a_slow_rewrite_in_place_gives_old_bytes_or_an_error_and_then_the_new_tree() {
    needs!("fuse");
    let old = version(1);
    let new = version(2);
    let volume = |files| build::volume(files, 1 << 20).into_values().next().unwrap();
    for (before, after) in [
        (build::cecal(&old), build::cecal(&new)),
        (build::pak(&old), build::pak(&new)),
        (volume(&old), volume(&new)),
    ] {
        let s = Sandbox::new();
        s.write("a", before);
        s.write("names", old.keys().cloned().collect::<Vec<_>>().join("\n"));
        s.ok("arcfs mount a mnt --verify never --names names");
        let file = File::options().write(true).open(s.at("a")).unwrap();
        for (at, piece) in after.chunks(150_000).enumerate() {
            file.write_all_at(piece, at as u64 * 150_000).unwrap();
            // One pause outlasts the wait for a writer who never closes the file.
            std::thread::sleep(Duration::from_millis(if at == 1 { 1000 } else { 30 }));
            for (path, content) in old.iter().filter(|_| at < 3) {
                assert!(
                    fs::read(s.at("mnt").join(path)).ok().is_none_or(|read| read == *content),
                    "{path}"
                );
            }
        }
        drop(file);
        shows(&s, &new);
    }
}

#[test]
fn an_archive_is_reloaded_even_if_its_writer_never_closes_it() {
    needs!("fuse");
    let s = Sandbox::new();
    s.write("a", build::cecal(version(1)));
    s.ok("arcfs mount a mnt");
    let file = File::create(s.at("a")).unwrap();
    file.write_all_at(&build::cecal(version(2)), 0).unwrap();
    shows(&s, &version(2));
}

#[test]
fn a_rewrite_that_keeps_size_and_time_is_noticed() {
    needs!("fuse");
    let s = Sandbox::new();
    s.write("a", build::cecal(version(1)));
    s.write("b", build::cecal(version(2)));
    s.ok("touch -r a b; arcfs mount a mnt --verify never");
    let held = File::open(s.at("mnt/d/f3")).unwrap();
    s.ok("cp -p b a");
    shows(&s, &version(2));
    assert!(held.read_at(&mut [0; 9], 0).is_err());
}

#[test]
fn a_truncated_archive_gives_errors_and_never_zeros() {
    needs!("fuse");
    let s = Sandbox::new();
    s.write("a", build::cecal(version(1)));
    s.ok("arcfs mount a mnt --verify never; truncate -s 10000 a");
    for path in version(1).keys() {
        assert_eq!(fs::read(s.at("mnt").join(path)).unwrap_err().raw_os_error(), Some(5));
    }
    eventually("status tells", || {
        s.status()["layers"][0]["trouble"]
            .as_str()
            .is_some_and(|trouble| trouble.contains("cut off"))
    });
}

#[test]
fn a_broken_or_deleted_archive_leaves_the_old_one_served() {
    needs!("fuse");
    let s = Sandbox::new();
    s.write("out/a", build::cecal(version(1)));
    s.ok("arcfs mount out/a mnt");
    let trouble = |words: &str| {
        s.status()["layers"][0]["trouble"].as_str().is_some_and(|trouble| trouble.contains(words))
    };
    s.replace("out/a", "junk");
    eventually("junk is reported", || trouble("not an archive"));
    s.ok("rm -r out");
    eventually("the loss is reported", || trouble("No such file"));
    assert!(s.tree("mnt") == version(1));
    s.write("out/a", build::cecal(version(2)));
    shows(&s, &version(2));
    assert!(s.status()["layers"][0]["trouble"].is_null());
}

#[test]
fn a_volume_is_reloaded_only_once_its_segments_form_a_whole() {
    needs!("fuse");
    let s = Sandbox::new();
    s.write_all("res", &build::volume(version(1), 250_000));
    s.write("names", version(1).into_keys().collect::<Vec<_>>().join("\n"));
    s.ok("arcfs mount res mnt --names names -v --log-file log");
    // The layout is the same, so that each half-way state passes the loader's checks.
    let new = build::volume(version(2), 250_000);
    for number in 0..3 {
        let name = build::segment_name("graphics", number);
        let refusals = s.times_logged(HELD_BACK);
        s.replace(&format!("res/{name}"), &new[&name]);
        if number < 2 {
            eventually("the mixture is judged", || s.times_logged(HELD_BACK) > refusals);
            assert_eq!(s.status()["reloads"], 0);
            assert!(s.tree("mnt") == version(1));
        }
    }
    shows(&s, &version(2));
}

#[test]
fn nor_is_a_half_copied_volume_served_that_lies_over_one_which_was_never_loaded() {
    needs!("fuse");
    for in_place in [false, true] {
        let s = Sandbox::new();
        s.write_all("res", &build::volume(version(1), 250_000));
        s.write("names", version(1).into_keys().collect::<Vec<_>>().join("\n"));
        s.ok("arcfs mount res mnt --names names -v --log-file log");
        let copy = |number, segments: Range<usize>| {
            let new = build::volume(version(number), 250_000);
            for name in segments.map(|number| build::segment_name("graphics", number)) {
                let path = format!("res/{name}");
                let bytes = &new[&name];
                if in_place { s.write(&path, bytes) } else { s.replace(&path, bytes) }
            }
        };
        let paused = Paused::new(&s, "mnt");
        copy(2, 0..3);
        copy(3, 0..2);
        drop(paused);
        eventually("the mixture is judged", || s.times_logged(HELD_BACK) > 0);
        assert_eq!(s.status()["reloads"], 0);
        copy(3, 2..3);
        shows(&s, &version(3));

        // A copy that was broken off does not hold up the next.
        copy(4, 0..2);
        copy(5, 0..3);
        shows(&s, &version(5));
    }
}

#[test]
fn a_mount_follows_pack_in_every_format_and_lets_go_of_old_versions() {
    needs!("fuse");
    for (output, options) in
        [("a.cecal", "--all"), ("a.pak", "--all"), ("res", "--format volume --segment-size 200K")]
    {
        let s = Sandbox::new();
        let pack = |number| {
            s.write_all("src", &version(number));
            s.write(&format!("src/new{number}"), "");
            s.ok(&format!("arcfs pack src {output} {options}"));
        };
        pack(0);
        s.ok(&format!("arcfs mount {output} mnt"));
        for number in 1..5 {
            pack(number);
            shows(&s, &s.tree("src"));
        }
        let open = format!("ls -l /proc/{}/fd", s.server());
        eventually("the old versions are closed", || !s.sh(&open).out.contains("(deleted)"));
    }
}

#[test]
fn a_link_to_an_archive_can_be_repointed() {
    needs!("fuse");
    let s = Sandbox::new();
    for number in 1..3 {
        s.write(&format!("build{number}/a"), build::cecal(version(number)));
    }
    s.ok("ln -s build1 latest; arcfs mount latest/a mnt; ln -sfn build2 latest");
    shows(&s, &version(2));
}
