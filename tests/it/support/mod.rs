//! A scratch folder in which commands run with a time limit, and whose mounts always go.

pub mod build;
pub mod fuzzing;
pub mod game;

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use sha2::{Digest, Sha256};

pub use build::Files;

pub const ARCFS: &str = env!("CARGO_BIN_EXE_arcfs");

/// Whether `arcfs` in a script is `$ARCFS_EXE` under Wine. `scripts/test-windows` sets that up.
pub fn is_windows() -> bool {
    env::var_os("ARCFS_EXE").is_some()
}

/// Ends the test, loudly, unless the machine has all that is named: `fuse`, `root`, a feature of the kernel's, or a program. With
/// `unix`, the test is about links, modes, signals or names that Windows does not have.
macro_rules! needs {
    ($($need:literal),+) => {
        if !($($crate::support::has($need))&&+) {
            return;
        }
    };
}

pub fn has(need: &str) -> bool {
    let succeeds =
        |script: &str| Command::new("sh").args(["-c", script]).output().unwrap().status.success();
    let is_for_linux = is_windows() && ["fuse", "unix", "root", "strace", "script"].contains(&need);
    let is_there = match need {
        _ if is_for_linux => false,
        "unix" => true,
        "fuse" => fs::File::options().read(true).write(true).open("/dev/fuse").is_ok(),
        "root" => succeeds("[ $(id -u) = 0 ] && unshare -m true"),
        "prefetch" => !mounts_do_without(need),
        "readdirplus" => !is_turned_off(need),
        "gcc -m32" => {
            succeeds("echo 'int main(){}' | gcc -m32 -include errno.h -x c - -o /dev/null")
        }
        program => succeeds(&format!("command -v {program}")),
    };
    if !is_there {
        assert!(
            is_for_linux || is_turned_off(need) || env::var_os("CI").is_none(),
            "this test needs {need}, and CI may skip nothing"
        );
        // Written directly, since the test runner hides what `eprintln!` prints.
        let line =
            format!("\n*** SKIPPED {}: it needs {need} ***\n", thread::current().name().unwrap());
        std::io::stderr().write_all(line.as_bytes()).unwrap();
    }
    is_there
}

fn is_turned_off(feature: &str) -> bool {
    env::var("ARCFS_WITHOUT").is_ok_and(|list| list.split(',').any(|word| word == feature))
}

/// Whether a mount says that it does without this feature, as it does on some kernels.
fn mounts_do_without(feature: &str) -> bool {
    let log = Sandbox::new().ok("mkdir empty; arcfs -v run empty mnt -- true").err;
    log.contains(&format!("does without {feature}"))
}

/// Stretches a time limit for an emulated machine.
fn stretched(limit: Duration) -> Duration {
    limit * env::var("ARCFS_TEST_SLOWNESS").map_or(1, |factor| factor.parse().unwrap())
}

pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(path)
}

pub fn files(list: &[(&str, &str)]) -> Files {
    list.iter().map(|(path, content)| (path.to_string(), content.as_bytes().to_vec())).collect()
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn try_tree(root: &Path) -> std::io::Result<Files> {
    let mut found = Files::new();
    let mut queue = vec![root.to_owned()];
    while let Some(folder) = queue.pop() {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.metadata()?.is_dir() {
                queue.push(path);
            } else {
                found.insert(
                    path.strip_prefix(root).unwrap().to_string_lossy().into(),
                    fs::read(&path)?,
                );
            }
        }
    }
    Ok(found)
}

/// Waits for a live change. The limit is generous, since how fast it shows is for the benchmark.
#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    within(Duration::from_secs(8), what, holds);
}

#[track_caller]
pub fn within(limit: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < stretched(limit), "never happened: {what}");
        thread::sleep(Duration::from_millis(3));
    }
}

