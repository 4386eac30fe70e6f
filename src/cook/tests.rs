//! Fails each step of publishing in turn, once or for good, as a kill would.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::stage::faults::{FAULT, Fault};
use super::*;
use crate::Assets;
use crate::layer::{Kind, Spec};
use crate::volume::writer::Sizes;

type Files = BTreeMap<String, Vec<u8>>;

fn version(fill: u8, count: usize) -> Files {
    (0..count).map(|at| (format!("d/f{at}.lua"), vec![fill; 3000 + at])).collect()
}

fn request(root: &Path, target: Target, files: &Files) -> Request {
    let source = root.join("source");
    _ = fs::remove_dir_all(&source);
    fs::create_dir_all(source.join("d")).unwrap();
    for (path, content) in files {
        fs::write(source.join(path), content).unwrap();
    }
    let source = Options { layers: vec![Spec::new(Kind::Source, source)], ..Options::default() };
    let output = root.join(if target.single_file().is_some() { "out/archive" } else { "out" });
    let mut request = Request::new(source, output, target);
    request.choice.all = true;
    if target == Target::Volume {
        request.sizes = Sizes { segment: Some(4096), metadata: Some(1024) };
        request.allows_removals = true;
    }
    request
}

/// What a game would find of these paths.
fn contents(request: &Request, paths: &Files) -> Result<Files> {
    let gathered = tempfile::tempdir().unwrap();
    let mut source = request.output.clone();
    if request.target == Target::Artifacts {
        let source_options =
            Options { layers: vec![Spec::new(Kind::Source, source)], ..Options::default() };
        source = gathered.path().into();
        let gather = Request::new(source_options, source.clone(), Target::Volume);
        pack(&gather, &ProgressBar::hidden())?;
    }
    let assets = Assets::builder().layer(source).build()?;
    Ok(paths.keys().filter_map(|path| Some((path.clone(), assets.read(path).unwrap()?))).collect())
}

fn leftovers(root: &Path) -> Vec<std::ffi::OsString> {
    let names = fs::read_dir(root.join("out")).unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| path::bytes(name).starts_with(b".")).collect()
}

/// Returns whether the fault struck before the pack was over.
fn pack_with_fault(request: &Request, step: usize, is_fatal: bool) -> bool {
    // One thread, so that the steps within parallel work are counted too.
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(|| {
        FAULT.set(Some(Fault { steps_left: step, is_fatal, has_struck: false }));
        let outcome = pack(request, &ProgressBar::hidden());
        let has_struck = FAULT.take().unwrap().has_struck;
        assert!(has_struck || outcome.is_ok());
        has_struck
    })
}

fn fail_each_step(target: Target, old: &Files, new: &Files) {
    let all: Files = old.clone().into_iter().chain(new.clone()).collect();
    for is_fatal in [false, true] {
        for step in 0.. {
            let root = tempfile::tempdir().unwrap();
            pack(&request(root.path(), target, old), &ProgressBar::hidden()).unwrap();
            let request = request(root.path(), target, new);
            if !pack_with_fault(&request, step, is_fatal) {
                assert!(step > 5, "only {step} steps were tried");
                break;
            }
            if target == Target::Volume && is_fatal {
                // A volume caught in mid-promotion must not open as a mixture, and comes back.
                let caught = contents(&request, &all).unwrap_or_default();
                assert!([old, new, &Files::new()].contains(&&caught), "step {step}");
                stage::recover(&request.output, "graphics").unwrap();
            }
            let found = contents(&request, &all).unwrap();
            if target == Target::Static {
                assert!(
                    old.keys()
                        .all(|path| [old.get(path), new.get(path)].contains(&found.get(path))),
                    "step {step}"
                );
            } else {
                assert!(found == *old || found == *new, "step {step}");
            }

            pack(&request, &ProgressBar::hidden()).unwrap();
            assert!(contents(&request, &all).unwrap() == *new, "step {step}");
            assert!(leftovers(root.path()).is_empty(), "step {step}");
        }
    }
}

#[test]
fn a_cecal_and_a_pak_are_old_or_new_after_any_failure() {
    fail_each_step(Target::Cecal, &version(1, 2), &version(2, 3));
    fail_each_step(Target::Pak, &version(1, 2), &version(2, 3));
}

#[test]
fn a_volume_is_old_or_new_after_any_failure() {
    fail_each_step(Target::Volume, &version(1, 2), &version(2, 4));
    fail_each_step(Target::Volume, &version(1, 4), &version(2, 2));
    fail_each_step(Target::Volume, &version(1, 1), &version(2, 1));
}

#[test]
fn folders_of_files_hold_only_whole_ones_after_any_failure() {
    fail_each_step(Target::Static, &version(1, 2), &version(2, 3));
    fail_each_step(Target::Artifacts, &version(1, 2), &version(2, 3));
}

#[test]
fn a_prune_that_fails_anywhere_loses_no_file() {
    let files = version(1, 3);
    for step in 0.. {
        let root = tempfile::tempdir().unwrap();
        let request = Request { prune: true, ..request(root.path(), Target::Pak, &files) };
        let has_struck = pack_with_fault(&request, step, true);
        // Packing what is left must not replace a pak that holds more.
        _ = pack(
            &Request {
                prune: false,
                base: None,
                source: request.source.clone(),
                output: request.output.clone(),
                choice: request.choice.clone(),
                ..request
            },
            &ProgressBar::hidden(),
        );
        assert!(contents(&request, &files).unwrap() == files, "step {step}");
        if !has_struck {
            assert_eq!(fs::read_dir(root.path().join("source")).unwrap().count(), 0);
            break;
        }
    }
}
