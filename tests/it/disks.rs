//! Layers on removable disks, and on those that Windows writes.

use crate::support::{Sandbox, eventually};

/// Mounts a new exFAT or NTFS image at `disk`.
fn with_disk(kind: &str) -> Sandbox {
    let s = Sandbox::new();
    let make = if kind == "ntfs-3g" { "mkfs.ntfs -FQ" } else { "mkfs.exfat" };
    s.ok(&format!(
        "truncate -s 64M image; {make} image >/dev/null 2>&1; mkdir disk; device=$(losetup -f --show image)
         trap 'losetup -d $device' EXIT; mount.{kind} $device disk >/dev/null 2>&1; mkdir disk/mod"
    ));
    s
}

fn wait_until_closed(s: &Sandbox) {
    s.ok(&format!("while ls -l /proc/{}/fd | grep -q disk/mod; do sleep 0.1; done", s.server()));
}

const DROP_INODES: &str = "sync; echo 2 > /proc/sys/vm/drop_caches";

#[test]
fn new_inode_numbers_on_exfat_void_neither_reads_nor_the_manifest() {
    needs!("fuse", "root", "mkfs.exfat", "mount.exfat-fuse");
    let s = with_disk("exfat-fuse");
    for at in 0..200 {
        s.write(&format!("disk/mod/{at}.lua"), at.to_string());
    }
    s.ok("arcfs pack disk/mod disk/a.pak; arcfs mount disk/mod mnt");
    let numbers = || s.ok("stat -c %i disk/mod/7.lua disk/a.pak").out;
    let before = numbers();
    eventually("the numbers change", || {
        s.ok(DROP_INODES);
        numbers().lines().zip(before.lines()).all(|(now, then)| now != then)
    });
    assert!(s.tree("mnt") == s.tree("disk/mod"));
    s.ok("arcfs pack disk/mod disk/a.pak").prints("up to date");
}

#[test]
fn a_disk_that_ignores_case_may_report_any_spelling() {
    needs!("fuse", "root", "mkfs.exfat", "mount.exfat-fuse");
    let s = with_disk("exfat-fuse");
    s.write("disk/mod/Hero.lua", "1");
    assert_eq!(s.ok("arcfs mount disk/mod mnt; cat mnt/Hero.lua").err, "");
    s.write("disk/mod/hero.lua", "22");
    s.becomes("mnt/Hero.lua", Some("22"));
    assert_eq!(s.list("mnt"), ["Hero.lua"]);
    // exfat-fuse crashes if a file that is open in one spelling is deleted in another.
    wait_until_closed(&s);
    s.ok("rm disk/mod/HERO.LUA");
    s.becomes("mnt/Hero.lua", None);
}

#[test]
fn ntfs_is_not_polled_and_an_idle_mount_leaves_it_free() {
    needs!("fuse", "root", "mkfs.ntfs", "mount.ntfs-3g");
    let s = with_disk("ntfs-3g");
    s.write("disk/mod/d/f", "1");
    assert_eq!(s.ok("arcfs mount disk/mod mnt; cat mnt/d/f").err, "");
    s.write("disk/mod/d/f", "22");
    s.becomes("mnt/d/f", Some("22"));
    wait_until_closed(&s);
    s.ok("rm -r disk/mod/d");
    // The server is on the disk for a moment, to see what has changed.
    eventually("the disk is free", || s.sh("umount disk").status == 0);
}

#[test]
fn a_drive_that_is_mounted_later_or_again_shows() {
    needs!("fuse", "root");
    let s = Sandbox::new();
    s.ok("mkdir drive; arcfs mount drive mnt");
    for round in ["1", "2"] {
        s.ok(&format!("mount -t tmpfs none drive; echo -n {round} > drive/f"));
        s.becomes("mnt/f", Some(round));
        s.write("drive/f", "edited");
        s.becomes("mnt/f", Some("edited"));
        s.ok("umount -l drive");
        s.becomes("mnt/f", None);
    }
}

#[test]
fn an_extract_that_is_interrupted_on_exfat_leaves_no_hidden_file() {
    needs!("fuse", "root", "strace", "mkfs.exfat", "mount.exfat-fuse");
    let s = with_disk("exfat-fuse");
    s.write("a", crate::support::build::cecal([("f", vec![0; 4 << 20])]));
    s.sh("strace -fo log -e inject=write:signal=TERM:when=3 arcfs extract a disk/mod; exit")
        .exits(143);
    assert!(s.text("log").unwrap().contains("/.arcfs-") && s.list("disk/mod").is_empty());
}
