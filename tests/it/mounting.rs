//! One archive, mounted: its life cycle, and how standard tools see it.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};

use crate::support::{Sandbox, build, eventually, files, noise};

const MOUNT: &str = "arcfs mount $F/cecal/game.cecal mnt";

#[test]
fn the_tree_is_there_the_moment_mount_returns() {
    needs!("fuse");
    let s = Sandbox::new();
    s.ok(&format!("for i in $(seq 100); do {MOUNT}; cat mnt/settings.json >/dev/null; arcfs umount mnt; test ! -e mnt; done"));
}

#[test]
fn the_server_lets_go_of_its_callers_streams() {
    needs!("fuse");
    Sandbox::new().ok(&format!("{{ {MOUNT} 2>&1 7>&1; }} | cat; test -f mnt/settings.json"));
}

#[test]
fn a_dead_mount_is_cleared_and_a_live_one_refused() {
    needs!("fuse");
    let s = Sandbox::new();
    s.ok(MOUNT);
    s.refuses(MOUNT, "already mounted");
    s.ok(&format!("kill -9 {}; {MOUNT}; cat mnt/settings.json", s.server()));
    assert_eq!(s.mounts(), 1);
    s.ok(&format!("kill -9 {}", s.server()));
    s.refuses("arcfs status mnt", "dead");
    s.ok("arcfs unmount mnt/");
    assert_eq!(s.mounts(), 0);
    s.refuses("arcfs unmount mnt", "no arcfs mount");
}

#[test]
fn of_several_mounts_at_once_one_wins() {
    needs!("fuse");
    let s = Sandbox::new();
    let ran = s.ok(&format!("for i in 1 2 3 4; do ({MOUNT} && echo won) & done; wait"));
    assert_eq!((ran.out.as_str(), s.mounts()), ("won\n", 1));
}

#[test]
fn signals_unmount_and_remove_what_was_made() {
    needs!("fuse");
    let s = Sandbox::new();
    for signal in ["INT", "TERM"] {
        s.ok(&format!(
            "arcfs mount -f $F/pak/game.pak new/mnt & until test -e new/mnt/Game; do sleep 0.01; done
             exec 3< new/mnt/Game.octp; kill -{signal} $!; wait $!; test ! -e new"
        ));
    }
    s.ok(&format!("mkdir mnt; {MOUNT}"));
    s.ok(&format!("kill {}", s.server()));
    eventually("it is unmounted", || s.mounts() == 0);
    assert!(s.at("mnt").is_dir());
}

#[test]
fn a_busy_mount_names_its_holders_and_can_go_lazily() {
    needs!("fuse");
    let s = Sandbox::new();
    s.ok(MOUNT);
    let held = File::open(s.at("mnt/assets/audio/theme.ogg")).unwrap();
    let busy = s.refuses("arcfs unmount mnt", &format!("(pid {})", std::process::id()));
    assert!(!busy.err.contains(&format!("(pid {})", s.server())));
    let old = s.server();
    s.ok("arcfs unmount --lazy mnt");
    assert_eq!(s.mounts(), 0);
    held.read_exact_at(&mut [0; 100], 0).unwrap();
    // The old server, when it ends, leaves a new mount at its place alone.
    s.ok(MOUNT);
    drop(held);
    let threads = || std::fs::read_dir(format!("/proc/{old}/task")).map_or(0, Iterator::count);
    crate::support::eventually("the old server ends", || threads() <= 1);
    s.ok("cat mnt/settings.json");
}

#[test]
fn it_is_mounted_read_only_under_its_own_name() {
    needs!("fuse");
    let s = Sandbox::new();
    s.write("a,b c\\.cecal", build::cecal([("d/f", "x")]));
    s.ok(r"arcfs mount 'a,b c\.cecal' mnt -o defaults,noexec,nosuid,nodev,user,rw,nofail,x-systemd.automount");
    let line = s.ok("findmnt -rno FSTYPE,VFS-OPTIONS $PWD/mnt").out;
    assert!(line.starts_with("fuse.arcfs ro,nosuid,nodev,noexec"), "{line}");
    assert_eq!(
        s.ok("findmnt -Jo SOURCE $PWD/mnt").json()["filesystems"][0]["source"],
        s.at(r"a,b c\.cecal").to_str().unwrap()
    );
    for write in
        ["touch mnt/new", "echo >> mnt/d/f", "rm mnt/d/f", "mkdir mnt/e", "chmod 600 mnt/d/f"]
    {
        assert!(s.sh(write).err.contains("Read-only file system"), "{write}");
    }
    s.refuses("arcfs mount $F/pak/game.pak other -o bogus", "bogus");
    s.refuses("arcfs mount $F/pak/game.pak a,b*", "not a folder");
}

#[test]
fn options_set_owner_modes_and_layers() {
    needs!("fuse");
    let s = Sandbox::new();
    s.write("mod/Assets/new.png", "new");
    s.ok(&format!(
        "{MOUNT} -o uid=123,gid=456,fmask=0133,dmask=0002,overlay=mod,subdir=assets,exclude=*.ogg"
    ));
    assert_eq!(
        s.ok("cd mnt; stat -c '%u %g %a' ui ui/panel.png").out,
        "123 456 775\n123 456 644\n"
    );
    assert!(s.at("mnt/NEW.PNG").exists() && !s.at("mnt/audio/theme.ogg").exists());
}

