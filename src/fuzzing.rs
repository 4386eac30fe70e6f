//! The entry points for `tools/fuzz`: each hands some bytes straight to one parser, with no disk and no mount.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use rustix::fs::{MemfdFlags, memfd_create};

use crate::disk::Disk;
use crate::disk::disk_file::DiskFile;
use crate::engine::godot::assets::{Kind, translation};
use crate::engine::godot::project::{self, Additions, ProjectFile};
use crate::engine::godot::stubs;
use crate::engine::references::scan;
use crate::error::Result;
use crate::format::{OpenOptions, Payload};
use crate::godot::resource::Resource;
use crate::godot::script::Script;
use crate::godot::settings::Settings;
use crate::image::png;
use crate::layer::{Archive, DerivedFile, File, Filter, Input, LayerId, Target, formats, lists};
use crate::merge::{self, Text};
use crate::pak::{self, Pepper, container, media::Media};
use crate::path::{self, Case};
use crate::sound::{ogg, wav};
use crate::tree::combine::Origins;
use crate::tree::{layout, placement::fomod};
use crate::volume::{artifact, namesym, nwb, shaders};

/// Content beyond this is not read, since a few bytes can stand for gigabytes.
const MOST_READ: usize = 64 << 10;
const MOST_ENTRIES_READ: usize = 16;
const ASSET_NAMES: &str =
    "project.binary a.gltf a.glb a.obj a.mtl a.json a.tscn a.scn a.import a.csv a.gd a.lua a.js";

/// Parses `input` as the target of this name. An error is as good an outcome as any; a panic is not.
pub fn parse(target: &str, input: &[u8]) {
    let text = || String::from_utf8_lossy(input);
    match target {
        "cecal" | "pak" | "volume" | "zip" | "pck" | "vpk" | "bsa" => _ = archive(input),
        "container" => _ = scrambled(input),
        "shaders" => _ = shaders::parse(input).and_then(shaders::unite),
        "artifact" => {
            _ = artifact::read(&source(input));
            _ = artifact::parse_list(&text());
        }
        "namesym" => _ = input.split(|&byte| byte == b'\n').filter_map(namesym::name).count(),
        "nwb" => nwb::candidates(b"assets/props/flag.nwb", input, |_| {}),
        "oct" => polyphase_asset(input),
        "import" => {
            _ = wav::decode(input);
            _ = ogg::split(input).and_then(|(pages, _)| ogg::join(pages));
            if png::check(input).is_ok_and(|dimensions| dimensions.pixel_count() < MOST_READ as u64)
            {
                assert!(png::decode(input).is_ok(), "an image that passes its check must decode");
            }
        }
        "godot" => godot_file(input),
        "resource" => godot_resource(input),
        "script" => godot_script(input),
        "merge" => merge_versions(input),
        "record" => {
            for origin in
                Origins::read(&Payload::in_memory(input.into())).unwrap_or_default().0.values()
            {
                origin.rebuild(b"{\"lives\": 99}");
            }
        }
        "references" => {
            for name in ASSET_NAMES.split(' ') {
                let references = scan::scanner(name.as_bytes()).expect("it has a scanner")(input);
                assert!(references.iter().all(|reference| reference.offset <= input.len()));
            }
        }
        "fomod" => _ = fomod::choices(input),
        // The lines of a list are looked for on disk, so here they start from a place where nothing can be.
        "list" => {
            let list = Path::new("/dev/null/list");
            _ = lists::text::parse(&Disk::default(), list, &text(), &Target::Automatic);
        }
        _ => panic!("there is no target called {target}"),
    }
}

/// An open file that lies in memory.
fn source(input: &[u8]) -> DiskFile {
    let mut file =
        std::fs::File::from(memfd_create("input", MemfdFlags::CLOEXEC).expect("there is memory"));
    file.write_all(input).expect("there is memory");
    DiskFile::new(file, Path::new("input"), "input".into(), None).expect("it is a regular file")
}

