//! The pins of a server that acts as its caller.
//!
//! Most describe a tool alike to everyone. One pin then holds for all users, so a change is kept
//! from newcomers too and is accepted once. A user who is first shown something else gets their own.

use std::io;

use super::{Definition, Pins, Recorder, Scope, Subject};

impl Pins {
    pub(super) fn review_for_user(
        &self,
        scope: &Scope,
        tools: &[(String, Definition)],
        record: Option<Recorder>,
    ) -> io::Result<Vec<bool>> {
        let everyone = Scope { principal: None, ..scope.clone() };
        let mut own = self.0.read(scope)?;
        let is_new = |(name, _): &&(String, _)| !own.has(name) && !own.shared.contains(name);
        let new: Vec<_> = tools.iter().filter(is_new).collect();
        if let Some(record) = record.filter(|_| !new.is_empty()) {
            let alike = self.seen_alike(&everyone, &new, record)?;
            self.0.update(scope, &mut |sheet| {
                sheet.shared.extend(alike.iter().cloned());
                Ok(())
            })?;
            own.shared.extend(alike);
        }
        let is_shared = |name: &String| own.shared.contains(name) && !own.has(name);
        let (shared, personal): (Vec<_>, Vec<_>) =
            tools.iter().cloned().partition(|(name, _)| is_shared(name));
        let mut shared = self.review_sheet(&everyone, &shared, record)?.into_iter();
        let mut personal = self.review_sheet(scope, &personal, record)?.into_iter();
        let next = |name| if is_shared(name) { shared.next() } else { personal.next() };
        Ok(tools.iter().map(|(name, _)| name).map(next).map(Option::unwrap_or_default).collect())
    }

    /// Pins what no user has seen, and names the tools whose definitions the shared pins know.
    fn seen_alike(
        &self,
        everyone: &Scope,
        tools: &[&(String, Definition)],
        record: Recorder,
    ) -> io::Result<Vec<String>> {
        let mut alike = Vec::new();
        self.0.update(everyone, &mut |sheet| {
            let before = sheet.len();
            for (name, tool) in tools {
                if !sheet.has(name) {
                    sheet.note(name, tool)?;
                }
                alike.extend(sheet.knows(name, tool).then(|| name.clone()));
            }
            match sheet.len() - before {
                0 => Ok(()),
                count => record(&everyone.event("pinned", Subject::FirstSight { count })),
            }
        })?;
        Ok(alike)
    }
}
