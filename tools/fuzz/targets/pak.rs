#![no_main]

arcfs_fuzz::target!("pak");
