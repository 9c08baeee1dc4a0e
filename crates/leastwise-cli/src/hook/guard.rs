//! Hosts run the tool when a hook crashes, is killed or overruns. This makes each of those a deny.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::signal::*;

/// With a reason on standard error and nothing on standard output, every host takes it for a deny.
pub const DENY: u8 = 2;

/// Only waiting for a person may take longer.
const TIME_TO_DECIDE: Duration = Duration::from_secs(20);

const SIGNALS: [i32; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ];

static IS_WAITING: AtomicBool = AtomicBool::new(false);

pub fn complain(cause: &str) {
    crate::warn(&format!("leastwise: {cause}"));
}

fn deny(cause: &str) -> ! {
    complain(cause);
    std::process::exit(DENY.into())
}

pub fn arm(deadline: Duration) -> io::Result<()> {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        deny(&format!("the hook crashed at {place}, so the call is denied; tell the user"))
    }));
    // The stack or the memory ran out, as the runtime has already said on standard error.
    let always = Arc::new(AtomicBool::new(true));
    signal_hook::flag::register_conditional_shutdown(SIGABRT, DENY.into(), always)?;

    let (signalled, alarm) = UnixStream::pair()?;
    for signal in SIGNALS {
        signal_hook::low_level::pipe::register(signal, alarm.try_clone()?)?;
    }
    let start = Instant::now();
    let watch = move || {
        for limit in [TIME_TO_DECIDE.min(deadline), deadline] {
            let left = limit.saturating_sub(start.elapsed()).max(Duration::from_millis(1));
            let read = || (&signalled).read_exact(&mut [0]);
            if signalled.set_read_timeout(Some(left)).and_then(|()| read()).is_ok() {
                deny("the hook was told to stop before it answered, so the call is denied");
            }
            if !IS_WAITING.load(Ordering::Relaxed) {
                break;
            }
        }
        deny("the hook ran out of time, so the call is denied; try a smaller one, or tell the user")
    };
    std::thread::Builder::new().stack_size(64 << 10).spawn(watch).map(drop)
}

/// From now on only the deadline counts.
pub fn wait_for_a_person() {
    IS_WAITING.store(true, Ordering::Relaxed);
}
