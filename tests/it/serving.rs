//! `arcfs serve`, with real clients and with bare requests.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use crate::support::{Sandbox, build, eventually, files, noise};

struct Server {
    child: Child,
    url: String,
}

struct Reply {
    status: u16,
    head: String,
    body: Vec<u8>,
}

impl Server {
    fn start(s: &Sandbox, layers: &str) -> Self {
        let mut command = s.command(&format!("exec arcfs serve {layers} 2> log"));
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
        let mut url = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut url).unwrap();
        Self { child, url: url.trim_end().into() }
    }

    /// In `request`, `~` stands for the secret. It gets our own `Host` unless it has one.
    fn ask(&self, request: &str, body: &str) -> Reply {
        let [_, _, host, secret, _] = Vec::from_iter(self.url.split('/'))[..] else {
            panic!("{}", self.url)
        };
        let (line, headers) = request
            .split_once('\n')
            .map_or((request, String::new()), |(first, rest)| (first, format!("{}\r\n", rest)));
        let own =
            if headers.contains("Host") { String::new() } else { format!("Host: {host}\r\n") };
        let mut stream = TcpStream::connect(host).unwrap();
        let mut bytes = Vec::new();
        let line = line.replace('~', secret);
        let length = body.len();
        let text = format!(
            "{line} HTTP/1.1\r\n{own}{headers}Connection: close\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        stream.write_all(text.as_bytes()).unwrap();
        // A server that has not read all of a request resets the connection after its answer.
        _ = stream.read_to_end(&mut bytes);
        let end = bytes.windows(4).position(|end| end == b"\r\n\r\n").expect(request);
        let head = String::from_utf8_lossy(&bytes[..end]).to_lowercase();
        Reply { status: head[9..12].parse().unwrap(), head, body: bytes[end + 4..].into() }
    }

    fn get(&self, path: &str) -> Reply {
        self.ask(&format!("GET /~/{path}"), "")
    }

    fn interrupt(&mut self) -> Option<i32> {
        let pid = rustix::process::Pid::from_child(&self.child);
        rustix::process::kill_process(pid, rustix::process::Signal::INT).ok()?;
        self.child.wait().ok()?.code()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            self.interrupt();
        }
    }
}

impl Reply {
    fn header(&self, name: &str) -> &str {
        self.head
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
            .unwrap_or_default()
    }
}

fn game() -> (Sandbox, Server) {
    let s = Sandbox::new();
    let mut tree = files(&[
        ("d/é #%&;+.txt", "0123456789"),
        ("page.html", "<script>"),
        ("<b>.svg", "<svg>"),
        ("empty", ""),
    ]);
    tree.insert("d/large".into(), noise(1, 9 << 20));
    s.write("game.cecal", build::cecal(&tree));
    s.write_all("loose", &tree);
    s.write("mod/deep/er/edited", "old");
    s.write("loose/deep/er/edited", "old");
    let server = Server::start(&s, "game.cecal mod");
    (s, server)
}

#[test]
fn rclone_and_davfs2_read_the_tree_and_see_an_edit() {
    needs!("rclone", "mount.davfs", "fusermount3");
    let (s, server) = game();
    let remote = format!("--config '' --webdav-url {} :webdav:", server.url);
    s.ok(&format!("rclone check --download loose {remote}"));
    // With its default buffer, davfs2 1.6 cannot list any folder on recent kernels.
    s.write("davfs.conf", "buf_size 256\nask_auth 0\nuse_locks 0\ndir_refresh 1\nfile_refresh 1\n");
    s.ok(&format!(
        "mkdir one two; mount.davfs -o ro,conf=$PWD/davfs.conf {} one
         rclone mount --dir-cache-time 0.1s {remote} two >/dev/null 2>&1 &",
        server.url
    ));
    s.becomes("two/deep/er/edited", Some("old"));
    s.ok("diff -r -x lost+found loose one; diff -r loose two");
    s.write("mod/deep/er/edited", "and new");
    s.becomes("two/deep/er/edited", Some("and new"));
    eventually("davfs2 follows", || {
        s.sh("ls one/deep/er; grep new one/deep/er/edited").status == 0
    });
}

#[test]
fn ranges_etags_and_case_follow_the_tree() {
    let (s, mut server) = game();
    let part = server.ask("GET /~/D/%C3%89%20%23%25&;+.TXT\nRange: bytes=2-4", "");
    assert_eq!((part.status, &part.body[..]), (206, &b"234"[..]));
    let ask_if_new = format!(
        "GET /~/deep/er/edited\nIf-None-Match: {}",
        server.get("deep/er/edited").header("etag")
    );
    assert_eq!(server.ask(&ask_if_new, "").status, 304);
    s.ok("touch -r mod/deep/er/edited then; printf new > mod/deep/er/edited; touch -r then mod/deep/er/edited");
    eventually("the edit shows", || server.ask(&ask_if_new, "").body == b"new");

    s.write("mod/made/since/file", "1");
    eventually("a new folder shows", || server.get("made/since/file").body == b"1");
    s.ok("arcfs pack mod/made game.cecal --all --allow-removals");
    eventually("the archive is reloaded", || server.get("since/file").body == b"1");
    assert!(s.text("log").unwrap().contains(&format!("--webdav-url {}", server.url)));
    assert_eq!(server.interrupt(), Some(0));
    assert!(!s.text("log").unwrap().contains("Unhandled"), "Wine saw a crash");
}

