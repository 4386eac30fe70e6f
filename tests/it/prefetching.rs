//! What the server reads before it is asked: never much, and never anything wrong.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use crate::mounting::bytes_read;
use crate::support::{Files, Sandbox, build, eventually, noise, try_tree};

/// A job is queued before the read that causes it is answered. So once every thread sleeps, all
/// the work that earlier reads have caused is done.
fn wait_until_idle(server: u64) {
    let sleeps = |task: io::Result<fs::DirEntry>| {
        let status = task.and_then(|task| fs::read_to_string(task.path().join("status")));
        status.is_ok_and(|status| status.contains("State:\tS"))
    };
    eventually("every thread sleeps", || {
        let before = bytes_read(server);
        (0..2).all(|_| fs::read_dir(format!("/proc/{server}/task")).unwrap().all(sleeps))
            && bytes_read(server) == before
    });
}

/// Folders of 40 files, with sizes from a few bytes to more than is read after a lookup.
fn folders(count: u64) -> Files {
    let file = |at: u64| {
        let size = [16_000, 100, 40_000, 4096, 9000, 131_072, 131_073, 0][at as usize % 8];
        (format!("{:02}/{:02}", at / 40, at % 40), noise(at, size))
    };
    (0..count * 40).map(file).collect()
}

/// As `fread` does, which makes the kernel ask for a file in several pieces.
fn read_by_pages(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let mut content = Vec::new();
    let mut page = [0; 4096];
    while let count @ 1.. = file.read(&mut page)? {
        content.extend(&page[..count]);
    }
    Ok(content)
}

#[test]
fn a_second_pass_never_reaches_the_server_and_one_cat_fetches_little() {
    needs!("fuse", "prefetch");
    let s = Sandbox::new();
    s.write("a", build::cecal((0..2000).map(|at| (format!("d/{at}"), noise(at, 16_000)))));
    s.ok("arcfs mount a mnt; ls -l mnt/d >/dev/null");
    let server = s.server();
    let before = bytes_read(server);
    s.ok("cat mnt/d/7 >/dev/null");
    wait_until_idle(server);
    assert!(bytes_read(server) - before < 32_000);
    s.ok("cat mnt/d/8 >/dev/null");
    eventually("a second file starts the prefetch", || bytes_read(server) - before > 500_000);
    wait_until_idle(server);
    assert!(bytes_read(server) - before < 2 << 20);

    let pass = || {
        s.tree("mnt");
        assert!(!s.at("mnt/d/missing").exists());
        bytes_read(server)
    };
    // Each request is at least 40 bytes, and there are 2,000 files.
    let first = pass();
    assert!(pass() - first < 20_000);
}

#[test]
fn a_damaged_file_is_never_sent_ahead() {
    needs!("fuse", "prefetch");
    let content = folders(6);
    let is_damaged = |path: &str| path.ends_with("34") || path.ends_with("08");
    let mut archive = build::cecal(&content);
    for (_, bytes) in content.iter().filter(|(path, _)| is_damaged(path)) {
        let start = archive.windows(16).position(|window| window == &bytes[..16]).unwrap();
        archive[start + bytes.len() - 1] ^= 1;
    }
    for lists in [true, false] {
        let s = Sandbox::new();
        s.write("a", &archive);
        s.ok("arcfs mount a mnt");
        for (path, bytes) in &content {
            if lists && let Some(folder) = path.strip_suffix("/00") {
                assert_eq!(s.list(&format!("mnt/{folder}")).len(), 40);
            }
            let read = read_by_pages(&s.at("mnt").join(path)).map_err(|error| error.raw_os_error());
            let expected = if is_damaged(path) { Err(&Some(5)) } else { Ok(bytes) };
            assert!(read.as_ref() == expected, "{path}, lists: {lists}");
        }
    }
}

#[test]
fn a_reader_who_turns_to_stat_calls_has_little_fetched() {
    needs!("fuse", "prefetch");
    let s = Sandbox::new();
    let content = folders(20);
    s.write("a", build::pak(&content));
    for (lists, most) in [(false, 400_000), (true, 3 << 20)] {
        s.ok("arcfs mount a mnt");
        let server = s.server();
        let mut files = content.iter();
        if lists {
            s.list("mnt/00");
        }
        for (path, bytes) in files.by_ref().take(40) {
            assert!(s.read(&format!("mnt/{path}")) == *bytes, "{path}");
        }
        let before = bytes_read(server);
        for (path, bytes) in files {
            if lists && let Some(folder) = path.strip_suffix("/00") {
                s.list(&format!("mnt/{folder}"));
            }
            assert_eq!(s.at("mnt").join(path).metadata().unwrap().len(), bytes.len() as u64);
        }
        assert!(bytes_read(server) - before < most, "lists: {lists}");
        s.ok("arcfs unmount mnt");
    }
}

