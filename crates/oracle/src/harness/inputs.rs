//! Flattens nested state into the numbers and buffers that the search varies, and writes the C that builds the
//! state from them. A parameter is named by its path, such as `self.next.hp`.

use std::collections::HashMap;
use std::fmt::Write;

use cdecl::{Count, Field, Number, Pointer, Struct, Type};

use super::c_types::{HarnessNumber, HarnessType};
use super::outputs::{Counts, is_string, see_object};
use super::structs::fields;
use super::stubs::{Called, Callee};
use crate::function::scalar::Scalar;
use crate::function::signature::{Kind, Length, MAX_BUFFER_BYTES, Param, Signature, Union};

/// Both are within the room that the guest has.
const MAX_PARAMS: usize = 8000;
const MAX_OBJECTS: usize = 30_000;
/// This ends a struct that holds a stub which answers with the same struct.
const MAX_PATH_BYTES: usize = 512;
/// An array of structs whose length varies has this many of its own. A longer one repeats them.
pub(super) const MAX_STRUCTS: usize = 6;

pub(super) type Written<T> = Result<T, String>;

/// A struct in the state, to which an argument could point.
#[derive(Clone)]
pub(super) struct Instance {
    pub kind: usize,
    pub path: String,
    /// C for its address, which is null where a case leaves it out.
    pub object: String,
}

#[derive(Default)]
pub(super) struct Inputs<'a> {
    pub structs: &'a [Struct],
    /// How many of one struct a chain of pointers may pass.
    pub depth: usize,
    pub signature: Signature,
    /// Each parameter's place in it, by name.
    pub places: HashMap<String, usize>,
    /// How many of the parameters are the state's own values.
    pub values: usize,
    /// The parameters that cannot have every value of their type, with the least and the most that they can.
    pub limits: Vec<(usize, i128, i128)>,
    /// Lengths by name: the buffer that each measures, or none for an array of structs.
    pub lengths: Vec<(Option<usize>, String)>,
    /// Statics and stubs; the code that shows the objects; and the same, for those that a stub's arguments reach.
    pub top: String,
    pub show: String,
    pub reached: String,
    pub objects: usize,
    pub callees: Vec<Callee>,
    /// The parameters that hold a stub's numeric answers.
    pub answers: Vec<usize>,
    /// Whether what is being built is a stub's answer.
    pub answering: bool,
    pub instances: Vec<Instance>,
    /// For each list, the name of the parameter that lengthens it.
    pub lists: Vec<String>,
    pub recursed: bool,
    /// Whether anything is shown at all.
    pub compares: bool,
    /// The structs being built, each with its object.
    ancestors: Vec<(usize, String)>,
}

impl<'a> Inputs<'a> {
    pub(super) fn new(structs: &'a [Struct], depth: usize) -> Self {
        Self { structs, depth, ..Self::default() }
    }

    pub(super) fn add(&mut self, name: &str, kind: Kind) -> Written<usize> {
        let place = self.signature.params.len();
        if self.places.insert(name.into(), place).is_some() {
            return Err(format!("two inputs are named {name}"));
        }
        if place == MAX_PARAMS {
            return Err(format!("the state has more than {MAX_PARAMS} values; declare what is unused as bytes"));
        }
        self.signature.params.push(Param { name: name.into(), kind, domain: None });
        Ok(place)
    }

    pub(super) fn object(&mut self) -> Written<String> {
        self.objects += 1;
        let room = (self.objects <= MAX_OBJECTS).then(|| format!("o[{}]", self.objects - 1));
        room.ok_or(format!("the state has more than {MAX_OBJECTS} objects"))
    }

    /// Has an object compared. `more` is done after the last step.
    fn compare(&mut self, object: &str, path: &str, shown: &str, more: &str) {
        self.compares = true;
        let shown = format!("rp_key(\"{path}\"); {shown}");
        let _ = writeln!(self.show, "if (rp_is_live({object})) {{ {shown} if (last) {{ {more} }} }}");
        let _ = writeln!(self.reached, "if (rp_is_reached({object})) {{ {shown} more = 1; }}");
    }

