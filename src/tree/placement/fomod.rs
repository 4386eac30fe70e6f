//! Reads the choices that a FOMOD installer offers. FOMOD is the installer format of many mod
//! managers: a download has `fomod/ModuleConfig.xml`, which says which of its files and folders to
//! copy where for each option. arcfs runs no installer. It shows the user these choices as lines to
//! paste.

use roxmltree::{Document, Node};

use super::choices::Choice;
use crate::path;

pub const CONFIG: &[u8] = b"fomod/ModuleConfig.xml";
pub const REQUIRED: &str = "required";

/// Lists each file or folder that the installer could copy. The destinations count from the game's
/// data folder. The list is empty if the XML cannot be read.
pub fn choices(script: &[u8]) -> Vec<Choice> {
    let text = encoding_rs::UTF_8.decode(script).0;
    let Ok(document) = Document::parse(&text) else { return Vec::new() };
    let mut choices = Vec::new();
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
        if path::components(&from).chain(path::components(&to)).all(path::is_safe) {
            let priority =
                node.attribute("priority").and_then(|text| text.trim().parse::<i64>().ok());
            choices.push((priority.unwrap_or(0), choice));
        }
    }
    // The installer copies the files with the highest priority last, so that they win. Among the
    // user's lines a later one wins too, so the choices are listed in that order.
    choices.sort_by_key(|(priority, _)| *priority);
    let mut choices: Vec<_> = choices.into_iter().map(|(_, choice)| choice).collect();
    choices.dedup();
    choices
}

/// Returns the comment for a choice: `required`, or the name of the option that it belongs to.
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
