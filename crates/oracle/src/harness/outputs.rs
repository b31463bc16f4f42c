//! Writes the C that shows a value to the comparison.

use std::fmt::Write;

use super::inputs::Written;
use super::types::{Count, Declared, Number, Pointer, Struct, Type};
use crate::function::scalar::Scalar;
use crate::spelling::suggestion;

/// The integers that a `__counted_by` can name here, each with its expression.
#[derive(Default)]
pub(super) struct Counts(Vec<(String, String)>);

impl Counts {
    /// A pointer to an integer counts by what it points to, as an output length does.
    fn among(all: &[Declared], place: impl Fn(usize) -> String) -> Self {
        let count = |(index, it): (usize, &Declared)| match &it.kind {
            Type::Pointer(pointer) if pointer.to.is_integer() => Some((it.name.clone(), pointer.to.at(&place(index)))),
            kind => kind.is_integer().then(|| (it.name.clone(), place(index))),
        };
        Self(all.iter().enumerate().filter_map(count).collect())
    }

    pub(super) fn of_arguments(params: &[Declared]) -> Self {
        Self::among(params, |index| format!("a{index}"))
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
    match number.scalar {
        Scalar::F32 => format!("rp_f32_bits({value})"),
        Scalar::F64 => format!("rp_f64_bits({value})"),
        Scalar::Bool => format!("(uint8_t){value}"),
        scalar => format!("({}){value}", scalar.c_name()),
    }
}

pub(super) fn see(kind: &Type, value: &str, counts: &Counts) -> Written<String> {
    Ok(match kind {
        Type::Number(number) => match number.scalar {
            _ if number.is_wide_float() => format!("rp_see_f80({value});"),
            Scalar::F32 => format!("rp_see_f32({value});"),
            Scalar::F64 => format!("rp_see_f64({value});"),
            Scalar::Int { signed: true, .. } => format!("rp_see_int({});", bits(number, value)),
            _ => format!("rp_see_uint({});", bits(number, value)),
        },
        Type::Struct(index) => format!("see{index}(&{value});"),
        Type::Array(of, count) => see_object(of, value, Some(&count.to_string()), counts)?,
        Type::Pointer(pointer) => format!("if (!rp_see_place({value})) {{ {} }}", contents(pointer, value, counts)?),
        Type::Void | Type::Function(_) => "rp_see_untyped();".into(),
    })
}

/// One object at `pointer`, or with a `count`, a list of them.
pub(super) fn see_object(kind: &Type, pointer: &str, count: Option<&str>, counts: &Counts) -> Written<String> {
    match (kind, count) {
        (_, None) => see(kind, &kind.at(pointer), counts),
        (Type::Number(number), Some(count)) if number.scalar.size() == 1 => {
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

/// Defines each struct, with `seeN` to show it and `padN` to notice a write between its fields.
pub(super) fn define(structs: &[Struct]) -> Written<String> {
    let (mut types, mut functions, mut defined) = (String::new(), String::new(), vec![false; structs.len()]);
    for index in 0..structs.len() {
        define_type(structs, index, &mut defined, &mut types);
        let fields = structs[index].fields.as_deref();
        let (counts, complete) =
            (Counts::among(fields.unwrap_or_default(), |at| format!("s->f{at}")), fields.is_some());
        let _ = writeln!(
            types,
            "enum {{ DEFINED{index} = {} }};\nstatic inline void see{index}(const struct s{index} *);",
            u8::from(complete)
        );
        let (mut shown, mut blanked) = (String::new(), String::new());
        for (at, field) in fields.into_iter().flatten().enumerate() {
            let place = format!("s->f{at}");
            let value =
                see(&field.kind, &place, &counts).map_err(|why| format!("in struct {}, {why}", structs[index].name))?;
            let _ = writeln!(shown, "rp_key(\"{}\"); {value}", field.name);
            let _ = writeln!(blanked, "__builtin_memset(&s.f{at}, RP_FILL, sizeof s.f{at});");
        }
        let shown = if complete { format!("rp_open('{{');\n{shown}rp_close();") } else { "rp_see_untyped();".into() };
        let _ = writeln!(functions, "static inline void see{index}(const struct s{index} *s) {{\n{shown}\n}}");
        let check = "rp_check_padding(&s, sizeof s);";
        let _ = writeln!(
            functions,
            "static inline void pad{index}(const void *p) {{\nstruct s{index} s;\n__builtin_memcpy(&s, p, sizeof s);\n{blanked}{check}\n}}"
        );
    }
    Ok(types + &functions)
}

/// After the structs that it holds.
fn define_type(structs: &[Struct], index: usize, defined: &mut [bool], text: &mut String) {
    if std::mem::replace(&mut defined[index], true) {
        return;
    }
    let mut fields = String::new();
    for (at, field) in structs[index].fields.iter().flatten().enumerate() {
        let mut kind = &field.kind;
        while let Type::Array(of, _) = kind {
            kind = of;
        }
        if let Type::Struct(inner) = kind {
            define_type(structs, *inner, defined, text);
        }
        let _ = write!(fields, "{}; ", field.kind.declare(&format!("f{at}")));
    }
    let packing = structs[index].packing.map(|bytes| bytes.to_string()).unwrap_or_default();
    let _ = writeln!(text, "#pragma pack({packing})\nstruct s{index} {{ {fields}}};\n#pragma pack()");
}
