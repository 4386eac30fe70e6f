//! Readers in mixed spellings, while loose files are edited and all three formats are rebuilt.
//! In a second test, only changes that leave the old bytes intact are made, and no read may fail.
//! `ARCFS_STRESS_SECONDS` sets its length; `--nocapture` shows its counts.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::support::{Sandbox, build, noise, within};

const FOLDERS: [&str; 3] = ["cecal", "pak", "volume"];
const FILES: usize = 12;

fn path(folder: usize, file: usize) -> String {
    format!("{}/file{file}", FOLDERS[folder])
}

/// The first eight bytes give the version, and all else follows from that and the path. Three
/// versions in a row have the same size.
fn content(path: &str, version: u64) -> Vec<u8> {
    let hash = build::fnv64(path.as_bytes());
    let size = Rng::with_seed(hash ^ (version / 3))
        .usize(..if hash.is_multiple_of(4) { 700_000 } else { 30_000 });
    [version.to_le_bytes().to_vec(), noise(hash ^ version, size)].concat()
}

/// A loose file that is being written in place really is cut short for a moment. Only the first
/// third of each folder's files ever is.
fn is_written_in_place(path: &str) -> bool {
    path.rsplit_once("file").unwrap().1.parse::<usize>().unwrap() < FILES / 3
}

fn is_right(path: &str, read: &[u8]) -> bool {
    let whole = read.first_chunk().map(|bytes| content(path, u64::from_le_bytes(*bytes)));
    if is_written_in_place(path) {
        read.is_empty() || whole.is_some_and(|whole| whole.starts_with(read))
    } else {
        whole.is_some_and(|whole| whole == read)
    }
}

#[test]
fn the_check_knows_a_wrong_read() {
    let other = content(&path(0, FILES - 1), 1);
    let path = path(0, FILES - 1);
    let whole = content(&path, 0);
    let mixed = [&whole[..20], &other[20..]].concat();
    assert!(
        is_right(&path, &whole)
            && [&[][..], &whole[..20], &mixed].iter().all(|bytes| !is_right(&path, bytes))
    );
}

fn length() -> Duration {
    Duration::from_secs(
        std::env::var("ARCFS_STRESS_SECONDS").map_or(6, |text| text.parse().unwrap()),
    )
}

#[test]
fn saves_appends_touches_and_deletions_fail_no_fresh_reader() {
    needs!("fuse");
    let s = Sandbox::lasting(length() + Duration::from_secs(90));
    let paths: Vec<String> = (0..3 * FILES).map(|at| path(at / FILES, at % FILES)).collect();
    s.write("names", paths.join("\n"));
    for folder in 0..3 {
        rebuild(&s, folder, 0, true);
    }
    s.ok("mkdir -p mod/{cecal,pak,volume}; arcfs mount a.cecal a.pak res mod mnt --names names");
    let started = Instant::now();
    let reads = AtomicU64::new(0);
    let read = |seed| {
        let mut random = Rng::with_seed(seed);
        while started.elapsed() < length() {
            let path = &paths[random.usize(..paths.len())];
            let bytes = fs::read(s.at("mnt").join(respell(path, &mut random))).expect(path);
            let whole = content(path, u64::from_le_bytes(*bytes.first_chunk().unwrap()));
            let appended = bytes.strip_prefix(&whole[..]).expect(path);
            assert!(appended.iter().all(|&byte| byte == b'+'), "{path}");
            reads.fetch_add(1, Relaxed);
        }
    };
    let mut edits = 0;
    std::thread::scope(|scope| {
        for seed in 0..4 {
            _ = scope.spawn(move || read(seed));
        }
        let mut random = Rng::with_seed(99);
        while started.elapsed() < length() {
            edits += 1;
            let path = &paths[random.usize(..paths.len())];
            let file = s.at(&format!("mod/{path}"));
            match random.u8(..30) {
                0 => rebuild(&s, random.usize(..2), edits, false),
                1 => _ = s.ok("touch a.cecal a.pak res/*"),
                2..9 => s.replace(&format!("mod/{path}"), content(path, edits)),
                9..17 => {
                    _ = fs::File::options()
                        .append(true)
                        .open(file)
                        .map(|mut opened| opened.write_all(b"+++").unwrap());
                }
                17..22 => _ = s.ok(&format!("touch -c mod/{path}")),
                22..25 => {
                    _ = fs::set_permissions(
                        file,
                        PermissionsExt::from_mode(0o600 | random.u32(..0o100)),
                    );
                }
                _ => _ = fs::remove_file(file),
            }
            std::thread::sleep(Duration::from_micros(random.u64(..8000)));
        }
    });
    println!("{} reads, none of which failed; {edits} edits", reads.into_inner());
}

fn respell(path: &str, random: &mut Rng) -> String {
    let (folder, file) = path.split_once('/').unwrap();
    let mut spell = |part: &str| {
        [part.into(), part.to_uppercase(), part[..1].to_uppercase() + &part[1..]][random.usize(..3)]
            .clone()
    };
    format!("{}/{}", spell(folder), spell(file))
}

fn rebuild(s: &Sandbox, folder: usize, version: u64, in_place: bool) {
    let entries = (0..FILES)
        .map(|file| path(folder, file))
        .map(|path| (content(&path, version), path))
        .map(|(bytes, path)| (path, bytes));
    let put =
        |path: &str, bytes| if in_place { s.write(path, bytes) } else { s.replace(path, bytes) };
    match folder {
        0 => put("a.cecal", build::cecal(entries)),
        1 => put("a.pak", build::pak(entries)),
        _ => {
            let segments = build::volume(entries, 400_000);
            for (name, bytes) in &segments {
                put(&format!("res/{name}"), bytes.clone());
            }
            for number in segments.len()..40 {
                _ = fs::remove_file(s.at("res").join(build::segment_name("graphics", number)));
            }
        }
    }
}

