//! Quoting a rule from the policy that a decision was made under.

use regex::Regex;

use super::Gate;
use crate::audit::kept_policy;

impl Gate {
    /// The one line that `rule` (`file:line`) names in the kept policy `hash`, with credentials
    /// masked. `None` if the rule stands elsewhere, as in a pack.
    #[doc(hidden)]
    pub fn rule_line(&self, hash: &str, rule: &str) -> Option<String> {
        let (file, number) = rule.rsplit_once(':')?;
        // Gates with differently named policies may share a log.
        let is_a_policy = file.ends_with(".toml") && !file.starts_with("project ");
        let is_own = is_a_policy || self.places.policy.file_name().is_some_and(|own| own == file);
        if !is_own {
            return None;
        }
        let text = kept_policy(self.state_dir(), hash)?;
        let line = text.lines().nth(number.parse::<usize>().ok()?.checked_sub(1)?)?;
        self.policy_unrecorded();
        Some(self.mask().text(&without_settings(line.trim_start_matches('\u{feff}').trim())).into())
    }
}

/// A whole server can stand on one line, with its address, command and literal credentials.
fn without_settings(line: &str) -> String {
    let settings = Regex::new(r#"[{,]\s*["']?(url|api|command|headers|env)["']?\s*[=.]"#);
    let has_rules = ["tools", "allow", "ask", "deny"];
    match line.split_once('{') {
        Some((key, table))
            if has_rules.iter().any(|word| table.contains(word))
                && settings.ok().is_none_or(|settings| settings.is_match(line)) =>
        {
            format!("{key}{{ … }}")
        }
        _ => line.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_on_one_line_is_not_quoted() {
        let server = "servers.a = { url = 'https://a.example/k3y', tools.x.confirm = true }";
        assert_eq!(without_settings(server), "servers.a = { … }");
        let tool = "tools.x = { confirm = true, args = { to = 'email' } }";
        assert_eq!(without_settings(tool), tool);
    }
}
