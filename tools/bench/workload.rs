//! The benchmark's timed loops, and the set-up that no packaged tool does. Each loop prints what it
//! took, in milliseconds, and then a figure by which its result can be checked.

#![allow(dead_code, reason = "the included modules have other users too")]

#[path = "../../tests/it/support/build.rs"]
mod build;
#[path = "../../src/pak/keystream.rs"]
mod keystream;

use std::fs::{self, File};
use std::hint::black_box;
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use keystream::{Keystream, Pepper};
use rustix::io::Errno;
use rustix::mount::{MountFlags, mount};

fn timed(work: impl FnOnce() -> u64) {
    let started = Instant::now();
    let figure = work();
    println!("{} {figure}", started.elapsed().as_secs_f64() * 1000.0);
}

/// Lists each folder, then takes its entries in the order of the listing, as `tar` does.
fn walk(folder: &Path, visit: &mut impl FnMut(&fs::DirEntry) -> u64) -> u64 {
    let entries: Vec<_> = fs::read_dir(folder).unwrap().map(Result::unwrap).collect();
    let figure = |entry: &fs::DirEntry| {
        if entry.file_type().unwrap().is_dir() { walk(&entry.path(), visit) } else { visit(entry) }
    };
    entries.iter().map(figure).fold(0, u64::wrapping_add)
}

fn read(path: &Path, buffer: &mut [u8]) -> u64 {
    let mut file = File::open(path).unwrap();
    std::iter::from_fn(|| Some(file.read(buffer).unwrap() as u64).filter(|&count| count != 0)).sum()
}

/// Four threads take turns through the list, as a game's loaders do.
fn read_at_once(root: &Path, paths: &[&str]) -> u64 {
    let share = |first: usize| {
        let mut buffer = vec![0; 128 << 10];
        paths
            .iter()
            .skip(first)
            .step_by(4)
            .map(|path| read(&root.join(path), &mut buffer))
            .sum::<u64>()
    };
    std::thread::scope(|scope| {
        [0, 1, 2, 3]
            .map(|first| scope.spawn(move || share(first)))
            .map(|reader| reader.join().unwrap())
            .iter()
            .sum()
    })
}

/// Tries three other extensions for each path, as engines do.
fn count_misses(root: &Path, list: &str) -> u64 {
    let mut misses = 0;
    for path in list.lines() {
        for extension in ["png", "jpg", "dds"] {
            misses += u64::from(File::open(root.join(path).with_extension(extension)).is_err());
        }
    }
    misses
}

/// Makes empty files or folders, all in one folder.
fn make(root: &Path, kind: &str, count: u64) -> u64 {
    for number in 0..count {
        let path = root.join(format!("made{number}"));
        if kind == "folders" {
            fs::create_dir(path).unwrap();
        } else {
            File::create(path).unwrap();
        }
    }
    count
}

/// Reads 10,000 random pages.
fn seek(path: &Path) -> u64 {
    let (file, mut random, mut page) =
        (File::open(path).unwrap(), fastrand::Rng::with_seed(1), [0; 4096]);
    let pages = file.metadata().unwrap().len() / 4096;
    let read = |_| {
        file.read_exact_at(&mut page, 4096 * random.u64(..pages)).unwrap();
        u64::from(page[0])
    };
    (0..10_000).map(read).sum()
}

fn digest(root: &Path) -> u64 {
    walk(root, &mut |entry| {
        let name = xxhash_rust::xxh3::xxh3_64(
            entry.path().strip_prefix(root).unwrap().as_os_str().as_encoded_bytes(),
        );
        xxhash_rust::xxh3::xxh3_64_with_seed(&fs::read(entry.path()).unwrap(), name)
    })
}

/// Writes `count` files of `size` bytes, forty to a folder, in calls of up to 128 KiB.
fn write(root: &Path, count: usize, size: usize) -> u64 {
    let piece: Vec<u8> = (0..size.min(128 << 10)).map(|at| (at % 251) as u8).collect();
    for at in 0..count {
        let folder = root.join(format!("saves{}", at / 40));
        if at % 40 == 0 {
            fs::create_dir(&folder).unwrap();
        }
        let mut file = File::create(folder.join(format!("slot{at}"))).unwrap();
        for _ in 0..size / piece.len() {
            file.write_all(&piece).unwrap();
        }
    }
    (count * size) as u64
}

fn scramble(is_scalar: bool) {
    let (stream, mut data) = (Keystream::new(1, Pepper::default()), vec![0u8; 256 << 10]);
    timed(|| {
        for round in 0..4096 {
            if !is_scalar {
                stream.apply(round << 18, &mut data);
                continue;
            }
            for (number, word) in ((round as u32) << 16..).zip(data.as_chunks_mut::<4>().0) {
                // Without `black_box` the compiler would vectorise this loop too.
                *word = (u32::from_le_bytes(*word) ^ black_box(stream.word(number))).to_le_bytes();
            }
        }
        xxhash_rust::xxh3::xxh3_64(&data)
    });
}

