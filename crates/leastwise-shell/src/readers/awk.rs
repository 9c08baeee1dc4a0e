//! awk and jq programs. One that only reads its input and prints is understood.

use crate::argument::Argument;
use crate::eval::{Evaluator, Touch, World};
use crate::syntax::is_name_byte;

const UNCLEAR: &str = "a `/` that versions of awk read differently";
const BEFORE_PATTERN: [&str; 8] = ["print", "printf", "return", "else", "do", "in", "case", "exit"];

/// What a `/` would be after the latest token.
#[derive(Clone, Copy, Eq, PartialEq)]
enum Slash {
    Pattern,
    Division,
    Either,
}

struct Program<'p> {
    rest: &'p [u8],
    slash: Slash,
    /// For each open bracket, whether it holds the condition of an `if` or a loop.
    brackets: Vec<bool>,
    /// How many brackets were open at the `print` that is being read.
    printing: Option<usize>,
    after_getline: bool,
    written: Option<&'p [u8]>,
}

impl Evaluator<'_> {
    pub(super) fn awk(&mut self, text: &str, world: &World) {
        self.environment(text, "ENVIRON", world);
        let (rest, slash, brackets) = (text.as_bytes(), Slash::Pattern, Vec::new());
        let mut program =
            Program { rest, slash, brackets, printing: None, after_getline: false, written: None };
        let could_reach = text.contains(['|', '>', '@'])
            || ["system", "getline", "ARGV", "SYMTAB", "extension"]
                .iter()
                .any(|w| text.contains(w));
        if let Some(Err(construct)) = could_reach.then(|| program.scan()) {
            self.undetermined(format!(
                "the `awk` program has {construct}; let the shell run commands and open files"
            ));
        }
        if let Some(file) = program.written {
            self.touch(&Argument::known(String::from_utf8_lossy(file)), Touch::Write, None, world);
        }
    }

    /// `word` is the environment. `word.NAME` and `word["NAME"]` count as `$NAME` does.
    fn environment(&mut self, text: &str, word: &str, world: &World) {
        let is_name = |c: char| u8::try_from(c).is_ok_and(is_name_byte);
        // In jq, these make `env` a field, a variable, a string or a key.
        let joins = |c, marks: &str| is_name(c) || (word == "env" && marks.contains(c));
        for (at, _) in text.match_indices(word) {
            let (before, after) = (text.split_at(at).0, text.split_at(at + word.len()).1);
            if before.ends_with(|c| joins(c, ".$\"")) || after.starts_with(|c| joins(c, ":\"")) {
                continue;
            }
            let field = after.strip_prefix('.').and_then(|rest| rest.split(|c| !is_name(c)).next());
            let key = || Some(after.strip_prefix("[\"")?.split_once("\"]")?.0);
            match field.or_else(key).filter(|name| !name.is_empty() && name.chars().all(is_name)) {
                Some(name) if self.spend(0) => self.note_expansion(name, world),
                _ => return self.note_printenv(&[]),
            }
        }
    }

    /// Modules are named only at the start of a program.
    pub(super) fn jq(&mut self, text: &str, world: &World) {
        ["env", "$ENV"].into_iter().for_each(|word| self.environment(text, word, world));
        let may_load = ["#", "module", "import", "include"]
            .iter()
            .any(|start| text.trim_start().starts_with(start));
        let imports = may_load && (text.contains("import") || text.contains("include"));
        if imports || text.contains("modulemeta") {
            self.undetermined("the `jq` program loads other files; pass them with `--slurpfile`");
        }
    }
}

