//! From metadata tokens and signatures to names.

use std::ops::Range;
use std::rc::Rc;

use dotscope::CilAssemblyView;
use dotscope::metadata::signatures::{
    SignatureParameter, TypeSignature, parse_field_signature, parse_method_signature, parse_property_signature,
    parse_type_spec_signature,
};
use dotscope::metadata::tables::*;
use miette::Result;
use rustc_hash::FxHashMap;

use crate::bytecode::{Method, Op, Operand};
use crate::{Topic, damaged};

pub(super) const TYPE_REFERENCE: u32 = 0x0100_0000;
pub(super) const TYPE: u32 = 0x0200_0000;
pub(super) const FIELD: u32 = 0x0400_0000;
pub(super) const METHOD: u32 = 0x0600_0000;
pub(super) const MEMBER_REFERENCE: u32 = 0x0a00_0000;
pub(super) const TYPE_SPECIFICATION: u32 = 0x1b00_0000;
pub(super) const METHOD_SPECIFICATION: u32 = 0x2b00_0000;

pub(super) fn split(token: u32) -> (u32, u32) {
    (token & 0xff00_0000, token & 0xff_ffff)
}

pub(super) fn modifiers(flags: u32) -> String {
    let access =
        ["", "private ", "private protected ", "internal ", "protected ", "protected internal ", "public ", ""];
    format!("{}{}", access[flags as usize & 7], if flags & 0x10 == 0 { "" } else { "static " })
}

/// dotscope's own trait for this is private.
pub(super) trait Row: Sized {
    fn at(view: &CilAssemblyView, row: u32) -> Option<Self>;
}

macro_rules! rows {
    ($($kind:ty)*) => {$(
        impl Row for $kind {
            fn at(view: &CilAssemblyView, row: u32) -> Option<Self> {
                view.tables()?.table::<Self>()?.get(row).ok()?
            }
        }
    )*};
}

rows!(AssemblyRaw AssemblyRefRaw ConstantRaw FieldRaw ImplMapRaw InterfaceImplRaw ManifestResourceRaw MemberRefRaw);
rows!(FieldRvaRaw EventMapRaw EventRaw PropertyMapRaw PropertyRaw);
rows!(MethodDefRaw MethodSpecRaw ModuleRefRaw NestedClassRaw ParamRaw StandAloneSigRaw TypeDefRaw TypeRefRaw TypeSpecRaw);

pub(super) struct Names<'a> {
    pub view: &'a CilAssemblyView,
    /// The first method and the first field of each type, and then the ends of their tables.
    firsts: Vec<(u32, u32)>,
    enclosing: FxHashMap<u32, u32>,
    constants: FxHashMap<u32, ConstantRaw>,
    /// The address of each field that lies in the file, by its token.
    data: FxHashMap<u32, u32>,
    names: FxHashMap<u32, Rc<str>>,
    methods: FxHashMap<u32, Option<Rc<Method>>>,
}

impl<'a> Names<'a> {
    pub fn new(view: &'a CilAssemblyView) -> Result<Self> {
        let tables = view.tables().ok_or_else(|| damaged("it has no metadata tables"))?;
        let (firsts, enclosing, constants, data, names, methods) = Default::default();
        let mut own = Self { view, firsts, enclosing, constants, data, names, methods };
        let methods = tables.table::<MethodDefRaw>().map_or(0, |table| table.row_count) + 1;
        let fields = tables.table::<FieldRaw>().map_or(0, |table| table.row_count) + 1;
        // Each run starts no earlier than the one before, whatever a damaged table says.
        let mut last = (1, 1);
        for row in own.rows::<TypeDefRaw>() {
            last = (row.method_list.clamp(last.0, methods), row.field_list.clamp(last.1, fields));
            own.firsts.push(last);
        }
        own.firsts.push((methods, fields));
        own.enclosing =
            own.rows::<NestedClassRaw>().iter().map(|row| (row.nested_class, row.enclosing_class)).collect();
        own.constants = own.rows::<ConstantRaw>().into_iter().map(|row| (row.parent.token.value(), row)).collect();
        own.data = own.rows::<FieldRvaRaw>().iter().map(|row| (FIELD | row.field, row.rva)).collect();
        Ok(own)
    }

