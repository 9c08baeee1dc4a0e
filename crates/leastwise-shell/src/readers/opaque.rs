//! The options by which most programs are told where to write.

use crate::argument::Argument;
use crate::eval::{Call, Evaluator, Touch};

/// Without their dashes, in lower case.
const FILE_OPTIONS: [&str; 6] = ["o", "out", "output", "outfile", "outputfile", "outputpath"];
const FOLDER_OPTIONS: [&str; 6] =
    ["outdir", "outputdir", "outputdirectory", "destdir", "destination", "packdestination"];

fn touch_of(option: &str) -> Option<Touch> {
    let name = option.strip_prefix('-').filter(|name| name.len() < 24)?.replace(['-', '_'], "");
    // `-O` is seldom an output.
    let name = if name.len() > 1 { name.to_ascii_lowercase() } else { name };
    let is_file = FILE_OPTIONS.contains(&&*name).then_some(Touch::Write);
    is_file.or(FOLDER_OPTIONS.contains(&&*name).then_some(Touch::MakeFolder))
}

/// `out.pdf` and `.hidden`, but not `json` or `jsonpath={.items}`.
fn is_file_name(text: &str) -> bool {
    text.contains('.') && text.chars().all(|c| c.is_alphanumeric() || "._-+@ ".contains(c))
}

impl Evaluator<'_> {
    /// Takes what is plainly a path after `-o`, `--output` and their like for a write.
    pub(super) fn guess_outputs(&mut self, call: &Call) {
        for (at, word) in call.words.iter().enumerate() {
            let text = word.text.as_str();
            let (option, value) = match (text.split_once('='), text.strip_prefix("-o")) {
                (_, Some(path)) if path.starts_with(['/', '.']) => ("-o", Some(path)),
                (Some((option, value)), _) => (option, Some(value)),
                (None, _) => (text, call.words.get(at + 1).and_then(Argument::value)),
            };
            let Some((touch, path)) = touch_of(option).zip(value) else { continue };
            let mut described = call.parsed.options.iter().filter(|given| given.spec.is_some());
            if word.value().is_some()
                && !path.starts_with('-')
                && !described.any(|given| given.is(option))
                && (is_file_name(path) || self.is_plainly_path(path, &call.world))
            {
                self.touch(&Argument::known(path), touch, None, &call.world);
            }
        }
    }
}
