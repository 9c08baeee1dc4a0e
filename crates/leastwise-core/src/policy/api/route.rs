//! `GET /tickets/{ticket_id}`: where each argument goes in a request.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use super::ApiRequest;
use crate::json::{Json, Object};
use crate::policy::{Arg, Bound, Template};
use crate::text::quote;
use crate::web::decode_repeatedly;

/// Each with whether it has a body.
const METHODS: [(&str, bool); 6] = [
    ("GET", false),
    ("HEAD", false),
    ("DELETE", false),
    ("POST", true),
    ("PUT", true),
    ("PATCH", true),
];

/// All but RFC 3986's unreserved characters.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const MAX_URL_BYTES: usize = 32 << 10;

#[derive(Clone, PartialEq)]
pub(crate) struct Route {
    pub method: &'static str,
    has_body: bool,
    segments: Vec<Template>,
    query: Vec<(String, Template)>,
}

impl Route {
    /// `template` reads the placeholders in one segment or query value.
    pub fn parse(
        text: &str,
        template: impl Fn(&str) -> Result<Template, String>,
    ) -> Result<Self, String> {
        const EXAMPLE: &str = "write a method and a path, such as `GET /tickets/{ticket_id}`";
        let (method, target) = text.trim().split_once(' ').ok_or(EXAMPLE)?;
        let known = METHODS.into_iter().find(|(name, _)| *name == method);
        let (method, has_body) =
            known.ok_or("the methods are GET, HEAD, POST, PUT, PATCH and DELETE")?;
        let target = target.trim_start().strip_prefix('/').ok_or(EXAMPLE)?;
        if target.contains(|c: char| c.is_whitespace() || c.is_control() || "#\\".contains(c)) {
            return Err("percent-encode spaces, `#` and `\\`".into());
        }
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        if path.split('/').any(is_dots) {
            return Err("a path cannot hold `.` or `..`; change the server's `api`".into());
        }
        let parameter = |pair: &str| match pair.split_once('=') {
            Some((name, value)) if !name.contains('{') => Ok((name.into(), template(value)?)),
            _ => Err("write each parameter as `name=value` or `name={argument}`".to_owned()),
        };
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        Ok(Self {
            method,
            has_body,
            segments: path.split('/').map(&template).collect::<Result<_, _>>()?,
            query: pairs.map(parameter).collect::<Result<_, _>>()?,
        })
    }

    pub fn path_arguments(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().flat_map(names)
    }

    pub fn url_arguments(&self) -> impl Iterator<Item = &str> {
        self.path_arguments().chain(self.query.iter().flat_map(|(_, value)| names(value)))
    }

    /// Arguments that the route does not name go in the body or, without one, in the query.
    pub fn request(
        &self,
        base: &Url,
        args: &Object,
        declared: Option<&[&Arg]>,
    ) -> Result<ApiRequest, String> {
        let mut path = base.path().trim_end_matches('/').to_owned();
        for segment in &self.segments {
            path += "/";
            path += &fill_segment(segment, args, declared.unwrap_or_default())?;
        }
        let mut query: Vec<String> = base.query().into_iter().map(Into::into).collect();
        for (name, value) in &self.query {
            let values = fill_parameter(value, args)?;
            query.extend(values.into_iter().map(|value| format!("{name}={value}")));
        }
        let mut rest = args.clone();
        rest.retain(|name, _| self.url_arguments().all(|placed| placed != name));
        if let Some(declared) = declared {
            drop_unjudged(&mut rest, declared, 0);
        }
        for (name, value) in rest.iter().filter(|(_, value)| !value.is_absent()) {
            self.check_unclaimed(base, name)?;
            for item in value.items().iter().filter(|_| !self.has_body) {
                query.push(format!("{}={}", encode(name), encode(scalar(name, item)?)));
            }
        }
        let query = query.join("&");
        if path.len() + query.len() > MAX_URL_BYTES {
            return Err(format!("the arguments make a URL over {} KiB", MAX_URL_BYTES >> 10));
        }
        let mut url = base.clone();
        url.set_path(&path);
        url.set_query(Some(&*query).filter(|query| !query.is_empty()));
        Ok(ApiRequest { method: self.method, url, body: self.has_body.then_some(rest) })
    }

