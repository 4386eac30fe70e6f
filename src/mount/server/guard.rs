//! Ends the connection from outside if the server is killed.
//!
//! A notification can wait for a request, and not even SIGKILL interrupts that. With the workers
//! gone no answer comes. The waiting thread keeps the device open, so the kernel never learns that
//! the server is dead, and every reader hangs. Only another process can then end the connection.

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

/// A shell is small, and lives through `killall arcfs`. It learns of the server's death from the
/// signal or from the end of its input, which can come in either order. It then runs its arguments.
const SCRIPT: &str = r#"end() { echo 1; "$@" >/dev/null 2>&1; exit; }
    trap 'end "$@"' USR1; echo >&2; read -r never; end "$@""#;

/// The file that ends a mount's connection when it is written to.
pub fn abort_switch(mounted: &Mounted) -> io::Result<File> {
    let connection = mounted.device.rsplit(':').next().unwrap_or_default();
    let switch = format!("{connection}/abort");
    File::options().write(true).open(format!("/sys/fs/fuse/connections/{switch}")).or_else(|_| {
        // A container seldom has that folder. Root can mount one that nobody else sees.
        let recipe = fsopen("fusectl", FsOpenFlags::FSOPEN_CLOEXEC)?;
        fsconfig_create(&recipe)?;
        let folder = fsmount(&recipe, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?;
        Ok(openat(folder, switch, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?.into())
    })
}

/// Returns once a process stands ready to write to `switch` when this one dies, and then to unmount
/// `auto_unmount`, if that is given.
pub fn start(switch: io::Result<File>, auto_unmount: Option<&Path>) {
    let warn = |error: &io::Error| {
        log::warn!(
            "no guard: if this server is killed, its readers may hang until `arcfs unmount`: {error}"
        );
    };
    let switch = switch.inspect_err(warn).ok();
    if switch.is_some() || auto_unmount.is_some() {
        _ = start_shell(switch.map_or(Stdio::null(), Stdio::from), auto_unmount).inspect_err(warn);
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

    // The signal comes when the thread that started the shell dies, and this one is never stuck.
    thread::Builder::new().name("guard".into()).spawn(move || {
        let started = shell.spawn();
        drop(shell);
        let mut shell = started?;
        let _kept_open = shell.stdin.take();
        shell.wait()
    })?;
    io::Read::read_exact(&mut ready, &mut [0])
}
