//! What a request must be like to be answered, and what keeps an answer from running in a browser.
//!
//! Any program on this machine can connect, and any web page can make a browser do so. The secret keeps
//! them out. The check of `Host` keeps a page from reading answers under a name of its own.

use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};
use percent_encoding::percent_decode_str;
use subtle::ConstantTimeEq;

use super::browser::Browser;
use super::dav::Share;
use super::reply::{self, Reply};
use crate::{limits, path};

/// How long a request may take to arrive, a connection may be idle, and a download may stall.
pub const PATIENCE: Duration = Duration::from_secs(30);
const METHODS: &str = "OPTIONS, GET, HEAD, PROPFIND";
const LARGEST_BODY: usize = 16 << 10;
/// The parser of XML recurses, so this bounds the depth of a body too.
const MOST_TAGS: usize = 256;
/// An answer gets each of these that it does not set itself.
const EVERY_ANSWER: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "sandbox allow-downloads; default-src 'none'; style-src 'unsafe-inline'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-cache"),
    ("allow", METHODS),
    // A server that has no locks is mounted read-only by Finder.
    ("dav", "1"),
];

/// The two handlers, and all that stands before them.
pub struct Admission {
    pub port: u16,
    pub share: Share,
    pub browser: Browser,
}

impl Admission {
    pub async fn answer(&self, request: Request<Incoming>) -> Reply {
        let mut answer = self.admit(request).await.unwrap_or_else(reply::empty);
        for (name, value) in EVERY_ANSWER {
            answer.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
        }
        answer
    }

    async fn admit(&self, request: Request<Incoming>) -> Result<Reply, StatusCode> {
        let (head, body) = request.into_parts();
        self.check_host(&head)?;
        // Windows' client first asks the top of the server what it can do. That answer reveals nothing.
        if head.method == Method::OPTIONS && matches!(head.uri.path(), "/" | "*") {
            return Ok(reply::empty(StatusCode::OK));
        }
        let path = self.check(&head)?;
        let body = read_body(body).await?;
        Ok(match head.method {
            Method::OPTIONS => reply::empty(StatusCode::OK),
            Method::GET | Method::HEAD => {
                let query = head.uri.query().unwrap_or_default();
                let for_browser = self.browser.answer(&self.share, &path, query, &head.headers);
                for_browser.unwrap_or_else(|| self.share.get(&path, &head.headers))
            }
            _ => match head.headers.get("depth").map(HeaderValue::as_bytes) {
                Some(b"0") => self.share.propfind(&path, false, &body),
                Some(b"1") | None => self.share.propfind(&path, true, &body),
                Some(_) => reply::empty(StatusCode::FORBIDDEN),
            },
        })
    }

    fn is_own(&self, host: &str) -> bool {
        let (name, port) = host.split_once(':').unwrap_or((host, "80"));
        (name == "127.0.0.1" || name.eq_ignore_ascii_case("localhost"))
            && port.parse() == Ok(self.port)
    }

    fn check_host(&self, Parts { uri, headers, .. }: &Parts) -> Result<(), StatusCode> {
        let hosts =
            headers.get_all(header::HOST).iter().map(|host| host.to_str().unwrap_or_default());
        let hosts: Vec<_> =
            hosts.chain(uri.authority().map(|authority| authority.as_str())).collect();
        ensure(
            !hosts.is_empty() && hosts.iter().all(|host| self.is_own(host)),
            StatusCode::FORBIDDEN,
        )
    }

    /// Decides whether a request may pass, and returns the path in the tree that it is about.
    fn check(&self, Parts { method, uri, .. }: &Parts) -> Result<Vec<u8>, StatusCode> {
        let secret = &self.share.secret;
        let (start, rest) = uri.path().split_at_checked(secret.len()).unwrap_or_default();
        let has_secret = bool::from(start.as_bytes().ct_eq(secret.as_bytes()));
        ensure(has_secret && (rest.is_empty() || rest.starts_with('/')), StatusCode::NOT_FOUND)?;
        ensure(METHODS.split(", ").any(|known| method == known), StatusCode::METHOD_NOT_ALLOWED)?;
        let rest: Vec<u8> = percent_decode_str(rest).collect();
        let is_within =
            rest.len() <= limits::PATH_BYTES && path::components(&rest).count() <= limits::DEPTH;
        ensure(is_within, StatusCode::URI_TOO_LONG)?;
        ensure(path::components(&rest).all(path::is_safe), StatusCode::FORBIDDEN)?;
        let names = rest.split(|&byte| byte == b'/').filter(|name| !name.is_empty());
        Ok(Vec::from_iter(names).join(&b'/'))
    }
}

fn ensure(holds: bool, status: StatusCode) -> Result<(), StatusCode> {
    if holds { Ok(()) } else { Err(status) }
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
