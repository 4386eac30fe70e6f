//! Layers, which are the sources of files that a tree is merged from. A layer is an archive or a
//! folder of loose files.
//!
//! This module recognises and opens each layer, and gives the files of every kind of layer one
//! type, [`File`]. A layer knows nothing of the layers above or below it. Merging them is the job
//! of `tree`.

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
pub use place::{Basis, Filter, IGNORE_FILE, INCLUDE_FILE, Place, parse_patterns};
pub use spec::{Kind, Spec, Target};
