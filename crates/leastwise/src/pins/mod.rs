//! Tool definitions, pinned on first sight. `docs/pins.md` describes the rules and the format.

mod definition;
mod folder;
mod shared;
mod sheet;
mod users;

use std::io;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use crate::audit::{Log, Settings};
pub use definition::Definition;
use folder::Folder;
use sheet::Sheet;
pub use sheet::{Owner, Scope};

/// Where pins are kept.
trait Store: Send + Sync {
    /// Empty if nothing has been pinned.
    fn read(&self, scope: &Scope) -> io::Result<Sheet>;

    /// Keeps what `edit` leaves, unless it fails. No other update comes in between.
    fn update(
        &self,
        scope: &Scope,
        edit: &mut dyn FnMut(&mut Sheet) -> io::Result<()>,
    ) -> io::Result<()>;

    /// Every sheet that may hold a change, or why it cannot be read.
    fn sheets(&self) -> io::Result<Vec<io::Result<Sheet>>>;
}

pub struct Pins(Box<dyn Store>);

type Recorder<'a> = &'a dyn Fn(&PinEvent) -> io::Result<()>;

/// A definition that differs from its pin.
#[derive(Serialize)]
pub struct Change {
    /// Stands for this pin and this definition together, so it accepts nothing else.
    pub id: String,
    #[serde(flatten)]
    pub scope: Scope,
    pub tool: String,
    pub seen: Timestamp,
    pub pinned: Definition,
    pub offered: Definition,
}

/// A `pin` line of the log.
#[derive(Serialize)]
pub(crate) struct PinEvent<'a> {
    status: &'a str,
    server: &'a str,
    file: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    principal: Option<&'a Owner>,
    #[serde(flatten)]
    subject: Subject<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Subject<'a> {
    FirstSight { count: usize },
    Change { tool: &'a str, change: &'a str, from: &'a str, to: &'a str },
}

impl Pins {
    pub fn new(state: &Path) -> Self {
        Self(Box::new(Folder::new(state)))
    }

    /// `copies` is a folder for this gate's alone.
    pub(crate) fn shared(store: Arc<crate::store::Store>, gate: &str, copies: &Path) -> Self {
        Self(Box::new(shared::Shared::new(store, gate, copies)))
    }

    /// Whether each tool matches its pin. With `record`, new tools are first pinned and changes
    /// noted, each recorded before it is kept.
    pub(crate) fn review(
        &self,
        scope: &Scope,
        tools: &[(String, Definition)],
        record: Option<Recorder>,
    ) -> io::Result<Vec<bool>> {
        match scope.principal {
            Some(_) => self.review_for_user(scope, tools, record),
            None => self.review_sheet(scope, tools, record),
        }
    }

    fn review_sheet(
        &self,
        scope: &Scope,
        tools: &[(String, Definition)],
        record: Option<Recorder>,
    ) -> io::Result<Vec<bool>> {
        let sheet = self.0.read(scope)?;
        let has_news = !tools.iter().all(|(name, tool)| sheet.has_noted(name, tool));
        let Some(record) = record.filter(|_| has_news) else { return Ok(sheet.matches(tools)) };
        let mut found = Vec::new();
        self.0.update(scope, &mut |sheet| {
            let before = sheet.len();
            for (name, tool) in tools {
                if let Some(change) = sheet.note(name, tool)? {
                    record(&change.event("changed"))?;
                }
            }
            if sheet.len() > before {
                record(
                    &scope.event("pinned", Subject::FirstSight { count: sheet.len() - before }),
                )?;
            }
            found = sheet.matches(tools);
            Ok(())
        })?;
        Ok(found)
    }

    /// The changes that wait for a person, and what could not be read.
    pub fn changes(&self) -> io::Result<(Vec<Change>, Vec<io::Error>)> {
        let (mut changes, mut faults) = (Vec::new(), Vec::new());
        for sheet in self.0.sheets()? {
            match sheet {
                Ok(sheet) => changes.extend(sheet.changes()),
                Err(fault) => faults.push(fault),
            }
        }
        changes.sort_by_key(|change| change.seen);
        Ok((changes, faults))
    }

    /// Pins the offered definition. `false` if the pin or the offer has moved on since.
    pub fn accept(&self, change: &Change, log: &Log) -> io::Result<bool> {
        let mut is_accepted = false;
        self.0.update(&change.scope, &mut |sheet| {
            is_accepted = sheet.accept(change);
            let settings = Settings { sync: true, rotate_bytes: u64::MAX };
            if is_accepted {
                log.append("pin", &change.event("accepted"), settings)
            } else {
                Ok(())
            }
        })?;
        Ok(is_accepted)
    }
}

impl Change {
    fn event<'a>(&'a self, status: &'a str) -> PinEvent<'a> {
        let (from, to) = (&self.pinned.digest, &self.offered.digest);
        self.scope.event(status, Subject::Change { tool: &self.tool, change: &self.id, from, to })
    }
}

impl Scope {
    fn event<'a>(&'a self, status: &'a str, subject: Subject<'a>) -> PinEvent<'a> {
        let principal = self.principal.as_ref();
        PinEvent { status, server: &self.server, file: &self.policy, principal, subject }
    }
}
