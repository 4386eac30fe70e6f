//! An asset that a game has only in a converted form.

use crate::layer::File;

/// Looks up the file at a path, in some tree or set of layers.
pub type FileAt<'a> = &'a dyn Fn(&[u8]) -> Option<File>;

/// One of a project's assets, and the files in which an export stores it.
pub struct ImportedAsset {
    /// The path that the asset has in the project.
    pub source: Vec<u8>,
    /// The converted files and then the stub, each with its path.
    pub stored: Vec<(Vec<u8>, File)>,
    /// The asset as an ordinary file, with the path that a mod's version of it must have. Only some types
    /// of asset have one.
    pub preview: Option<(Vec<u8>, File)>,
}
