//! Merges JSON by key and by item. Whatever their side has not changed keeps our bytes and comments.

use super::checks::find_moved_twice;
use super::item::{Field, Item, id_rank};
use super::json_layout::{Container, Layout, has_comment};
use super::json_parser::{Document, Kind, Node};
use super::keyed;
use super::keys::{KeySource, Keys, indexes_by_key};
use super::lists::merge_records;
use super::sides::{Conflict, Sides, Slot};

/// One value in a document.
#[derive(Clone, Copy)]
struct Value<'a> {
    document: &'a Document<'a>,
    index: usize,
}

impl<'a> Value<'a> {
    fn node(self) -> Node {
        self.document.nodes[self.index]
    }

    fn children(self) -> Vec<Self> {
        self.document.children(self.index).into_iter().map(|index| Self { index, ..self }).collect()
    }

    fn text(self) -> &'a [u8] {
        self.document.slice(self.node().start, self.node().end)
    }

    /// The key as it is written, with its colon. It is empty in an array.
    fn key_text(self) -> &'a [u8] {
        self.document.slice(self.node().key_start, self.node().start)
    }

    /// The key without its quotes.
    fn name(self) -> &'a [u8] {
        self.key_text().split(|&byte| byte == b'"').nth(1).unwrap_or_default()
    }

    /// Describes an element of an array. A string is its own id.
    fn to_item(self) -> Item {
        let Node { kind, hash, .. } = self.node();
        let mut parts = Vec::new();
        match kind {
            Kind::String => parts.push(Field { id_rank: Some(0), ..Field::unnamed(hash) }),
            Kind::Literal => parts.push(Field::unnamed(hash)),
            Kind::Object | Kind::Array => {
                for (position, child) in self.children().into_iter().enumerate() {
                    let name = if kind == Kind::Object {
                        child.node().key_hash
                    } else {
                        position as u64 + 1
                    };
                    parts.push(Field {
                        name,
                        value: child.node().hash,
                        id_rank: id_rank(child.name()),
                    });
                }
            }
        }
        Item::record(hash, parts)
    }
}

/// Merges three documents. It fails with the place of a clash, in words for the user.
pub fn merge(documents: Sides<&Document>, line_end: &'static [u8]) -> Result<Vec<u8>, String> {
    let tops = documents.map(|document| Value { document, index: 0 });
    let outside = documents.map(|document| {
        let top = document.nodes[0];
        (document.slice(0, top.start), &document.text[top.end as usize..])
    });
    let mut merger = Merger {
        line_end,
        their_comments_count: documents.theirs.has_comments,
        is_in_line_comment: false,
        out: Vec::new(),
    };
    merger.write_trivia(outside.map(|(before, _)| before));
    merger.write_value(tops).map_err(|path| match path.trim_start_matches('.') {
        "" => "the whole value".to_string(),
        path => format!("the key {path}"),
    })?;
    merger.write_trivia(outside.map(|(_, after)| after));

    let merged = Document::parse(&merger.out).ok_or("values that together are not valid JSON")?;
    let has_two_changes = tops.map(|top| top.node().hash).merged().is_none();
    if has_two_changes
        && find_moved_twice(documents.map(movable_values), movable_values(&merged)).is_some()
    {
        return Err("the place of a value that one of them has moved".into());
    }
    Ok(merger.out)
}

/// The hashes of the strings and objects in a document, which are the values that can be recognised after a move.
fn movable_values(document: &Document) -> impl Iterator<Item = u64> {
    let nodes =
        document.nodes.iter().filter(|node| matches!(node.kind, Kind::String | Kind::Object));
    nodes.map(|node| node.hash)
}

/// Writes the merged document.
struct Merger {
    line_end: &'static [u8],
    /// A version with no comment at all has been through a tool that drops them, and has deleted none on purpose.
    their_comments_count: bool,
    /// The last line of `out` ends in a `//` comment.
    is_in_line_comment: bool,
    out: Vec<u8>,
}

impl Merger {
    /// Writes the merge of three values. It fails with the path of a clash below them, such as `.items[2]`.
    fn write_value(&mut self, values: Sides<Value>) -> Result<(), String> {
        let hashes = values.map(|value| value.node().hash);
        let merged = hashes.merged();
        let may_have_new_comments =
            self.their_comments_count && values.theirs.text() != values.base.text();
        let kind = values.base.node().kind;
        let are_containers = matches!(kind, Kind::Object | Kind::Array)
            && values.iter().all(|value| value.node().kind == kind);
        if are_containers && (merged != Some(hashes.ours) || may_have_new_comments) {
            let start = self.out.len();
            let outcome = self.write_container(values);
            if outcome.is_ok() || merged.is_none() {
                return outcome;
            }
            self.out.truncate(start);
            self.is_in_line_comment = false;
        }
        match merged {
            Some(hash) if hash == hashes.ours => self.out.extend(values.ours.text()),
            Some(_) => self.write_theirs(values.theirs.text()),
            None => return Err(String::new()),
        }
        Ok(())
    }

