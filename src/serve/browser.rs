//! Answers the asset browser. Every path belongs to the tree, so its questions are in the query.
//!
//! | Query | On | Answer |
//! |---|---|---|
//! | none | a folder | the page |
//! | `index&since=N` | a folder | all files as JSON, unless the tree is still at version N |
//! | `about` | a file | its versions as JSON |
//! | `thumbnail`, `view` or `download`, with `version=N` | a file | that version, in an ordinary format |
//! | `stored`, with `version=N` | a file | that version as it is stored |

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
use crate::layer::File;
use crate::merge::Text;
use crate::path::{self, Escaped};
use crate::tree::{Folder, Stack};
use crate::{engine, web};

const THUMBNAIL_SIDE: u32 = 192;
/// An image that browsers cannot read is converted, and shrunk to this.
const LONGEST_CONVERTED_SIDE: u32 = 4096;
const MOST_TEXT: usize = 1 << 20;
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
    /// The name of the file that a download gives.
    name: String,
    /// The path of the stored file, if a download gives that file in another format.
    #[serde(skip_serializing_if = "Option::is_none")]
    stored_as: Option<String>,
    /// The path that a mod's file must have to replace this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    mod_path: Option<String>,
    size: u64,
    version_id: u64,
    kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    is_cut_off: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// It is false if even the stored bytes fail their check.
    can_download: bool,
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
        if !["about", "thumbnail", "view", "download", "stored"].into_iter().any(has) {
            return Some(page(share, path, share.vfs.find(path)?.1.folder()?));
        }
        let catalogue = self.catalogue(share);
        let stack = &catalogue.stack;
        let versions = catalogue.versions(path);
        if has("about") {
            let all: Vec<_> =
                versions.iter().map(|version| about(&catalogue, path, version)).collect();
            return Some(reply::with_content(StatusCode::OK, JSON, serde_json::to_vec(&all).ok()?));
        }
        let number = value(query, "version").and_then(|number| number.parse().ok()).unwrap_or(0);
        let Some(version) = versions.get(number) else {
            return Some(reply::empty(StatusCode::NOT_FOUND));
        };
        let is_download = has("download") || has("stored");
        let (name, ordinary) = as_download(&catalogue, path, version, has("stored"));
        let content = if is_download {
            checked(&ordinary).map(|payload| ("application/octet-stream", payload))
        } else if has("thumbnail") {
            viewable(stack, version).and_then(|image| converted(&image, THUMBNAIL_SIDE))
        } else {
            viewable(stack, version).and_then(|payload| for_browser(&version.path, payload))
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
        if is_download {
            let name = url_path(&name);
            reply::set(
                &mut reply,
                header::CONTENT_DISPOSITION,
                &format!("attachment; filename*=UTF-8''{name}"),
            );
        } else if value(query, "version_id") == Some(&file.version_id().to_string()) {
            // The address names the version, so its content never changes.
            reply::set(&mut reply, header::CACHE_CONTROL, "private, max-age=3600");
        }
        Some(reply)
    }
}

fn page(share: &Share, path: &[u8], folder: &Folder) -> Reply {
    let mut listing = String::from("<ul>");
    for (name, node) in folder.present_children().take(MOST_LISTED) {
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

/// A file's content, once it has passed its check.
fn checked(file: &File) -> Result<Payload> {
    file.open()?;
    let payload = file.self_checking()?;
    payload.read_at(0, &mut [])?;
    Ok(payload)
}

/// A version's checked content. An engine's asset is turned into an ordinary file.
fn viewable(stack: &Stack, version: &Version) -> Result<Payload> {
    let stored = checked(&version.file)?;
    engine::preview(stack, &version.path, &version.file)
        .map_or(Ok(stored), |preview| preview.file.open())
}

/// The name and the file that a download of a version of `path` gives. That is the asset's preview, if it
/// has one, since a mod can bring that back.
fn as_download(
    catalogue: &Catalogue,
    path: &[u8],
    version: &Version,
    wants_stored: bool,
) -> (Vec<u8>, File) {
    let preview = engine::preview(&catalogue.stack, &version.path, &version.file);
    match preview.filter(|preview| !wants_stored && preview.file.why_absent().is_none()) {
        Some(preview) => {
            let named = catalogue
                .mod_path(path)
                .unwrap_or_else(|| [&version.path, preview.suffix].concat());
            (path::split(&named).1.into(), preview.file)
        }
        None => (path::split(&version.path).1.into(), version.file.clone()),
    }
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

fn about(catalogue: &Catalogue, listed_path: &[u8], version: &Version) -> About {
    let stack = &catalogue.stack;
    let Version { role, layer, path, file, problem } = version;
    let (name, download) = as_download(catalogue, listed_path, version, false);
    let mut about = About {
        role,
        layer: layer.clone(),
        name: Escaped(&name).to_string(),
        stored_as: (download.version_id() != file.version_id()).then(|| Escaped(path).to_string()),
        mod_path: catalogue.mod_path(listed_path).map(|path| Escaped(&path).to_string()),
        can_download: checked(file).is_ok(),
        size: file.size().unwrap_or(file.rough_size()),
        version_id: file.version_id(),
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
    about.error = problem.clone().or(examined.err().map(|error| error.about(path).to_string()));
    about
}
