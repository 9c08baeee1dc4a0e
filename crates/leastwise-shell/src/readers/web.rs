//! `curl` and `wget`: what they fetch, the files they send, and the files they save.

use crate::Action;
use crate::argument::Argument;
use crate::eval::{Call, Evaluator, Touch, World};
use crate::programs::Role;

/// The last name in a URL's path, with its query.
fn remote_name(url: &str) -> &str {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let rest = rest.split('#').next().unwrap_or_default();
    let path_end = rest.find('?').unwrap_or(rest.len());
    let start = rest.get(..path_end).and_then(|path| path.rfind('/'));
    start.and_then(|slash| rest.get(slash + 1..)).unwrap_or_default()
}

impl Evaluator<'_> {
    pub(super) fn fetch(&mut self, word: &Argument, world: &World) {
        let Some(url) = self.require(word, "any address") else { return };
        let is_scheme = |text: &str| {
            !text.is_empty()
                && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"+-.".contains(&b))
        };
        match url.split_once(":/").filter(|(scheme, _)| is_scheme(scheme)) {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("file") => {
                let path = rest.strip_prefix("/localhost").unwrap_or(rest).trim_start_matches('/');
                if path.contains(['%', '?', '#']) || !rest.starts_with("//") {
                    self.undetermined("this `file:` address could name several paths; use `cat`");
                }
                self.touch(&Argument::known(format!("/{path}")), Touch::Read, None, world);
            }
            Some(_) => self.emit(Action::Fetch(url.to_owned())),
            None => self.emit(Action::Fetch(format!("http://{url}"))),
        }
    }

    fn save(&mut self, file: &Argument, folder: Option<&Argument>, world: &World) {
        let file = match folder {
            _ if file.value() == Some("-") => return,
            Some(folder) => match self.require(folder, "any path") {
                Some(folder) => file.with_text(format!("{folder}/{}", file.text)),
                None => return,
            },
            None => file.clone(),
        };
        self.touch(&file, Touch::Write, None, world);
    }

    pub(super) fn curl(&mut self, call: &Call) {
        let (parsed, world) = (&call.parsed, &call.world);
        let folder = parsed.values("--output-dir").last();
        let expands = |text: &str| !parsed.has("--globoff") && text.contains(['{', '[']);
        for url in parsed.operands.iter().chain(parsed.values("--url")) {
            self.fetch(url, world);
            let (address, query) = url.text.split_once('?').unwrap_or((&url.text, ""));
            let is_numeric_host =
                address.contains("//[") && address.matches(['[', '{']).count() == 1;
            let names_file = parsed.values("--output").any(|file| file.text.contains('#'));
            if (expands(address) && !is_numeric_host) || (expands(query) && names_file) {
                self.undetermined(
                    "`curl` expands `{}` and `[]` in an address; write each one out, or add `-g`",
                );
            }
            if parsed.has("--upload-file") && url.text.to_ascii_lowercase().starts_with("file:") {
                self.undetermined("`curl` would write to a `file:` address; use `cp`");
            }
            if parsed.has("--remote-name --remote-name-all") {
                let name = remote_name(&url.text).split('?').next().unwrap_or_default();
                // A backslash ends a folder's name here too.
                self.save(&url.with_text(name.rsplit('\\').next().unwrap_or(name)), folder, world);
            }
        }
        parsed.values("--output").for_each(|file| self.save(file, folder, world));
        for file in parsed.values("--dump-header --cookie-jar --trace --trace-ascii --stderr") {
            self.save(file, None, world);
        }
        for file in parsed.values("--upload-file") {
            if expands(&file.text) {
                self.undetermined(
                    "`curl` expands `{}` and `[]` in the name of an upload; add `-g`",
                );
            }
            self.apply(Role::Read, file, false, call);
        }
        self.curl_attachments(call);
    }

    fn curl_attachments(&mut self, call: &Call) {
        let parsed = &call.parsed;
        for cookies in parsed.values("--cookie").filter(|cookies| !cookies.text.contains('=')) {
            self.apply(Role::Read, cookies, false, call);
        }
        for field in
            parsed.values("--data-urlencode --url-query").filter(|field| !field.text.contains('='))
        {
            match field.text.split_once('@') {
                Some((_, file)) => self.apply(Role::Read, &field.with_text(file), false, call),
                None => drop(self.require(field, "`@` and a path")),
            }
        }
        for field in parsed.values("--form") {
            let Some((_, content)) =
                self.require(field, "`@` and a path").and_then(|text| text.split_once('='))
            else {
                continue;
            };
            let file = content.trim_start().strip_prefix(['@', '<']);
            if file.is_some_and(|file| file.contains([',', '"']))
                || content.to_ascii_lowercase().contains("headers=")
            {
                self.undetermined("this `curl -F` field could name several files; give one plain `name=@file` each");
            }
            if let Some(file) = file.and_then(|file| file.split(';').next()) {
                self.apply(Role::Read, &Argument::known(file.trim()), false, call);
            }
        }
        for format in parsed.values("--write-out") {
            if self
                .require(format, "a file to write")
                .is_some_and(|text| text.contains("%output") || text.starts_with('@'))
            {
                self.undetermined(
                    "this `curl -w` format could write a file; give it as plain text",
                );
            }
        }
    }

    pub(super) fn wget(&mut self, call: &Call) {
        let (parsed, world) = (&call.parsed, &call.world);
        let folder = parsed.values("--directory-prefix").last();
        parsed
            .values("--output-document --output-file --append-output")
            .for_each(|file| self.save(file, None, world));
        for url in &parsed.operands {
            self.fetch(url, world);
            let name = remote_name(&url.text);
            if parsed.has("--output-document --spider") {
                continue;
            }
            if name.contains('%') {
                self.undetermined(
                    "`wget` would decode the name of the file it saves; name it with `-O`",
                );
            }
            let name = if name.is_empty() || name.starts_with('?') { "index.html" } else { name };
            self.save(&url.with_text(format!("./{name}")), folder, world);
        }
    }
}
