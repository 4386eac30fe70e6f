//! Valid inputs for each parser, and what the mutation test does with one: put it where that parser reads
//! it, with its checksums mended, then build the tree and read every entry.

use std::fs;
use std::path::{Path, PathBuf};

use super::build;

pub const TARGETS: [&str; 19] = [
    "cecal",
    "pak",
    "container",
    "volume",
    "shaders",
    "artifact",
    "namesym",
    "nwb",
    "oct",
    "import",
    "zip",
    "pck",
    "godot",
    "resource",
    "script",
    "vpk",
    "bsa",
    "merge",
    "record",
];

/// Valid inputs to start from.
pub fn seeds(target: &str, fixtures: &Path) -> Vec<Vec<u8>> {
    let read = |paths: &[&str]| {
        paths.iter().map(|path| fs::read(fixtures.join(path)).unwrap()).collect::<Vec<_>>()
    };
    let odd = [("a/b", "1"), ("A", "2"), ("../c", "3"), ("a/b", ""), ("@renamed/2-c", "4")];
    match target {
        "cecal" => {
            [read(&["cecal/names.cecal", "cecal/twocase.cecal"]), vec![build::cecal(odd)]].concat()
        }
        "pak" => {
            let mut index = Vec::new();
            let stored = odd
                .map(|(key, content)| (key, build::container(content.as_bytes(), build::PEPPER)));
            let data: Vec<u8> = stored.iter().flat_map(|(_, bytes)| bytes.clone()).collect();
            build::pak_with(stored, build::PEPPER, |plain| index = plain.clone());
            [
                read(&["pak/names.pak"]),
                vec![[vec![odd.len() as u8, data.len() as u8], data, index].concat()],
            ]
            .concat()
        }
        "container" => {
            read(&["pak/static/Game/Scripts/Player.lua", "pak/static/Game/Scripts/Empty.lua"])
        }
        "volume" => [600, 4096]
            .map(|size| whole_volume(&build::volume([("a", [7; 900]), ("a/b", [8; 900])], size)))
            .into(),
        "oct" => vec![
            build::texture(1, 2, 3, &[1; 24]),
            build::texture(31, 3, 2, &[2; 24]),
            build::sound(0, [2, 16, 8000], &[3; 8]),
            build::sound(3, [1, 8, 8000], b"OggS"),
        ],
        "import" => {
            read(&["previews/palette.png", "previews/grey-interlaced.png", "previews/24-bit.wav"])
        }
        "zip" => read(&[
            "frozen/patch-v1.zip",
            "zip/prefixed.zip",
            "zip/solid.7z",
            "zip/zip64.zip",
            "zip/lzma.zip",
            "rar/solid.rar",
            "rar/solid_simple_rar300.rar",
            "tar/small.tar",
        ]),
        "pck" => read(&[
            "godot/v1-3.2.3-zero-md5.pck",
            "godot/v3-4.6.3-patch.pck",
            "godot/v3-4.6.3-in-elf.bin",
            "godot/v1-3.2.3-in-pe.bin",
            "godot/handmade/v2-absolute-embedded.bin",
        ]),
        "godot" => {
            let mut seeds = Vec::new();
            for pack in ["godot/v1-3.2.3.pck", "godot/v3-4.6.3.pck", "godot/everything-4.6.3.pck"] {
                let assets = arcfs::Assets::builder().layer(fixtures.join(pack)).build().unwrap();
                seeds
                    .extend(assets.list("").iter().map(|path| assets.read(path).unwrap().unwrap()));
            }
            seeds
        }
        "resource" | "script" => {
            let magics: &[&[u8]] = if target == "script" { &[b"GDSC"] } else { &[b"RSRC", b"RSCC"] };
            let mut seeds = Vec::new();
            for pack in ["godot/everything-3.2.3.pck", "godot/everything-4.6.3.pck"] {
                let assets = arcfs::Assets::builder().layer(fixtures.join(pack)).build().unwrap();
                seeds.extend(assets.list("").iter().map(|path| assets.read(path).unwrap().unwrap()));
            }
            seeds.retain(|seed| magics.iter().any(|magic| seed.starts_with(magic)));
            if target == "script" {
                seeds.extend(read(&["godot/everything/3/tokens.gd", "godot/everything/4/tokens.gd"]));
            }
            seeds
        }
        "merge" => [
            r#"{"a":[1,{"id":1}],"b":"\u00e9"}~{"a":[1,{"id":1,"c":2.5}]}~{"b":1,"a":[1,{"id":1},3]}"#,
            "a,b\n1,\"x\ny\"\n~a,b\n2,\"x\ny\"\n~a,b\r\n1,z\r\n3,4",
        ]
        .map(Into::into)
        .into(),
        "record" => read(&["frozen/patch-v2/record"]),
        "vpk" => read(&["vpk/made-up-v2.vpk"]),
        "bsa" => {
            let mut seeds = read(&[
                "bethesda/made-up-v103.bsa",
                "bethesda/made-up-v2.ba2",
                "bethesda/made-up-v3-lz4.ba2",
            ]);
            seeds.push(
                b"\0\x01\0\0\x10\0\0\0\x01\0\0\0\x02\0\0\0\0\0\0\0\0\0\0\0d/f\0hashhashhi".into(),
            );
            seeds
        }
        "shaders" => vec![build::shader_index(&["a", "b"], 1)],
        "artifact" => [
            read(&["volume/artifacts_v2/5279c0bb20b596a3f887452a2647a52e6f38a2b8.nwba"]),
            vec![build::artifact("a", b"1XET"), [&b"NBJO\x02\0\x60\0"[..], &[0; 88]].concat()],
        ]
        .concat(),
        "namesym" => read(&["volume/namesym/game.namesym", "volume/cooked.names"]),
        _ => read(&[
            "volume/cooked.src/game/assets/Props/Flag.nwb",
            "volume/cooked.src/game/assets/shaders/glow.nwb",
        ]),
    }
}

