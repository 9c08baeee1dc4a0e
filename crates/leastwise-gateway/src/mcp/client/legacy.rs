//! What a legacy client has agreed on and asked for, on stdio or in a session.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use leastwise_core::json::Json;

use super::watches::Watches;
use super::{lock, unguessable};
use crate::mcp::audience::{Abilities, Level, Question};
use crate::mcp::protocol::{self, Feature};
use crate::mcp::raw::Members;

pub struct Legacy {
    pub version: &'static str,
    pub features: Vec<Feature>,
    pub watches: Watches,
    abilities: Mutex<Abilities>,
    /// By the id of the request that asked.
    questions: Mutex<HashMap<String, Question>>,
    asked: AtomicU64,
}

impl Legacy {
    pub fn new(version: &'static str, features: Vec<Feature>, abilities: Abilities) -> Self {
        let (watches, questions, asked) = Default::default();
        Self { version, features, watches, abilities: Mutex::new(abilities), questions, asked }
    }

    pub fn abilities(&self) -> Abilities {
        *lock(&self.abilities)
    }

    pub fn set_level(&self, level: Level) {
        lock(&self.abilities).log_level = Some(level);
    }

    /// The request that puts `question` to the client.
    pub fn pose(&self, mut question: Question) -> Members {
        let number = self.asked.fetch_add(1, Ordering::Relaxed) + 1;
        let own = question.is_own.then(|| question.key.clone());
        let mut params = std::mem::take(&mut question.params);
        if params.has("mode", "url") && params.text("elicitationId").is_none() {
            params.set("elicitationId", unguessable().unwrap_or_default());
        }
        let mut questions = lock(&self.questions);
        questions.retain(|_, open| !open.is_withdrawn());
        questions.insert(own.clone().unwrap_or_else(|| number.to_string()), question);
        let request = protocol::notification(protocol::ELICIT, params);
        match own {
            Some(key) => request.with("id", key),
            None => request.with("id", number),
        }
    }

    /// `result` is `None` if the client answered with an error.
    pub fn answer(&self, id: &Json, result: Option<&Json>) {
        let question = id.as_word().and_then(|id| lock(&self.questions).remove(id));
        question.and_then(|question| question.settle(result));
    }
}