    pub(super) fn buffer(
        &mut self,
        path: &str,
        number: &Number,
        count: &Count,
        writable: bool,
        nullable: bool,
    ) -> Written<usize> {
        require_generable(number, path)?;
        let length = match count {
            Count::Fixed(count) if count * number.scalar().size() > MAX_BUFFER_BYTES => {
                return Err(format!("{path} is over the limit of 32 MiB"));
            }
            Count::Fixed(count) => *count,
            Count::Named(name) => {
                self.lengths.push((Some(self.signature.params.len()), sibling(path, name)));
                0
            }
        };
        self.add(path, Kind::Buffer { element: number.scalar(), length: Length::Fixed(length), writable, nullable })
    }

    /// C that sets `place` to generated values.
    pub(super) fn build(&mut self, kind: &Type, place: &str, path: &str) -> Written<String> {
        if path.len() > MAX_PATH_BYTES {
            return Err(format!("{} is nested too deeply", crate::report::abridge(path)));
        }
        Ok(match kind {
            Type::Number(number) => {
                require_generable(number, path)?;
                self.signature.rich |= number.is_wide();
                let param = self.add(path, Kind::Value(number.scalar()))?;
                format!("{place} = {};\n", read(number.scalar(), &format!("&rp_bits[{param}]"), "0"))
            }
            Type::Array(_, 0) => return Err(format!("{path} needs a fixed length; a pointer takes __counted_by(n)")),
            Type::Array(of, count) => match &**of {
                Type::Number(number) => {
                    let param = self.buffer(path, number, &Count::Fixed(*count), false, false)?;
                    copy(number, place, param)
                }
                _ => (0..*count)
                    .map(|index| self.member(of, &format!("{place}[{index}]"), &format!("{path}[{index}]")))
                    .collect::<Written<_>>()?,
            },
            Type::Struct(index) => {
                self.signature.rich = true;
                let record = &self.structs[*index];
                if record.fields.is_none() {
                    return Err(format!("{path} is a {} {}, which is not defined", record.keyword(), record.name));
                } else if record.is_union {
                    return self.union(record, place, path);
                }
                fields(record)
                    .map(|(at, field)| self.field(field, &format!("{place}.f{at}"), path))
                    .collect::<Written<_>>()?
            }
            Type::Pointer(pointer) => self.pointer(pointer, place, path)?,
            Type::Void | Type::Function(_) => return Err(format!("{path} has no size")),
        })
    }

    /// `outer` is the path of the struct that it is in.
    fn field(&mut self, field: &Field, place: &str, outer: &str) -> Written<String> {
        if field.name.is_empty() {
            self.object()?;
            return self.build(&field.kind, place, outer);
        }
        let path = format!("{outer}.{}", field.name);
        let (Some(bits), Type::Number(number)) = (field.bits, &field.kind) else {
            return self.member(&field.kind, place, &path);
        };
        let count = 1_i128 << bits.width.min(64);
        let least = if number.signed { -count / 2 } else { 0 };
        self.limits.push((self.signature.params.len(), least, least + count - 1));
        self.build(&field.kind, place, &path)
    }

    /// A case gives one member, and the rest of the union is zero.
    fn union(&mut self, record: &Struct, place: &str, path: &str) -> Written<String> {
        let name = format!("{path} (union {})", self.signature.params.len());
        let param = self.add(&name, Kind::Value(Scalar::Int { bytes: 2, signed: false }))?;
        let mut built = format!("__builtin_memset(&{place}, 0, sizeof {place});\n");
        let mut members = Vec::new();
        for (at, field) in fields(record) {
            let first = self.signature.params.len();
            let member = self.field(field, &format!("{place}.f{at}"), path)?;
            let _ = write!(built, "if (rp_bits[{param}] == {}) {{\n{member}}}\n", members.len());
            members.push(first..self.signature.params.len());
        }
        self.limits.push((param, 0, members.len().saturating_sub(1) as i128));
        self.signature.unions.push(Union { param, members });
        Ok(built)
    }

    /// As [`Self::build`], for something that a pointer may come to point at.
    pub(super) fn member(&mut self, kind: &Type, place: &str, path: &str) -> Written<String> {
        let object = self.object()?;
        let element = match kind {
            Type::Struct(index) => {
                if !self.answering {
                    self.instances.push(Instance { kind: *index, path: path.into(), object: object.clone() });
                }
                return Ok(format!("{object} = &{place};\n{}", self.build(kind, place, path)?));
            }
            Type::Array(of, _) if !matches!(**of, Type::Number(_)) => return self.build(kind, place, path),
            Type::Array(..) => format!("{place}[0]"),
            _ => place.into(),
        };
        if is_string(kind) {
            self.signature.strings.push(self.signature.params.len());
        }
        let built = self.build(kind, place, path)?;
        Ok(format!("{built}rp_mark(\"{path}\", &{place}, sizeof {place}, sizeof {element});\n"))
    }

