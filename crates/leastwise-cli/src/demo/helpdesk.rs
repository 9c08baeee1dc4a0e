//! A helpdesk that checks nothing itself: the gate is all that keeps its tenants apart.

use std::path::PathBuf;

use anyhow::{Context, bail};
use leastwise::{Json, Permit};

pub struct Helpdesk {
    file: PathBuf,
}

impl Helpdesk {
    pub fn new(file: PathBuf) -> Self {
        Self { file }
    }

    pub fn run(&self, permit: &Permit) -> anyhow::Result<String> {
        let Json::Object(mut tickets) = Json::parse(fs_err::read(&self.file)?)? else {
            bail!("the ticket file holds no object");
        };
        let id = permit.args().get("ticket_id").and_then(Json::as_str).context("no ticket id")?;
        let Some(Json::Object(ticket)) = tickets.get_mut(id) else { bail!("no ticket {id}") };
        let mut append = |list: &str, argument| {
            let earlier = ticket.get(list).map_or(&[][..], Json::items).iter();
            ticket.insert(
                list,
                earlier.chain(permit.args().get(argument)).cloned().collect::<Vec<_>>(),
            );
        };
        match permit.tool() {
            "read_ticket" => {}
            "add_note" => append("notes", "note"),
            "email_customer" => append("replies", "body"),
            "delete_ticket" => drop(tickets.remove(id)),
            other => bail!("no tool {other}"),
        }
        let answer = tickets.get(id).map_or_else(|| format!("deleted {id}"), Json::to_string);
        fs_err::write(&self.file, Json::from(tickets).to_string())?;
        Ok(answer)
    }
}
