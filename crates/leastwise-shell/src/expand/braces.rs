//! Brace expansion, with bash's own way of pairing braces.

use super::Piece;
use crate::eval::Evaluator;
use crate::limits;
use crate::syntax::{Dialect, Part, is_name_byte};

const UNCLEAR: &str = "these braces could join or form other expansions; write the words out";

#[derive(Clone, Copy)]
enum Atom<'w> {
    Char(char),
    Part(&'w Part),
}

type Atoms<'w> = Vec<Atom<'w>>;

fn is(atom: Option<&Atom>, wanted: char) -> bool {
    matches!(atom, Some(Atom::Char(c)) if *c == wanted)
}

fn too_many() -> String {
    let (words, bytes) = (limits::BRACE_WORDS, limits::PATTERN_BYTES);
    format!("braces give more than {words} words, or their word is over {bytes} bytes; narrow them")
}

impl Evaluator<'_> {
    /// `None` if the word has no braces that expand.
    pub(super) fn expand_braces<'w>(
        &mut self,
        word: &[Piece<'w>],
    ) -> Result<Option<Vec<Vec<Piece<'w>>>>, String> {
        let has =
            |text: &str| word.iter().any(|p| matches!(p, Piece::Bare(bare) if bare.contains(text)));
        if !(has("{") && has("}") && (has(",") || has(".."))) {
            return Ok(None);
        }
        let mut atoms = Vec::new();
        for piece in word {
            match piece {
                Piece::Bare(text) => atoms.extend(text.chars().map(Atom::Char)),
                Piece::Other(part) => atoms.push(Atom::Part(part)),
            }
        }
        if atoms.len() > limits::PATTERN_BYTES {
            return Err(too_many());
        }
        let words = self.alternatives(&atoms, 0)?;
        if matches!(words.as_slice(), [only] if only.len() == atoms.len()) {
            return Ok(None);
        }
        if self.dialect == Dialect::Posix {
            return Err("`sh` may not expand braces; use `bash -c`".to_owned());
        }
        words.iter().map(|atoms| regroup(atoms)).collect::<Result<_, _>>().map(Some)
    }

    fn alternatives<'w>(
        &mut self,
        atoms: &[Atom<'w>],
        depth: usize,
    ) -> Result<Vec<Atoms<'w>>, String> {
        if depth > limits::DEPTH {
            return Err(too_many());
        }
        let Some((open, close)) = self.first_pair(atoms)? else { return Ok(vec![atoms.to_vec()]) };
        let slice = |from: usize, to: usize| atoms.get(from..to).unwrap_or_default();
        let inside = slice(open + 1, close);
        let mut middles = Vec::new();
        if inside.iter().any(|atom| is(Some(atom), ',')) {
            let mut level = 0_usize;
            for choice in inside.split(|atom| {
                level = (level + usize::from(is(Some(atom), '{')))
                    .saturating_sub(usize::from(is(Some(atom), '}')));
                level == 0 && is(Some(atom), ',')
            }) {
                middles.append(&mut self.alternatives(choice, depth + 1)?);
            }
        } else {
            middles = sequence(inside)?.unwrap_or_else(|| vec![slice(open, close + 1).to_vec()]);
        }
        let ends = self.alternatives(slice(close + 1, atoms.len()), depth + 1)?;
        let count = middles.len().saturating_mul(ends.len());
        if count > limits::BRACE_WORDS || !self.spend(count * (1 + atoms.len() / 8)) {
            return Err(too_many());
        }
        let join = |middle: &Atoms<'w>| {
            ends.iter().map(|end| [slice(0, open), middle, end].concat()).collect::<Vec<_>>()
        };
        Ok(middles.iter().flat_map(join).collect())
    }

    /// A `}` closes only once a `,` or `..` has been seen at its level.
    fn first_pair(&mut self, atoms: &[Atom]) -> Result<Option<(usize, usize)>, String> {
        for open in (0..atoms.len()).filter(|&at| is(atoms.get(at), '{')) {
            if is(atoms.get(open + 1), '}') {
                match open.checked_sub(1).and_then(|before| atoms.get(before)) {
                    None => continue,
                    // Bash also skips a `{}` after an escaped blank, but not after a quoted one.
                    Some(Atom::Part(Part::Quoted(text))) if text.ends_with([' ', '\t', '\n']) => {
                        return Err(UNCLEAR.to_owned());
                    }
                    Some(_) => {}
                }
            }
            if !self.spend(atoms.len() / 16) {
                return Err(too_many());
            }
            let (mut level, mut divided) = (0_usize, false);
            for (at, atom) in atoms.iter().enumerate().skip(open + 1) {
                match atom {
                    Atom::Char('}') if level == 0 && divided => return Ok(Some((open, at))),
                    Atom::Char('}') => level = level.saturating_sub(1),
                    Atom::Char('{') => level += 1,
                    Atom::Char(',') => divided |= level == 0,
                    Atom::Char('.') => {
                        divided |=
                            level == 0 && is(atoms.get(at + 1), '.') && !is(atoms.get(at + 2), '}');
                    }
                    _ => {}
                }
            }
        }
        Ok(None)
    }
}

