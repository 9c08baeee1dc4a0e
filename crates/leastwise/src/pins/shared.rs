//! Pins in a PostgreSQL store. A copy in the state folder answers while that is down.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::folder::Folder;
use super::sheet::Sheet;
use super::{Scope, Store};
use crate::store::{self, PinSheet};

pub struct Shared {
    store: Arc<store::Store>,
    gate: String,
    copy: Folder,
}

impl Shared {
    pub fn new(store: Arc<store::Store>, gate: &str, copies: &Path) -> Self {
        Self { store, gate: gate.into(), copy: Folder::new(copies) }
    }

    fn parse(key: &str, text: &str) -> io::Result<Sheet> {
        Sheet::parse(text.as_bytes()).map_err(|cause| {
            io::Error::new(cause.kind(), format!("the row '{key}' of leastwise_pins: {cause}"))
        })
    }
}

impl Store for Shared {
    fn read(&self, scope: &Scope) -> io::Result<Sheet> {
        let key = scope.key();
        let text = match self.store.pin_sheet(&self.gate, &key) {
            Ok(text) => text,
            Err(outage) => return self.copy.find(scope).map_err(|_| io::Error::other(outage)),
        };
        let sheet = text.as_ref().map(|text| Self::parse(&key, text)).transpose()?;
        self.copy.mirror(scope, text.as_deref());
        Ok(sheet.unwrap_or_else(|| Sheet::empty(scope)))
    }

    fn update(
        &self,
        scope: &Scope,
        edit: &mut dyn FnMut(&mut Sheet) -> io::Result<()>,
    ) -> io::Result<()> {
        let key = scope.key();
        let edited = self.store.edit_pin_sheet(&self.gate, &key, |text| -> io::Result<_> {
            let sheet = text.map(|text| Self::parse(&key, &text)).transpose()?;
            let mut sheet = sheet.unwrap_or_else(|| Sheet::empty(scope));
            edit(&mut sheet)?;
            Ok(PinSheet { server: scope.server.clone(), news: sheet.news(), text: sheet.text()? })
        });
        self.copy.mirror(scope, Some(&edited.map_err(io::Error::other)??.text));
        Ok(())
    }

    fn sheets(&self) -> io::Result<Vec<io::Result<Sheet>>> {
        let keys = self.store.pin_scopes_with_news(&self.gate).map_err(io::Error::other)?;
        let load = |key: String| match self.store.pin_sheet(&self.gate, &key) {
            Ok(text) => Some(Self::parse(&key, &text?)),
            Err(cause) => Some(Err(io::Error::other(cause))),
        };
        Ok(keys.into_iter().filter_map(load).collect())
    }
}
