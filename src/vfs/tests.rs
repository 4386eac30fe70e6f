//! The live tree against a fake kernel, with no mount and no sleep.

use std::time::{Duration, Instant};

use super::inodes::MOST_UNLIMITED_TTLS;
use super::testing::{Scene, cecal};
use super::*;
use crate::disk::changes::Change;
use crate::volume::writer::{self, Sizes};
use crate::volume::{NameHash, VolumeId};

const MINUTE: Duration = Duration::from_secs(60);

fn modded() -> Scene {
    let base = cecal([("Dir/a", &b"packed"[..]), ("Dir/b", b"other")]);
    Scene::with(
        &[("base", &base[..]), ("mod/dir/c", b"loose")],
        &["base", "mod"],
        Settings::default(),
    )
}

#[test]
fn an_inode_is_one_version_and_lasts_until_it_is_forgotten() {
    let s = modded();
    let old = s.ino("dir/c");
    assert_eq!(s.ino("DIR/C"), old);
    s.save("mod/dir/c", Some(b"saved"));
    assert_eq!(s.read(old, 0, 99).unwrap(), b"loose");
    s.advance(Instant::now());
    let new = s.ino("dir/c");
    assert_eq!([old, new].map(|ino| s.read(ino, 0, 99).unwrap()), [b"loose", b"saved"]);

    s.vfs.forget(old, 1);
    assert!(s.vfs.attributes(old).is_ok());
    s.vfs.forget(old, 1);
    assert!(s.vfs.attributes(old).is_err());
}

#[test]
fn each_spelling_of_a_folder_has_an_inode_but_all_show_one_number() {
    let s = modded();
    let [a, b] = ["Dir", "DIR"].map(|name| s.ino(name));
    assert_ne!(a, b);
    assert_eq!([a, b].map(|ino| s.vfs.attributes(ino).unwrap().ino), [a, a]);
}

#[test]
fn a_listing_resumes_after_its_last_name_whatever_has_changed() {
    let files = ["mod/b", "mod/d", "mod/f", "mod/h"].map(|path| (path, ""));
    let s = Scene::with(&files, &["mod"], Settings::default());
    let (names, offset) = s.list(0, 4);
    assert_eq!(names, [".", "..", "b", "d"]);
    for path in ["mod/b", "mod/d"] {
        s.save(path, None);
    }
    for path in ["mod/a", "mod/e"] {
        s.save(path, Some(b""));
    }
    s.advance(Instant::now());
    let (names, offset) = s.list(offset, 1);
    assert_eq!(names, ["e"]);
    s.save("mod/e", None);
    s.advance(Instant::now());
    assert_eq!(s.list(offset, 9).0, ["f", "h"]);
    assert!(s.list(1 << 20, 9).0.is_empty());
}

#[test]
fn an_edit_drops_every_spelling_that_was_asked_and_no_other_name() {
    let s = modded();
    let now = Instant::now();
    let folder = s.ino("Dir");
    for name in &["a", "A", "b", "NEW", "missing"] {
        _ = s.vfs.lookup(folder, name.as_bytes());
    }
    for path in ["mod/dir/a", "mod/dir/new"] {
        s.save(path, Some(b"1"));
    }
    s.advance(now);
    let mut told = s.told(now);
    told.sort();
    told.dedup();
    assert_eq!(told, ["drop A", "drop NEW", "drop a", "refresh"]);
    // An answer was on its way, so the word is repeated.
    assert!(s.told(now + Duration::from_millis(30)).contains(&"expire a".into()));
}

#[test]
fn an_archive_is_reloaded_once_it_has_lain_still_and_a_broken_one_never() {
    let s = modded();
    let now = Instant::now();
    let old = s.ino("Dir/a");
    s.save("base", Some(b"junk"));
    assert_eq!([s.advance(now), s.advance(now + follow::archive_state::AFTER_RENAME)], [0, 1]);
    assert!(s.ino("Dir/a") == old && s.vfs.status().layers[0].trouble.is_some());

    s.save("base", Some(&cecal([("Dir/a", &b"rebuilt"[..])])));
    s.report("base", Change::Writing);
    assert_eq!([s.advance(now), s.advance(now + follow::archive_state::AFTER_CLOSE)], [0, 0]);
    assert_eq!(s.advance(now + follow::archive_state::WHILE_OPEN), 1);
    assert_eq!(s.read(s.ino("Dir/a"), 0, 99).unwrap(), b"rebuilt");
    assert_eq!(s.read(old, 0, 99).unwrap(), b"packed");
    assert!(s.vfs.status().layers[0].trouble.is_none());
}

