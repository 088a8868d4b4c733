//! Sending a body whose length is not known beforehand (RFC 9112, 7.1).

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::COALESCE;
use crate::io::{self, BufWriter, Write};
use crate::net::TcpStream;

/// Writes a body.
pub(super) type Producer = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + Send>;

/// Makes each write a chunk, and sends it with whatever is pending in one piece.
struct Chunks<'a> {
    stream: &'a TcpStream,
    pending: Vec<u8>,
}

impl Write for Chunks<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // An empty chunk would end the body.
        let chunk = &bytes[..bytes.len().min(COALESCE)];
        if !chunk.is_empty() {
            write!(self.pending, "{:x}\r\n", chunk.len())?;
            self.pending.extend_from_slice(chunk);
            self.pending.extend_from_slice(b"\r\n");
        }
        self.flush().map(|()| chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let sent = self.stream.write_all(&self.pending);
        self.pending.clear();
        sent
    }
}

/// Sends `head` and then the body. HTTP/1.0 has no chunks, so there the caller ends the body by closing the connection.
#[inline(never)]
pub(super) fn send(mut stream: &TcpStream, head: Vec<u8>, produce: Producer, in_chunks: bool) -> io::Result<()> {
    let fill = |sink: &mut dyn Write| {
        let mut buffered = BufWriter::with_capacity(COALESCE, sink);
        produce(&mut buffered).and_then(|()| buffered.flush())
    };
    if in_chunks {
        fill(&mut Chunks { stream, pending: head })?;
        stream.write_all(b"0\r\n\r\n")
    } else {
        stream.write_all(&head)?;
        fill(&mut stream)
    }
}
