//! Tells whether an asset was edited between two exports, or was only exported again.
//!
//! Each export makes up new identifiers, and each version of the editor stores things in its own way. So two
//! stored files are compared by what they mean: a script by its tokens, a texture by its pixels, and so on.

use super::assets::{Kind, font, read_whole, sound, texture};
use super::project::ProjectFile;
use super::stubs::PROJECT;
use crate::engine::traits::{Comparison, Stored};
use crate::godot::resource::{Identifiers, Resource};
use crate::godot::script::Script;
use crate::godot::settings::Settings;
use crate::path;

/// Returns `None` if the files are of no type that the editor makes, or cannot be read.
pub fn compare(sides: [Stored; 2]) -> Option<Comparison> {
    let [(old_path, old), (new_path, new)] = sides;
    let is_a_list = |folder| {
        [ProjectFile::Classes, ProjectFile::Uids].iter().any(|list| list.path(folder) == new_path)
    };
    if is_a_list(".godot") || is_a_list("godot") {
        // These lists only repeat what the project's other files declare.
        return Some(Comparison::Same);
    }
    if new_path == PROJECT {
        return by_texts(sides, |(_, file)| {
            let is_chosen = |key: &str| {
                key != "application/config/features" && !key.starts_with("_global_script_class")
            };
            Some(Settings::read(&read_whole(file).ok()?).ok()?.describe(is_chosen))
        });
    }
    match Kind::of(old_path).or(Kind::of(new_path)) {
        Some(Kind::Script) => scripts(sides),
        Some(Kind::Scene | Kind::Resource) => by_texts(sides, resource_text),
        Some(Kind::Texture) if !texture::has_same_pixels(old, new)? => {
            Some(Comparison::Differs("Its pixels have changed."))
        }
        Some(Kind::Texture) => Some(by_settings(texture::has_same_settings(old, new))),
        Some(kind) => {
            let [old_content, new_content] = [old, new].map(|file| kind.convert(file).ok());
            if !old_content?.same_content(&new_content?).ok()? {
                return Some(Comparison::Differs("Its content has changed."));
            }
            let settings_of =
                if kind == Kind::Font { font::import_settings } else { sound::import_settings };
            let [old, new] = sides.map(|side| Some(settings_of(resource(side)?.main())));
            Some(by_settings(old? == new?))
        }
        None if path::has_extension(new_path, "translation") => {
            let [old, new] = sides.map(|side| Some(resource(side)?.main().properties.clone()));
            Some(if old? == new? {
                Comparison::Same
            } else {
                Comparison::Differs("Its texts have changed.")
            })
        }
        None => None,
    }
}

fn by_settings(are_the_same: bool) -> Comparison {
    if are_the_same {
        Comparison::Same
    } else {
        Comparison::Differs("Its content is the same, and its import settings have changed.")
    }
}

fn by_texts(sides: [Stored; 2], text_of: impl Fn(Stored) -> Option<String>) -> Option<Comparison> {
    let [old, new] = sides.map(text_of);
    let texts = [old?, new?];
    Some(if texts[0] == texts[1] { Comparison::Same } else { Comparison::Texts(texts) })
}

fn resource((_, file): Stored) -> Option<Resource> {
    Resource::read(&read_whole(file).ok()?).ok()
}

fn plain_text((_, file): Stored) -> Option<String> {
    Some(encoding_rs::UTF_8.decode(&read_whole(file).ok()?).0.into())
}

fn resource_text(side: Stored) -> Option<String> {
    if Kind::of(side.0).is_none() {
        return plain_text(side);
    }
    resource(side)?.to_text(Identifiers::Normalised).ok()
}

/// At least one side is compiled. The other may be text, whose comments and spacing then do not count.
fn scripts(sides: [Stored; 2]) -> Option<Comparison> {
    let compiled = sides.map(|(_, file)| Script::from_compiled(&read_whole(file).ok()?).ok());
    let major_version = compiled.iter().flatten().next()?.major_version;
    let [old, new] = compiled;
    let old = old.or_else(|| Script::from_text(&plain_text(sides[0])?, major_version))?;
    let new = new.or_else(|| Script::from_text(&plain_text(sides[1])?, major_version))?;
    Some(if old.has_same_code(&new) {
        Comparison::Same
    } else {
        Comparison::Texts([old.to_text(), new.to_text()])
    })
}
