#![no_main]

arcfs_fuzz::target!("oct");
