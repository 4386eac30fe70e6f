//! Ends the connection from outside if the server is killed.
//!
//! A notification can wait for a request, and not even SIGKILL interrupts that. With the workers
//! gone no answer comes. The waiting thread keeps the device open, so the kernel never learns that
//! the server is dead, and every reader hangs. Only another process can then end the connection.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread;

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{SigSet, Signal};
use rustix::fs::{Mode, OFlags, openat};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};

use super::table::Mounted;

/// A shell is small, and lives through `killall arcfs`. It learns of the server's death from the
/// signal or from the end of its input, which can come in either order.
const SCRIPT: &str = "trap 'echo 1; exit' USR1; echo >&2; read -r never; echo 1";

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

/// Returns once a process stands ready to write to `switch` when this one dies.
pub fn post(switch: File) -> io::Result<()> {
    let (mut ready, tells_ready) = io::pipe()?;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT]).env_clear().current_dir("/").process_group(0);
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