fn file(input: &[u8]) -> File {
    let origin = Input::new(LayerId::unused(), b"");
    DerivedFile::new(Payload::in_memory(input.into()), origin, Vec::new(), UNIX_EPOCH).into()
}

fn read(payload: &Payload) -> Result<Vec<u8>> {
    if payload.size() <= MOST_READ as u64 { payload.read() } else { payload.head(MOST_READ) }
}

/// Opens an archive, lays it out as folders, and reads its first entries.
fn archive(input: &[u8]) -> Result<()> {
    let source = source(input);
    let Some(format) = formats::recognise(&source)? else {
        return formats::explain(&source).map(drop);
    };
    let options = OpenOptions::default();
    let archive = Arc::new(Archive::new((format.open)(source, &options)?, LayerId::unused()));
    archive.faults();
    for entry in 0..archive.len().min(MOST_ENTRIES_READ) {
        _ = archive.open(entry).and_then(|payload| read(&payload));
    }
    let laid_out = layout::lay_out(&archive, None, Case::Insensitive, &Filter::default())?;
    laid_out.root.walk(b"", &mut |listed, _| {
        let is_safe = |name: &[u8]| !matches!(name, b"" | b".") && path::is_safe(name);
        assert!(listed.split(|&byte| byte == b'/').all(is_safe), "{}", path::Escaped(listed));
    });
    Ok(())
}

fn scrambled(input: &[u8]) -> Result<Vec<u8>> {
    let stored = Payload::in_memory(input.into());
    let Some(header) = container::Header::of(&stored)? else { return Ok(Vec::new()) };
    read(&header.unscramble(stored, Pepper::default(), container::DAMAGED))
}

fn polyphase_asset(input: &[u8]) {
    if let Some(media) = Media::parse(input, input.len() as u64) {
        media.head_for(input, media.content, 4);
    }
    let registry = pak::asset::Registry(input.into());
    _ = registry.entries().count();
    registry.with_lines(&[b"a,b".into()]);
}

fn godot_file(input: &[u8]) {
    stubs::parse(&String::from_utf8_lossy(input));
    // The ASTC decoder panics on damaged blocks. arcfs catches that, but the fuzzer would stop at it.
    let is_astc = matches!(input.get(48), Some(35 | 37));
    if let Ok(image) = Kind::Texture.convert(&file(input))
        && image.size() <= MOST_READ as u64
        && !is_astc
    {
        _ = read(&image);
    }
    _ = Settings::read(input).map(|settings| settings.describe(|_| true));
    let additions = Additions { translations: vec![b"a".into()], ..Additions::default() };
    for list in ProjectFile::ALL {
        _ = project::unite(list, &[file(input), file(input)], &additions, 4);
    }
    _ = translation::read_csv(input);
}

fn godot_resource(input: &[u8]) {
    for kind in [Kind::Wav, Kind::Font, Kind::Scene, Kind::Resource] {
        _ = kind.convert(&file(input));
    }
    let column =
        translation::Column { locale: "en".into(), texts: vec![("KEY".into(), "text".into())] };
    _ = Resource::read(input).and_then(|resource| translation::import(&column, Some(resource), 4));
}

fn godot_script(input: &[u8]) {
    _ = Script::from_compiled(input).map(|script| script.to_text());
    for major_version in [3, 4] {
        _ = Script::from_text(&String::from_utf8_lossy(input), major_version)
            .map(|script| script.to_text());
    }
}

/// The input has an original and its versions, with `~` between them.
fn merge_versions(input: &[u8]) {
    let texts: Vec<_> = input
        .split(|&byte| byte == b'~')
        .take(4)
        .filter_map(|text| Text::new(text.into()))
        .collect();
    if let [original, versions @ ..] = &texts[..] {
        merge::merge(b"a", original, versions);
        merge::merge(b"a.csv", original, versions);
    }
}
