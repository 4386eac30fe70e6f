//! Converts between the files that Godot's editor makes of a project's assets, and ordinary files.
//!
//! A preview is either right or absent: each conversion fails, with a reason, unless it can convert all of
//! the asset.

pub mod font;
mod pixel_format;
pub mod sound;
pub mod texture;
pub mod translation;
mod whole_file;

use whole_file::converted;
pub use whole_file::read_whole;

use super::stubs;
use crate::error::{Result, ensure};
use crate::format::Payload;
use crate::godot::resource::{Identifiers, Resource};
use crate::godot::script::Script;
use crate::layer::File;

/// What a stored file holds. Its extension tells.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Texture,
    Wav,
    Ogg,
    Mp3,
    Font,
    Script,
    Scene,
    Resource,
}

impl Kind {
    pub fn of(stored_path: &[u8]) -> Option<Self> {
        let extensions = [
            (Self::Texture, "stex ctex"),
            (Self::Wav, "sample"),
            (Self::Ogg, "oggstr oggvorbisstr"),
            (Self::Mp3, "mp3str"),
            (Self::Font, "fontdata"),
            (Self::Script, "gdc gde"),
            (Self::Scene, "scn"),
            (Self::Resource, stubs::BINARY_RESOURCES),
        ];
        extensions
            .into_iter()
            .find(|(_, extensions)| stubs::has_one_of(stored_path, extensions))
            .map(|(kind, _)| kind)
    }

    /// A preview has its source's path, and an extra extension only if its type is another.
    pub fn preview_path(self, source: &[u8]) -> Vec<u8> {
        let own_extensions =
            if self == Self::Font { stubs::FONTS } else { &self.usual_suffix()[1..] };
        if stubs::has_one_of(source, own_extensions) {
            return source.into();
        }
        [source, self.usual_suffix().as_bytes()].concat()
    }

    pub fn usual_suffix(self) -> &'static str {
        match self {
            Self::Texture => ".png",
            Self::Wav => ".wav",
            Self::Ogg => ".ogg",
            Self::Mp3 => ".mp3",
            Self::Font => ".ttf",
            Self::Script => ".gd",
            Self::Scene => ".tscn",
            Self::Resource => ".tres",
        }
    }

    /// Makes the preview of a stored file. The conversion is put off until the preview is first used.
    pub fn preview(self, stored_path: &[u8], stored: &File) -> File {
        let input = stored.clone();
        stored.preview(stored_path, move || self.convert(&input))
    }

    /// Converts a stored file to an ordinary one.
    pub fn convert(self, stored: &File) -> Result<Payload> {
        let convert: fn(&[u8]) -> Result<Vec<u8>> = match self {
            Self::Texture => return texture::as_png(stored),
            Self::Wav | Self::Ogg | Self::Mp3 => {
                |file: &[u8]| sound::as_file(&Resource::read(file)?)
            }
            Self::Font => |file: &[u8]| font::as_file(&Resource::read(file)?),
            Self::Script => {
                ensure!(
                    !is_from_godot_3_1(stored),
                    unsupported,
                    "the scripts of Godot 3.1 are not read"
                );
                |file: &[u8]| Ok(Script::from_compiled(file)?.to_text().into())
            }
            Self::Scene => |file: &[u8]| resource_as_text(file, Kind::Scene),
            Self::Resource => |file: &[u8]| resource_as_text(file, Kind::Resource),
        };
        converted(stored, convert)
    }
}

/// Godot 3.1 numbers its built-in functions in another way than later versions, and its scripts do not
/// say so. Only the pack does.
fn is_from_godot_3_1(file: &File) -> bool {
    let File::Packed(archive, _) = file else { return false };
    crate::godot::as_pack(&*archive.reader).is_some_and(|pack| pack.dialect.engine[..2] == [3, 1])
}

fn resource_as_text(file: &[u8], kind: Kind) -> Result<Vec<u8>> {
    let resource = Resource::read(file)?;
    let is_as_named = resource.is_scene() == (kind == Kind::Scene);
    ensure!(
        is_as_named,
        unsupported,
        "its extension does not fit the {} in it",
        resource.main().class.escape_debug()
    );
    Ok(resource.to_text(Identifiers::Kept)?.into())
}
