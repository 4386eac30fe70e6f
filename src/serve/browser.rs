//! Answers the asset browser. Every path belongs to the tree, so its questions are in the query.
//!
//! | Query | On | Answer |
//! |---|---|---|
//! | none | a folder | the page |
//! | `index&since=N` | a folder | all files as JSON, unless the tree is still at version N |
//! | `about` | a file | its versions as JSON |
//! | `thumbnail`, `view` or `download`, with `version=N` | a file | that version |

use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::{HeaderMap, StatusCode, header};
use parking_lot::Mutex;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::catalogue::{Catalogue, Kind, Version};
use super::dav::{Share, markup, url_path};
use super::reply::{self, Reply, Sendable};
use crate::error::Result;
use crate::format::Payload;
use crate::image::rows::Rows;
use crate::image::thumbnail::Thumbnail;
use crate::merge::Text;
use crate::path::{self, Escaped};
use crate::tree::{Folder, Stack};
use crate::{engine, web};

const THUMBNAIL_SIDE: u32 = 192;
/// An image that browsers cannot read is converted, and shrunk to this.
const LONGEST_CONVERTED_SIDE: u32 = 4096;
const MOST_TEXT: usize = 1 << 20;
const MOST_VERSIONS: usize = 8;
/// The plain listing, for a client that runs no scripts, has no more names than this.
const MOST_LISTED: usize = 5000;
const JSON: &str = "application/json";

/// Only the page's own script may run, and it may reach only this server.
static PAGE_POLICY: LazyLock<String> = LazyLock::new(|| {
    let hash = BASE64_STANDARD.encode(Sha256::digest(web::BROWSER.script()));
    format!(
        "default-src 'none'; script-src 'sha256-{hash}'; \
         style-src 'unsafe-inline'; img-src 'self' data:; media-src 'self'; connect-src 'self'; base-uri 'none'; \
         frame-ancestors 'none'"
    )
});

/// The browser's side of the server. Its lock is held while a new catalogue is made.
#[derive(Default)]
pub struct Browser(Mutex<Option<Arc<Catalogue>>>);

/// What `about` says of one version.
#[derive(Serialize)]
struct About {
    role: &'static str,
    layer: String,
    name: String,
    size: u64,
    serial: u64,
    kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    is_cut_off: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// The value of a word in a query. A word with no `=` has the empty one.
fn value<'a>(query: &'a str, word: &str) -> Option<&'a str> {
    let mut pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs.find(|(name, _)| *name == word).map(|(_, value)| value)
}

impl Browser {
    fn catalogue(&self, share: &Share) -> Arc<Catalogue> {
        let mut known = self.0.lock();
        let stack = share.vfs.stack();
        match &*known {
            Some(current) if Arc::ptr_eq(current.stack.root(), stack.root()) => current.clone(),
            before => {
                let next = Arc::new(Catalogue::new(stack, before.as_deref()));
                known.insert(next).clone()
            }
        }
    }

    /// It returns `None` unless the request is the browser's.
    pub fn answer(
        &self,
        share: &Share,
        path: &[u8],
        query: &str,
        asked: &HeaderMap,
    ) -> Option<Reply> {
        let has = |word| value(query, word).is_some();
        if has("index") {
            let catalogue = self.catalogue(share);
            if value(query, "since") == Some(&catalogue.version.to_string()) {
                return Some(reply::empty(StatusCode::NO_CONTENT));
            }
            return Some(reply::with_content(StatusCode::OK, JSON, catalogue.index.clone()));
        }
        if !["about", "thumbnail", "view", "download"].into_iter().any(has) {
            return Some(page(share, path, share.vfs.find(path)?.1.folder()?));
        }
        let catalogue = self.catalogue(share);
        let stack = &catalogue.stack;
        let versions = catalogue.versions(path);
        if has("about") {
            let all: Vec<_> =
                versions.iter().take(MOST_VERSIONS).map(|version| about(stack, version)).collect();
            return Some(reply::with_content(StatusCode::OK, JSON, serde_json::to_vec(&all).ok()?));
        }
        let number = value(query, "version").and_then(|number| number.parse().ok()).unwrap_or(0);
        let Some(version) = versions.get(number) else {
            return Some(reply::empty(StatusCode::NOT_FOUND));
        };
        let content = match (has("download"), has("thumbnail")) {
            (true, _) => checked(version).map(|payload| ("application/octet-stream", payload)),
            (_, true) => {
                viewable(stack, version).and_then(|image| converted(&image, THUMBNAIL_SIDE))
            }
            _ => viewable(stack, version).and_then(|payload| for_browser(&version.path, payload)),
        };
        let (media_type, payload) = match content {
            Ok(content) => content,
            Err(error) => {
                return Some(reply::with_content(
                    StatusCode::INTERNAL_SERVER_ERROR,
                    reply::TEXT,
                    error.to_string(),
                ));
            }
        };
        let file = &version.file;
        let mut reply =
            Sendable { payload, media_type, etag: share.etag(file), modified: file.modified() }
                .reply(asked);
        if has("download") {
            let name = url_path(path::split(&version.path).1);
            reply::set(
                &mut reply,
                header::CONTENT_DISPOSITION,
                &format!("attachment; filename*=UTF-8''{name}"),
            );
        } else if value(query, "serial") == Some(&file.serial().to_string()) {
            // The address names the version, so its content never changes.
            reply::set(&mut reply, header::CACHE_CONTROL, "private, max-age=3600");
        }
        Some(reply)
    }
}

