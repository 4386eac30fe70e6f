//! An answer to a request, and sending a file's content as one.

use std::ops::Bound;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use headers::{ContentRange, ETag, HeaderMapExt, IfNoneMatch, IfRange, LastModified, Range};
use hyper::body::{Bytes, Frame, SizeHint};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{HeaderMap, Response, StatusCode};

use crate::error::Error;
use crate::format::Payload;
use crate::path;

/// How much is read at a time.
pub const PIECE: u64 = 256 << 10;
/// HTTP's dates end with the year 9999.
const LATEST: Duration = Duration::from_secs(253_402_300_799);
pub const TEXT: &str = "text/plain; charset=utf-8";

pub type Reply = Response<Body>;

/// The part of a payload that is yet to be sent.
pub struct Body(Payload);

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    /// A failure ends the connection short of the length that was announced.
    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let left = self.0.size();
        if left == 0 {
            return Poll::Ready(None);
        }
        let length = left.min(PIECE);
        let piece = self.0.head(length as usize).inspect_err(|error| log::warn!("{error}"));
        self.0 = self.0.slice(length, left - length);
        Poll::Ready(Some(piece.map(|piece| Frame::data(piece.into()))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.size())
    }
}

/// Sets a header, unless the value cannot be one.
pub fn set(reply: &mut Reply, name: HeaderName, value: &str) {
    if let Ok(value) = HeaderValue::from_str(value) {
        reply.headers_mut().insert(name, value);
    }
}

fn of_payload(status: StatusCode, media_type: &str, payload: Payload) -> Reply {
    let size = payload.size();
    let mut reply = Response::new(Body(payload));
    *reply.status_mut() = status;
    set(&mut reply, header::CONTENT_TYPE, media_type);
    if status != StatusCode::NOT_MODIFIED && status != StatusCode::NO_CONTENT {
        reply.headers_mut().insert(header::CONTENT_LENGTH, size.into());
    }
    reply
}

pub fn with_content(status: StatusCode, media_type: &str, content: impl Into<Vec<u8>>) -> Reply {
    of_payload(status, media_type, Payload::in_memory(content.into()))
}

pub fn empty(status: StatusCode) -> Reply {
    with_content(status, TEXT, "")
}

/// The type under which a file of this name is sent. Whatever a browser could run is sent as plain text.
pub fn media_type(name: &[u8]) -> &'static str {
    let extension = str::from_utf8(path::extension(name).unwrap_or_default()).unwrap_or_default();
    let guess = mime_guess::from_ext(extension).first_raw().unwrap_or("application/octet-stream");
    let is_text =
        ["text/", "html", "xml", "script", "json"].iter().any(|word| guess.contains(word));
    if is_text { TEXT } else { guess }
}

/// The nearest time that HTTP can express.
pub fn clamp(time: SystemTime) -> SystemTime {
    time.clamp(UNIX_EPOCH, UNIX_EPOCH + LATEST)
}

/// One version of some content that has passed its check.
pub struct Sendable {
    pub payload: Payload,
    pub media_type: &'static str,
    /// Its entity tag, in quotes.
    pub etag: String,
    pub modified: SystemTime,
}

impl Sendable {
    /// Sends all of it, or one range, or nothing if the client has this version already.
    pub fn reply(self, asked: &HeaderMap) -> Reply {
        let etag: Option<ETag> = self.etag.parse().ok();
        let modified = LastModified::from(clamp(self.modified));
        let is_known = asked
            .typed_get::<IfNoneMatch>()
            .zip(etag.as_ref())
            .is_some_and(|(known, etag)| !known.precondition_passes(etag));
        let is_same_version = asked
            .typed_get::<IfRange>()
            .is_none_or(|known| !known.is_modified(etag.as_ref(), Some(&modified)));
        let mut reply = match asked.typed_get::<Range>().filter(|_| is_same_version) {
            _ if is_known => empty(StatusCode::NOT_MODIFIED),
            Some(range) => self.range(&range),
            None => of_payload(StatusCode::OK, self.media_type, self.payload.clone()),
        };
        set(&mut reply, header::ETAG, &self.etag);
        set(&mut reply, header::ACCEPT_RANGES, "bytes");
        reply.headers_mut().typed_insert(modified);
        reply
    }

    /// A request for several ranges gets the whole file.
    fn range(&self, range: &Range) -> Reply {
        let size = self.payload.size();
        let ranges: Vec<_> = range.satisfiable_ranges(size).take(2).collect();
        let (start, end) = match ranges[..] {
            [(Bound::Included(start), Bound::Included(last))] => {
                (start, size.min(last.saturating_add(1)))
            }
            [(Bound::Included(start), _)] => (start, size),
            _ => return of_payload(StatusCode::OK, self.media_type, self.payload.clone()),
        };
        match ContentRange::bytes(start..end.max(1), size).ok().filter(|_| start < end) {
            Some(sent) => {
                let part = self.payload.slice(start, end - start);
                let mut reply = of_payload(StatusCode::PARTIAL_CONTENT, self.media_type, part);
                reply.headers_mut().typed_insert(sent);
                reply
            }
            None => {
                let mut reply = empty(StatusCode::RANGE_NOT_SATISFIABLE);
                reply.headers_mut().typed_insert(ContentRange::unsatisfied_bytes(size));
                reply
            }
        }
    }
}