    fn write_container(&mut self, values: Sides<Value>) -> Result<(), String> {
        let is_object = values.base.node().kind == Kind::Object;
        let children = values.map(Value::children);
        let step_to = |slot: Slot| {
            let located = children.as_ref().zip(slot);
            match located.iter().find_map(|&(list, index)| Some((index?, list.get(index?)?))) {
                Some((_, member)) if is_object => {
                    format!(".{}", String::from_utf8_lossy(member.name()))
                }
                Some((index, _)) => format!("[{index}]"),
                None => String::new(),
            }
        };
        let slots = if is_object { merge_members(&children) } else { merge_elements(&children) };
        let slots = slots.map_err(|Conflict(slot)| step_to(slot))?;

        let containers = values.map(|value| Container::read(value.document, value.index));
        self.out.push(values.ours.text()[0]);
        for (position, &slot) in slots.iter().enumerate() {
            let layouts = containers
                .as_ref()
                .zip(slot)
                .map(|(container, index)| Some(&container.children[index?]));
            let has_changed_place = slot.ours.is_some_and(|index| (index == 0) != (position == 0));
            self.write_lead(layouts, containers.ours.spacing(position), has_changed_place);
            let child = children.at(slot).map(Option::<&Value>::copied);
            match (child.complete(), child.ours, child.theirs) {
                (Some(all), _, _) => {
                    self.out.extend(all.ours.key_text());
                    self.write_value(all).map_err(|below| step_to(slot) + &below)?;
                }
                (_, Some(ours), _) => self.out.extend([ours.key_text(), ours.text()].concat()),
                (_, _, Some(theirs)) => {
                    self.write_theirs(&[theirs.key_text(), theirs.text()].concat());
                }
                _ => {}
            }
            if position + 1 < slots.len() || containers.ours.has_trailing_comma {
                self.out.push(b',');
            }
            self.write_trivia(layouts.map(|layout| layout.map_or(&[][..], |layout| &layout.trail)));
        }
        self.write_trivia(containers.as_ref().map(|container| container.tail));
        self.end_line_comment();
        self.out.extend(values.ours.text().last());
        Ok(())
    }

    /// Writes what comes before a child. `spacing` serves for a child that our side lacks, and for one that
    /// has come to be the first or has ceased to be.
    fn write_lead(
        &mut self,
        layouts: Sides<Option<&Layout>>,
        spacing: &[u8],
        has_changed_place: bool,
    ) {
        let mut leads = layouts.map(|layout| layout.map_or(&[][..], |layout| layout.lead));
        if layouts.ours.is_none() || (has_changed_place && !has_comment(leads.ours)) {
            leads.ours = spacing;
        }
        self.write_trivia(leads);
        self.end_line_comment();
    }

    /// Writes spaces and comments: theirs if they have changed the comments, and otherwise ours.
    fn write_trivia(&mut self, trivia: Sides<&[u8]>) {
        let comments = trivia
            .map(|text| Vec::from_iter(text.iter().filter(|byte| !byte.is_ascii_whitespace())));
        let is_changed = comments.theirs != comments.base && comments.theirs != comments.ours;
        let takes_theirs = self.their_comments_count && is_changed;
        let chosen = if takes_theirs { trivia.theirs } else { trivia.ours };
        if has_comment(chosen) && !chosen.starts_with(b"\n") && !chosen.starts_with(b"\r") {
            self.end_line_comment();
        }
        if takes_theirs {
            self.write_theirs(chosen);
        } else {
            self.out.extend(chosen);
        }
        if !chosen.is_empty() {
            let last_line = chosen.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
            let has_new_line = last_line.len() < chosen.len();
            self.is_in_line_comment &= !has_new_line;
            self.is_in_line_comment |= memchr::memmem::find(last_line, b"//").is_some();
        }
    }

    /// Starts a new line if a `//` comment would swallow what is written next.
    fn end_line_comment(&mut self) {
        if std::mem::take(&mut self.is_in_line_comment) {
            self.out.extend(self.line_end);
        }
    }

    /// Writes text of their side with our line ends.
    fn write_theirs(&mut self, text: &[u8]) {
        let lines =
            text.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
        self.out.extend(Vec::from_iter(lines).join(self.line_end));
    }
}

/// An object that has a key twice cannot be merged by key.
fn merge_members(members: &Sides<Vec<Value>>) -> Result<Vec<Slot>, Conflict> {
    let of_each = |field: fn(Node) -> u64| {
        members.as_ref().map(|list| Vec::from_iter(list.iter().map(|member| field(member.node()))))
    };
    let values = of_each(|node| node.key_hash);
    if values.iter().any(|keys| indexes_by_key(keys).len() < keys.len()) {
        return Err(Conflict(Slot::default()));
    }
    keyed::merge(&Keys { values, source: KeySource::MemberName }, &of_each(|node| node.hash))
}

fn merge_elements(elements: &Sides<Vec<Value>>) -> Result<Vec<Slot>, Conflict> {
    // In a position, a colour or a row of tiles, each number means something by its place.
    let length = elements.base.len();
    let is_vector = |list: &Vec<Value>| {
        list.len() == length && list.iter().all(|element| element.node().kind == Kind::Literal)
    };
    if elements.iter().all(is_vector) {
        return Ok((0..length).map(|index| Slot::default().map(|_| Some(index))).collect());
    }
    merge_records(
        &elements.as_ref().map(|list| list.iter().map(|element| element.to_item()).collect()),
    )
}
