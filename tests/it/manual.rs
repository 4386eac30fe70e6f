//! The README's examples and the manual's walk-throughs, run as they are printed.

use crate::support::Sandbox;

#[test]
fn the_walk_throughs_print_what_the_manual_shows() {
    needs!("fuse");
    let blocks: Vec<_> =
        include_str!("../../docs/walkthroughs.md").split("```console\n").skip(1).collect();
    assert_eq!(blocks.len(), 5);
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