impl<'p> Program<'p> {
    fn take(&mut self, accept: impl Fn(u8) -> bool) -> &'p [u8] {
        let (taken, rest) =
            self.rest.split_at(self.rest.iter().take_while(|&&byte| accept(byte)).count());
        self.rest = rest;
        taken
    }

    fn eat(&mut self, wanted: u8) -> bool {
        self.rest.first() == Some(&wanted) && self.rest.split_off_first().is_some()
    }

    fn scan(&mut self) -> Result<(), &'static str> {
        let mut opens_condition = false;
        loop {
            let word = self.take(is_name_byte);
            if !word.is_empty() {
                opens_condition = matches!(word, b"if" | b"while" | b"for");
                self.word(str::from_utf8(word).unwrap_or_default())?;
                continue;
            }
            let Some(&byte) = self.rest.split_off_first() else { return Ok(()) };
            self.slash = match byte {
                b' ' | b'\t' | b'\r' => continue,
                b'\\' if self.eat(b'\n') => continue,
                b'#' => {
                    self.take(|byte| byte != b'\n');
                    continue;
                }
                b'(' | b'[' => {
                    self.brackets.push(opens_condition);
                    Slash::Pattern
                }
                _ => self.symbol(byte)?,
            };
            opens_condition = false;
        }
    }

    fn word(&mut self, word: &str) -> Result<(), &'static str> {
        self.slash = if BEFORE_PATTERN.contains(&word) { Slash::Pattern } else { Slash::Division };
        match word {
            "system" | "extension" => return Err("a call of `system`"),
            "ARGV" | "SYMTAB" => return Err("`ARGV`, which chooses its files"),
            "print" | "printf" => self.printing = Some(self.brackets.len()),
            "getline" => (self.after_getline, self.slash) = (true, Slash::Either),
            "length" | "case" | "next" | "nextfile" | "break" | "continue" => {
                self.slash = Slash::Either
            }
            _ if word.starts_with(|c: char| c.is_ascii_digit())
                && word.contains(|c: char| !c.is_ascii_hexdigit() && c != 'x') =>
            {
                return Err("a name joined to a number");
            }
            _ => {}
        }
        Ok(())
    }

    fn symbol(&mut self, byte: u8) -> Result<Slash, &'static str> {
        match byte {
            b'"' => return self.until(b'"').map(|_| Slash::Division),
            b'/' if self.slash == Slash::Pattern => {
                return self.until(b'/').map(|_| Slash::Division);
            }
            b'/' if self.slash == Slash::Either => return Err(UNCLEAR),
            b')' | b']' => {
                return Ok(if self.brackets.pop() == Some(true) {
                    Slash::Either
                } else {
                    Slash::Division
                });
            }
            b'+' | b'-' if self.eat(byte) => return Ok(Slash::Either),
            b'.' => return Ok(Slash::Division),
            b'$' | b'\\' | 0x80.. => return Ok(Slash::Either),
            b'|' if !self.eat(b'|') => return Err("a pipe"),
            b'@' => return Err("`@`, which loads code"),
            b'<' if self.after_getline => return Err("a `getline` from a file"),
            b'>' if self.printing.is_some_and(|depth| self.brackets.len() <= depth) => {
                self.redirection()?
            }
            // After a comma or an operator, the statement carries on over a newline.
            b'\n' if self.slash == Slash::Pattern || !self.brackets.is_empty() => {}
            b'\n' | b';' | b'{' | b'}' => (self.printing, self.after_getline) = (None, false),
            _ => {}
        }
        Ok(Slash::Pattern)
    }

    fn redirection(&mut self) -> Result<(), &'static str> {
        self.eat(b'>');
        self.take(|byte| byte == b' ');
        let name = if self.eat(b'"') { Some(self.until(b'"')?) } else { None };
        self.take(|byte| byte == b' ');
        let whole = name.filter(|_| matches!(self.rest.first(), None | Some(b';' | b'}' | b'\n')));
        if matches!(whole, Some(b"/dev/stderr" | b"/dev/stdout" | b"/dev/null")) {
            return Ok(());
        }
        self.written = whole;
        Err("a redirection")
    }

    /// The text of a string or a pattern.
    fn until(&mut self, end: u8) -> Result<&'p [u8], &'static str> {
        let start = self.rest;
        let mut open_sets = 0_usize;
        loop {
            match *self.rest.split_off_first().ok_or("a string or pattern that is not closed")? {
                b'\\' => drop(self.rest.split_off_first()),
                b'[' if end == b'/' && (open_sets == 0 || self.rest.first() == Some(&b':')) => {
                    open_sets += 1;
                    self.eat(b'^');
                    self.eat(b']');
                }
                b']' => open_sets = open_sets.saturating_sub(1),
                b'/' if open_sets > 0 => return Err(UNCLEAR),
                byte if byte == end => {
                    return Ok(start.get(..start.len() - self.rest.len() - 1).unwrap_or_default());
                }
                _ => {}
            }
        }
    }
}
