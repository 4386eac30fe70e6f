//! The work that a large game or a large mod must not cause, and that what is skipped for it stays right.

use std::fs;
use std::time::Duration;

use crate::support::{Sandbox, build, eventually, noise};

/// A game whose folder `far` no mod touches.
fn loose_game() -> Sandbox {
    let s = Sandbox::new();
    for path in ["data/near/a.txt", "data/near/b.txt", "data/far/deep/c.txt"] {
        s.write(&format!("mnt/{path}"), "1\n2\n3\n");
    }
    s.write("m/Data/near/A.txt", "one\n2\n3\n");
    s
}

#[test]
fn play_reads_only_the_folders_that_a_mod_touches() {
    needs!("fuse", "strace");
    let s = loose_game();
    s.ok("strace -fo log -e trace=%file arcfs play -q mnt m -- true");
    let calls = s.text("log").unwrap();
    assert!(calls.contains("data/near") && !calls.contains("far/deep"));
    s.ok("arcfs play mnt m").says("replaces 1, adds 0");
    assert_eq!(s.status()["files"], 3);
}

#[test]
fn a_folder_that_was_not_read_is_still_followed_and_merged() {
    needs!("fuse");
    let s = loose_game();
    s.ok("mkdir n; arcfs play mnt m n --merge");
    s.write("m/Data/far/deep/c.txt", "one\n2\n3\n");
    s.write("n/data/FAR/deep/c.txt", "1\n2\nthree\n");
    s.becomes("mnt/data/far/deep/c.txt", Some("one\n2\nthree\n"));
}

#[test]
fn a_change_from_outside_shows_in_a_folder_that_has_been_moved_or_replaced() {
    needs!("fuse");
    let s = loose_game();
    let script = r#"exec 3< mnt; beneath=/proc/$$/fd/3/data; arcfs play mnt m
        shows() { until [ "$(cat mnt/data/$1 2>&1)" = "$2" ]; do sleep 0.01; done; }
        cat mnt/data/far/deep/c.txt; echo edited > $beneath/far/deep/c.txt; shows far/deep/c.txt edited
        mv mnt/data/far mnt/data/moved; cat mnt/data/moved/deep/c.txt; fails cat mnt/data/moved/deep/new
        echo made > $beneath/moved/deep/new; shows moved/deep/new made
        mv $beneath/moved $beneath/old; mkdir -p $beneath/moved/deep; echo other > $beneath/moved/deep/new
        shows moved/deep/new other; echo last > $beneath/moved/deep/new; shows moved/deep/new last"#;
    s.ok(script);
}

#[test]
fn content_that_came_with_an_open_follows_each_kind_of_change() {
    needs!("fuse", "prefetch");
    let s = loose_game();
    let content = noise(1, 10_000);
    for name in ["cut", "written", "outside"] {
        s.write(&format!("mnt/{name}"), &content);
    }
    // Only a file that has not changed lately is sent.
    std::thread::sleep(Duration::from_millis(2100));
    let beneath = fs::File::options().write(true).open(s.at("mnt/outside")).unwrap();
    s.ok("arcfs play mnt m");
    let bytes_read = || {
        s.ok(&format!("grep -oP 'rchar: \\K.*' /proc/{}/io", s.server()))
            .out
            .trim()
            .parse::<u64>()
            .unwrap()
    };
    let before = bytes_read();
    s.ok("true < mnt/cut; true < mnt/written; true < mnt/outside");
    assert!(bytes_read() > before + 30_000);

    s.ok("truncate -s 5 mnt/cut; printf new | dd of=mnt/written conv=notrunc");
    beneath.set_len(7).unwrap();
    assert_eq!(s.read("mnt/cut"), content[..5]);
    assert_eq!(s.read("mnt/written"), [b"new", &content[3..]].concat());
    eventually("it is shorter", || s.read("mnt/outside") == content[..7]);
}

#[test]
fn a_listing_opens_no_file_of_a_mod_and_an_open_one_keeps_its_bytes() {
    needs!("fuse", "readdirplus");
    let s = loose_game();
    s.ok("arcfs play mnt m; ls -lR mnt");
    assert!(!s.ok(&format!("ls -l /proc/{}/fd", s.server())).out.contains("A.txt"));
    let open = fs::File::open(s.at("mnt/data/near/a.txt")).unwrap();
    s.replace("m/Data/near/A.txt", "new");
    s.becomes("mnt/data/near/a.txt", Some("new"));
    assert_eq!(std::io::read_to_string(open).unwrap(), "one\n2\n3\n");
}

#[test]
fn replaced_textures_keep_no_pixels_and_a_broken_one_is_found_at_the_start() {
    needs!("fuse", "convert");
    let s = Sandbox::new();
    s.ok("mkdir -p m/assets; convert -size 1024x1024 xc:red image.png");
    let mut image = s.read("image.png");
    for number in 0..40 {
        s.write(&format!("mnt/assets/{number}.oct"), build::texture(31, 1, 1, b"1234"));
        s.write(&format!("m/assets/{number}.oct.png"), &image);
    }
    let data = image.windows(4).position(|kind| kind == b"IDAT").unwrap();
    image[data + 20] ^= 0x55;
    s.write("m/assets/0.oct.png", image);
    s.ok("arcfs play mnt m").says("0.oct.png: not a valid PNG");
    let kilobytes =
        s.ok(&format!("grep -oP 'RssAnon:\\s*\\K\\d+' /proc/{}/status", s.server())).out;
    assert!(kilobytes.trim().parse::<u32>().unwrap() < 40_000, "160 MB of pixels took {kilobytes}");
    assert!(s.read("mnt/assets/39.oct").ends_with(&[255, 0, 0, 255].repeat(1 << 20)));
}
