//! Changes to loose layers, under a mount whose caches are on.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;

use crate::support::{Paused, Sandbox, build, eventually, noise};

fn mounted(options: &str) -> Sandbox {
    let s = Sandbox::new();
    s.write("base", build::cecal([("Dir/a.txt", "packed")]));
    s.ok(&format!("mkdir -p mod/dir; arcfs mount base mod mnt {options}"));
    s
}

#[test]
fn a_file_is_added_grows_shrinks_is_saved_and_deleted() {
    needs!("fuse");
    let s = mounted("");
    let spellings = ["mnt/Dir/a.txt", "mnt/dir/A.TXT", "mnt/DIR/a.Txt"];
    // Some file has the name at every moment.
    let shows = |text: &str| {
        for path in spellings {
            eventually(text, || {
                s.at(path).metadata().map(|_| s.text(path)).unwrap().as_deref() == Some(text)
            });
        }
    };
    shows("packed");
    for text in ["loose", "a good deal longer", "s", "t"] {
        s.write("mod/dir/a.txt", text);
        shows(text);
    }
    s.replace("mod/dir/a.txt", "renamed");
    shows("renamed");
    s.ok("cp -p mod/dir/a.txt old; echo -n RENAMED > mod/dir/a.txt; touch -r old mod/dir/a.txt");
    shows("RENAMED");
    s.ok("rm mod/dir/a.txt");
    shows("packed");
    s.write("mod/dir/.wh.A.txt", "");
    for path in &spellings {
        s.becomes(path, None);
    }
}

#[test]
fn a_cached_miss_ends_in_every_spelling_asked() {
    needs!("fuse");
    let s = mounted("");
    let spellings = ["mnt/dir/new.png", "mnt/DIR/New.PNG", "mnt/x/y/z/deep", "mnt/X/Y/z/DEEP"];
    assert!(spellings.iter().all(|path| !s.at(path).exists()));
    let listed = s.list("mnt/DIR");
    let time = s.at("mnt/dir").metadata().unwrap().modified().unwrap();
    s.write("mod/dir/NEW.png", "1");
    s.write("mod/x/y/Z/deep", "1");
    for path in &spellings {
        s.becomes(path, Some("1"));
    }
    eventually("it is listed", || s.list("mnt/DIR").len() == listed.len() + 1);
    eventually("the time advances", || {
        s.at("mnt/dir").metadata().unwrap().modified().unwrap() > time
    });
}

#[test]
fn more_misses_than_can_be_remembered_never_go_stale() {
    needs!("fuse");
    let s = mounted("");
    assert!((0..66_000).all(|at| !s.at(&format!("mnt/miss{at}")).exists()));
    for name in ["miss0", "miss65999"] {
        s.write(&format!("mod/{}", name.to_uppercase()), "1");
        s.becomes(&format!("mnt/{name}"), Some("1"));
    }
}

#[test]
fn a_file_held_open_keeps_its_old_bytes_or_fails() {
    needs!("fuse");
    let s = mounted("");
    let open = |content: &[u8]| {
        s.replace("mod/big", content);
        eventually("it shows", || {
            s.at("mnt/big").metadata().is_ok_and(|metadata| metadata.len() == content.len() as u64)
        });
        let mut held = File::open(s.at("mnt/big")).unwrap();
        held.read_exact(&mut [0; 10]).unwrap();
        held
    };
    let old = noise(1, 20 << 20);
    let mut held = open(&old);
    let mut rest = Vec::new();
    s.replace("mod/big", "new");
    s.becomes("mnt/big", Some("new"));
    held.read_to_end(&mut rest).unwrap();
    assert!(rest == old[10..]);

    let held = open(&old);
    File::options()
        .write(true)
        .open(s.at("mod/big"))
        .unwrap()
        .write_all_at(b"new", 15 << 20)
        .unwrap();
    assert!(held.read_at(&mut [0; 3], 15 << 20).is_err());
}