    fn pointer(&mut self, pointer: &Pointer, place: &str, path: &str) -> Written<String> {
        let element = if pointer.count.is_some() { pointer.element() } else { pointer.to.clone() };
        if let Type::Number(number) = &element {
            return self.flat(pointer, number, place, path);
        }
        self.signature.rich = true;
        if let Type::Struct(index) = element {
            let same: Vec<_> = self.ancestors.iter().filter(|(it, _)| *it == index).collect();
            // A cycle that cannot be null leads back to where it came from, as an owner pointer does.
            if let Some((_, object)) = same.last().filter(|_| !pointer.nullable && pointer.count.is_none()) {
                return Ok(format!("{place} = {object};\n"));
            }
            if same.len() >= self.depth {
                self.recursed = true;
                return match pointer.count {
                    None => Ok(format!("{place} = 0;\n")),
                    Some(_) => {
                        Err(format!("{path} is an array of the struct that holds it, which cannot be generated"))
                    }
                };
            }
        }
        let guard = pointer.nullable.then(|| self.add(path, Kind::Value(Scalar::Bool))).transpose()?;
        self.signature.guards.extend(guard);
        let built = match &element {
            Type::Function(prototype) => {
                let (stub, setup) = self.stub(prototype, path, Called::ThroughPointer)?;
                format!("{setup}{place} = {stub}; rp_mark(\"{path}\", {stub}, 1, 1);\n")
            }
            Type::Struct(index) if self.structs[*index].fields.is_none() => {
                format!("{place} = rp_handle(\"{path}\");\n")
            }
            Type::Void => format!("{place} = rp_handle(\"{path}\");\n"),
            _ => self.compound(pointer, &element, place, path)?,
        };
        Ok(guard.map_or(built.clone(), |guard| format!("{place} = 0;\nif (rp_bits[{guard}]) {{\n{built}}}\n")))
    }

    /// A string, or a buffer of numbers.
    fn flat(&mut self, pointer: &Pointer, number: &Number, place: &str, path: &str) -> Written<String> {
        let text = pointer.is_text();
        let nullable = pointer.nullable;
        let object = self.object()?;
        let param = match &pointer.count {
            Some(count) => self.buffer(path, number, count, !pointer.constant, nullable)?,
            None if text => self.add(path, Kind::Text { nullable })?,
            None => {
                let how = format!("write it as {path}[len] or {path}[1], or in a struct add __counted_by(len)");
                return Err(format!("{path} is a pointer with no length; {how}"));
            }
        };
        let size = number.scalar().size();
        let constant = u8::from(pointer.constant);
        let count = format!("rp_length[{param}] / {size}");
        let array = format!("(({} *){object})", number.c_name());
        let given = if number.adapts().is_some() {
            self.signature.rich = true;
            let given = format!("rp_give(\"{path}\", {param}, {count}, sizeof *{array}, 0, {constant})");
            format!("{place} = {object} = {given};\n{}", copy(number, &array, param))
        } else {
            format!(
                "{place} = {object} = rp_give_bytes(\"{path}\", {param}, {size}, {}, {constant});\n",
                u8::from(text)
            )
        };
        if !pointer.constant {
            let shown = see_object(&Type::Number(*number), &object, Some(&count), &Counts::default())?;
            self.compare(&object, path, &shown, "");
        }
        Ok(format!("{place} = 0;\nif (rp_bits[{param}] != RP_NULL) {{\n{given}}}\n"))
    }

