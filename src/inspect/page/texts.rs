//! The changed lines of a text file, with the change within each line marked.

use serde::Serialize;

use crate::inspect::growth::FileChange;
use crate::inspect::info::SizedFile;
use crate::inspect::unified::{self, LARGEST_TEXT};
use crate::merge::Text;
use crate::path::Escaped;

const MOST_LINES: usize = 1000;
/// How many characters of a line's change are shown, and of what lies on each side of that.
const LONGEST_CHANGE: usize = 400;
const LONGEST_CONTEXT: usize = 70;

/// One line of a diff: its sign, and its text before, in and after the change.
type Line = (char, [String; 3]);

/// What the page shows of one changed text.
#[derive(Default, Serialize)]
pub struct Lines {
    lines: Vec<Line>,
    /// How many more there are.
    more: usize,
    /// What has changed that the lines do not show.
    pub note: Option<String>,
}

/// A side's text with all its line ends as LF, and words for how it was saved.
fn read(side: &Option<SizedFile>) -> Option<(Vec<u8>, [&'static str; 2])> {
    let Some(sized) = side else { return Some((Vec::new(), [""; 2])) };
    let payload = sized.file.open().ok().filter(|payload| payload.size() <= LARGEST_TEXT)?;
    let head = payload.head(512).ok()?;
    let encoding = match head[..] {
        [0xff, 0xfe, ..] => "UTF-16 LE",
        [0xfe, 0xff, ..] => "UTF-16 BE",
        _ if head.contains(&0) => return None,
        [0xef, 0xbb, 0xbf, ..] => "UTF-8 with a byte order mark",
        _ => "no byte order mark",
    };
    let mut bytes = Text::new(payload.read().ok()?)?.bytes;
    let line_count = memchr::memchr_iter(b'\n', &bytes).count();
    let line_ends = match memchr::memmem::find_iter(&bytes, b"\r\n").count() {
        _ if line_count == 0 => "",
        0 => "LF",
        count if count == line_count => "CRLF",
        _ => "both LF and CRLF",
    };
    if line_ends.contains("CR") {
        let lines =
            bytes.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
        bytes = Vec::from_iter(lines).join(&b'\n');
    }
    Some((bytes, [encoding, line_ends]))
}

impl Lines {
    pub fn with_note(note: &str) -> Self {
        Self { note: Some(note.into()), ..Self::default() }
    }

    /// It returns `None` unless the file is text on both sides.
    pub fn of(file: &FileChange) -> Option<Self> {
        let (old, old_style) = read(&file.old)?;
        let (new, new_style) = read(&file.new)?;
        let mut notes = Vec::new();
        for (what, (from, to)) in
            ["The encoding", "The line ends"].into_iter().zip(old_style.into_iter().zip(new_style))
        {
            if from != to && !from.is_empty() && !to.is_empty() {
                notes.push(format!("{what} changed from {from} to {to}."));
            }
        }
        let hunks = unified::compare(&old, &new);
        if hunks.is_empty() && file.old.is_some() && file.new.is_some() {
            notes.push(
                if notes.is_empty() { "Only line ends differ." } else { "The text is the same." }
                    .into(),
            );
        }
        let shown = &hunks[..hunks.len().min(MOST_LINES)];
        let note = (!notes.is_empty()).then(|| notes.join(" "));
        Some(Self { lines: mark(shown), more: hunks.len() - shown.len(), note })
    }
}

/// Pairs each removed line with the added one at the same place in its run, and marks where they differ.
fn mark(hunks: &[Vec<u8>]) -> Vec<Line> {
    let escaped = |line: &Vec<u8>| -> Vec<char> {
        let pieces =
            line[1..].strip_suffix(b"\n").unwrap_or(&line[1..]).split(|&byte| byte == b'\t');
        Vec::from_iter(pieces.map(|piece| Escaped(piece).to_string())).join("\t").chars().collect()
    };
    let mut lines = Vec::new();
    for run in hunks.chunk_by(|a, b| a[0] != b' ' && b[0] != b' ' && a[0] != b'@' && b[0] != b'@') {
        let with_sign =
            |sign| Vec::from_iter(run.iter().filter(|line| line[0] == sign).map(escaped));
        let removed = with_sign(b'-');
        let added = with_sign(b'+');
        let mut counts = [0, 0];
        for line in run {
            let partner = match line[0] {
                b'-' => added.get(counts[0]),
                b'+' => removed.get(counts[1]),
                _ => None,
            };
            counts[0] += usize::from(line[0] == b'-');
            counts[1] += usize::from(line[0] == b'+');
            lines.push((char::from(line[0]), split(&escaped(line), partner.map(Vec::as_slice))));
        }
    }
    lines
}

fn split(line: &[char], partner: Option<&[char]>) -> [String; 3] {
    let start_of = |text: &[char], most: usize| {
        String::from_iter(text.iter().take(most)) + if text.len() > most { " …" } else { "" }
    };
    let Some(partner) = partner else {
        return [start_of(line, LONGEST_CHANGE), String::new(), String::new()];
    };
    let start = line.iter().zip(partner).take_while(|(a, b)| a == b).count();
    let same_ends = line[start..].iter().rev().zip(partner[start..].iter().rev());
    let end = line.len() - same_ends.take_while(|(a, b)| a == b).count();
    let skipped = start.saturating_sub(LONGEST_CONTEXT);
    let before = String::from(if skipped == 0 { "" } else { "… " })
        + &String::from_iter(&line[skipped..start]);
    [before, start_of(&line[start..end], LONGEST_CHANGE), start_of(&line[end..], LONGEST_CONTEXT)]
}
