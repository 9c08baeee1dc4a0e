//! The user's own descriptions of programs.

use std::path::PathBuf;

use leastwise_shell::Programs;

use super::reader::Node;
use crate::rules::Anchors;

const MAX_BYTES: u64 = 1 << 20;

/// The descriptions, and the files that hold them.
pub(super) fn read(top: Node, anchors: Anchors) -> (Programs, Vec<PathBuf>) {
    let (mut programs, mut files) = (Programs::default(), Vec::new());
    for node in top.get("programs").into_iter().flat_map(Node::list) {
        let Some(name) = node.string() else { continue };
        let in_home = name.strip_prefix("~/").zip(anchors.home);
        let file = in_home.map_or_else(|| anchors.root.join(name), |(rest, home)| home.join(rest));
        let bytes = anchors.disk.read(&file, MAX_BYTES).map_err(|error| error.to_string());
        let text = bytes.and_then(|bytes| String::from_utf8(bytes).map_err(|e| e.to_string()));
        if let Err(fault) = text.and_then(|text| programs.add(&text)) {
            node.error(format!("`{name}` cannot be used"), fault);
        }
        files.push(file);
    }
    (programs, files)
}
