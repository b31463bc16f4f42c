//! Writes the stubs: functions that record their calls, and give generated answers.

use std::fmt::Write;

use cdecl::{Class, Count, Declared, Number, Prototype, Type};
use serde::{Deserialize, Serialize};

use super::c_types::{self, HarnessNumber, HarnessType};
use super::inputs::{Inputs, Written, read};
use super::outputs::Counts;
use crate::function::signature::{Domain, Param};

/// A stub gives this many different answers, in turn.
const ANSWERS: usize = 4;
/// Or this many, where each is an object.
const OBJECT_ANSWERS: usize = 2;
/// Declaring one of these has all that the C library prints compared as text. `guest/c/print.c` has the rest.
pub(super) const PRINTERS: [&str; 10] = [
    "printf",
    "vprintf",
    "fprintf",
    "vfprintf",
    "puts",
    "putchar",
    "__printf_chk",
    "__vprintf_chk",
    "__fprintf_chk",
    "__vfprintf_chk",
];
/// A float is drawn as one of this many steps along its range.
const FLOAT_STEPS: u32 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Called {
    /// A compiler may know what such a callee reads, and move a store to a global past the call.
    ByName { is_reached: bool },
    /// The callee may be any code, so it may read every global.
    ThroughPointer,
}

/// What a stub takes, for finding a call that gives it more.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Callee {
    pub path: String,
    pub parameters: usize,
    /// For each parameter, whether it is a float. `None` if a struct makes their registers hard to tell.
    pub floats: Option<Vec<bool>>,
    pub variadic: bool,
    /// Whether its last parameter is taken for a format, which tells what follows.
    pub formats: bool,
}

impl Callee {
    fn new(prototype: &Prototype, path: &str) -> Self {
        let is_float = |kind: &Type| match kind {
            Type::Number(number) if !number.is_wide() => Some(number.scalar().is_float()),
            Type::Pointer(_) => Some(false),
            _ => None,
        };
        let floats = match prototype.result {
            Type::Struct(_) => None,
            _ => prototype.params.iter().map(|param| is_float(&param.kind)).collect(),
        };
        let ends_in_text =
            matches!(prototype.params.last(), Some(Declared { kind: Type::Pointer(it), .. }) if it.is_text());
        let formats = prototype.variadic && ends_in_text && !path.contains("scanf");
        Self { path: path.into(), parameters: prototype.params.len(), floats, variadic: prototype.variadic, formats }
    }
}

pub(super) fn c_name(number: usize) -> String {
    format!("stub{number}")
}

/// What a stub returns in place of `answer`, with its type. An integer, or nothing, fills 64 bits. A jumbled case turns
/// over those that are not declared, which shows a caller that uses them.
fn widened(declared: &Type, answer: String) -> (Type, String) {
    let whole = Type::Number(Number::new(Class::Integer, 8, false));
    match declared {
        Type::Void => (whole, "rp_spare".into()),
        Type::Number(number) if declared.is_integer() && number.size < 8 => {
            let undeclared = u64::MAX << (8 * number.size);
            (whole, format!("(uint64_t)({})({answer}) ^ (rp_spare ? {undeclared}ull : 0)", number.c_name()))
        }
        _ => (declared.clone(), answer),
    }
}

/// Defines `DRAW_index(turn)`, which draws one more answer for the parameter that holds a stub's first few.
pub(super) fn define_draw(index: usize, param: &Param) -> String {
    let along = |low: f64, high: f64| {
        let [low, high] = [low, high].map(|end| end.clamp(f32::MIN.into(), f32::MAX.into()));
        format!("{low:e} + {:e} * rp_draw(turn, 0, {FLOAT_STEPS}) / {FLOAT_STEPS}", high - low)
    };
    let between = |(low, high): (i128, i128)| format!("rp_draw(turn, {}ull, {}ull)", low as u64, high as u64);
    let scalar = param.kind.scalar();
    let drawn = match param.domain {
        Some(Domain::Float(low, high)) => along(low, high),
        Some(Domain::Int(low, high)) => between((low, high)),
        None if scalar.is_float() => along(0.0, 1.0),
        None => between(scalar.limits()),
    };
    let kind = if scalar.size() == 1 && scalar.limits().0 == 0 { "uint8_t".into() } else { scalar.c_name() };
    format!("#define DRAW_{index}(turn) (({kind})({drawn}))\n")
}

