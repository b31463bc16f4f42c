//! Reads structs, unions and enums.

use std::collections::HashSet;

use tree_sitter::Node;

use crate::marks::Said;
use crate::reader::{Base, Reader};
use crate::{
    Bits, Class, Declarations, Enum, Error, Field, MAX_DEPTH, Number, Origin, Purpose, Struct, TOO_DEEP, Type, syntax,
};

impl Declarations {
    /// `typedef struct { … } name` gives the struct its only name.
    pub(crate) fn name_if_nameless(&mut self, kind: &Type, name: &str) {
        let own = match kind {
            Type::Struct(index) => &mut self.structs[*index].name,
            Type::Number(Number { enumeration: Some(index), .. }) => &mut self.enums[*index].name,
            _ => return,
        };
        if own.is_empty() {
            *own = name.into();
        }
    }

    pub(crate) fn add_struct(&mut self, record: Struct) -> usize {
        let index = self.structs.len();
        if !record.name.is_empty() {
            self.tags.insert(record.name.clone(), Type::Struct(index));
        }
        self.structs.push(record);
        index
    }
}

impl Reader<'_> {
    fn tag(&self, node: Node) -> Result<String, Error> {
        node.child_by_field_name("name").map_or(Ok(String::new()), |name| self.name(name))
    }

    /// What is said after the keyword, and after the closing brace.
    fn said_of_body(&mut self, node: Node) -> Result<Said, Error> {
        let syntax = self.syntax;
        let mut said = Said::default();
        self.hear(&syntax.within(node)[1], &mut said)?;
        self.hear(syntax.after(node), &mut said)?;
        Ok(said)
    }

    pub fn structure(&mut self, node: Node) -> Result<Type, Error> {
        let name = self.tag(node)?;
        let keyword = &self.syntax.first(node).token;
        let origin = keyword.file.origin;
        let declared = Struct { name: name.clone(), is_union: keyword.is("union"), origin, ..Struct::default() };
        let earlier = self.known.tags.get(&name).cloned();
        let Some(body) = node.child_by_field_name("body") else {
            return Ok(earlier.unwrap_or_else(|| Type::Struct(self.known.add_struct(declared))));
        };
        let index = match earlier {
            Some(Type::Struct(index)) if self.known.structs[index].fields.is_none() => index,
            _ => self.known.add_struct(declared.clone()),
        };
        let said = self.said_of_body(node)?;
        let mut fields = Vec::new();
        for declaration in syntax::children(body) {
            self.apart(|reader| reader.fields(declaration, &mut fields))?;
        }
        let mut names = HashSet::new();
        let mut depth = 0;
        for field in &mut fields {
            if self.known.purpose == Purpose::Check && !field.name.is_empty() && !names.insert(field.name.clone()) {
                return Err(self.error(node, format!("two fields are named {}", field.name)));
            }
            if let Type::Struct(inner) = field.kind.innermost() {
                depth = depth.max(self.known.structs[*inner].depth + 1);
            }
            field.is_packed |= said.is_packed;
        }
        let is_second = matches!(earlier, Some(Type::Struct(first))
            if first != index && self.known.structs[first].origin == Origin::Given && origin == Origin::Given);
        if self.known.structs[index].fields.is_some() || (is_second && self.known.purpose == Purpose::Check) {
            return Err(self.error(node, format!("struct {name} is defined twice")));
        } else if depth > MAX_DEPTH {
            return Err(self.error(node, TOO_DEEP));
        }
        let mut record =
            Struct { fields: Some(fields), packing: keyword.packing, aligned: said.aligned, depth, ..declared };
        self.known.lay_out(&mut record).map_err(|why| keyword.error(why))?;
        self.known.structs[index] = record;
        Ok(Type::Struct(index))
    }

    fn fields(&mut self, declaration: Node, fields: &mut Vec<Field>) -> Result<(), Error> {
        let base = self.base(declaration)?;
        let nodes = syntax::children(declaration);
        // With no declarator, a struct is a member if it has no tag, or for Microsoft's compiler, in any case.
        if let (Type::Struct(index), [_]) = (&base.kind, &nodes[..])
            && (self.known.structs[*index].name.is_empty() || self.known.platform.windows)
        {
            fields.push(self.field(&base, declaration, None)?);
        }
        for &node in &nodes[1..] {
            match fields.last_mut() {
                Some(field) if node.kind() == "bitfield_clause" => self.narrow(field, node)?,
                _ => fields.push(self.apart(|reader| reader.field(&base, node, Some(node)))?),
            }
        }
        Ok(())
    }

    fn field(&mut self, base: &Base, at: Node, declarator: Option<Node>) -> Result<Field, Error> {
        let (declared, said) = self.declarator(base, declarator, false)?;
        self.known.require_layout(&declared.kind, &declared.name).map_err(|why| self.error(at, why))?;
        let Said { is_packed, aligned, .. } = said;
        Ok(Field { name: declared.name, kind: declared.kind, offset: 0, bits: None, is_packed, aligned })
    }

    /// Makes `field` a bit field.
    fn narrow(&mut self, field: &mut Field, clause: Node) -> Result<(), Error> {
        let width = self.constant(clause.named_child(0).unwrap_or(clause))?;
        let number = match &mut field.kind {
            Type::Number(number) if number.class != Class::Float => number,
            _ => return Err(self.error(clause, format!("{} is a bit field, so it must be an integer", field.name))),
        };
        let least = i128::from(!field.name.is_empty());
        let most = if number.class == Class::Bool { 1 } else { i128::from(number.size) * 8 };
        if !(least..=most).contains(&width) {
            return Err(self.error(clause, format!("the bit field {} cannot have {width} bits", field.name)));
        }
        if let Some(index) = number.enumeration {
            number.signed = self.known.enums[index].values.iter().any(|(_, value)| *value < 0);
        }
        field.bits = Some(Bits { first: 0, width: width as u8 });
        Ok(())
    }

    pub fn enumeration(&mut self, node: Node) -> Result<Type, Error> {
        let name = self.tag(node)?;
        let int = Number::new(Class::Integer, self.known.platform.int(), true);
        let Some(body) = node.child_by_field_name("body") else {
            return Ok(self.known.tags.get(&name).cloned().unwrap_or(Type::Number(int)));
        };
        let mut values: Vec<(String, i128)> = Vec::new();
        for enumerator in syntax::children(body) {
            let name = self.name(self.child(enumerator, "name")?)?;
            let value = match enumerator.child_by_field_name("value") {
                Some(value) => self.constant(value)?,
                None => values.last().map_or(0, |(_, last)| last.saturating_add(1)),
            };
            self.known.constants.insert(name.clone(), value);
            values.push((name, value));
        }
        let signed = values.iter().any(|(_, value)| *value < 0);
        let fits = |size: &u8| {
            let end = 1_i128 << (8 * size - u8::from(signed));
            values.iter().all(|(_, value)| (-end..end).contains(value))
        };
        let least = [1, 2, 4].into_iter().find(fits).unwrap_or(8);
        let underlying = node.child_by_field_name("underlying_type");
        let number = match underlying.map(|it| self.named(it, &mut Said::default())).transpose()? {
            Some(Type::Number(number)) if number.class != Class::Float => number,
            Some(_) => return Err(self.error(node, format!("enum {name} must be an integer"))),
            None if self.said_of_body(node)?.is_packed => Number { size: least, signed, ..int },
            // `~0u` is -1 here, and beside `1u << 31` that must not widen the enum.
            None if values.iter().all(|(_, value)| value.unsigned_abs() >> 32 == 0) => int,
            None => Number { size: 8, signed, ..int },
        };
        let kind = Type::Number(Number { class: Class::Integer, enumeration: Some(self.known.enums.len()), ..number });
        if !name.is_empty() {
            self.known.tags.insert(name.clone(), kind.clone());
        }
        self.known.enums.push(Enum { name, size: number.size, values });
        Ok(kind)
    }
}
