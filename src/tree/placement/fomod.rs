//! Reads the choices that a FOMOD installer offers, from its `fomod/ModuleConfig.xml`.

use roxmltree::{Document, Node};

use super::choices::Choice;
use crate::path;

pub const CONFIG: &[u8] = b"fomod/ModuleConfig.xml";
pub const REQUIRED: &str = "required";

/// What the installer could copy, with destinations that start at the game's data folder. There is
/// nothing if its script cannot be read.
pub fn choices(script: &[u8]) -> Vec<Choice> {
    let text = encoding_rs::UTF_8.decode(script).0;
    let Ok(document) = Document::parse(&text) else { return Vec::new() };
    let mut choices: Vec<Choice> = Vec::new();
    for node in document
        .descendants()
        .filter(|node| node.has_tag_name("file") || node.has_tag_name("folder"))
    {
        let Some(source) = node.attribute("source") else { continue };
        let from = path::normalise(source.as_bytes());
        let mut to = path::normalise(node.attribute("destination").unwrap_or(source).as_bytes());
        let mut remark = remark_on(node);
        let names_a_folder = node
            .attribute("destination")
            .is_some_and(|text| text.is_empty() || text.ends_with(['/', '\\']));
        if node.has_tag_name("file") && !names_a_folder {
            let (folder, name) = path::split(&to);
            if !name.eq_ignore_ascii_case(path::split(&from).1) {
                remark += &format!("; the installer would name it {}", path::text(name));
            }
            to = folder.to_vec();
        }
        let choice = Choice::new(&from, &to, &remark);
        if path::parts(&from).chain(path::parts(&to)).all(path::is_safe) {
            choices.push(choice);
        }
    }
    choices.dedup();
    choices
}

/// Whether a file is required, or else under which option it is offered.
fn remark_on(file: Node) -> String {
    let above = |tag: &str| file.ancestors().find(|node| node.has_tag_name(tag));
    if above("requiredInstallFiles").is_some() || file.attribute("alwaysInstall") == Some("true") {
        return REQUIRED.into();
    }
    let Some(plugin) = above("plugin") else { return "only with certain other choices".into() };
    let group = above("group");
    let kind = group.and_then(|group| group.attribute("type")).unwrap_or_default();
    let is_required_type = |node: Node| {
        node.attribute("name") == Some("Required")
            && node.parent().is_some_and(|parent| parent.has_tag_name("typeDescriptor"))
    };
    let name = plugin.attribute("name").unwrap_or_default();
    let group_name = group.and_then(|group| group.attribute("name")).unwrap_or_default();
    match kind {
        _ if kind == "SelectAll" || plugin.descendants().any(is_required_type) => {
            format!("{REQUIRED}: {name}")
        }
        "SelectExactlyOne" => format!("{group_name}, choose one: {name}"),
        "SelectAtMostOne" => format!("{group_name}, at most one: {name}"),
        "SelectAtLeastOne" => format!("{group_name}, at least one: {name}"),
        _ => format!("optional: {name}"),
    }
}
