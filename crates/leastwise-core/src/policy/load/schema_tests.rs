//! Keeps the JSON Schema in step with the loader.

use std::collections::BTreeSet;

use super::*;
use crate::json::Json;

fn words(path: &str) -> BTreeSet<String> {
    let schema = Json::parse(crate::policy::SCHEMA).unwrap();
    match schema.reach(path).unwrap_or_else(|| panic!("the schema has no {path}")) {
        Json::Object(object) => object.iter().map(|(key, _)| key.to_owned()).collect(),
        list => list.items().iter().map(|word| word.as_str().unwrap().to_owned()).collect(),
    }
}

#[test]
fn the_schema_names_what_the_loader_reads() {
    let lists: &[(&str, &[&str])] = &[
        ("properties", &KEYS),
        ("properties.builtin.items.enum", &Builtin::ALL.map(Builtin::name)),
        ("$defs.rules.properties", &rules::VERBS),
        ("$defs.rule.properties", &rules::LONG_FORM),
        ("$defs.tool.properties", &tools::KEYS),
        ("$defs.rows.properties", &tools::RETURNS_KEYS),
        ("$defs.arg.properties", &args::KEYS),
        ("$defs.arg.properties.ripgrep.properties", &args::RIPGREP_OPTIONS),
        ("$defs.type.enum", &args::TYPES.map(|(name, _)| name)),
        ("$defs.secret.properties", &secrets::KEYS),
        ("$defs.server.properties", &servers::KEYS),
        ("$defs.server.properties.pack.enum", &tools::PACKS.map(|(name, _)| name)),
        ("$defs.record.properties", &records::KEYS),
        ("$defs.profile.properties", &PROFILE_KEYS),
        ("$defs.identity.properties", &serving::IDENTITY_KEYS),
        ("$defs.identity.properties.claims.properties", &serving::CLAIM_KEYS),
        ("$defs.identity.properties.console.properties", &serving::CONSOLE_KEYS),
        ("$defs.limits.properties", &serving::LIMIT_KEYS),
        ("$defs.approvals.properties", &approvals::KEYS),
        ("$defs.approvals.properties.notify.properties", &approvals::NOTIFY_KEYS),
        ("$defs.flow.properties", &flow::KEYS),
        ("$defs.tool.properties.does.enum", &flow::ACTS.map(|(name, _)| name)),
        ("$defs.store.properties", &approvals::STORE_KEYS),
        ("$defs.engines.properties", &engines::KEYS),
        ("$defs.engines.properties.bundle.properties", &engines::BUNDLE_KEYS),
        ("$defs.audit.properties", &settings::AUDIT_KEYS),
        ("$defs.sandbox.properties", &sandbox::KEYS),
        ("$defs.sandbox.properties.accept_missing.items.enum", &crate::sandbox::Settings::GAPS),
        ("$defs.smtp.properties", &settings::SMTP_KEYS),
    ];
    for (path, known) in lists {
        assert_eq!(words(path), known.iter().map(|word| word.to_string()).collect(), "{path}");
    }
}
