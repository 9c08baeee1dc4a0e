//! What to search for, so that a secret is found once a text's escapes are peeled off.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use super::MIN_SECRET_BYTES;
use super::escapes::{Layer, MAX_LAYERS};

/// A shorter word of a secret that has several lines may well be an ordinary one.
const MIN_WORD_BYTES: usize = 20;

pub(super) fn of(secret: &str) -> BTreeSet<Vec<u8>> {
    let mut spellings = BTreeSet::from([secret.into(), secret.replace(' ', "+").into()]);
    // Peeling a text also peels whatever looks like an escape within the secret itself.
    for _ in 0..MAX_LAYERS {
        let layers = [Layer::Backslashes, Layer::Percents, Layer::Any];
        let peel = |spelling| layers.into_iter().filter_map(move |layer| layer.peel(spelling));
        let peeled: Vec<_> = spellings.iter().map(Vec::as_slice).flat_map(peel).collect();
        spellings.extend(peeled);
    }
    // What is encoded is often a JSON document or a form that holds the secret.
    let in_json = serde_json::to_string(secret).unwrap_or_default();
    let in_json = in_json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let in_form: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    for text in BTreeSet::from([secret, in_json.unwrap_or(secret), &in_form]) {
        spellings.extend((0..3).flat_map(|offset| base64(text.as_bytes(), offset)));
    }
    // A key that is printed line by line is never in one piece.
    if secret.contains('\n') {
        let words = secret.split(|c: char| c.is_whitespace() || c == '"');
        spellings.extend(words.filter(|word| word.len() >= MIN_WORD_BYTES).map(Into::into));
    }
    spellings.retain(|spelling| spelling.len() >= MIN_SECRET_BYTES);
    spellings
}

/// The characters that depend on the secret alone, when it starts `offset` bytes into a group.
fn base64(secret: &[u8], offset: usize) -> [Vec<u8>; 2] {
    let shifted = [&vec![0; offset], secret].concat();
    let own = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
    [STANDARD_NO_PAD, URL_SAFE_NO_PAD]
        .map(|alphabet| alphabet.encode(&shifted).get(own.clone()).unwrap_or_default().into())
}
