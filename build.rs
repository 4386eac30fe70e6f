//! Defines `cfg(mounts)`, which holds where the commands that need FUSE are built.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(mounts)");
    let is_linux = env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux");
    if is_linux && env::var_os("CARGO_FEATURE_MOUNT").is_some() {
        println!("cargo::rustc-cfg=mounts");
    }
}
