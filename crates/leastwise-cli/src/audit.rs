//! `leastwise audit`: search and follow the log, or prove it whole.

mod replicas;
mod show;
mod verify;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, civil};
use leastwise::audit::checkpoint::SecretKey;
use leastwise::audit::{Filter, Reader, Record, Replica};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::options::Files;
use crate::warn;

const FOLLOW_PAUSE: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    search: Search,
    /// Print JSON: the lines as stored, or the report of `verify`
    #[arg(long, global = true)]
    json: bool,
    /// Read only the state folder, even if the policy names a PostgreSQL store
    #[arg(long, global = true)]
    local: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Check the whole hash chain and name the first bad line; exit 1 if there is one
    Verify(verify::Args),
    /// Print a signed line that vouches for the log so far, to be kept elsewhere
    Checkpoint(Signing),
    /// Print the public key that checkpoints are verified with
    Key(Signing),
    /// List the replicas that have anchored their logs in the PostgreSQL store
    Replicas,
}

#[derive(clap::Args)]
struct Signing {
    /// The secret key, which is made on first use [default: audit.key in the state folder]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
}

#[derive(clap::Args, Default, PartialEq)]
struct Search {
    /// Only calls made for this user
    #[arg(long)]
    user: Option<String>,
    /// Only calls made for this tenant
    #[arg(long)]
    tenant: Option<String>,
    /// Only this tool
    #[arg(long)]
    tool: Option<String>,
    /// Only this decision
    #[arg(long, value_parser = ["allow", "ask", "deny"])]
    decision: Option<String>,
    /// Only the lines of the call with this id
    #[arg(long)]
    id: Option<String>,
    /// Only the store's copies of this replica's lines
    #[arg(long, value_name = "ID", conflicts_with = "local")]
    replica: Option<Replica>,
    /// From this time on: 2030-01-31T09:00:00Z, 2030-01-31 (in UTC), or 2h (ago)
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// Only the last N matching lines
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<u64>,
    /// Go on printing lines as they are written
    #[arg(long, short)]
    follow: bool,
}

/// Prints the lines that match.
struct Printer<W> {
    filter: Filter,
    json: bool,
    out: W,
    unreadable: usize,
}

pub fn run(args: Args, files: &Files) -> anyhow::Result<ExitCode> {
    let Args { action, search, json, local } = args;
    let state = files.state_dir()?;
    let copies = || if local { Ok(None) } else { replicas::copies(files, &state) };
    let key = |signing: Signing| {
        let file = signing.key_file.unwrap_or_else(|| SecretKey::path_in(&state));
        let is_new = !file.exists();
        let key = SecretKey::open(&file);
        if is_new && key.is_ok() {
            crate::warn(&format!("leastwise: made a new key in {}", file.display()));
        }
        key
    };
    anyhow::ensure!(
        action.is_none() || search == Search::default(),
        "only a search takes a filter"
    );
    let mut out = BufWriter::new(io::stdout().lock());
    match action {
        Some(Action::Verify(verify)) => {
            let copies = copies()?;
            anyhow::ensure!(
                local || copies.is_some() || Replica::of(&state)?.is_none(),
                "the anchor was not checked; --local does without it"
            );
            return verify::run(&verify, &state, copies, json);
        }
        Some(Action::Checkpoint(signing)) => {
            writeln!(out, "{}", key(signing)?.checkpoint(&state)?)?
        }
        Some(Action::Key(signing)) => writeln!(out, "{}", key(signing)?.public())?,
        Some(Action::Replicas) => replicas::list(copies()?, &state, json, &mut out)?,
        None => {
            let Search { user, tenant, tool, decision, id, replica, since, until, limit, follow } =
                search;
            let filter = Filter { user, tenant, tool, decision, id, since, until };
            let copies = copies()?;
            anyhow::ensure!(copies.is_some() || replica.is_none(), replicas::NO_STORE);
            let mut printer = Printer { filter, json, out, unreadable: 0 };
            unless_closed(match copies {
                Some(copies) => replicas::Merge::new(copies, &state, replica)
                    .and_then(|merge| merge.print(limit, follow, &mut printer)),
                None => search_own(&state, limit, follow, &mut printer),
            })?;
            return Ok(ExitCode::SUCCESS);
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// Prints the whole log in `state` for a person to read.
pub fn print_log(state: &Path, out: &mut impl Write) -> io::Result<()> {
    let mut printer = Printer { filter: Filter::default(), json: false, out, unreadable: 0 };
    printer.rest(&mut Reader::open(state)?, None)
}

fn search_own(
    state: &Path,
    limit: Option<u64>,
    follow: bool,
    printer: &mut Printer<impl Write>,
) -> io::Result<()> {
    let mut reader = Reader::open(state)?;
    if !reader.has_log() {
        warn(&format!("there is no audit.log in {} yet", state.display()));
    }
    if let Some(count) = limit {
        reader.keep_last(count, |line| printer.wants(line))?;
    }
    printer.rest(&mut reader, None)?;
    while follow && !stdout_is_closed() {
        thread::sleep(FOLLOW_PAUSE);
        reader.refresh()?;
        printer.rest(&mut reader, None)?;
    }
    Ok(())
}

impl<W: Write> Printer<W> {
    fn wants(&self, line: &[u8]) -> bool {
        Record::parse(line).is_some_and(|record| self.filter.matches(&record))
    }

    /// The next line of `reader` that matches.
    fn next(&mut self, reader: &mut Reader) -> io::Result<Option<(Record, Vec<u8>)>> {
        while let Some(line) = reader.next_line()? {
            match Record::parse(line.bytes) {
                Some(record) if !self.filter.matches(&record) => {}
                Some(record) => return Ok(Some((record, line.bytes.into()))),
                None => self.unreadable += usize::from(!line.is_torn()),
            }
        }
        Ok(None)
    }

    fn line(&mut self, record: &Record, line: &[u8], replica: Option<Replica>) -> io::Result<()> {
        if !self.json {
            return show::line(record, line, replica, &mut self.out);
        }
        self.out.write_all(line.trim_ascii_end()).and_then(|()| self.out.write_all(b"\n"))
    }

    fn rest(&mut self, reader: &mut Reader, replica: Option<Replica>) -> io::Result<()> {
        while let Some((record, line)) = self.next(reader)? {
            self.line(&record, &line, replica)?;
        }
        self.flush()
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()?;
        let unreadable = std::mem::take(&mut self.unreadable);
        if unreadable > 0 {
            warn(&format!("unreadable lines left out: {unreadable}; run `leastwise audit verify`"));
        }
        Ok(())
    }
}

/// Ends `audit --follow | head -1` even when the log is quiet.
fn stdout_is_closed() -> bool {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::OUT)];
    poll(&mut watched, Some(&Timespec::default())).is_ok()
        && watched.iter().any(|it| it.revents().intersects(PollFlags::ERR | PollFlags::HUP))
}

/// A reader that has seen enough, such as `head`, is not an error.
fn unless_closed(printed: io::Result<()>) -> io::Result<()> {
    printed.or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    })
}

/// The log is in UTC, so a time with no offset is too.
pub fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let in_utc = || text.parse::<civil::DateTime>()?.to_zoned_datetime(TimeZone::UTC);
    let ago = || {
        Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_sub(text.parse::<Span>()?.abs())
    };
    text.parse()
        .or_else(|_| in_utc().or_else(|_| ago()).map(|time| time.timestamp()))
        .map_err(|_| "expected a time like 2030-01-31T09:00:00Z or 2030-01-31, or an age like 2h")
}
