//! Imported fonts of Godot 4. A `FontFile` holds the font's file whole, beside its settings.

use super::whole_file::converted;
use crate::error::{Error, Result, ensure};
use crate::format::Payload;
use crate::godot::resource::{Object, Resource, Value};
use crate::layer::File;

const CLASS: &str = "FontFile";
const MAGICS: [&[u8]; 6] = [b"\0\x01\0\0", b"OTTO", b"true", b"ttcf", b"wOFF", b"wOF2"];
/// These properties describe one font's face and its rendered glyphs. The engine works them out anew.
const PROPERTIES_OF_THE_FACE: [&str; 5] =
    ["cache/", "font_name", "style_name", "font_style", "font_weight"];

pub fn as_file(font: &Resource) -> Result<Vec<u8>> {
    let file = font.main().bytes("data").ok().filter(|file| !file.is_empty());
    file.map(Into::into)
        .ok_or_else(|| Error::unsupported("it is a bitmap font, which has no font file in it"))
}

/// The import settings of a font, such as its hinting. These are all properties but those that follow from
/// the font's file.
pub fn import_settings(font: &Object) -> Vec<(String, Value)> {
    let mut settings = font.properties.clone();
    settings.retain(|(name, _)| name != "data" && !is_of_the_face(name));
    settings
}

fn is_of_the_face(property: &str) -> bool {
    PROPERTIES_OF_THE_FACE.iter().any(|start| property.starts_with(start))
}

/// Makes the resource for a font file. It keeps the settings of `original`, such as the hinting.
pub fn import(font: &File, original: Option<Resource>) -> Result<Payload> {
    let mut settings = original
        .filter(|original| original.main().class == CLASS)
        .unwrap_or_else(|| Resource::new(4, vec![Object::new(CLASS)]));
    settings.main_mut().properties.retain(|(name, _)| !is_of_the_face(name));
    settings.main_mut().set("data", Value::Nil);
    converted(font, move |file| {
        ensure!(
            MAGICS.iter().any(|magic| file.starts_with(magic)),
            corrupt,
            "not a TrueType, OpenType or WOFF font"
        );
        let mut resource = settings.clone();
        resource.main_mut().set("data", Value::Bytes(file.into()));
        resource.to_bytes()
    })
}
