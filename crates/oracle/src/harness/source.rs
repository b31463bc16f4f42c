//! Writes a check's harness: C that builds the state, makes the call and shows the outcome, on any platform.

use std::fmt::Write;

use super::inputs::{Inputs, MAX_STRUCTS, Written};
use super::outputs::{self, Counts};
use super::stubs::{self, Callee};
use super::types::{Convention, Declared, Number, Prototype, Struct, Type};
use crate::function::scalar::Scalar;
use crate::function::signature::{Domain, Kind, Length, Param, Share};
use crate::spelling::suggestion;

/// Spare arguments follow the declared ones, to show whether the original reads one.
const SPARE: usize = 6;
const SPARE_FLOATS: usize = 8;
/// An argument may be given one of this many other objects, in one case of this many.
const MAX_SHARED: usize = 12;
const SHARED_ONE_IN: usize = 4;

pub(super) struct Plan<'a> {
    pub structs: &'a [Struct],
    pub prototype: &'a Prototype,
    pub globals: &'a [Declared],
    pub stubs: &'a [Declared],
    pub stepped: bool,
    pub driven: bool,
    pub x87: u16,
}

pub(super) struct Source {
    pub text: String,
    pub params: Vec<Param>,
    pub guards: Vec<usize>,
    /// How many of the parameters are the state's own values.
    pub values: usize,
    pub repeats: Vec<(usize, i128)>,
    pub shares: Vec<Share>,
    pub restricted: Vec<usize>,
    /// The parameters that hold a stub's numeric answers.
    pub answers: Vec<usize>,
    pub rich: bool,
    pub compares: bool,
    pub recursed: bool,
    pub callees: Vec<Callee>,
}

