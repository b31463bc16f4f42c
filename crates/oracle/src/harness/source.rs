//! Writes a check's harness: C that builds the state, makes the call and shows the outcome, on any platform.

use std::fmt::Write;

use cdecl::{Convention, Declared, Prototype, Struct, Type};

use super::c_types::{self, HarnessNumber, HarnessType};
use super::declared::Placed;
use super::inputs::{Inputs, MAX_STRUCTS, Written};
use super::outputs::{self, Counts};
use super::structs;
use super::stubs::{self, Called};
use crate::function::scalar::Scalar;
use crate::function::signature::{Domain, Kind, Length, Param, Share};
use crate::spelling::suggestion;

/// Spare arguments follow the declared ones, to show whether the original reads one.
const SPARE: usize = 6;
const SPARE_FLOATS: usize = 8;
/// An argument may be given one of this many other objects, in one case of this many.
const MAX_SHARED: usize = 12;
const SHARED_ONE_IN: usize = 4;
/// A list has this many nodes at most, or fewer where its struct is large or branches.
const DEPTH: usize = 4;
const ROOMY_VALUES: usize = 160;
/// With more values than this, a struct's pointers to its own kind are null.
const CROWDED_VALUES: usize = 600;
const COUNT: Kind = Kind::Value(Scalar::Int { bytes: 4, signed: false });

pub(super) struct Plan<'a> {
    pub structs: &'a [Struct],
    pub prototype: &'a Prototype,
    pub globals: &'a [Placed],
    pub stubs: &'a [Placed],
    pub stepped: bool,
    pub driven: bool,
    /// Whether an allocation may be made to fail.
    pub allocates: bool,
    pub x87: u16,
    /// The size of a pointer in the original.
    pub word: usize,
}

/// A larger global is compared only at the end, since a function may call back thousands of times.
const MAX_WATCHED_BYTES: usize = 256;

/// The pieces of C that the globals and stubs add to.
#[derive(Default)]
struct Pieces {
    build: String,
    reset: String,
    first_values: String,
    /// Shows the globals that are compared at each call of a callback.
    watched: String,
    offers: String,
    places: String,
    unreached: String,
}

impl<'a> Plan<'a> {
    /// The harness, with lists as long as the size of the state allows.
    pub(super) fn write(&self) -> Written<(String, Inputs<'a>)> {
        let shallowest = self.write_to(1)?;
        let roomy = |depth| {
            let room = if depth == 2 { CROWDED_VALUES } else { ROOMY_VALUES };
            self.write_to(depth).ok().filter(|(_, inputs)| inputs.values <= room)
        };
        let deeper = if shallowest.1.recursed { (2..=DEPTH).rev().find_map(roomy) } else { None };
        Ok(deeper.unwrap_or(shallowest))
    }