#[test]
fn what_was_sent_ahead_does_not_outlive_an_edit() {
    needs!("fuse", "prefetch");
    let s = Sandbox::new();
    let mut content = folders(2);
    s.write_all("mod", &content);
    s.ok("arcfs mount mod mnt; cat mnt/00/* >/dev/null");
    let server = s.server();
    wait_until_idle(server);
    let before = bytes_read(server);
    s.list("mnt/01");
    eventually("the listing alone has it read", || bytes_read(server) - before > 300_000);
    s.ok("cat mnt/01/00 mnt/01/01 >/dev/null");
    eventually("the listed folder is read", || bytes_read(server) - before > 500_000);

    for (path, bytes) in content.iter_mut().filter(|(path, _)| path.starts_with("01/")) {
        bytes.reverse();
        s.write(&format!("mod/{path}"), bytes);
    }
    s.write("mod/done", "yes");
    s.becomes("mnt/done", Some("yes"));
    content.insert("done".into(), "yes".into());
    eventually("the edits show", || try_tree(&s.at("mnt")).is_ok_and(|tree| tree == content));
}

/// Reads in an order of its own, with no listing. Returns what the server read before it was asked.
fn run_by_path(s: &Sandbox, options: &str, expected: &Files) -> u64 {
    s.ok(&format!("arcfs mount a mnt {options}"));
    let server = s.server();
    eventually("the fetching ends", || {
        s.sh(&format!("grep -q preload /proc/{server}/task/*/comm")).status == 1
    });
    let ahead = bytes_read(server);
    for (path, bytes) in expected.iter().rev() {
        assert!(fs::read(s.at("mnt").join(path)).unwrap_or_default() == *bytes, "{path}");
    }
    s.ok("arcfs unmount mnt");
    ahead
}

#[test]
fn the_next_mount_fetches_what_the_last_one_read_unless_told_not_to() {
    needs!("fuse", "prefetch");
    let s = Sandbox::new();
    let mut content = folders(4);
    s.write("a", build::cecal(&content));
    let hints = || try_tree(s.cache.path()).unwrap();
    assert!(run_by_path(&s, "--no-preload", &content) < 1 << 20 && hints().is_empty());
    assert!(run_by_path(&s, "", &content) < 1 << 20);
    assert!(run_by_path(&s, "", &content) > 5 << 20);
    assert!(run_by_path(&s, "--no-preload", &content) < 1 << 20);
    // The fetching keeps nobody from unmounting.
    s.ok("for _ in $(seq 20); do arcfs mount a mnt; sleep 0.002; fusermount3 -u mnt; done");

    // A stale hint brings the new bytes, and none of a damaged file.
    for bytes in content.values_mut() {
        bytes.reverse();
    }
    let mut archive = build::cecal(&content);
    archive[26] ^= 1;
    content.insert("00/00".into(), vec![]);
    s.write("a", archive);
    run_by_path(&s, "", &content);
    let hint = s.cache.path().join(hints().into_keys().next().unwrap());
    for broken in [noise(1, 3 << 20), b"x\0../a\0/etc\0\0\x0000\0".repeat(99)] {
        fs::write(&hint, broken).unwrap();
        run_by_path(&s, "", &content);
    }
}

#[test]
fn scattered_reads_have_their_surroundings_fetched_but_never_all_of_a_damaged_file() {
    needs!("fuse", "prefetch");
    let s = Sandbox::new();
    let content = noise(1, 32 << 20);
    let mut archive = build::cecal([("sound", &content), ("damaged", &content)]);
    archive[26 + content.len() + 5000] ^= 1;
    s.write("a", archive);
    s.ok("arcfs mount a mnt");
    let server = s.server();
    let scatter = |name: &str| {
        let file = File::open(s.at(name)).unwrap();
        let mut page = [0; 4096];
        for at in (0..64).map(|step| (step * 7 % 32) << 20 | (1 + step) << 13) {
            let read = std::os::unix::fs::FileExt::read_exact_at(&file, &mut page, at as u64);
            assert!(read.is_err() || page == content[at..at + 4096]);
        }
        wait_until_idle(server);
    };
    scatter("mnt/sound");
    eventually("the surroundings are read", || bytes_read(server) > 20 << 20);
    assert!(s.read("mnt/sound") == content);
    scatter("mnt/damaged");
    s.sh("cat mnt/damaged >/dev/null").exits(1).says("Input/output error");
}
