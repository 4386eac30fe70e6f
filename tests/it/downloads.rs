//! RAR and tar archives, single files, and what every kind of download keeps of its entries.

use std::fs;

use crate::support::{Sandbox, files, fixture, noise, try_tree};

const RARS: [&str; 5] =
    ["solid", "multifile", "stored_blake2", "solid_simple_rar300", "compressed_text_rar300"];
const TAR_OPTIONS: [&str; 5] = ["", "--gzip", "--xz", "--bzip2", "--zstd"];

#[test]
fn a_rar_holds_what_unar_finds_in_it() {
    needs!("unar");
    let s = Sandbox::new();
    for name in RARS {
        s.ok(&format!(
            "cp $F/rar/{name}.rar any; arcfs verify any
             unar -q -D -o theirs/{name} $F/rar/{name}.rar; arcfs extract any ours/{name}"
        ));
        let theirs = s.tree(&format!("theirs/{name}"));
        assert!(!theirs.is_empty());
        assert_eq!(s.tree(&format!("ours/{name}")), theirs, "{name}");
    }
}

#[test]
fn an_encrypted_or_split_rar_is_refused_with_the_way_out() {
    let s = Sandbox::new();
    s.refuses("arcfs ls $F/rar/refused/password_aes.rar", "encrypted").says("unpack");
    s.refuses("arcfs ls $F/rar/refused/header_encrypted.rar", "encrypted").says("unpack");
    s.refuses("arcfs ls $F/rar/refused/multivol.part1.rar", "split").says("unpack");
}

#[test]
fn a_tar_is_read_with_every_compressor() {
    needs!("fuse", "tar", "xz", "bzip2", "zstd", "bsdtar");
    let s = Sandbox::new();
    s.ok("cp -r $F/zip/source source");
    s.write("source/large.bin", noise(1, 3 << 20));
    s.write(&format!("source/{}/long", "name".repeat(40)), "long");
    for program in ["tar", "bsdtar"] {
        for option in TAR_OPTIONS {
            s.ok(&format!("{program} -cf any {option} -C source .; arcfs verify any"));
            s.ok("arcfs run any mnt -- diff -r source mnt");
        }
    }
}

#[test]
fn a_tar_that_is_cut_off_is_refused() {
    needs!("tar", "xz", "bzip2", "zstd");
    let s = Sandbox::new();
    s.write("source/a.bin", noise(1, 300_000));
    for option in TAR_OPTIONS {
        s.ok(&format!("tar -cf m.tar {option} source; truncate -s 200000 m.tar"));
        s.refuses("arcfs ls m.tar", "m.tar");
    }
}

#[test]
fn no_damage_to_a_rar_or_a_compressed_tar_gives_wrong_bytes() {
    needs!("tar");
    let s = Sandbox::new();
    let mut random = fastrand::Rng::with_seed(1);
    s.ok("cp $F/rar/*.rar .; tar -czf source.tgz -C $F/zip/source .");
    for name in s.list(".") {
        s.ok(&format!("rm -rf out; arcfs extract {name} out"));
        let expected = try_tree(&s.at("out")).unwrap();
        let whole = s.read(&name);
        for _ in 0..80 {
            let mut bytes = whole.clone();
            let at = random.usize(..bytes.len());
            bytes[at] ^= 1 << random.u8(..8);
            s.write("damaged", bytes);
            let Ok(assets) = arcfs::Assets::builder().layer(s.at("damaged")).build() else {
                continue;
            };
            for (path, content) in &expected {
                if let Ok(Some(read)) = assets.read(path) {
                    assert!(read == *content, "{name} at {at}");
                }
            }
        }
    }
}

#[test]
fn a_tar_that_holds_a_zip_is_not_read_as_that_zip() {
    needs!("tar");
    let s = Sandbox::new();
    fs::copy(fixture("zip/stored.zip"), s.at("inner.zip")).unwrap();
    assert_eq!(s.ok("tar -cf outer inner.zip; arcfs ls outer").out, "inner.zip\n");
}

#[test]
fn entries_keep_their_times_and_links_that_stay_inside_work() {
    needs!("fuse", "tar", "zip", "7z");
    let s = Sandbox::new();
    s.write("m/d/a.txt", "a");
    s.ok("cd m; touch -d @1500000000 d/a.txt; ln -s d/a.txt file; ln -s d folder; ln -s /etc/passwd out
          zip -qry ../m.zip .; tar -czf ../m.tgz .; 7z a -snl ../m.7z .");
    for name in ["m.zip", "m.tgz", "m.7z"] {
        s.ok(&format!("arcfs mount {name} mnt")).says("out");
        assert_eq!(s.tree("mnt"), files(&[("d/a.txt", "a"), ("file", "a"), ("folder/a.txt", "a")]));
        assert_eq!(s.ok("stat -c %Y mnt/d/a.txt; arcfs unmount mnt").out, "1500000000\n", "{name}");
    }
}

#[test]
fn any_file_can_be_a_mod_unless_it_is_a_broken_archive() {
    let s = Sandbox::new();
    s.write("game/Data/base.esm", "game");
    s.write("mods/Ships.esp", "ships");
    assert_eq!(
        s.ok("arcfs ls game --mods mods --into Data").out,
        "Data/Ships.esp\nData/base.esm\n"
    );
    s.write("mods/Page.zip", "<html>Please sign in</html>");
    s.refuses("arcfs ls game --mods mods --into Data", "Page.zip");
    s.ok("cp $F/zip/stored.zip map.pk3");
    assert_eq!(s.ok("arcfs ls game 'loose:map.pk3 -> Data'").out, "Data/base.esm\nData/map.pk3\n");
}