/// `{1..5}`, `{01..10..2}` and `{a..e}`. `None` if bash leaves it as it is.
fn sequence<'w>(inside: &[Atom]) -> Result<Option<Vec<Atoms<'w>>>, String> {
    let plain = |atom: &Atom| if let Atom::Char(c) = atom { Some(*c) } else { None };
    let text: String = inside.iter().map(plain).collect::<Option<_>>().ok_or(UNCLEAR)?;
    let (from, to, step) = match *text.split("..").collect::<Vec<_>>() {
        [from, to] => (from, to, Ok(1)),
        [from, to, step] => (from, to, step.parse::<i32>()),
        _ => return Ok(None),
    };
    let is_numeric = |text: &str| text.bytes().all(|byte| b"+-0123456789".contains(&byte));
    let letter = |text: &str| match *text.as_bytes() {
        [letter] if letter.is_ascii_alphabetic() => Some(letter),
        _ => None,
    };
    let (first, last, is_letters) =
        match (from.parse::<i32>(), to.parse::<i32>(), letter(from), letter(to)) {
            (Ok(first), Ok(last), ..) if !text.contains('+') => {
                (i64::from(first), i64::from(last), false)
            }
            (_, _, Some(a), Some(b)) if a.is_ascii_lowercase() == b.is_ascii_lowercase() => {
                (a.into(), b.into(), true)
            }
            (_, _, Some(_), Some(_)) => return Err(UNCLEAR.to_owned()),
            _ if is_numeric(from) && is_numeric(to) => return Err(too_many()),
            _ => return Ok(None),
        };
    let step = i64::from(step.map_err(|_| UNCLEAR)?).abs().max(1);
    let count = (last - first).abs() / step + 1;
    if count > limits::BRACE_WORDS as i64 || from.len().max(to.len()) > 20 {
        return Err(too_many());
    }
    let is_padded = |text: &str| {
        text.trim_start_matches('-').starts_with('0') && text.trim_start_matches('-').len() > 1
    };
    let width = if is_padded(from) || is_padded(to) { from.len().max(to.len()) } else { 0 };
    let item = |index: i64| {
        let value = first + index * step * (last - first).signum();
        let text = if is_letters {
            char::from(value as u8).to_string()
        } else {
            format!("{value:0width$}")
        };
        text.chars().map(Atom::Char).collect()
    };
    Ok(Some((0..count).map(item).collect()))
}

/// Bash expands braces in the text, so `$a{b,c}` names the variables `ab` and `ac`.
fn regroup<'w>(atoms: &[Atom<'w>]) -> Result<Vec<Piece<'w>>, String> {
    let mut pieces: Vec<Piece> = Vec::new();
    for atom in atoms {
        match (*atom, pieces.last_mut()) {
            (Atom::Char('$'), _) => return Err(UNCLEAR.to_owned()),
            (Atom::Char(c), Some(Piece::Other(Part::Parameter { parameter, quoted: false })))
                if !parameter.braced && u8::try_from(c).is_ok_and(is_name_byte) =>
            {
                return Err(UNCLEAR.to_owned());
            }
            (Atom::Char(c), Some(Piece::Bare(text))) => text.to_mut().push(c),
            (Atom::Char(c), _) => pieces.push(Piece::Bare(c.to_string().into())),
            (Atom::Part(part), _) => pieces.push(Piece::Other(part)),
        }
    }
    Ok(pieces)
}
