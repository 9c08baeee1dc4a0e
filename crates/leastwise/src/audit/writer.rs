//! Appending, from any number of threads and processes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use serde::Serialize;

use super::commit::{Commits, Ticket};
use super::folder::{self, LOCK, LOCK_PATIENCE, LOG, Segment, at, identity, if_present};
use super::line::{Body, Head, Lost, Recovery};
use super::tail::Tail;
use crate::secrets::Secrets;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Return only when the line is on disk.
    pub sync: bool,
    /// Begin a new file once the log has this size. Zero never does.
    pub rotate_bytes: u64,
}

pub struct Log {
    state: PathBuf,
    path: PathBuf,
    secrets: Arc<Secrets>,
    memory: Mutex<Memory>,
}

/// What spares a long-lived writer from opening and reading the log for each line.
#[derive(Default)]
struct Memory {
    lock: Option<Lock>,
    file: Option<Arc<LogFile>>,
    /// The length of `file` after this writer's last line.
    length: Option<u64>,
    head: Option<Head>,
}

struct Lock {
    file: Arc<File>,
    /// A forked child shares its parent's lock, which would then keep neither out.
    process: u32,
}

struct Locked(Arc<File>);

struct LogFile {
    file: File,
    identity: (u64, u64),
    commits: Commits,
}

impl Log {
    /// Touches nothing until the first append.
    pub fn new(state: &Path) -> Self {
        Self {
            state: state.to_owned(),
            path: state.join(LOG),
            secrets: Arc::default(),
            memory: Mutex::default(),
        }
    }

    /// Keeps these out of every field of every line.
    pub fn redacting(self, secrets: Arc<Secrets>) -> Self {
        Self { secrets, ..self }
    }

    /// Adds one line. `fields` serialises as an object, without the keys that every line has.
    pub fn append(
        &self,
        event: &str,
        fields: &impl Serialize,
        settings: Settings,
    ) -> io::Result<()> {
        let body = Body::new(event, fields, &self.secrets)?;
        let (log, ticket) = self.write_in_turn(&body, settings.rotate_bytes)?;
        if !settings.sync {
            return Ok(());
        }
        let flush = |first| {
            log.file.sync_data()?;
            // A new file's name is in its folder.
            if first { File::open(&self.state)?.sync_all() } else { Ok(()) }
        };
        log.commits.wait(ticket, flush).map_err(at(&self.path))
    }

    /// Keeps the text that a line's policy hash stands for, as `policies/HASH.toml`.
    pub fn keep_policy(&self, hash: &str, text: &str) -> io::Result<()> {
        let policies = self.state.join("policies");
        let path = policies.join(format!("{hash}.toml"));
        if fs::metadata(&path).is_ok_and(|kept| kept.len() == text.len() as u64) {
            return Ok(());
        }
        folder::create_private(&policies)?;
        let mut draft = tempfile::NamedTempFile::new_in(&policies)?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all().map_err(at(&path))?;
        draft.persist(&path).map(drop).map_err(|failure| at(&path)(failure.error))
    }

    fn write_in_turn(&self, body: &Body, rotate_bytes: u64) -> io::Result<(Arc<LogFile>, Ticket)> {
        let deadline = Instant::now() + LOCK_PATIENCE;
        let mut memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        let written = self.write(&mut memory, body, rotate_bytes, deadline);
        if written.is_err() {
            *memory = Memory { head: memory.head, ..Memory::default() };
        }
        written
    }

    fn write(
        &self,
        memory: &mut Memory,
        body: &Body,
        rotate_bytes: u64,
        deadline: Instant,
    ) -> io::Result<(Arc<LogFile>, Ticket)> {
        let (_locked, mut log, mut length) = self.lock_and_open(memory, deadline)?;
        let head = match memory.head {
            Some(head) if memory.length == Some(length) => head,
            known => self.catch_up(&log, &mut length, known)?,
        };
        memory.head = Some(head);
        if (1..=length).contains(&rotate_bytes) && self.rotate(&log, head)? {
            (log, length) = self.open(memory)?;
        }
        let mut line = Vec::new();
        let head = head.write_next(body, &mut line)?;
        (&log.file).write_all(&line).map_err(at(&self.path))?;
        (memory.head, memory.length) = (Some(head), Some(length + line.len() as u64));
        let ticket = log.commits.wrote();
        Ok((log, ticket))
    }

    /// The lock and the log that the state folder holds now, and the log's length.
    fn lock_and_open(
        &self,
        memory: &mut Memory,
        deadline: Instant,
    ) -> io::Result<(Locked, Arc<LogFile>, u64)> {
        if let (Some(lock), Some(log)) = (&memory.lock, &memory.file)
            && lock.process == process::id()
        {
            let locked = Locked::take(&lock.file, deadline)?;
            if let Ok(now) = fs::metadata(&self.path)
                && identity(&now) == log.identity
                && lock.file.metadata()?.nlink() > 0
            {
                return Ok((locked, log.clone(), now.len()));
            }
        }
        folder::create_private(&self.state)?;
        let file = Arc::new(folder::open_to_append(&self.state.join(LOCK))?);
        let locked = Locked::take(&file, deadline)?;
        memory.lock = Some(Lock { file, process: process::id() });
        let (log, length) = self.open(memory)?;
        Ok((locked, log, length))
    }

    fn open(&self, memory: &mut Memory) -> io::Result<(Arc<LogFile>, u64)> {
        let file = folder::open_to_append(&self.path)?;
        let now = file.metadata()?;
        let log = Arc::new(LogFile { file, identity: identity(&now), commits: Commits::default() });
        (memory.file, memory.length) = (Some(log.clone()), None);
        Ok((log, now.len()))
    }

    /// Finds the head after someone else wrote. Seals a torn tail, and records it if the log no
    /// longer reaches the line that this writer last knew of.
    fn catch_up(&self, log: &LogFile, length: &mut u64, known: Option<Head>) -> io::Result<Head> {
        let Tail { mut head, ending, torn } = Tail::read(&self.state, &log.file, *length)?;
        let lost = known
            .filter(|known| known.seq >= head.seq && *known != head)
            .map(|known| Lost { seq: known.seq, hash: known.hash.to_string() });
        let mut repair = ending.to_vec();
        if torn.is_some() || lost.is_some() {
            let body = Body::new("recovery", &Recovery { torn, lost }, &Secrets::default())?;
            head = head.write_next(&body, &mut repair)?;
        }
        (&log.file).write_all(&repair).map_err(at(&self.path))?;
        *length += repair.len() as u64;
        Ok(head)
    }

    /// False if the name is taken, as after a restore from backup; the next line tries another.
    fn rotate(&self, log: &LogFile, head: Head) -> io::Result<bool> {
        let segment = Segment::new(&self.state, head.seq).path;
        if if_present(fs_err::symlink_metadata(&segment))?.is_some() {
            return Ok(false);
        }
        // A power cut must not keep the new file and lose the end of the old one.
        log.file.sync_data().map_err(at(&self.path))?;
        fs_err::rename(&self.path, segment)?;
        Ok(true)
    }
}

impl Locked {
    fn take(file: &Arc<File>, deadline: Instant) -> io::Result<Self> {
        folder::lock(deadline, || file.try_lock())?;
        Ok(Self(file.clone()))
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
