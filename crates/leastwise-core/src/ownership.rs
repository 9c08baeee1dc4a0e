//! Who owns a record, and dropping other owners' rows from a result.

use serde::Serialize;

use crate::call::Claim;
use crate::json::Json;
use crate::policy::{Record, Returns};
use crate::{Plan, Policy, Principal};

/// A record that a call names.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
pub struct RecordRef {
    #[serde(rename = "record")]
    pub kind: String,
    /// A string or a number, as the call gave it.
    pub id: Json,
}

/// The values of the fields that the policy names for a kind of record.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
pub struct Owner {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ownership {
    Owner(Owner),
    Missing,
    /// Why it could not be found out.
    Unknown(String),
}

impl Ownership {
    /// Reads back what was serialised.
    pub fn from_json(found: &Json) -> Option<Self> {
        if let Some(owner) = found.get("owner") {
            let field = |name| Some(owner.get(name)?.as_str()?.to_owned());
            return Some(Self::Owner(Owner { tenant: field("tenant"), user: field("user") }));
        }
        let unknown = || Some(Self::Unknown(found.get("unknown")?.as_str()?.into()));
        if found.as_str() == Some("missing") { Some(Self::Missing) } else { unknown() }
    }
}

impl RecordRef {
    /// Its key in a record file.
    pub fn key(&self) -> &str {
        self.id.as_word().unwrap_or_default()
    }
}

impl Record {
    pub fn owner(&self, record: &Json) -> Owner {
        let field =
            |path: &Option<String>| Some(record.reach(path.as_ref()?)?.as_word()?.to_owned());
        Owner { tenant: field(&self.tenant), user: field(&self.user) }
    }

    /// The owner that a record must have; `None` if this principal can own none.
    pub(crate) fn required_owner(&self, principal: &Principal) -> Option<Owner> {
        let value = |field: &Option<String>, claim: Claim| match field {
            Some(_) => claim.of(principal).map(|value| Some(value.to_owned())),
            None => Some(None),
        };
        Some(Owner {
            tenant: value(&self.tenant, Claim::Tenant)?,
            user: value(&self.user, Claim::User)?,
        })
    }

    fn is_described_by(&self, row: &Json) -> bool {
        [&self.tenant, &self.user].into_iter().flatten().any(|field| row.reach(field).is_some())
    }
}

/// What a record file says, or `None` for records that are not kept in one.
type FromFile<'a> = &'a mut dyn FnMut(&RecordRef) -> Option<Ownership>;

impl Plan {
    pub fn filters_result(&self) -> bool {
        !self.returns.is_empty()
    }

    /// Drops the rows that are not the principal's, and counts them. On an error the result is
    /// not shaped as the policy says, and must be withheld.
    pub fn filter_result(
        &self,
        policy: &Policy,
        principal: &Principal,
        document: &mut Json,
        from_file: FromFile,
    ) -> Result<usize, String> {
        let mut dropped = None;
        for returns in &self.returns {
            let record = policy.record(&returns.record).ok_or("its kind of record is unknown")?;
            let required = record.required_owner(principal);
            let mut keep = |row: &Json| {
                let owners = owners(row, returns, record, from_file);
                !owners.is_empty()
                    && owners.iter().all(|owner| owner.is_some() && *owner == required)
            };
            if let Some(count) = filter(document, &returns.path, &mut keep) {
                *dropped.get_or_insert(0) += count;
            }
        }
        // A renamed field must not let every row through.
        dropped.ok_or_else(|| "it has none of the fields that `returns` names".into())
    }
}

/// Everything known about a row's owner, from its own fields and from the record file.
fn owners(
    row: &Json,
    returns: &Returns,
    record: &Record,
    from_file: FromFile,
) -> Vec<Option<Owner>> {
    let stated = record.is_described_by(row).then(|| Some(record.owner(row)));
    let id = row.reach(&returns.id).unwrap_or(row);
    let named = id.as_word().map(|_| RecordRef { kind: returns.record.clone(), id: id.clone() });
    let filed = match named.and_then(|named| from_file(&named)) {
        Some(Ownership::Owner(owner)) => Some(Some(owner)),
        Some(Ownership::Unknown(_)) => Some(None),
        Some(Ownership::Missing) | None => None,
    };
    stated.into_iter().chain(filed).collect()
}

/// How many rows went; `None` if `path` is not there.
fn filter(value: &mut Json, path: &[String], keep: &mut dyn FnMut(&Json) -> bool) -> Option<usize> {
    match (path.split_first(), value) {
        (_, Json::Null) => Some(0),
        (None, Json::Array(rows)) => {
            let before = rows.len();
            rows.retain(|row| keep(row));
            Some(before - rows.len())
        }
        (None, row) if keep(row) => Some(0),
        (None, row) => {
            *row = Json::Null;
            Some(1)
        }
        (Some(_), Json::Array(items)) => {
            items.iter_mut().map(|item| filter(item, path, keep)).sum()
        }
        (Some((name, rest)), value) => filter(value.get_mut(name)?, rest, keep),
    }
}
