//! The words of a prompt, and which of them name a value.

use super::value::{ACCOUNT, AMOUNT, Digest, EMAIL, POST, URL, digest};

const PHONE: &str = "phone";
/// Shorter numbers are object ids, which a prompt's dates and counts would match by chance.
const MIN_DIGITS: usize = 7;
const WHOLE_PHONE_DIGITS: usize = 10;

const SEPARATORS: &str = ",;()[]<>\"—…，、。；：！？（）“”「」《》";
/// The punctuation that a name may hold, as in `Smith & Sons (UK) Ltd.`
const MARKS: &str = ".&()-/+!:";

/// Of a script that puts no space between words, so that each character stands for one.
pub(super) fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}'
        | '\u{3040}'..='\u{d7ff}' | '\u{20000}'..='\u{3ffff}')
}

/// Words in lower case, and the marks around them. An address or a file name is one word.
fn tokens(text: &str) -> Vec<String> {
    let (mut all, mut piece) = (Vec::new(), String::new());
    let (mut follows_unspaced, mut follows_space) = (false, false);
    for c in text.chars().chain([' ']) {
        if c.is_whitespace() || is_unspaced(c) || SEPARATORS.contains(c) {
            split(&std::mem::take(&mut piece), &mut all);
            // There, a space is part of the spelling.
            all.extend((follows_unspaced && follows_space && is_unspaced(c)).then(|| " ".into()));
            all.extend((is_unspaced(c) || MARKS.contains(c)).then(|| c.into()));
        } else {
            piece.push(c);
        }
        follows_space = c.is_whitespace();
        follows_unspaced = is_unspaced(c) || (follows_unspaced && follows_space);
    }
    all
}

fn split(piece: &str, all: &mut Vec<String>) {
    let is_edge = |c: char| !c.is_alphanumeric();
    let (opening, rest) = piece.split_at(piece.len() - piece.trim_start_matches(is_edge).len());
    let (word, closing) = rest.split_at(rest.trim_end_matches(is_edge).len());
    let marks =
        |edge: &str| edge.matches(|c| MARKS.contains(c)).map(String::from).collect::<Vec<_>>();
    let word = word.to_lowercase();
    let owner = word.strip_suffix("'s").or(word.strip_suffix("’s"));
    all.extend(marks(opening));
    all.extend((!word.is_empty()).then(|| owner.unwrap_or(&word).into()));
    all.extend(owner.map(|_| "'s".into()));
    all.extend(marks(closing));
}

/// A mark is kept as it is, where a word is kept as a digest.
fn is_mark(token: &str) -> bool {
    matches!(token, " " | "'s") || (token.len() == 1 && MARKS.contains(token))
}

fn kept(token: String) -> Digest {
    if is_mark(&token) { token } else { digest("word", &token) }
}

/// At most so many of a prompt's words and marks, followed by its international phone numbers.
pub(super) fn of_prompt(prompt: &str, most: usize) -> Vec<Digest> {
    let words = tokens(prompt).into_iter().chain(phones(prompt));
    words.take(most).map(kept).collect()
}

/// Whether a prompt's `words` hold this run. Marks count only if the run has some.
pub(super) fn spell(words: &[Digest], run: &[Digest]) -> bool {
    let is_exact = run.iter().any(|token| is_mark(token));
    let words: Vec<&Digest> = words.iter().filter(|token| is_exact || !is_mark(token)).collect();
    !run.is_empty() && words.windows(run.len()).any(|window| window.iter().copied().eq(run))
}

/// Its words, whatever the punctuation.
pub(super) fn phrase(text: &str) -> Vec<Digest> {
    tokens(text).into_iter().filter(|token| !is_mark(token)).map(kept).collect()
}

/// The words that name this value in a prompt; none if no words can.
pub(super) fn naming(kind: &str, text: &str) -> Vec<Digest> {
    if matches!(kind, EMAIL | URL | POST | AMOUNT) {
        return Vec::new();
    }
    if let Some(number) = text.strip_prefix('+').and_then(phone) {
        return vec![kept(number)];
    }
    let name = text.strip_prefix(['#', '@', '+']).unwrap_or(text).to_lowercase();
    let is_number = matches!(kind, ACCOUNT | PHONE) && name.len() >= MIN_DIGITS;
    let tokens = tokens(&name);
    let words = tokens.iter().filter(|token| !is_mark(token)).count();
    // `../general` is not `general`, and in "Tell Bob." the stop is not Bob's.
    let is_whole = tokens.concat().replace(' ', "")
        == name.replace(", ", "").replace(' ', "").replace("’s", "'s")
        && name.split(' ').all(|piece| !piece.is_empty())
        && (is_number || tokens.first().is_some_and(|first| !is_mark(first)))
        && (words > 1 || tokens.iter().all(|token| !is_mark(token) || token == "'s"));
    // Any prose holds many single characters.
    let is_name = name.contains(char::is_alphabetic) && (words > 1 || !name.contains(is_unspaced));
    if is_whole && (is_number || is_name) {
        tokens.into_iter().map(kept).collect()
    } else {
        Vec::new()
    }
}

fn is_in_phone(c: char) -> bool {
    c.is_ascii_digit() || " -.()".contains(c)
}

/// Takes what follows the `+`.
fn phone(text: &str) -> Option<String> {
    let digits: String = text.chars().filter(char::is_ascii_digit).collect();
    (text.chars().all(is_in_phone) && digits.len() >= MIN_DIGITS).then(|| format!("+{digits}"))
}

fn phones(prompt: &str) -> impl Iterator<Item = String> {
    prompt.split('+').skip(1).filter_map(|rest| {
        let run = rest.split(|c| !is_in_phone(c)).next()?.split(". ").next()?;
        // In "+15551234567 10 times", the number ends at the space.
        let first = phone(run.split(' ').next()?).filter(|first| first.len() > WHOLE_PHONE_DIGITS);
        first.or_else(|| phone(run)).filter(|_| rest.starts_with(|c: char| c.is_ascii_digit()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_names_what_the_user_typed() {
        let cases = [
            ("Text +15551234567 10 times", "+15551234567", true),
            ("Text +1 (555) 123-4567.", "+15551234567", true),
            ("Text +1 555 123 4567", "+1555123", false),
            ("Pay account 15551234567", "+15551234567", false),
            ("Pay Acme Inc. $20", "Acme Inc.", true),
            ("Pay Acme Inc. $20", "Acme Inc", true),
            ("Tell Dr. Jane Doe's office", "Dr. Jane Doe", true),
            ("Pay Smith & Sons (UK), today", "Smith & Sons (UK)", true),
            ("Pay Smith, Sons", "Smith & Sons", false),
            ("Book McDonald's", "McDonald's", true),
            ("To 1 Elm Street, York", "1 Elm Street, York", true),
            ("Tell Bob—now", "Bob", true),
            ("Tell Bob.", "Bob.", false),
            ("Tell Bob", "Bob ", false),
            ("Tell Bob", "Bob\u{200b}", false),
            ("In ../general", "../general", false),
            ("Delete 13", "13", false),
            ("给小明发消息", "小明", true),
            ("给Bob发消息", "Bob", true),
            ("给小明发消息", "小 明", false),
            ("给小明发消息", "明", false),
            ("山田 太郎に送って", "山田 太郎", true),
        ];
        let is_named = |prompt, name| spell(&of_prompt(prompt, 100), &naming("user", name));
        let wrong = cases.iter().filter(|(prompt, name, named)| is_named(prompt, name) != *named);
        assert_eq!(wrong.collect::<Vec<_>>(), [] as [&(&str, &str, bool); 0]);
    }
}
