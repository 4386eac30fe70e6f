//! Writes the changes to text files as a unified diff in git's format, which both `git apply` and
//! `patch -p1` accept.

use super::growth::{Change, FileChange};
use super::info::SizedFile;
use crate::error::Result;
use crate::merge;

/// The largest file that is compared as text. A larger one counts as binary.
pub const LARGEST_TEXT: u64 = 32 << 20;
/// How many unchanged lines are shown before and after a change.
const CONTEXT: usize = 3;
/// Git's abbreviated hash of empty content. `patch` deletes an empty file only if the header has
/// this hash.
const EMPTY: &str = "e69de29";

/// Lines, each with its line end.
pub type Lines = Vec<Vec<u8>>;

/// Reads one side of a change as text. The result is `None` if the file is binary, and empty if
/// that side has no file.
fn text(side: &Option<SizedFile>) -> Result<Option<Vec<u8>>> {
    let Some(SizedFile { file, path, .. }) = side else { return Ok(Some(Vec::new())) };
    let read = || {
        let payload = file.open()?;
        let may_be_text = payload.size() <= LARGEST_TEXT && !payload.head(512)?.contains(&0);
        may_be_text.then(|| payload.read()).transpose()
    };
    Ok(read().map_err(|error| error.about(path))?.filter(|text| !text.contains(&0)))
}

/// The hunks of a changed file. The result is `None` if the file is binary on either side.
pub fn hunks(file: &FileChange) -> Result<Option<Lines>> {
    if matches!(file.change, Change::Moved | Change::Same) {
        return Ok(Some(Lines::new()));
    }
    Ok(text(&file.old)?.zip(text(&file.new)?).map(|(old, new)| compare(&old, &new)))
}

/// The hunks that turn one text into another.
pub fn compare(old: &[u8], new: &[u8]) -> Lines {
    let [old, new] =
        [old, new].map(|text| Vec::from_iter(text.split_inclusive(|&byte| byte == b'\n')));
    let changes = merge::hunks(&old, &new);

    let mut lines = Lines::new();
    // Changes whose context lines would touch or overlap go into one hunk.
    for group in changes.chunk_by(|earlier, later| later.old.start - earlier.old.end <= 2 * CONTEXT)
    {
        let first = &group[0];
        let last = &group[group.len() - 1];
        let context_before = first.old.start.min(CONTEXT);
        let context_after = (old.len() - last.old.end).min(CONTEXT);
        let old_range = first.old.start - context_before..last.old.end + context_after;
        let new_range = first.new.start - context_before..last.new.end + context_after;
        lines.push(
            format!("@@ -{} +{} @@\n", line_numbers(&old_range), line_numbers(&new_range)).into(),
        );

        let mut next_old_line = old_range.start;
        for change in group {
            add_lines(&mut lines, b" ", &old[next_old_line..change.old.start]);
            add_lines(&mut lines, b"-", &old[change.old.clone()]);
            add_lines(&mut lines, b"+", &new[change.new.clone()]);
            next_old_line = change.old.end;
        }
        add_lines(&mut lines, b" ", &old[next_old_line..old_range.end]);
    }
    lines
}

/// Writes a range as a hunk's header does: its first line, counted from 1, and its length unless that is 1.
/// An empty range is named by the line before it.
fn line_numbers(range: &std::ops::Range<usize>) -> String {
    match range.len() {
        0 => format!("{},0", range.start),
        1 => range.end.to_string(),
        length => format!("{},{length}", range.start + 1),
    }
}

fn add_lines(lines: &mut Lines, sign: &[u8], texts: &[&[u8]]) {
    for text in texts {
        if text.ends_with(b"\n") {
            lines.push([sign, text].concat());
        } else {
            lines.push([sign, text, b"\n"].concat());
            lines.push(b"\\ No newline at end of file\n".into());
        }
    }
}

/// Formats a path as git does. A path with a space, a quote, a backslash or a byte outside ASCII is
/// put in double quotes, with C's escapes.
fn quoted(prefix: &str, path: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    let name: String = path.iter().map(escape).collect();
    if name.contains([' ', '\\']) {
        format!("\"{prefix}{name}\"")
    } else {
        format!("{prefix}{name}")
    }
}

/// The header lines that precede a file's hunks. For a binary file, whose `hunks` are `None`, this
/// is the single line that says the files differ.
pub fn header(file: &FileChange, hunks: Option<&Lines>, minds_case: bool) -> Lines {
    let [old, new] = [&file.old, &file.new].map(|side| side.as_ref().map(|file| &file.path[..]));
    let is_renamed = file.change == Change::Moved || (minds_case && file.is_respelled());
    // An archive that stores hashes may have a made-up path for the file. The patch is to be
    // applied to A, so it uses A's path on both sides.
    let new = if file.change == Change::Changed && !is_renamed { old } else { new };
    let [from, to] = [old.or(new), new.or(old)].map(Option::unwrap_or_default);
    let [a, b] = [("a/", old), ("b/", new)]
        .map(|(prefix, path)| path.map_or("/dev/null".into(), |path| quoted(prefix, path)));
    let Some(hunks) = hunks else {
        return vec![format!("Binary files {a} and {b} differ\n").into()];
    };

    let mut lines = vec![format!("diff --git {} {}", quoted("a/", from), quoted("b/", to))];
    match file.change {
        Change::Added => lines.push("new file mode 100644".into()),
        Change::Removed => lines.push("deleted file mode 100644".into()),
        _ if is_renamed => lines.extend([
            format!("rename from {}", quoted("", from)),
            format!("rename to {}", quoted("", to)),
        ]),
        _ => {}
    }
    if !hunks.is_empty() {
        lines.extend([format!("--- {a}"), format!("+++ {b}")]);
    } else if file.change == Change::Removed {
        lines.push(format!("index {EMPTY}..0000000"));
    }
    lines.into_iter().map(|line| (line + "\n").into()).collect()
}
