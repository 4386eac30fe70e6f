#![no_main]

arcfs_fuzz::target!("record");
