//! Godot's binary resources. Sounds, fonts, translations and scenes are all stored in this one format, which
//! `docs/formats.md` describes. `read` and `write` are the only code that knows its bytes.

mod model;
mod read;
mod scene;
mod tags;
mod text;
mod text_writer;
mod write;

pub use model::{Object, Resource, Value};
pub use tags::{INT32_ARRAY, INT64_ARRAY};
pub use text_writer::Identifiers;
