use std::fs;
use std::path::PathBuf;

use clap_complete::Shell;

use crate::error::{At, Result};

/// Write the man pages and shell completions, for a package
#[derive(clap::Args)]
pub struct Args {
    /// Gets a folder `man` and a folder `completions`
    folder: PathBuf,
}

impl Args {
    pub fn run(self, mut cli: clap::Command) -> Result<u8> {
        let man = self.folder.join("man");
        let completions = self.folder.join("completions");
        fs::create_dir_all(&man).at(&man)?;
        fs::create_dir_all(&completions).at(&completions)?;
        // The version is for each page's footer.
        clap_mangen::generate_to(cli.clone().propagate_version(true), &man).at(&man)?;
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            clap_complete::generate_to(shell, &mut cli, "arcfs", &completions).at(&completions)?;
        }
        Ok(0)
    }
}
