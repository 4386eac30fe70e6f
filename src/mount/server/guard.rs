//! The guard, a process that aborts the FUSE connection if the server is killed.
//!
//! A notification can block until a request is answered, and not even SIGKILL interrupts that. Once
//! the workers are dead, no answer comes. The blocked thread keeps the FUSE device open, so the
//! kernel never learns that the server is dead, and every program that uses the mount hangs. Only
//! another process can then abort the connection.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{SigSet, Signal};
use rustix::fs::{Mode, OFlags, openat};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};

use crate::linux::mounts::Mounted;

/// The guard is a shell, which is small and survives `killall arcfs`. The shell learns of the
/// server's death from a signal or from the end of its input, which can come in either order. It
/// then aborts the connection and runs its arguments.
const SCRIPT: &str = r#"end() { echo 1; "$@" >/dev/null 2>&1; exit; }
    trap 'end "$@"' USR1; echo >&2; read -r never; end "$@""#;

/// Opens the file in `/sys/fs/fuse/connections` that aborts a mount's connection when it is written
/// to.
pub fn abort_switch(mounted: &Mounted) -> io::Result<File> {
    let connection = mounted.device.rsplit(':').next().unwrap_or_default();
    let switch = format!("{connection}/abort");
    File::options().write(true).open(format!("/sys/fs/fuse/connections/{switch}")).or_else(|_| {
        // A container seldom has that folder. Root can then mount a private copy of it.
        let recipe = fsopen("fusectl", FsOpenFlags::FSOPEN_CLOEXEC)?;
        fsconfig_create(&recipe)?;
        let folder = fsmount(&recipe, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?;
        Ok(openat(folder, switch, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?.into())
    })
}

/// Starts the guard, and returns once it is ready. When this process dies, the guard writes to
/// `switch`, and then unmounts `auto_unmount` if that is given.
pub fn start(switch: io::Result<File>, auto_unmount: Option<&Path>) {
    // A user can do nothing about a missing switch, and it matters only if the server is killed at a bad moment.
    let switch = switch
        .inspect_err(|error| {
            log::debug!("the mount's connection cannot be aborted from outside: {error}");
        })
        .ok();
    if switch.is_none() && auto_unmount.is_none() {
        return;
    }
    match start_shell(switch.map_or(Stdio::null(), Stdio::from), auto_unmount) {
        Err(error) if auto_unmount.is_some() => {
            log::warn!(
                "/bin/sh cannot be started ({error}), so if this server is killed, run `arcfs unmount`"
            );
        }
        Err(error) => log::debug!("/bin/sh cannot be started: {error}"),
        Ok(()) => {}
    }
}

fn start_shell(switch: Stdio, auto_unmount: Option<&Path>) -> io::Result<()> {
    let (mut ready, tells_ready) = io::pipe()?;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT, "arcfs-guard"]).env_clear().current_dir("/").process_group(0);
    if let Some(point) = auto_unmount {
        shell.arg(std::env::current_exe()?).args(["unmount", "--if-dead", "--"]).arg(point);
        shell.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    }
    shell.stdin(Stdio::piped()).stdout(switch).stderr(tells_ready);
    let arm = || Ok(SigSet::all().thread_unblock().and(set_pdeathsig(Signal::SIGUSR1))?);
    // SAFETY: the closure makes only system calls that are safe between fork and exec.
    unsafe { shell.pre_exec(arm) };

    // The kernel sends the parent-death signal when the thread that started the shell dies. So the
    // shell gets a thread of its own, which can never be stuck in a notification.
    thread::Builder::new().name("guard".into()).spawn(move || {
        let started = shell.spawn();
        drop(shell);
        let mut shell = started?;
        let _kept_open = shell.stdin.take();
        shell.wait()
    })?;
    io::Read::read_exact(&mut ready, &mut [0])
}
