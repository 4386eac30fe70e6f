//! Does whatever makes an exported game load one of a mod's ordinary files.

use std::collections::BTreeMap;

use md5::{Digest, Md5};

use super::declarations::Declarations;
use super::pass::{Pass, derive};
use crate::engine::godot::assets::{Kind, font, read_whole, sound, texture, translation};
use crate::engine::godot::stubs::{self, IMPORT, REMAP, has_one_of};
use crate::engine::godot::{imported, notes};
use crate::error::{Error, ErrorKind, Result};
use crate::format::Payload;
use crate::godot::layout::PATH_PREFIX;
use crate::godot::resource::Resource;
use crate::layer::File;
use crate::path;

/// The engine loads these as text, with no conversion.
const TEXTS: &str = "gd tscn tres";
/// What a store such as Thunderstore asks for at the top of every download.
const STORE_ICON: &[u8] = b"icon.png";
const STORE_MANIFEST: &[u8] = b"manifest.json";

/// A file of a mod, and its path in the tree.
#[derive(Clone, Copy)]
struct ModFile<'a> {
    path: &'a [u8],
    file: &'a File,
}

/// The kinds of file that the editor converts, and arcfs can too.
#[derive(Clone, Copy, PartialEq)]
enum Importer {
    Image,
    Sound,
    Font,
}

impl Importer {
    fn for_source(path: &[u8], major_version: u32) -> Option<Self> {
        if has_one_of(path, stubs::RASTER_IMAGES) {
            Some(Self::Image)
        } else if has_one_of(path, stubs::SOUNDS) {
            Some(Self::Sound)
        } else {
            // Godot 3 loads a font as it is.
            (major_version >= 4 && has_one_of(path, stubs::FONTS)).then_some(Self::Font)
        }
    }

    fn for_target(path: &[u8]) -> Option<Self> {
        match Kind::of(path)? {
            Kind::Texture => Some(Self::Image),
            Kind::Wav | Kind::Ogg | Kind::Mp3 => Some(Self::Sound),
            Kind::Font => Some(Self::Font),
            Kind::Script | Kind::Scene | Kind::Resource => None,
        }
    }

    /// Makes the file for the path `target`. It takes its settings from `original`, which is the file
    /// that it replaces, or else from the stub that the mod has brought.
    fn import(
        self,
        version: stubs::Version,
        source: &File,
        target: &[u8],
        original: Option<&File>,
        stub: Option<&File>,
    ) -> Result<Payload> {
        let resource =
            || original.map(|original| Resource::read(&read_whole(original)?)).transpose();
        let unreadable = |error: Error| {
            Error::unsupported(format!("the game's own version cannot be read: {}", error.cause()))
        };
        match self {
            Self::Image => texture::import(target, source, original, stub),
            Self::Font => font::import(source, resource().map_err(unreadable)?),
            Self::Sound => {
                let settings = match resource().map_err(unreadable)? {
                    Some(original) => sound::Settings::of(&original),
                    None => sound::Settings::of_new_sound(stub),
                };
                sound::import(source, settings, version)
            }
        }
    }
}

pub fn take(pass: &mut Pass, declarations: &mut Declarations, path: &[u8], file: &File) {
    let source = ModFile { path, file };
    let taken = if is_store_icon(pass, source) {
        pass.restore(path);
        Ok(())
    } else if path::has_extension(path, "csv") {
        take_translations(pass, declarations, source)
    } else {
        take_asset(pass, source)
    };
    if let Err(error) = taken {
        pass.note_unused(path, file, error.cause());
    }
}

/// Nearly every Godot game has an `icon.png`, and a store's picture of a mod is not meant to replace it.
fn is_store_icon(pass: &Pass, source: ModFile) -> bool {
    let is_beside_it = |manifest: &File| manifest.layer() == source.file.layer();
    source.path == STORE_ICON
        && pass.file_at(STORE_MANIFEST).is_some_and(is_beside_it)
        && pass.exports().file_at(STORE_MANIFEST).is_none()
        && pass.exports().file_at(stubs::PROJECT).is_some()
}

