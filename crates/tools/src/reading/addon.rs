//! Pairs the names that a Node addon exports with its functions.
//!
//! An addon registers each by handing Node a name and a function, so the two are named close together: in the code
//! that calls Node, or in a table.

use miette::Result;
use serde::Serialize;
use target::{Address, ReferenceKind, Target};

const REGISTRARS: [&str; 3] = ["napi_create_function", "napi_define_properties", "napi_define_class"];
/// In a `napi_property_descriptor`, the method is two pointers after the name.
const DESCRIBED: [u64; 2] = [8, 16];

#[derive(Serialize)]
pub(super) struct Export {
    pub name: String,
    pub function: String,
    pub address: Address,
}

pub(super) fn exports(target: &Target) -> Result<Vec<Export>> {
    let registrars = target.functions(true, |name| REGISTRARS.contains(&name))?;
    if registrars.is_empty() {
        return Ok(Vec::new());
    }
    let name_at = |address: u64| {
        let text = target.string_at(Address(address)).ok()??;
        let name = text.text.get((address - text.address) as usize..)?;
        name.chars().all(|letter| letter.is_alphanumeric() || "_$".contains(letter)).then(|| name.to_owned())
    };
    let function_at =
        |address: u64| target.function_around(Address(address)).ok()?.filter(|it| it.address.0 == address);
    let mut pairs = Vec::new();
    for registrar in &registrars {
        for caller in target.callers(registrar)? {
            let used = target.references_from(caller.address.0..caller.address.0 + caller.size)?;
            let used = || used.iter().filter(|used| used.kind > ReferenceKind::Jump);
            let names: Vec<_> = used().filter_map(|used| name_at(used.to)).collect();
            let functions: Vec<_> = used().filter_map(|used| function_at(used.to)).collect();
            if names.len() == functions.len() {
                pairs.extend(names.into_iter().zip(functions));
            }
        }
    }
    for pointer in target.references()?.iter().filter(|used| used.kind == ReferenceKind::Pointer) {
        let Some(name) = name_at(pointer.to) else { continue };
        for distance in DESCRIBED {
            let next = target.references_from(pointer.from + distance..pointer.from + distance + 1)?;
            pairs.extend(next.first().and_then(|next| Some((name.clone(), function_at(next.to)?))));
        }
    }
    pairs.sort_by(|one, other| one.0.cmp(&other.0));
    pairs.dedup_by(|one, other| one.0 == other.0);
    Ok(pairs.into_iter().map(|(name, it)| Export { name, function: it.name, address: it.address }).collect())
}
