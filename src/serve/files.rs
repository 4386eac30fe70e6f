//! The live tree, as the file system that `dav-server` asks.

use std::fmt;
use std::io::{self, SeekFrom};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use dav_server::davpath::DavPath;
use dav_server::fs::{
    DavDirEntry, DavFile, DavFileSystem, DavMetaData, FsError, FsFuture, FsResult, FsStream,
    OpenOptions, ReadDirMeta,
};
use hyper::body::{Buf, Bytes};

use crate::format::Payload;
use crate::tree::Node;
use crate::vfs::Vfs;

/// How much is read at a time.
pub const PIECE: usize = 256 << 10;
/// HTTP's dates end with the year 9999.
const LATEST: Duration = Duration::from_secs(253_402_300_799);

/// One live tree.
#[derive(Clone)]
pub struct Files {
    pub vfs: Arc<Vfs>,
    /// Tells this run's ETags from another's, which counts its versions anew.
    pub run: u64,
}

/// One file's version, or one folder.
#[derive(Clone, Debug)]
struct Entry {
    name: Vec<u8>,
    size: u64,
    modified: SystemTime,
    /// A folder has none.
    etag: Option<String>,
}

/// A version that has passed its check, and how far it has been read.
struct OpenFile {
    entry: Entry,
    payload: Payload,
    position: u64,
}

fn ready<'a, T: Send + 'a>(outcome: FsResult<T>) -> FsFuture<'a, T> {
    Box::pin(std::future::ready(outcome))
}

impl Files {
    fn entry(&self, name: &[u8], node: &Node) -> Entry {
        let (size, modified) = match node {
            Node::File(file) => (self.vfs.size_of(file), file.modified()),
            Node::Folder(folder) => (0, folder.modified),
        };
        let etag = node.file().map(|file| format!("{:x}-{:x}", self.run, file.serial()));
        Entry {
            name: name.into(),
            size,
            modified: modified.clamp(UNIX_EPOCH, UNIX_EPOCH + LATEST),
            etag,
        }
    }

    fn node(&self, path: &DavPath) -> FsResult<Node> {
        self.vfs.find(path.as_bytes()).map(|(_, node)| node).ok_or(FsError::NotFound)
    }
}

impl DavFileSystem for Files {
    fn metadata<'a>(&'a self, path: &'a DavPath) -> FsFuture<'a, Box<dyn DavMetaData>> {
        ready(self.node(path).map(|node| Box::new(self.entry(b"", &node)) as _))
    }

    fn read_dir<'a>(
        &'a self,
        path: &'a DavPath,
        _: ReadDirMeta,
    ) -> FsFuture<'a, FsStream<Box<dyn DavDirEntry>>> {
        let Ok(Node::Folder(folder)) = self.node(path) else {
            return ready(Err(FsError::NotFound));
        };
        let files = self.clone();
        let entries = (0..folder.len()).map(move |at| {
            let (name, node) = folder.child(at);
            Ok(Box::new(files.entry(name, node)) as _)
        });
        ready(Ok(Box::pin(futures_util::stream::iter(entries))))
    }

    fn open<'a>(&'a self, path: &'a DavPath, _: OpenOptions) -> FsFuture<'a, Box<dyn DavFile>> {
        ready(match self.vfs.open_checked(path.as_bytes(), PIECE as u64) {
            Ok((file, payload)) => {
                let entry = Entry { size: payload.size(), ..self.entry(b"", &Node::File(file)) };
                Ok(Box::new(OpenFile { entry, payload, position: 0 }))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(FsError::NotFound),
            Err(_) => Err(FsError::GeneralFailure),
        })
    }
}

impl DavMetaData for Entry {
    fn len(&self) -> u64 {
        self.size
    }

    fn modified(&self) -> FsResult<SystemTime> {
        Ok(self.modified)
    }

    fn is_dir(&self) -> bool {
        self.etag.is_none()
    }

    fn etag(&self) -> Option<String> {
        self.etag.clone()
    }
}

impl DavDirEntry for Entry {
    fn name(&self) -> Vec<u8> {
        self.name.clone()
    }

    fn metadata(&self) -> FsFuture<'_, Box<dyn DavMetaData>> {
        ready(Ok(Box::new(self.clone())))
    }
}

impl fmt::Debug for OpenFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entry.fmt(f)
    }
}

impl DavFile for OpenFile {
    fn metadata(&mut self) -> FsFuture<'_, Box<dyn DavMetaData>> {
        self.entry.metadata()
    }

    /// A failure ends the connection short of the length that was announced.
    fn read_bytes(&mut self, count: usize) -> FsFuture<'_, Bytes> {
        let mut piece = vec![0; (self.payload.size() - self.position).min(count as u64) as usize];
        let read = self
            .payload
            .read_at(self.position, &mut piece)
            .inspect_err(|error| log::warn!("{error}"));
        self.position += piece.len() as u64;
        ready(read.map(|()| piece.into()).or(Err(FsError::GeneralFailure)))
    }

    fn seek(&mut self, target: SeekFrom) -> FsFuture<'_, u64> {
        let SeekFrom::Start(position) = target else { return ready(Err(FsError::NotImplemented)) };
        self.position = position.min(self.payload.size());
        ready(Ok(self.position))
    }

    fn write_buf(&mut self, _: Box<dyn Buf + Send>) -> FsFuture<'_, ()> {
        ready(Err(FsError::Forbidden))
    }

    fn write_bytes(&mut self, _: Bytes) -> FsFuture<'_, ()> {
        ready(Err(FsError::Forbidden))
    }

    fn flush(&mut self) -> FsFuture<'_, ()> {
        ready(Ok(()))
    }
}
