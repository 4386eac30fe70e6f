//! The read-only part of WebDAV (RFC 4918): getting a file, and asking for properties.

use std::io;
use std::sync::Arc;

use hyper::{HeaderMap, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::reply::{self, PIECE, Reply, Sendable};
use crate::layer::File;
use crate::path;
use crate::tree::Node;
use crate::vfs::Vfs;

const NAMESPACE: &str = "DAV:";
const PROPERTIES: [&str; 5] =
    ["resourcetype", "getlastmodified", "getcontentlength", "getcontenttype", "getetag"];
const ESCAPED_IN_URL: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// One live tree, as it is offered over HTTP.
pub struct Share {
    pub vfs: Arc<Vfs>,
    /// The first part of every path, with the `/` before it.
    pub secret: String,
    /// Tells this run's entity tags from another's, which counts its versions anew.
    pub run: u64,
}

/// What a PROPFIND asks for.
enum Question {
    All,
    Names,
    /// The namespace and the name of each property.
    These(Vec<(String, String)>),
}

pub fn url_path(path: &[u8]) -> String {
    percent_encode(path, ESCAPED_IN_URL).to_string()
}

/// Escapes text for XML or HTML.
pub fn markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

impl Question {
    fn parse(body: &[u8]) -> Option<Self> {
        if body.trim_ascii().is_empty() {
            return Some(Self::All);
        }
        let document = roxmltree::Document::parse(str::from_utf8(body).ok()?).ok()?;
        let top = Some(document.root_element())
            .filter(|top| top.has_tag_name((NAMESPACE, "propfind")))?;
        let child = |name| top.children().find(|child| child.has_tag_name((NAMESPACE, name)));
        let Some(list) = child("prop") else {
            return Some(if child("propname").is_some() { Self::Names } else { Self::All });
        };
        let names =
            list.children().filter(|child| child.is_element()).map(|child| child.tag_name());
        Some(Self::These(
            names
                .map(|name| (name.namespace().unwrap_or_default().into(), name.name().into()))
                .collect(),
        ))
    }
}

impl Share {
    pub fn etag(&self, file: &File) -> String {
        format!("\"{:x}-{:x}\"", self.run, file.version_id())
    }

    pub fn get(&self, path: &[u8], asked: &HeaderMap) -> Reply {
        match self.vfs.open_checked(path, PIECE) {
            Ok((file, payload)) => {
                let media_type = reply::media_type(path);
                Sendable { payload, media_type, etag: self.etag(&file), modified: file.modified() }
                    .reply(asked)
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                reply::empty(StatusCode::NOT_FOUND)
            }
            Err(error) => reply::with_content(
                StatusCode::INTERNAL_SERVER_ERROR,
                reply::TEXT,
                format!("{error}\n"),
            ),
        }
    }

    pub fn propfind(&self, path: &[u8], has_children: bool, body: &[u8]) -> Reply {
        let Some(question) = Question::parse(body) else {
            return reply::empty(StatusCode::BAD_REQUEST);
        };
        let Some((_, node)) = self.vfs.find(path) else {
            return reply::empty(StatusCode::NOT_FOUND);
        };
        let mut xml = String::from(
            "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<D:multistatus xmlns:D=\"DAV:\">\n",
        );
        // A client finds the folder itself in the answer by the spelling that it used.
        xml += &self.describe(path, &node, &question);
        for (name, child) in node
            .folder()
            .filter(|_| has_children)
            .into_iter()
            .flat_map(|folder| folder.present_children())
        {
            xml += &self.describe(&path::join(path, name), child, &question);
        }
        xml += "</D:multistatus>\n";
        reply::with_content(StatusCode::MULTI_STATUS, "application/xml; charset=utf-8", xml)
    }

    /// The value of one of the `PROPERTIES` as XML, if the node has that one.
    fn property(&self, path: &[u8], node: &Node, name: &str) -> Option<String> {
        let date = |time| httpdate::fmt_http_date(reply::clamp(time));
        Some(match (name, node) {
            ("resourcetype", Node::Folder(_)) => "<D:collection/>".into(),
            ("resourcetype", Node::File(_)) => String::new(),
            ("getlastmodified", Node::Folder(folder)) => date(folder.modified),
            ("getlastmodified", Node::File(file)) => date(file.modified()),
            ("getcontentlength", Node::File(file)) => self.vfs.size_of(file).to_string(),
            ("getcontenttype", Node::File(_)) => reply::media_type(path).into(),
            ("getetag", Node::File(file)) => self.etag(file),
            _ => return None,
        })
    }

    fn describe(&self, path: &[u8], node: &Node, question: &Question) -> String {
        let mut found = String::new();
        let mut missing = String::new();
        let mut add_if_there = |name: &str| {
            let value = self.property(path, node, name);
            if let Some(value) = &value {
                let value = if matches!(question, Question::Names) { "" } else { value };
                found += &format!("<D:{name}>{value}</D:{name}>");
            }
            value.is_some()
        };
        if let Question::These(names) = question {
            for (namespace, name) in names {
                if namespace != NAMESPACE || !add_if_there(name) {
                    missing += &format!("<{name} xmlns=\"{}\"/>", markup(namespace));
                }
            }
        } else {
            for name in PROPERTIES {
                add_if_there(name);
            }
        }
        let end = if node.folder().is_some() && !path.is_empty() { "/" } else { "" };
        let mut xml =
            format!("<D:response><D:href>{}/{}{end}</D:href>", self.secret, url_path(path));
        let has_none = found.is_empty() && missing.is_empty();
        for (properties, status) in [(found, "200 OK"), (missing, "404 Not Found")] {
            if !properties.is_empty() || (has_none && status == "200 OK") {
                xml += &format!(
                    "<D:propstat><D:prop>{properties}</D:prop><D:status>HTTP/1.1 {status}</D:status></D:propstat>"
                );
            }
        }
        xml + "</D:response>\n"
    }
}
