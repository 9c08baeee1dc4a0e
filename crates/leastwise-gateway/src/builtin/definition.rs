//! How the built-in tools present themselves to a model.

use leastwise_core::json::{Json, Object};
use leastwise_core::policy::Builtin;

const PATH: &str = "Absolute, or relative to the project's root.";

/// An MCP `Tool` object.
pub fn definition(tool: Builtin) -> Json {
    let (description, arguments, required): (_, Object, &[&str]) = match tool {
        Builtin::ReadFile => (
            "Read a UTF-8 text file. Given a folder, list its names, with / after each folder.",
            [("path", string(PATH))].into(),
            &["path"],
        ),
        Builtin::WriteFile => (
            "Create a text file or replace all of its content. Missing folders are created.",
            [("path", string(PATH)), ("content", string("The whole new content."))].into(),
            &["path", "content"],
        ),
        Builtin::RunShell => (
            "Run a bash command and return its output.",
            [("command", string("The command, in bash syntax."))].into(),
            &["command"],
        ),
        Builtin::FetchUrl => (
            "Fetch a URL with GET and return the body as text.",
            [("url", string("An http or https URL."))].into(),
            &["url"],
        ),
        Builtin::SendEmail => (
            "Send a plain-text email.",
            [
                ("to", string("Recipients, separated by commas.")),
                ("cc", string("Recipients of a copy, separated by commas.")),
                ("bcc", string("Recipients of a blind copy, separated by commas.")),
                ("subject", string("One line.")),
                ("body", string("The text of the message.")),
            ]
            .into(),
            &["to", "subject", "body"],
        ),
    };
    let schema = Object::from([
        ("type", "object".into()),
        ("properties", arguments.into()),
        ("required", Json::Array(required.iter().map(|name| Json::from(*name)).collect())),
        ("additionalProperties", false.into()),
    ]);
    let hints = Object::from([
        ("readOnlyHint", matches!(tool, Builtin::ReadFile | Builtin::FetchUrl).into()),
        ("openWorldHint", (!matches!(tool, Builtin::ReadFile | Builtin::WriteFile)).into()),
    ]);
    Json::Object(Object::from([
        ("name", tool.name().into()),
        ("description", description.into()),
        ("inputSchema", schema.into()),
        ("annotations", hints.into()),
    ]))
}

fn string(description: &str) -> Json {
    Object::from([("type", "string".into()), ("description", description.into())]).into()
}
