//! A patch, in any of the formats.

#![no_main]

use leastwise_fuzz::shell::Actions;
use leastwise_shell::patched_files;

const MARKERS: [&str; 3] = [
    "--- a/marker\n+++ b/marker\n@@ -1 +1 @@\n-a\n+b\n",
    "diff --git a/marker b/marker\nold mode 100644\nnew mode 100755\n",
    "*** Begin Patch\n*** Delete File: b/marker\n*** End Patch\n",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let patch = leastwise_fuzz::text(input);
    let choice = leastwise_fuzz::choice(input);
    let marker = MARKERS[choice % MARKERS.len()];
    for text in [format!("{marker}{patch}"), format!("{patch}\n{marker}")] {
        let Ok(files) = patched_files(&text) else { continue };
        assert!(files.iter().any(|file| file.path == "b/marker"), "hidden in {text:?}: {files:?}");
        assert!(!files.iter().any(|file| file.path.is_empty() || file.path.contains('\n')));
    }
    Actions::of(["git apply input", "patch -p1 < input"][choice % 2], &patch);
});