fn take_asset(pass: &mut Pass, source: ModFile) -> Result<()> {
    let ModFile { path, file } = source;
    let file_at = |path: &[u8]| pass.file_at(path).cloned();
    let Some((asset, stub)) =
        imported::locate(path, &file_at).filter(|(asset, stub)| stub.is_some() || *asset != path)
    else {
        return add_new_asset(pass, source);
    };
    let targets =
        stub.as_ref().map_or_else(|| [asset.to_vec()].into(), |(_, stub)| pass.targets(stub));
    let is_remap = stub.as_ref().is_some_and(|(stub_path, _)| stub_path.ends_with(REMAP));
    let stub = stub.map(|(_, stub)| stub);
    let existing: Vec<_> = targets.iter().filter_map(|target| pass.file_at(target)).collect();
    let rivals = if is_remap { Vec::from_iter(&stub) } else { existing.clone() };
    // With no target, the editor was told to keep the file as it is.
    if targets.is_empty() || rivals.iter().any(|rival| !pass.outranks(file, rival)) {
        return Ok(());
    }
    let is_exported_too = pass.exports().file_at(path).is_some();
    if let Some((kind, _, target)) =
        imported::shown_target(&targets, &|path| pass.file_at(path).cloned())
        && !is_exported_too
        && target.layer() != file.layer()
        && pass
            .leave_out_if(path, file, &[&target], || is_unchanged_preview(file, kind, &target))?
    {
        return Ok(());
    }

    if !pass.claim(asset, file) {
        return Ok(());
    }
    if asset != path && has_one_of(path, TEXTS) {
        // The engine follows a `.remap` before it looks at an `.import`.
        let remap = format!("[remap]\n\npath={}\n", stubs::quoted_path(path));
        return pass.put_stub(&[asset, REMAP].concat(), path, file, &remap);
    }
    if is_remap {
        return drop_remap(pass, source);
    }
    let importer = Importer::for_source(path, pass.version.major);
    let own_import = existing.iter().copied().find(|target| target.layer() == file.layer());
    let Some(importer) =
        importer.filter(|_| targets.iter().all(|target| Importer::for_target(target) == importer))
    else {
        return match (own_import, importer) {
            (Some(_), _) => Ok(()),
            (None, Some(_)) => Err(Error::refused(notes::IMPORTED_AS_ANOTHER_TYPE)),
            (None, None) => Err(Error::refused(notes::NEEDS_THE_EDITOR)),
        };
    };
    let version = pass.version;
    let mut is_used = false;
    for target in targets.iter() {
        let original = pass.file_at(target).or(existing.first().copied());
        let own_import = own_import.map(|converted| OwnImport {
            converted,
            digests: pass.file_at(&stubs::digests_path(target)),
            games_version: pass.games_file(target),
        });
        let evidence =
            own_import.iter().flat_map(|own| own.digests.into_iter().chain(&own.games_version));
        let inputs: Vec<_> =
            std::iter::once(file).chain(original).chain(&stub).chain(evidence).collect();
        is_used |= pass.put(target, &inputs, || {
            if own_import.as_ref().is_some_and(|own| own.is_made_from(file, importer, target)) {
                return Ok(None);
            }
            let payload = importer.import(version, file, target, original, stub.as_ref())?;
            let others = Vec::from_iter(original.map(|original| (&target[..], original)));
            Ok(Some(derive(payload, path, file, &others).into()))
        })?;
    }
    let has_replaced_the_games = is_used && !existing.is_empty();
    if has_replaced_the_games && !is_exported_too {
        pass.leave_out_if(path, file, &[], || true)?;
    }
    Ok(())
}

