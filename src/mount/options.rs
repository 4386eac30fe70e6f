//! Parses the mount options of `-o`.

use fuser::MountOption;

use crate::error::{Error, Result};
use crate::linux::kernel_faults;
use crate::linux::mounts::PLAY_SOURCE;
use crate::path::escaped;
use crate::vfs::{Cache, Settings, Vfs};

pub const NO_HELPER: &str =
    "an ordinary user needs fusermount3 to mount and unmount; install the fuse3 package";

/// The options that are ignored because they are meant for mount(8) or fstab, or because they state
/// what is true anyway.
const FSTAB_WORDS: &str = "defaults auto noauto user users nouser owner group nofail _netdev \
    async sync dirsync atime relatime norelatime strictatime nodiratime lazytime dev suid nodev \
    nosuid comment default_permissions";
/// Options of other FUSE programs that ask for what arcfs does anyway, or that tune a cache which
/// it keeps right by itself.
const FUSE_WORDS: &str = "nonempty kernel_cache auto_cache noauto_cache use_ino readdir_ino \
    hard_remove big_writes large_read async_read sync_read intr max_read max_write max_readahead \
    max_background congestion_threshold max_threads max_idle_threads clone_fd entry_timeout \
    negative_timeout attr_timeout ac_attr_timeout noforget remember splice_read splice_write \
    splice_move no_splice_read no_splice_write no_splice_move subtype";

fn is_ignored(key: &str) -> bool {
    let mut known = FSTAB_WORDS.split(' ').chain(FUSE_WORDS.split(' '));
    key.is_empty() || key.to_ascii_lowercase().starts_with("x-") || known.any(|word| word == key)
}

/// What the user chose for a mount.
#[derive(Clone, Default)]
pub struct MountOptions {
    pub tree: Settings,
    pub allow_other: bool,
    pub allow_root: bool,
    /// Whether the mount is removed even if its server is killed.
    pub auto_unmount: bool,
    /// `-o ro` was given. Only a mount with a write layer is anything else.
    pub read_only: bool,
    pub without_preload: bool,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    /// The source that the system's mount table shows.
    fsname: Option<String>,
    noexec: bool,
    noatime: bool,
}

impl MountOptions {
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
            ("allow_root", "") => self.allow_root = true,
            ("auto_unmount", "") => self.auto_unmount = true,
            ("fsname", name) if !name.is_empty() => self.fsname = Some(name.into()),
            ("direct_io", "") => self.tree.cache = Cache::Strict,
            ("uid", value) => self.uid = id(value)?,
            ("gid", value) => self.gid = id(value)?,
            ("fmask", value) => self.tree.fmask = mask(value)?,
            ("dmask", value) => self.tree.dmask = mask(value)?,
            ("umask", value) => (self.tree.fmask, self.tree.dmask) = (mask(value)?, mask(value)?),
            ("exec" | "noexec", "") => self.noexec = word == "noexec",
            ("ro" | "rw", _) => self.read_only = word == "ro",
            ("noatime", "") => self.noatime = true,
            (key, _) if is_ignored(key) => {}
            _ => return Err(refuse("unknown mount option; see `arcfs mount --help`")),
        }
        Ok(())
    }

    pub(super) fn for_kernel(&self, vfs: &Vfs, is_writable: bool) -> Vec<MountOption> {
        let source = match &self.fsname {
            _ if vfs.is_a_game() => PLAY_SOURCE.into(),
            Some(name) => name.clone(),
            None => escaped(&vfs.main_source()).to_string(),
        };
        let mut options = vec![
            if is_writable && !self.read_only { MountOption::RW } else { MountOption::RO },
            MountOption::NoDev,
            MountOption::NoSuid,
            MountOption::DefaultPermissions,
            MountOption::FSName(source),
            // fuser passes `Subtype` only to fusermount3, which root does not use, so the option is
            // given as plain text.
            MountOption::CUSTOM("subtype=arcfs".into()),
        ];
        options.extend(self.noexec.then_some(MountOption::NoExec));
        options.extend(self.noatime.then_some(MountOption::NoAtime));
        options
    }
}

/// Whether the mount does without a feature: because this kernel's may not be safe, or because
/// `ARCFS_WITHOUT` lists it, as tests do to stand in for an older kernel.
pub fn is_without(feature: &str) -> bool {
    let is_unsafe = match feature {
        "no-open" => kernel_faults::may_deadlock_without_opens(),
        "prefetch" => kernel_faults::may_show_stale_memory(),
        _ => false,
    };
    let listed = std::env::var("ARCFS_WITHOUT").unwrap_or_default();
    is_unsafe || listed.split(',').any(|word| word == feature)
}