    fn write_to(&self, depth: usize) -> Written<(String, Inputs<'a>)> {
        let mut inputs = Inputs::new(self.structs, depth);
        let mut pieces = Pieces::default();
        let result = &self.prototype.result;
        inputs.signature.rich = self.stepped || self.driven || self.prototype.variadic || !self.globals.is_empty();
        inputs.signature.rich |= !matches!(result, Type::Void) && !matches!(result, Type::Number(it) if !it.is_wide());
        inputs.compares = !self.globals.is_empty() || !matches!(result, Type::Void) || self.driven;
        if self.stepped {
            inputs.add("steps", COUNT)?;
        }
        for (index, param) in self.prototype.params.iter().enumerate() {
            let _ = writeln!(inputs.top, "static {};", param.kind.declare(&format!("a{index}")));
            pieces.build += &inputs.build(&param.kind, &format!("a{index}"), &param.name)?;
        }
        for (index, global) in (1..).zip(self.globals) {
            add_global(index, global, &mut inputs, &mut pieces)?;
        }
        self.add_stubs(&mut inputs, &mut pieces)?;
        inputs.values = inputs.signature.params.len();
        let mut text = format!("#include \"guest.h\"\n{}", include_str!("state.h"));
        for (length, param) in measure(&mut inputs)? {
            let _ = writeln!(text, "#define LENGTH_{length} {param}");
            if inputs.signature.repeats(param).is_none() {
                inputs.signature.repeats.push((param, MAX_STRUCTS as i128));
            }
        }
        // These come last, so that a case that lists its values in order need not know of them.
        for (list, name) in inputs.lists.clone().iter().enumerate() {
            let param = inputs.add(name, COUNT)?;
            let _ = writeln!(text, "#define MORE_{list} {param}");
            inputs.signature.repeats.push((param, 0));
        }
        inputs.signature.shares = self.share(&mut inputs, &mut pieces.build)?;
        let unreached = self.globals.iter().chain(self.stubs).filter(|it| !it.is_reached);
        inputs.signature.unreached = unreached.map(|it| it.declared.name.clone()).collect();
        if !inputs.signature.unreached.is_empty() {
            let _ = writeln!(text, "#define NOISE_SEED {}", inputs.add("(noise)", COUNT)?);
            let _ = writeln!(inputs.top, "static const unreached_t unreached[] = {{{}{{0}}}};", pieces.unreached);
            pieces.build += "fill_unreached(unreached, rp_bits[NOISE_SEED]);\n";
            inputs.show += "see_unreached(unreached, rp_bits[NOISE_SEED]);\n";
        }
        if self.allocates {
            let failing = inputs.add("(malloc fails)", Kind::Value(Scalar::Int { bytes: 4, signed: true }))?;
            inputs.signature.failing = Some(failing);
            let _ = writeln!(pieces.build, "rp_failing = rp_bits[{failing}];");
        }
        let is_restricted = |param: &Param| param.kind.is_pointer() && !self.may_overlap(param);
        inputs.signature.restricted =
            (0..inputs.signature.params.len()).filter(|it| is_restricted(&inputs.signature.params[*it])).collect();
        let shape: String =
            inputs.signature.params.iter().map(|param| if param.kind.is_pointer() { 'p' } else { 'v' }).collect();
        let Pieces { build, reset, first_values, watched, offers, places, .. } = pieces;
        let _ = write!(
            text,
            "{}static void *o[{}];\nstatic void show_reached(void), show_globals(void);\n{}\
             static void show_globals(void) {{\n{watched}}}\n\
             static void show_reached(void) {{\nfor (int more = 1; more--;) {{\n{}}}\n}}\n\
             const char rp_shape[] = \"{shape}\";\nconst int rp_plain = {}, rp_driven = {};\n\
             const rp_offer rp_stubs[] = {{{offers}{{0, 0}}}};\nvoid *rp_places[] = {{0{places}}};\n\
             void rp_case(void) {{\n__builtin_memset(o, 0, sizeof o);\n{build}rp_seal();\n{}}}\n\
             void rp_reset_globals(void) {{\n{reset}}}\nvoid rp_see_first_value(int global) {{\n{first_values}}}\n",
            structs::define(self.structs, self.word)?,
            inputs.objects + 1,
            inputs.top,
            inputs.reached,
            u8::from(!inputs.signature.rich),
            u8::from(self.driven),
            if inputs.signature.rich { self.rich_body(&inputs)? } else { self.plain_body(&inputs) },
        );
        Ok((text, inputs))
    }

    fn add_stubs(&self, inputs: &mut Inputs<'_>, pieces: &mut Pieces) -> Written<()> {
        let mut failure = None;
        for Placed { declared, is_reached, .. } in self.stubs {
            let Type::Function(prototype) = &declared.kind else { continue };
            let (function, setup) =
                inputs.stub(prototype, &declared.name, Called::ByName { is_reached: *is_reached })?;
            pieces.build += &setup;
            let _ = write!(pieces.offers, "{{\"stub:{}\", {function}}}, ", declared.name);
            failure = failure.or_else(|| inputs.failure_of_output(declared));
        }
        pieces.build += &failure.unwrap_or_default();
        for number in 0..inputs.callees.len() {
            let _ = write!(pieces.offers, "{{\"callee:{number}\", {}}}, ", stubs::c_name(number));
        }
        Ok(())
    }

