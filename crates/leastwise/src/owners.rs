//! Record files, read again whenever they change.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use leastwise_core::json::Json;
use leastwise_core::policy::RecordSource;
use leastwise_core::{Disk, Ownership, Policy, RealDisk, RecordRef};

use crate::source::Stamp;

const MAX_FILE_BYTES: u64 = 256 << 20;

type Records = Arc<HashMap<String, Json>>;

#[derive(Default)]
pub(crate) struct RecordFiles(Mutex<HashMap<Box<Path>, (Stamp, Records)>>);

impl RecordFiles {
    /// `None` for a record that only its lookup tool knows. The error is for the operator.
    pub fn owner(&self, policy: &Policy, named: &RecordRef) -> Option<Result<Ownership, String>> {
        let record = policy.record(&named.kind)?;
        let RecordSource::File(path) = &record.source else { return None };
        let owner = |records: Records| {
            records
                .get(named.key())
                .map_or(Ownership::Missing, |row| Ownership::Owner(record.owner(row)))
        };
        Some(self.records(path).map(owner).map_err(|cause| format!("{}: {cause}", path.display())))
    }

    pub fn records(&self, path: &Path) -> Result<Records, String> {
        let files = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let stamp = Stamp::of(path).filter(|stamp| !stamp.is_fresh());
        if let Some((_, records)) = files().get(path).filter(|(known, _)| Some(*known) == stamp) {
            return Ok(records.clone());
        }
        let records = Arc::new(read(path)?);
        if let Some(stamp) = stamp {
            files().insert(path.into(), (stamp, records.clone()));
        }
        Ok(records)
    }
}

fn read(path: &Path) -> Result<HashMap<String, Json>, String> {
    let bytes = RealDisk.read(path, MAX_FILE_BYTES).map_err(|error| error.to_string())?;
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    match Json::parse(bytes).map_err(|error| error.to_string())? {
        Json::Object(mut records) => {
            Ok(records.iter_mut().map(|(id, record)| (id.into(), std::mem::take(record))).collect())
        }
        other => Err(format!("it must hold an object of records by id, not {}", other.kind())),
    }
}