impl Inputs<'_> {
    /// For a stub that prints: C that makes all printing fail in a case whose first answer for it is `EOF`.
    pub(super) fn failure_of_output(&self, stub: &Declared) -> Option<String> {
        let answers = *self.places.get(&format!("{}()", stub.name))?;
        let first = read(self.signature.params[answers].kind.scalar(), &format!("rp_bytes[{answers}]"), "0");
        PRINTERS.contains(&stub.name.as_str()).then(|| format!("rp_output_fails = {first} == -1;\n"))
    }

    /// Defines a function that records its call and gives generated answers. Gives its name, and C to set it up.
    /// One that the original does not reach answers with noise or null, and costs the search nothing.
    pub(super) fn stub(&mut self, prototype: &Prototype, path: &str, called: Called) -> Written<(String, String)> {
        let is_reached = called != Called::ByName { is_reached: false };
        self.signature.rich = true;
        self.compares = true;
        let was_answering = std::mem::replace(&mut self.answering, true);
        let name = c_name(self.callees.len());
        let callee = Callee::new(prototype, path);
        let formats = callee.formats;
        self.callees.push(callee);
        let counts = Counts::of_arguments(&prototype.params);
        let mut setup = format!("{name}_calls = 0;\n");
        let mut body = String::new();
        let mut answers = String::new();
        for (index, param) in prototype.params.iter().enumerate() {
            let argument = format!("a{index}");
            if formats && index + 1 == prototype.params.len() {
                let shown = format!("rp_key(\"{}\"); rp_see_formatted({argument}, &rest);", param.name);
                let _ = writeln!(body, "rp_list rest; RP_START(rest, {argument}); {shown}");
                break;
            }
            if is_reached && matches!(param.kind, Type::Struct(index) if self.structs[index].fields.is_none()) {
                return Err(format!("{path}.{} is a struct that is not defined", param.name));
            }
            body += &super::outputs::see_argument(param, &argument, &counts)?;
            if param.written && is_reached {
                let (built, written) = self.output(param, &argument, &format!("{path}.{}", param.name), &counts)?;
                setup += &built;
                answers += &written;
            }
        }
        if called == Called::ThroughPointer {
            body += "show_globals();\n";
        }
        let result = match &prototype.result {
            Type::Void => String::new(),
            Type::Number(_) if !is_reached => "*noise(rp_bits[NOISE_SEED], turn) & 1".into(),
            kind if !is_reached => format!("({}){{0}}", kind.declare("")),
            Type::Number(number) => {
                let param = self.buffer(&format!("{path}()"), number, &Count::Fixed(ANSWERS), false, false)?;
                self.answers.push(param);
                let generated = read(number.scalar(), &format!("rp_bytes[{param}]"), &format!("turn % {ANSWERS}"));
                format!("rp_draws() ? DRAW_{param}(turn) : {generated}")
            }
            kind => {
                // With one answer, a rebuild could mix up the results of two calls.
                let count = if self.is_handle(kind) { ANSWERS } else { OBJECT_ANSWERS };
                let _ = writeln!(self.top, "static {};", kind.declare(&format!("{name}_results[{count}]")));
                for index in 0..count {
                    setup += &self.build(kind, &format!("{name}_results[{index}]"), &format!("{path}()[{index}]"))?;
                }
                let may_end = matches!(kind, Type::Pointer(pointer) if pointer.nullable);
                let end = if may_end { "rp_draws() && rp_draw(turn, 0, 1) ? 0 : " } else { "" };
                format!("{end}{name}_results[turn % {count}]")
            }
        };
        let (returned, result) = widened(&prototype.result, result);
        let params = prototype.params.iter().enumerate().map(|(index, it)| it.kind.declare(&format!("a{index}")));
        let params = params.collect::<Vec<_>>().join(", ") + if prototype.variadic { ", ..." } else { "" };
        let convention = c_types::convention(prototype);
        let _ = write!(
            self.top,
            "static size_t {name}_calls;\nstatic {convention} {} {{\nsize_t turn = {name}_calls++;\n\
             rp_begin_call(); rp_open('{{'); rp_key(\"call\"); rp_see_text(\"{path}\");\n\
             {body}show_reached(); rp_close(); rp_forget();\n\
             {answers}return {result};\n}}\n",
            returned.declare(&format!("{name}({params})")),
        );
        self.answering = was_answering;
        Ok((name, setup))
    }

    fn is_handle(&self, kind: &Type) -> bool {
        let opaque = |to: &Type| match to {
            Type::Struct(index) => self.structs[*index].fields.is_none(),
            to => matches!(to, Type::Void),
        };
        matches!(kind, Type::Pointer(pointer) if pointer.count.is_none() && opaque(&pointer.to))
    }

    /// What a stub writes through an `_Out_` parameter: C to set it up, and C to write it.
    fn output(&mut self, param: &Declared, argument: &str, path: &str, counts: &Counts) -> Written<(String, String)> {
        let Type::Pointer(pointer) = &param.kind else {
            return Err(format!("{path} is written, so it must be a pointer"));
        };
        let element = pointer.element();
        let count = counts.of(pointer)?.unwrap_or("1".into());
        let store = format!("answer{}", self.object()?.replace(['[', ']'], "_"));
        let kinds = match (&element, &pointer.count) {
            (Type::Number(_), None | Some(Count::Fixed(1))) => ANSWERS,
            (Type::Number(_), _) => 8 * ANSWERS + 1,
            _ if self.is_handle(&element) => ANSWERS,
            _ => OBJECT_ANSWERS,
        };
        let all = Type::Array(element.clone().into(), kinds);
        let _ = writeln!(self.top, "static {};", all.declare(&store));
        let each = format!("(&{})[i] = {store}[(turn * {count} + i) % {kinds}]", element.at(argument));
        Ok((self.build(&all, &store, path)?, format!("for (size_t i = 0; {argument} && i < {count}; i++) {each};\n")))
    }
}
