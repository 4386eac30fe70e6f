//! Drives a stand-in game from `tools/stand-in`, a line at a time.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use super::{Sandbox, eventually};

pub struct Game {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Game {
    /// `script` is to start `stand-in`. Returns once that has read its index.
    pub fn start(s: &Sandbox, script: &str) -> Self {
        // `cargo test` builds it, unless it is told to build only some targets.
        s.ok("command -v stand-in || { echo 'run `cargo build --examples`' >&2; false; }");
        let mut command = s.command(script);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut game = Self { child, answers };
        assert_eq!(game.load("nothing"), "missing");
        game
    }

    fn ask(&mut self, line: &str) -> String {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
        self.answers.next().expect("the game has ended").unwrap()
    }

    pub fn load(&mut self, path: &str) -> String {
        self.ask(&format!("load {path}"))
    }

    #[track_caller]
    pub fn comes_to_load(&mut self, path: &str, text: &str) {
        eventually(&format!("{path} loads as {text:?}"), || self.load(path) == text);
    }

    #[track_caller]
    pub fn save(&mut self, text: &str) {
        assert_eq!(self.ask(&format!("save {text}")), "saved");
    }

    /// Ends the game, and gives the script's status.
    pub fn quit(mut self) -> Option<i32> {
        drop(self.child.stdin.take());
        self.child.wait().unwrap().code()
    }
}
