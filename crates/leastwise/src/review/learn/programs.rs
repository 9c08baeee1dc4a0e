//! The `run` patterns that could be granted for one start of a program.

use leastwise_core::Policy;
use leastwise_shell::{Breadth, Invocation, RunPattern};

use super::need::{Rung, is_legible, is_literal};
use crate::places;

const MAX_PATTERN_CHARS: usize = 120;

/// Their first operand is the program that really runs.
const INTERPRETERS: [&str; 26] = [
    "bash",
    "bunx",
    "dash",
    "eval",
    "fish",
    "ipython",
    "java",
    "ksh",
    "lua",
    "node",
    "npx",
    "osascript",
    "perl",
    "php",
    "pnpx",
    "powershell",
    "pwsh",
    "python",
    "rscript",
    "ruby",
    "sh",
    "source",
    "ts-node",
    "tsx",
    "uvx",
    "zsh",
];
/// Whatever their operands, they act as another user or on another machine.
const UNBOUNDED: [&str; 9] = ["doas", "nc", "ncat", "pkexec", "scp", "socat", "ssh", "su", "sudo"];
/// With no subcommand named, a rule for one of these covers publishing and deleting too.
const SUITES: [&str; 28] = [
    "apt",
    "apt-get",
    "aws",
    "az",
    "brew",
    "bun",
    "bundle",
    "cargo",
    "deno",
    "docker",
    "gcloud",
    "gh",
    "git",
    "go",
    "helm",
    "kubectl",
    "mysql",
    "npm",
    "pip",
    "pnpm",
    "podman",
    "poetry",
    "psql",
    "sqlite3",
    "systemctl",
    "terraform",
    "uv",
    "yarn",
];
/// Their operands only pick what to check.
const CHECKERS: [&str; 12] = [
    "black", "eslint", "flake8", "jest", "mocha", "mypy", "prettier", "pylint", "pyright",
    "pytest", "tsc", "vitest",
];
/// Subcommands whose next operand says what is really done.
const STARTERS: [&str; 6] = ["-m", "api", "dlx", "exec", "run", "x"];

/// A further argument is another statement, or turns a read into a change.
const CLIENTS: [&str; 9] = [
    "az rest",
    "gh api",
    "glab api",
    "mariadb",
    "mongosh",
    "mysql",
    "psql",
    "redis-cli",
    "sqlite3",
];

/// Harmful forms that `@discarding` leaves to rules about their files and branches, or lacks.
const HAZARDS: [&str; 13] = [
    "chmod -R",
    "dd",
    "find -delete",
    "gh auth status --show-token",
    "gh auth status -t",
    "git branch --delete",
    "git checkout .",
    "git clean",
    "git push --delete",
    "git push --force",
    "git restore .",
    "kill",
    "rm -r",
];

const ANYTHING: &str = "it lets the agent run anything";
const DESTROYS: &str = "it can do lasting harm, also with further operands";
const ANY_REQUEST: &str = "with further arguments, it can do all that its account can";
const ANY_ARGUMENTS: &str = "the gate cannot see what this program does, with any arguments";

pub(super) fn ladder(run: &Invocation, policy: &Policy) -> Vec<Rung> {
    let home = places::home();
    let matches = |text: &str, breadth| {
        let patterns = RunPattern::parse(text, policy.programs()).unwrap_or_default();
        let mut anchored = patterns.into_iter().map(|p| p.anchored(policy.root(), home.as_deref()));
        anchored.any(|pattern| pattern.matches(run, breadth))
    };
    let Some(command) = Command::new(run, policy) else { return Vec::new() };
    let members = |group| policy.programs().members(group, run.program());
    let destructive = [&HAZARDS[..], &members("discarding")].concat();
    let hazards = [destructive.clone(), members("system"), members("publishing")].concat();
    let usual = command.ladder();
    // A hazard that the usual grant would leave out is granted only as it was written.
    let is_left_out = |hazard: &&&str| {
        destructive.contains(*hazard)
            || usual.first().is_some_and(|rung| extends(hazard, &rung.pattern, run))
    };
    let hazard = hazards.iter().filter(is_left_out).find(|hazard| matches(hazard, Breadth::Broad));
    let mut ladder = match hazard {
        Some(hazard) => {
            let whole = command.whole().filter(|_| !run.arguments().is_empty());
            let whole = whole.map(|whole| Rung::exact(whole).warning(DESTROYS));
            whole.into_iter().chain([Rung::exact(*hazard).broad(DESTROYS)]).collect()
        }
        None => usual,
    };
    ladder.retain(|rung| matches(&rung.pattern, Breadth::Narrow));
    ladder.dedup_by(|a, b| a.pattern == b.pattern);
    for rung in ladder.iter_mut().filter(|rung| rung.warning != Some(DESTROYS)) {
        let left_out = hazards.iter().filter(|hazard| extends(hazard, &rung.pattern, run));
        rung.except = left_out.map(|hazard| (*hazard).into()).collect();
        if rung.warning.is_none() && CLIENTS.iter().any(|client| matches(client, Breadth::Broad)) {
            rung.warning = Some(ANY_REQUEST);
        }
    }
    ladder
}

/// Whether `hazard` is `pattern` with further words, under any name of the program.
fn extends(hazard: &str, pattern: &str, run: &Invocation) -> bool {
    let (mut longer, mut words) = (hazard.split(' '), pattern.split(' '));
    let (name, own) = (longer.next(), words.next());
    (name == own || name == Some(run.program()))
        && words.all(|word| longer.next().is_some_and(|other| other == word || other == "*"))
        && longer.next().is_some()
}