fn page(share: &Share, path: &[u8], folder: &Folder) -> Reply {
    let mut listing = String::from("<ul>");
    for (name, node) in folder.children().take(MOST_LISTED) {
        let end = if node.folder().is_some() { "/" } else { "" };
        let address = url_path(&path::join(path, name));
        let name = markup(&Escaped(name).to_string());
        listing += &format!("<li><a href=\"{}/{address}{end}\">{name}{end}</a></li>", share.secret);
    }
    let mut reply = reply::with_content(
        StatusCode::OK,
        "text/html; charset=utf-8",
        web::BROWSER.with_data(&(listing + "</ul>")),
    );
    reply::set(&mut reply, header::CONTENT_SECURITY_POLICY, &PAGE_POLICY);
    reply
}

/// A version's content, once it has passed its check.
fn checked(version: &Version) -> Result<Payload> {
    let payload = version.file.self_checking()?;
    payload.read_at(0, &mut [])?;
    Ok(payload)
}

/// The same, but an engine's asset is turned into an ordinary image or sound.
fn viewable(stack: &Stack, version: &Version) -> Result<Payload> {
    let own = checked(version)?;
    Ok(engine::preview(stack, &version.path, &version.file).map_or(own, |(_, preview)| preview))
}

fn converted(image: &Payload, longest_side: u32) -> Result<(&'static str, Payload)> {
    let encoded = Thumbnail::of(image, longest_side)?;
    Ok((encoded.media_type, Payload::in_memory(encoded.bytes)))
}

/// Gives an image or a sound the type that its first bytes show, so that nothing else can pass for one.
fn for_browser(path: &[u8], payload: Payload) -> Result<(&'static str, Payload)> {
    let media_type = match payload.head(12)?[..] {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', ..] => "image/gif",
        [b'B', b'M', ..] => "image/bmp",
        [b'R', b'I', b'F', b'F', .., b'W', b'E', b'B', b'P'] => "image/webp",
        [b'R', b'I', b'F', b'F', ..] => "audio/wav",
        [b'O', b'g', b'g', b'S', ..] => "audio/ogg",
        [b'f', b'L', b'a', b'C', ..] => "audio/flac",
        _ if path::has_extension(path, "tga") => {
            return converted(&payload, LONGEST_CONVERTED_SIDE);
        }
        _ => "audio/mpeg",
    };
    Ok((media_type, payload))
}

fn about(stack: &Stack, version: &Version) -> About {
    let Version { role, layer, path, file } = version;
    let mut about = About {
        role,
        layer: layer.clone(),
        name: Escaped(path::split(path).1).to_string(),
        size: file.size().unwrap_or(file.rough_size()),
        serial: file.serial(),
        kind: Kind::of(stack, path, file),
        text: None,
        is_cut_off: false,
        error: None,
    };
    let examined = viewable(stack, version).and_then(|payload| match about.kind {
        Kind::Image => {
            let mut rows = Rows::open(&payload)?;
            (0..rows.dimensions.height).try_for_each(|_| rows.next_row().map(drop))
        }
        Kind::Sound => Ok(()),
        Kind::Other => {
            let text = Text::new(payload.head(MOST_TEXT)?);
            about.text = text.map(|text| String::from_utf8_lossy(&text.bytes).into());
            about.is_cut_off = payload.size() > MOST_TEXT as u64;
            Ok(())
        }
    });
    about.error = examined.err().map(|error| error.about(path).to_string());
    about
}
