//! The report as Markdown, in which nothing from a policy is markup, a link or a mention.

use leastwise_core::threats::{Changes, Line, Report, Status, spans};

pub fn report(report: &Report) -> String {
    let mut text = format!("# Threats\n\n{}.\n\n", prose(&format!("For {}", report.headline())));
    let rows = report.matrix();
    if !rows.is_empty() {
        let cell = |name: &str| code(name).replace('|', r"\|");
        let mut names: Vec<String> = report.profiles.iter().map(|name| cell(name)).collect();
        names.extend(report.profiles.is_empty().then(|| "Status".into()));
        text += &format!("| Tool | {} |\n|---|{}\n", names.join(" | "), "---|".repeat(names.len()));
        for row in rows {
            let cells: Vec<String> = row
                .cells
                .iter()
                .map(|cell| cell.map_or("-".into(), |(own, _)| status(own)))
                .collect();
            text += &format!("| {} | {} |\n", cell(row.tool), cells.join(" | "));
        }
    }
    if !report.flags.is_empty() {
        text += "\n## Flags\n\n";
        text.extend(
            report.flags.iter().map(|flag| item("", &format!("**{}:** ", flag.title), &flag.line)),
        );
    }
    for card in report.cards() {
        let tool = card.assessment;
        text += &format!(
            "\n## {}{}: {}\n\n",
            code(&tool.tool),
            prose(&card.place()),
            status(tool.status)
        );
        for (question, lines) in [("Why?", tool.why.as_slice())].into_iter().chain(tool.answers()) {
            match lines {
                [] => {}
                [line] => text += &item("", &format!("**{question}** "), line),
                _ => {
                    text += &format!("- **{question}**\n");
                    text.extend(lines.iter().map(|line| item("  ", "", line)));
                }
            }
        }
    }
    text + &unknown(&report.unknown)
        + &format!("\nEach call shown is allowed when it is piped to `{}`.", report.check_command())
}

pub fn changes(changes: &Changes) -> String {
    let mut text = format!("# {}\n\n", prose(&changes.summary));
    for change in &changes.changes {
        let mut line = change.line.clone();
        line.text
            .extend(change.flip.as_ref().map(|flip| format!("; this call was {}", flip.words())));
        text += &item("", "", &line);
    }
    text + &unknown(&changes.unknown)
}

fn unknown(lines: &[Line]) -> String {
    let items: String = lines.iter().map(|line| item("", "", line)).collect();
    if items.is_empty() { items } else { format!("\n## What the policy does not tell\n\n{items}") }
}

fn status(status: Status) -> String {
    if status == Status::NotReady { format!("**{}**", status.name()) } else { status.name().into() }
}

/// A witness is one line that starts with a brace, so it cannot close its fence.
fn item(indent: &str, lead: &str, line: &Line) -> String {
    let missing = line.no_witness.map(|why| format!(". *No witness: {why}.*")).unwrap_or_default();
    let fenced = |call: String| format!("{indent}  ```json\n{indent}  {call}\n{indent}  ```\n");
    let witness = line.witness.as_ref().map(|witness| fenced(witness.line())).unwrap_or_default();
    format!("{indent}- {lead}{}{missing}\n{witness}", prose(&line.sentence()))
}

fn code(text: &str) -> String {
    format!("`{}`", text.replace('`', "'"))
}

/// A word that a renderer might act on is set as code, since escapes do not stop automatic links.
fn prose(text: &str) -> String {
    let word = |word: &str| {
        let is_plain = word.chars().all(|c| c.is_alphanumeric() || ",.;:()'\"/-".contains(c))
            && !word.contains("://")
            && !word.to_lowercase().contains("www.");
        if is_plain { word.into() } else { code(word) }
    };
    let span = |(is_code, part): (bool, &str)| match is_code {
        true => code(part),
        false => part.split(' ').map(word).collect::<Vec<_>>().join(" "),
    };
    spans(text).map(span).collect::<String>().replace("``", "")
}