fn is_unchanged_preview(file: &File, kind: Kind, target: &File) -> bool {
    let compare = || kind.convert(target)?.same_content(&file.open()?);
    compare().unwrap_or(false)
}

/// A converted file that a mod brings beside its source. If the editor has made it from that source, it is
/// better than arcfs's conversion, since the editor obeys all import settings. If the source has been
/// edited since, the converted file would hide the edit.
struct OwnImport<'a> {
    converted: &'a File,
    /// The file in which the editor has noted the MD5 of the source that it converted.
    digests: Option<&'a File>,
    /// What the game has at the converted file's path.
    games_version: Option<File>,
}

impl OwnImport<'_> {
    fn is_made_from(&self, source: &File, importer: Importer, target: &[u8]) -> bool {
        if let Some(digests) = self.digests.filter(|digests| digests.layer() == source.layer())
            && let Ok(bytes) = read_whole(source)
        {
            let digest = u128::from_be_bytes(Md5::digest(bytes).into());
            return stubs::has_line(digests, &format!("source_md5=\"{digest:032x}\""));
        }
        if importer == Importer::Image {
            return texture::shows(self.converted, source);
        }
        // A mod that began as the unpacked game still has the game's converted file, and its preview.
        let is_copy = |games: &File| games.open()?.same_content(&self.converted.open()?);
        if self.games_version.as_ref().is_some_and(|games| is_copy(games).unwrap_or(false)) {
            return Kind::of(target)
                .is_some_and(|kind| is_unchanged_preview(source, kind, self.converted));
        }
        // The editor resamples and compresses a sound, so only the times can tell, and a download's cannot.
        source.modified() <= self.converted.modified() || self.converted.loose().is_none()
    }
}

/// Lets the engine find a script or a scene that the export has replaced with a compiled one.
fn drop_remap(pass: &mut Pass, source: ModFile) -> Result<()> {
    let remap_path = [source.path, REMAP].concat();
    if pass.file_at(&remap_path).is_some_and(|remap| pass.stack.roles().is_branch(remap.layer())) {
        // A mount cannot take a real file away, but an empty stub leads nowhere either.
        return pass.put_stub(&remap_path, source.path, source.file, "");
    }
    pass.remove(&remap_path);
    Ok(())
}

/// Gives a new image, sound or font a converted file and a stub, under the names that the editor would.
fn add_new_asset(pass: &mut Pass, source: ModFile) -> Result<()> {
    let ModFile { path, file } = source;
    let version = pass.version;
    let Some(importer) = Importer::for_source(path, version.major)
        .filter(|_| pass.exports().file_at(path).is_none())
    else {
        return Ok(());
    };
    let is_named = |extension| path::has_extension(path, extension);
    let (importer_name, class, extension) = match (importer, version.major >= 4) {
        (Importer::Image, true) => ("texture", "CompressedTexture2D", "ctex"),
        (Importer::Image, false) => ("texture", "StreamTexture", "stex"),
        (Importer::Font, _) => ("font_data_dynamic", "FontFile", "fontdata"),
        (Importer::Sound, _) if is_named("mp3") => ("mp3", "AudioStreamMP3", "mp3str"),
        (Importer::Sound, true) if is_named("ogg") => {
            ("oggvorbisstr", "AudioStreamOggVorbis", "oggvorbisstr")
        }
        (Importer::Sound, false) if is_named("ogg") => {
            ("ogg_vorbis", "AudioStreamOGGVorbis", "oggstr")
        }
        (Importer::Sound, true) => ("wav", "AudioStreamWAV", "sample"),
        (Importer::Sound, false) => ("wav", "AudioStreamSample", "sample"),
    };
    let folder = if version.major >= 4 {
        format!("{}/imported", stubs::data_folder(pass.exports()))
    } else {
        ".import".into()
    };
    let hash = u128::from_be_bytes(Md5::digest([PATH_PREFIX, path].concat()).into());
    let is_plain = |letter: &char| letter.is_alphanumeric() || "._- ".contains(*letter);
    let name: String = path::text(path::split(path).1).chars().filter(is_plain).take(50).collect();
    let target = format!("{folder}/{name}-{hash:032x}.{extension}");

    let converted = pass.put(target.as_bytes(), &[file], || {
        let payload = importer.import(version, file, target.as_bytes(), None, None)?;
        Ok(Some(derive(payload, path, file, &[]).into()))
    });
    match converted {
        Err(error) if error.kind() == ErrorKind::Unsupported || !is_named("png") => {
            pass.note_left_plain(
                path,
                file,
                &format!("Godot cannot load it as a resource: {}", error.cause()),
            );
            Ok(())
        }
        converted => {
            converted?;
            let stub = format!(
                "[remap]\n\nimporter=\"{importer_name}\"\ntype=\"{class}\"\npath=\"res://{target}\"\n"
            );
            pass.put_stub(&[path, IMPORT].concat(), path, file, &stub)
        }
    }
}