fn usage(server: u64) -> String {
    let status = fs::read_to_string(format!("/proc/{server}/status")).unwrap();
    let memory = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap().trim();
    format!(
        "{memory} resident, {} descriptors",
        fs::read_dir(format!("/proc/{server}/fd")).unwrap().count()
    )
}

#[test]
fn no_wrong_byte_no_hang_and_nothing_stale() {
    needs!("fuse");
    stress(false);
}

#[test]
fn nor_with_a_write_layer() {
    needs!("fuse");
    stress(true);
}

/// Saves through the mount in the ways that games do, and reads each save back, until it is over.
fn keep_saving(s: &Sandbox, is_over: &AtomicBool) {
    for round in (0..).take_while(|_| !is_over.load(Relaxed)) {
        let name = format!("saves/{}", round % 7);
        let bytes = content("save", round);
        let [mounted, real] = ["mnt", "w"].map(|top| s.at(&format!("{top}/{name}")));
        match round % 3 {
            0 => s.write(&format!("mnt/{name}"), &bytes),
            _ => {
                s.write("mnt/saves/new", &bytes);
                fs::rename(s.at("mnt/saves/new"), &mounted).unwrap();
            }
        }
        assert!(
            [&mounted, &real].iter().all(|place| fs::read(place).unwrap() == bytes),
            "save {round}"
        );
        if round % 5 == 0 {
            fs::remove_file(mounted).unwrap();
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn stress(has_write_layer: bool) {
    let length = length();
    let s = Sandbox::lasting(length + Duration::from_secs(90));
    let paths: Vec<String> = (0..3 * FILES).map(|at| path(at / FILES, at % FILES)).collect();
    s.write("names", paths.join("\n"));
    for folder in 0..3 {
        rebuild(&s, folder, 0, true);
    }
    s.ok("mkdir -p mod/{cecal,pak,volume}");
    let write = if has_write_layer { "--write w" } else { "" };
    s.ok(&format!("arcfs mount a.cecal a.pak res mod mnt --names names --verify never {write}"));
    let server = s.server();
    let at_start = (s.tree("mnt"), usage(s.server())).1;

    let is_over = AtomicBool::new(false);
    let reads = AtomicU64::new(0);
    let failures = AtomicU64::new(0);
    let read = |seed| {
        let mut random = Rng::with_seed(seed);
        while !is_over.load(Relaxed) {
            let path = &paths[random.usize(..paths.len())];
            let asked = s.at("mnt").join(respell(path, &mut random));
            if random.u8(..20) == 0 {
                assert_eq!(fs::read_dir(asked.parent().unwrap()).unwrap().count(), FILES);
            }
            match fs::read(asked) {
                Ok(bytes) => assert!(is_right(path, &bytes), "wrong bytes in {path}"),
                // Where the old bytes are gone, a read fails. The name is never missing.
                Err(error) => {
                    assert_eq!((error.raw_os_error(), failures.fetch_add(1, Relaxed)).0, Some(5));
                }
            }
            reads.fetch_add(1, Relaxed);
        }
    };

    let mut packed = [0; 3];
    let mut loose = BTreeMap::new();
    let mut edits = 0u64;
    let mut rebuilds = 0;
    std::thread::scope(|scope| {
        for seed in 0..4 {
            _ = scope.spawn(move || read(seed));
        }
        if has_write_layer {
            scope.spawn(|| keep_saving(&s, &is_over));
        }
        let mut random = Rng::with_seed(99);
        let started = Instant::now();
        while started.elapsed() < length {
            edits += 1;
            let path = &paths[random.usize(..paths.len())];
            let file = format!("mod/{path}");
            match random.u8(..30) {
                0 => {
                    let folder = random.usize(..3);
                    packed[folder] += 1;
                    rebuilds += 1;
                    rebuild(&s, folder, packed[folder], random.bool());
                }
                1..15 if is_written_in_place(path) => {
                    s.write(&file, content(path, *loose.entry(path).insert_entry(edits).get()));
                }
                1..15 => {
                    s.replace(&file, content(path, *loose.entry(path).insert_entry(edits).get()));
                }
                _ => _ = loose.remove(path).map(|_| fs::remove_file(s.at(&file)).unwrap()),
            }
            std::thread::sleep(Duration::from_micros(random.u64(..8000)));
        }
        is_over.store(true, Relaxed);
    });

    let mut random = Rng::with_seed(0);
    for (at, path) in paths.iter().enumerate() {
        let expected = content(path, loose.get(path).copied().unwrap_or(packed[at / FILES]));
        for asked in (0..40).map(|_| s.at("mnt").join(respell(path, &mut random))) {
            // Two whole copies of a volume can arrive just as a half-done one would, and then wait 10 s.
            within(Duration::from_secs(18), &format!("{asked:?} is current"), || {
                fs::read(&asked).is_ok_and(|bytes| bytes == expected)
            });
        }
    }
    let reloads = s.status()["reloads"].take();
    let [reads, failures] = [reads, failures].map(AtomicU64::into_inner);
    println!(
        "{reads} reads, of which {failures} failed cleanly; {edits} edits, {rebuilds} rebuilds, {reloads} reloads"
    );
    println!("at the start: {at_start}; at the end: {}", usage(server));
    assert!(reads > 2 * failures && reloads != 0);
}