#[test]
fn renamed_folders_and_a_replaced_root_are_followed() {
    needs!("fuse");
    let s = mounted("");
    s.write("mod/one/deep/f", "1");
    s.becomes("mnt/one/deep/f", Some("1"));
    s.ok("mv mod/one mod/two");
    s.becomes("mnt/one", None);
    s.write("mod/two/deep/f", "2");
    s.becomes("mnt/two/deep/f", Some("2"));

    for round in 3..6 {
        s.write("next/two/deep/f", round.to_string());
        s.ok(&format!("mv mod old{round}; mv next mod"));
        s.becomes("mnt/two/deep/f", Some(&round.to_string()));
    }
    s.ok("rm -r mod");
    s.becomes("mnt/two", None);
    assert!(s.status()["layers"][1]["trouble"].is_string());
    s.write("mod/back", "6");
    s.becomes("mnt/back", Some("6"));
}

#[test]
fn the_targets_of_links_are_live() {
    needs!("fuse");
    let s = Sandbox::new();
    s.ok("mkdir -p v1 v2 store/d; ln -s v1 mod; ln -s ../store/f v1/file; ln -s ../store/d v1/folder; arcfs mount mod mnt");
    s.becomes("mnt/file", None);
    for text in ["1", "22"] {
        s.write("store/f", text);
        s.write("store/d/g", text);
        s.becomes("mnt/file", Some(text));
        s.becomes("mnt/folder/g", Some(text));
    }
    s.ok("mv store gone; mkdir store; echo -n 3 > store/f");
    s.becomes("mnt/file", Some("3"));
    s.becomes("mnt/folder", None);
    s.ok("echo -n 4 > v2/file; ln -sfn v2 mod");
    s.becomes("mnt/file", Some("4"));
}

#[test]
fn an_edit_through_another_hard_link_is_found_by_reading() {
    needs!("fuse");
    let s = Sandbox::new();
    s.ok("mkdir mod store; echo 1 > store/a; ln store/a mod/a; arcfs mount mod mnt; ls -l mnt; echo -n 22 > store/a");
    s.becomes("mnt/a", Some("22"));
}

#[test]
fn two_mounts_in_one_layer_do_not_show_each_other() {
    needs!("fuse");
    let s = Sandbox::new();
    s.ok("echo 1 > f; arcfs mount . a; arcfs mount . b").says("another arcfs mount");
    // Each has read the folder again by the time that it shows the new file.
    s.ok("touch . later");
    for path in &["a/later", "b/later"] {
        s.becomes(path, Some(""));
    }
    assert_eq!([s.list("a"), s.list("b")], [["f", "later"], ["f", "later"]]);
}

#[test]
fn a_change_whose_event_is_lost_in_an_overflow_still_shows() {
    needs!("fuse");
    let s = mounted("-v --log-file log");
    s.write("mod/dir/a.txt", "old");
    s.becomes("mnt/dir/a.txt", Some("old"));
    let room = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    let paused = Paused::new(&s, "mnt");
    // Two files take turns, since a repeated event is merged with the one before.
    let files = ["mod/x", "mod/y"].map(|path| File::create(s.at(path)).unwrap());
    for at in 0..=room.trim().parse::<usize>().unwrap() {
        files[at % 2].write_all_at(b"1", 0).unwrap();
    }
    s.write("mod/dir/a.txt", "new");
    s.write("mod/made/f", "1");
    drop(paused);
    s.becomes("mnt/dir/a.txt", Some("new"));
    s.becomes("mnt/made/f", Some("1"));
    assert!(s.text("log").unwrap().contains("too many events"));
}

#[test]
fn an_excluded_folder_is_neither_read_nor_watched() {
    needs!("fuse");
    let s = Sandbox::new();
    s.ok("mkdir -p mod/sub/.git/{1..300}; arcfs mount mod mnt --subdir sub --exclude .git");
    s.ok("mkdir -p mod/sub/d/.git/{1..300}; touch mod/sub/done");
    s.becomes("mnt/done", Some(""));
    let watches = s.ok(&format!("cat /proc/{}/fdinfo/* | grep -c ^inotify", s.server())).out;
    assert!(watches.trim().parse::<u32>().unwrap() < 20, "{watches}");
}