impl Plan<'_> {
    pub(super) fn write(&self, depth: usize) -> Written<Source> {
        let (mut inputs, mut build, mut reset) = (Inputs::new(self.structs, depth), String::new(), String::new());
        let mut first_values = String::new();
        let (mut offers, mut places, result) = (String::new(), "0".to_owned(), &self.prototype.result);
        inputs.rich = self.stepped || self.driven || !self.globals.is_empty();
        inputs.rich |= !matches!(result, Type::Void) && !matches!(result, Type::Number(it) if !it.is_wide_float());
        inputs.compares = !self.globals.is_empty() || !matches!(result, Type::Void) || self.driven;
        if self.stepped {
            inputs.add("steps", Kind::Value(Scalar::Int { bytes: 4, signed: false }))?;
        }
        for (index, param) in self.prototype.params.iter().enumerate() {
            let _ = writeln!(inputs.top, "static {};", param.kind.declare(&format!("a{index}")));
            build += &inputs.build(&param.kind, &format!("a{index}"), &param.name)?;
        }
        for (index, global) in (1..).zip(self.globals) {
            let (place, name) = (global.kind.at(&format!("rp_places[{index}]")), &global.name);
            let _ = writeln!(inputs.top, "static {};", global.kind.declare(&format!("g{index}")));
            let shown = outputs::see(&global.kind, &place, &Counts::default())?;
            let _ = writeln!(inputs.show, "rp_key(\"{name}\"); {shown}");
            let _ = writeln!(
                first_values,
                "if (global + 1 == {index} && rp_places[{index}] != &g{index}) {{ rp_key(\"{name}\"); {shown} }}"
            );
            build += &inputs.member(&global.kind, &place, name)?;
            let _ = writeln!(reset, "rp_reset_global(rp_places[{index}], sizeof {place});");
            let _ = write!(places, ", &g{index}");
            let _ = write!(
                offers,
                "{{\"global:{name}\", &g{index}}}, {{\"size:{name}\", (void *)(sizeof g{index} + 1)}}, "
            );
        }
        let mut failure = None;
        for stub in self.stubs {
            let Type::Function(prototype) = &stub.kind else { continue };
            let (function, setup) = inputs.stub(prototype, &stub.name)?;
            build += &setup;
            let _ = write!(offers, "{{\"stub:{}\", {function}}}, ", stub.name);
            failure = failure.or_else(|| inputs.failure_of_output(stub));
        }
        build += &failure.unwrap_or_default();
        for number in 0..inputs.callees.len() {
            let _ = write!(offers, "{{\"callee:{number}\", {}}}, ", stubs::c_name(number));
        }
        let values = inputs.params.len();
        let mut text = "#include \"guest.h\"\n".to_owned();
        let mut repeats = Vec::new();
        for (length, param) in measure(&mut inputs)? {
            let _ = writeln!(text, "#define LENGTH_{length} {param}");
            if !repeats.contains(&(param, MAX_STRUCTS as i128)) {
                repeats.push((param, MAX_STRUCTS as i128));
            }
        }
        // These come last, so that a case that lists its values in order need not know of them.
        for (list, name) in inputs.lists.clone().iter().enumerate() {
            let param = inputs.add(name, Kind::Value(Scalar::Int { bytes: 4, signed: false }))?;
            let _ = writeln!(text, "#define MORE_{list} {param}");
            repeats.push((param, 0));
        }
        let shares = self.share(&mut inputs, &mut build)?;
        let shape: String = inputs.params.iter().map(|param| if param.kind.is_pointer() { 'p' } else { 'v' }).collect();
        let _ = write!(
            text,
            "{}static void *o[{}];\nstatic void show_reached(void);\n{}\
             static void show_reached(void) {{\nfor (int more = 1; more--;) {{\n{}}}\n}}\n\
             const char rp_shape[] = \"{shape}\";\nconst int rp_plain = {}, rp_driven = {};\n\
             const rp_offer rp_stubs[] = {{{offers}{{0, 0}}}};\nvoid *rp_places[] = {{{places}}};\n\
             void rp_case(void) {{\n__builtin_memset(o, 0, sizeof o);\n{build}rp_seal();\n{}}}\n\
             void rp_reset_globals(void) {{\n{reset}}}\nvoid rp_see_first_value(int global) {{\n{first_values}}}\n",
            outputs::define(self.structs)?,
            inputs.objects + 1,
            inputs.top,
            inputs.reached,
            u8::from(!inputs.rich),
            u8::from(self.driven),
            if inputs.rich { self.rich_body(&inputs)? } else { self.plain_body(&inputs) },
        );
        let Inputs { params, guards, answers, rich, compares, recursed, callees, .. } = inputs;
        let restricted = (0..params.len())
            .filter(|index| params[*index].kind.is_pointer() && !self.may_overlap(&params[*index]))
            .collect();
        Ok(Source {
            text,
            params,
            guards,
            values,
            repeats,
            shares,
            restricted,
            answers,
            rich,
            compares,
            recursed,
            callees,
        })
    }

    /// Only the function's own buffers are laid over each other, and only where both sides lay them out alike.
    fn may_overlap(&self, buffer: &Param) -> bool {
        let is_free = |kind: &Type| match kind {
            Type::Pointer(it) => !it.restricted && matches!(it.element(), Type::Number(Number { adapts: None, .. })),
            _ => false,
        };
        self.prototype.params.iter().any(|param| param.name == buffer.name && is_free(&param.kind))
    }

    /// Lets each argument that points to one struct point to another of its kind in the state instead.
    fn share(&self, inputs: &mut Inputs<'_>, build: &mut String) -> Written<Vec<Share>> {
        let params = &self.prototype.params;
        let mut shares = Vec::new();
        for (index, param) in params.iter().enumerate() {
            let Type::Pointer(pointer) = &param.kind else { continue };
            let Type::Struct(kind) = pointer.to else { continue };
            if pointer.restricted || pointer.count.is_some() {
                continue;
            }
            let is_barred = |path: &str, place: usize, other: &Declared| {
                let Type::Pointer(theirs) = &other.kind else { return false };
                let is_within = path == other.name || super::seen::is_behind(path, &other.name);
                // Of two arguments, one is enough to take the other's object: a const one, or else the later.
                let is_taker = theirs.count.is_none() && (theirs.constant, place) > (pointer.constant, index);
                (is_within && (place == index || theirs.restricted)) || (path == other.name && is_taker)
            };
            let mut others = inputs.instances.clone();
            others.retain(|it| {
                it.kind == kind && !params.iter().enumerate().any(|(place, other)| is_barred(&it.path, place, other))
            });
            others.sort_by_key(|it| it.path.matches(['.', '[']).count());
            others.truncate(MAX_SHARED);
            if others.is_empty() {
                continue;
            }
            let choice = inputs.add(&format!("{} is", param.name), Kind::Value(Scalar::BYTE))?;
            inputs.params[choice].domain = Some(Domain::Int(0, (others.len() * SHARED_ONE_IN) as i128));
            let writable = u8::from(!pointer.constant);
            for (number, other) in (1..).zip(&others) {
                let shared = format!("rp_share(a{index}, {}, sizeof(struct s{kind}), {writable})", other.object);
                let _ = writeln!(build, "if (rp_bits[{choice}] == {number}) a{index} = {shared};");
            }
            shares.push(Share { param: choice, objects: others.into_iter().map(|it| it.path).collect() });
        }
        Ok(shares)
    }

    fn call(&self, inputs: &Inputs<'_>) -> String {
        let Prototype { result, params, convention, .. } = self.prototype;
        if self.driven {
            let data = inputs.params.iter().position(|param| param.name == "data").unwrap_or_default();
            return format!("rp_begin_step({}); rp_drive(rp_places[0], {data}); rp_end_step();\n", self.x87);
        }
        let mut arguments: Vec<_> =
            params.iter().enumerate().map(|(index, it)| (it.kind.declare_argument(""), format!("a{index}"))).collect();
        // Where the callee takes its arguments off the stack, only registers can be spare.
        let spare = match convention {
            Convention::Cdecl => SPARE,
            Convention::Fastcall => 2usize.saturating_sub(params.len()),
            _ => 0,
        };
        arguments.extend((0..spare).map(|_| ("uintptr_t".into(), "rp_spare".into())));
        arguments.extend((0..spare / SPARE * SPARE_FLOATS).map(|_| ("double".into(), "*(double *)&rp_spare".into())));
        let (types, values): (Vec<_>, Vec<_>) = arguments.into_iter().unzip();
        // A struct that is passed in a register may leave its other fields beside the result.
        let checks_width =
            matches!(result, Type::Number(Number { scalar: Scalar::Int { bytes: 4, .. }, adapts: None, .. }))
                && !params.iter().any(|param| matches!(param.kind, Type::Struct(_)));
        let declare = |name: &str| if checks_width { result.declare_argument(name) } else { result.declare(name) };
        let function = declare(&format!("({} *)({})", convention.c_name(), types.join(", ")));
        let keep = if matches!(result, Type::Void) { String::new() } else { declare("result = ") };
        let check = if checks_width { "rp_check_width(result);\n" } else { "" };
        let (values, x87) = (values.join(", "), self.x87);
        format!("rp_begin_step({x87});\n{keep}(({function})rp_places[0])({values});\nrp_end_step();\n{check}")
    }

    /// The outcome as every other runner writes it, so that the rebuild may be in any language.
    fn plain_body(&self, inputs: &Inputs<'_>) -> String {
        let mut body = self.call(inputs);
        if let Type::Number(number) = &self.prototype.result {
            let _ = writeln!(body, "rp_result = {};", outputs::bits(number, "result"));
        }
        for (index, param) in inputs.params.iter().enumerate().filter(|(_, param)| param.kind.is_writable()) {
            let (scalar, size) = (param.kind.scalar(), param.kind.scalar().size());
            if scalar.is_float() {
                let (name, bits) = (scalar.c_name(), size * 8);
                let each = format!("((uint{bits}_t *)a{index})[i] = rp_f{bits}_bits((({name} *)a{index})[i])");
                let _ = writeln!(body, "for (size_t i = 0; i < rp_length[{index}] / {size}; i++) {each};");
            }
            let _ = writeln!(body, "rp_put(a{index}, rp_length[{index}]);");
        }
        body
    }

    /// Each step but the last leaves only its hash, so a shrunk case shows the first step that differs.
    fn rich_body(&self, inputs: &Inputs<'_>) -> Written<String> {
        let result = match &self.prototype.result {
            Type::Void => String::new(),
            kind => {
                let shown = outputs::see(kind, "result", &Counts::of_arguments(&self.prototype.params))?;
                format!("rp_key(\"result\"); {shown}\n")
            }
        };
        let (steps, history) = match self.stepped {
            true => ("rp_bits[0]", "if (step > 1) rp_key(\"hash of earlier steps\"), rp_see_uint(history);\n"),
            false => ("1", ""),
        };
        let (list, files) = if self.driven { ("report", "rp_see_files();\n") } else { ("calls", "") };
        let (call, show) = (self.call(inputs), &inputs.show);
        Ok(format!(
            "uint64_t history = 0, step = 0;\nfor (uint8_t *start = rp_out;; rp_fold(start, &history)) {{\n\
             int last = ++step >= {steps};\nrp_key(\"{list}\"); rp_open('[');\n{call}rp_close();\n\
             {result}{show}{files}rp_forget();\nif (last) break;\n}}\n{history}"
        ))
    }
}