pub struct Ran {
    pub script: String,
    pub status: i32,
    pub bytes: Vec<u8>,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}\n{}{}", self.script, self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let is_there = self.err.contains(words)
            || (is_windows() && self.err.replace('\\', "/").contains(words));
        assert!(is_there, "{}\nlacks {words:?}: {}", self.script, self.err);
        self
    }

    #[track_caller]
    pub fn prints(self, words: &str) -> Self {
        assert!(self.out.contains(words), "{}\nlacks {words:?}: {}", self.script, self.out);
        self
    }

    /// The JSON that it printed has these fields, and may have more.
    #[track_caller]
    pub fn has_fields(&self, expected: serde_json::Value) {
        for (name, value) in expected.as_object().unwrap() {
            assert_eq!(self.json().get(name), Some(value), "{name}");
        }
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

pub struct Sandbox {
    pub root: PathBuf,
    limit: Duration,
    /// Dropping it calls off the watchdog.
    _alive: mpsc::Sender<()>,
    _folder: tempfile::TempDir,
    /// Stands in for the user's cache folder.
    pub cache: tempfile::TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        Self::lasting(Duration::from_secs(150))
    }

    /// After `limit` its mounts are forced away, which fails a test that hangs on one.
    pub fn lasting(limit: Duration) -> Self {
        let limit = stretched(limit);
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
        let root = folder.path().canonicalize().unwrap();
        let (alive, ended) = mpsc::channel();
        let watched = root.clone();
        thread::spawn(move || {
            if ended.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
                clear_mounts(&watched);
            }
        });
        Self { root, limit, _alive: alive, _folder: folder, cache: tempfile::tempdir().unwrap() }
    }

    pub fn at(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    /// A script to run in the sandbox, with `arcfs` and `stand-in` on its path, and the fixtures at `$F`.
    /// In it, `fails` insists that a command does, and `$NATIVE` is arcfs for Linux even under Wine.
    pub fn command(&self, script: &str) -> Command {
        let built = Path::new(ARCFS).parent().unwrap().display();
        let script = format!(
            r#"fails() {{ if "$@"; then echo "unexpected success: $*" >&2; exit 9; fi; }}; export -f fails
            {script}"#
        );
        let wine =
            if is_windows() { concat!(env!("CARGO_MANIFEST_DIR"), "/tests/wine:") } else { "" };
        let mut command = Command::new("timeout");
        command
            .args([
                "-k",
                "2",
                &(self.limit.as_secs() * 2 / 3).to_string(),
                "bash",
                "-euo",
                "pipefail",
                "-c",
                &script,
            ])
            .current_dir(&self.root)
            .env("PATH", format!("{wine}{built}:{built}/examples:{}", env::var("PATH").unwrap()))
            .env("F", fixture(""))
            .env("NATIVE", ARCFS)
            .env("XDG_CACHE_HOME", self.cache.path())
            .env("XDG_DATA_HOME", self.cache.path().join("data"))
            .env("XDG_STATE_HOME", self.cache.path().join("state"))
            .env("LC_ALL", "C")
            .env_remove("ARCFS_LOG");
        command
    }

    pub fn sh(&self, script: &str) -> Ran {
        let output = self.command(script).stdin(Stdio::null()).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let out = text(&output.stdout);
        let err = text(&output.stderr);
        let status = output.status.code().unwrap_or(-1);
        Ran { script: script.into(), status, bytes: output.stdout, out, err }
    }

    #[track_caller]
    pub fn ok(&self, script: &str) -> Ran {
        self.sh(script).exits(0)
    }

    /// Runs a command in a mount namespace of its own. Copies of other tests' mounts would keep their servers alive.
    #[track_caller]
    pub fn ok_in_namespace(&self, command: &str) -> Ran {
        self.ok(&format!("unshare -m bash -c 'umount -cla -t fuse.arcfs; {command}'"))
    }

    /// The script exits with 2, and its message has these words.
    #[track_caller]
    pub fn refuses(&self, script: &str, words: &str) -> Ran {
        self.sh(script).exits(2).says(words)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.at(path).parent().unwrap()).unwrap();
        fs::write(self.at(path), content).unwrap();
    }

    pub fn write_all(&self, folder: &str, files: &Files) {
        fs::create_dir_all(self.at(folder)).unwrap();
        for (path, content) in files {
            self.write(&format!("{folder}/{path}"), content);
        }
    }

    /// Saves as an editor does: beside the sandbox's layers, then by rename.
    pub fn replace(&self, path: &str, content: impl AsRef<[u8]>) {
        self.write("replacement", content);
        fs::rename(self.at("replacement"), self.at(path)).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> Vec<u8> {
        fs::read(self.at(path)).unwrap()
    }

    pub fn text(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.at(path)).ok()
    }

    /// Waits until the file has this text, or with `None`, is missing.
    #[track_caller]
    pub fn becomes(&self, path: &str, text: Option<&str>) {
        let holds =
            || self.text(path).as_deref() == text && self.at(path).exists() == text.is_some();
        eventually(&format!("{path} is {text:?}"), holds);
    }

    #[track_caller]
    pub fn tree(&self, folder: &str) -> Files {
        try_tree(&self.at(folder)).unwrap()
    }

    /// In the order of the listing.
    #[track_caller]
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.at(folder)).unwrap();
        entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into()).collect()
    }

    /// How often the server that was started with `-v --log-file log` has logged these words.
    pub fn times_logged(&self, words: &str) -> usize {
        self.text("log").unwrap_or_default().matches(words).count()
    }

    pub fn mounts(&self) -> usize {
        mounts_below(&self.root).len()
    }

    /// Of the mount at `mnt`.
    pub fn status(&self) -> serde_json::Value {
        self.ok("arcfs status mnt --json").json()["mounts"][0].take()
    }

    pub fn server(&self) -> u64 {
        self.status()["pid"].as_u64().unwrap()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        clear_mounts(&self.root);
    }
}

/// Stops a server until it is dropped.
pub struct Paused<'a>(pub &'a Sandbox, pub u64);

impl<'a> Paused<'a> {
    pub fn new(s: &'a Sandbox, point: &str) -> Self {
        let pid = s.ok(&format!("arcfs status {point} --json")).json()["mounts"][0]["pid"]
            .as_u64()
            .unwrap();
        s.ok(&format!("kill -STOP {pid}; until grep -q 'State:.T' /proc/{pid}/status; do :; done"));
        Self(s, pid)
    }
}

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        self.0.sh(&format!("kill -CONT {}", self.1));
    }
}

fn mounts_below(root: &Path) -> Vec<String> {
    let table = String::from_utf8_lossy(&fs::read("/proc/self/mountinfo").unwrap()).into_owned();
    let points = table.lines().filter_map(|line| line.split(' ').nth(4));
    points
        .map(|point| point.replace("\\040", " "))
        .filter(|point| Path::new(point).starts_with(root))
        .collect()
}

fn clear_mounts(root: &Path) {
    for point in mounts_below(root).iter().rev() {
        let script = r#"umount -cfl "$0" || fusermount3 -uz "$0""#;
        Command::new("timeout").args(["10", "sh", "-c", script, point]).output().unwrap();
    }
}
