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

/// Builds trees by random steps, appends each step to a tar, and compares arcfs's tree with what GNU tar extracts.
#[test]
fn a_tar_holds_what_tar_extracts() {
    needs!("tar", "unix");
    let s = Sandbox::new();
    let long = "n".repeat(120);
    let names = ["a", "b", "c", "d/e", &long];
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let format = [
            "gnu",
            "oldgnu",
            "posix --sparse-version=0.0",
            "posix --sparse-version=0.1",
            "posix --sparse-version=1.0",
        ][seed as usize % 5];
        let mut script = format!(
            "rm -rf source theirs ours m.tar; mkdir -p source/d theirs; cd source; for name in {}; do echo $name > $name; done\n",
            names.join(" ")
        );
        for step in 0..10 {
            let [name, other, third] = [(); 3].map(|()| random.choice(names).unwrap());
            script += &match random.u8(..4) {
                0 => format!("rm {name}; echo {step} > {name}"),
                1 if name != other => format!("ln -f {other} {name} || true"),
                2 => format!(
                    "rm {name}; for at in $(seq {}); do echo {step} | dd of={name} bs=8k seek=$((at * 2)) status=none; done; truncate -s +9000 {name}",
                    random.u8(1..30)
                ),
                _ => "true".into(),
            };
            script +=
                &format!("; tar -rf ../m.tar --format={format} --sparse {name} {other} {third}\n");
        }
        s.ok(&(script + "cd ..; tar -xf m.tar -C theirs; gzip -c m.tar > m.tgz; arcfs extract m.tar ours; arcfs diff m.tgz theirs"));
        assert!(s.tree("ours") == s.tree("theirs"), "seed {seed}");
    }
}

#[test]
fn odd_tars_are_read_or_named_for_what_they_are() {
    needs!("tar", "bsdtar", "xz", "bzip2", "zstd");
    let s = Sandbox::new();
    let long = "n".repeat(150);
    s.write(&format!("source/{long}"), "long");
    for option in TAR_OPTIONS {
        s.ok(&format!("bsdtar -cf - {option} -C source . | cat > piped; truncate -s %10240 piped"));
        assert_eq!(s.ok(&format!("arcfs cat piped {long}")).out, "long", "{option}");
    }
    // GNU tar writes a long name's header with no magic if the archive is of the oldest format.
    let mut old = s.ok(&format!("tar -c --format=gnu -C source {long}")).bytes;
    for header in [0, 1024] {
        let header = &mut old[header..header + 512];
        header[257..265].fill(0);
        header[148..156].fill(b' ');
        let sum: u32 = header.iter().map(|&byte| u32::from(byte)).sum();
        header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
    s.write("old.tar", old);
    assert_eq!(s.ok("arcfs ls old.tar").out, s.ok("tar -tf old.tar").out);
    assert_eq!(s.ok("tar -cf empty.tar -T /dev/null; arcfs ls empty.tar").out, "");
    s.refuses("head -c 1024 old.tar > m.tar.001; arcfs ls m.tar.001", "split");
}

/// A block of RAR 5 that is shorter than 128 bytes.
fn rar_block(body: &[u8]) -> Vec<u8> {
    let checked = [&[body.len() as u8], body].concat();
    [&crate::support::build::crc32(&checked).to_le_bytes(), &checked[..]].concat()
}

fn rar_file(content: &str, extra: &[u8]) -> Vec<u8> {
    let size = content.len() as u8;
    let crc = crate::support::build::crc32(content.as_bytes()).to_le_bytes();
    let body =
        [&[2, 3, extra.len() as u8, size, 4, size, 32], &crc[..], &[0, 0, 1, b'a'], extra].concat();
    [rar_block(&body), content.into()].concat()
}

#[test]
fn a_rar_gives_the_newest_version_also_behind_a_program_and_must_have_its_end() {
    let s = Sandbox::new();
    let start = [&b"Rar!\x1a\x07\x01\0"[..], &rar_block(&[1, 0, 0])].concat();
    let version_one = [3, 4, 0, 1];
    let cut_off = [start, rar_file("old", &version_one), rar_file("new", &[])].concat();
    s.write("cut.rar", &cut_off);
    s.refuses("arcfs verify cut.rar", "cut off");
    s.write("versions.rar", [cut_off, rar_block(&[5, 0, 0])].concat());
    assert_eq!(s.ok("arcfs ls versions.rar; arcfs cat versions.rar a").out, "a\nnew");

    // A real self-extractor has both signatures among its constants.
    s.write(
        "program",
        [b"MZRar!\x1a\x07\0Rar!\x1a\x07\x01\0".to_vec(), noise(1, 200_000)].concat(),
    );
    for name in RARS {
        s.ok(&format!(
            "cat program $F/rar/{name}.rar > self.exe; arcfs diff $F/rar/{name}.rar self.exe"
        ));
    }
    s.sh("head -c -7 $F/rar/compressed_text_rar300.rar > old.rar; arcfs verify old.rar")
        .exits(1)
        .prints("no end block");
}

#[test]
fn a_tar_with_a_volume_label_is_read() {
    let s = Sandbox::new();
    s.ok("echo hello > a.txt; tar -cf labelled.tar --label=Backup a.txt");
    assert_eq!(s.ok("arcfs ls labelled.tar; arcfs cat labelled.tar a.txt").out, "a.txt\nhello\n");
}

#[test]
fn a_loose_file_is_a_duplicate_of_an_entry_with_its_content() {
    let s = Sandbox::new();
    s.ok("mkdir game mod; echo same > game/a.txt; cp game/a.txt mod/b.txt; arcfs pack game game.cecal --all");
    s.ok("arcfs info game.cecal --overlay mod --json | tr -d ' \\n'")
        .prints(r#""paths":["a.txt","b.txt"]"#);
}

#[test]
fn a_long_name_with_a_line_end_is_whole_in_a_pax_header() {
    needs!("tar", "unix");
    let s = Sandbox::new();
    s.write(&format!("source/{}\nend", "long".repeat(30)), "content");
    s.ok("tar -cf mod.tar --format=pax -C source .; arcfs extract mod.tar out");
    assert_eq!(s.tree("out"), s.tree("source"));
}
