//! Finds where the chain stands, from the end of the log alone.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::backward::Backward;
use super::folder::{self, Segment};
use super::line::{Frame, Head, TORN_MARK, Torn, TornDigest, is_torn};

pub struct Tail {
    pub head: Head,
    /// What the file needs before another line can begin.
    pub ending: &'static [u8],
    /// Bytes at the end that a recovery line must seal, counted with `ending`.
    pub torn: Option<Torn>,
}

impl Tail {
    /// A damaged line is passed over and left as it is, for verification to report.
    pub fn read(state: &Path, log: &File, length: u64) -> io::Result<Self> {
        let mut lines = Backward::new(log, length);
        let mut line = lines.previous()?;
        let ending = match &line {
            Some((_, last)) if !last.ends_with(b"\n") && is_torn(last) => TORN_MARK,
            Some((_, last)) if !last.ends_with(b"\n") => b"\n",
            _ => b"",
        };
        let mut torn_from = None;
        while let Some((offset, _)) = line.as_ref().filter(|(_, bytes)| is_torn(bytes)) {
            torn_from = Some(*offset);
            line = lines.previous()?;
        }
        let torn = torn_from.map(|start| measure(log, start, length, ending)).transpose()?;
        let head = match line.and_then(|(_, bytes)| Frame::claimed(&bytes)) {
            Some(frame) => frame.head,
            None => last_head(lines)?.map_or_else(|| rotated_head(state), Ok)?,
        };
        Ok(Self { head, ending, torn })
    }
}

fn last_head(mut lines: Backward) -> io::Result<Option<Head>> {
    while let Some((_, bytes)) = lines.previous()? {
        if let Some(frame) = Frame::claimed(&bytes) {
            return Ok(Some(frame.head));
        }
    }
    Ok(None)
}

/// Rotation is one rename, and an empty log continues from here, so a crash has no state to spoil.
fn rotated_head(state: &Path) -> io::Result<Head> {
    for segment in Segment::list(state)?.iter().rev() {
        let file = folder::open_to_read(&segment.path)?;
        if let Some(head) = last_head(Backward::new(&file, file.metadata()?.len()))? {
            return Ok(head);
        }
    }
    Ok(Head::START)
}

fn measure(log: &File, start: u64, end: u64, ending: &[u8]) -> io::Result<Torn> {
    const CHUNK_BYTES: u64 = 64 << 10;
    let mut digest = TornDigest::new();
    for offset in (start..end).step_by(CHUNK_BYTES as usize) {
        let mut chunk = vec![0; CHUNK_BYTES.min(end - offset) as usize];
        log.read_exact_at(&mut chunk, offset)?;
        digest.add(&chunk);
    }
    digest.add(ending);
    Ok(digest.finish())
}