#[test]
fn a_long_listing_skips_no_file_that_survives() {
    needs!("fuse");
    let s = Sandbox::new();
    for at in 0..6000 {
        s.write(&format!("mod/{at:04}"), "");
    }
    for options in ["", "--cache strict"] {
        s.ok(&format!("arcfs mount mod mnt {options}"));
        let mut seen = Vec::new();
        for (at, entry) in fs::read_dir(s.at("mnt")).unwrap().enumerate() {
            seen.push(entry.unwrap().file_name().into_string().unwrap());
            if at % 1000 == 500 {
                // What has been listed goes, and so does every tenth of what has not.
                let ahead = (0..6000).step_by(10).map(|at| format!("{at:04}"));
                for name in seen.iter().cloned().chain(ahead) {
                    _ = fs::remove_file(s.at("mod").join(name));
                }
                s.write(&format!("mod/+{at}"), "");
                s.becomes(&format!("mnt/+{at}"), Some(""));
            }
        }
        assert!(seen.is_sorted_by(|a, b| a < b));
        assert!(
            (0..6000)
                .filter(|at| at % 10 != 0)
                .all(|at| seen.binary_search(&format!("{at:04}")).is_ok())
        );
        s.ok("arcfs unmount mnt; rm -r mod");
        for at in 0..6000 {
            s.write(&format!("mod/{at:04}"), "");
        }
    }
}

#[test]
fn with_a_strict_cache_a_change_shows_to_the_very_next_call() {
    needs!("fuse");
    let s = mounted("--cache strict");
    for round in 0..200 {
        let text = round.to_string();
        let path = format!("n{round}/f");
        assert!(!s.at("mnt").join(&path).exists());
        s.write(&format!("mod/{path}"), &text);
        s.write("mod/dir/A.txt", &text);
        assert_eq!(
            [s.text(&format!("mnt/{path}")).unwrap(), s.text("mnt/dir/a.txt").unwrap()],
            [&*text; 2]
        );
        fs::remove_dir_all(s.at(&format!("mod/n{round}"))).unwrap();
        assert_eq!(s.list("mnt"), ["Dir"]);
    }
    s.replace("base", build::cecal([("b", "rebuilt")]));
    assert_eq!(s.text("mnt/b").unwrap(), "rebuilt");
}

#[test]
fn with_no_watches_it_warns_and_polls() {
    needs!("fuse");
    let s = Sandbox::new();
    s.write("base", build::cecal([("a", "1")]));
    s.ok("mkdir mod; ARCFS_WITHOUT=inotify arcfs mount base mod mnt").says("polling");
    for text in ["2", "3"] {
        s.write("mod/d/b", text);
        s.replace("base", build::cecal([("a", text)]));
        s.becomes("mnt/d/b", Some(text));
        s.becomes("mnt/a", Some(text));
    }
}

#[test]
fn a_layer_on_a_file_system_with_no_events_is_polled() {
    needs!("fuse");
    let s = mounted("");
    s.ok("arcfs mount mnt outer").says("sends no events");
    s.becomes("outer/new", None);
    s.write("mod/new", "1");
    s.becomes("outer/new", Some("1"));
}

#[test]
fn a_program_that_watches_the_mount_gets_no_events() {
    use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
    needs!("fuse");
    let s = mounted("");
    let watcher = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).unwrap();
    watcher.add_watch(&s.at("mnt"), AddWatchFlags::IN_CREATE | AddWatchFlags::IN_MODIFY).unwrap();
    s.write("mod/new", "1");
    s.becomes("mnt/new", Some("1"));
    assert_eq!(watcher.read_events().err(), Some(nix::errno::Errno::EAGAIN));
}

#[test]
fn a_writable_overlayfs_goes_on_top() {
    needs!("fuse", "root");
    let s = mounted("");
    s.ok("mkdir scratch play; mount -t tmpfs none scratch; mkdir scratch/saves scratch/work
          mount -t overlay overlay -o lowerdir=mnt,upperdir=scratch/saves,workdir=scratch/work play
          echo -n ' and more' >> play/Dir/a.txt");
    assert_eq!(
        [s.text("play/Dir/a.txt").unwrap(), s.text("mnt/Dir/a.txt").unwrap()],
        ["packed and more", "packed"]
    );
}
