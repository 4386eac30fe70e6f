//! Makes the diff of a changed text file for the HTML report, with the changed part of each line
//! marked.

use serde::Serialize;

use crate::engine::{self, Comparison};
use crate::inspect::growth::FileChange;
use crate::inspect::info::SizedFile;
use crate::inspect::unified::{self, LARGEST_TEXT};
use crate::merge::Text;
use crate::path::Escaped;
use crate::tree::Stack;

const MOST_LINES: usize = 1000;
/// The most characters that are shown of the changed part of a line.
const LONGEST_CHANGE: usize = 400;
/// The most characters that are shown on each side of the changed part.
const LONGEST_CONTEXT: usize = 70;

/// One line of a diff: its sign, and the text before, within and after its changed part.
type Line = (char, [String; 3]);

/// What the page shows of one changed text.
#[derive(Default, Serialize)]
pub struct Lines {
    lines: Vec<Line>,
    /// How many further lines of the diff were left out.
    more: usize,
    /// A sentence about a change that the lines do not show, such as one of the line ends.
    pub note: Option<String>,
}

/// Reads one side as text with LF line ends. Also returns the names of its encoding and of its line
/// ends, where a lone CR counts as LF. The result is `None` if the file is binary, too large or
/// unreadable.
fn read(stack: &Stack, side: &Option<SizedFile>) -> Option<(Vec<u8>, [&'static str; 2])> {
    let Some(sized) = side else { return Some((Vec::new(), [""; 2])) };
    let preview = engine::preview(stack, &sized.main_file().path, &sized.file);
    let file = preview.as_ref().map_or(&sized.file, |preview| &preview.file);
    let payload = file.open().ok().filter(|payload| payload.size() <= LARGEST_TEXT)?;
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

    /// Returns `None` unless the file is text on both sides, or its engine can describe the change.
    pub fn of(stacks: [&Stack; 2], file: &FileChange) -> Option<Self> {
        let [(old, old_style), (new, new_style)] = match &file.comparison {
            Some(Comparison::Differs(sentence)) => return Some(Self::with_note(sentence)),
            Some(Comparison::Texts(texts)) => {
                texts.clone().map(|text| (text.into_bytes(), [""; 2]))
            }
            _ => [read(stacks[0], &file.old)?, read(stacks[1], &file.new)?],
        };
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
            notes.push("The text is the same.".into());
        }
        let shown = &hunks[..hunks.len().min(MOST_LINES)];
        let note = (!notes.is_empty()).then(|| notes.join(" "));
        Some(Self { lines: mark(shown), more: hunks.len() - shown.len(), note })
    }
}

/// Marks the changed part of each line. Within a run of changed lines, the first removed line is
/// compared with the first added line, and so on.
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

/// Splits a line into what precedes, makes up and follows its difference from `partner`.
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
