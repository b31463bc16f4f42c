//! Writes the C that shows a value to the comparison.

use cdecl::{Count, Declared, Number, Pointer, Type};

use super::c_types::{HarnessNumber, HarnessType};
use super::inputs::Written;
use crate::function::scalar::Scalar;
use crate::spelling::suggestion;

/// The integers that a `__counted_by` can name here, each with its expression.
#[derive(Default)]
pub(super) struct Counts(Vec<(String, String)>);

impl Counts {
    /// A pointer to an integer counts by what it points to, as an output length does.
    pub(super) fn among<'a>(all: impl Iterator<Item = (&'a String, &'a Type)>, prefix: &str) -> Self {
        let count = |(index, (name, kind)): (usize, (&String, &Type))| {
            let place = format!("{prefix}{index}");
            match kind {
                Type::Pointer(pointer) if pointer.to.is_integer() => Some((name.clone(), pointer.to.at(&place))),
                kind => kind.is_integer().then(|| (name.clone(), place)),
            }
        };
        Self(all.enumerate().filter_map(count).collect())
    }

    pub(super) fn of_arguments(params: &[Declared]) -> Self {
        Self::among(params.iter().map(|param| (&param.name, &param.kind)), "a")
    }

    pub(super) fn of(&self, pointer: &Pointer) -> Written<Option<String>> {
        let Some(Count::Named(name)) = &pointer.count else {
            return Ok(if let Some(Count::Fixed(count)) = pointer.count { Some(count.to_string()) } else { None });
        };
        let found = self.0.iter().find(|(known, _)| known == name);
        found.map(|(_, count)| Some(format!("(size_t)({count} > 0 ? {count} : 0)"))).ok_or_else(|| {
            let known: Vec<_> = self.0.iter().map(|(known, _)| known).collect();
            format!("the length {name:?} is not an integer beside its pointer{}", suggestion(name, &known))
        })
    }
}

/// A number as wide as the original has it.
pub(super) fn bits(number: &Number, value: &str) -> String {
    match number.scalar() {
        Scalar::F32 => format!("rp_f32_bits({value})"),
        Scalar::F64 => format!("rp_f64_bits({value})"),
        Scalar::Bool => format!("(uint8_t){value}"),
        scalar => format!("({}){value}", scalar.c_name()),
    }
}

/// Whether it is an array of `char` with room for a letter and a NUL.
pub(super) fn is_string(kind: &Type) -> bool {
    matches!(kind, Type::Array(of, 2..) if matches!(**of, Type::Number(number) if number.is_char()))
}

pub(super) fn see(kind: &Type, value: &str, counts: &Counts) -> Written<String> {
    Ok(match kind {
        Type::Number(number) => match number.scalar() {
            _ if number.size == 16 => "rp_see_untyped();".into(),
            _ if number.is_wide() => format!("rp_see_f80({value});"),
            Scalar::F32 => format!("rp_see_f32({value});"),
            Scalar::F64 => format!("rp_see_f64({value});"),
            Scalar::Int { signed: true, .. } => format!("rp_see_int({});", bits(number, value)),
            _ => format!("rp_see_uint({});", bits(number, value)),
        },
        Type::Struct(index) => format!("see{index}(&{value});"),
        Type::Array(_, 0) => "rp_see_untyped();".into(),
        Type::Array(_, count) if is_string(kind) => format!("see_chars({value}, {count});"),
        Type::Array(of, count) => see_object(of, value, Some(&count.to_string()), counts)?,
        Type::Pointer(pointer) => format!("if (!rp_see_place({value})) {{ {} }}", contents(pointer, value, counts)?),
        Type::Void | Type::Function(_) => "rp_see_untyped();".into(),
    })
}

/// One object at `pointer`, or with a `count`, a list of them.
pub(super) fn see_object(kind: &Type, pointer: &str, count: Option<&str>, counts: &Counts) -> Written<String> {
    match (kind, count) {
        (_, None) => see(kind, &kind.at(pointer), counts),
        (Type::Number(number), Some(count)) if number.scalar().size() == 1 => {
            Ok(format!("rp_see_bytes({pointer}, {count});"))
        }
        (_, Some(count)) => {
            // An inner loop's expression is longer than its outer's, which gives each its own index.
            let index = format!("i{}", pointer.len());
            let each = see(kind, &format!("(&{})[{index}]", kind.at(pointer)), counts)?;
            Ok(format!("rp_open('['); for (size_t {index} = 0; {index} < {count}; {index}++) {{ {each} }} rp_close();"))
        }
    }
}

/// What a pointer that is not null points to.
fn contents(pointer: &Pointer, value: &str, counts: &Counts) -> Written<String> {
    Ok(match (counts.of(pointer)?, &pointer.to) {
        (Some(count), _) => see_object(&pointer.element(), value, Some(&count), counts)?,
        _ if pointer.is_text() => format!("rp_see_text({value});"),
        (_, Type::Struct(index)) => format!("if (rp_follow({value})) see{index}({value});"),
        (_, Type::Pointer(_) | Type::Array(..)) => see_object(&pointer.to, value, None, counts)?,
        _ => "rp_see_untyped();".into(),
    })
}

/// A stub's argument. What it points to is shown as it is now, since the real callee could read it.
/// The given objects to which it leads are left to `show_reached`.
pub(super) fn see_argument(param: &Declared, value: &str, counts: &Counts) -> Written<String> {
    let shown = match &param.kind {
        Type::Pointer(_) if !param.read => format!("rp_see_output({value});"),
        Type::Pointer(pointer) if pointer.count.is_some() || pointer.is_text() => {
            format!(
                "rp_hand_over({value}); if ({value}) {{ {} }} else rp_see_null();",
                contents(pointer, value, counts)?
            )
        }
        Type::Pointer(pointer) if let Type::Struct(index) = pointer.to => format!(
            "if (!rp_see_place({value})) see{index}({value}); \
             else if ({value} && DEFINED{index} && !rp_is_writable({value})) {{ rp_key(\"*{}\"); see{index}({value}); }}",
            param.name
        ),
        kind => see(kind, value, counts)?,
    };
    Ok(format!("rp_key(\"{}\"); {shown}\n", param.name))
}