fn whole_volume(segments: &build::Files) -> Vec<u8> {
    (0..segments.len())
        .flat_map(|number| segments[&build::segment_name("graphics", number)].clone())
        .collect()
}

/// Gives every container header in `bytes` the check that makes it count.
fn mend_containers(mut bytes: Vec<u8>) -> Vec<u8> {
    for at in 0..bytes.len().saturating_sub(23) {
        if bytes[at..].starts_with(b"PLYOBF") {
            let check = build::fnv32(&bytes[at..at + 20]);
            bytes[at + 20..at + 24].copy_from_slice(&check.to_le_bytes());
        }
    }
    bytes
}

/// A whole pak gets its header's check. Anything else is a count, a length, that much data, and a
/// plain index.
fn mend_pak(input: &[u8]) -> Vec<u8> {
    let mut pak = match input {
        [count, length, rest @ ..] if !input.starts_with(b"PLYPAK1") => {
            let (data, index) = rest.split_at(rest.len().min(usize::from(*length)));
            let header =
                build::pak_header((*count).into(), 32 + data.len() as u32, 24 + index.len() as u32);
            [header, mend_containers(data.into()), build::container(index, build::PEPPER)].concat()
        }
        _ => mend_containers(input.into()),
    };
    if pak.len() >= 32 {
        let check = build::fnv32(&pak[..24]);
        pak[24..28].copy_from_slice(&check.to_le_bytes());
    }
    pak
}

/// Gives each whole chunk its CRC.
fn mend_png(mut bytes: Vec<u8>) -> Vec<u8> {
    let mut at = 8;
    while let Some(length) =
        bytes.get(at..).and_then(|rest| rest.first_chunk()).map(|word| u32::from_be_bytes(*word))
        && let Some((checked, crc)) = bytes[at + 4..].split_at_mut_checked(4 + length as usize)
        && let Some(crc) = crc.first_chunk_mut()
    {
        *crc = build::crc32(checked).to_be_bytes();
        at += 12 + length as usize;
    }
    bytes
}

/// The input with its checksums made right, so that a change to it gets past them.
#[allow(dead_code, reason = "only the fuzzer calls it")]
pub fn mended(target: &str, input: &[u8]) -> Vec<u8> {
    match target {
        "pak" => mend_pak(input),
        "container" => mend_containers(input.into()),
        "import" if input.starts_with(b"\x89PNG") => mend_png(input.into()),
        _ => input.into(),
    }
}

