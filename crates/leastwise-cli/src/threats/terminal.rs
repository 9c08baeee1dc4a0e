//! The report as plain text.

use leastwise_core::threats::{Changes, Line, Report, Status};

const WIDTH: usize = 100;
/// Where answers start.
const MARGIN: usize = 22;

pub struct Terminal {
    has_colour: bool,
    text: String,
}

impl Terminal {
    pub fn new(has_colour: bool) -> Self {
        Self { has_colour, text: String::new() }
    }

    pub fn report(mut self, report: &Report) -> String {
        self.heading(&report.headline());
        self.matrix(report);
        for card in report.cards() {
            let (tool, status) = (card.assessment, card.assessment.status);
            let title = format!("{}{}", self.paint("1", &tool.tool), card.place());
            self.text += &format!("\n{title}: {}\n", self.status(status, 0));
            let why = Some(("Why?", tool.why.as_slice()));
            for (question, lines) in why.into_iter().chain(tool.answers()) {
                for (index, line) in lines.iter().enumerate() {
                    let label = if index == 0 { question } else { "" };
                    self.line(&format!("  {label:0$}", MARGIN - 2), line, "witness");
                }
            }
        }
        self.text += if report.flags.is_empty() { "" } else { "\n" };
        for flag in &report.flags {
            self.text += &format!("{}\n", self.paint("1;33", &format!("Flag: {}", flag.title)));
            self.line("  ", &flag.line, "witness");
        }
        self.unknown(&report.unknown);
        if !report.tools.is_empty() {
            self.text += &format!(
                "\nEach witness is allowed when it is piped to `{}`.\n",
                report.check_command()
            );
        }
        self.text
    }

    pub fn changes(mut self, changes: &Changes) -> String {
        self.heading(&changes.summary);
        self.text += "\n";
        for change in &changes.changes {
            let label = change.flip.as_ref().map(|flip| flip.words()).unwrap_or_default();
            self.line(if change.widens { "  + " } else { "  ~ " }, &change.line, &label);
        }
        self.unknown(&changes.unknown);
        self.text
    }

    fn heading(&mut self, text: &str) {
        self.text += &format!("{}\n", self.paint("1", text));
    }

    fn matrix(&mut self, report: &Report) {
        let rows = report.matrix();
        let length = |text: &str| text.chars().count();
        let first = rows.iter().map(|row| length(row.tool)).max().unwrap_or(0);
        let width =
            |column: usize| report.profiles.get(column).map_or(0, |name| length(name)).max(9);
        self.text += if rows.is_empty() { "" } else { "\n" };
        if !report.profiles.is_empty() {
            let names = report
                .profiles
                .iter()
                .enumerate()
                .map(|(at, name)| format!("  {name:0$}", width(at)));
            self.text += &format!("  {:first$}{}\n", "", names.collect::<String>().trim_end());
        }
        for row in rows {
            let cells = row.cells.iter().enumerate().map(|(at, cell)| match cell {
                Some((status, _)) => format!("  {}", self.status(*status, width(at))),
                None => format!("  {:1$}", "-", width(at)),
            });
            let cells: String = cells.collect();
            self.text += &format!("  {:first$}{}\n", row.tool, cells.trim_end());
        }
    }

    fn unknown(&mut self, lines: &[Line]) {
        self.text += if lines.is_empty() || self.text.ends_with("\n\n") { "" } else { "\n" };
        lines.iter().for_each(|line| self.line("", line, ""));
    }

    /// A witness is never wrapped, so that it can be copied.
    fn line(&mut self, lead: &str, line: &Line, label: &str) {
        let margin = " ".repeat(lead.chars().count() + 2);
        let mut row = lead.to_owned();
        for (index, word) in line.sentence().split(' ').enumerate() {
            if index > 0 && row.chars().count() + word.chars().count() > WIDTH {
                self.text += &format!("{}\n", row.trim_end());
                row.clone_from(&margin);
            }
            row += &format!("{word} ");
        }
        self.text += &format!("{}\n", row.trim_end());
        let witness = line.witness.as_ref().map(|witness| format!("{label}: {}", witness.line()));
        if let Some(note) = witness.or(line.no_witness.map(|why| format!("no witness: {why}"))) {
            self.text += &format!("{margin}{}\n", self.paint("2", &note));
        }
    }

    fn status(&self, status: Status, width: usize) -> String {
        let colour = match status {
            Status::NotReady => "1;31",
            Status::Unknown => "33",
            Status::Ready => "32",
        };
        self.paint(colour, status.name()) + &" ".repeat(width.saturating_sub(status.name().len()))
    }

    fn paint(&self, colour: &str, text: &str) -> String {
        if self.has_colour { format!("\x1b[{colour}m{text}\x1b[0m") } else { text.into() }
    }
}