    /// Only the function's own buffers are laid over each other, and only where both sides lay them out alike.
    fn may_overlap(&self, buffer: &Param) -> bool {
        let is_free = |kind: &Type| match kind {
            Type::Pointer(it) => !it.restricted && matches!(it.element(), Type::Number(it) if it.adapts().is_none()),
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
            inputs.signature.params[choice].domain = Some(Domain::Int(0, (others.len() * SHARED_ONE_IN) as i128));
            let writable = u8::from(!pointer.constant);
            for (number, other) in (1..).zip(&others) {
                let shared = format!("rp_share(a{index}, {}, sizeof(s{kind}), {writable})", other.object);
                let _ = writeln!(build, "if (rp_bits[{choice}] == {number}) a{index} = {shared};");
            }
            shares.push(Share { param: choice, objects: others.into_iter().map(|it| it.path).collect() });
        }
        Ok(shares)
    }

    fn call(&self, inputs: &Inputs<'_>) -> String {
        let Prototype { result, params, convention, variadic, .. } = self.prototype;
        if self.driven {
            let data = inputs.signature.params.iter().position(|param| param.name == "data").unwrap_or_default();
            return format!("rp_begin_step({}); rp_drive(rp_places[0], {data}); rp_end_step();\n", self.x87);
        }
        let mut arguments: Vec<_> =
            params.iter().enumerate().map(|(index, it)| (it.kind.declare_argument(""), format!("a{index}"))).collect();
        // Where the callee takes its arguments off the stack, only registers can be spare.
        let spare = match convention {
            None | Some(Convention::Cdecl) => SPARE,
            Some(Convention::Fastcall) => 2usize.saturating_sub(params.len()),
            _ => 0,
        };
        arguments.extend((0..spare).map(|_| ("uintptr_t".into(), "rp_spare".into())));
        arguments.extend((0..spare / SPARE * SPARE_FLOATS).map(|_| ("double".into(), "*(double *)&rp_spare".into())));
        let (mut types, values): (Vec<_>, Vec<_>) = arguments.into_iter().unzip();
        if *variadic && !params.is_empty() {
            types.splice(params.len().., ["...".into()]);
        }
        // A struct that is passed in a register may leave its other fields beside the result.
        let checks_width = matches!(result, Type::Number(it) if result.is_integer() && it.size == 4 && it.adapts().is_none())
            && !params.iter().any(|param| matches!(param.kind, Type::Struct(_)));
        let declare = |name: &str| if checks_width { result.declare_argument(name) } else { result.declare(name) };
        let function = declare(&format!("({} *)({})", c_types::convention(self.prototype), types.join(", ")));
        let keep = if matches!(result, Type::Void) { String::new() } else { declare("result = ") };
        let check = if checks_width { "rp_check_width(result);\n" } else { "" };
        let values = values.join(", ");
        let x87 = self.x87;
        format!("rp_begin_step({x87});\n{keep}(({function})rp_places[0])({values});\nrp_end_step();\n{check}")
    }

