//! Bearer tokens: the gate's own, and an OpenID Connect provider's.
//!
//! Nothing here uses the network. Whoever has an HTTP client fetches the provider's keys and
//! hands them to the [`Verifier`].

mod cache;
mod claims;
mod login;
mod own;
mod pass;
mod provider;
pub(crate) mod revoked;
mod verifier;

use jiff::Timestamp;
use leastwise_core::Caller;
use leastwise_core::flow::Conversation;

pub use own::{Minted, SigningKey};
pub use pass::{Pass, Person, Purpose};
pub use provider::ProviderKeys;
pub use revoked::Revocation;
pub use verifier::Verifier;

pub const MAX_TOKEN_BYTES: usize = 16 << 10;

/// What a genuine token says.
#[derive(Clone, Debug)]
pub struct Verified {
    /// Its `valid_until` is the token's expiry, and its profile the token's pin.
    pub caller: Caller,
    /// `None` for a provider's token.
    pub serial: Option<Serial>,
}

/// What tells one of the gate's own tokens from another.
#[derive(Clone, Copy, Debug)]
pub struct Serial {
    pub id: uuid::Uuid,
    pub issued: Timestamp,
}

impl Serial {
    /// Each issued token is one task, whatever connections its bearer makes.
    pub fn conversation(&self) -> Conversation {
        Conversation::Named(format!("token {}", self.id))
    }
}

/// Why a token is refused. The wording is safe to show its bearer, and to put in a header.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Rejection {
    #[error("the token is not a signed token of a kind that this gate accepts")]
    Malformed,
    #[error("this token stands for a person, and works only on the approvals API")]
    Personal,
    #[error("this gate accepts only its identity provider's tokens")]
    OwnTokensOff,
    #[error("the token's signature is not valid")]
    Signature,
    #[error("the gate has not been able to fetch its key from its store")]
    KeyNotFetched,
    /// Fresh keys from the provider could change this answer.
    #[error("the token is signed with a key that this gate does not know")]
    UnknownKey,
    #[error("the token has expired")]
    Expired,
    #[error("the token has been revoked")]
    Revoked,
    #[error("the gate cannot read its list of revoked tokens")]
    RevocationsUnknown,
    #[error("the list of revoked tokens has an entry that needs a newer leastwise")]
    RevocationsNewer,
    #[error("the token is not valid yet")]
    Early,
    #[error("the token comes from another issuer")]
    Issuer,
    #[error("the token is meant for another audience")]
    Audience,
    #[error("the token is not a bearer access token")]
    Purpose,
    #[error("the token has no usable claim for its {0}")]
    Claim(&'static str),
}