    /// Many servers let the last of two parameters win, or a body field win over the query.
    fn check_unclaimed(&self, base: &Url, name: &str) -> Result<(), String> {
        let in_route =
            self.query.iter().map(|(key, _)| percent_decode_str(key).decode_utf8_lossy());
        let mut fixed = base.query_pairs().map(|(key, _)| key).chain(in_route);
        let stem = name.split('[').next().unwrap_or(name);
        if fixed.any(|key| key.eq_ignore_ascii_case(name) || key.eq_ignore_ascii_case(stem)) {
            return Err(format!("the policy sets the parameter {}; leave it out", quote(name)));
        }
        Ok(())
    }
}

fn names(template: &Template) -> impl Iterator<Item = &str> {
    template.parts.iter().map(|(_, name)| name.as_str())
}

fn supplied<'a>(args: &'a Object, name: &str) -> Option<&'a Json> {
    args.get(name).filter(|value| !value.is_absent())
}

fn fill_segment(segment: &Template, args: &Object, declared: &[&Arg]) -> Result<String, String> {
    let mut filled = String::new();
    for (before, name) in &segment.parts {
        let value = supplied(args, name);
        let value = value.ok_or_else(|| format!("the call needs the argument {}", quote(name)))?;
        let value = scalar(name, value)?;
        let decoded = decode_repeatedly(value);
        if decoded.split(['/', '\\']).any(is_dots) || decoded.contains(char::is_control) {
            let name = quote(name);
            return Err(format!("{name} is part of a path, so it cannot be {}", quote(value)));
        }
        // Many servers decode `%2F` before they route, so the policy must vouch for a slash.
        let is_vouched = |arg: &&Arg| {
            let mut bounds = arg.limits.iter().map(|limit| &limit.bound);
            arg.path == [name.as_str()]
                && bounds.any(|bound| matches!(bound, Bound::Matches(..) | Bound::OneOf(_)))
        };
        if decoded.contains(['/', '\\']) && !declared.iter().any(is_vouched) {
            return Err(format!(
                "{} is one part of a path, so it cannot hold a slash",
                quote(name)
            ));
        }
        filled += before;
        filled += &encode(value);
    }
    Ok(filled + &segment.end)
}

/// No values if an argument is absent; several if the whole value is one argument with a list.
fn fill_parameter(template: &Template, args: &Object) -> Result<Vec<String>, String> {
    let mut filled = String::new();
    for (before, name) in &template.parts {
        let Some(value) = supplied(args, name) else { return Ok(Vec::new()) };
        if template.parts.len() == 1 && before.is_empty() && template.end.is_empty() {
            return value.items().iter().map(|item| scalar(name, item).map(encode)).collect();
        }
        filled += before;
        filled += &encode(scalar(name, value)?);
    }
    Ok(vec![filled + &template.end])
}

/// An absent value passes every check, yet in a body `"owner": null` would clear a field. It is
/// kept only for a declared argument that may hold anything.
fn drop_unjudged(object: &mut Object, declared: &[&Arg], depth: usize) {
    object.retain(|key, value| {
        let named =
            declared.iter().copied().filter(|arg| arg.path.get(depth).is_some_and(|n| n == key));
        let (own, inner): (Vec<&Arg>, Vec<&Arg>) =
            named.partition(|arg| arg.path.len() == depth + 1);
        let items = match value {
            Json::Array(items) => items.as_mut_slice(),
            _ => std::slice::from_mut(value),
        };
        for item in items.iter_mut().filter(|_| !inner.is_empty()) {
            if let Json::Object(object) = item {
                drop_unjudged(object, &inner, depth + 1);
            }
        }
        !value.is_absent() || own.iter().any(|arg| arg.limits.is_empty() && arg.record.is_none())
    });
}

fn scalar<'a>(name: &str, value: &'a Json) -> Result<&'a str, String> {
    match value {
        Json::Bool(value) => Ok(if *value { "true" } else { "false" }),
        _ => value.as_word().ok_or_else(|| {
            format!("{} goes in the URL, so it cannot be {}", quote(name), value.kind())
        }),
    }
}

fn encode(value: &str) -> String {
    utf8_percent_encode(value, RESERVED).to_string()
}

/// Also as read by servers that trim a segment, or cut it at `;`.
fn is_dots(segment: &str) -> bool {
    let decoded = decode_repeatedly(segment);
    let name = decoded.split([';', '?', '#']).next().unwrap_or_default().trim();
    matches!(name, "." | "..") || (name.is_empty() && !segment.is_empty())
}
