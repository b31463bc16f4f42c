//! Gives a whole rebuild its types, by handing its exact C and its data to `retype`.

use std::collections::BTreeMap;

use machine::code::convention::{Arguments, Passed};
use native::{Processor, Workbench};
use retype::{Block, Manner, Program, Prototype, Setting, Sign, Signature, Stated, Target, Type, Types};

use crate::names::{RESERVED, identifier, inner_identifier};
use crate::prototypes::{Shape, result_type, type_of};
use crate::selection::wrapper::starts_alike;
use crate::stated::Importer;
use crate::{Form, Translator};

fn manner(form: Form) -> Manner {
    if form == Form::Structured { Manner::Bold } else { Manner::Plain }
}

/// A type by the name that a [`Shape`] has for it.
fn exact_type(name: &str) -> Type {
    let size = name.get(1..).and_then(|bits| bits.parse::<u8>().ok()).map(|bits| bits / 8);
    match size {
        Some(size) if name.starts_with('f') => Type::Float(size),
        Some(size) => Type::Integer(size, Sign::Unsigned),
        None if name == "void" => Type::Void,
        None => Type::Spelled(name.to_owned()),
    }
}

impl Translator {
    /// `functions` has the exact C of each, in its best form.
    pub fn infer_types(&mut self, workbench: &Workbench, functions: &[(String, Form)]) {
        let texts = functions.iter().map(|(text, form)| (text.as_str(), manner(*form)));
        self.typed = Some(Program::infer(self.setting(workbench), &|name| self.locate(name), texts));
    }

    /// The typed definition of a function, from its exact C. `None` until there are types.
    pub fn typed_function(&mut self, address: u64, exact: &str, form: Form) -> Option<Result<String, String>> {
        let mut typed = self.typed.take()?;
        let text = typed.function(&|name| self.locate(name), exact, manner(form));
        self.typed = Some(typed);
        let address = self.world.original.loaded(address);
        let aliases = self.aliases(address, self.names.functions.get(&address)?);
        Some(text.map(|text| self.convention_of(address) + &text + &aliases))
    }

    fn locate(&self, name: &str) -> Option<Target> {
        if self.names.symbols.contains(name) {
            return Some(Target::Symbol(name.to_owned(), 0));
        }
        Some(self.in_data(u64::from_str_radix(name.strip_prefix("data_")?, 16).ok()?))
    }

    fn setting(&self, workbench: &Workbench) -> Setting {
        let char_sign = if self.processor() == Processor::Aarch64 { Sign::Unsigned } else { Sign::Signed };
        let mut importer = Importer::new(workbench, Types { word: self.word(), char_sign, records: Vec::new() });
        let mut functions = BTreeMap::new();
        for (address, name) in self.names.functions.iter().chain(&self.names.imports) {
            if let Some(shape) = self.prototypes.functions.get(address) {
                functions.insert(name.clone(), self.signature(workbench, &mut importer, *address, shape));
            }
        }
        let mut blocks: Vec<_> = self.data.blocks.iter().map(|block| self.block(block)).collect();
        for (address, (name, kind)) in workbench.stated_data() {
            if let Target::Block(block, offset @ 0..) = self.in_data(address)
                && offset.cast_unsigned() < blocks[block].size
            {
                let stated =
                    Stated { name: name.as_deref().map(identifier), kind: kind.and_then(|it| importer.kind(&it)) };
                blocks[block].stated.insert(offset.cast_unsigned(), stated);
            }
        }
        let mut taken = self.names.symbols.clone();
        taken.extend(RESERVED.split_whitespace().map(str::to_owned));
        taken.extend(blocks.iter().map(|block| block.name.clone()));
        let canary = match self.processor() {
            Processor::X86_64 => Some(0x28),
            Processor::X86 => Some(0x14),
            _ => None,
        };
        Setting { types: importer.finish(), functions, blocks, canary, taken }
    }

    fn block(&self, block: &crate::data::Block) -> Block {
        let range = block.range.clone();
        let bytes = self.world.original.memory.from(range.start);
        let pointers = self.data.pointers.range(range.clone());
        Block {
            name: block.name.clone(),
            address: self.shown(range.start),
            size: range.end - range.start,
            is_constant: block.is_constant(),
            bytes: bytes[..bytes.len().min((range.end - range.start) as usize)].to_vec(),
            pointers: pointers.map(|(place, to)| (place - range.start, self.stored_target(*to))).collect(),
            marks: self.data.marks.range(range.clone()).map(|mark| mark - range.start).collect(),
            stated: BTreeMap::new(),
        }
    }

