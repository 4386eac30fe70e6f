//! A connection that gives up on a client which has stopped reading.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;

/// How often a stalled write asks whether to go on waiting.
const TICK: Duration = Duration::from_secs(1);

pub struct Impatient<F> {
    stream: TcpStream,
    /// Tells how long a write may stall just now.
    patience: F,
    /// When the present write began to stall, and the timer for the next look at it.
    stall: Option<(Instant, Pin<Box<Sleep>>)>,
}

impl<F> Impatient<F> {
    pub fn new(stream: TcpStream, patience: F) -> Self {
        Self { stream, patience, stall: None }
    }
}

impl<F: Unpin> AsyncRead for Impatient<F> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl<F: Fn() -> Duration + Unpin> AsyncWrite for Impatient<F> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, patience, stall } = self.get_mut();
        if let Poll::Ready(outcome) = Pin::new(stream).poll_write(context, bytes) {
            *stall = None;
            return Poll::Ready(outcome);
        }
        let (since, timer) =
            stall.get_or_insert_with(|| (Instant::now(), Box::pin(tokio::time::sleep(TICK))));
        while since.elapsed() < patience() {
            ready!(timer.as_mut().poll(context));
            *timer = Box::pin(tokio::time::sleep(TICK));
        }
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
