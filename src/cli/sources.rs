//! The options that all commands which read sources share.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use crate::disk::Disk;
use crate::engine::{self, Opened};
use crate::error::{Error, Result};
use crate::glob::Selection;
use crate::layer::{Kind, ReadOptions, Spec, Target};
use crate::pak::Pepper;
use crate::path::{self, Case};
use crate::tree::{Options, Stack};

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum CaseRule {
    /// Insensitive with a cecal or a volume, and with a mod unless that would lose a file
    #[default]
    Auto,
    Sensitive,
    Insensitive,
}

#[derive(Args)]
#[command(next_help_heading = "Reading sources")]
pub struct SourceArgs {
    /// Whether letter case tells names apart
    #[arg(long, value_enum, default_value_t)]
    pub case: CaseRule,

    /// Use this folder of the merged tree as the root
    #[arg(long, value_name = "PATH")]
    subdir: Option<OsString>,

    /// Hide what matches; * also matches /, and a bare name matches at any depth
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,

    /// Names for a volume's entries: a list of paths, a .namesym, or an asset source folder
    #[arg(long, value_name = "SOURCE", hide_short_help = true)]
    names: Vec<PathBuf>,

    /// Which volume, where a folder holds several [default: graphics]
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    volume: Option<String>,

    /// The two hex constants of a studio's own Polyphase build
    #[arg(long, value_name = "A,B", value_parser = parse_pepper, hide_short_help = true)]
    pepper: Option<Pepper>,

    /// The encoding of the names in archives that do not state theirs, such as gbk, shift_jis or cp866 [default: UTF-8 where that is valid, else cp437]
    #[arg(long, value_name = "LABEL", value_parser = parse_encoding, hide_short_help = true)]
    encoding: Option<String>,

    /// Do not unscramble the loose files that Polyphase has scrambled
    #[arg(long, hide_short_help = true)]
    raw: bool,

    /// Show Godot's and Polyphase's textures as PNG files too, and Polyphase's sounds as WAV or Ogg. A
    /// layer's file of such a name then replaces the asset
    #[arg(long)]
    pub previews: bool,

    /// Where several layers change one text file, serve all their changes; and carry an old patch's changes onto the game's new files
    #[arg(long)]
    merge: bool,

    /// Refuse where arcfs would otherwise warn and go on
    #[arg(long)]
    pub strict: bool,
}

fn parse_pepper(text: &str) -> Result<Pepper, &'static str> {
    let hex = |word: &str| {
        u32::from_str_radix(word.trim().to_lowercase().trim_start_matches("0x"), 16).ok()
    };
    let pepper = text.split_once(',').and_then(|(a, b)| Some(Pepper(hex(a)?, hex(b)?)));
    pepper.ok_or("expected two 32-bit hex numbers, such as 5F3A9C21,B7E15163")
}

fn parse_encoding(label: &str) -> Result<String, &'static str> {
    let known = crate::format::encoding::Encoding::for_label(label).map(|_| label.into());
    known.ok_or("expected a label such as cp437, cp866, shift_jis, gbk or windows-1252")
}

impl SourceArgs {
    pub fn options(&self, layers: Vec<Spec>) -> Options {
        allow_more_descriptors();
        Options {
            layers,
            case: match self.case {
                CaseRule::Auto => None,
                CaseRule::Sensitive => Some(Case::Sensitive),
                CaseRule::Insensitive => Some(Case::Insensitive),
            },
            subdir: self.subdir.as_ref().map(path::bytes).unwrap_or_default().into(),
            exclude: self.exclude.clone(),
            reading: ReadOptions {
                names: self.names.clone(),
                pepper: self.pepper.unwrap_or_default(),
                volume: self.volume.clone(),
                encoding: self.encoding.clone(),
                raw: self.raw,
                ..ReadOptions::default()
            },
            previews: self.previews,
            merges: self.merge,
            #[cfg(mounts)]
            copy_origins: Some(crate::state::copy_origins),
            ..Options::default()
        }
    }

    pub fn has_exclusions(&self) -> bool {
        !self.exclude.is_empty()
    }

    /// Opens layers to inspect them, and reports the warnings.
    pub fn open(&self, layers: Vec<Spec>) -> Result<Stack> {
        Ok(self.open_with(&self.options(layers))?.stack)
    }

    /// Opens a stack for any purpose, and reports the warnings.
    pub fn open_with(&self, options: &Options) -> Result<Opened> {
        let opened = engine::open(options, Disk::default())?;
        opened.stack.report_warnings(self.strict)?;
        Ok(opened)
    }

    /// Opens a stack for a command whose answer would be wrong if a folder were missing from the tree.
    /// The folders that could not be read are added to `errors`.
    pub fn open_whole(&self, options: &Options, errors: &mut Vec<String>) -> Result<Stack> {
        let stack = engine::open(options, Disk::default())?.stack;
        for warning in stack.take_warnings() {
            match warning.unread {
                Some(_) => errors.push(warning.error.to_string()),
                None => warning.report(self.strict)?,
            }
        }
        Ok(stack)
    }
}