/// Writes the input into `folder`, and returns the source to open and the source of names.
fn lay_out(target: &str, input: &[u8], folder: &Path) -> (PathBuf, PathBuf) {
    let write = |path: &str, bytes: &[u8]| {
        fs::create_dir_all(folder.join(path).parent().unwrap()).unwrap();
        fs::write(folder.join(path), bytes).unwrap();
    };
    let segment = |number| format!("source/{}", build::segment_name("graphics", number));
    let volume = |entries: &[(&str, &[u8])]| {
        write(&segment(0), &whole_volume(&build::volume(entries.iter().copied(), 1 << 30)));
    };
    let named =
        ["a", "project/props/flag/cloth", "engine/samplers/point"].map(|name| (name, &b"x"[..]));
    write("names/list.namesym", b"a\na/b\n");
    match target {
        "cecal" | "zip" | "pck" | "vpk" | "bsa" => write("source", input),
        "merge" => {
            for (layer, text) in ["source", "a", "b"].iter().zip(input.split(|&byte| byte == b'~'))
            {
                write(&format!("{layer}/file.csv"), text);
                write(&format!("{layer}/file"), text);
            }
        }
        "record" => {
            write("source/assets/data/levels.json", b"{}");
            write("a/assets/data/levels.json", b"{\"lives\": 99}");
            write("a/.arcfs-patch", input);
        }
        "godot" => {
            write("source/a.png.import", b"[remap]\npath=\"res://a.ctex\"");
            for path in ["project.binary", "a.ctex", "b.png.import", "b.png", "c.gd"] {
                write(&format!("source/{path}"), input);
            }
        }
        "resource" | "script" => {
            write("source/project.binary", b"ECFG\0\0\0\0");
            for target in ["sample", "fontdata", "scn", "res", "gdc"] {
                write(
                    &format!("source/{target}.remap"),
                    format!("[remap]\npath=\"res://a.{target}\"").as_bytes(),
                );
                write(&format!("source/a.{target}"), input);
            }
        }
        "oct" => {
            write("source/a.oct", input);
            write("source/b.oct", input);
            write("source/b.oct.wav", b"RIFF\x26\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x01\0\0\0\x02\0\0\0\x02\0\x10\0data\x02\0\0\0ab");
        }
        "import" => {
            write("source/t.oct", &build::texture(31, 1, 1, b"1234"));
            write("source/s.oct", &build::sound(0, [1, 8, 8000], b"1"));
            write("source/t.oct.png", &mend_png(input.into()));
            write("source/s.oct.wav", input);
        }
        "pak" => write("source", &mend_pak(input)),
        "container" => write("source/file", &mend_containers(input.into())),
        "volume" => {
            let size = input.get(8..10).map_or(0, |size| u16::from_le_bytes([size[0], size[1]]));
            for (number, bytes) in input.chunks(usize::from(size).max(200)).enumerate() {
                write(&segment(number), bytes);
            }
        }
        "shaders" => {
            // The volume holds the entries that the first records name, whatever those are.
            let mut bytes = whole_volume(&build::volume(
                [("shader/index.bin", input), ("x", b"1DHS"), ("y", b"")],
                1 << 30,
            ));
            for (record, hash) in [(1, input.get(140..204)), (2, input.get(359..423))] {
                if let Some(hash) = hash {
                    bytes[48 + 80 * record..][..64].copy_from_slice(hash);
                }
            }
            write(&segment(0), &bytes);
        }
        _ => {
            volume(&named);
            let name = [
                ("artifact", "a.nwba"),
                ("namesym", "b.namesym"),
                ("nwb", "assets/props/flag.nwb"),
            ];
            write(
                &format!("names/{}", name.iter().find(|(known, _)| *known == target).unwrap().1),
                input,
            );
        }
    }
    (folder.join("source"), folder.join("names"))
}

/// Returns how many entries were read, and the arguments of commands that read the input too.
pub fn exercise(target: &str, input: &[u8], folder: &Path) -> (usize, Vec<Vec<PathBuf>>) {
    let (source, names) = lay_out(target, input, folder);
    let mut read = 0;
    let mut layers = arcfs::Assets::builder().layer(&source).names(&names).merge(true);
    for overlay in ["a", "b"].map(|name| folder.join(name)).iter().filter(|path| path.exists()) {
        layers = layers.layer(overlay);
    }
    if let Ok(assets) = layers.build() {
        for path in assets.list("") {
            assert!(
                path.split('/')
                    .all(|part| !matches!(part, "" | "." | "..") && !part.contains('\0')),
                "{path:?}"
            );
            read += usize::from(matches!(assets.read(&path), Ok(Some(_))));
        }
    }
    let checked = if target == "artifact" { names } else { source };
    let commands: &[&str] = match target {
        "oct" | "import" | "godot" | "resource" | "script" => &["ls --hash --previews"],
        _ => &["verify", "info"],
    };
    let arguments =
        |words: &&str| words.split(' ').map(Into::into).chain([checked.clone()]).collect();
    (read, commands.iter().map(arguments).collect())
}
