//! The user's own descriptions of programs.

use leastwise_shell::Programs;

use super::files::Files;
use super::reader::Node;

const MAX_BYTES: u64 = 1 << 20;

pub(super) fn read(top: Node, files: &Files) -> Programs {
    let mut programs = Programs::default();
    for node in top.get("programs").into_iter().flat_map(Node::list) {
        if let Some(file) = files.named(node, MAX_BYTES)
            && let Err(fault) = programs.add(&file.text)
        {
            node.error(format!("`{}` cannot be used", node.text().unwrap_or_default()), fault);
        }
    }
    programs
}
