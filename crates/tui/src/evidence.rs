//! The page that a citation opens.

use desk::EvidenceView;

use crate::action::act;
use crate::app::App;
use crate::para::{blank, link, para};
use crate::rich::{code, field, limitations};
use crate::sheet::Sheet;
use crate::verdict;

/// An input such as a whole file is cut to this many characters.
const LONGEST_INPUT: usize = 20_000;

impl App {
    /// The evidence of a check opens as its picture.
    pub fn show_evidence(&mut self, id: &str) {
        let id = id.to_owned();
        self.fetch("Reading the evidence", move |desk| {
            let evidence = desk.evidence(&id)?;
            if !evidence.is_verdict {
                return Ok(sheet(&evidence));
            }
            let mut paras = verdict::paras(&desk.picture(&id)?);
            let record = link("The record of this call", act(move |app| app.open(sheet(&evidence))));
            paras.extend([blank(), para([record])]);
            Ok(Sheet::new(format!("Verdict {id}"), paras))
        });
    }
}

fn sheet(evidence: &EvidenceView) -> Sheet {
    let width = evidence.input.iter().map(|(name, _)| name.len()).fold(7, usize::max).min(16);
    let mut paras = field("tool", width, &evidence.tool);
    for (name, value) in &evidence.input {
        let cut =
            if value.chars().nth(LONGEST_INPUT).is_some() { "… (`reprove evidence show` has it all)" } else { "" };
        paras.extend(field(name, width, &format!("{value:.LONGEST_INPUT$}{cut}")));
    }
    paras.extend(evidence.targets.iter().flat_map(|(name, hash)| field("SHA-256", width, &format!("{hash} {name}"))));
    paras.extend(limitations(&evidence.limitations));
    paras.push(blank());
    paras.extend(evidence.lines.iter().map(code));
    Sheet::new(format!("Evidence {}", evidence.id), paras)
}
