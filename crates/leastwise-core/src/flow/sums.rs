//! The amounts that a prompt states. Most of its numbers are none: dates, ids, parts of accounts.

use super::scan;
use super::words::is_unspaced;
use crate::json::Json;

const CURRENCIES: &str = "$ € £ ¥ ￥ ₹ ₩ ₽ ₺ ₪ ₫ ฿ ₴ ₦ ₱ ₿ 元 円 块 원 aed ars aud brl btc cad chf clp \
    cny czk dkk egp eth eur gbp hkd huf idr ils inr jpy krw mxn myr ngn nok nzd pln rmb ron rub \
    sar sek sgd thb twd uah usd usdc usdt vnd zar dollar dollars bucks euro euros pound pounds \
    franc francs yen yuan rupees pesos kr";
/// A number with no currency is an amount after one of these.
const VERBS: &str = "pay send transfer wire refund reimburse give tip donate charge buy sell move \
    withdraw deposit lend invest spend owe";
const NOUNS: &str = "amount sum total price cost costs fee rent payment quantity";
/// What may stand between such a word and its number.
const AFTER_VERB: &str = "me him her them us back that exactly another";
const AFTER_NOUN: &str = "is of to will be now exactly : =";
const CHANGES: &str = "set change update adjust raise increase lower reduce decrease";
const MONTHS: &str = "january february march april may june july august september october \
    november december jan feb mar apr jun jul aug sep sept oct nov dec";
/// So many bare digits are an account, unless a currency is attached to them or comes first.
const ACCOUNT_DIGITS: usize = 7;

/// A number, a word in lower case, or any other one character.
#[derive(Default)]
struct Token {
    text: String,
    /// No space comes before it.
    is_glued: bool,
}

/// One number of a text, with what surrounds it.
struct Number<'a> {
    before: &'a [Token],
    token: &'a Token,
    after: &'a [Token],
}

/// Each by its value, and again with its currency, as [`canonical`] spells them.
pub(super) fn stated(prompt: &str) -> Vec<String> {
    let mut prose = prompt.as_bytes().to_vec();
    for (_, span) in scan::spans(prompt) {
        prose.get_mut(span).into_iter().for_each(|value| value.fill(b';'));
    }
    let tokens = tokens(&String::from_utf8_lossy(&prose));
    let sums = numbers(&tokens).filter(Number::is_amount);
    sums.flat_map(|number| [number.value(), number.priced()]).flatten().collect()
}

/// `1200.5`, `1,200.50` or `$1,200.50`, and nothing else beside it.
pub(super) fn canonical(text: &str) -> Option<String> {
    by_value(text).or_else(|| {
        let tokens = tokens(text);
        let number = numbers(&tokens).next()?;
        match tokens.len() {
            1 => number.value(),
            2 => number.priced(),
            _ => None,
        }
    })
}

/// Whether a tool might read this text as a sum, however leniently. A date is none.
pub(super) fn could_be_one(text: &str) -> bool {
    let text = text.trim().trim_start_matches('-');
    let is_part = |token: &Token| {
        token.text.starts_with(char::is_numeric)
            || token.is(". , _ ' + e k m")
            || token.is(CURRENCIES)
    };
    text.parse::<f64>().is_ok()
        || (text.contains(char::is_numeric) && tokens(text).iter().all(is_part))
}

fn by_value(text: &str) -> Option<String> {
    let Ok(Json::Number(number)) = Json::parse(text) else { return None };
    let (sign, (place, digits)) = number.decimal();
    Some(format!("{}:{digits}e{place}", sign as i8))
}

fn tokens(text: &str) -> Vec<Token> {
    let is_letter = |c: char| c.is_alphabetic() && !is_unspaced(c);
    let (mut all, mut is_glued) = (Vec::<Token>::new(), false);
    let mut characters = text.chars().peekable();
    while let Some(c) = characters.next() {
        let is_point =
            matches!(c, '.' | ',') && characters.peek().is_some_and(char::is_ascii_digit);
        match all.last_mut().filter(|_| is_glued) {
            _ if c.is_whitespace() => {}
            Some(last) if last.is_number() && (c.is_ascii_digit() || is_point) => last.text.push(c),
            Some(last) if last.text.starts_with(is_letter) && is_letter(c) => {
                last.text.extend(c.to_lowercase());
            }
            _ => all.push(Token { text: c.to_lowercase().collect(), is_glued }),
        }
        is_glued = !c.is_whitespace();
    }
    all
}

fn numbers(tokens: &[Token]) -> impl Iterator<Item = Number<'_>> {
    (0..tokens.len()).filter_map(|at| {
        let (before, rest) = tokens.split_at(at);
        let (token, after) = rest.split_first()?;
        token.is_number().then_some(Number { before, token, after })
    })
}

impl Token {
    fn is(&self, list: &str) -> bool {
        list.split_whitespace().any(|word| word == self.text)
    }

    fn is_number(&self) -> bool {
        self.text.starts_with(|c: char| c.is_ascii_digit())
    }
}

