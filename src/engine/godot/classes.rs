//! The classes that scripts declare with `class_name`, by which other scripts can then use them.

use super::assets::read_whole;
use crate::godot::script::Script;
use crate::layer::File;

/// An entry in a project's list of classes.
pub struct Class {
    pub name: String,
    pub base: String,
    pub path: Vec<u8>,
}

/// What a script says about itself.
#[derive(Clone, Default)]
pub struct Declaration {
    pub class_name: Option<String>,
    pub base: Option<Base>,
}

/// What follows `extends`.
#[derive(Clone)]
pub enum Base {
    Class(String),
    /// The path of a script, as it is written.
    Script(String),
}

impl Declaration {
    /// Reads a script that is text or compiled. One that cannot be read declares nothing.
    pub fn of(script: &File) -> Self {
        let bytes = read_whole(script).unwrap_or_default();
        match Script::from_compiled(&bytes) {
            Ok(compiled) => Self::in_text(&compiled.to_text()),
            Err(_) => Self::in_text(&encoding_rs::UTF_8.decode(&bytes).0),
        }
    }

    fn in_text(text: &str) -> Self {
        let after = |keyword: &str| {
            let is_declaration = |line: &&str| {
                ["@", "class_name", "extends"].iter().any(|start| line.starts_with(start))
            };
            let mut code =
                text.lines().filter(is_declaration).filter_map(|line| line.split('#').next());
            code.find_map(|line| {
                let is_a_word_at =
                    |&(at, _): &(usize, &str)| at == 0 || line[..at].ends_with([' ', '\t', ';']);
                let mut rests = line
                    .match_indices(keyword)
                    .filter(is_a_word_at)
                    .map(|(at, _)| &line[at + keyword.len()..]);
                rests.find(|rest| rest.starts_with([' ', '\t', '"', '\''])).map(str::trim_start)
            })
        };
        let name_in = |rest: &str| {
            let name = rest.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next();
            name.filter(|name| !name.is_empty()).map(String::from)
        };
        let base = after("extends").and_then(|rest| match rest.strip_prefix(['"', '\'']) {
            Some(quoted) => quoted.split(&rest[..1]).next().map(|path| Base::Script(path.into())),
            None => name_in(rest).map(Base::Class),
        });
        Self { class_name: after("class_name").and_then(name_in), base }
    }
}
