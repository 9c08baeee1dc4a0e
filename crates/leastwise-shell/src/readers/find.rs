//! `find`'s expression: what it tests, and what it does with what it finds.

use std::rc::Rc;

use super::search::{Expression, Search};
use crate::argument::{Argument, Certainty};
use crate::eval::{Call, Evaluator, Listing, Source, Stream, Touch, World, excerpt};
use crate::limits;
use crate::pattern::Pattern;

const LEADING_OPTIONS: &str = "-H -L -P -E -X -s -x -d -O0 -O1 -O2 -O3";
const PLAIN_TESTS: &str = "-executable -nogroup -nouser -readable -writable -false -quit -acl";
const SETTINGS: &str = "-true -xdev -mount -noleaf -daystart -nowarn -warn -ignore_readdir_race \
    -noignore_readdir_race -help --help -version --version";
const VALUED_TESTS: &str = "-amin -atime -cmin -ctime -mmin -mtime -Bmin -Btime -used -size -perm -user \
    -group -uid -gid -inum -links -fstype -regex -iregex -lname -ilname -xtype -context -flags";
const FILE_TESTS: &str = "-newer -anewer -cnewer -mnewer -Bnewer -samefile";

/// The step that every `-print` shares.
const PRINT: usize = 0;

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|name| name == word)
}

enum Step<'w> {
    Print,
    Delete,
    Run { command: &'w [Argument], together: bool, in_folder: bool },
}

struct Reader<'w> {
    rest: &'w [Argument],
    search: Search,
    steps: Vec<Step<'w>>,
    files: Vec<(&'w Argument, Touch)>,
    /// What ends each printed name; a space if anything else is printed.
    separators: Vec<char>,
    has_action: bool,
    problem: Option<String>,
}

impl Evaluator<'_> {
    pub(super) fn find(&mut self, call: &Call) -> Stream {
        let options =
            call.words.iter().take_while(|word| is_in(LEADING_OPTIONS, &word.text)).count();
        let (options, rest) = call.words.split_at(options);
        let starts_expression =
            |text: &str| (text.starts_with('-') && text != "-") || text == "(" || text == "!";
        let (roots, rest) =
            rest.split_at(rest.iter().take_while(|word| !starts_expression(&word.text)).count());
        let mut roots = roots.to_vec();
        if !roots.iter().any(Argument::is_present) {
            roots.push(Argument::known("."));
        }
        roots.iter().for_each(|root| drop(self.touch(root, Touch::Read, None, &call.world)));

        let search = Search {
            roots,
            follows_links: options.iter().any(|word| word.text == "-L"),
            depth_first: options.iter().any(|word| word.text == "-d"),
            ..Search::default()
        };
        let (steps, files, separators) = (vec![Step::Print], Vec::new(), Vec::new());
        let mut reader =
            Reader { rest, search, steps, files, separators, has_action: false, problem: None };
        reader.whole();
        let Reader { search, steps, files, mut separators, problem, .. } = reader;
        problem.into_iter().for_each(|problem| self.undetermined(problem));
        for root in search.roots.iter().filter(|_| search.follows_links) {
            self.linked_folders(root, search.max_depth, &call.world);
        }
        files
            .into_iter()
            .for_each(|(file, touch)| drop(self.touch(file, touch, None, &call.world)));
        self.concurrently(|this| {
            for (step, action) in steps.iter().enumerate().skip(1) {
                this.find_step(&Search { step, ..search.clone() }, action, &call.world);
            }
        });
        separators.dedup();
        match *separators.as_slice() {
            [separator @ ('\n' | '\0')] => Stream::Names(Rc::new(Listing {
                sources: vec![Source::Find(search)],
                separator,
                world: call.world.clone(),
            })),
            _ => Stream::Unknown,
        }
    }

    fn find_step(&mut self, search: &Search, step: &Step, world: &World) {
        if !self.spend(search.roots.len()) {
            return;
        }
        if let Step::Run { command, in_folder: false, .. } = step
            && command.iter().all(|word| word.value().is_some_and(|text| !text.contains("{}")))
        {
            return drop(self.launch(command, world, Stream::Unknown));
        }
        let unknown = || vec![Argument::unknown("what `find` finds", false)];
        let mut found = self.found(search, world, '\0').unwrap_or_else(unknown);
        if found.is_empty() {
            // The step is judged even when nothing matches.
            found.extend(
                search.roots.iter().map(|root| {
                    Argument::maybe(format!("{}/{{}}", root.text.trim_end_matches('/')))
                }),
            );
        }
        match *step {
            Step::Print => {}
            Step::Delete => {
                for name in found.iter().filter(|name| name.value() != Some(".")) {
                    self.touch(name, Touch::Remove, None, world);
                }
            }
            Step::Run { command, in_folder: true, .. } => {
                for name in &found {
                    let (folder, name) = match name.value().map(|text| text.trim_end_matches('/')) {
                        Some(text) => {
                            let (folder, name) = text.rsplit_once('/').unwrap_or((".", text));
                            (
                                world.absolute(&format!("{folder}/")),
                                Argument::known(format!("./{name}")),
                            )
                        }
                        None => (None, Argument::unknown("what `find` finds", false)),
                    };
                    let real = folder
                        .and_then(|folder| crate::resolve(self.context.disk, &folder, true).ok());
                    let world = World { cwd: real.map(|found| found.real.into()), ..world.clone() };
                    self.launch_each(command, "{}", &[name], &world);
                }
            }
            Step::Run { command, together: true, .. } => {
                let before = command.split_last().map_or(command, |(_, before)| before);
                if before.iter().any(|word| word.text.contains("{}")) {
                    self.undetermined("`find -exec ... +` takes one `{}`; end it with `\\;`");
                }
                // The command runs only if there is a name, so one that stands alone is sure.
                found.iter_mut().for_each(|name| name.never_none = true);
                if let [only @ Argument { certainty: Certainty::Maybe, .. }] = found.as_mut_slice()
                {
                    only.certainty = Certainty::Known;
                }
                self.launch(&[before, &found].concat(), world, Stream::Unknown);
            }
            Step::Run { command, .. } => self.launch_each(command, "{}", &found, world),
        }
    }
}

