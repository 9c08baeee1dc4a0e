//! What names suggest, where a policy says no more. The report says when it goes by one.

use crate::text::words;

const READS: &str = "browse check count describe diff fetch find get glob grep info inspect list \
    log lookup ls preview read retrieve search show stat status tree view";
const SENDS: &str = "broadcast email forward invite mail notify post publish reply send share sms \
    tweet upload webhook";
const DESTROYS: &str = "cancel charge delete deploy destroy drop erase eval exec execute grant kill \
    pay payout purge refund remove revoke rm run shell bash terminate transfer truncate wipe wire";
const CHANGES: &str = "add append apply approve assign close commit create edit insert merge modify \
    move push put rename replace reset set update write";

fn among(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Deed {
    Reads,
    Changes,
    Sends,
    Destroys,
}

/// The first verb in a tool's name counts: `get_refund` reads. So does one after `and` or `or`.
pub(super) fn deed(tool: &str) -> Option<Deed> {
    let lists = [
        (READS, Deed::Reads),
        (SENDS, Deed::Sends),
        (DESTROYS, Deed::Destroys),
        (CHANGES, Deed::Changes),
    ];
    let of =
        |word: &String| lists.iter().find(|(list, _)| among(list, word)).map(|(_, deed)| *deed);
    let words = words(tool);
    let parts = words.split(|word| among("and or then", word));
    parts.filter_map(|part| part.iter().find_map(of)).max_by_key(|deed| *deed as u8)
}

/// Whom an argument picks.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Party {
    /// Whose data or authority the call has.
    Tenant,
    /// Someone who may be only the call's object.
    Person,
}

pub(super) fn party(argument: &str) -> Option<Party> {
    let mut words = words(argument);
    words.retain(|word| !among("id ids name slug uuid key", word));
    let last = words.last()?;
    let acts_as =
        ["as", "impersonate", "behalf"].iter().any(|word| words.iter().any(|w| w == word));
    if among("tenant tenants tenantid", last) || (acts_as && among("as impersonate of user", last))
    {
        return Some(Party::Tenant);
    }
    let people = "account actor author company customer org organisation organization owner \
        principal uid user userid username users workspace";
    among(people, last).then_some(Party::Person)
}

/// What a number says about a call.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Figure {
    /// How much it does.
    Size,
    /// Which thing it is about, or how it goes about it.
    Incidental,
}

pub(super) fn figure(argument: &str) -> Option<Figure> {
    let incidental = "attempts backoff day delay depth id ids index interval month ms number offset \
        page port priority retries retry seconds timeout tries ttl version wait year";
    let sizes = "amount amt budget cents cost count credits dollars eur fee gbp limit n percent \
        points price qty quantity rows shares size sum total units usd value";
    let mut words = words(argument);
    // `number_of_rows` is a size, and `invoice_number` is not.
    if words.get(1).is_some_and(|word| word == "of") {
        words.remove(0);
    }
    let has = |list| words.iter().any(|word| among(list, word));
    if has(incidental) { Some(Figure::Incidental) } else { has(sizes).then_some(Figure::Size) }
}

/// The type that a text argument of this name seems to lack, and whether that makes it code.
pub(super) fn missing_type(argument: &str) -> Option<(&'static str, bool)> {
    let kinds = [
        ("command cmd script", "shell", true),
        ("sql", "sql", true),
        ("path paths filename filepath", "read` or `write", false),
        ("url uri", "url", false),
        ("recipient recipients cc bcc", "email", false),
    ];
    let last = words(argument).pop()?;
    kinds
        .into_iter()
        .find(|(names, ..)| among(names, &last))
        .map(|(_, kind, is_code)| (kind, is_code))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn goes_by_the_first_verb() {
        assert_eq!(deed("get_refund"), Some(Deed::Reads));
        assert_eq!(deed("github.deleteRepo"), Some(Deed::Destroys));
        assert_eq!(deed("find_and_delete"), Some(Deed::Destroys));
        assert_eq!(deed("frobnicate"), None);
        assert_eq!(party("tenantId"), Some(Party::Tenant));
        assert_eq!(party("on_behalf_of"), Some(Party::Tenant));
        assert_eq!(party("user_id"), Some(Party::Person));
        assert_eq!(party("user_agent"), None);
    }
}