/// The paths and the bytes of a volume's two segments.
fn two_segments() -> [(String, Vec<u8>); 2] {
    let sizes = Sizes { segment: Some(8192), metadata: Some(4096) };
    let mut first = writer::plan(&[(NameHash::of(b"a"), 8192)], sizes).unwrap().head;
    first.resize(8192, 0);
    let path = |number| format!("res/{}", VolumeId::named("graphics").file_name(number));
    [(path(0), first), (path(1), vec![0; 4096])]
}

#[test]
fn two_copies_of_a_volume_end_with_the_last_event_however_late_it_is() {
    let segments = two_segments();
    let segments = segments.each_ref().map(|(path, bytes)| (&**path, &**bytes));
    let s = Scene::with(&segments, &["res"], Settings::default());
    let now = Instant::now();
    for (path, bytes) in &segments {
        s.save(path, Some(bytes));
    }
    for number in [0, 1, 0] {
        s.report_arrival(segments[number].0);
    }
    let after = |waits| now + follow::archive_state::AFTER_CLOSE * waits;
    assert_eq!([s.advance(now), s.advance(after(1))], [0, 1]);
    assert_eq!(s.vfs.status().reloads, 0);
    s.report_arrival(segments[1].0);
    assert_eq!([s.advance(after(1)), s.advance(after(2))], [0, 1]);
    assert_eq!(s.vfs.status().reloads, 1);
}

#[test]
fn a_volume_is_not_loaded_if_another_copy_starts_during_the_attempt() {
    let segments = two_segments();
    let segments = segments.each_ref().map(|(path, bytes)| (&**path, &**bytes));
    let s = Scene::with(&segments, &["res"], Settings::default());
    let now = Instant::now();
    let save = |number: usize| s.save(segments[number].0, Some(segments[number].1));
    for number in 0..2 {
        save(number);
    }
    s.advance(now);
    let attempt = s.vfs.live.state().start_reloads(now + MINUTE).pop().unwrap();
    save(0);
    s.vfs.live.reload(attempt);
    assert_eq!(s.vfs.status().reloads, 0);
    save(1);
    assert_eq!([s.advance(now), s.advance(now + follow::archive_state::AFTER_CLOSE)], [0, 1]);
    assert_eq!(s.vfs.status().reloads, 1);
}

#[test]
fn an_edit_shows_while_an_archive_loads_and_survives_the_swap() {
    let s = modded();
    let now = Instant::now();
    s.save("base", Some(&cecal([("Dir/a", &b"rebuilt"[..])])));
    s.advance(now);
    let attempt = s.vfs.live.state().start_reloads(now + MINUTE).pop().unwrap();
    s.save("mod/dir/c", Some(b"saved"));
    assert_eq!(s.advance(now + MINUTE), 0);
    let read = |path| s.read(s.ino(path), 0, 99).unwrap();
    assert_eq!([read("dir/a"), read("dir/c")], [&b"packed"[..], b"saved"]);
    s.vfs.live.reload(attempt);
    assert_eq!([read("dir/a"), read("dir/c")], [&b"rebuilt"[..], b"saved"]);
}

#[test]
fn a_reload_does_not_wait_for_a_loose_files_name_to_run_out() {
    let top = cecal([("other", &b""[..])]);
    let s = Scene::with(
        &[("top", &top[..]), ("loose/a", b"1")],
        &["loose", "top"],
        Settings::default(),
    );
    let now = Instant::now();
    s.lookup("a");
    s.save("top", Some(&cecal([("a", &b"2"[..])])));
    assert_eq!([s.advance(now), s.advance(now + MINUTE)], [0, 1]);
    let told = [s.told(now), s.told(now + lookup::SHORT_TTL)].concat();
    assert!(told.contains(&"expire a".into()), "{told:?}");
}

#[test]
fn a_reload_expires_a_bounded_number_of_names_and_an_edit_goes_before_them() {
    let count = MOST_UNLIMITED_TTLS + 10;
    let base = cecal((0..count).map(|at| (format!("{at:06}"), &b""[..])));
    let s = Scene::with(
        &[("base", &base[..]), ("mod/probe", b"1")],
        &["base", "mod"],
        Settings::default(),
    );
    let ttls: Vec<_> = (0..count).map(|at| s.lookup(&format!("{at:06}")).ttl).collect();
    assert_eq!(ttls[MOST_UNLIMITED_TTLS - 1..][..2], [FOREVER, lookup::SHORT_TTL]);

    let now = Instant::now();
    s.save("base", Some(&base));
    assert_eq!([s.advance(now), s.advance(now + MINUTE)], [0, 1]);
    s.save("mod/probe", Some(b"2"));
    s.advance(now + MINUTE);
    let told = s.told(now);
    let later = s.told(now + MINUTE);
    let expired = told.iter().filter(|line| line.starts_with("expire")).count();
    assert_eq!((&*told[0], expired), ("drop probe", MOST_UNLIMITED_TTLS));
    // In the end all are dropped, so that the old archive can be closed.
    assert!([0, count - 1].iter().all(|at| later.contains(&format!("drop {at:06}"))));
}