/// Ties each buffer to its length. Gives, for each array of structs, its number and its length's parameter.
fn measure(inputs: &mut Inputs<'_>) -> Written<Vec<(usize, usize)>> {
    let (names, mut short): (Vec<_>, _) = (inputs.params.iter().map(|param| param.name.clone()).collect(), Vec::new());
    for (number, (buffer, name)) in inputs.lengths.iter().enumerate() {
        let index = names.iter().position(|known| known == name);
        let index = index.ok_or_else(|| format!("the length {name:?} is not declared{}", suggestion(name, &names)))?;
        if !matches!(inputs.params[index].kind, Kind::Value(Scalar::Int { .. })) {
            return Err(format!("{name} is a length, so it must be an integer"));
        }
        match buffer.map(|buffer| &mut inputs.params[buffer].kind) {
            Some(Kind::Buffer { length, .. }) => *length = Length::Argument(index),
            _ => short.push((number, index)),
        }
    }
    Ok(short)
}

/// The bytes of arguments that a 32-bit x86 function takes off the stack, where they can be told.
pub(super) fn popped(prototype: &Prototype) -> Option<u16> {
    let mut registers = prototype.convention.registers();
    let mut stacked = |param: &Declared| match &param.kind {
        Type::Number(number) if number.is_wide_float() => Some(12),
        Type::Number(number) if number.scalar.is_float() => Some(number.scalar.size() as u16),
        // Compilers disagree on whether this uses up a register.
        Type::Number(number) if number.scalar.size() == 8 => (registers == 0).then_some(8),
        Type::Struct(_) => None,
        _ if registers > 0 => {
            registers -= 1;
            Some(0)
        }
        _ => Some(4),
    };
    match prototype.convention {
        _ if matches!(prototype.result, Type::Struct(_)) => None,
        Convention::Cdecl => Some(0),
        _ => prototype.params.iter().map(&mut stacked).sum(),
    }
}
