//! What a request must be like to be answered, and what keeps an answer from running in a browser.
//!
//! Any program on this machine can connect, and any web page can make a browser do so. The secret keeps
//! them out. The check of `Host` keeps a page from reading answers under a name of its own.

use std::time::Duration;

use dav_server::DavHandler;
use dav_server::body::Body;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode};
use percent_encoding::percent_decode_str;
use subtle::ConstantTimeEq;

use crate::{limits, path};

/// How long a request may take to arrive, and a connection may be idle.
pub const PATIENCE: Duration = Duration::from_secs(30);
const METHODS: &str = "OPTIONS, GET, HEAD, PROPFIND";
const LARGEST_BODY: usize = 16 << 10;
/// The parser of XML recurses, so this bounds the depth of a body too.
const MOST_TAGS: usize = 256;
const EVERY_ANSWER: [(&str, &str); 4] = [
    ("content-security-policy", "sandbox; default-src 'none'; style-src 'unsafe-inline'"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-cache"),
];

/// The WebDAV handler, and all that stands before it.
pub struct Guard {
    pub port: u16,
    /// The first part of every path, with its `/`.
    pub secret: String,
    pub handler: DavHandler,
}

impl Guard {
    pub async fn answer(&self, request: Request<Incoming>) -> Response<Body> {
        let (mut head, body) = request.into_parts();
        let method = head.method.clone();
        let is_folder = head.uri.path().ends_with('/');
        let admitted = match self.check(&mut head) {
            Ok(()) => read_body(body).await,
            Err(status) => Err(status),
        };
        let mut response = match admitted {
            Ok(body) => self.handler.handle(Request::from_parts(head, Full::new(body))).await,
            Err(status) => {
                let mut refusal = Response::new(Body::empty());
                *refusal.status_mut() = status;
                refusal.headers_mut().insert(header::CONTENT_LENGTH, 0.into());
                refusal
            }
        };

        let is_listing =
            method == "PROPFIND" || (is_folder && !response.headers().contains_key(header::ETAG));
        let may_run = |kind: &str| ["html", "xml", "script"].iter().any(|word| kind.contains(word));
        let kind =
            response.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let plain =
            (!is_listing && kind.is_some_and(may_run)).then_some(("content-type", "text/plain"));
        // A server that has no locks is mounted read-only by Finder.
        let abilities = [("allow", METHODS), ("dav", "1")];
        for (name, value) in EVERY_ANSWER.into_iter().chain(abilities).chain(plain) {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }

    fn is_own(&self, host: &str) -> bool {
        let (name, port) = host.split_once(':').unwrap_or((host, "80"));
        (name == "127.0.0.1" || name.eq_ignore_ascii_case("localhost"))
            && port.parse() == Ok(self.port)
    }

    /// Decides whether a request may pass. It also removes what would let one request cost much more
    /// than one file or folder.
    fn check(&self, Parts { method, uri, headers, .. }: &mut Parts) -> Result<(), StatusCode> {
        let ensure = |holds: bool, status| if holds { Ok(()) } else { Err(status) };
        let hosts =
            headers.get_all(header::HOST).iter().map(|host| host.to_str().unwrap_or_default());
        let hosts: Vec<_> =
            hosts.chain(uri.authority().map(|authority| authority.as_str())).collect();
        ensure(
            !hosts.is_empty() && hosts.iter().all(|host| self.is_own(host)),
            StatusCode::FORBIDDEN,
        )?;

        let (start, rest) = uri.path().split_at_checked(self.secret.len()).unwrap_or_default();
        let has_secret = bool::from(start.as_bytes().ct_eq(self.secret.as_bytes()));
        ensure(has_secret && (rest.is_empty() || rest.starts_with('/')), StatusCode::NOT_FOUND)?;
        ensure(METHODS.split(", ").any(|known| method == known), StatusCode::METHOD_NOT_ALLOWED)?;
        let rest: Vec<u8> = percent_decode_str(rest).collect();
        let is_within =
            rest.len() <= limits::PATH_BYTES && path::parts(&rest).count() <= limits::DEPTH;
        ensure(is_within, StatusCode::URI_TOO_LONG)?;
        ensure(path::parts(&rest).all(path::is_safe), StatusCode::FORBIDDEN)?;

        if method == "PROPFIND" {
            let depth = headers.entry("depth").or_insert(HeaderValue::from_static("1"));
            ensure(depth == "0" || depth == "1", StatusCode::FORBIDDEN)?;
        }
        let ranges = headers.get_all(header::RANGE).iter();
        if ranges.flat_map(|range| range.as_bytes().split(|&byte| byte == b',')).count() > 1 {
            headers.remove(header::RANGE);
        }
        Ok(())
    }
}

async fn read_body(body: Incoming) -> Result<Bytes, StatusCode> {
    let read = tokio::time::timeout(PATIENCE, Limited::new(body, LARGEST_BODY).collect()).await;
    let body = read
        .or(Err(StatusCode::REQUEST_TIMEOUT))?
        .or(Err(StatusCode::PAYLOAD_TOO_LARGE))?
        .to_bytes();
    // `<!` could declare entities, which expand. In UTF-16 it has a zero between.
    let declares = body.windows(2).any(|pair| pair == b"<!") || body.contains(&0);
    match memchr::memchr_iter(b'<', &body).count() {
        tags if tags > MOST_TAGS => Err(StatusCode::PAYLOAD_TOO_LARGE),
        _ if declares => Err(StatusCode::BAD_REQUEST),
        _ => Ok(body),
    }
}