    /// The file from where a field's data starts.
    pub fn data_of(&self, field: u32) -> Option<&'a [u8]> {
        let file = self.view.file();
        file.data().get(file.rva_to_offset(*self.data.get(&field)? as usize).ok()?..)
    }

    pub fn row<T: Row>(&self, row: u32) -> Option<T> {
        T::at(self.view, row)
    }

    pub fn rows<T: Row>(&self) -> Vec<T> {
        (1..).map_while(|row| self.row(row)).collect()
    }

    pub fn string(&self, place: u32) -> &'a str {
        self.view.strings().and_then(|heap| heap.get(place as usize).ok()).unwrap_or("?")
    }

    pub fn blob(&self, place: u32) -> &'a [u8] {
        self.view.blobs().and_then(|heap| heap.get(place as usize).ok()).unwrap_or_default()
    }

    pub fn methods_of(&self, kind: u32) -> Range<u32> {
        self.firsts[kind as usize - 1].0..self.firsts[kind as usize].0
    }

    /// Each field of a type: its name, its type, and its declaration.
    pub fn fields(&mut self, kind: u32) -> Vec<(&'a str, String, Op)> {
        let rows = self.firsts[kind as usize - 1].1..self.firsts[kind as usize].1;
        let field = |row: u32| {
            let field = self.row::<FieldRaw>(row)?;
            let name = self.string(field.name);
            let signature = parse_field_signature(self.blob(field.signature));
            let kind = signature.map_or("?".into(), |signature| self.spell(&signature.base));
            let operand = self.constants.get(&(FIELD | row)).map_or(Operand::None, |constant| self.constant(constant));
            let op = Op { operand, ..Op::plain(0, format!(".field {}{kind} {name}", modifiers(field.flags))) };
            Some((name, kind, op))
        };
        rows.filter_map(field).collect()
    }

    /// Each property and event: which it is, the row of the type that has it, its name and its own type.
    pub fn accessed(&mut self) -> Vec<(Topic, u32, &'a str, String)> {
        let properties = self.rows::<PropertyMapRaw>().iter().map(|row| (row.property_list, row.parent)).collect();
        let events = self.rows::<EventMapRaw>().iter().map(|row| (row.event_list, row.parent)).collect();
        let owner = |firsts: &Vec<(u32, u32)>, row: u32| {
            firsts[..firsts.partition_point(|(first, _)| *first <= row)].last().map_or(0, |(_, owner)| *owner)
        };
        let mut all = Vec::new();
        for row in self.rows::<PropertyRaw>() {
            let kind =
                parse_property_signature(self.blob(row.signature)).map_or("?".into(), |one| self.spell(&one.base));
            all.push((Topic::Properties, owner(&properties, row.rid), self.string(row.name), kind));
        }
        for row in self.rows::<EventRaw>() {
            let kind = self.kind(row.event_type.token.value()).to_string();
            all.push((Topic::Events, owner(&events, row.rid), self.string(row.name), kind));
        }
        all
    }

    fn constant(&self, constant: &ConstantRaw) -> Operand {
        let bytes = self.blob(constant.value);
        let bits = bytes.iter().take(8).rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
        let spare = 64 - 8 * bytes.len().clamp(1, 8);
        Operand::Number(match constant.base {
            0x0e => return Operand::Text(crate::text::from_utf16(bytes).into()),
            0x04 | 0x06 | 0x08 | 0x0a => ((bits as i64) << spare >> spare).to_string(),
            0x0c => format!("{:?}", f32::from_bits(bits as u32)),
            0x0d => format!("{:?}", f64::from_bits(bits)),
            _ => bits.to_string(),
        })
    }

    /// The name of a type. A nested one is `Outer/Inner`.
    pub fn kind(&mut self, token: u32) -> Rc<str> {
        if let Some(known) = self.names.get(&token) {
            return known.clone();
        }
        // A type that is defined by itself meets this.
        self.names.insert(token, format!("{token:#010x}").into());
        let (table, row) = split(token);
        let parts = match table {
            TYPE => self
                .row::<TypeDefRaw>(row)
                .map(|one| (self.enclosing.get(&row).map(|outer| TYPE | outer), one.type_namespace, one.type_name)),
            TYPE_REFERENCE => self.row::<TypeRefRaw>(row).map(|one| {
                let outer = Some(one.resolution_scope.token.value()).filter(|scope| split(*scope).0 == TYPE_REFERENCE);
                (outer, one.type_namespace, one.type_name)
            }),
            _ => None,
        };
        let name = match parts.map(|(outer, space, name)| (outer, self.string(space), self.string(name))) {
            Some((Some(outer), _, name)) => Some(format!("{}/{name}", self.kind(outer))),
            Some((None, "", name)) => Some(name.to_owned()),
            Some((None, space, name)) => Some(format!("{space}.{name}")),
            None => self.specified(token).map(|signature| self.spell(&signature)),
        };
        self.names.extend(name.map(|name| (token, name.into())));
        self.names[&token].clone()
    }

    fn specified(&self, token: u32) -> Option<TypeSignature> {
        let row = self.row::<TypeSpecRaw>(split(token).1).filter(|_| split(token).0 == TYPE_SPECIFICATION)?;
        Some(parse_type_spec_signature(self.blob(row.signature)).ok()?.base)
    }

    /// As [`Self::kind`], without generic arguments.
    pub fn definition(&mut self, token: u32) -> Rc<str> {
        match &self.specified(token) {
            Some(TypeSignature::GenericInst(generic, _)) => self.spell(generic).into(),
            _ => self.kind(token),
        }
    }

    pub fn spell(&mut self, signature: &TypeSignature) -> String {
        use TypeSignature::*;
        let word = match signature {
            Class(token) | ValueType(token) => return self.kind(token.value()).to_string(),
            Ptr(pointer) => return self.spell(&pointer.base) + "*",
            ByRef(base) => return self.spell(base) + "&",
            Pinned(base) => return self.spell(base),
            SzArray(array) => return self.spell(&array.base) + "[]",
            Array(array) => {
                return format!("{}[{}]", self.spell(&array.base), ",".repeat(array.rank.clamp(1, 32) as usize - 1));
            }
            GenericParamType(place) => return format!("!{place}"),
            GenericParamMethod(place) => return format!("!!{place}"),
            GenericInst(generic, arguments) => {
                let arguments: Vec<_> = arguments.iter().map(|argument| self.spell(argument)).collect();
                return format!("{}<{}>", self.spell(generic), arguments.join(","));
            }
            Void => "void",
            Boolean => "bool",
            Char => "char",
            I1 => "sbyte",
            U1 => "byte",
            I2 => "short",
            U2 => "ushort",
            I4 => "int",
            U4 => "uint",
            I8 => "long",
            U8 => "ulong",
            R4 => "float",
            R8 => "double",
            I => "nint",
            U => "nuint",
            String => "string",
            Object => "object",
            TypedByRef => "System.TypedReference",
            FnPtr(_) => "delegate*",
            _ => "?",
        };
        word.to_owned()
    }

    fn parameter(&mut self, parameter: &SignatureParameter) -> String {
        self.spell(&parameter.base) + if parameter.by_ref { "&" } else { "" }
    }

    /// `None` if the token is not a method's.
    pub fn method(&mut self, token: u32) -> Option<Rc<Method>> {
        if let Some(known) = self.methods.get(&token) {
            return known.clone();
        }
        let method = self.spell_method(token);
        self.methods.insert(token, method.clone());
        method
    }

    fn spell_method(&mut self, token: u32) -> Option<Rc<Method>> {
        let (class, name, blob) = match split(token) {
            (METHOD, row) => {
                let owner = self.firsts.partition_point(|first| first.0 <= row) as u32;
                self.row::<MethodDefRaw>(row).map(|one| (TYPE | owner, one.name, one.signature))?
            }
            (MEMBER_REFERENCE, row) => match self.row::<MemberRefRaw>(row)? {
                // A call with variable arguments names the definition itself.
                one if split(one.class.token.value()).0 == METHOD => return self.method(one.class.token.value()),
                one => (one.class.token.value(), one.name, one.signature),
            },
            (METHOD_SPECIFICATION, row) => return self.method(self.row::<MethodSpecRaw>(row)?.method.token.value()),
            _ => return None,
        };
        let signature = match self.blob(blob) {
            [6, ..] => return None,
            blob => parse_method_signature(blob).map_or("(?)".into(), |signature| {
                let parameters: Vec<_> = signature.params.iter().map(|one| self.parameter(one)).collect();
                let generics = Some(signature.param_count_generic).filter(|count| *count > 0);
                let generics = generics.map(|count| format!("`{count}")).unwrap_or_default();
                format!("{generics}({}):{}", parameters.join(","), self.parameter(&signature.return_type))
            }),
        };
        Some(Rc::new(Method { class: self.definition(class), name: self.string(name).to_owned(), signature }))
    }

    pub fn field(&mut self, token: u32) -> Option<Rc<str>> {
        if let Some(known) = self.names.get(&token) {
            return Some(known.clone());
        }
        let (class, name) = match split(token) {
            (FIELD, row) => {
                (TYPE | self.firsts.partition_point(|first| first.1 <= row) as u32, self.row::<FieldRaw>(row)?.name)
            }
            (MEMBER_REFERENCE, row) => self.row::<MemberRefRaw>(row).map(|one| (one.class.token.value(), one.name))?,
            _ => return None,
        };
        let name: Rc<str> = format!("{}.{}", self.definition(class), self.string(name)).into();
        self.names.insert(token, name.clone());
        Some(name)
    }
}
