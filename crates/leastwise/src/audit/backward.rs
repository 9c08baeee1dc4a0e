//! A file's lines from last to first.

use std::fs::File;
use std::io;
use std::mem;
use std::os::unix::fs::FileExt;

use super::line::MAX_LINE_BYTES;

const CHUNK_BYTES: usize = 8 << 10;

pub struct Backward<'a> {
    file: &'a File,
    /// Bytes that were read and not yet returned, and where in the file they begin.
    buffer: Vec<u8>,
    start: u64,
}

impl<'a> Backward<'a> {
    pub fn new(file: &'a File, end: u64) -> Self {
        Self { file, buffer: Vec::new(), start: end }
    }

    /// The offset of a line, and its bytes with their line break.
    pub fn previous(&mut self) -> io::Result<Option<(u64, Vec<u8>)>> {
        loop {
            let before_last = self.buffer.split_last().map_or(&[][..], |(_, rest)| rest);
            if let Some(index) = before_last.iter().rposition(|byte| *byte == b'\n') {
                return Ok(Some((self.start + index as u64 + 1, self.buffer.split_off(index + 1))));
            }
            if self.buffer.len() > MAX_LINE_BYTES {
                let limit = MAX_LINE_BYTES >> 20;
                return Err(io::Error::other(format!("the log has a line over {limit} MiB long")));
            }
            if self.start == 0 {
                return Ok((!self.buffer.is_empty()).then(|| (0, mem::take(&mut self.buffer))));
            }
            // Doubling keeps the copying linear in the length of a long line.
            let more = self.start.min(self.buffer.len().max(CHUNK_BYTES) as u64);
            let mut earlier = vec![0; more as usize];
            self.file.read_exact_at(&mut earlier, self.start - more)?;
            earlier.append(&mut self.buffer);
            (self.buffer, self.start) = (earlier, self.start - more);
        }
    }
}
