//! What an approval is bound to, and whose a budget is.

use leastwise_core::json::{Json, Object};
use leastwise_core::policy::Briefing;
use leastwise_core::{Call, Decision, Principal};
use sha2::{Digest, Sha256};

use super::request::named;

/// Every piece goes in with its kind and length, so no two values are written alike.
struct Encoder(Sha256);

/// Equal for two calls only if approving one is approving the other.
///
/// The token, its scopes and its expiry are left out: a refreshed token is the same user's, and
/// each run is checked against its own. So are rules and their lines, which an edit moves.
pub(crate) fn digest(
    gate: &str,
    call: &Call,
    judged: &Object,
    decision: &Decision,
    briefing: &Briefing,
) -> String {
    let mut encoder = Encoder::new("approval 1");
    let Principal { user, tenant, agent, scopes: _, valid_until: _ } = &call.caller.principal;
    encoder.words([Some(gate), named(user), named(tenant), named(agent)]);
    encoder.words([Some(&*call.tool), call.server.as_deref(), call.caller.profile.as_deref()]);
    encoder.words([briefing.approver.as_deref()]);
    encoder.words(briefing.destination.iter().map(|word| Some(word.as_str())));
    encoder.piece(b'c', call.cwd.as_ref().map_or(&[], |cwd| cwd.as_os_str().as_encoded_bytes()));
    encoder.object(&call.args);
    encoder.object(judged);
    let effects = decision.effects.iter().map(|effect| [effect.verb.name(), &effect.target]);
    let mut effects: Vec<_> = effects.collect();
    effects.sort_unstable();
    effects.dedup();
    encoder.words(effects.into_iter().flatten().map(Some));
    encoder.piece(b'u', &[decision.undetermined.into()]);
    encoder.finish()
}

/// A user of one gate. It begins with [`tenant`], which begins with [`gate`].
pub(crate) fn holder(gate: &str, who: &Principal) -> String {
    tenant(gate, who) + &key([named(&who.user)])
}

pub(crate) fn tenant(name: &str, who: &Principal) -> String {
    gate(name) + &key([named(&who.tenant)])
}

pub(crate) fn gate(name: &str) -> String {
    key([Some(name)])
}

/// A name of fixed length that any database can hold, whatever the words.
pub(crate) fn key<'a>(words: impl IntoIterator<Item = Option<&'a str>>) -> String {
    let mut encoder = Encoder::new("key 1");
    encoder.words(words);
    let mut key = encoder.finish();
    key.truncate(32);
    key
}

impl Encoder {
    fn new(purpose: &str) -> Self {
        let mut encoder = Self(Sha256::new());
        encoder.piece(b'v', purpose.as_bytes());
        encoder
    }

    fn piece(&mut self, kind: u8, bytes: &[u8]) {
        self.0.update([kind]);
        self.0.update((bytes.len() as u64).to_be_bytes());
        self.0.update(bytes);
    }

    fn words<'a>(&mut self, words: impl IntoIterator<Item = Option<&'a str>>) {
        for word in words {
            self.piece(
                if word.is_some() { b's' } else { b'-' },
                word.unwrap_or_default().as_bytes(),
            );
        }
        self.piece(b'.', &[]);
    }

    fn object(&mut self, object: &Object) {
        let mut members: Vec<_> = object.iter().collect();
        members.sort_unstable_by_key(|(key, _)| *key);
        self.piece(b'{', &[]);
        for (key, value) in members {
            self.piece(b'k', key.as_bytes());
            self.json(value);
        }
        self.piece(b'}', &[]);
    }

    fn json(&mut self, value: &Json) {
        match value {
            Json::Null => self.piece(b'-', &[]),
            Json::Bool(flag) => self.piece(b'b', &[(*flag).into()]),
            Json::Number(number) => self.piece(b'n', number.as_str().as_bytes()),
            Json::String(text) => self.piece(b's', text.as_bytes()),
            Json::Object(object) => self.object(object),
            Json::Array(items) => {
                self.piece(b'[', &[]);
                items.iter().for_each(|item| self.json(item));
                self.piece(b']', &[]);
            }
        }
    }

    fn finish(self) -> String {
        hex::encode(self.0.finalize())
    }
}
