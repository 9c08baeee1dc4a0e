//! The format of a description file.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, LazyLock};

use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer};

use super::{Descriptions, Role};

#[derive(Debug, Default)]
pub struct Description {
    /// Set when the program has several names.
    pub family: Option<String>,
    pub options: HashMap<String, Arc<OptionSpec>>,
    pub commands: Descriptions,
    /// The name under which further shipped subcommands are indexed.
    pub continued_as: Option<String>,
    pub mode: Mode,
    pub when: Vec<When>,
    pub reader: Option<Reader>,
    pub opaque: bool,
    pub wrapper: bool,
    pub inert: bool,
    pub options_first: bool,
    pub numbers: bool,
}

#[derive(Debug)]
pub struct OptionSpec {
    /// Every spelling, between bars.
    pub names: Arc<str>,
    pub roles: Vec<Role>,
    /// The value counts only when it is attached.
    pub optional: bool,
    /// What follows is operands.
    pub ends: bool,
}

/// How operands are read. An option can override each part.
#[derive(Clone, Debug, Default)]
pub struct Mode {
    pub leading: Option<Arc<[Role]>>,
    pub rest: Option<Role>,
    pub default: Option<Arc<str>>,
    pub unpacks: Option<bool>,
    pub recursive: Option<bool>,
    pub follows_links: Option<bool>,
    pub skips_hidden: Option<bool>,
    pub files: Option<Files>,
    pub prints: Option<Prints>,
}

#[derive(Debug)]
pub struct When {
    pub any: String,
    pub counts_as: Option<String>,
    pub mode: Mode,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Files {
    All,
    Searched,
    Tracked,
    Unignored,
    Untracked,
    UntrackedAndIgnored,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Prints {
    Unknown,
    /// Its input, unchanged.
    Input,
    /// Some of its input's lines, whole.
    Lines,
    /// The names of some of the files it reads, one on each line.
    Names,
    Number,
}

/// Code for a program whose operands are a language of their own.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Reader {
    Compress,
    Copy,
    Curl,
    Dd,
    Env,
    Find,
    GitClone,
    GitConfig,
    GitPush,
    Link,
    Mktemp,
    Move,
    Patch,
    Rsync,
    Shell,
    Tar,
    Wget,
    Xargs,
}

impl Description {
    pub fn undescribed() -> &'static Self {
        static OPAQUE: LazyLock<Description> =
            LazyLock::new(|| Description { opaque: true, ..Description::default() });
        &OPAQUE
    }

    /// Takes no option and no operand.
    pub fn unusable() -> &'static Self {
        static EMPTY: LazyLock<Description> = LazyLock::new(Description::default);
        &EMPTY
    }
}

impl Mode {
    pub fn overlay(&mut self, other: &Self) {
        *self = Self {
            leading: other.leading.clone().or(self.leading.take()),
            rest: other.rest.or(self.rest),
            default: other.default.clone().or(self.default.take()),
            unpacks: other.unpacks.or(self.unpacks),
            recursive: other.recursive.or(self.recursive),
            follows_links: other.follows_links.or(self.follows_links),
            skips_hidden: other.skips_hidden.or(self.skips_hidden),
            files: other.files.or(self.files),
            prints: other.prints.or(self.prints),
        };
    }
}

/// A program, a subcommand or a `when` entry, as written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    also: String,
    like: Option<String>,
    flags: String,
    takes: BTreeMap<String, String>,
    optional: BTreeMap<String, String>,
    ends: String,
    commands: BTreeMap<String, Written>,
    when: Vec<Written>,
    any: String,
    counts_as: Option<String>,
    reader: Option<Reader>,
    opaque: bool,
    wrapper: bool,
    inert: bool,
    options_first: bool,
    numbers: bool,
    leading: Option<Vec<Role>>,
    rest: Option<Role>,
    default: Option<String>,
    unpacks: Option<bool>,
    recursive: Option<bool>,
    follows_links: Option<bool>,
    skips_hidden: Option<bool>,
    files: Option<Files>,
    prints: Option<Prints>,
}

impl Written {
    fn mode(&self) -> Mode {
        let Self { rest, unpacks, recursive, follows_links, skips_hidden, files, prints, .. } =
            *self;
        let leading = self.leading.as_deref().map(Arc::from);
        let default = self.default.as_deref().map(Arc::from);
        Mode {
            leading,
            rest,
            default,
            unpacks,
            recursive,
            follows_links,
            skips_hidden,
            files,
            prints,
        }
    }

