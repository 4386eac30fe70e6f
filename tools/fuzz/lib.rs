//! The fuzz targets share their harness with the mutation test.

#[path = "../../tests/it/support/build.rs"]
pub mod build;
#[path = "../../tests/it/support/fuzzing.rs"]
pub mod fuzzing;

use std::fs;
use std::path::Path;

/// Puts the valid inputs into the target's corpus, before libFuzzer reads that.
pub fn seed(target: &str) {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let corpus = here.join("corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (number, seed) in
        fuzzing::seeds(target, &here.join("../../tests/fixtures")).iter().enumerate()
    {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
}

/// Reads the input through the library, and then through the commands.
pub fn run(target: &str, input: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    for arguments in fuzzing::exercise(target, input, folder.path()).1 {
        arcfs::cli::run(["arcfs".into()].into_iter().chain(arguments).map(Into::into).collect());
    }
}

#[macro_export]
macro_rules! target {
    ($name:literal) => {
        libfuzzer_sys::fuzz_target!(init: $crate::seed($name), |input: &[u8]| $crate::run($name, input));
    };
}