/// Checks a pak's containers one after another: read, unscramble with the vector path, hash byte by
/// byte. They lie back to back, between the header and the end of the file.
fn check_serially(pak: &Path) -> u64 {
    let (mut pak, mut header, mut content) = (File::open(pak).unwrap(), [[0; 4]; 6], Vec::new());
    pak.read_exact(&mut [0; 32]).unwrap();
    let check_next = || {
        pak.read_exact(header.as_flattened_mut()).ok()?;
        let [_, _, size, salt, checksum, _] = header.map(u32::from_le_bytes);
        content.resize(size as usize, 0);
        pak.read_exact(&mut content).unwrap();
        Keystream::new(salt, Pepper::default()).apply(0, &mut content);
        assert_eq!(build::fnv32(&content), checksum);
        Some(u64::from(size))
    };
    std::iter::from_fn(check_next).sum()
}

/// Prints, for each of 1,000 saves, how long the mount took to show it.
fn edit(loose: &Path, mounted: &Path) {
    for round in 0..1000 {
        let text = format!("{round:04}");
        fs::write(loose, &text).unwrap();
        timed(|| {
            while fs::read(mounted).ok().is_none_or(|read| read != text.as_bytes()) {
                std::thread::sleep(Duration::from_micros(50));
            }
            0
        });
        std::thread::sleep(Duration::from_millis(3));
    }
}

/// An archive of tiny entries, a hundred to a folder, and the list of their paths.
fn generate(format: &str, count: usize, output: &Path) {
    let paths: Vec<_> =
        (0..count).map(|at| format!("assets/d{:05}/file{at:07}.oct", at / 100)).collect();
    let entries = paths.iter().map(|path| (path, b"1XET"));
    let bytes = match format {
        "cecal" => build::cecal(entries),
        "pak" => build::pak(entries),
        _ => {
            let mut volume = build::volume(entries, 1 << 30).into_values().next().unwrap();
            // The engine writes its index in hash order.
            let records = volume[48..48 + 80 * count].as_chunks_mut::<80>().0;
            records
                .sort_unstable_by_key(|record| u64::from_le_bytes(*record.first_chunk().unwrap()));
            volume
        }
    };
    fs::write(output, bytes).unwrap();
    fs::write(output.with_extension("names"), paths.join("\n")).unwrap();
}

/// Since Linux 6.12 erofs reads an image straight from its file. That is several times as fast as
/// through the loop device that `mount` sets up.
fn mount_erofs(image: &str, point: &str) {
    match mount(image, point, "erofs", MountFlags::RDONLY, None) {
        Err(Errno::NOTBLK) => {
            let status = Command::new("mount").args(["-rt", "erofs", image, point]).status();
            assert!(status.unwrap().success());
        }
        outcome => outcome.unwrap(),
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let mut buffer = vec![0; 128 << 10];
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["stat", root] => {
            timed(|| walk(root.as_ref(), &mut |entry| entry.metadata().unwrap().len()));
        }
        ["read", root] => {
            timed(|| walk(root.as_ref(), &mut |entry| read(&entry.path(), &mut buffer)));
        }
        ["paths", root, list] => {
            let list = fs::read_to_string(list).unwrap();
            timed(|| list.lines().map(|path| read(&Path::new(root).join(path), &mut buffer)).sum());
        }
        ["misses", root, list] => {
            let list = fs::read_to_string(list).unwrap();
            timed(|| count_misses(root.as_ref(), &list));
        }
        ["file", root, name] => timed(|| read(&Path::new(root).join(name), &mut buffer)),
        ["make", root, kind, count] => timed(|| make(root.as_ref(), kind, count.parse().unwrap())),
        ["readers", root, list] => {
            let list = fs::read_to_string(list).unwrap();
            timed(|| read_at_once(root.as_ref(), &Vec::from_iter(list.lines())));
        }
        ["seek", root, name] => timed(|| seek(&Path::new(root).join(name))),
        ["write", root, count, size] => {
            timed(|| write(root.as_ref(), count.parse().unwrap(), size.parse().unwrap()));
        }
        ["digest", root] => timed(|| digest(root.as_ref())),
        ["keystream", path] => scramble(path == "scalar"),
        ["check", pak] => timed(|| check_serially(pak.as_ref())),
        ["edit", loose, mounted] => edit(loose.as_ref(), mounted.as_ref()),
        ["generate", format, count, output] => {
            generate(format, count.parse().unwrap(), output.as_ref());
        }
        ["mount-erofs", image, point] => mount_erofs(image, point),
        _ => panic!("this program is run by tools/bench/run"),
    }
}