    /// The outcome as every other runner writes it, so that the rebuild may be in any language.
    fn plain_body(&self, inputs: &Inputs<'_>) -> String {
        let mut body = self.call(inputs);
        if let Type::Number(number) = &self.prototype.result {
            let _ = writeln!(body, "rp_result = {};", outputs::bits(number, "result"));
        }
        for (index, param) in inputs.signature.params.iter().enumerate().filter(|(_, param)| param.kind.is_writable()) {
            let scalar = param.kind.scalar();
            let size = scalar.size();
            if scalar.is_float() {
                let name = scalar.c_name();
                let bits = size * 8;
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
        let call = self.call(inputs);
        let show = &inputs.show;
        Ok(format!(
            "uint64_t history = 0, step = 0;\nfor (uint8_t *start = rp_out;; rp_fold(start, &history)) {{\n\
             int last = ++step >= {steps};\nrp_key(\"{list}\"); rp_open('[');\n{call}rp_close();\n\
             {result}{show}{files}rp_forget();\nif (last) break;\n}}\n{history}"
        ))
    }
}

/// `index` is its place in `rp_places`.
fn add_global(index: usize, global: &Placed, inputs: &mut Inputs<'_>, pieces: &mut Pieces) -> Written<()> {
    let Declared { name, kind, .. } = &global.declared;
    let place = kind.at(&format!("rp_places[{index}]"));
    let shown = format!("rp_key(\"{name}\"); {}", outputs::see(kind, &place, &Counts::default())?);
    let _ = writeln!(inputs.top, "static {};", kind.declare(&format!("g{index}")));
    if global.is_reached {
        let _ = writeln!(inputs.show, "{shown}");
        let _ = writeln!(pieces.watched, "if (sizeof g{index} <= {MAX_WATCHED_BYTES}) {{ {shown} }}");
        pieces.build += &inputs.member(kind, &place, name)?;
    } else {
        let _ = write!(pieces.unreached, "{{\"{name}\", {index}, sizeof g{index}}}, ");
    }
    let _ =
        writeln!(pieces.first_values, "if (global + 1 == {index} && rp_places[{index}] != &g{index}) {{ {shown} }}");
    let _ = writeln!(pieces.reset, "rp_reset_global(rp_places[{index}], sizeof {place});");
    let _ = write!(pieces.places, ", &g{index}");
    let size = format!("(void *)(sizeof g{index} + 1)");
    let _ = write!(pieces.offers, "{{\"global:{name}\", &g{index}}}, {{\"size:{name}\", {size}}}, ");
    Ok(())
}

/// Ties each buffer to its length. Gives, for each array of structs, its number and its length's parameter.
fn measure(inputs: &mut Inputs<'_>) -> Written<Vec<(usize, usize)>> {
    let mut short = Vec::new();
    for (number, (buffer, name)) in inputs.lengths.iter().enumerate() {
        let Some(&index) = inputs.places.get(name) else {
            let names: Vec<_> = inputs.signature.params.iter().map(|param| &param.name).collect();
            return Err(format!("the length {name:?} is not declared{}", suggestion(name, &names)));
        };
        if !matches!(inputs.signature.params[index].kind, Kind::Value(Scalar::Int { .. })) {
            return Err(format!("{name} is a length, so it must be an integer"));
        }
        match buffer.map(|buffer| &mut inputs.signature.params[buffer].kind) {
            Some(Kind::Buffer { length, .. }) => *length = Length::Argument(index),
            _ => short.push((number, index)),
        }
    }
    Ok(short)
}

/// The bytes of arguments that a 32-bit x86 function takes off the stack, where they can be told.
pub(super) fn popped(prototype: &Prototype) -> Option<u16> {
    let mut registers = c_types::registers(prototype);
    let mut stacked = |param: &Declared| match &param.kind {
        Type::Number(number) if number.is_wide() => Some(12),
        Type::Number(number) if number.scalar().is_float() => Some(number.scalar().size() as u16),
        // Compilers disagree on whether this uses up a register.
        Type::Number(number) if number.scalar().size() == 8 => (registers == 0).then_some(8),
        Type::Struct(_) => None,
        _ if registers > 0 => {
            registers -= 1;
            Some(0)
        }
        _ => Some(4),
    };
    match prototype.convention {
        _ if matches!(prototype.result, Type::Struct(_)) => None,
        None | Some(Convention::Cdecl) => Some(0),
        _ => prototype.params.iter().map(&mut stacked).sum(),
    }
}
