//! Foreign, cut-off, inconsistent and oversized input.

use std::os::unix::fs::FileExt;

use crate::support::{Sandbox, build, fixture, is_windows};

fn patched(mut bytes: Vec<u8>, at: usize, patch: &[u8]) -> Vec<u8> {
    bytes[at..at + patch.len()].copy_from_slice(patch);
    bytes
}

fn bad_files() -> Vec<(Vec<u8>, &'static str)> {
    let cecal = build::cecal([("a.csv", "abc")]);
    let pak = build::pak([("a.lua", "abc")]);
    let volume = || build::volume([("a", "abc"), ("b", "abc")], 4096).into_values().next().unwrap();
    vec![
        (vec![], "empty"),
        (b"hello, this is some text".to_vec(), "not an archive"),
        (b"version https://git-lfs.github.com/spec/v1\n".to_vec(), "git lfs pull"),
        (b"PK\x03\x04 and so on".to_vec(), "zip"),
        (b"PACK\x0c\0\0\0\0\0\0\0".to_vec(), "Quake"),
        ([&[7; 999][..], b"\xe1\x12\x6f\x5a", &[0; 200]].concat(), "Unreal"),
        (build::container(b"print()", build::PEPPER), "PLYOBF"),
        (cecal[..4].to_vec(), "cut off"),
        (cecal[..20].to_vec(), "cut off"),
        (cecal[..cecal.len() - 1].to_vec(), "cut off"),
        (patched(cecal.clone(), 6, &[2]), "version 2 is unsupported"),
        (patched(cecal.clone(), 22, &[1]), "unsupported"),
        (patched(cecal.clone(), 29, &[1]), "unsupported flags"),
        (patched(cecal.clone(), 10, &[0]), "never finished"),
        (patched(cecal.clone(), 18, &[0xff; 4]), "do not fit"),
        (patched(cecal.clone(), 41, &[0xff; 8]), "outside"),
        (pak[..pak.len() - 1].to_vec(), "cut off"),
        (patched(pak.clone(), 8, &[2]), "version 2 is unsupported"),
        (patched(pak.clone(), 12, &[9]), "checksum"),
        (patched(pak.clone(), 0, &build::pak_header(u32::MAX, 59, 53)), "cannot hold"),
        (patched(pak.clone(), 0, &build::pak_header(1, 0, 53)), "container"),
        (patched(pak.clone(), 100, &[9]), "--pepper"),
        (patched(volume(), 6, b"2"), "version 2 is unsupported"),
        (patched(volume(), 8, &[0; 8]), "inconsistent"),
        (patched(volume(), 24, &[0xff; 8]), "inconsistent"),
        (patched(volume(), 120, &[0xff; 8]), "outside"),
        (patched(volume(), 128, &build::name_hash("a")), "twice"),
        (volume()[..225].to_vec(), "cut off"),
    ]
}

#[test]
fn each_bad_file_is_named_with_its_cause() {
    let s = Sandbox::new();
    for (bytes, cause) in bad_files() {
        s.write("game.bin", bytes);
        for command in [
            "ls game.bin",
            "info game.bin",
            "cat game.bin a",
            "verify game.bin",
            "extract game.bin out",
        ] {
            s.refuses(&capped(command), cause).says("game.bin");
        }
    }
    needs!("unix");
    s.refuses("mkfifo pipe; arcfs ls pipe", "not a regular file");
    s.refuses("arcfs ls nowhere", "nowhere: No such file");
    assert!(!s.at("out").exists());
}

#[test]
fn a_refused_archive_leaves_no_mount_and_no_mount_point() {
    needs!("fuse");
    let s = Sandbox::new();
    for (bytes, cause) in bad_files() {
        s.write("game.bin", bytes);
        s.refuses("arcfs mount game.bin new/mnt", cause).says("game.bin");
        assert!(s.mounts() == 0 && !s.at("new").exists());
    }
}

#[test]
fn a_volume_with_a_segment_missing_is_damaged_and_not_loose_files() {
    for (number, cause) in
        [(0, "first segment"), (4, "segment 4 of the volume is missing"), (10, "segment 10")]
    {
        let s = Sandbox::new();
        s.ok(&format!(
            "cp -r $F/volume/straddle res; rm res/{}",
            build::segment_name("graphics", number)
        ));
        s.refuses("arcfs ls res", cause);
        s.refuses(&format!("arcfs ls res/{}", build::segment_name("graphics", 2)), "missing");
        assert_eq!(s.ok("arcfs ls loose:res").out.lines().count(), 10);
    }
}

#[test]
fn every_cut_of_a_sample_is_refused() {
    let s = Sandbox::new();
    for sample in ["cecal/names.cecal", "pak/names.pak", "volume/empty_file/eda18e57f4796c04.vol"] {
        let whole = std::fs::read(fixture(sample)).unwrap();
        for length in 0..whole.len() {
            s.write("cut", &whole[..length]);
            assert!(
                arcfs::Assets::builder().layer(s.at("cut")).build().is_err(),
                "{sample} at {length}"
            );
        }
    }
}