#[test]
fn standard_tools_see_an_ordinary_folder() {
    needs!("fuse", "rsync", "git");
    let s = Sandbox::new();
    let version = |text| files(&[("d/a.txt", text), ("empty", ""), ("big", &"x".repeat(5000))]);
    s.write_all("loose", &version("one"));
    s.write("a.cecal", build::cecal(version("one")));
    s.ok("touch -d 2020-01-01 a.cecal; arcfs mount a.cecal mnt");
    assert_eq!(
        s.ok("du -sB512 mnt; df -B512 --output=size,avail mnt | tail -1 | xargs").out,
        "11\tmnt\n11 0\n"
    );
    assert_eq!(
        s.ok("stat -c '%a %h %.10y' mnt mnt/d/a.txt").out,
        "755 3 2020-01-01\n644 1 2020-01-01\n"
    );
    s.ok("git diff --no-index --exit-code mnt loose; tar cf t.tar -C mnt .; tar df t.tar -C mnt; rsync -a mnt/ synced");

    s.replace("a.cecal", build::cecal(version("two")));
    s.becomes("mnt/d/a.txt", Some("two"));
    s.ok("rsync -a mnt/ synced");
    assert_eq!(s.tree("synced"), version("two"));
}

#[test]
fn a_mapped_file_has_the_same_bytes() {
    needs!("fuse");
    let s = Sandbox::new();
    s.ok("arcfs mount $F/pak/sizes.pak mnt");
    for (path, hash) in crate::samples::expected("pak/sizes") {
        // SAFETY: nothing changes the archive while it is mapped.
        let mapped = unsafe { memmap2::Mmap::map(&File::open(s.at("mnt").join(path)).unwrap()) };
        assert_eq!(crate::support::sha256(&mapped.unwrap()), hash);
    }
}

#[test]
fn a_32_bit_program_lists_and_stats() {
    needs!("fuse", "gcc -m32");
    let s = Sandbox::new();
    s.write(
        "walk.c",
        r#"#include <ftw.h>
           #include <stdio.h>
           int visit(const char *path, const struct stat *s, int kind) {
               if (kind == FTW_F) puts(path);
               return kind != FTW_F && kind != FTW_D;
           }
           int main(void) { return ftw("mnt", visit, 8) != 0; }"#,
    );
    assert_eq!(s.ok(&format!("gcc -m32 walk.c -o walk; {MOUNT}; ./walk")).out.lines().count(), 14);
}

/// What the server has read, by the kernel's count.
pub fn bytes_read(server: u64) -> u64 {
    let io = fs::read_to_string(format!("/proc/{server}/io")).unwrap();
    io.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap()
}

#[test]
fn the_tail_of_a_huge_entry_costs_no_more_than_its_head_and_a_slow_read_holds_up_no_other() {
    needs!("fuse");
    let s = Sandbox::new();
    let size = 1u64 << 40;
    let file = File::create(s.at("a.cecal")).unwrap();
    let small = build::cecal_record(b"small", size + 22, 4, xxhash_rust::xxh3::xxh3_128(b"tail"));
    file.write_all_at(&build::cecal_header(26 + size, 2), 0).unwrap();
    file.write_all_at(
        &[b"tail".to_vec(), build::cecal_record(b"huge", 26, size, 0), small].concat(),
        size + 22,
    )
    .unwrap();
    assert_eq!(s.ok("arcfs mount a.cecal mnt; tail -c4 mnt/huge").out, "tail");
    assert!(bytes_read(s.server()) < 1 << 20);

    // Checking a terabyte takes far longer than the test may.
    s.ok("arcfs unmount mnt; arcfs mount --verify always a.cecal mnt");
    let server = s.server();
    s.ok("for i in 1 2 3 4 5 6 7 8 9; do dd if=mnt/huge of=/dev/null bs=1M skip=${i}000 count=1 >/dev/null 2>&1 & done");
    eventually("the check is under way", || bytes_read(server) > 1 << 25);
    assert_eq!(s.ok("cat mnt/small").out, "tail");
    s.ok(&format!("kill {server}"));
}

#[test]
fn one_flipped_byte_fails_that_file_alone() {
    needs!("fuse");
    let bad = noise(1, 3_000_000);
    let good = noise(2, 5000);
    for mut archive in [
        build::cecal([("bad", &bad), ("good", &good)]),
        build::pak([("bad", &bad), ("good", &good)]),
    ] {
        let s = Sandbox::new();
        archive[2_900_000] ^= 1;
        s.write("a", archive);
        s.ok("arcfs mount a mnt --log-file log; ls mnt");
        assert_eq!(s.read("mnt/good"), good);
        assert!(s.sh("head -c1 mnt/bad").says("Input/output error").out.is_empty());
        assert_eq!(s.status()["damaged"][0]["path"], "bad");
        s.ok("arcfs status mnt").prints("damaged:");
        assert_eq!(s.text("log").unwrap().matches("bad: damaged").count(), 1);
        assert!(s.refuses("arcfs cat a bad", "checksum").out.is_empty());
        s.ok("arcfs unmount mnt; arcfs mount a mnt --verify never");
        assert_eq!(s.read("mnt/bad").len(), bad.len());
    }
}

