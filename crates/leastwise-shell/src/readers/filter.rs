//! Builds the filter for a recursive program's operand from its options.

use crate::Filter;
use crate::argument::Argument;
use crate::eval::{Call, Evaluator};
use crate::pattern::{PathPattern, Pattern};
use crate::programs::{Files, Role};
use crate::walk::{Rule, Selection};

/// With more, the filter is dropped, since each is tried on every file.
const MOST_RULES: usize = 256;

/// No narrower than ripgrep's own lists.
const TYPES: [(&str, &str); 33] = [
    ("c", "*.[chH] *.[chH].in *.cats"),
    (
        "cpp",
        "*.[ChH] *.[ChH].in *.cc *.cc.in *.hh *.hh.in *.[ch]pp *.[ch]pp.in *.[ch]xx *.[ch]xx.in *.inl",
    ),
    ("config", "*.cfg *.conf *.config *.ini"),
    ("cs csharp", "*.cs"),
    ("csv", "*.csv"),
    ("dart", "*.dart"),
    ("docker", "*Dockerfile*"),
    ("elixir", "*.eex *.ex *.exs *.heex *.leex *.livemd"),
    ("kotlin", "*.kt *.kts"),
    ("lua", "*.lua"),
    ("php", "*.php *.php[3-8] *.pht *.phtml"),
    ("protobuf", "*.proto"),
    ("rst", "*.rst"),
    ("ruby", "*.gemspec *.rb *.rbw *.rake .irbrc Gemfile Rakefile config.ru"),
    ("scala", "*.sbt *.scala"),
    ("sql", "*.psql *.sql"),
    ("svelte", "*.svelte *.svelte.ts"),
    ("swift", "*.swift"),
    ("vue", "*.vue"),
    ("xml", "*.dtd *.rng *.sch *.xhtml *.xjb *.xml *.xml.dist *.xsd *.xsl *.xslt"),
    ("css", "*.css *.scss"),
    ("go", "*.go"),
    ("html", "*.htm *.html *.ejs"),
    ("java", "*.java *.jsp *.jspx *.properties"),
    ("js javascript", "*.js *.jsx *.vue *.cjs *.mjs"),
    ("json", "*.json *.sarif composer.lock"),
    ("md markdown", "*.markdown *.md *.mdown *.mdwn *.mkd *.mkdn *.mdx"),
    ("py python", "*.py *.pyi"),
    ("rust", "*.rs"),
    ("toml", "*.toml Cargo.lock"),
    ("ts typescript", "*.ts *.tsx *.cts *.mts"),
    ("txt", "*.txt"),
    ("yaml", "*.yaml *.yml"),
];

pub(super) fn selection(files: Option<Files>) -> Selection {
    match files {
        None | Some(Files::All) => Selection::All,
        Some(Files::Searched) => Selection::Searched,
        Some(Files::Tracked) => Selection::Tracked,
        Some(Files::Unignored) => Selection::Unignored,
        Some(Files::Untracked) => Selection::Untracked { with_ignored: false },
        Some(Files::UntrackedAndIgnored) => Selection::Untracked { with_ignored: true },
    }
}

/// A root beneath the working folder, as patterns see it. `None` for any other.
pub(super) fn prefix(root: &str) -> Option<String> {
    let names = root.split('/').filter(|name| !matches!(*name, "" | "."));
    let prefix: String = names.flat_map(|name| [name, "/"]).collect();
    (!root.starts_with('/') && !prefix.contains("../")).then_some(prefix)
}

impl Evaluator<'_> {
    /// `None` if the call does not go into folders.
    pub(super) fn filter(&mut self, root: &Argument, call: &Call) -> Option<Filter> {
        let mode = &call.mode;
        mode.recursive.filter(|&recursive| recursive)?;
        let mut filter = Filter {
            follows_links: mode.follows_links == Some(true),
            // ripgrep's second `-u` means `--hidden`.
            skips_hidden: mode.skips_hidden == Some(true)
                && call.parsed.all("--unrestricted").count() < 2,
            selection: selection(mode.files),
            ..Filter::default()
        };
        let prefix = prefix(&root.text).filter(|_| !filter.follows_links);
        let mut values = call.parsed.options.iter().flat_map(|given| given.roles());
        let understood = self.spend(call.parsed.options.len())
            && values
                .all(|(role, value)| narrow(&mut filter, role, value, prefix.is_some()).is_some());
        if !understood {
            // What was not understood may admit hidden and ignored files too.
            return Some(Filter { follows_links: filter.follows_links, ..Filter::default() });
        }
        filter.prefix = prefix.unwrap_or_default();
        Some(filter)
    }
}

fn narrow(filter: &mut Filter, role: Role, value: &Argument, knows_paths: bool) -> Option<()> {
    use Role::{Depth, Exclude, ExcludeFolder, Glob, Iglob, Include, Skip, Type};
    if !matches!(role, Depth | Exclude | ExcludeFolder | Glob | Iglob | Include | Skip | Type) {
        return Some(());
    }
    let text = value.value().filter(|text| text.len() <= 256 && filter.rules.len() < MOST_RULES)?;
    let rules = &mut filter.rules;
    match role {
        Depth => filter.max_depth = Some(text.parse().ok()?),
        // BSD's grep tries these on the whole path too.
        Include if text.contains('/') => return None,
        Include | Exclude => {
            rules.push(Rule::File { pattern: Pattern::new(text), admits: role == Include })
        }
        ExcludeFolder => rules.push(Rule::SkipFolder(Pattern::new(text.trim_end_matches('/')))),
        Skip => rules.push(Rule::Skip(Pattern::new(text))),
        Type => {
            let known = TYPES.iter().find(|(names, _)| names.split(' ').any(|name| name == text));
            rules.extend(
                known
                    .map_or("*", |(_, globs)| globs)
                    .split(' ')
                    .map(|g| Rule::Type(Pattern::new(g))),
            );
        }
        _ => {
            let (admits, text) = text.strip_prefix('!').map_or((true, text), |rest| (false, rest));
            let (folders_only, text) =
                text.strip_suffix('/').map_or((false, text), |rest| (true, rest));
            for text in alternatives(text)? {
                let by_path = text.strip_prefix("**/").unwrap_or(&text).contains('/');
                if text.is_empty()
                    || text.starts_with('#')
                    || text.ends_with(' ')
                    || (by_path && !knows_paths && admits)
                {
                    return None;
                }
                if knows_paths || !by_path {
                    rules.push(Rule::Glob {
                        pattern: PathPattern::new(&text, role == Iglob),
                        admits,
                        folders_only,
                    });
                }
            }
        }
    }
    Some(())
}

/// Spells out one plain `{a,b}`. `None` for anything more.
fn alternatives(text: &str) -> Option<Vec<String>> {
    let Some((before, rest)) = text.split_once('{') else { return Some(vec![text.to_owned()]) };
    let (choices, after) = rest.split_once('}')?;
    let is_plain = !rest.contains('{') && !choices.contains('/') && !text.contains(['\\', '[']);
    is_plain.then(|| choices.split(',').map(|choice| format!("{before}{choice}{after}")).collect())
}
