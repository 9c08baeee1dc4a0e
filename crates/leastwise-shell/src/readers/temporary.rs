//! `mktemp`. Its template, with the `X`s still in it, stands in for the name that it makes.

use std::path::Path;

use crate::Action;
use crate::argument::Argument;
use crate::eval::{Call, Evaluator, RANDOM_PART, Stream, Touch, Value};

const SHARED: &str = "/tmp";

impl Evaluator<'_> {
    pub(super) fn mktemp(&mut self, call: &Call) -> Stream {
        let Some(text) = self.template(call).filter(|_| !call.parsed.has("--dry-run")) else {
            return Stream::Unknown;
        };
        let name = text.rsplit('/').next().unwrap_or_default();
        // Only the last run of `X`s is replaced, and a short one could come out as any name.
        let is_random = name.trim_end_matches(|c| c != 'X').ends_with(RANDOM_PART);
        let path = call.world.absolute(&text);
        let path = path.filter(|path| is_random && self.kind(path, false).is_none());
        if let Some(path) = path.clone().filter(|path| path.parent() == Some(Path::new(SHARED))) {
            self.emit(Action::Scratch(path));
        }
        let touch = if call.parsed.has("--directory") { Touch::MakeFolder } else { Touch::Write };
        self.touch(&Argument::known(&*text), touch, None, &call.world);
        let only_explains = call.parsed.has("--help --version");
        if path.is_none() || only_explains || text.contains('\n') {
            return Stream::Unknown;
        }
        self.history.has_stand_ins = true;
        Stream::Temporary(text.into())
    }

    fn template(&mut self, call: &Call) -> Option<String> {
        let parsed = &call.parsed;
        let default = Argument::known("tmp.XXXXXXXXXX");
        let template = parsed.operands.first().unwrap_or(&default);
        let temporary = match call.world.get("TMPDIR") {
            None => Argument::known(SHARED),
            Some(Value::Text(folder)) if !folder.is_empty() => Argument::known(&**folder),
            Some(_) => Argument::unknown("the value of `$TMPDIR`", false),
        };
        let chosen = parsed.values("-p --tmpdir").last().filter(|word| word.value() != Some(""));
        if chosen.is_some() && parsed.has("-t") {
            self.undetermined("`mktemp -t` may ignore the folder that it is given; drop `-t`");
        }
        let in_temporary = parsed.operands.is_empty() || parsed.has("-t -p --tmpdir");
        let folder = chosen.or(in_temporary.then_some(&temporary));
        let suffix = parsed.values("--suffix").last();
        let pieces = [(folder, "/"), (Some(template), ""), (suffix, "")].into_iter();
        let pieces = pieces.filter_map(|(word, end)| Some((word?, end)));
        pieces
            .map(|(word, end)| Some(format!("{}{end}", self.require(word, "any path")?)))
            .collect()
    }
}
