//! What the benchmarks share.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::hint::black_box;
use std::io;
use std::path::Path;
use std::time::Instant;

use leastwise_shell::{Disk, Entry, Kind, RealDisk};

/// The median time of one run of `work`, in microseconds, over `batches` of `runs` each.
pub fn median_micros<T>(batches: usize, runs: u32, mut work: impl FnMut() -> T) -> f64 {
    let batch = |_| {
        let start = Instant::now();
        (0..runs).for_each(|_| drop(black_box(work())));
        start.elapsed().as_secs_f64() * 1e6 / f64::from(runs)
    };
    percentile(&mut (0..batches).map(batch).collect::<Vec<_>>(), 50)
}

pub fn percentile(samples: &mut [f64], percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() - 1) * percent / 100]
}

/// The real disk, asked about each path only once, which leaves its look-ups out of a timing.
#[derive(Default)]
pub struct RememberedDisk {
    entries: RefCell<HashMap<OsString, Entry>>,
}

impl Disk for RememberedDisk {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        if let Some(entry) = self.entries.borrow().get(path.as_os_str()) {
            return Ok(entry.clone());
        }
        let entry = RealDisk.entry(path)?;
        self.entries.borrow_mut().insert(path.into(), entry.clone());
        Ok(entry)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Kind)>> {
        RealDisk.list(folder)
    }

    fn read(&self, file: &Path, limit: u64) -> io::Result<Vec<u8>> {
        RealDisk.read(file, limit)
    }

    fn ignores_case(&self, path: &Path) -> bool {
        RealDisk.ignores_case(path)
    }
}
