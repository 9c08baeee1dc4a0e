//! Listings that follow links, and so show the names in other folders too.

use std::collections::HashSet;
use std::path::Path;

use crate::argument::Argument;
use crate::eval::{Evaluator, Touch, Use, World, excerpt};
use crate::{Entry, Filter, Kind, Visit, resolve, walk};

impl Evaluator<'_> {
    /// Reads each folder that a link beneath `root` leads to. `depth` limits the names shown.
    pub(super) fn linked_folders(&mut self, root: &Argument, depth: Option<usize>, world: &World) {
        let Some(path) = root.value().and_then(|text| world.absolute(text)) else { return };
        if depth.is_some_and(|depth| depth <= 1) {
            return;
        }
        self.record(Use::Tree, &path, &root.text);
        let disk = self.context.disk;
        let filter = Filter { max_depth: depth.map(|depth| depth - 1), ..Filter::default() };
        let (mut pending, mut seen) = (vec![(path, root.text.clone())], HashSet::new());
        while let Some((path, written)) = pending.pop() {
            let Ok(folder) = resolve(disk, &path, true) else { continue };
            if folder.entry != Entry::Folder || !seen.insert(folder.real.clone()) {
                continue;
            }
            self.access(&path, &written, Touch::Read, None);
            let walked = walk(disk, &folder.real, &filter, &mut |child: &Path, kind| {
                self.entries_left = self.entries_left.saturating_sub(1);
                if let (Kind::Link, Ok(within)) = (kind, child.strip_prefix(&folder.real)) {
                    pending.push((child.to_owned(), format!("{written}/{}", within.display())));
                }
                if self.entries_left > 0 { Visit::Continue } else { Visit::Stop }
            });
            if walked.is_err() || self.entries_left == 0 {
                let shown = excerpt(&root.text);
                return self.undetermined(format!(
                    "the links beneath `{shown}` cannot all be checked; name a narrower folder"
                ));
            }
        }
    }
}
