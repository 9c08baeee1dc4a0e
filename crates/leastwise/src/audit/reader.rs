//! Streams the log's lines across its files, one line in memory at a time.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::backward::Backward;
use super::folder::{self, LOCK, LOCK_PATIENCE, LOG, Segment, at, identity, if_present};
use super::line::{MAX_LINE_BYTES, is_torn};

/// Reads the log as it stood when it was opened, or last refreshed.
pub struct Reader {
    state: PathBuf,
    /// The rotated files that were there at that moment.
    segments: Vec<Segment>,
    /// What is left to read. The last part stays when it is exhausted, as it may grow.
    parts: VecDeque<Part>,
    buffer: Vec<u8>,
    has_log: bool,
}

pub struct Line<'a> {
    /// As stored, with the line break.
    pub bytes: &'a [u8],
    pub file: &'a Path,
    /// Counted from where reading began in `file`.
    pub number: u64,
}

struct Part {
    path: PathBuf,
    /// A rotated file is opened when its turn comes; the live one is held, as it may be renamed.
    opened: Option<Opened>,
    lines: u64,
}

struct Opened {
    file: BufReader<File>,
    offset: u64,
    end: u64,
}

impl Reader {
    /// A state folder with no log reads as empty.
    pub fn open(state: &Path) -> io::Result<Self> {
        let mut reader = Self {
            state: state.to_owned(),
            segments: Vec::new(),
            parts: VecDeque::new(),
            buffer: Vec::new(),
            has_log: false,
        };
        reader.refresh()?;
        Ok(reader)
    }

    /// Reads one file, such as a copy of a log or a part of one.
    pub fn of_file(path: &Path) -> io::Result<Self> {
        let part = Part { path: path.into(), opened: Some(Opened::new(path)?), lines: 0 };
        Ok(Self {
            state: PathBuf::new(),
            segments: Vec::new(),
            parts: [part].into(),
            buffer: Vec::new(),
            has_log: true,
        })
    }

    /// Whether `audit.log` was there.
    pub fn has_log(&self) -> bool {
        self.has_log
    }

    pub(super) fn has_segments(&self) -> bool {
        !self.segments.is_empty()
    }

    /// Puts the files that are open on disk. Rotation has done so for the others.
    #[cfg(feature = "checkpoints")]
    pub(super) fn sync(&self) -> io::Result<()> {
        let mut open = self.parts.iter().filter_map(|part| part.opened.as_ref());
        open.try_for_each(|opened| opened.file.get_ref().sync_data())
    }

    /// Takes in what was appended since, however often the log was rotated meanwhile.
    pub fn refresh(&mut self) -> io::Result<()> {
        // Under the lock no line is half written and no rotation half done. A copy may have none.
        let lock = if_present(folder::open_to_read(&self.state.join(LOCK)))?;
        if let Some(lock) = &lock {
            folder::lock(Instant::now() + LOCK_PATIENCE, || lock.try_lock_shared())?;
        }
        let mut held = None;
        if let Some(last) = self.parts.back_mut().and_then(|part| part.opened.as_mut()) {
            let now = last.file.get_ref().metadata()?;
            last.seek(if now.len() < last.offset { 0 } else { last.offset })?;
            (last.end, held) = (now.len(), Some(identity(&now)));
        }
        let segments = Segment::list(&self.state)?;
        for new in segments.iter().filter(|found| self.segments.binary_search(found).is_err()) {
            if held != Some(identity(&fs_err::metadata(&new.path)?)) {
                self.parts.push_back(Part { path: new.path.clone(), opened: None, lines: 0 });
            }
        }
        self.segments = segments;
        let path = self.state.join(LOG);
        let log = if_present(Opened::new(&path))?;
        self.has_log = log.is_some();
        if let Some(log) = log
            && held != Some(identity(&log.file.get_ref().metadata()?))
        {
            self.parts.push_back(Part { path, opened: Some(log), lines: 0 });
        }
        Ok(())
    }

    /// Skips to the last `count` lines that are `wanted`, searching from the end.
    pub fn keep_last(&mut self, count: u64, wanted: impl Fn(&[u8]) -> bool) -> io::Result<()> {
        let mut found = 0;
        for (index, part) in self.parts.iter_mut().enumerate().rev() {
            let is_held = part.opened.is_some();
            let opened = part.open()?;
            let mut lines = Backward::new(opened.file.get_ref(), opened.end);
            let mut start = opened.end;
            while found < count
                && let Some((offset, bytes)) = lines.previous()?
            {
                (start, found) = (offset, found + u64::from(wanted(&bytes)));
            }
            if found == count {
                opened.seek(start)?;
                self.parts.drain(..index);
                break;
            }
            if !is_held {
                part.opened = None;
            }
        }
        Ok(())
    }

    pub fn next_line(&mut self) -> io::Result<Option<Line<'_>>> {
        loop {
            let is_last = self.parts.len() == 1;
            let Some(part) = self.parts.front_mut() else { return Ok(None) };
            if part.open()?.read_line(&mut self.buffer).map_err(at(&part.path))? {
                part.lines += 1;
                break;
            }
            if is_last {
                return Ok(None);
            }
            self.parts.pop_front();
        }
        Ok(self.parts.front().map(|part| Line {
            bytes: &self.buffer,
            file: &part.path,
            number: part.lines,
        }))
    }
}

impl Line<'_> {
    /// Whether this is the remains of a write that was cut short, and so no record.
    pub fn is_torn(&self) -> bool {
        is_torn(self.bytes)
    }
}

impl Part {
    fn open(&mut self) -> io::Result<&mut Opened> {
        let opened = self.opened.take().map_or_else(|| Opened::new(&self.path), Ok)?;
        Ok(self.opened.insert(opened))
    }
}

impl Opened {
    fn new(path: &Path) -> io::Result<Self> {
        let file = folder::open_to_read(path)?;
        let end = file.metadata()?.len();
        Ok(Self { file: BufReader::with_capacity(64 << 10, file), offset: 0, end })
    }

    fn seek(&mut self, offset: u64) -> io::Result<()> {
        self.offset = self.file.seek(SeekFrom::Start(offset))?;
        Ok(())
    }

    /// False at the end. A line over the limit, which no writer makes, is cut to it.
    fn read_line(&mut self, line: &mut Vec<u8>) -> io::Result<bool> {
        line.clear();
        let left = self.end.saturating_sub(self.offset);
        let mut rest = (&mut self.file).take(left);
        (&mut rest).take(MAX_LINE_BYTES as u64).read_until(b'\n', line)?;
        if line.len() == MAX_LINE_BYTES && !line.ends_with(b"\n") {
            rest.skip_until(b'\n')?;
            line.pop();
            line.push(b'\n');
        }
        self.offset += left - rest.limit();
        Ok(!line.is_empty())
    }
}