/// If a CSV file is the source of translations, puts each of its columns into `NAME.LOCALE.translation`.
fn take_translations(
    pass: &mut Pass,
    declarations: &mut Declarations,
    source: ModFile,
) -> Result<()> {
    let ModFile { path, file } = source;
    let stem = &path[..path.len() - "csv".len()];
    let (folder, name_stem) = path::split(stem);
    let case = pass.stack.rules().case;
    let is_made_from_it = |name: &[u8]| {
        path::has_extension(name, "translation")
            && case.same(&name[..name_stem.len().min(name.len())], name_stem)
    };
    let has_translations = pass
        .stack
        .root()
        .folder_at(folder)
        .is_some_and(|above| above.children().any(|(name, _)| is_made_from_it(name)));
    let stub = pass.file_at(&[path, IMPORT].concat());
    let is_imported =
        stub.is_some_and(|stub| stubs::has_line(stub, "importer=\"csv_translation\""));
    if pass.is_finished(file) || !(has_translations || is_imported) {
        return Ok(());
    }
    let major_version = pass.version.major;
    // Several mods may each bring the CSV with a few rows or columns, so those of the lower mods count too.
    let lower_layers = pass.stack.layers().iter().take_while(|layer| layer.id() != file.layer());
    let lower_tables = lower_layers.filter_map(|layer| pass.stack.file_in(layer, path));
    let mut columns_by_locale = BTreeMap::<_, Vec<_>>::new();
    for table in lower_tables.chain([file.clone()]).filter(|table| !pass.is_finished(table)) {
        for column in translation::read_csv(&read_whole(&table)?)? {
            columns_by_locale.entry(column.locale).or_default().push((table.clone(), column.texts));
        }
    }
    for (locale, mut columns) in columns_by_locale {
        let target = [stem, locale.as_bytes(), b".translation"].concat();
        let original = pass.file_at(&target);
        columns.retain(|(table, _)| original.is_none_or(|original| pass.outranks(table, original)));
        if columns.is_empty() {
            continue;
        }
        let (tables, texts): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let inputs: Vec<_> = std::iter::once(file).chain(original).chain(&tables).collect();
        pass.put(&target, &inputs, || {
            let resource =
                original.map(|original| Resource::read(&read_whole(original)?)).transpose();
            let resource = resource.map_err(|error| {
                Error::unsupported(format!(
                    "the game's {} cannot be read: {}",
                    path::Escaped(&target),
                    error.cause()
                ))
            })?;
            let content = translation::import(
                &translation::Column { locale, texts: texts.concat() },
                resource,
                major_version,
            )?;
            let others = Vec::from_iter(original.map(|original| (&target[..], original)));
            Ok(Some(derive(Payload::in_memory(content), path, file, &others).into()))
        })?;
        declarations.add_translation(&target, file);
    }
    Ok(())
}
