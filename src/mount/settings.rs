//! What the user chose for a mount.

use std::path::PathBuf;

use fuser::MountOption;

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Verify {
    /// Check an entry of up to 8 MiB before serving its first byte, and larger ones not at all
    #[default]
    Auto,
    /// Check larger entries too, which delays their first byte, such as a video's first frame
    Always,
    /// Check nothing
    Never,
}

impl Verify {
    pub(super) fn covers(self, size: u64) -> bool {
        self == Self::Always || (self == Self::Auto && size <= 8 << 20)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Cache {
    /// The kernel keeps everything, and a change shows within 100 ms
    #[default]
    Full,
    /// The kernel keeps nothing between opens, and a change shows to the very next call; slower
    Strict,
}

/// Words that mean something to mount(8) or fstab, or that state what is so anyway.
const IGNORED: [&str; 25] = [
    "",
    "defaults",
    "ro",
    "rw",
    "auto",
    "noauto",
    "user",
    "users",
    "nouser",
    "owner",
    "group",
    "nofail",
    "_netdev",
    "async",
    "sync",
    "dirsync",
    "atime",
    "relatime",
    "norelatime",
    "strictatime",
    "nodiratime",
    "lazytime",
    "dev",
    "suid",
    "default_permissions",
];

#[derive(Default)]
pub struct Settings {
    pub verify: Verify,
    pub cache: Cache,
    pub trace: Option<PathBuf>,
    /// Any warning while opening the layers is an error.
    pub strict: bool,
    pub allow_other: bool,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub fmask: Option<u16>,
    pub dmask: Option<u16>,
    noexec: bool,
    noatime: bool,
}

impl Settings {
    /// Takes one word of `-o`.
    pub fn set(&mut self, word: &str) -> Result<()> {
        let refuse = |cause: &str| Error::refused(format!("-o {word}: {cause}"));
        let id = |text: &str| text.parse().map(Some).map_err(|_| refuse("not a number"));
        let mask = |text| match u16::from_str_radix(text, 8) {
            Ok(mask @ ..=0o777) => Ok(Some(mask)),
            _ => Err(refuse("not an octal mask")),
        };
        match word.split_once('=').unwrap_or((word, "")) {
            ("allow_other", "") => self.allow_other = true,
            ("uid", value) => self.uid = id(value)?,
            ("gid", value) => self.gid = id(value)?,
            ("fmask", value) => self.fmask = mask(value)?,
            ("dmask", value) => self.dmask = mask(value)?,
            ("umask", value) => (self.fmask, self.dmask) = (mask(value)?, mask(value)?),
            ("exec" | "noexec", "") => self.noexec = word == "noexec",
            ("noatime", "") => self.noatime = true,
            ("nodev" | "nosuid" | "comment", _) => {}
            (key, _) if IGNORED.contains(&key) || key.to_ascii_lowercase().starts_with("x-") => {}
            _ => return Err(refuse("unknown mount option; see `arcfs mount --help`")),
        }
        Ok(())
    }

    pub(super) fn kernel_options(&self, source: String) -> Vec<MountOption> {
        let mut options = vec![
            MountOption::RO,
            MountOption::NoDev,
            MountOption::NoSuid,
            MountOption::DefaultPermissions,
            MountOption::FSName(source),
            // `Subtype` reaches only fusermount3, and root mounts without it.
            MountOption::CUSTOM("subtype=arcfs".into()),
        ];
        options.extend(self.noexec.then_some(MountOption::NoExec));
        options.extend(self.noatime.then_some(MountOption::NoAtime));
        options
    }
}

/// Whether `ARCFS_WITHOUT` lists a feature, so that the mount does as on a kernel that lacks it.
pub fn is_without(feature: &str) -> bool {
    std::env::var("ARCFS_WITHOUT").is_ok_and(|list| list.split(',').any(|word| word == feature))
}