    /// A struct, a pointer, or an array of them.
    fn compound(&mut self, pointer: &Pointer, element: &Type, place: &str, path: &str) -> Written<String> {
        let object = self.object()?;
        let size = format!("sizeof({})", element.declare(""));
        let (count, most) = match &pointer.count {
            None => ("1".to_owned(), 1),
            Some(Count::Fixed(count)) => (count.to_string(), *count),
            Some(Count::Named(name)) => {
                self.lengths.push((None, sibling(path, name)));
                (format!("rp_bits[LENGTH_{}]", self.lengths.len() - 1), MAX_STRUCTS)
            }
        };
        let constant = u8::from(pointer.constant);
        let mut built = format!("{place} = {object} = rp_give(\"{path}\", 0, {count}, {size}, 0, {constant});\n");
        if !pointer.constant {
            let shown = see_object(element, &object, pointer.count.as_ref().map(|_| &*count), &Counts::default())?;
            let padding = match element {
                Type::Struct(index) => {
                    format!("for (size_t i = 0; i < {count}; i++) pad{index}(&{} + i);", element.at(&object))
                }
                _ => String::new(),
            };
            self.compare(&object, path, &shown, &padding);
        }
        let before = self.ancestors.len();
        if let Type::Struct(index) = element {
            self.ancestors.push((*index, object.clone()));
        }
        for index in 0..most {
            let single = pointer.count.is_none() && matches!(element, Type::Struct(_));
            let path = if single { path.into() } else { format!("{path}[{index}]") };
            let member = self.member(element, &format!("(&{})[{index}]", element.at(&object)), &path)?;
            let _ = write!(built, "if ({index} < {count}) {{\n{member}}}\n");
        }
        self.ancestors.truncate(before);
        match (&pointer.count, element) {
            (Some(Count::Named(_)), _) => built += &format!("rp_repeat({object}, {MAX_STRUCTS});\n"),
            (None, Type::Struct(index)) if !self.answering && self.ancestors.iter().all(|(it, _)| it != index) => {
                built += &self.lengthen(*index, &object, path, pointer.constant)?;
            }
            _ => {}
        }
        Ok(built)
    }

    /// C that puts copies of a list's first node after it, along each link for which the case asks for more.
    /// They go before the other nodes, so that a search for one of those goes all the way.
    fn lengthen(&mut self, kind: usize, first: &str, path: &str, constant: bool) -> Written<String> {
        let is_link = |field: &Type| match field {
            Type::Pointer(it) => it.nullable && it.count.is_none() && matches!(it.to, Type::Struct(to) if to == kind),
            _ => false,
        };
        let record = &self.structs[kind];
        let links: Vec<_> = fields(record).filter(|(_, it)| is_link(&it.kind) && !record.is_union).collect();
        let unlinked: String = links.iter().map(|(link, _)| format!("nodes[i].f{link} = 0; ")).collect();
        let mut built = String::new();
        for (link, field) in links {
            let name = format!("{path}.{} (more)", field.name);
            let count = format!("rp_bits[MORE_{}]", self.lists.len());
            let nodes = self.object()?;
            let _ = writeln!(
                built,
                "if ({count}) {{\ns{kind} *first = {first}, *nodes = {nodes} = rp_give_nodes(\"{name}\", {count}, sizeof *first, {});\n\
                 for (size_t i = 0; i < {count}; i++) {{\n__builtin_memcpy(nodes + i, first, sizeof *first); {unlinked}\n\
                 nodes[i].f{link} = i + 1 < {count} ? nodes + i + 1 : first->f{link};\n}}\nfirst->f{link} = nodes;\n}}",
                u8::from(constant)
            );
            if !constant {
                let node = format!("(s{kind} *){nodes} + i");
                let each = format!("if (rp_is_live({node})) see{kind}({node}); else rp_see_null();");
                let all = format!("rp_open('['); for (size_t i = 0; i < {count}; i++) {each} rp_close();");
                let _ = writeln!(self.show, "if ({nodes}) {{ rp_key(\"{name}\"); {all} }}");
            }
            self.lists.push(name);
        }
        Ok(built)
    }
}

fn require_generable(number: &Number, path: &str) -> Written<()> {
    if number.size == 16 { Err(format!("{path} has 128 bits, which cannot be generated")) } else { Ok(()) }
}

/// The path of another field of the same struct, or of another parameter.
fn sibling(path: &str, name: &str) -> String {
    path.rsplit_once('.').map_or(name.into(), |(parent, _)| format!("{parent}.{name}"))
}

pub(super) fn read(scalar: Scalar, bytes: &str, index: &str) -> String {
    let name = if scalar == Scalar::Bool { "uint8_t".into() } else { scalar.c_name() };
    format!("((const {name} *){bytes})[{index}]")
}

fn copy(number: &Number, array: &str, param: usize) -> String {
    let size = number.scalar().size();
    let element = read(number.scalar(), &format!("rp_bytes[{param}]"), "i");
    format!("for (size_t i = 0; i < rp_length[{param}] / {size}; i++) {array}[i] = {element};\n")
}
