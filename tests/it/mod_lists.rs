//! `--mods`: a load order in a file or a folder, which a mount follows.

use std::fs::File;
use std::io::Write;

use crate::placing::{download, game};
use crate::support::{Sandbox, eventually};

const A: &str = "mnt/assets/ui/a.png";

fn with_mods() -> Sandbox {
    let s = game();
    s.write("mods/Mod 10/ui/a.png", "ten");
    download(&s, "mods/mod 2.zip", &["W/assets/ui/a.png=two"]);
    s
}

fn trouble(s: &Sandbox) -> String {
    s.status()["lists"][0]["trouble"].as_str().unwrap_or_default().into()
}

#[test]
fn a_list_reads_the_same_however_it_was_saved() {
    needs!("zip");
    let s = with_mods();
    let clean = "../mods/Mod 10\n../mods/mod 2.zip\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for text in [
        clean.as_bytes(),
        &utf16,
        "\u{feff}# order\r\n\r\n  ../mods/Mod 10 \t\r\n ../mods/mod 2.zip\r\n  #../mods/Mod 10"
            .as_bytes(),
        b"\"..\\MODS\\mod 10\"\r..\\mods\\Mod 2.ZIP\\W",
        b"../mods/mod 2.zip\n../mods/Mod 10/ui -> assets/ui\n../mods/mod 2.zip",
    ] {
        s.write("lists/mods.txt", text);
        assert_eq!(s.ok("arcfs cat g/game.cecal assets/ui/a.png --mods lists/mods.txt").out, "two");
    }
    s.write("bad.txt", "\n# off\nmods/nothing.zip");
    s.refuses("arcfs ls g/game.cecal --mods bad.txt", "bad.txt: line 3: mods/nothing.zip: ");
    s.refuses("arcfs ls g/game.cecal --mods 'mods/mod 2.zip'", "not a list");
}

#[test]
fn a_mount_follows_the_list_and_reads_no_mod_twice() {
    needs!("fuse", "zip");
    let s = with_mods();
    s.write("mods.txt", "");
    s.ok("arcfs mount g/game.cecal mnt -o mods=mods.txt");
    s.write("mods.txt", "mods/Mod 10\nmods/mod 2.zip");
    s.becomes(A, Some("two"));
    let open = File::open(s.at(A)).unwrap();
    let inode = s.ok(&format!("stat -c %i {A}")).out;
    s.replace("mods.txt", "mods/mod 2.zip\nmods/Mod 10");
    s.becomes(A, Some("ten"));
    s.write("mods/Mod 10/ui/a.png", "edited");
    s.becomes(A, Some("edited"));
    s.write("mods.txt", "mods/mod 2.zip\n#mods/Mod 10");
    s.becomes(A, Some("two"));
    // An archive that had been opened anew would have new versions of its files.
    assert_eq!(s.ok(&format!("stat -c %i {A}")).out, inode);
    download(&s, "mods/mod 2.zip", &["W/assets/ui/a.png=updated"]);
    s.becomes(A, Some("updated"));
    s.write("mods.txt", "");
    s.becomes(A, Some("game"));
    assert_eq!(std::io::read_to_string(open).unwrap(), "two");
}

#[test]
fn a_bad_missing_or_half_saved_list_leaves_the_last_good_order() {
    needs!("fuse", "zip");
    let s = with_mods();
    s.write("mods.txt", "mods/Mod 10");
    s.ok("arcfs mount g/game.cecal mnt --mods mods.txt -v --log-file log");
    s.write("mods.txt", "mods/mod 2.zip\nlater/Late.zip");
    eventually("the line is reported", || trouble(&s).contains("line 2"));
    s.ok("arcfs status mnt").prints("line 2");
    assert_eq!(s.text(A).unwrap(), "ten");
    s.ok("mkdir later");
    download(&s, "later/Late.zip", &["ui/a.png=late"]);
    s.becomes(A, Some("late"));
    eventually("the trouble is over", || trouble(&s).is_empty());

    s.ok("rm mods.txt");
    eventually("its absence is reported", || trouble(&s).contains("No such file"));
    let waits = s.times_logged("a program is writing it");
    let mut half = File::create(s.at("mods.txt")).unwrap();
    writeln!(half, "mods/mod 2.zip").unwrap();
    eventually("the writer is noticed", || s.times_logged("a program is writing it") > waits);
    s.ok("chmod 600 mods.txt");
    // This is several times as long as a closed list has to lie still.
    std::thread::sleep(std::time::Duration::from_millis(1400));
    assert_eq!(s.text(A).unwrap(), "late");
    writeln!(half, "mods/Mod 10").unwrap();
    drop(half);
    s.becomes(A, Some("ten"));
}

#[test]
fn a_list_that_is_changed_with_no_close_is_applied_in_the_end() {
    needs!("fuse", "zip");
    let s = with_mods();
    s.write("mods.txt", "mods/Mod 10\nmods/mod 2.zip");
    s.ok("arcfs mount g/game.cecal mnt --mods mods.txt");
    s.ok("perl -e 'truncate \"mods.txt\", 12'; sleep 9");
    s.becomes(A, Some("ten"));
}

#[test]
fn a_folder_is_taken_in_natural_order_and_followed() {
    needs!("fuse", "zip", "7z");
    let s = with_mods();
    s.ok("cd mods; echo hi > readme.txt; cp mod*.zip z.zip.crdownload; head -c 99 mod*.zip > y.zip; mkdir x; touch .DS_Store");
    let ran = s.ok("arcfs mount --strict g/game.cecal mnt --mods mods").says("readme.txt: skipped");
    assert_eq!(
        (ran.err.matches("a partial download").count(), s.text(A).unwrap()),
        (2, "ten".into())
    );
    download(&s, "mods/mod 11.7z", &["ui/a.png=eleven"]);
    s.becomes(A, Some("eleven"));
    s.write("mods/x/Wrap/ui/a.png", "unpacked");
    s.becomes(A, Some("unpacked"));
    s.ok("mv mods/x mods/a; rm mods/*.7z");
    s.becomes(A, Some("ten"));
}

#[test]
fn a_version_of_three_digits_is_no_extension() {
    needs!("zip");
    let s = game();
    s.ok("mkdir mods");
    download(&s, "mods/Patch 1.99.zip", &["ui/a.png=older"]);
    download(&s, "mods/Patch 1.100.zip", &["ui/a.png=newer"]);
    assert_eq!(s.ok("arcfs cat g/game.cecal --mods mods assets/ui/a.png").out, "newer");
}

#[test]
fn play_follows_a_list_that_is_edited_through_the_mount() {
    needs!("fuse", "zip");
    let s = with_mods();
    s.write("g/mods.txt", "../mods/Mod 10");
    s.ok("cd g; arcfs play . --mods mods.txt").says("`cd .`");
    s.write("g/mods.txt", "../mods/mod 2.zip");
    s.becomes("g/assets/ui/a.png", Some("two"));
}
