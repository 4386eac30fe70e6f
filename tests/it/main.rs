//! Tests from outside: they run the program, and read real mounts.

#![cfg(mounts)]

#[macro_use]
mod support;

mod bad_input;
mod disks;
mod downloads;
mod faults;
mod games;
mod godot_project;
mod growing;
mod imports;
mod inspecting;
mod intact;
mod launching;
mod layers;
mod library;
mod live;
mod manual;
mod merging;
mod missing;
mod mod_lists;
mod model;
mod mounting;
mod mutation;
mod names;
mod pack_safety;
mod packing;
mod packs;
mod patches;
mod placing;
mod playing;
mod plugins;
mod polyphase;
mod prefetching;
mod previews;
mod real_engines;
mod real_folder;
mod release_checks;
mod reloading;
mod running;
mod samples;
mod save_model;
mod saving;
mod server_life;
#[cfg(feature = "serve")]
mod serving;
mod shipping;
mod stress;
mod updates;
mod users;
mod virtual_volume;
mod windows;
mod write_model;
mod writing;
mod zips;