    fn signature(&self, workbench: &Workbench, importer: &mut Importer, address: u64, shape: &Shape) -> Signature {
        let convention = &self.world.instructions.convention;
        let shape = &self.with_leading_parameters(workbench, address, shape).unwrap_or_else(|| shape.clone());
        let mut exact = Prototype {
            result: exact_type(&result_type(convention, &shape.result)),
            parameters: shape.parameters.iter().map(|place| exact_type(&type_of(convention, *place))).collect(),
            is_open: shape.is_open,
        };
        if shape.returns_in_memory {
            exact.result = Type::Spelled("IN_MEMORY".into());
            exact.parameters.remove(0);
        }
        let mut variables = BTreeMap::new();
        for (name, kind) in workbench.stated_variables(self.shown(address)) {
            variables.extend(importer.kind(kind).map(|kind| (name.clone(), kind)));
        }
        let main = main_prototype();
        let own = workbench.stated_prototype(self.shown(address));
        let stated = match own {
            _ if shape.returns_in_memory => None,
            None if self.startup.main == Some(address) => Some(&main),
            own => own,
        };
        let result = stated.and_then(|stated| importer.kind(&stated.result));
        Signature {
            parameters: stated.map(|stated| self.parameters(importer, stated, shape, &exact)).unwrap_or_default(),
            result: result.filter(|kind| self.is_passed_as(kind, &exact.result)),
            exact,
            variables,
            never_returns: self.world.never_returns(address),
            is_import: !self.functions.contains_key(&address),
        }
    }

    /// An import that takes any arguments has those that are stated, if they are integers and every call passes them.
    fn with_leading_parameters(&self, workbench: &Workbench, address: u64, shape: &Shape) -> Option<Shape> {
        let convention = &self.world.instructions.convention;
        if !shape.is_open || !shape.parameters.is_empty() {
            return None;
        }
        let mut places = Arguments::default();
        let mut parameters = Vec::new();
        for (_, kind) in &workbench.stated_prototype(self.shown(address))?.parameters {
            let size = convention.scalar_size(kind).filter(|size| (4..=self.word()).contains(size))?;
            if matches!(kind, native::Type::Float(_)) {
                return None;
            }
            parameters.extend(places.next(convention, false, size));
        }
        for ((function, index), call) in &self.prototypes.calls {
            let passes_all = || {
                call.parameters.len() >= parameters.len()
                    && parameters
                        .iter()
                        .zip(&call.parameters)
                        .all(|(ours, theirs)| starts_alike(*ours, *theirs) && ours.size() <= theirs.size())
            };
            if self.functions[function].target(&self.world, *index) == Some(address) && !passes_all() {
                return None;
            }
        }
        Some(Shape { parameters, ..shape.clone() })
    }

    /// Each stated parameter goes with the one of `shape` that is in its place.
    fn parameters(
        &self,
        importer: &mut Importer,
        stated: &native::Prototype,
        shape: &Shape,
        exact: &Prototype,
    ) -> Vec<Stated> {
        let convention = &self.world.instructions.convention;
        let mut parameters = vec![Stated::default(); shape.parameters.len()];
        let mut places = Arguments::default();
        for (name, kind) in &stated.parameters {
            let kind = importer.kind(kind);
            let size = match kind {
                Some(Type::Integer(size, _) | Type::Float(size)) => size,
                Some(Type::Char) => 1,
                Some(Type::Pointer(_)) => self.word(),
                _ => break,
            };
            let is_float = matches!(kind, Some(Type::Float(_)));
            let given: Vec<Passed> = places.next(convention, is_float, size);
            let name = (!name.is_empty()).then(|| inner_identifier(name));
            if let Some(position) = shape.parameters.iter().position(|taken| starts_alike(*taken, given[0])) {
                let kind = kind.filter(|kind| self.is_passed_as(kind, &exact.parameters[position]));
                parameters[position] = Stated { name, kind };
            }
        }
        parameters
    }

    /// A caller extends a narrow value by its sign, so that must stay as it is.
    fn is_passed_as(&self, stated: &Type, exact: &Type) -> bool {
        match (stated, exact) {
            (Type::Pointer(_), Type::Integer(size, _)) => *size == self.word(),
            (Type::Integer(own @ 4.., _), Type::Integer(size, _)) => own == size,
            _ => stated == exact,
        }
    }
}

fn main_prototype() -> native::Prototype {
    let strings = native::Type::Char(1).pointer().pointer();
    let parameters = [("argc", native::Type::Signed(4)), ("argv", strings.clone()), ("environment", strings)];
    native::Prototype {
        result: native::Type::Signed(4),
        parameters: parameters.map(|(name, kind)| (name.to_owned(), kind)).into(),
        variadic: false,
        never_returns: false,
        convention: None,
    }
}
