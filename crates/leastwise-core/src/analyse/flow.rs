//! Gathers what data flow needs to know of a call.

use super::Judge;
use crate::Verb;
use crate::flow::{Flow, Labels, Scene, Stakes};
use crate::json::Object;
use crate::policy::ToolView;

impl Judge<'_> {
    pub(super) fn reaches_out(&mut self, verb: Verb, target: &str) {
        if self.policy.flow().is_some() {
            self.outward.push((verb, target.into()));
        }
    }

    pub(super) fn flow(&self, tool: &ToolView, args: &Object) -> Option<Box<Flow>> {
        let scene = Scene {
            settings: self.policy.flow()?,
            levels: &self.levels,
            is_narrowed: !self.policy.narrowing.is_empty(),
            tool,
            args,
            outward: &self.outward,
            runs: &self.footprint.runs,
            edits: self.findings.edits,
        };
        Some(Box::new(Flow { stakes: Stakes::of(&scene), labels: Labels::of(tool) }))
    }
}
