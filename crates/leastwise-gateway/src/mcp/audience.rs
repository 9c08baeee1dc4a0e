//! The client behind a request, as far as a server's questions and log messages may reach it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use leastwise::Caller;
use leastwise_core::json::{Json, Object};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::protocol;
use super::raw::Members;
use super::request::{Cancel, Note};

/// How long a person has to answer.
pub const ANSWER_PATIENCE: Duration = Duration::from_secs(10 * 60);
const LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

/// Whose a session or a call is. A renewed token, or one with other scopes, has the same owner.
#[derive(Clone, Debug, Eq, PartialEq, serde::Serialize)]
pub struct Owner(Arc<[Option<String>; 4]>);

#[derive(Clone)]
pub struct Audience {
    pub owner: Owner,
    /// `None` if the result is filtered or hidden, since a message could hold what it may not.
    pub reach: Option<Reach>,
}

#[derive(Clone)]
pub struct Reach {
    pub abilities: Abilities,
    pub notes: mpsc::Sender<Note>,
    pub questions: mpsc::Sender<Vec<Question>>,
    /// Set once no client can answer any more.
    pub hang_up: Cancel,
    /// A question then ends the client's request, and the client may never come back.
    pub is_modern: bool,
}

/// What a client has said that it takes.
#[derive(Clone, Copy, Default)]
pub struct Abilities {
    pub form: bool,
    pub url: bool,
    pub log_level: Option<Level>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Level(usize);

/// One elicitation. Dropping it unanswered tells the server that it failed.
pub struct Question {
    pub key: String,
    pub params: Members,
    /// The gateway's own question. Its key is random, and is a legacy request's id too.
    pub is_own: bool,
    answer: oneshot::Sender<Object>,
}

impl Owner {
    pub fn of(Caller { principal, profile, .. }: &Caller) -> Self {
        let names = [&principal.tenant, &principal.user, &principal.agent, profile];
        Self(Arc::new(names.map(Clone::clone)))
    }
}

impl Level {
    pub fn parse(name: &str) -> Option<Self> {
        LEVELS.iter().position(|level| *level == name).map(Self)
    }

    pub fn name(self) -> &'static str {
        LEVELS.get(self.0).copied().unwrap_or_default()
    }
}

impl Abilities {
    pub const ALL: Self = Self { form: true, url: true, log_level: None };

    pub fn of(capabilities: Option<&Json>) -> Self {
        let modes = capabilities.and_then(|all| all.get("elicitation")?.as_object());
        let has = |mode| modes.is_some_and(|modes| modes.get(mode).is_some());
        // Naming no mode means forms.
        let form = has("form") || modes.is_some() && !has("url");
        Self { form, url: has("url"), log_level: None }
    }

    pub fn can_answer(self) -> bool {
        self.form || self.url
    }

    /// As told to a server. Roots and sampling are never among them.
    pub fn capabilities(self) -> Object {
        let mut modes = Object::default();
        for (mode, _) in [("form", self.form), ("url", self.url)].iter().filter(|(_, has)| *has) {
            modes.insert(mode, Object::default());
        }
        match self.can_answer() {
            true => Object::from([("elicitation", modes.into())]),
            false => Object::default(),
        }
    }

    pub fn takes(self, elicitation: &Members) -> bool {
        match elicitation.get::<String>("mode").as_deref() {
            None | Some("form") => self.form,
            Some("url") => self.url,
            Some(_) => false,
        }
    }
}

impl Reach {
    /// Puts elicitations to the client, and gives its answers by key. The error completes
    /// "asked for input, but".
    pub async fn ask(&self, asked: Vec<(String, Members)>) -> Result<Object, &'static str> {
        if !asked.iter().all(|(_, params)| self.abilities.takes(params)) {
            return Err("the client does not take that kind of elicitation");
        }
        let (mut questions, mut answers) = (Vec::new(), Vec::new());
        for (key, params) in asked {
            let (answer, answered) = oneshot::channel();
            questions.push(Question { key: key.clone(), params, is_own: false, answer });
            answers.push(async { answered.await.map(|answer| (key, answer)) });
        }
        let round = async {
            self.questions.send(questions).await.ok()?;
            try_join_all(answers).await.ok()
        };
        let answers = timeout(ANSWER_PATIENCE, self.hang_up.or(round)).await;
        let answers = answers.map_err(|_| "no answer came in time")?.flatten();
        let mut by_key = Object::default();
        for (key, answer) in answers.ok_or("the client gave no answer")? {
            by_key.insert(&key, answer);
        }
        Ok(by_key)
    }

    /// Puts the gateway's own question to the client, without waiting.
    pub fn pose(&self, key: &str, params: Members) -> oneshot::Receiver<Object> {
        let (answer, answered) = oneshot::channel();
        let question = Question { key: key.into(), params, is_own: true, answer };
        let _ = self.questions.try_send(vec![question]);
        answered
    }

    pub async fn log(&self, params: Members) {
        let level = params.get::<String>("level").and_then(|name| Level::parse(&name));
        if self.abilities.log_level.is_some_and(|least| Some(least) <= level) {
            let _ = self
                .notes
                .send(protocol::notification("notifications/message", params).into())
                .await;
        }
    }
}

impl Question {
    /// Passes on `action` and `content`, and nothing else. What is not an answer leaves it open.
    pub fn settle(self, result: Option<&Json>) -> Option<Self> {
        let member = |key| result.and_then(|result| result.get(key));
        let Some(action @ ("accept" | "decline" | "cancel")) =
            member("action").and_then(Json::as_str)
        else {
            return Some(self);
        };
        let mut answer = Object::from([("action", action.into())]);
        if let ("accept", Some(content @ Json::Object(_))) = (action, member("content")) {
            answer.insert("content", content.clone());
        }
        let _ = self.answer.send(answer);
        None
    }

    pub fn is_withdrawn(&self) -> bool {
        self.answer.is_closed()
    }
}
