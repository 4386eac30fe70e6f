//! The keeper, a process that keeps a game's folder mounted for as long as any process of the game
//! runs.
//!
//! A game that has read the index of a virtual archive must never see the real archive, whose
//! offsets differ. The keeper is the parent of the game's command and adopts its orphans, so the
//! keeper knows when the last of them has ended. Until then it holds the mount busy. The keeper has
//! a process group of its own, and outlives an `arcfs play` that is killed.

use std::ffi::CStr;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Pid, getpgrp, setpgid};
use rustix::fs::{Mode, OFlags, open};

use crate::error::{Error, Result};
use crate::linux::mounts::Mounted;
use crate::linux::processes;

const NAME: &CStr = c"arcfs-keeper";

/// The state of a process that has become a keeper. The mount is busy until this is dropped.
pub struct Keeper {
    /// The process group that the command belongs in.
    pub group: Pid,
    _hold: OwnedFd,
}

impl Keeper {
    pub fn of(point: &Path) -> io::Result<Self> {
        let group = getpgrp();
        // The keeper is outside the terminal's foreground group, and must not be stopped when it
        // writes a message.
        SigSet::from(Signal::SIGTTOU).thread_block()?;
        setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
        prctl::set_name(NAME)?;
        prctl::set_child_subreaper(true)?;
        Ok(Self { group, _hold: open(point, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())? })
    }
}

/// Refuses to let a mount be detached from beneath a game. With no keeper, any program that uses the
/// mount may be the game, unless the user `insists`.
pub fn ensure_no_game(mounted: &Mounted, server: Option<u32>, insists: bool) -> Result<()> {
    if !mounted.is_play {
        return Ok(());
    }
    let mut except = processes::lineage();
    except.extend(server);
    let holders = processes::holders(&mounted.point, &except);
    let has_keeper = holders.iter().any(|holder| holder.as_bytes().starts_with(NAME.to_bytes()));
    if has_keeper || !(insists || holders.is_empty()) {
        let way = if has_keeper {
            "end the game first"
        } else {
            "end that, or use `arcfs unmount --lazy`"
        };
        let cause = format!("busy: a game may be running here, in use by {}", holders.join(", "));
        return Err(Error::refused(cause).hint(way));
    }
    Ok(())
}
