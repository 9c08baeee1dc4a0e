//! Codex's `*** Begin Patch` format. Its markers may be padded with white space.

use super::Files;

const BEGIN: &str = "*** Begin Patch";
const ADD: &str = "*** Add File:";
const UPDATE: &str = "*** Update File:";
const DELETE: &str = "*** Delete File:";
const MOVE: &str = "*** Move to:";
const MARKERS: [&str; 7] = [BEGIN, ADD, UPDATE, DELETE, MOVE, "*** End of File", "*** End Patch"];

pub fn is_marker(line: &str) -> bool {
    MARKERS.iter().any(|marker| line.starts_with(marker))
}

/// Returns whether the text is in this format.
pub fn read(text: &str, files: &mut Files) -> Result<bool, String> {
    if !text.lines().any(|line| line.trim() == BEGIN) {
        return Ok(false);
    }
    let mut updated = None;
    for (number, line) in (1..).zip(text.lines()) {
        let marked = line.trim();
        if let Some(name) = marked.strip_prefix(ADD) {
            add(name, false, files)?;
        } else if let Some(name) = marked.strip_prefix(DELETE) {
            add(name, true, files)?;
        } else if let Some(name) = marked.strip_prefix(UPDATE) {
            add(name, false, files)?;
            updated = Some(name);
        } else if let Some(name) = line.trim_start().strip_prefix(MOVE) {
            if let Some(source) = updated {
                add(source, true, files)?;
            }
            add(name, false, files)?;
        } else if line.starts_with("***") && !is_marker(line) {
            return Err(format!(
                "line {number} of the patch is not a known `***` marker; use Add File, Update \
                 File, Delete File or Move to"
            ));
        }
    }
    Ok(true)
}

/// Codex keeps extra spaces around a name, and its imitators trim them.
fn add(name: &str, removed: bool, files: &mut Files) -> Result<(), String> {
    files.add(name.trim(), removed, false)?;
    files.add(name.strip_prefix(' ').unwrap_or(name), removed, false)
}
