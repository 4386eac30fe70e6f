//! Recognises the sandboxes in which an ordinary user cannot mount in the usual way.

use std::path::Path;

/// What confines this process.
pub enum Sandbox {
    Flatpak,
    /// No program can gain privileges, as under bubblewrap, so `fusermount3` cannot mount.
    NoNewPrivileges,
}

pub fn current() -> Option<Sandbox> {
    if Path::new("/.flatpak-info").exists() || std::env::var_os("FLATPAK_ID").is_some() {
        return Some(Sandbox::Flatpak);
    }
    let is_confined =
        nix::sys::prctl::get_no_new_privs() == Ok(true) && !nix::unistd::geteuid().is_root();
    is_confined.then_some(Sandbox::NoNewPrivileges)
}

/// What to do about a mount that was refused, if a sandbox is the likely cause.
pub fn advice() -> Option<&'static str> {
    Some(match current()? {
        Sandbox::Flatpak => {
            "nothing can be mounted inside a Flatpak. Run `arcfs play GAME MOD...` with no command in a \
             terminal, start the game as usual, and run `arcfs unmount GAME` afterwards"
        }
        Sandbox::NoNewPrivileges => {
            "this sandbox keeps fusermount3 from mounting. `arcfs play --private GAME -- COMMAND` needs no \
             such helper, if the sandbox allows user namespaces; or mount outside the sandbox first"
        }
    })
}
