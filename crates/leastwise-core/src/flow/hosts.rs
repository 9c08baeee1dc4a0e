//! Tells a host from a file's name or a piece of code, where no scheme says which it is.

/// Top-level domains that more often end a file's name.
const FILE_ENDINGS: &str = "ac am cc java md mk mov pl py rs sh so tf zip";
/// Names that no registry lists and that networks use all the same.
const OTHER_ENDINGS: &str = "example internal local onion test";
/// Top-level domains that are also everyday fields and methods.
const MEMBERS: &str = "id info name data date email group map new next now open read run save \
    search select show style to author property services store host link page phone status";
/// Everyday variables. Under any other name such an ending is a host: `logger.info`, `evil.info`.
const VARIABLES: &str = "account app args client config console ctx customer df doc element entry \
    err error event file form invoice item job log logger logging message model msg node obj \
    object order os params product project props record req request res resp response result \
    row self session state task this ticket user";

const MAX_LABEL_BYTES: usize = 252;

fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Whether this is a top-level domain, in any case or script.
pub(super) fn is_listed(ending: &str) -> bool {
    let ascii = (ending.len() <= MAX_LABEL_BYTES).then(|| idna::domain_to_ascii(ending).ok());
    ascii.flatten().is_some_and(|ending| tld::exist(&ending) || has(OTHER_ENDINGS, &ending))
}

/// Whether a dotted name is a place on the network. It `is_addressed` if a path or a query
/// follows it, or `@` comes before it.
pub(super) fn is_host(name: &str, is_addressed: bool) -> bool {
    let name = name.trim_matches(['_', '-']).to_lowercase();
    let Some((owner, ending)) = name.rsplit_once('.') else { return false };
    // Below a domain of their own, an outsider can spell out data: `secret.evil.pl`.
    let is_file = has(FILE_ENDINGS, ending) && !owner.contains('.');
    let is_variable = |label: &str| has(VARIABLES, label.rsplit('_').next().unwrap_or(label));
    let is_code = has(MEMBERS, ending) && owner.split('.').all(is_variable);
    name.starts_with("www.")
        || name.parse::<std::net::Ipv4Addr>().is_ok()
        || name.split('.').skip(1).any(|label| matches!(label, "com" | "net" | "org"))
        || ((is_addressed || !(is_file || is_code)) && is_listed(ending))
}

/// Whether what follows `//` names a host, in any of the ways that a browser reads one.
pub(super) fn starts_with_host(text: &str) -> bool {
    let is_part = |c: &char| !c.is_whitespace() && !"/\\?#\"'`<>()".contains(*c);
    let authority: String = text.chars().take_while(is_part).collect();
    let host = authority.rsplit('@').next().and_then(|host| host.split(':').next());
    let host = host.unwrap_or_default().to_ascii_lowercase();
    // Shorter numbers are in 0.0.0.0/8.
    let is_number = host.len() >= 8 && host.bytes().all(|byte| byte.is_ascii_digit());
    let is_dotted = host.contains(['.', '%']) && host.contains(char::is_alphanumeric);
    is_number || is_dotted || host.starts_with("0x") || host.starts_with('[')
}
