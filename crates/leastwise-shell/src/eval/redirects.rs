//! What redirections open, and where they leave a command's input and output.

use super::{Evaluator, Stream, Touch, World};
use crate::Kind;
use crate::argument::Argument;
use crate::syntax::{Redirect, Target, Word};

pub(super) struct Streams {
    pub input: Stream,
    /// What the command prints may not be what the next one gets.
    pub output_diverted: bool,
    /// The entry in the history of a file that gets the command's output and nothing else.
    pub sole_write: Option<usize>,
}

impl Evaluator<'_> {
    pub(super) fn redirects(
        &mut self,
        redirects: &[Redirect],
        world: &mut World,
        input: Stream,
    ) -> Streams {
        let mut streams = Streams { input, output_diverted: false, sole_write: None };
        let (span, mut outputs) = (self.span.clone(), 0);
        for redirect in redirects {
            self.span = redirect.span.clone();
            self.history.step();
            let reads = !matches!(redirect.target, Target::Write { .. } | Target::CopyOutput(_));
            let descriptor = redirect.descriptor.unwrap_or(u32::from(!reads));
            let written = self.history.write_count();
            let (stream, is_harmless) = self.redirect(&redirect.target, descriptor, world);
            if descriptor == 0 {
                streams.input = stream;
            }
            if reads != (descriptor == 0) {
                self.history.has_odd_descriptors = true;
            }
            streams.output_diverted |= !is_harmless;
            outputs += usize::from(!is_harmless && descriptor != 0);
            let is_sole =
                outputs == 1 && descriptor == 1 && self.history.write_count() == written + 1;
            if descriptor != 0 {
                streams.sole_write = is_sole.then_some(written);
            }
        }
        self.span = span;
        streams
    }

    /// What can be read from it, and whether it is sure to succeed and leave the output alone.
    fn redirect(&mut self, target: &Target, descriptor: u32, world: &mut World) -> (Stream, bool) {
        let text = |value: Argument, end: &str| match value.value() {
            Some(text) => (Stream::Text(format!("{text}{end}").into()), descriptor == 0),
            None => (Stream::Unknown, false),
        };
        let mut stream = Stream::Unknown;
        match target {
            Target::Heredoc(body) => {
                let body = body.get().map_or(&[][..], Vec::as_slice);
                return text(self.expand_single(body, world), "");
            }
            Target::HereString(word) => return text(self.expand_single(word, world), "\n"),
            Target::Read(word) => {
                if let [crate::syntax::Part::Process(list)] = word.as_slice() {
                    return (
                        self.in_background(|this| this.substitution(list, world)),
                        descriptor == 0,
                    );
                }
                let files = self.targets(word, world);
                let paths: Vec<_> =
                    files.iter().map(|f| self.touch(f, Touch::Read, None, world)).collect();
                if paths.iter().flatten().any(|path| self.kind(path, true) == Some(Kind::Folder)) {
                    self.undetermined("a folder is given as input, which `/dev/stdin` could search; name it instead");
                }
                if let [Some(path)] = paths.as_slice() {
                    stream = Stream::File(path.as_path().into());
                }
            }
            Target::Write { file, appends } => {
                let files = self.targets(file, world);
                if files.iter().any(|file| file.text.starts_with('!')) {
                    self.undetermined(
                        "zsh reads `>!` as an operator; write `>|`, or `./` before the name",
                    );
                }
                let touch = if *appends { Touch::Append } else { Touch::Write };
                files.iter().for_each(|file| drop(self.touch(file, touch, None, world)));
                return (stream, descriptor == 2 && files == [Argument::known("/dev/null")]);
            }
            Target::ReadWrite(word) => {
                self.history.has_odd_descriptors = true;
                for file in self.targets(word, world) {
                    self.touch(&file, Touch::Read, None, world);
                    self.touch(&file, Touch::Append, None, world);
                }
            }
            Target::CopyInput(word) | Target::CopyOutput(word) => {
                self.loop_input_taken |= matches!(target, Target::CopyInput(_));
                for file in self.targets(word, world) {
                    let number = file.text.strip_suffix('-').unwrap_or(&file.text);
                    if file.value().is_some() && number.bytes().all(|byte| byte.is_ascii_digit()) {
                        let is_output = matches!(number, "" | "1" | "2") && descriptor != 0;
                        self.history.has_odd_descriptors |= !is_output;
                        self.loop_input_taken |= !is_output;
                    } else {
                        // Bash expands this word a second time.
                        if file.text.contains(|c| "$`*?[{~\\'\"<>(".contains(c)) {
                            self.undetermined("`>&` expands its file's name twice; use `&>`");
                        }
                        self.touch(&file, Touch::Write, None, world);
                    }
                }
            }
        }
        (stream, false)
    }

    /// Bash wants one word here, and `sh` neither splits it nor matches it against files.
    fn targets(&mut self, word: &Word, world: &mut World) -> Vec<Argument> {
        let mut files = self.expand_words(std::slice::from_ref(word), world);
        if self.dialect == crate::syntax::Dialect::Posix {
            files.push(self.expand_single(word, world));
            files.dedup();
        }
        files
    }
}