#[test]
fn only_always_checks_an_entry_over_8_mib_before_its_first_byte() {
    needs!("fuse");
    let s = Sandbox::new();
    let mut archive = build::cecal([("over", vec![0; (8 << 20) + 1]), ("limit", vec![0; 8 << 20])]);
    archive[100] = 1;
    archive[9 << 20] = 1;
    s.write("a", archive);
    s.ok("arcfs mount a mnt; head -c1 mnt/over; fails head -c1 mnt/limit; arcfs unmount mnt");
    s.sh("arcfs mount a mnt --verify always; head -c1 mnt/over")
        .exits(1)
        .says("Input/output error");
}

#[test]
fn a_pak_entry_that_is_cut_short_or_no_container_is_damaged() {
    needs!("fuse");
    let s = Sandbox::new();
    let whole = build::container(b"0123456789", build::PEPPER);
    let stored = [
        ("whole", whole.clone()),
        ("cut", whole[..30].to_vec()),
        ("plain", vec![b'x'; 99]),
        ("tiny", vec![1; 5]),
    ];
    s.write("a.pak", build::pak_with(stored, build::PEPPER, |_| ()));
    s.ok("arcfs mount a.pak mnt --verify never");
    for name in ["cut", "plain", "tiny"] {
        s.sh(&format!("cat mnt/{name}")).exits(1).says("Input/output error");
    }
    assert_eq!(s.text("mnt/whole").unwrap(), "0123456789");
}

#[test]
fn odd_names_are_all_reachable_and_stay_inside() {
    needs!("fuse");
    let long = "n".repeat(300);
    let names = [
        "./a",
        "/b",
        "../c",
        r"d\e",
        &long,
        "dup",
        "dup",
        "x",
        "x/y",
        "nul\0",
        "",
        "f//g/",
        "@renamed/2-c",
    ];
    let entries = names.iter().enumerate().map(|(at, name)| (name, at.to_string()));
    for archive in [build::cecal(entries.clone()), build::pak(entries)] {
        let s = Sandbox::new();
        s.write("in/odd", archive);
        s.ok("arcfs mount in/odd mnt").says("@renamed").says("../c");
        let tree = s.tree("mnt");
        for (path, at) in [
            ("a", 0),
            ("b", 1),
            ("d/e", 3),
            ("dup", 5),
            ("x/@self", 7),
            ("x/y", 8),
            ("f/g", 11),
            ("@renamed/2-c", 12),
        ] {
            assert_eq!(tree[path], at.to_string().as_bytes(), "{path}");
        }
        assert_eq!(tree.values().collect::<std::collections::BTreeSet<_>>().len(), names.len());
        s.ok("arcfs extract in/odd in/out");
        assert_eq!((s.tree("in/out"), s.list("in").len()), (tree, 2));
        s.refuses("arcfs mount --strict in/odd other", "--strict");
        s.refuses("arcfs ls --strict in/odd", "--strict");
    }
}

#[test]
fn wine_finds_its_marker_in_every_folder_unless_case_matters() {
    needs!("fuse");
    let s = Sandbox::new();
    s.ok(&format!("{MOUNT}; cat mnt/.ciopfs mnt/ASSETS/ui/.ciopfs"));
    assert!(!s.ok("find mnt").out.contains("ciopfs"));
    s.ok(&format!(
        "arcfs unmount mnt; {MOUNT} --case sensitive; test ! -e mnt/.ciopfs -a ! -e mnt/ASSETS"
    ));
}

#[test]
fn two_spellings_are_one_file_and_leave_the_working_folder_alone() {
    needs!("fuse");
    let s = Sandbox::new();
    s.ok(MOUNT);
    let inode = |path| s.at(path).metadata().unwrap().ino();
    assert_eq!(inode("mnt/assets/ui"), inode("mnt/ASSETS/Ui"));
    assert_eq!(inode("mnt/assets/ui/panel.png"), inode("mnt/ASSETS/Ui/Panel.PNG"));
    assert!(s.ok("cd mnt/assets; ls ../ASSETS >/dev/null; /bin/pwd -P").out.ends_with("/assets\n"));
}

#[test]
fn it_works_on_a_kernel_that_lacks_any_one_feature() {
    needs!("fuse");
    let content: crate::support::Files =
        (0..900).map(|at| (format!("d/file-{at}"), noise(at, 100))).collect();
    for feature in ["readdirplus", "no-open", "parallel-dirops", "prefetch"] {
        let s = Sandbox::new();
        s.write("a", build::cecal(&content));
        s.ok(&format!("mkdir mod; ARCFS_WITHOUT={feature} arcfs mount a mod mnt"));
        assert!(s.tree("mnt") == content && s.tree("mnt") == content, "{feature}");
        s.write("mod/d/file-7", "new");
        s.becomes("mnt/d/file-7", Some("new"));
    }
}
