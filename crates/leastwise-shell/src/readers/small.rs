//! Programs that derive a file's name from their words: `gzip` and its like, and `dd`.

use crate::eval::{Call, Evaluator, Touch};

const SUFFIXES: [(&str, &str, &str); 5] = [
    ("gzip", "gunzip", ".gz"),
    ("pigz", "unpigz", ".gz"),
    ("bzip2", "bunzip2", ".bz2"),
    ("xz", "unxz", ".xz"),
    ("zstd", "unzstd", ".zst"),
];

impl Evaluator<'_> {
    pub(super) fn compress(&mut self, call: &Call) {
        let (parsed, world) = (&call.parsed, &call.world);
        let names =
            SUFFIXES.iter().find(|(packs, unpacks, _)| [packs, unpacks].contains(&&call.name));
        let (_, unpacker, suffix) = names.unwrap_or(&SUFFIXES[0]);
        let unpacks = call.name == *unpacker || parsed.has("--decompress");
        for file in parsed.operands.iter().filter(|file| file.value() != Some("-")) {
            let filter = self.filter(file, call);
            self.touch(file, Touch::Read, filter.as_ref(), world);
            if parsed.has("--stdout --test --list") {
                continue;
            }
            if !parsed.has("--keep") {
                self.touch(file, Touch::Remove, filter.as_ref(), world);
            }
            let Some(text) = file.value().filter(|_| filter.is_none()) else {
                self.touch(file, Touch::Write, filter.as_ref(), world);
                continue;
            };
            let result = match text.rsplit_once('.').filter(|_| unpacks) {
                Some((stem, "tgz" | "taz" | "tbz" | "tbz2" | "txz" | "tzst")) => {
                    format!("{stem}.tar")
                }
                Some((stem, "gz" | "GZ" | "z" | "Z" | "bz" | "bz2" | "xz" | "lzma" | "zst")) => {
                    stem.to_owned()
                }
                // It may add the suffix itself, or cut off one such as `-gz`.
                _ if unpacks => {
                    self.touch(
                        &file.with_text(format!("{text}{suffix}")),
                        Touch::Read,
                        None,
                        world,
                    );
                    let cut = ["-gz", "-z", "_z"].iter().find_map(|end| text.strip_suffix(end));
                    cut.unwrap_or(text).to_owned()
                }
                _ => format!("{text}{suffix}"),
            };
            self.touch(&file.with_text(result), Touch::Write, None, world);
        }
    }

    pub(super) fn dd(&mut self, call: &Call) {
        for operand in &call.parsed.operands {
            match operand.text.split_once('=') {
                Some(("if", file)) => {
                    drop(self.touch(&operand.with_text(file), Touch::Read, None, &call.world))
                }
                Some(("of", file)) => {
                    drop(self.touch(&operand.with_text(file), Touch::Write, None, &call.world))
                }
                Some(_) => {}
                None => drop(self.require(operand, "a file for `dd`")),
            }
        }
    }
}
