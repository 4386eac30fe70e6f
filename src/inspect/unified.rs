//! The changes to text files, as a patch in git's form, which `patch -p1` takes too.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

use super::growth::{Change, FileChange};
use super::info::SizedFile;
use crate::error::Result;

/// A larger file counts as binary.
pub const LARGEST_TEXT: u64 = 32 << 20;
/// After this, the rest of a file's hunks are still right, but may be longer than they need be.
const TIME_TO_MINIMISE: Duration = Duration::from_secs(2);
const CONTEXT: usize = 3;
/// Git's name for empty content. `patch` deletes an empty file only if it is given.
const EMPTY: &str = "e69de29";

/// Lines, each with its line end.
pub type Lines = Vec<Vec<u8>>;

/// It returns `None` if it is binary. A missing file is empty.
fn text(side: &Option<SizedFile>) -> Result<Option<Vec<u8>>> {
    let Some(SizedFile { file, path, .. }) = side else { return Ok(Some(Vec::new())) };
    let read = || {
        let payload = file.open()?;
        let may_be_text = payload.size() <= LARGEST_TEXT && !payload.head(512)?.contains(&0);
        may_be_text.then(|| payload.read()).transpose()
    };
    Ok(read().map_err(|error| error.about(path))?.filter(|text| !text.contains(&0)))
}

/// It returns `None` unless it is text on both sides.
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
    let deadline = Some(Instant::now() + TIME_TO_MINIMISE);
    let operations = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);

    let mut lines = Lines::new();
    let mut old_at = 0;
    let mut new_at = 0;
    for hunk in similar::group_diff_ops(operations, CONTEXT) {
        let mut body = Lines::new();
        let mut old_count = 0;
        let mut new_count = 0;
        let mut add = |mark: &[u8], texts: &[&[u8]]| {
            body.extend(texts.iter().map(|text| [mark, text].concat()));
            if let Some(last) = body.last_mut().filter(|line| !line.ends_with(b"\n")) {
                last.push(b'\n');
                body.push(b"\\ No newline at end of file\n".into());
            }
        };
        for (tag, removed, added) in hunk.iter().map(|operation| operation.as_tag_tuple()) {
            if old_count + new_count == 0 && tag == DiffTag::Equal {
                old_at = removed.start;
                new_at = added.start;
            }
            old_count += removed.len();
            new_count += added.len();
            if tag == DiffTag::Equal {
                add(b" ", &old[removed]);
            } else {
                add(b"-", &old[removed]);
                add(b"+", &new[added]);
            }
        }
        let range = |at: usize, count| match count {
            1 => format!("{}", at + 1),
            _ => format!("{},{count}", at + usize::from(count != 0)),
        };
        let ranges = (range(old_at, old_count), range(new_at, new_count));
        lines.push(format!("@@ -{} +{} @@\n", ranges.0, ranges.1).into());
        lines.extend(body);
    }
    lines
}

/// Writes a path as git does: in C's quotes if it has anything but plain letters and signs.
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

/// What comes before a file's hunks, or stands for them if it is binary.
pub fn header(file: &FileChange, hunks: Option<&Lines>, minds_case: bool) -> Lines {
    let [old, new] = [&file.old, &file.new].map(|side| side.as_ref().map(|file| &file.path[..]));
    let is_renamed = file.change == Change::Moved || (minds_case && file.is_respelled());
    // A volume may know a file by another name, and the patch is for A's.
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
