//! The interpreter gives its errors only as text, with a drawing of the place.

use leastwise_core::policy::Diagnostic;

use super::Module;

pub(super) struct Place<'a> {
    pub file: &'a str,
    pub line: usize,
    column: usize,
}

/// The first place that an error names, and its innermost message.
pub(super) fn read(error: &str) -> (Option<Place<'_>>, &str) {
    let place = error.lines().find_map(|line| {
        let mut fields = line.strip_prefix("--> ")?.rsplitn(3, ':');
        let mut number = || fields.next()?.parse().ok();
        let (column, line) = (number()?, number()?);
        Some(Place { file: fields.next()?, line, column })
    });
    let mut messages = error.lines().filter_map(|line| line.strip_prefix("error: "));
    let message = messages.rfind(|message| !message.trim().is_empty());
    (place, message.or_else(|| error.trim().lines().next()).unwrap_or(error))
}

/// An error that names no place is put at the top of the first module.
pub(super) fn diagnose(modules: &[Module], error: &str) -> Diagnostic {
    let (place, message) = read(error);
    let mut sources = modules.iter().map(|module| &module.source);
    let named = place.as_ref().and_then(|at| sources.clone().find(|one| one.path == at.file));
    let Some(source) = named.or_else(|| sources.next()) else {
        return Diagnostic::within("", "", 0..0, message);
    };
    let offset = place.filter(|_| named.is_some()).map_or(0, |Place { line, column, .. }| {
        let before = source.text.split_inclusive('\n').take(line.saturating_sub(1));
        let start: usize = before.map(str::len).sum();
        let width =
            source.text.get(start..).and_then(|rest| rest.lines().next()).map_or(0, str::len);
        start + column.saturating_sub(1).min(width)
    });
    Diagnostic::within(&source.path, &source.text, offset..offset + 1, message)
}
