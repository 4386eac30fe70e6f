//! Damaged input never panics a parser. `tools/fuzz` starts from the same inputs, and tries far more.

use std::fs;
use std::process::Command;

use crate::support::{ARCFS, fixture, fuzzing};

fn exercise(target: &str, input: &[u8], runs_commands: bool) -> usize {
    let folder = tempfile::tempdir().unwrap();
    let (read, commands) = fuzzing::exercise(target, input, folder.path());
    for arguments in commands.iter().filter(|_| runs_commands) {
        let output = Command::new("timeout").args(["20", ARCFS]).args(arguments).output().unwrap();
        assert!(matches!(output.status.code(), Some(0..=2)), "{target} {input:?}: {output:?}");
    }
    read
}

fn mutate(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    let at = random.usize(..bytes.len().max(1)).min(bytes.len());
    let end = (at + [1, 2, 4, 8][random.usize(..4)]).min(bytes.len());
    match random.u8(..8) {
        0 => bytes.truncate(at),
        1 => bytes.insert(at, random.u8(..)),
        2 => bytes[at..end].fill(0xff),
        3 => bytes[at..end].fill(0),
        4 => bytes[at..end].fill(b"/\\.@\"\t\n"[random.usize(..7)]),
        _ => {
            for byte in bytes[at..end].iter_mut().take(1) {
                *byte ^= 1 << random.u8(..8);
            }
        }
    }
}

#[test]
fn mutated_inputs_are_read_or_refused() {
    for target in fuzzing::TARGETS {
        let seeds = fuzzing::seeds(target, &fixture(""));
        let mut random = fastrand::Rng::with_seed(7);
        assert!(
            seeds.iter().all(|seed| exercise(target, seed, true) > 0),
            "{target}: a seed is not valid"
        );
        let mut deep = 0;
        for round in 0..400 {
            let mut input = seeds[round % seeds.len()].clone();
            for _ in 0..random.usize(1..4) {
                mutate(&mut input, &mut random);
            }
            deep += usize::from(exercise(target, &input, round % 10 == 0) > 0);
        }
        assert!(deep > 10, "{target}: only {deep} inputs got as far as an entry");
    }
}

/// Each file is named `<target>-<what is special about it>`.
#[test]
fn inputs_kept_from_fuzzing_are_replayed() {
    let paths: Vec<_> =
        fs::read_dir(fixture("fuzzed")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let target = path.file_name().unwrap().to_str().unwrap().split('-').next().unwrap();
        assert!(fuzzing::TARGETS.contains(&target));
        exercise(target, &fs::read(&path).unwrap(), true);
    }
}