#[test]
fn only_reading_with_the_secret_gets_through() {
    let (s, server) = game();
    let deep = format!("GET /~/{}", "a/".repeat(600));
    let long = format!("GET /~/\nX: {}", "a".repeat(200_000));
    for (request, body, status) in [
        ("GET /", "", 404),
        ("PROPFIND /", "", 404),
        ("OPTIONS /", "", 200),
        ("OPTIONS /empty", "", 404),
        ("GET /?index", "", 404),
        ("GET /empty", "", 404),
        ("GET /~0/empty", "", 404),
        ("GET /~/empty\nHost: evil.example", "", 403),
        ("GET /~/empty\nHost: 127.0.0.1:1", "", 403),
        ("GET /~/../game.cecal", "", 403),
        ("GET /~/d/%2e%2e%5c..%2fgame.cecal", "", 403),
        ("GET /~/a%00", "", 403),
        ("PROPFIND /~/\nDepth: infinity", "", 403),
        ("PROPFIND /~/", &"<a>".repeat(1000), 413),
        ("PROPFIND /~/", &" ".repeat(20_000), 413),
        ("PROPFIND /~/", "<!DOCTYPE a [<!ENTITY b 'c'>]><a/>", 400),
        (&deep, "", 414),
        (&long, "", 431),
        ("PROPFIND /~/d/", "", 207),
    ] {
        let reply = server.ask(request, body);
        assert_eq!(reply.status, status, "{}", &request[..request.len().min(60)]);
        assert!(status == 207 || reply.body.is_empty());
    }
    for method in ["PUT", "DELETE", "MKCOL", "MOVE", "COPY", "PROPPATCH", "LOCK", "POST", "PATCH"] {
        assert_eq!(server.ask(&format!("{method} /~/deep/er/edited"), "").status, 405);
    }
    assert_eq!(s.tree("mod"), files(&[("deep/er/edited", "old")]));
}

#[test]
fn nothing_runs_in_a_browser() {
    let (_s, server) = game();
    for path in ["page.html", "page.html/", "%3Cb%3E.svg"] {
        let reply = server.get(path);
        assert!(!reply.header("content-type").contains("ml"), "{}", reply.head);
        assert!(reply.header("content-security-policy").starts_with("sandbox"));
    }
    let listing = server.get("");
    assert!(listing.header("content-type").starts_with("text/html"));
    assert!(String::from_utf8_lossy(&listing.body).contains("&lt;b&gt;.svg"));
}

#[test]
fn no_part_of_a_damaged_entry_is_served() {
    let s = Sandbox::new();
    let mut cecal =
        build::cecal([("small", vec![1; 10]), ("large", vec![2; 9 << 20]), ("fine", vec![3])]);
    cecal[26] ^= 1;
    cecal[5 << 20] ^= 1;
    s.write("game.cecal", cecal);
    let server = Server::start(&s, "game.cecal");
    let statuses =
        ["small", "large", "large\nRange: bytes=0-9", "fine"].map(|path| server.get(path).status);
    assert_eq!(statuses, [500, 500, 500, 200]);
}

#[test]
fn a_link_may_not_leave_its_layer() {
    needs!("unix");
    let s = Sandbox::new();
    s.ok(
        "mkdir mod; echo 1 > private; echo 2 > mod/own; ln -s ../private mod/out; ln -s own mod/in",
    );
    let server = Server::start(&s, "mod");
    assert_eq!([server.get("out").status, server.get("in").status], [404, 200]);
}

#[test]
fn a_missing_property_gets_its_own_status_and_an_etag_its_quotes() {
    let (_s, server) = game();
    let question =
        r#"<propfind xmlns="DAV:"><prop><getetag/><quota-used-bytes/></prop></propfind>"#;
    let answer = String::from_utf8(server.ask("PROPFIND /~/empty", question).body).unwrap();
    assert!(
        answer.contains(&format!("<D:getetag>{}<", server.get("empty").header("etag"))),
        "{answer}"
    );
    assert!(
        answer.contains(r#"<quota-used-bytes xmlns="DAV:"/></D:prop><D:status>HTTP/1.1 404"#),
        "{answer}"
    );
    let status =
        |range: &str| server.ask(&format!("GET /~/page.html\nRange: bytes={range}"), "").status;
    assert_eq!(["-3", "3-99", "8-", "0-1,3-4"].map(status), [206, 206, 416, 200]);
}

#[test]
fn stalled_downloads_make_room_for_others() {
    needs!("unix");
    let (_s, server) = game();
    let [_, _, host, secret, _] = Vec::from_iter(server.url.split('/'))[..] else { panic!() };
    let mut stalled = Vec::new();
    for _ in 0..260 {
        let mut stream = TcpStream::connect(host).unwrap();
        write!(stream, "GET /{secret}/d/large HTTP/1.1\r\nHost: {host}\r\n\r\n").unwrap();
        stalled.push(stream);
    }
    assert_eq!(server.get("empty").status, 200);
}
