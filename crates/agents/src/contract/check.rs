//! Checks a report against the target. Each problem is worded for the specialist who must mend it.

use miette::{Result, miette};
use tools::{Context, Failure};

use super::app::Within;
use super::source::file_among;
use super::{Contract, Function, Label, Report};
use crate::halt::Halt;
use crate::package::Package;
use crate::seat::Seat;
use crate::subject::is_companion;
use crate::{probe, vectors};

/// These tools say what an agent did or was told, not what the target holds.
const NOT_OBSERVATIONS: [&str; 8] =
    ["check_spec", "write_file", "edit_file", "ask", "request_network", "request_names", "decline", "delegate"];

pub fn check(seat: &Seat, package: &Package, text: String) -> Result<Report> {
    let run = &seat.run;
    let context = &seat.context;
    let selected = run.subject.select(&package.files)?;
    let files: Vec<String> = selected.keys().filter(|name| !is_companion(name, &selected)).cloned().collect();
    let hashes = selected.iter().map(|(name, path)| (name.clone(), context.file_hash(path).unwrap_or_default()));
    let (prose, contract) = Contract::parse(context, &text);
    let mut report = Report { text: prose.to_owned(), files: hashes.collect(), ..Report::default() };
    let mut contract = match contract {
        Ok(contract) => contract,
        Err(problem) => return Ok(Report { text: text.clone(), problems: vec![problem.to_string()], ..report }),
    };

    let mut note = |what: String, checked: Result<()>| {
        if let Err(error) = checked {
            let Failure { message, hint, .. } = Failure::from(&error);
            report
                .problems
                .push(format!("{what}: {message}{}", hint.map(|hint| format!(" ({hint})")).unwrap_or_default()));
        }
    };
    for id in reflex::citations(prose) {
        note("the prose".into(), check_evidence(context, &[id.to_owned()], false));
    }
    for function in &contract.functions {
        note(format!("function {}", function.name), check_function(context, &files, function));
        note(format!("function {}", function.name), check_evidence(context, &function.evidence, false));
    }
    for constant in &contract.constants {
        note(format!("constant {}", constant.name), constant.check(context, &files));
    }
    for (number, claim) in (1..).zip(&contract.claims) {
        note(format!("claim {number}"), claim.source.check(context, &files));
        note(format!("claim {number}"), check_evidence(context, &claim.evidence, claim.kind != Label::Unknown));
    }
    let questions: Vec<String> = package.numbered_questions().into_iter().map(|(id, _)| id).collect();
    let open = run.memory.all_questions(&run.state());
    for closed in &contract.closes {
        let known = questions.contains(&closed.question) || open.contains_key(&closed.question);
        let checked = match known {
            false => Err(miette!("that is not the id of a question; the package has {}", questions.join(", "))),
            true if closed.answer.trim().is_empty() => Err(miette!("its answer is empty")),
            true => check_evidence(context, &closed.evidence, true),
        };
        note(format!("closes {:?}", closed.question), checked);
    }
    if !contract.closes.iter().any(|closed| questions.contains(&closed.question)) {
        note(
            "closes".into(),
            Err(miette!("the contract answers none of the package's questions ({})", questions.join(", "))),
        );
    }
    for (what, checked) in vectors::confirm(context, &files, &mut contract) {
        note(what, checked);
    }
    // Checks that Ctrl-C cut short are no fault of the specialist's.
    context.cancel.check().map_err(Halt::fatal)?;
    let is_closed = |id: &String| contract.closes.iter().any(|closed| closed.question == *id);
    let unanswered = package.numbered_questions().into_iter().filter(|(id, _)| !is_closed(id));
    let unanswered = unanswered.map(|(id, text)| format!("{id}: {text}")).collect();
    Ok(Report { contract: Some(contract), unanswered, ..report })
}

fn check_evidence(context: &Context, ids: &[String], needed: bool) -> Result<()> {
    let mut observed = false;
    for id in ids {
        let evidence = context.ledger.find_evidence(id)?;
        let evidence =
            evidence.ok_or_else(|| miette!("there is no evidence {id}; cite only ids that your tool results gave"))?;
        for (name, hash) in &evidence.targets {
            if context.target_hash(name).is_ok_and(|own| own != *hash) {
                return Err(miette!("{id} is about another version of {name}"));
            }
        }
        observed |= !NOT_OBSERVATIONS.contains(&evidence.tool.as_str());
    }
    if needed && !observed { Err(miette!("it cites no evidence from the target")) } else { Ok(()) }
}

fn check_function(context: &Context, files: &[String], function: &Function) -> Result<()> {
    function.source.check(context, files)?;
    match &function.signature {
        Some(signature) => oracle::Function::check_form(signature, &function.domain, &function.declare)?,
        None => function.domain.iter().try_for_each(|domain| oracle::Domain::read(domain).map(drop))?,
    }
    if function.source.lines.is_some() || Within::of(context, files, &function.source, Some(&function.name))?.is_some()
    {
        return Ok(());
    }
    let file = file_among(function.source.file.as_ref(), files)?;
    let named = probe::function_address(context, file, &function.name);
    match (function.source.address()?, named) {
        (None, named) => named.map(drop),
        (Some(address), Ok(start)) if start != address => Err(miette!("it starts at {start:#x}, not at {address:#x}")),
        (Some(_), Ok(_)) => Ok(()),
        // The name is the specialist's own, for a function that the target does not name.
        (Some(address), Err(_)) => match probe::function_address(context, file, &format!("{address:#x}"))? {
            start if start == address => Ok(()),
            start => Err(miette!("{address:#x} is inside the function that starts at {start:#x}")),
        },
    }
}
