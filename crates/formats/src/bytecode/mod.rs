//! What .NET, DEX and JVM code have in common: instructions that name methods, fields, types and strings.

mod cut;

use std::fmt::{self, Write};
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHasher};

pub use cut::cut_method;

use crate::builder::Builder;
use crate::{Fact, Format, Function, FunctionKind, Instruction, Position, ReferenceKind, Source, Topic};

/// How far up a chain of base classes a method is looked for.
const MAX_BASES: usize = 64;

/// A method, named as its definition would be.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Method {
    pub class: Rc<str>,
    pub name: String,
    pub signature: String,
}

#[derive(Clone, Hash)]
pub(crate) enum Operand {
    None,
    Text(Rc<str>),
    /// In decimal, as `search` looks for it.
    Number(String),
    /// The keys of a switch, the elements of an array, or a number in a mnemonic. The instruction's text shows them.
    Numbers(Vec<String>),
    Method(ReferenceKind, Rc<Method>),
    /// A field or a type.
    Name(ReferenceKind, Rc<str>),
    /// What is in a tuple or an array's first value. The instruction's text shows it.
    Several(Vec<Operand>),
}

#[derive(Hash)]
pub(crate) struct Op {
    pub offset: u32,
    /// The mnemonic, and the operands that name nothing.
    pub text: std::borrow::Cow<'static, str>,
    pub operand: Operand,
}

impl Op {
    pub fn plain(offset: u32, text: impl Into<std::borrow::Cow<'static, str>>) -> Self {
        Self { offset, text: text.into(), operand: Operand::None }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)?;
        match &self.operand {
            Operand::None | Operand::Numbers(_) | Operand::Several(_) => Ok(()),
            Operand::Text(text) => write!(out, " {text:?}"),
            Operand::Number(number) => write!(out, " {number}"),
            Operand::Method(_, method) => write!(out, " {}.{}{}", method.class, method.name, method.signature),
            Operand::Name(_, name) => write!(out, " {name}"),
        }
    }
}

/// Lists a field of `class`, with its type and its first value.
pub(crate) fn list_field(out: &mut Builder, class: &str, name: &str, kind: &str, value: &Operand) {
    let value = Op { operand: value.clone(), ..Op::plain(0, "") }.to_string();
    out.fact(Topic::Fields, Fact::new(format!("{class}.{name}")).text("type", kind).text("value", value.trim_start()));
}

pub(crate) fn listed(ops: impl IntoIterator<Item = Op>) -> Vec<Instruction> {
    ops.into_iter().map(|op| Instruction { offset: op.offset, text: op.to_string() }).collect()
}

pub(crate) fn as_source(format: Format, function: &Function, instructions: &[Instruction]) -> Source {
    let language = match format {
        Format::Dotnet => "il",
        Format::Dex => "dalvik",
        _ => "bytecode",
    };
    let mut source = Source { language: language.into(), ..Source::default() };
    source.text = format!("{}{}\n", function.name, function.signature);
    for (instruction, line) in instructions.iter().zip(2..) {
        // Lines that start with a dot declare things, and are at no offset.
        if instruction.text.starts_with('.') {
            let _ = writeln!(source.text, "{}", instruction.text);
        } else {
            let _ = writeln!(source.text, "  {instruction}");
            source.lines.push((line, Position { line: 0, column: instruction.offset }));
        }
    }
    source
}

/// Joins calls to definitions once every file is read, across files and up through base classes.
#[derive(Default)]
pub(crate) struct Linker {
    defined: FxHashMap<Method, Vec<u32>>,
    bases: FxHashMap<Rc<str>, Vec<Rc<str>>>,
    calls: Vec<(u32, Position, ReferenceKind, Rc<Method>)>,
    /// The methods that JNI implements, and what the native libraries export for it.
    pub natives: Vec<(u32, Method)>,
    pub jni_exports: Vec<(String, String)>,
}

impl Linker {
    /// `bases` starts with the base class.
    pub fn class(&mut self, out: &mut Builder, class: Function, bases: Vec<Rc<str>>, methods: usize) -> u32 {
        let fact = Fact::new(&class.name).list("bases", bases.iter().map(|base| &**base)).number("methods", methods);
        let file = class.file.filter(|_| out.is_container).map(|file| out.path(file)).unwrap_or_default();
        out.fact(Topic::Types, fact.text("file", file));
        let is_repeated = self.bases.insert(class.name.as_str().into(), bases).is_some();
        let id = class.file.filter(|_| is_repeated).map_or(class.id.clone(), |file| out.id_in(file, class.id.clone()));
        out.function(Function { id, kind: FunctionKind::Type, ..class })
    }

    /// Adds a method, whose name, signature and fingerprint are filled in here.
    pub fn method(&mut self, out: &mut Builder, method: Method, mut function: Function, ops: Vec<Op>) -> u32 {
        let mut hasher = FxHasher::default();
        ops.hash(&mut hasher);
        function.name = format!("{}.{}", method.class, method.name);
        (function.signature, function.fingerprint) = (method.signature.clone(), hasher.finish());
        let same = self.defined.entry(method).or_default();
        if function.id.is_empty() {
            let id = format!("{}{}", function.name, function.signature);
            function.id = function.file.filter(|_| !same.is_empty()).map_or(id.clone(), |file| out.id_in(file, id));
        }
        let from = out.function(function);
        same.push(from);
        self.uses(out, from, ops);
        from
    }

    pub fn uses(&mut self, out: &mut Builder, from: u32, ops: Vec<Op>) {
        for Op { offset, operand, .. } in ops {
            let at = Position { line: 0, column: offset };
            match operand {
                Operand::None => {}
                Operand::Text(text) => out.refer_to_word(from, at, ReferenceKind::Text, &text),
                Operand::Number(number) => out.refer_to_word(from, at, ReferenceKind::Number, &number),
                Operand::Numbers(all) => {
                    for one in all.iter() {
                        out.refer_to_word(from, at, ReferenceKind::Number, one);
                    }
                }
                Operand::Name(kind, name) => out.refer_to_word(from, at, kind, &name),
                Operand::Several(all) => self.uses(
                    out,
                    from,
                    all.into_iter().map(|operand| Op { operand, ..Op::plain(offset, "") }).collect(),
                ),
                Operand::Method(kind, method) => self.calls.push((from, at, kind, method)),
            }
        }
    }

    fn definitions(&self, method: &Method) -> Option<&Vec<u32>> {
        let mut classes = vec![method.class.clone()];
        for place in 0..MAX_BASES {
            let class = classes.get(place)?.clone();
            classes.extend(self.bases.get(&class).into_iter().flatten().cloned());
            if let Some(found) = self.defined.get(&Method { class, ..method.clone() }) {
                return Some(found);
            }
        }
        None
    }

    pub fn link(mut self, out: &mut Builder) {
        for (from, at, kind, method) in std::mem::take(&mut self.calls) {
            let file = |function: u32| out.code.functions[function as usize].file;
            let to = match self.defined.get(&*method).or_else(|| self.definitions(&method)) {
                Some(found) => found.iter().copied().find(|to| file(*to) == file(from)).unwrap_or(found[0]),
                None => out.import(&format!("{}.{}", method.class, method.name), &method.signature),
            };
            out.refer(from, at, kind, to);
        }
        crate::java::jni::pair(out, &self.natives, &self.jni_exports);
    }
}
