//! Gives a file a path on disk, for a loader that cannot read from memory.
//!
//! A model names other files by paths from its own folder, and its loader opens those itself. So a model is
//! extracted together with all that it names, in a copy of the tree's folders.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use parking_lot::Mutex;
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_128;

use crate::disk::output::OutputFolder;
use crate::error::{At, Result};
use crate::junk::is_one_of;
use crate::layer::File;
use crate::path;

/// The types of file whose loaders follow paths to other files.
const REFERRING_TYPES: &str = "gltf glb obj mtl dae fbx iqm tmx tsx fnt";
const LONGEST_REFERENCE: usize = 512;

/// A private temporary folder, which is made at the first need.
#[derive(Default)]
pub struct Extractor(Mutex<Option<TempDir>>);

impl Extractor {
    /// A path on disk for the file at `listed`. `find` gives the present file at any path of the tree.
    pub fn real_path(
        &self,
        listed: &[u8],
        file: File,
        find: impl Fn(&[u8]) -> Result<Option<File>>,
    ) -> Result<PathBuf> {
        let files = with_referenced_files(listed, file, find)?;
        if let Some(own) = loose_path(listed, &files)? {
            return Ok(own);
        }
        // Each set of versions gets a folder of its own, so that no copy is ever changed.
        let version = |(path, file): (&Vec<u8>, &File)| match file.loose() {
            Some(loose) => format!("{path:?} {:?}", (&loose.real, loose.stamp)),
            None => format!("{path:?} {}", file.version_id()),
        };
        let versions: String = files.iter().map(version).collect();
        let root = self.folder()?.join(format!("{:032x}", xxh3_128(versions.as_bytes())));
        let _extracting = self.0.lock();
        fs::create_dir_all(&root).at(&root)?;
        let mut folder = OutputFolder::new(&root);
        for (path, file) in &files {
            let target = folder.place(path)?;
            if !target.exists() {
                let mut copy = tempfile::NamedTempFile::new_in(&root).at(&root)?;
                file.open()?.stream(|piece| copy.write_all(piece).at(&target))?;
                copy.persist(&target).map_err(io::Error::from).at(&target)?;
            }
        }
        folder.join(listed)
    }

    fn folder(&self) -> Result<PathBuf> {
        let mut extracted = self.0.lock();
        if let Some(folder) = &*extracted {
            return Ok(folder.path().into());
        }
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("arcfs-").tempdir().at(&std::env::temp_dir())?;
        Ok(extracted.insert(folder).path().into())
    }
}

/// The file's own path, if it and all that it names are plain loose files that lie just as the tree shows them.
fn loose_path(listed: &[u8], files: &BTreeMap<Vec<u8>, File>) -> Result<Option<PathBuf>> {
    let Some(own) = files[listed].loose() else { return Ok(None) };
    let root = own.real.ancestors().nth(path::components(listed).count());
    for (path, file) in files {
        let Some(loose) = file.loose() else { return Ok(None) };
        let is_in_place =
            files.len() == 1 || root.is_some_and(|root| loose.real == root.join(path::to_os(path)));
        if !is_in_place || loose.container()?.is_some() {
            return Ok(None);
        }
    }
    Ok(Some(own.real.clone()))
}

/// A file, and all the files that it leads to, each under the path by which it is named.
fn with_referenced_files(
    listed: &[u8],
    file: File,
    find: impl Fn(&[u8]) -> Result<Option<File>>,
) -> Result<BTreeMap<Vec<u8>, File>> {
    let mut files = BTreeMap::from([(listed.to_vec(), file)]);
    let mut unread = vec![listed.to_vec()];
    while let Some(referrer) = unread.pop() {
        if !path::extension(&referrer)
            .is_some_and(|extension| is_one_of(extension, REFERRING_TYPES))
        {
            continue;
        }
        for reference in possible_references(&files[&referrer].open()?.read()?) {
            if let Some(path) = path::follow(path::split(&referrer).0, &reference)
                && !files.contains_key(&path)
                && let Some(file) = find(&path)?
            {
                files.insert(path.clone(), file);
                unread.push(path);
            }
        }
    }
    Ok(files)
}

/// The strings in a file that might be paths, in any format. A wrong guess costs at most a needless copy.
fn possible_references(content: &[u8]) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    for string in content.split(|byte| byte.is_ascii_control() || b"\"<>".contains(byte)) {
        let string = string.trim_ascii();
        let has_extension = path::extension(string)
            .is_some_and(|extension| extension.first().is_some_and(u8::is_ascii_alphabetic));
        if !has_extension || string.len() > LONGEST_REFERENCE {
            continue;
        }
        // In `map_Kd -bm 1 brick wall.png` the path is some end of the line, and in `mtllib a.mtl b.mtl` a word.
        let ends = memchr::memchr_iter(b' ', string).map(|space| &string[space + 1..]);
        for candidate in ends.chain([string]).chain(string.split(|&byte| byte == b' ')) {
            found.push(candidate.to_vec());
            found.push(percent_encoding::percent_decode(candidate).collect());
        }
    }
    found.sort();
    found.dedup();
    found
}
