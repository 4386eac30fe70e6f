//! Layers: recognising a source, and one type for the files of every kind.
//!
//! A layer knows what it holds, but nothing of the layers around it.

mod archive_layer;
mod block_hashes;
pub mod build_folder;
mod changes;
mod context;
mod derived_file;
pub mod descriptors;
mod file;
pub mod formats;
pub mod game;
mod health;
mod ids;
mod kinds;
mod list_text;
mod loose;
mod loose_file;
mod loose_folder;
mod mod_list;
mod names;
pub mod overlayfs;
mod packed;
mod place;
mod rechecked;
mod redirect;
mod scan;
mod spec;
mod text;
pub mod written;

pub use archive_layer::{ArchiveLayer, ArchiveStamps};
pub use changes::{Change, Changes};
pub use context::{Context, Exclusions, NameSource, Warning};
pub use derived_file::DerivedFile;
pub use file::File;
pub use health::Health;
pub use ids::LayerId;
pub use kinds::Layer;
pub use loose::LooseLayer;
pub use loose_file::{LooseFile, Opening};
pub use loose_folder::{Item, LooseFolder};
pub use mod_list::ModList;
pub use packed::Archive;
pub use place::{Basis, Filter, IGNORE_FILE, Place};
pub use redirect::Redirect;
pub use spec::{Kind, Spec, Target};
pub use text::read_text;
