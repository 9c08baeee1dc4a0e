//! The results of cases as JUnit XML.

use leastwise_core::text::visible;

use super::cases::{Case, Report, Status, Suite};

impl Report {
    pub fn junit(&self) -> String {
        let counts = counts(|status| self.count(status));
        let suites: String = self.suites.iter().map(suite).collect();
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
             <testsuites name=\"leastwise\" {counts}>\n{suites}</testsuites>\n"
        )
    }
}

fn suite(suite: &Suite) -> String {
    let (file, counts) = (escape(&suite.file), counts(|status| suite.count(status)));
    let cases: String = suite.cases.iter().map(|one| case(&file, one)).collect();
    format!("  <testsuite name=\"{file}\" {counts}>\n{cases}  </testsuite>\n")
}

fn case(file: &str, Case { line, name, status, message, .. }: &Case) -> String {
    let name = escape(name);
    let start = format!(
        "    <testcase classname=\"{file}\" name=\"{line}: {name}\" file=\"{file}\" line=\"{line}\""
    );
    let Some(message) = message.as_deref().map(escape) else { return start + "/>\n" };
    let tag = if *status == Status::Missed { "failure" } else { "error" };
    format!("{start}>\n      <{tag} message=\"{message}\">{message}</{tag}>\n    </testcase>\n")
}

fn counts(count: impl Fn(Status) -> usize) -> String {
    let (failures, errors) = (count(Status::Missed), count(Status::Malformed));
    let tests = count(Status::Passed) + failures + errors;
    format!("tests=\"{tests}\" failures=\"{failures}\" errors=\"{errors}\"")
}

/// XML has no way to write a control character, U+FFFE or U+FFFF.
fn escape(text: &str) -> String {
    let text = visible(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
