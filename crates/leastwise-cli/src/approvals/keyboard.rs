//! Reading a person's answer, and nothing that was typed before they could have read the question.

use std::io;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{QueueSelector, tcflush};

/// How long no line may have been entered before a question is put.
const QUIET: Duration = Duration::from_millis(600);
/// No terminal takes a longer line.
const LINE_BYTES: usize = 4096;

pub enum Typed {
    Line(String),
    Nothing,
    End,
}

/// Throws away what was typed ahead, and whatever follows it without a pause. `false` if the
/// input has ended.
pub fn discard_until_quiet() -> io::Result<bool> {
    loop {
        match line(QUIET)? {
            Typed::Line(_) => {}
            Typed::End => return Ok(false),
            Typed::Nothing => break,
        }
    }
    // A line with no Enter yet is still in the terminal.
    tcflush(io::stdin(), QueueSelector::IFlush)?;
    Ok(true)
}

/// Unbuffered, so that no later line is kept for the next question.
pub fn line(patience: Duration) -> io::Result<Typed> {
    let (input, patience) = (io::stdin(), Timespec::try_from(patience).unwrap_or_default());
    if poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&patience))? == 0 {
        return Ok(Typed::Nothing);
    }
    let mut bytes = vec![0; LINE_BYTES];
    let count = rustix::io::read(&input, bytes.as_mut_slice())?;
    bytes.truncate(count);
    Ok(match count {
        0 => Typed::End,
        _ => Typed::Line(String::from_utf8_lossy(&bytes).trim().into()),
    })
}
