//! The README's examples and the manual's transcripts, run as they are printed.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::Sandbox;

/// The path and the text of each page of the manual, and of those at the project's top.
fn pages() -> Vec<(PathBuf, String)> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    let entries = [top.to_owned(), top.join("docs")]
        .into_iter()
        .flat_map(|folder| fs::read_dir(folder).unwrap());
    let paths = entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension() == Some("md".as_ref()));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let anchor_of = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "")
    };
    let mut broken = Vec::new();
    for (page, text) in pages() {
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let content = fs::read_to_string(&target).unwrap_or_default();
            let has_anchor =
                content.lines().any(|line| line.starts_with('#') && anchor_of(line) == anchor);
            if !target.exists() || !(anchor.is_empty() || has_anchor) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_transcripts_print_what_the_manual_shows() {
    needs!("fuse");
    let pages = pages();
    let blocks: Vec<_> =
        pages.iter().flat_map(|(_, text)| text.split("```console\n").skip(1)).collect();
    assert_eq!(blocks.len(), 6);
    for block in blocks {
        let s = Sandbox::new();
        s.ok("mkdir tests; ln -s $F tests/fixtures");
        let transcript = format!("\n{}", block.split_once("\n```").unwrap().0);
        for step in transcript.split("\n$ ").skip(1) {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            let printed = s
                .ok(&format!("exec 2>&1; set +e; {command}"))
                .out
                .replace(s.root.to_str().unwrap(), "/home/you");
            assert_eq!(printed.trim_end(), shown, "{command}");
        }
    }
}

#[test]
fn the_readmes_examples_run_from_a_checkout() {
    needs!("fuse");
    // The first block installs and tests.
    let blocks = include_str!("../../README.md").split("```sh\n").skip(2);
    let script: String = blocks.map(|block| block.split_once("```").unwrap().0).collect();
    Sandbox::new()
        .ok(&format!("mkdir tests; ln -s $F tests/fixtures\n{script}"))
        .prints("\"lives\": 99");
}
