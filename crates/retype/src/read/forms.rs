//! The macros, built-in functions and literals that are printed again as they were read.

use std::rc::Rc;

use tree_sitter::Node;

use super::{Outcome, Reader, Typed, part, parts, spelling};
use crate::tree::{Expr, Form, Op, Sort};
use crate::types::{INT, Sign, Type};

const MATHEMATICS: [&str; 6] = ["fabs", "sqrt", "ceil", "floor", "rint", "trunc"];
const U64: Type = Type::Integer(8, Sign::Unsigned);

/// A macro may read its operand in any way, so that keeps its type.
fn exactly(Typed { value, kind }: Typed) -> Expr {
    if value.sort == Sort::Other { value } else { Expr::new(Op::Exactly(kind), value.sort, [value]) }
}

impl Reader<'_> {
    fn form(&self, [before, after]: [&str; 2], kind: Type, is_pure: bool, operands: Vec<Expr>) -> Typed {
        let sort = self.setting.types.sort(&kind);
        let form = Form { before: before.to_owned(), after: after.to_owned(), kind: kind.clone(), is_pure };
        Typed { value: Expr::new(Op::Form(Rc::new(form)), sort, operands), kind }
    }

    pub(super) fn verbatim(&self, text: &str, kind: Type) -> Typed {
        self.form([text, ""], kind, true, Vec::new())
    }

    /// A name that is no variable and no address.
    pub(super) fn constant(&self, name: &str) -> Outcome<Typed> {
        match name {
            "THREAD_POINTER" | "IMAGE" => Ok(self.verbatim(name, self.setting.types.unsigned_word())),
            "__ATOMIC_SEQ_CST" => Ok(self.verbatim(name, Type::Void)),
            _ if spelling::scalar(name, self.word()).is_some() => Ok(self.verbatim(name, Type::Void)),
            _ => Err(format!("`{name}` is not declared")),
        }
    }

    /// The address of the thread-local variables, or of a word that is made on the spot.
    pub(super) fn foreign_address(&mut self, node: Node) -> Outcome<Typed> {
        let word = self.setting.types.unsigned_word();
        if node.kind() == "identifier" {
            return Ok(self.verbatim(&format!("(uptr)&{}", self.text(node)), word));
        }
        let [content] = parts(part(node, "value")?)[..] else { return self.unknown(node) };
        let content = exactly(self.expression(content)?);
        // It lasts only as long as its block, so it may not be moved.
        Ok(self.form(["(uptr)&(uptr){", "}"], word, false, vec![content]))
    }

    pub(super) fn braces(&mut self, node: Node) -> Outcome<Typed> {
        let kind = self.spelled(self.text(part(node, "type")?));
        let mut values = Vec::new();
        for value in parts(part(node, "value")?) {
            values.push(self.expression(value)?);
        }
        // On i386 sixteen bytes are a vector, which no number converts to.
        if matches!(kind, Type::Integer(..)) && self.word() == 8 {
            let Some(value) = values.pop() else { return self.unknown(node) };
            return Ok(Typed { value: self.converted(value, &kind), kind });
        }
        let before = format!("({}){{", self.setting.types.declare(&kind, ""));
        Ok(self.form([&before, "}"], kind, true, values.into_iter().map(exactly).collect()))
    }

    pub(super) fn member(&mut self, node: Node) -> Outcome<Typed> {
        let whole = self.expression(part(node, "argument")?)?;
        let name = self.text(part(node, "field")?);
        let number = name.strip_prefix("part_").and_then(|number| number.parse::<usize>().ok());
        let kinds = spelling::parts_of(&whole.kind, self.word());
        let Some(kind) = number.and_then(|number| kinds.get(number)) else { return self.unknown(node) };
        Ok(self.form(["", &format!(".{name}")], kind.clone(), true, vec![whole.value]))
    }

    pub(super) fn built_in(&mut self, name: &str, nodes: &[Node]) -> Outcome<Typed> {
        let mut arguments = Vec::new();
        for node in nodes {
            arguments.push(self.expression(*node)?);
        }
        let named: Vec<_> = nodes.iter().map(|node| self.spelled(self.text(*node))).collect();
        if let ("BITCAST", [to, from, _]) = (name, &named[..])
            && let sort @ (Sort::Integer(4 | 8) | Sort::Float(4 | 8)) = self.setting.types.sort(to)
            && self.setting.types.size(from) == sort.size().into()
            && let Some(value) = arguments.pop()
        {
            let value = if let Type::Integer(size, _) = from {
                self.unsigned(value, *size)
            } else {
                self.converted(value, from)
            };
            return Ok(Typed { value: Expr::new(Op::Bits, sort, [value]), kind: to.clone() });
        }
        let (kind, is_pure) =
            self.result_of(name, &named, &arguments).ok_or_else(|| format!("`{name}` is not known"))?;
        let mut operands = Vec::new();
        for argument in arguments {
            match argument.value.as_variable() {
                // It must name the parameter itself.
                Some(variable) if ["__builtin_va_start", "RESULT_ADDRESS"].contains(&name) => {
                    self.function.variables[variable].is_pinned = true;
                    operands.push(argument.value);
                }
                _ => operands.push(exactly(argument)),
            }
        }
        Ok(self.form([&format!("{name}("), ")"], kind, is_pure, operands))
    }

    /// A macro's type, and whether it only computes. `named` has its arguments read as types.
    fn result_of(&self, name: &str, named: &[Type], arguments: &[Typed]) -> Option<(Type, bool)> {
        let word = self.setting.types.unsigned_word();
        let plain = name.strip_prefix("__builtin_").unwrap_or(name);
        let width = name.rsplit_once('_').and_then(|(_, bits)| spelling::scalar(&format!("u{bits}"), self.word()));
        Some(match plain {
            "BITCAST" | "LOW_BYTES" | "SIGN_EXTEND" => (self.setting.types.promoted(named.first()?), true),
            "ADD_OVERFLOWS" | "SUBTRACT_OVERFLOWS" | "IS_NAN" | "LEADING_ZEROS" | "popcountll" => (INT, true),
            "COUNT_ONES" => (U64, true),
            "X87_ROUND" => (Type::Float(10), true),
            "LOAD" => (named.first()?.clone(), false),
            "va_arg" => (named.get(1)?.clone(), false),
            "STACK_ARGUMENTS" | "UNSEEN" | "RESULT_ADDRESS" | "SYSTEM_CALL" => (word, false),
            "RESULT_IN_MEMORY" => (Type::Void, true),
            "CALL_FOR_STRUCT" => (arguments.first()?.kind.clone(), false),
            "alloca" | "alloca_with_align" => (Type::Void.pointer(), false),
            "STORE" | "NOT_REBUILT" | "LOCK" | "UNLOCK" | "trap" | "memcpy" | "va_start" | "va_end" => {
                (Type::Void, false)
            }
            "__atomic_thread_fence" | "__atomic_store_n" | "__atomic_compare_exchange_n" => (Type::Void, false),
            _ if name.starts_with("__atomic_") => match arguments.first()?.kind.pointee()? {
                // Unlike `u32`, `uint32_t` is aligned.
                Type::Spelled(aligned) => (spelling::scalar(&aligned.replace("int", "").replace("_t", ""), 8)?, false),
                kind => (kind.clone(), false),
            },
            _ if MATHEMATICS.iter().any(|it| plain.starts_with(it)) && plain != name => {
                (arguments.first()?.kind.clone(), true)
            }
            // An instruction, whose name ends in the width of its result.
            _ => (width?, !arguments.is_empty()),
        })
    }
}