    fn options(&self) -> Result<HashMap<String, Arc<OptionSpec>>, String> {
        let takes = self.takes.iter().map(|(roles, list)| (roles.as_str(), list, false));
        let optional = self.optional.iter().map(|(roles, list)| (roles.as_str(), list, true));
        let mut options = HashMap::new();
        for (roles, list, optional) in takes.chain(optional).chain([("", &self.flags, false)]) {
            let role = |name: &str| Role::deserialize(name.into_deserializer());
            let roles = roles.split_whitespace().map(role).collect::<Result<Vec<_>, _>>();
            let roles = roles.map_err(|error: de::value::Error| error.to_string())?;
            for names in list.split_whitespace() {
                let ends =
                    self.ends.split_whitespace().any(|end| names.split('|').any(|n| n == end));
                let spec = Arc::new(OptionSpec {
                    names: names.into(),
                    roles: roles.clone(),
                    optional,
                    ends,
                });
                for name in names.split('|') {
                    if !name.starts_with('-') || name == "--" || name.contains('=') {
                        return Err(format!(
                            "`{name}` is not an option's name, such as `-o|--out`"
                        ));
                    }
                    if options.insert(name.to_owned(), spec.clone()).is_some() {
                        return Err(format!("`{name}` is listed twice"));
                    }
                }
            }
        }
        Ok(options)
    }

    fn compile(&self, key: &str, siblings: &BTreeMap<String, Self>) -> Result<Description, String> {
        let mut options = self.options()?;
        let mut model = self;
        for _ in 0..siblings.len() {
            let Some(like) = &model.like else { break };
            let found = siblings.iter().find(|(key, _)| key.split_whitespace().any(|k| k == like));
            model = found.ok_or(format!("`like` names `{like}`, which is not beside it"))?.1;
            for (name, spec) in model.options()? {
                options.entry(name).or_insert(spec);
            }
        }
        let named = self.when.iter().map(|when| &when.any).chain([&self.ends]);
        if let Some(name) =
            named.flat_map(|list| list.split_whitespace()).find(|n| !options.contains_key(*n))
        {
            return Err(format!("`{name}` is used but not listed; add it to `flags` or `takes`"));
        }
        let has_options =
            |w: &Self| !(w.flags.is_empty() && w.takes.is_empty() && w.optional.is_empty());
        if !self.any.is_empty()
            || self.when.iter().any(|when| when.any.is_empty() || has_options(when))
        {
            return Err("each `when` entry needs `any`, and lists no options itself".to_owned());
        }
        if !self.also.is_empty() && key.contains(' ') {
            return Err("`also` needs a table for one program".to_owned());
        }
        let when =
            |w: &Self| When { any: w.any.clone(), counts_as: w.counts_as.clone(), mode: w.mode() };
        let Self { reader, opaque, wrapper, inert, options_first, numbers, .. } = *self;
        Ok(Description {
            family: (!self.also.is_empty()).then(|| key.to_owned()),
            options,
            commands: compile_all(&self.commands)?,
            continued_as: None,
            mode: self.mode(),
            when: self.when.iter().map(when).collect(),
            reader,
            opaque,
            wrapper,
            inert,
            options_first,
            numbers,
        })
    }
}

fn compile_all(tables: &BTreeMap<String, Written>) -> Result<Descriptions, String> {
    let mut all = HashMap::new();
    for (key, written) in tables {
        let description =
            written.compile(key, tables).map_err(|error| format!("in `{key}`: {error}"))?;
        let description = Arc::new(description);
        for name in key.split_whitespace().chain(written.also.split_whitespace()) {
            if name.contains('/') || all.insert(name.to_owned(), description.clone()).is_some() {
                return Err(format!("`{name}` must be a name with no folder, described once"));
            }
        }
    }
    Ok(all)
}

pub struct File {
    pub programs: Descriptions,
    pub examples: BTreeMap<String, String>,
}

impl File {
    /// A piece of a shipped file, as the build script wrote it.
    pub fn shipped(json: &str) -> Result<Descriptions, String> {
        let tables: Tables = serde_json::from_str(json).map_err(|error| error.to_string())?;
        compile_all(&tables.programs)
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let tables: Tables = toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            format!("line {}: {}", before.matches('\n').count() + 1, error.message())
        })?;
        Ok(Self { programs: compile_all(&tables.programs)?, examples: tables.examples })
    }
}

/// Read by hand, since `flatten` would lose the position of an error.
#[derive(Default)]
struct Tables {
    programs: BTreeMap<String, Written>,
    examples: BTreeMap<String, String>,
}

impl<'de> Deserialize<'de> for Tables {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Tables {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a table for each program")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "examples" => self.examples = map.next_value()?,
                "version" if map.next_value::<i64>()? == 1 => {}
                "version" => return Err(de::Error::custom("only `version = 1` is known")),
                _ => drop(self.programs.insert(key, map.next_value()?)),
            }
        }
        Ok(self)
    }
}