struct Command<'a> {
    run: &'a Invocation,
    name: String,
    subcommands: usize,
    /// Its leading operands, as far as they are known and cannot be an option's value.
    operands: Vec<&'a str>,
}

impl<'a> Command<'a> {
    fn new(run: &'a Invocation, policy: &Policy) -> Option<Self> {
        let shown = run.to_string();
        let mut words = shown.split(' ');
        let written = words.next()?;
        let name = match run.file().filter(|_| written.contains('/')) {
            None => written.to_owned(),
            Some(file) => match file.strip_prefix(policy.root()) {
                Ok(own) => format!("./{}", own.to_str()?),
                Err(_) => file.to_str()?.into(),
            },
        };
        let operands = run.operands().map_while(|operand| operand).collect();
        (is_literal(&name) && is_bare(&name) && !name.starts_with('@')).then(|| Self {
            run,
            name,
            subcommands: words.count(),
            operands,
        })
    }

    fn ladder(&self) -> Vec<Rung> {
        let (program, arguments) = (self.run.program(), self.run.arguments());
        let whole = self.whole().map(Rung::exact);
        let only_asks = |option: &str| match option {
            "-v" => matches!(program, "node" | "npm" | "pnpm" | "yarn"),
            "-V" => matches!(program, "cargo" | "pip" | "python"),
            _ => matches!(option, "--help" | "--version") && !UNBOUNDED.contains(&program),
        };
        if matches!(arguments, [Some(only)] if only_asks(only)) {
            return Vec::from_iter(whole);
        }
        let (count, is_bounded) = self.telling_operands();
        let stem = if is_bounded { self.leading(count) } else { Vec::new() };
        if stem.is_empty() {
            // Options alone bound nothing, since any operands may follow them.
            let has_operand = count == 0 && self.run.operands().next().is_some();
            let whole = whole.filter(|_| has_operand && !UNBOUNDED.contains(&program));
            let known = (0..=count).rev().find_map(|count| self.leading(count).into_iter().next());
            let blanket = known.map(|pattern| Rung::exact(pattern).broad(ANYTHING));
            return whole.into_iter().chain(blanket).collect();
        }
        let is_open = self.run.is_opaque() && count == 0 && !CHECKERS.contains(&program);
        let warned = |rung: Rung| if is_open { rung.warning(ANY_ARGUMENTS) } else { rung };
        let longer = (count + 1..=self.operands.len().min(count + 2)).flat_map(|n| self.leading(n));
        let stem = stem.into_iter().map(Rung::exact).map(warned);
        stem.chain(longer.map(Rung::exact)).chain(whole).collect()
    }

    /// How many leading operands say what the command does, and whether they are enough.
    fn telling_operands(&self) -> (usize, bool) {
        let program = self.run.program();
        if UNBOUNDED.contains(&program) {
            return (self.operands.len().min(1), false);
        }
        // An option can mount any folder into a container.
        if matches!((program, self.operands.first()), ("docker" | "podman", Some(&"run"))) {
            return (1, false);
        }
        let words = self.operands.iter().take(2).take_while(|word| is_subcommand(word)).count();
        let mut count = match () {
            () if INTERPRETERS.contains(&program) => 1,
            () if self.subcommands > 0 || !self.run.is_opaque() => self.subcommands,
            () if CHECKERS.contains(&program) => 0,
            () => words,
        };
        let leads_on = |word: &&str| {
            let starts = STARTERS.contains(word) && !matches!(program, "cargo" | "go");
            let unversioned = word.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
            starts
                || word.starts_with('-')
                || [&INTERPRETERS[..], &SUITES].concat().contains(&unversioned)
        };
        while self.run.is_opaque()
            && count.checked_sub(1).and_then(|last| self.operands.get(last)).is_some_and(leads_on)
        {
            count += 1;
        }
        let reads_input =
            self.operands.iter().take(count).any(|word| matches!(*word, "-" | "/dev/stdin"));
        let is_named = count > 0 || !SUITES.contains(&program);
        (count, count <= self.operands.len() && is_named && !reads_input)
    }

    /// The patterns that end in the `count`th operand: without the options before it, and with.
    fn leading(&self, count: usize) -> Vec<String> {
        let Some(operands) = self.operands.get(..count) else { return Vec::new() };
        let arguments = self.run.arguments();
        let end = operands.iter().try_fold(0, |start, operand| {
            let found =
                arguments.iter().skip(start).position(|word| word.as_deref() == Some(operand));
            Some(start + found? + 1)
        });
        let written = end
            .filter(|end| *end > count)
            .and_then(|end| self.pattern(arguments.iter().take(end).map(Option::as_deref)));
        self.pattern(operands.iter().copied().map(Some)).into_iter().chain(written).collect()
    }

    fn whole(&self) -> Option<String> {
        self.pattern(self.run.arguments().iter().map(Option::as_deref))
    }

    fn pattern<'w>(&self, words: impl Iterator<Item = Option<&'w str>>) -> Option<String> {
        let mut pattern = self.name.clone();
        for word in words {
            let word = word.filter(|word| is_legible(word) && !word.contains('*'))?;
            match is_bare(word) {
                true => pattern += &format!(" {word}"),
                false => pattern += &format!(" '{}'", word.replace('\'', r"'\''")),
            }
        }
        (pattern.chars().count() <= MAX_PATTERN_CHARS).then_some(pattern)
    }
}

fn is_bare(word: &str) -> bool {
    word.chars().all(|c| c.is_alphanumeric() || "_-+./:@%,=".contains(c))
}

fn is_subcommand(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_lowercase())
        && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_:".contains(c))
}