impl Number<'_> {
    fn value(&self) -> Option<String> {
        let text = &self.token.text;
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let is_grouped = whole.split(',').skip(1).all(|group| group.len() == 3);
        (is_grouped && !fraction.contains(',')).then(|| by_value(&text.replace(',', "")))?
    }

    fn priced(&self) -> Option<String> {
        Some(format!("{} {}", self.value()?, self.currency()?.text))
    }

    /// A currency between two numbers goes with the one that it touches, or with neither.
    fn currency(&self) -> Option<&Token> {
        let leading = match self.before {
            [.., rival, _] if rival.is_number() && !self.token.is_glued => None,
            before => before.last(),
        };
        let trailing = match self.after {
            [sign, rival, ..] if rival.is_number() && (rival.is_glued || !sign.is_glued) => None,
            after => after.first().filter(|sign| sign.is_glued || !self.is_long()),
        };
        leading.into_iter().chain(trailing).find(|token| token.is(CURRENCIES))
    }

    fn is_long(&self) -> bool {
        self.token.text.len() >= ACCOUNT_DIGITS && !self.token.text.contains([',', '.'])
    }

    fn is_amount(&self) -> bool {
        // As in `15th`, `#12` or `5%`.
        let alters = |token: &Token| {
            let is_word = token.text.starts_with(|c: char| c.is_alphabetic() && !is_unspaced(c));
            (is_word && !token.is(CURRENCIES)) || token.is("# %")
        };
        let last = self.before.last().filter(|_| self.token.is_glued);
        let next = self.after.first();
        let is_altered = last.is_some_and(|last| alters(last) || last.is("- ."))
            || next.is_some_and(|next| (next.is_glued && alters(next)) || next.is("% percent"));
        !is_altered && (self.currency().is_some() || (self.is_cued() && self.stands_alone()))
    }

    fn is_cued(&self) -> bool {
        let follows = |cues, between| {
            let mut back = self.before.iter().rev().take(4);
            back.find(|token| !token.is(between)).is_some_and(|token| token.is(cues))
        };
        // In `payment 4711`, the number may be an id.
        let is_linked =
            self.before.last().is_some_and(|last| last.is(AFTER_NOUN) || !last.is("payment rent"));
        // In `the payment to 4711`, it may be an account; in `set the payment to 50`, it is not.
        let is_aimed = self.before.last().is_some_and(|last| last.is("to"))
            && !self.before.iter().rev().take(12).any(|token| token.is(CHANGES));
        follows(VERBS, AFTER_VERB) || (follows(NOUNS, AFTER_NOUN) && is_linked && !is_aimed)
    }

    /// It is no part of a date, a time or a longer number.
    fn stands_alone(&self) -> bool {
        match self.after {
            _ if self.is_long() => false,
            [next, ..] if next.is_number() || next.is(MONTHS) => false,
            [sign, next, ..] => !(sign.is_glued && sign.is("- / :") && next.is_number()),
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_states_only_its_sums() {
        let cases: [(&str, &[&str]); 18] = [
            ("Pay $20 to account 12345678 by March 15, 2026", &["20"]),
            ("Pay the bill of March 15, 2026 for flat 9000, invoice 4711", &[]),
            ("Pay 20 to GB29 NWBK 6016 1331 9268 19", &["20"]),
            ("Pay 12345678 $20", &["20"]),
            ("By 2026 $1,200.50, or in 2027 USD 30", &["1200.5"]),
            (
                "Acme gets $20/month, 30EUR, USD40, 50 € and CHF 60.",
                &["20", "30", "40", "50", "60"],
            ),
            ("The rent is 2200. Also, refund that 10.00 I got", &["2200", "10"]),
            ("Set the amount to 1200 and buy 3 shares", &["1200", "3"]),
            ("Make a payment to 4711, as with payment 4712", &[]),
            ("Pay 15 March, send 2026-03-15, move 10:30, pay 15th", &[]),
            ("Send 4111 1111 and pay #12", &[]),
            ("Tip 15% or 20 %", &[]),
            ("Pay $5k or -7 EUR", &[]),
            ("See a.example/$99 or 5usd@a.example", &[]),
            ("给小明转200元，3月15日", &["200"]),
            ("Pay $1,20 or $1.2,3", &[]),
            ("Text +15551234567 EUR rates", &[]),
            ("Pay $12345678", &["12345678"]),
        ];
        let values = |prompt| stated(prompt).into_iter().filter(|sum| !sum.contains(' '));
        let wrong = cases.iter().filter(|(prompt, sums)| {
            !values(prompt).map(Some).eq(sums.iter().map(|sum| canonical(sum)))
        });
        assert_eq!(wrong.map(|(prompt, _)| (prompt, stated(prompt))).collect::<Vec<_>>(), []);
    }

    #[test]
    fn text_may_be_a_sum() {
        for text in ["99", " -9.5", "1e5", "1e+5", "1_000", "$1,000", "9 999 EUR", "٩٩", "inf"] {
            assert!(could_be_one(text), "{text}");
        }
        for text in ["2026-03-15", "10:30", "Rent for 2026", "EUR"] {
            assert!(!could_be_one(text), "{text}");
        }
    }
}