/// Under a cap on memory and on processor time.
fn capped(command: &str) -> String {
    // Wine reserves more address space than that for itself.
    let memory = if is_windows() { "" } else { "-v 1000000" };
    format!("ulimit {memory} -t 20; arcfs {command}")
}

#[test]
fn past_a_limit_it_refuses_at_once() {
    let s = Sandbox::new();
    s.write("long", build::cecal([("a/".repeat(9000), "")]));
    s.refuses(&capped("ls long"), "over the limit of 16384");
    s.write("deep", build::pak([("a/".repeat(513), "")]));
    s.refuses(&capped("ls deep"), "over the limit of 512");

    let sparse = std::fs::File::create(s.at("many")).unwrap();
    sparse.write_all_at(&build::cecal_header(26, 2_000_000_000), 0).unwrap();
    sparse.set_len(100 << 30).unwrap();
    s.refuses(&capped("ls many"), "over the limit of 10000000");

    // Each record claims the one long key.
    let key = |at| if at == 0 { "k".repeat(16_000) } else { String::new() };
    let share = |index: &mut Vec<u8>| {
        for record in index.chunks_mut(24).take(70_000) {
            record[16..].copy_from_slice(&(16_000u64 << 32).to_le_bytes());
        }
    };
    s.write(
        "shared",
        build::pak_with((0..70_000).map(|at| (key(at), vec![])), build::PEPPER, share),
    );
    s.refuses(&capped("ls shared"), "over the limit of 1 GiB");
}

#[test]
fn below_the_limits_hostile_shapes_work() {
    needs!("fuse");
    let s = Sandbox::new();
    s.write("same", build::cecal((0..100_000).map(|_| ("one", ""))));
    s.write("flat", build::cecal((0..300_000).map(|at| (format!("d/{at}"), ""))));
    s.write("deep", build::cecal((0..200).map(|at| (format!("{at}/{}f", "d/".repeat(510)), "x"))));
    for (archive, count) in [("same", "100000\n"), ("flat", "300000\n"), ("deep", "200\n")] {
        let listed = s.ok(&capped(&format!("ls {archive} | sort -u | wc -l")));
        assert!(listed.out == count && listed.err.len() < 1000, "{archive}");
        assert_eq!(
            s.ok(&format!("arcfs run {archive} {archive} mnt -- find mnt -type f | wc -l")).out,
            count
        );
    }
    s.ok("arcfs conflicts deep deep >/dev/null; arcfs diff deep deep; arcfs verify deep; arcfs info deep");
}

#[test]
fn names_stay_text_in_a_terminal_and_in_json() {
    let s = Sandbox::new();
    s.write(
        "a.pak",
        build::pak([(&b"evil\x1b[2J\n\xff.lua"[..], "x"), (b"../\x1b]0;title\x07", "y")]),
    );
    s.write("b.pak", build::pak([("b", "x")]));
    s.ok("arcfs ls a.pak").prints(r"evil\x1b[2J\n\xff.lua");
    assert_eq!(s.ok("arcfs ls a.pak --json").json()["files"][1]["path"], "evil\x1b[2J\n\\xff.lua");
    for command in [
        "ls -l a.pak",
        "info a.pak",
        "diff a.pak b.pak",
        "conflicts b.pak a.pak a.pak",
        "pack a.pak c.cecal",
    ] {
        let ran = s.sh(&format!("arcfs {command}"));
        assert!(!(ran.out + &ran.err).contains(['\x1b', '\x07']), "{command}");
    }
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is() {
    let s = Sandbox::new();
    s.write(
        "a",
        build::cecal(
            (0..30_000)
                .map(|at| (format!("file-{at}"), vec![0; if at == 0 { 1 << 20 } else { 0 }])),
        ),
    );
    for command in ["ls a", "ls a --json", "cat a file-0"] {
        assert!(s.ok(&format!("set -o pipefail; arcfs {command} | head -c1")).err.is_empty());
        s.refuses(
            &format!("arcfs {command} >/dev/full"),
            if is_windows() { "Disk full" } else { "No space left" },
        );
    }
}

#[test]
fn bad_usage_exits_with_2() {
    let s = Sandbox::new();
    for command in [
        "",
        "ls",
        "bogus",
        "mount .",
        "cat .",
        "extract .",
        "pack .",
        "diff .",
        "run . mnt",
        "ls . --pepper 1",
    ] {
        assert!(!s.sh(&format!("arcfs {command}")).exits(2).err.is_empty());
    }
    s.ok("$NATIVE mount --help").prints("8 MiB");
}
