//! A function with the prototype that the user gave, which hands its arguments to the one that was translated.

use machine::code::convention::{Arguments, Convention, Passed};
use native::declarations::spell;
use native::{Prototype, Type};

use crate::prototypes::{Shape, type_of};

/// The definition of `name`, which calls `callee`.
pub fn wrapper(
    convention: &Convention,
    name: &str,
    prototype: &Prototype,
    callee: &str,
    shape: &Shape,
) -> Option<String> {
    let mut parameters = Vec::new();
    let mut arguments = vec!["0".to_owned(); shape.parameters.len()];
    let mut places = Arguments::default();
    for (number, (parameter, kind)) in (1..).zip(&prototype.parameters) {
        let parameter = if parameter.is_empty() { format!("param_{number}") } else { parameter.clone() };
        let given = places.next(convention, matches!(kind, Type::Float(_)), convention.scalar_size(kind)?);
        for (part, given) in given.into_iter().enumerate() {
            if let Some(position) = shape.parameters.iter().position(|taken| starts_alike(*taken, given)) {
                arguments[position] =
                    argument(&parameter, kind, part, &type_of(convention, shape.parameters[position]));
            }
        }
        parameters.push(spell(kind, &parameter)?);
    }
    let list = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
    let head = spell(&prototype.result, &format!("{name}({list})"))?;
    let returns = match &prototype.result {
        Type::Void => String::new(),
        Type::Bool => "return (u8)".into(),
        kind => format!("return ({})", spell(kind, "")?),
    };
    Some(format!("\n{head}\n{{\n    {returns}{callee}({});\n}}\n", arguments.join(", ")))
}

pub fn starts_alike(a: Passed, b: Passed) -> bool {
    match (a, b) {
        (Passed::Register(a), Passed::Register(b)) => a.at == b.at,
        (Passed::Stack { offset: a, .. }, Passed::Stack { offset: b, .. }) => a == b,
        _ => false,
    }
}

/// A parameter as a value of the type `wanted`, with the same bits. On i386 a wide one has two parts.
fn argument(name: &str, kind: &Type, part: usize, wanted: &str) -> String {
    let bits = match kind {
        Type::Float(size) if wanted == format!("f{}", size * 8) => return name.to_owned(),
        Type::Float(size) => format!("BITCAST(u{0}, f{0}, {name})", size * 8),
        Type::Pointer(_) | Type::Array(..) => format!("(uptr){name}"),
        _ => name.to_owned(),
    };
    match wanted.strip_prefix('f') {
        Some(width) => format!("BITCAST({wanted}, u{width}, {bits})"),
        None if part > 0 => format!("(u64){bits} >> 32"),
        None => bits,
    }
}
