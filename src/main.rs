//! The `arcfs` program.

fn main() -> std::process::ExitCode {
    arcfs::cli::run(std::env::args_os().collect())
}
