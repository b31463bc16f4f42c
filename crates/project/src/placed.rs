//! A check of a function with no signature: which function it is, and what the rebuild's names mean.

use std::borrow::Cow;
use std::sync::Arc;

use matching::{Comment, Marker};
use miette::Result;
use oracle::{Compiler, Domain, Index, Indexed, Name, Placed, Subject};
use target::Target;

use crate::Context;
use crate::bytes::{ByteCheck, Workshop};
use crate::check::{Check, Prepared, usage};
use crate::state::State;

pub(crate) struct Opened(pub Arc<Target>);

impl std::fmt::Debug for Opened {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0.name)
    }
}

impl Indexed for Opened {
    fn index(&self) -> Result<Index<'_>> {
        let target = &self.0;
        Ok(Index {
            summary: Cow::Borrowed(&target.summary),
            functions: target.records()?.into(),
            data: target.data()?.into(),
            patches: target.patches()?.into(),
            references: target.references()?.into(),
        })
    }
}

/// What an address comment says that a name means.
pub(crate) fn name_in(comment: &Comment) -> Option<Name> {
    let is_named = comment.marker != Marker::Vtable && !comment.name.is_empty();
    is_named.then(|| Name { name: comment.name.clone(), address: comment.address, size: None })
}

/// The function of a check with a signature and no state, for the solver.
pub(crate) fn solvable(context: &Context, prepared: &Prepared) -> Option<Placed> {
    let Subject::Function(function) = &prepared.subject else { return None };
    if prepared.check.state != State::default() {
        return None;
    }
    let target = context.open_target(&prepared.check.original).ok()?;
    Some(Placed {
        name: function.name.clone(),
        address: function.address,
        aliases: Vec::new(),
        names: Vec::new(),
        domains: Vec::new(),
        compiler: Compiler::new(target.summary.machine).ok()?,
        indexed: Arc::new(Opened(target)),
    })
}

/// Names are found as `match` finds them: in the file's symbols, annotations, the symbol map and address comments.
pub(crate) fn locate(context: &Context, check: &Check) -> Result<Placed> {
    if check.state != State::default() || check.build.is_some() {
        let help =
            "add --signature, or leave them out: a check in place makes up every global and every callee's answer";
        return Err(usage("a header, declarations, stubs and a build command are for a check with a signature", help));
    }
    let asked =
        ByteCheck { original: Some(check.original.clone()), function: check.function.clone(), ..ByteCheck::default() };
    let workshop = Workshop::open(context, &asked, None)?;
    let (name, address) = workshop.function(&asked)?;
    let target = workshop.target.clone();

    let mut names = workshop.names();
    // A static's name means something only in its own file.
    let own =
        context.files.read(&check.rebuild).map(|bytes| matching::comments(&check.rebuild, &bytes)).unwrap_or_default();
    names.extend(own.iter().filter_map(name_in));

    let mut aliases: Vec<_> = names.iter().filter(|it| it.address == address).map(|it| it.name.clone()).collect();
    let records = target.records()?;
    if let Ok(place) = records.binary_search_by_key(&address, |record| record.address) {
        aliases.extend(records[place].aliases.iter().chain([&records[place].name]).cloned());
    }
    Ok(Placed {
        name,
        address,
        aliases,
        names,
        domains: check.domain.iter().map(|domain| Domain::read(domain)).collect::<Result<_>>()?,
        compiler: Compiler::new(target.summary.machine)?,
        indexed: Arc::new(Opened(target)),
    })
}
