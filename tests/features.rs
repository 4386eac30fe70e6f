//! Says when the tests in `it/` are left out, which would otherwise go unseen.

#[test]
#[cfg(not(mounts))]
#[ignore = "all the tests that run the program need Linux and the feature `mount`"]
fn the_tests_that_run_the_program_are_built() {
    panic!("run the tests on Linux, with the default features");
}
