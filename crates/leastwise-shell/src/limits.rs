//! The bounds that keep analysis quick on any input. Past one, the answer is undetermined.

pub const COMMAND_BYTES: usize = 1 << 20;
/// Substitutions, compound commands, wrappers and `bash -c`, counted together.
pub const DEPTH: usize = 48;
/// Words from the braces of one word.
pub const BRACE_WORDS: usize = 10_000;
/// Bytes in a pattern, or in a word that has braces.
pub const PATTERN_BYTES: usize = 4096;
/// Distinct states of the shell that are followed apart before they are merged.
pub const WORLDS: usize = 16;
pub const EFFECTS: usize = 50_000;
/// Units of evaluation: about one for each word, and for each 16 bytes produced.
pub const WORK: usize = 1_000_000;
/// Folder entries that the globs and `find`s of one command may look at.
pub const LISTED_ENTRIES: usize = 100_000;
/// Folder entries that one filtered walk may pass over without showing them.
pub const SKIPPED_ENTRIES: usize = 2_000_000;
/// A script, patch, ignore file or git setting that is read from disk.
pub const FILE_BYTES: u64 = 4 << 20;
pub const GIT_INDEX_BYTES: u64 = 256 << 20;
/// Names from one `find` or search that are judged one by one.
pub const FOUND_NAMES: usize = 5_000;
