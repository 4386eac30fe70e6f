//! Zip and 7z archives that other programs wrote.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use crate::support::{Sandbox, files, fixture, noise, try_tree};

fn samples() -> Vec<String> {
    let names = fs::read_dir(fixture("zip"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name != "source" && !name.starts_with("odd-")).collect()
}

#[test]
fn every_sample_mounts_and_verifies() {
    needs!("fuse");
    let s = Sandbox::new();
    let source = try_tree(&fixture("zip/source")).unwrap();
    assert_eq!(samples().len(), 18);
    for name in samples() {
        s.ok(&format!("cp $F/zip/{name} any; arcfs verify any; arcfs mount --strict any mnt"));
        assert!(s.tree("mnt") == source, "{name}");
        s.ok("arcfs unmount mnt");
    }
    s.ok("arcfs run $F/zip/solid.7z mnt -- test -d mnt/empty; arcfs run $F/zip/deflate.zip mnt -- test -d mnt/empty");
}

#[test]
fn bytes_before_and_after_a_zip_mean_nothing() {
    let s = Sandbox::new();
    for name in ["deflate", "stored", "zip64"] {
        s.ok(&format!("(echo stub; cat $F/zip/{name}.zip; echo signature) > a.exe; arcfs diff a.exe $F/zip/source"));
    }
}

#[test]
fn the_library_reads_them() {
    let assets = arcfs::Assets::builder().layer(fixture("zip/solid.7z/d")).build().unwrap();
    assert_eq!(assets.read("text.txt").unwrap(), fs::read(fixture("zip/source/d/text.txt")).ok());
}

#[test]
fn no_damage_gives_wrong_bytes_or_a_panic() {
    let s = Sandbox::new();
    let source = try_tree(&fixture("zip/source")).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for name in samples() {
        let whole = fs::read(fixture("zip").join(&name)).unwrap();
        for _ in 0..60 {
            let mut bytes = whole.clone();
            // The index is at the end.
            let at = bytes.len()
                - 1
                - random.usize(..if bytes.len().is_multiple_of(2) { 400 } else { bytes.len() });
            bytes[at] ^= 1 << random.u8(..8);
            s.write("damaged", bytes);
            let Ok(assets) = arcfs::Assets::builder().layer(s.at("damaged")).build() else {
                continue;
            };
            for (path, content) in &source {
                assert!(
                    assets.read(path).ok().flatten().is_none_or(|read| read == *content),
                    "{name} at {at}"
                );
            }
        }
    }
}

#[test]
fn names_in_other_encodings() {
    let s = Sandbox::new();
    for label in ["shift_jis", "CP932"] {
        assert_eq!(
            s.ok(&format!("arcfs ls $F/zip/odd-shift-jis.zip --encoding {label}")).out,
            "表/ソ.txt\n"
        );
    }
    s.refuses("arcfs ls $F/zip/deflate.zip --encoding klingon", "cp866");
}

#[test]
fn what_cannot_be_read_is_refused_with_the_way_out() {
    needs!("zip", "7z");
    let s = Sandbox::new();
    s.write("big", noise(1, 200_000));
    s.write("a.rar", b"Rar!\x1a\x07\0 and so on");
    s.ok("zip -qP x crypt.zip big; 7z a -px data.7z big; 7z a -px -mhe=on header.7z big; 7z a -px -mem=AES256 aes.zip big
          zip -qs 64k split.zip big; 7z a -v64k parts.7z big; 7z a -v64k parts.zip big; zip -q whole.zip big; head -c 9000 whole.zip > cut.zip");
    for (names, cause) in [
        ("crypt.zip data.7z header.7z aes.zip", "encrypted"),
        ("split.zip split.z01 split.z02 parts.7z.001 parts.7z.002 parts.zip.001", "split"),
    ] {
        for name in names.split(' ') {
            let ran = s.refuses(&format!("arcfs ls {name}"), "give the folder").says(name);
            assert!(ran.err.split_once(name).unwrap().1.contains(cause), "{}", ran.err);
        }
    }
    s.refuses("arcfs ls cut.zip", "cut off");
    s.refuses("arcfs ls a.rar", "a damaged RAR");
    s.refuses("arcfs cat $F/zip/odd-greedy.zip a", "limit of 1024 MiB");
}

#[test]
fn an_entry_that_expands_past_its_size_is_damaged() {
    needs!("fuse");
    let s = Sandbox::new();
    let ran = s.sh("arcfs verify $F/zip/odd-overlong.zip").exits(1);
    assert_eq!(ran.out.matches("expands past its stated size").count(), 3);
    s.ok("arcfs mount $F/zip/odd-overlong.zip mnt; fails cat mnt/small; fails cat mnt/large; cat mnt/sound >/dev/null");
    assert_eq!(s.status()["damaged_count"], 2);
}

#[test]
fn links_are_skipped_and_programs_stay_executable() {
    needs!("fuse", "zip", "7z");
    let s = Sandbox::new();
    s.write("src/run", "#!/bin/sh\necho ran");
    s.ok("cd src; chmod +x run; ln -s /etc/passwd link; zip -qy ../a.zip *; 7z a ../a.7z * -snl || 7z a ../a.7z *");
    for name in ["a.zip", "a.7z"] {
        assert_eq!(
            s.ok(&format!("arcfs run {name} mnt -- sh -c 'ls mnt; mnt/run'"))
                .says("link: a link")
                .out,
            "run\nran\n"
        );
    }
}

#[test]
fn seeking_reads_the_archive_once_and_a_new_download_shows() {
    needs!("fuse", "zip", "7z");
    let s = Sandbox::new();
    let content: Vec<u8> = noise(1, 12 << 20).iter().map(|byte| byte & 15).collect();
    s.write("big", &content);
    for make in ["zip -q1 new.zip big; mv new.zip a", "7z a -mx1 new.7z big; mv new.7z a"] {
        s.ok(&format!("{make}; mkdir -p tmp; TMPDIR=$PWD/tmp arcfs mount a mnt"));
        let file = File::open(s.at("mnt/big")).unwrap();
        let mut random = fastrand::Rng::with_seed(2);
        let mut piece = [0; 100];
        for at in (0..200).map(|_| random.usize(..content.len() - 100)) {
            file.read_exact_at(&mut piece, at as u64).unwrap();
            assert_eq!(piece, content[at..at + 100]);
        }
        let read: usize = s
            .ok(&format!("grep -oP 'rchar: \\K.*' /proc/{}/io", s.server()))
            .out
            .trim()
            .parse()
            .unwrap();
        assert!(read < 2 * s.read("a").len(), "{read}");
        assert!(s.list("tmp").is_empty());
        drop(file);
        s.write_all("src", &files(&[("big", "new")]));
        s.ok("cd src; zip -q ../new.zip big; mv ../new.zip ../a");
        s.becomes("mnt/big", Some("new"));
        s.ok("arcfs unmount mnt");
    }
}
