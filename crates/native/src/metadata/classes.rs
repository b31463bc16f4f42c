//! C++ run-time type information, which names virtual tables and the functions in them.
//!
//! Both the Itanium ABI and MSVC put a pointer to the type's description just before a table's first function.

use crate::Memory;
use crate::demangle::demangle;
use crate::image::{Image, Rank, Symbol};

/// `pointers` are the addresses stored in data, each after the place that holds it.
pub(crate) fn read(image: &mut Image, memory: &Memory, pointers: &[(u64, u64)]) {
    let word = u64::from(memory.processor.word());
    let is_method = |slot: u64| memory.pointer(slot).filter(|to| memory.is_code(*to) || memory.is_import(*to));
    let mut tables = Vec::new();
    for (slot, description) in pointers.iter().filter(|(_, to)| !memory.is_code(*to)) {
        let first = slot + word;
        let class = is_method(first)
            .and_then(|_| itanium(memory, *slot, *description).or_else(|| msvc(image, memory, *description)));
        if let Some(class) = class {
            let methods: Vec<_> = (0..4096).map_while(|place| is_method(first + place * word)).collect();
            tables.push((class, first, methods));
        }
    }
    // An inherited function is in several tables. The shortest is likeliest to be its own class's.
    tables.sort_by_key(|(_, _, methods)| methods.len());
    for (class, address, methods) in tables {
        image.symbols.push(Symbol::data(
            address,
            methods.len() as u64 * word,
            format!("{class}::vtable"),
            Rank::Derived,
        ));
        let own = methods.into_iter().enumerate().filter(|(_, method)| memory.is_code(*method));
        image.symbols.extend(
            own.map(|(place, method)| Symbol::function(method, 0, format!("{class}::virtual_{place}"), Rank::Derived)),
        );
    }
}

fn itanium(memory: &Memory, slot: u64, description: u64) -> Option<String> {
    let word = memory.processor.word();
    memory.signed(slot.checked_sub(word.into())?, word).filter(|to_top| (-0x10_0000..=0).contains(to_top))?;
    memory.region(memory.pointer(description)?)?;
    let name = memory.text(memory.pointer(description + u64::from(word))?)?.trim_start_matches('*');
    name.starts_with(|first: char| first.is_ascii_digit() || "NSZ".contains(first)).then_some(())?;
    Some(demangle(&format!("_ZTS{name}"))?.strip_prefix("typeinfo name for ")?.chars().take(256).collect())
}

fn msvc(image: &Image, memory: &Memory, locator: u64) -> Option<String> {
    let word = u64::from(memory.processor.word());
    let stored = memory.number(locator.checked_add(12)?, 4).filter(|_| image.machine.windows)?;
    let description = if word == 8 { image.base.checked_add(stored)? } else { stored };
    let name = memory.text(description.checked_add(2 * word)?)?;
    let name = name.strip_prefix(".?AV").or(name.strip_prefix(".?AU"))?;
    Some(demangle(&format!("?x@{name}3HA"))?.strip_suffix("::x")?.chars().take(256).collect())
}
