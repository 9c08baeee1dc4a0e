//! The log's files, read in large blocks from the newest line to the oldest.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use memchr::memchr;
use sha2::{Digest, Sha256};

use crate::audit::folder::{LOG, Segment, identity, if_present, open_to_read};
use crate::audit::line::MAX_LINE_BYTES;

/// Small enough to stay in the processor's cache while it is searched.
const BLOCK_BYTES: usize = 256 << 10;

/// Where a line starts. A file is known by how it begins, which rotation keeps and which no other
/// replica's file shares.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Position {
    pub(super) file: u64,
    pub(super) offset: u64,
}

pub(super) struct LogFile {
    file: File,
    pub id: u64,
    pub len: u64,
}

/// Newest first.
pub(super) struct Files {
    live: Option<File>,
    live_identity: Option<(u64, u64)>,
    rotated: Vec<PathBuf>,
}

impl Files {
    /// The live file is opened first, so a rotation meanwhile can only list it a second time.
    pub fn open(state: &Path) -> io::Result<Self> {
        let live = if_present(open_to_read(&state.join(LOG)))?;
        let live_identity = live.as_ref().map(File::metadata).transpose()?.as_ref().map(identity);
        let rotated = Segment::list(state)?.into_iter().map(|segment| segment.path).collect();
        Ok(Self { live, live_identity, rotated })
    }

    pub fn older(&mut self) -> io::Result<Option<LogFile>> {
        if let Some(live) = self.live.take() {
            return LogFile::new(live).map(Some);
        }
        while let Some(path) = self.rotated.pop() {
            if let Some(file) = if_present(open_to_read(&path))?
                && Some(identity(&file.metadata()?)) != self.live_identity
            {
                return LogFile::new(file).map(Some);
            }
        }
        Ok(None)
    }

    /// The file that holds `place`, if a line starts there.
    pub fn seek(&mut self, place: Position) -> io::Result<Option<LogFile>> {
        while let Some(file) = self.older()? {
            if file.id == place.file && place.offset <= file.len {
                let mut before = [b'\n'];
                if let Some(offset) = place.offset.checked_sub(1) {
                    file.file.read_exact_at(&mut before, offset)?;
                }
                return Ok((before == [b'\n']).then_some(file));
            }
        }
        Ok(None)
    }
}

impl LogFile {
    fn new(file: File) -> io::Result<Self> {
        // Up to the end of the first line's timestamp, and no further than the shortest line.
        let mut start = [0; 160];
        let read = file.read_at(&mut start, 0)?;
        let digest = Sha256::digest(start.split_at(read).0);
        let id = digest.iter().take(5).fold(0, |id, byte| id << 8 | u64::from(*byte));
        Ok(Self { id, len: file.metadata()?.len(), file })
    }

    /// The whole lines just before `end`, and where they start.
    pub fn block<'b>(&self, end: u64, buffer: &'b mut Vec<u8>) -> io::Result<(u64, &'b [u8])> {
        let mut size = BLOCK_BYTES;
        loop {
            let start = end.saturating_sub(size as u64);
            buffer.resize((end - start) as usize, 0);
            self.file.read_exact_at(buffer, start)?;
            let first_whole = match start {
                0 => Some(0),
                _ => memchr(b'\n', buffer).map(|at| at + 1).filter(|at| *at < buffer.len()),
            };
            if let Some(skipped) = first_whole {
                return Ok((start + skipped as u64, buffer.split_at(skipped).1));
            }
            if size > MAX_LINE_BYTES {
                let limit = MAX_LINE_BYTES >> 20;
                return Err(io::Error::other(format!("the log has a line over {limit} MiB long")));
            }
            size *= 2;
        }
    }

    /// The line at `offset`, and at most `more` bytes of what follows it.
    pub fn line(mut self, offset: u64, more: u64) -> io::Result<(Vec<u8>, Vec<u8>)> {
        self.file.seek(SeekFrom::Start(offset))?;
        let mut reader = BufReader::new(self.file);
        let (mut line, mut rest) = (Vec::new(), Vec::new());
        (&mut reader).take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line)?;
        reader.take(more).read_to_end(&mut rest)?;
        Ok((line, rest))
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.file, self.offset)
    }
}

impl FromStr for Position {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (file, offset) = text.split_once('-').ok_or(())?;
        Ok(Self { file: file.parse().map_err(drop)?, offset: offset.parse().map_err(drop)? })
    }
}
