//! Layers: recognising a source, and one type for the files of every kind.
//!
//! A layer knows what it holds, but nothing of the layers around it.

mod archive;
mod context;
mod derived_file;
mod file;
pub mod formats;
mod game_folder;
mod health;
mod ids;
mod kinds;
pub mod lists;
pub mod loose;
mod place;
mod rechecked;
mod spec;

pub use archive::layer::ArchiveLayer;
pub use archive::stamps::ArchiveStamps;
pub use archive::version::Archive;
pub use context::{Context, Exclusions, Purpose, ReadOptions, Warning};
pub use derived_file::{DerivedFile, Input, Role};
pub use file::File;
pub use game_folder::GameFolder;
pub use health::Health;
pub use ids::LayerId;
pub use kinds::Layer;
pub use lists::mod_list::ModList;
pub use lists::redirect::Redirect;
pub use loose::file::{LooseFile, Opening};
pub use loose::folder::{Item, LooseFolder};
pub use loose::layer::LooseLayer;
pub use place::{Basis, Filter, IGNORE_FILE, Place};
pub use spec::{Kind, Spec, Target};
