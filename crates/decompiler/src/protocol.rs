//! The words exchanged with the shim; `shim/engine.cc` has the other end.

use crate::types::{Word, Words};
use crate::{
    Callee, Context, Definition, FormatStyle, Layout, Output, Program, Request, Shape, Storage, Style, Symbol, Table,
    Variable,
};

pub(crate) fn start(layout: &Layout) -> String {
    let mut words = vec![format!("start {} {}", layout.bias, u8::from(layout.variadics_on_stack))];
    for (kind, ranges) in [("mapped", &layout.mapped), ("constant", &layout.constant)] {
        let ranges = ranges.iter().filter(|range| !range.is_empty());
        words.extend(ranges.map(|range| format!("{kind} {} {}", range.start, range.end - 1)));
    }
    words.join(" ")
}

pub(crate) fn context(context: Option<Context>) -> String {
    context
        .map(|Context { name, value, start, end }| format!("context {name} {value} {start} {end}"))
        .unwrap_or_default()
}

pub(crate) fn decompile(request: &Request) -> String {
    let style = match request.style {
        Style::Silent => "silent",
        Style::Readable => "readable",
        Style::Compilable => "compilable",
    };
    let mut words = vec![format!("decompile {style} {} {}", u8::from(request.exact), request.address)];
    words.push(context(request.context));
    words.extend(request.tail_calls.iter().map(|site| format!("tail {site}")));
    words.extend(request.resolved_calls.iter().map(|(site, target)| format!("calls {site} {target}")));
    words.extend(request.method_calls.iter().map(|site| format!("method {site}")));
    words.extend(request.truncations.iter().map(|site| format!("truncates {site}")));
    words.extend(request.registers.iter().map(|(name, value)| format!("register {name} {value}")));
    words.extend(request.shape.iter().map(|own| format!("shape {}", shape(own))));
    words.extend(request.calls.iter().map(|(site, called)| format!("call {site} {}", shape(called))));
    for Table { site, start, stride, targets } in &request.tables {
        words.push(format!("table {site} {start} {stride} {}", targets.len()));
        words.extend(targets.iter().map(u64::to_string));
    }
    words.extend(request.variables.iter().map(|(key, name, kind)| match kind {
        Some(kind) => format!("typed {} {} {}", Word(key), Word(name), Words(kind)),
        None => format!("name {} {}", Word(key), Word(name)),
    }));
    words.join(" ")
}

fn shape(shape: &Shape) -> String {
    let list = |places: &[Storage]| {
        let mut text = places.len().to_string();
        for Storage { is_stack, offset, size, is_float } in places {
            text += &format!(" {} {offset} {size} {}", u8::from(*is_stack), u8::from(*is_float));
        }
        text
    };
    let writes = list(shape.writes.as_deref().unwrap_or_default());
    format!(
        "{} {} {} {} {writes}",
        list(&shape.parameters),
        list(&shape.result),
        u8::from(shape.never_returns),
        shape.pops
    )
}

pub(crate) fn output(answer: &str) -> Output {
    let mut output = Output::default();
    for record in answer.split('\n') {
        if let Some((addresses, text)) = record.strip_prefix("line").and_then(|rest| rest.split_once('\t')) {
            let addresses = addresses.split(' ').filter_map(|address| address.parse().ok()).collect();
            output.lines.push((text.trim_end().to_owned(), addresses));
            continue;
        }
        let (kind, rest) = record.split_once(' ').unwrap_or((record, ""));
        let (first, second) = rest.split_once(' ').unwrap_or_default();
        match kind {
            "inferred" => output.inferred.storage = Some(rest.to_owned()),
            "writes" => output.inferred.writes = Some(rest.to_owned()),
            "revised" => output.inferred.revised = true,
            "open" => output.inferred.open = true,
            "variadic" => output.inferred.variadic = true,
            "type" => output.c_type = rest.to_owned(),
            "variable" => output.variables.push(Variable { name: first.to_owned(), key: second.to_owned() }),
            "warning" => output.warnings.push((first.parse().unwrap_or_default(), second.to_owned())),
            "note" => output.notes.push(rest.to_owned()),
            _ => {}
        }
    }
    output
}

/// The answer to one of the shim's questions; nothing when the program does not know.
pub(crate) fn answer(program: &dyn Program, question: &str) -> Option<String> {
    let (verb, subject) = question.split_once(' ')?;
    Some(match verb {
        "symbol" => match program.symbol(subject.parse().ok()?)? {
            Symbol::Function(function) => callee(&function),
            Symbol::Data { name, address, kind } => format!("data {} {address} {}", Word(&name), Words(&kind)),
        },
        "type" => definition(&program.definition(subject)?),
        _ => {
            let style = if verb == "scans" { FormatStyle::Scan } else { FormatStyle::Print };
            let arguments = program.format_arguments(subject.parse().ok()?, style)?;
            let types: Vec<_> = arguments.iter().map(|kind| Words(kind).to_string()).collect();
            format!("arguments {} {}", types.len(), types.join(" "))
        }
    })
}

fn callee(callee: &Callee) -> String {
    let mut words = vec![format!("function {} {}", Word(&callee.name), callee.target)];
    let inferred = callee.inferred.as_ref();
    if let Some(prototype) = &callee.declared {
        let convention = Word(prototype.convention.as_deref().unwrap_or_default());
        let variadic = u8::from(prototype.variadic);
        let count = prototype.parameters.len();
        words.push(format!("declared {convention} {variadic} {} {count}", Words(&prototype.result)));
        words.extend(prototype.parameters.iter().enumerate().map(|(place, (name, kind))| match name.as_str() {
            "" => format!("param_{} {}", place + 1, Words(kind)),
            name => format!("{} {}", Word(name), Words(kind)),
        }));
    } else if let Some(inferred) = inferred.filter(|inferred| !inferred.variadic) {
        let verb = if inferred.open { "partial" } else { "inferred" };
        words.extend(inferred.storage.iter().map(|storage| format!("{verb} {storage}")));
    }
    words.extend(inferred.and_then(|inferred| inferred.writes.as_ref()).map(|writes| format!("writes {writes}")));
    words.extend(callee.pops.map(|bytes| format!("pops {bytes}")));
    words.extend(callee.format.map(|(style, slot)| match style {
        FormatStyle::Print => format!("prints {slot}"),
        FormatStyle::Scan => format!("scans {slot}"),
    }));
    let flags = [(callee.imported, "imported"), (callee.never_returns, "noreturn"), (callee.inline, "inline")];
    words.extend(flags.iter().filter(|(set, _)| *set).map(|(_, word)| (*word).to_owned()));
    words.join(" ")
}

fn definition(definition: &Definition) -> String {
    let field = |field: &crate::Field| format!(" {} {} {}", Word(&field.name), field.offset, Words(&field.kind));
    let (kind, size, members): (_, _, String) = match definition {
        Definition::Struct { size, fields } => ("struct", size, fields.iter().map(field).collect()),
        Definition::Union { size, fields } => ("union", size, fields.iter().map(field).collect()),
        Definition::Enum { size, values } => {
            let value = |(name, value): &(String, i64)| format!(" {} {}", Word(name), value.cast_unsigned());
            ("enum", size, values.iter().map(value).collect())
        }
    };
    format!("{kind} {}{members}", size.min(&(1 << 28)))
}
