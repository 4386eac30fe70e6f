//! A new file that gets its name only once it is whole.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// A new file that is being written. Where the disk supports `O_TMPFILE`, the file has no name at
/// all, so not even a kill leaves it behind. Elsewhere it has a hidden name, which is removed when
/// this is dropped.
pub struct UnnamedFile {
    pub file: File,
    hidden: Option<TempPath>,
    folder: PathBuf,
}

/// No layer shows a file whose name starts with this.
pub const HIDDEN_PREFIX: &str = ".arcfs-unfinished-";

impl UnnamedFile {
    pub fn create(folder: &Path, _mode: u16) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        {
            use std::os::unix::fs::OpenOptionsExt;
            let mut options = File::options();
            options.read(true).write(true).mode(_mode.into()).custom_flags(nix::libc::O_TMPFILE);
            if let Some(file) = options.open(folder).ok().filter(|file| proc_path(file).exists()) {
                return Ok(Self { file, hidden: None, folder: folder.into() });
            }
        }
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(_mode.into()));
        let made = builder.prefix(HIDDEN_PREFIX).tempfile_in(folder);
        // A writable mount of ours refuses the names that it would hide.
        let (file, hidden) =
            made.or_else(|_| builder.prefix(".arcfs-").tempfile_in(folder))?.into_parts();
        Ok(Self { file, hidden: Some(hidden), folder: folder.into() })
    }

    /// Gives the file the name `target`, which must be in the folder that it was created in. A
    /// symbolic link at that name is never followed.
    pub fn name(self, target: &Path, may_replace: bool) -> io::Result<File> {
        let hidden = match self.hidden {
            Some(hidden) => hidden,
            None => match link(&self.file, target) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists && may_replace => {
                    let link = |path: &Path| link(&self.file, path);
                    tempfile::Builder::new()
                        .prefix(HIDDEN_PREFIX)
                        .make_in(&self.folder, link)?
                        .into_temp_path()
                }
                linked => return linked.map(|()| self.file),
            },
        };
        if may_replace { hidden.persist(target) } else { hidden.persist_noclobber(target) }?;
        Ok(self.file)
    }
}

#[cfg(target_os = "linux")]
pub fn proc_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

#[cfg(target_os = "linux")]
fn link(file: &File, target: &Path) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, linkat};
    Ok(linkat(CWD, proc_path(file), CWD, target, AtFlags::SYMLINK_FOLLOW)?)
}

#[cfg(not(target_os = "linux"))]
fn link(_: &File, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
