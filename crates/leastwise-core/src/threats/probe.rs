//! Trying calls that might show a claim, and keeping one only if the judge agrees.

use super::Witness;
use super::draft::Draft;
use super::subject::Subject;
use crate::json::{Json, Object};
use crate::policy::RecordSource;
use crate::{Call, Caller, Principal, Verb, Verdict};

/// How many choices of the other arguments are tried with each aim.
pub(super) const ROUNDS: usize = 4;
const MAX_AIMS: usize = 24;

/// What a call is meant to show.
#[derive(Clone)]
pub(super) enum Aim {
    /// That the tool can be called at all.
    Any,
    Effect(Verb, String),
    /// That a folder can be deleted whole.
    Delete(String),
    /// An argument's path, and its value; `Null` leaves it out.
    Argument(Vec<String>, Json),
    WithoutScope(String),
}

impl Subject<'_> {
    /// An allowed call that shows one of the aims, or else why there is none.
    pub fn witness(&self, aims: impl IntoIterator<Item = Aim>) -> Result<Witness, &'static str> {
        if self.policy.layers.server.is_some() {
            return Err("`check` does not judge a standalone server's tools");
        }
        for aim in aims.into_iter().take(MAX_AIMS) {
            for call in self.calls(&aim) {
                let decision = self.court.check(self.policy, &call);
                let has = |verb| decision.effects.iter().any(|effect| effect.verb == verb);
                if decision.verdict == Verdict::Allow
                    && !matches!(aim, Aim::Effect(verb, _) if !has(verb))
                {
                    return Ok(Witness::of(&call));
                }
            }
        }
        Err(self.obstacle().unwrap_or("none of the calls that were tried is allowed"))
    }

    pub fn witness_of(&self, verb: Verb) -> Result<Witness, &'static str> {
        let mut examples = self.reach(verb).map(|reach| reach.examples()).unwrap_or_default();
        // An argument that is read may be written too.
        let written = self.reach(Verb::Write).filter(|_| verb == Verb::Read);
        examples.extend(written.into_iter().flat_map(|reach| reach.examples()));
        self.witness(examples.into_iter().map(|target| Aim::Effect(verb, target.into())))
    }

    /// A call that shows what the widest rule leaves open.
    pub fn witness_of_wide(&self, verb: Verb) -> Result<Witness, &'static str> {
        let home =
            self.policy.places.home.as_ref().filter(|_| matches!(verb, Verb::Read | Verb::Write));
        let personal = home.map(|home| home.join(".profile").to_string_lossy().into_owned());
        let examples = self.wide(verb).into_iter().flat_map(|grant| grant.examples.clone());
        self.witness(personal.into_iter().chain(examples).map(|target| Aim::Effect(verb, target)))
    }

    /// Why no call of this tool can be tried.
    pub fn obstacle(&self) -> Option<&'static str> {
        let mut kinds =
            self.args.iter().filter(|arg| arg.is_required()).filter_map(|arg| arg.record.as_ref());
        kinds.find_map(|kind| match self.policy.record(kind)?.source {
            RecordSource::Lookup(_) => {
                Some("its record's owner would have to be looked up, and nothing is run")
            }
            RecordSource::File(_) if self.owned(kind, &Principal::default()).is_none() => {
                Some("the record file has no record to try")
            }
            RecordSource::File(_) => None,
        })
    }

    /// Calls to try, the plainest first.
    pub fn calls(&self, aim: &Aim) -> Vec<Call> {
        let (mut principal, records) = self.principal();
        if let Aim::WithoutScope(scope) = aim {
            principal.scopes.retain(|held| held != scope);
        }
        let caller =
            Caller { principal, profile: self.profile.map(Into::into), ..Caller::default() };
        let draft = Draft { subject: self, principal: &caller.principal, records };
        let mut all: Vec<Object> = Vec::new();
        for (round, is_full) in (0..ROUNDS).flat_map(|round| [(round, true), (round, false)]) {
            for aimed in draft.aimed(aim) {
                let args = draft.args(&aimed, round, is_full);
                if !all.contains(&args) {
                    all.push(args);
                }
            }
        }
        let call = |args| Call {
            tool: self.called(),
            args,
            caller: caller.clone(),
            cwd: None,
            server: None,
        };
        all.into_iter().map(call).collect()
    }

    /// Someone with the tool's scopes who owns a record of each kind that it names, and those ids.
    fn principal(&self) -> (Principal, Vec<(&str, String)>) {
        let (mut principal, mut records) = (Principal::default(), Vec::new());
        for kind in self.args.iter().filter_map(|arg| arg.record.as_deref()) {
            if let Some((id, owner)) = self.owned(kind, &principal) {
                principal.user = principal.user.or(owner.user);
                principal.tenant = principal.tenant.or(owner.tenant);
                records.push((kind, id));
            }
        }
        principal.user.get_or_insert_with(|| "ana".into());
        principal.tenant.get_or_insert_with(|| "acme".into());
        let binds_agent = self.args.iter().any(|arg| arg.bind == Some(crate::call::Claim::Agent));
        principal.agent = binds_agent.then(|| "agent".into());
        principal.scopes =
            self.tool.entries.iter().flat_map(|entry| entry.scopes.clone()).collect();
        (principal, records)
    }

    /// A record whose owner agrees with what is settled of `principal`, and that owner.
    fn owned(&self, kind: &str, principal: &Principal) -> Option<(String, Principal)> {
        let record = self.policy.record(kind)?;
        let owner = |row: &Json| {
            let field =
                |path: &Option<String>| Some(row.reach(path.as_ref()?)?.as_word()?.to_owned());
            Principal {
                user: field(&record.user),
                tenant: field(&record.tenant),
                ..Principal::default()
            }
        };
        let fits = |row: &Json| {
            let owner = owner(row);
            let agrees =
                |a: &Option<String>, b: &Option<String>| a.is_none() || b.is_none() || a == b;
            let may_see = |reader| record.required_owner(reader) == Some(record.owner(row));
            record.required_owner(&owner).is_some()
                && self.court.reader().is_none_or(may_see)
                && agrees(&owner.user, &principal.user)
                && agrees(&owner.tenant, &principal.tenant)
        };
        self.court.record(self.policy, kind, &fits).map(|(id, row)| (id, owner(&row)))
    }
}