#[test]
fn an_append_in_a_large_folder_copies_only_the_neighbours_of_that_file() {
    let files: Vec<_> = (0..1000).map(|at| format!("mod/{at:04}")).collect();
    let files: Vec<_> = files.iter().map(|path| (path.as_str(), "")).collect();
    let s = Scene::with(&files, &["mod"], Settings::default());
    let layer = || s.vfs.live.state().stack.layers()[0].loose().unwrap().root().clone();
    let before = layer();
    std::fs::write(s.root.join("mod/0500"), "line").unwrap();
    s.report("mod/0500", Change::Writing);
    s.advance(Instant::now());
    assert_eq!(layer().entries.unshared(&before.entries).count(), 256);
    assert_eq!(s.read(s.ino("0500"), 0, 9).unwrap(), b"line");
}

#[test]
fn a_loose_file_is_open_for_as_long_as_its_name_is_cached() {
    let s = modded();
    let now = Instant::now();
    let found = s.lookup("dir/c");
    assert_eq!(found.ttl, cache::leases::TTL);
    s.vfs.leases.sweep(now + cache::leases::TTL, &s.notifier);
    assert!(s.told(now).is_empty());
    s.vfs.leases.sweep(now + MINUTE, &s.notifier);
    assert_eq!(s.told(now), ["forget", "refresh"]);

    // The kernel has not forgotten it, so a program has it open.
    s.vfs.live.context.descriptors.close_all();
    s.save("mod/dir/c", None);
    assert_eq!(s.read(found.attributes.unwrap().ino, 0, 99).unwrap(), b"loose");
}

fn large(is_damaged: bool) -> (Scene, Ino) {
    let mut base = cecal([("large", &vec![7; 16 << 20][..])]);
    base[100] ^= u8::from(is_damaged);
    let s = Scene::with(&[("base", base)], &["base"], Settings::default());
    let ino = s.ino("large");
    (s, ino)
}

#[test]
fn in_any_order_of_reading_the_last_piece_of_a_damaged_large_entry_fails() {
    for (seed, is_damaged) in (0..6).zip([true, false].into_iter().cycle()) {
        let (s, ino) = large(is_damaged);
        let mut order = Vec::from_iter(0..16);
        if seed > 1 {
            fastrand::Rng::with_seed(seed).shuffle(&mut order);
        }
        let served: Vec<_> =
            order.iter().map(|at| s.read(ino, at << 20, 1 << 20).is_some()).collect();
        assert!(served[0] && served[15] != is_damaged, "{order:?}");
        assert_eq!(s.vfs.status().damaged_count, usize::from(is_damaged));
    }
}

#[test]
fn an_interrupted_background_check_lets_no_damaged_entry_through() {
    for is_damaged in [false, true] {
        let (s, ino) = large(is_damaged);
        let file = s.vfs.file(ino).unwrap();
        // The reader gets its bytes from a copy, so that only the background thread meets an error.
        let (copy, ino) = large(is_damaged);
        let payload = copy.vfs.file(ino).unwrap().open().unwrap();
        let read_half = |offset: u64| {
            let mut piece = vec![0; 8 << 20];
            payload.read_at(offset, &mut piece).unwrap();
            s.vfs.checks.admit(&file, Vec::new, &payload, offset, &piece)
        };
        read_half(0).unwrap();
        std::fs::write(s.root.join("base"), "").unwrap();
        assert!(s.vfs.checks.step(Instant::now() + MINUTE, &s.vfs.damage));
        assert_eq!(read_half(8 << 20).is_err(), is_damaged);
    }
}

#[test]
fn the_check_of_a_large_entry_is_finished_for_a_reader_who_seeks_or_stops() {
    for (offset, wait) in
        [(12 << 20, verify::running_checks::AFTER_SEEK), (0, verify::running_checks::AFTER_PAUSE)]
    {
        let (s, ino) = large(true);
        let before = Instant::now();
        s.read(ino, offset, 4096).unwrap();
        assert!(!s.vfs.checks.step(before + wait / 2, &s.vfs.damage));
        while s.vfs.checks.step(Instant::now() + wait, &s.vfs.damage) {}
        assert_eq!(s.vfs.status().damaged[0].path, "large");
        assert!(s.read(ino, 0, 1).is_none());
    }
}
