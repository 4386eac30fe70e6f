//! Derived files, which arcfs computes from other files and which exist on no disk. Examples are a
//! PNG preview of a texture, a text merged from several mods, and the virtual archive that a game
//! is shown.

use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use super::LayerId;
use super::health::HealthCell;
use crate::error::Result;
use crate::format::Payload;

/// A derived file's content, or the reason why it has none.
type Content = Result<Payload, String>;

/// One version of a file that is computed from other files of the tree.
pub struct DerivedFile {
    content: LazyLock<Content, Box<dyn FnOnce() -> Content + Send>>,
    /// The files that this one was made from. The list is never empty, and reports name the first
    /// input's layer as this file's layer.
    inputs: Vec<Input>,
    pub(super) modified: SystemTime,
    pub mode: u16,
    pub role: Role,
    pub(super) version_id: u64,
    pub(super) health: HealthCell,
}

/// What a derived file is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The file is what the game needs in place of its inputs, such as a texture made from a mod's
    /// PNG. It is served even if one of its inputs lies at the same path in the write folder.
    Converted,
    /// The file only shows an asset in an ordinary format. It counts in no total, and is never
    /// packed.
    Preview,
    /// The file combines the changes that several layers make to one text.
    Merged,
}

/// One file or layer that a derived file was made from.
#[derive(Clone, PartialEq)]
pub struct Input {
    pub layer: LayerId,
    /// The input's path in the tree. The path is empty if the input is a whole layer, as for a
    /// virtual archive.
    pub path: Arc<[u8]>,
}

impl Input {
    pub fn new(layer: LayerId, path: &[u8]) -> Self {
        Self { layer, path: path.into() }
    }
}

impl DerivedFile {
    /// Makes a derived file from the inputs `main` and `others`. The file counts as a file of the
    /// layer of `main`.
    pub fn new(payload: Payload, main: Input, others: Vec<Input>, modified: SystemTime) -> Self {
        Self {
            content: LazyLock::new(Box::new(|| Ok(payload))),
            inputs: [vec![main], others].concat(),
            modified,
            mode: 0o644,
            role: Role::Converted,
            version_id: super::ids::reserve_version_ids(1),
            health: HealthCell::default(),
        }
    }

    /// Makes a preview, whose content `convert` computes on first use. Callers use `File::preview`.
    pub(super) fn preview(
        input: Input,
        modified: SystemTime,
        convert: impl FnOnce() -> Result<Payload> + Send + 'static,
    ) -> Self {
        Self {
            content: LazyLock::new(Box::new(|| convert().map_err(|error| error.cause().into()))),
            role: Role::Preview,
            ..Self::new(Payload::in_memory(Vec::new()), input, Vec::new(), modified)
        }
    }

    pub(super) fn payload(&self) -> Result<&Payload, &str> {
        self.content.as_ref().map_err(String::as_str)
    }

    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }
}
