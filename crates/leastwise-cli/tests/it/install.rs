//! What `cargo install --git` needs of the repository.

use std::fs;
use std::path::{Path, PathBuf};

/// As cargo searches: everywhere but in hidden folders and build output.
fn packages_with_binaries(folder: &Path) -> Vec<PathBuf> {
    let has_binary = fs::read_to_string(folder.join("Cargo.toml")).is_ok_and(|manifest| {
        manifest.contains("[[bin]]")
            || ["src/main.rs", "src/bin"].iter().any(|name| folder.join(name).exists())
    });
    let mut found = Vec::from_iter(has_binary.then(|| folder.into()));
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_skipped = name.starts_with('.') || name == "target" || name == "node_modules";
        if entry.file_type().unwrap().is_dir() && !is_skipped {
            found.extend(packages_with_binaries(&entry.path()));
        }
    }
    found
}

#[test]
fn the_command_is_the_only_binary() {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    assert_eq!(packages_with_binaries(package.ancestors().nth(2).unwrap()), [package]);
}