/// The files that these arguments stand for. Windows' shells leave `*` and `?` to the program, and no
/// file there has them in its name. A pattern that matches nothing stays, to be reported as missing.
pub fn expand(arguments: &[impl AsRef<Path>]) -> Vec<PathBuf> {
    let expand = |argument: &Path| {
        #[cfg(windows)]
        if let Some(text) =
            argument.to_str().filter(|text| text.trim_start_matches(r"\\?\").contains(['*', '?']))
        {
            let options = glob::MatchOptions { case_sensitive: false, ..Default::default() };
            let found = glob::glob_with(&text.replace('[', "[[]"), options).into_iter().flatten();
            if let found @ [_, ..] = &Vec::from_iter(found.flatten())[..] {
                return found.into();
            }
        }
        vec![argument.into()]
    };
    arguments.iter().flat_map(|argument| expand(argument.as_ref())).collect()
}

fn specs(arguments: &[impl AsRef<Path>]) -> impl DoubleEndedIterator<Item = Spec> {
    expand(arguments).into_iter().map(|path| Spec::parse(&path))
}

/// A game's folder that is under `play` shows the virtual archive, and not the game's own.
pub fn ensure_readable(spec: &Spec) -> Result<()> {
    match spec.kind {
        #[cfg(mounts)]
        Kind::Game => crate::linux::mounts::ensure_not_under_play(&spec.path),
        _ => Ok(()),
    }
}

/// The option that narrows a report.
#[derive(Args)]
pub struct Only {
    /// Show only the files that match; * also matches /. It can be repeated
    #[arg(long = "only", value_name = "GLOB")]
    patterns: Vec<String>,
}

impl Only {
    pub fn selection(&self, stack: &Stack) -> Result<Selection> {
        Selection::new(&self.patterns, stack.rules().case)
    }
}

/// A volume keeps all its segments open.
fn allow_more_descriptors() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    }
}

/// The layers that go on top of those that a command's operands name.
#[derive(Args)]
#[command(next_help_heading = "Layers")]
pub struct Modding {
    /// Add the mods that this text file lists, or that this folder holds. A later one wins
    #[arg(long = "mods", value_name = "LIST")]
    lists: Vec<PathBuf>,

    /// Add a layer on top: what a modder wants the game to load
    #[arg(long, value_name = "SOURCE")]
    overlay: Vec<PathBuf>,

    /// Mods are laid out as this folder of the game is, such as Data
    #[arg(long, value_name = "FOLDER", value_parser = parse_folder, conflicts_with = "plugins")]
    into: Option<Box<[u8]>>,

    /// Give each mod a folder of its own in this folder of the game, such as mods
    #[arg(long, value_name = "FOLDER", value_parser = parse_folder)]
    plugins: Option<Box<[u8]>>,
}

fn parse_folder(text: &str) -> Result<Box<[u8]>, String> {
    if Path::new(text).has_root() {
        return Err("give the folder as it lies within the game, such as Data".into());
    }
    Target::folder(text.as_bytes()).map(Into::into).map_err(|error| error.to_string())
}

impl Modding {
    pub fn layers(&self) -> impl Iterator<Item = Spec> {
        let lists = self.lists.iter().map(|path| Spec::new(Kind::List, path.clone()));
        lists.chain(specs(&self.overlay)).map(|spec| self.direct(spec))
    }

    /// Applies `--into` or `--plugins` to a layer above the base, which that makes a mod.
    pub fn direct(&self, spec: Spec) -> Spec {
        let target = match (&self.into, &self.plugins) {
            (Some(folder), _) => Target::Into(folder.to_vec()),
            (None, Some(folder)) => Target::Plugins(folder.to_vec()),
            (None, None) => return spec,
        };
        Spec { target, ..spec.into_mod() }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Layers")]
pub struct Stacking {
    #[command(flatten)]
    modding: Modding,

    /// Add a layer at the bottom, where the engines look for loose files
    #[arg(long, value_name = "SOURCE")]
    fallback: Vec<PathBuf>,

    /// In place of layers: an installed game as its engine sees it, archive above loose files
    #[arg(long, value_name = "FOLDER")]
    game: Option<PathBuf>,
}

impl Stacking {
    pub fn has_game(&self) -> bool {
        self.game.is_some()
    }

    pub fn overlays(&self) -> &[PathBuf] {
        &self.modding.overlay
    }

    /// All layers, from the bottom up.
    pub fn layers(&self, given: &[impl AsRef<Path>]) -> Result<Vec<Spec>> {
        if given.is_empty() && !self.has_game() {
            return Err(Error::refused("give at least one layer, or --game FOLDER; see --help"));
        }
        let below = specs(&self.fallback).rev();
        let game = self.game.clone().map(|folder| Spec::new(Kind::Game, folder));
        let mut layers: Vec<_> = below.chain(game).collect();
        for (position, spec) in specs(given).enumerate() {
            let is_the_base = position == 0 && !self.has_game();
            layers.push(if is_the_base { spec } else { self.modding.direct(spec) });
        }
        layers.extend(self.modding.layers());
        layers.iter().try_for_each(ensure_readable)?;
        Ok(layers)
    }

    /// The layers and the remaining operands, for a command whose first is SOURCE unless there is
    /// a game.
    pub fn split<'a>(&self, operands: &'a [OsString]) -> Result<(Vec<Spec>, &'a [OsString])> {
        let (source, rest) = operands.split_at(usize::from(!self.has_game()).min(operands.len()));
        Ok((self.layers(source)?, rest))
    }
}
