//! Holds the rules to the schema.

use cedar_policy::{
    ActionConstraint, EntityUid, PolicyId, Schema, ValidationError, ValidationMode,
    ValidationWarning, Validator,
};
use leastwise_core::policy::Diagnostic;
use leastwise_core::{Disk, Policy, Verb};

use super::{Cedar, diagnose, schema, softened, span};
use crate::Source;

impl Cedar {
    pub(super) fn validate(
        &self,
        sources: &[Source],
        policy: &Policy,
        disk: &dyn Disk,
    ) -> Vec<Diagnostic> {
        let tools = schema::tools(policy, &self.vocabulary.actions, disk);
        let schema = match Schema::from_cedarschema_str(&schema::text(&tools)) {
            Ok((schema, _)) => schema,
            Err(error) => {
                let message = format!("the policy's tools give no schema: {error}");
                let fault = |s: &Source| Diagnostic::within(&s.path, &s.text, 0..0, &message);
                return sources.first().map(fault).into_iter().collect();
            }
        };
        let result = Validator::new(schema).validate(&self.set, ValidationMode::Strict);

        let place = |id: &PolicyId| {
            let (source, at) = self.rules.get(id)?.place;
            Some((sources.get(source)?, at))
        };
        // The schema cannot say that a tool has further arguments.
        let meets_open_tool = |id: &PolicyId| {
            let actions = match self.set.policy(id).map(|rule| rule.action_constraint()) {
                Some(ActionConstraint::Eq(action)) => vec![action],
                Some(ActionConstraint::In(actions)) => actions,
                _ => return tools.values().any(|tool| !tool.is_closed),
            };
            let mut named = actions.iter().filter_map(|action| tools.get(action.id().unescaped()));
            named.any(|tool| !tool.is_closed)
        };
        let errors = result.validation_errors().filter_map(|error| {
            let (source, at) = place(error.policy_id())?;
            let written = span(error).and_then(|span| source.text.get(span)).unwrap_or_default();
            match error {
                ValidationError::UnsafeAttributeAccess(_)
                    if written.contains("args") && meets_open_tool(error.policy_id()) =>
                {
                    None
                }
                // These rules can work, and deny the calls on which they do not.
                ValidationError::UnsafeOptionalAttributeAccess(_)
                | ValidationError::NonLitExtConstructor(_)
                | ValidationError::EmptySetForbidden(_) => {
                    Some(softened(diagnose(source, error, at)))
                }
                // `[Read::"a", Run::"b"]`, which only strict validation minds.
                ValidationError::IncompatibleTypes(_) if is_entity_list(written) => None,
                _ => Some(diagnose(source, error, at)),
            }
        });
        let warnings = result.validation_warnings().filter_map(|warning| {
            let (source, at) = place(warning.policy_id())?;
            let is_unfounded = matches!(warning, ValidationWarning::ImpossiblePolicy(_))
                && self.vocabulary.has("args")
                && meets_open_tool(warning.policy_id());
            (!is_unfounded).then(|| softened(diagnose(source, warning, at)))
        });
        errors.chain(warnings).chain(self.idle_ids(sources, policy)).collect()
    }

    /// Resources that the rules name and that no request can have.
    fn idle_ids(&self, sources: &[Source], policy: &Policy) -> Vec<Diagnostic> {
        use Verb::{Email, Env, Fetch, Modify, Push, Query, Read, Run, Use, Write};
        let verbs = [Read, Write, Run, Push, Env, Email, Fetch, Query, Modify, Use];
        let fault = |rule: &PolicyId, entity: EntityUid| {
            let kind = entity.type_name().basename();
            let verb = verbs.into_iter().find(|verb| verb.name().eq_ignore_ascii_case(kind))?;
            let hint = policy.target_fault(verb, entity.id().unescaped())?;
            let (source, start) = self.rules.get(rule)?.place;
            let (Source { path, text }, written) = (sources.get(source)?, entity.to_string());
            let found = text.get(start..)?.find(&written).map(|offset| start + offset);
            let span = found.map_or(start..start + 1, |at| at..at + written.len());
            let mut fault = Diagnostic::within(path, text, span, "this id can never match");
            fault.hint = Some(hint);
            Some(softened(fault))
        };
        let ids = self.set.policies().flat_map(|rule| {
            rule.entity_literals().into_iter().map(move |entity| (rule.id(), entity))
        });
        ids.filter_map(|(rule, entity)| fault(rule, entity)).collect()
    }
}

fn is_entity_list(written: &str) -> bool {
    written.starts_with('[') && written.split("\",").all(|item| item.contains("::\""))
}
