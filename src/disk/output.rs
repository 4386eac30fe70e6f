//! Creates the folders that output is written into, and keeps the paths from an archive inside
//! them.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use foldhash::HashSet;

use crate::error::{At, Error, Result};
use crate::path;

/// The folders that had to be created for a path. Those that are still empty are removed when this
/// is dropped.
pub struct MadeFolders(Vec<PathBuf>);

impl MadeFolders {
    pub fn make(real: &Path) -> io::Result<Self> {
        let made = Self::found_at(real, Self::count_missing(real));
        fs::create_dir_all(real).map(|()| made)
    }

    /// How many folders would have to be created for `real`. A mount at that path is not touched,
    /// since it may be dead.
    pub fn count_missing(real: &Path) -> usize {
        let is_missing = |folder: &&Path| {
            fs::read_link(folder).is_err_and(|error| crate::disk::is_absence(&error))
        };
        real.ancestors().take_while(is_missing).count()
    }

    /// Leaves the folders in place, and returns their number.
    pub fn keep(mut self) -> usize {
        std::mem::take(&mut self.0).len()
    }

    /// Takes charge again of the `count` folders that were created for the path `real`.
    pub fn found_at(real: &Path, count: usize) -> Self {
        Self(real.ancestors().take(count).map(Into::into).collect())
    }
}

impl Drop for MadeFolders {
    fn drop(&mut self) {
        for folder in &self.0 {
            _ = fs::remove_dir(folder);
        }
    }
}

fn windows_objection(name: &[u8]) -> Option<&'static str> {
    let Ok(name) = str::from_utf8(name) else { return Some("it is not UTF-8") };
    let stem = name.split('.').next().unwrap_or_default().trim_end().to_ascii_uppercase();
    let number = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
    if name.contains(|letter| letter < ' ' || r#"<>:"|?*"#.contains(letter)) {
        Some(r#"it has a control character, or one of < > : " | ? *"#)
    } else if name.ends_with(['.', ' ']) {
        Some("it ends in a dot or a space")
    } else {
        let is_a_port = number
            .is_some_and(|digit| digit.chars().count() == 1 && "0123456789¹²³".contains(digit));
        let is_a_device =
            is_a_port || ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&&*stem);
        is_a_device.then_some("it is the name of a device")
    }
}

/// Refuses a name that this system cannot store. On Windows, some names mean a device, a stream or
/// a drive.
pub fn ensure_nameable(name: &[u8]) -> Result<()> {
    match cfg!(windows).then(|| windows_objection(name)).flatten() {
        Some(cause) => Err(Error::refused(format!("Windows cannot name it: {cause}"))),
        None => Ok(()),
    }
}

/// A folder into which the untrusted paths of an archive are written. No path can lead out of it.
pub struct OutputFolder {
    root: PathBuf,
    checked: HashSet<Vec<u8>>,
}

impl OutputFolder {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), checked: HashSet::default() }
    }

    /// Returns the location for the file at `path`, after creating the folders above it and
    /// checking that none of them is a symbolic link.
    pub fn place(&mut self, path: &[u8]) -> Result<PathBuf> {
        self.make_folder(path::split(path).0)?;
        self.join(path)
    }

    pub fn make_folder(&mut self, path: &[u8]) -> Result<()> {
        if path.is_empty() || self.checked.contains(path) {
            return Ok(());
        }
        let folder = self.place(path)?;
        match fs::symlink_metadata(&folder) {
            Ok(there) if there.is_dir() => Ok(()),
            Ok(there) if there.is_symlink() => {
                Err(Error::refused("a link, which arcfs never writes through"))
            }
            Ok(_) => Err(Error::refused("a file is where a folder must go")),
            Err(_) => fs::create_dir(&folder).map_err(Error::from),
        }
        .at(&folder)?;
        self.checked.insert(path.into());
        Ok(())
    }

    /// Whether the disk lists each component of `path` in exactly this spelling.
    pub fn lists(&self, path: &[u8]) -> bool {
        let mut folder = self.root.clone();
        path.split(|&byte| byte == b'/').map(path::to_os).all(|name| {
            let is_listed = fs::read_dir(&folder)
                .is_ok_and(|all| all.flatten().any(|entry| entry.file_name() == name));
            folder.push(name);
            is_listed
        })
    }

    pub fn join(&self, path: &[u8]) -> Result<PathBuf> {
        path::components(path).try_for_each(ensure_nameable).map_err(|error| error.about(path))?;
        let relative = PathBuf::from(path::to_os(path).into_owned());
        if relative.components().all(|part| matches!(part, Component::Normal(_))) {
            Ok(self.root.join(relative))
        } else {
            Err(Error::refused("its name would lead out of the folder").about(path))
        }
    }
}