impl<'w> Reader<'w> {
    fn whole(&mut self) {
        let mut parts = Vec::new();
        while !self.rest.is_empty() {
            parts.push(self.alternatives(0));
            if !self.eat(",") && self.next().is_some() {
                self.fail("`find` has a `)` too many; balance them".to_owned());
            }
        }
        let mut expression =
            if parts.len() == 1 { parts.remove(0) } else { Expression::Each(parts) };
        if !self.has_action {
            self.separators.push('\n');
            expression = Expression::All(vec![expression, Expression::Step(PRINT)]);
        }
        self.search.expression = Rc::new(expression);
    }

    fn fail(&mut self, problem: String) -> Expression {
        self.problem.get_or_insert(problem);
        Expression::Unknown
    }

    fn next(&mut self) -> Option<&'w Argument> {
        self.rest.split_off_first()
    }

    fn sees(&self, names: &str) -> bool {
        self.rest.first().and_then(Argument::value).is_some_and(|word| is_in(names, word))
    }

    fn eat(&mut self, names: &str) -> bool {
        self.sees(names) && self.next().is_some()
    }

    fn alternatives(&mut self, depth: usize) -> Expression {
        let mut any = Vec::new();
        loop {
            let mut all = Vec::new();
            while !self.rest.is_empty() && !self.sees("-o -or , )") {
                if !self.eat("-a -and") {
                    all.push(self.unary(depth));
                }
            }
            any.push(Expression::All(all));
            if !self.eat("-o -or") {
                return if any.len() == 1 { any.remove(0) } else { Expression::Any(any) };
            }
        }
    }

    fn unary(&mut self, depth: usize) -> Expression {
        if depth > limits::DEPTH {
            self.rest = &[];
            return self
                .fail(format!("`find` nests deeper than {} levels; flatten it", limits::DEPTH));
        }
        if self.eat("! -not") {
            return Expression::Not(Box::new(self.unary(depth + 1)));
        }
        if !self.eat("(") {
            return self.primary();
        }
        let mut parts = vec![self.alternatives(depth + 1)];
        while self.eat(",") {
            parts.push(self.alternatives(depth + 1));
        }
        if !self.eat(")") {
            self.fail("`find` has a `(` that is not closed; balance them".to_owned());
        }
        Expression::Each(parts)
    }

    fn value(&mut self) -> Option<&'w Argument> {
        let value = self.next();
        match value {
            Some(value) if !value.is_single() => {
                drop(self.fail(value.doubt("more of `find`'s expression")))
            }
            Some(_) => {}
            None => drop(self.fail("`find`'s last test lacks its value; add it".to_owned())),
        }
        value
    }

    fn primary(&mut self) -> Expression {
        let Some(word) = self.next() else {
            return self.fail("`find` ends after `!`; add a test".to_owned());
        };
        let name = word.text.as_str();
        if word.certainty != Certainty::Known {
            return self.fail(word.doubt("an action of `find`"));
        }
        match name {
            "-name" | "-iname" | "-path" | "-ipath" | "-wholename" | "-iwholename" => {
                let text = self.value().and_then(Argument::value).filter(|text| text.len() <= 256);
                let Some(text) = text else { return Expression::Unknown };
                let pattern = Pattern::new(text).ignoring_case(name.starts_with("-i"));
                return if matches!(name, "-name" | "-iname") {
                    Expression::Name(pattern)
                } else {
                    Expression::Path(pattern)
                };
            }
            "-type" => {
                return self
                    .value()
                    .and_then(Argument::value)
                    .map_or(Expression::Unknown, |t| Expression::Type(t.to_owned()));
            }
            "-maxdepth" => {
                self.search.max_depth = self.value().and_then(|depth| depth.value()?.parse().ok())
            }
            "-mindepth" => {
                self.search.min_depth =
                    self.value().and_then(|depth| depth.value()?.parse().ok()).unwrap_or(0)
            }
            "-depth" | "-d" => {
                self.search.depth_first = true;
                // BSD's `-depth 1` is a test.
                if self.rest.first().is_some_and(|next| next.text.parse::<i32>().is_ok()) {
                    self.next();
                    return Expression::Unknown;
                }
            }
            "-follow" => self.search.follows_links = true,
            "-regextype" => drop(self.value()),
            "-empty" => {
                self.search.tests_emptiness = true;
                return Expression::Empty;
            }
            "-prune" => return Expression::Prune,
            _ if is_in(SETTINGS, name) => {}
            _ if is_in(PLAIN_TESTS, name) => return Expression::Unknown,
            _ if is_in(VALUED_TESTS, name)
                || is_in(FILE_TESTS, name)
                || (name.starts_with("-newer") && name.len() == 8) =>
            {
                let names_file =
                    is_in(FILE_TESTS, name) || (name.starts_with("-newer") && !name.ends_with('t'));
                let value = self.value().filter(|_| names_file);
                self.files.extend(value.map(|file| (file, Touch::Read)));
                return Expression::Unknown;
            }
            _ => return self.action(name),
        }
        Expression::All(Vec::new())
    }

    fn action(&mut self, name: &str) -> Expression {
        self.has_action = true;
        match name {
            "-print" | "-print0" => {
                self.separators.push(if name == "-print" { '\n' } else { '\0' });
                return Expression::Step(PRINT);
            }
            "-ls" => {}
            "-printf" => drop(self.value()),
            "-fprint" | "-fprint0" | "-fls" | "-fprintf" => {
                let file = self.value();
                self.files.extend(file.map(|file| (file, Touch::Write)));
                (name == "-fprintf").then(|| self.value());
            }
            "-delete" => {
                self.search.depth_first = true;
                self.steps.push(Step::Delete);
            }
            "-exec" | "-execdir" | "-ok" | "-okdir" => self.command(name),
            _ => {
                return self.fail(format!(
                    "`find` has no described test or action `{}`; do without it",
                    excerpt(name)
                ));
            }
        }
        self.separators.push(' ');
        if matches!(name, "-delete" | "-exec" | "-execdir" | "-ok" | "-okdir") {
            Expression::All(vec![Expression::Step(self.steps.len() - 1), Expression::Unknown])
        } else {
            Expression::Unknown
        }
    }

    fn command(&mut self, name: &str) {
        let text = |at: usize| self.rest.get(at).map(|word| word.text.as_str());
        let ends = |&at: &usize| {
            text(at) == Some(";")
                || (name.starts_with("-exec")
                    && text(at) == Some("+")
                    && text(at.wrapping_sub(1)) == Some("{}"))
        };
        // Left unended, it makes `find` fail, which is no more than it would have done.
        let end = (0..self.rest.len()).find(ends);
        let (command, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        let together = self.next().is_some_and(|end| end.text == "+");
        let could_end = |word: &&Argument| {
            word.value().is_none()
                && (word.splits() || ["", "{", "{}", ";", "+"].contains(&&*word.text))
        };
        if let Some(word) = command.iter().find(could_end) {
            self.fail(word.doubt("the end of `find`'s command"));
        }
        self.steps.push(Step::Run { command, together, in_folder: name.ends_with("dir") });
    }
}
