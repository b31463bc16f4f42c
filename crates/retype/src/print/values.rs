//! Values that are not integer arithmetic: variables, calls, conditions, floats and assignments.

use super::Printer;
use super::integers::symbol_of;
use super::numbers::NEAR_ZERO;
use super::text::{Range, Rank, Text, binary};
use crate::tree::{Expr, Op, Sort, signed};
use crate::types::{INT, Prototype, Sign, Type};

impl Printer<'_> {
    /// What inference made of a value, which its field or parameter may not agree with.
    pub(super) fn inferred(&self, value: &Expr) -> Option<&Type> {
        self.typing.kinds.get(value.node?)
    }

    /// A value that C converts to `kind` by itself, as in an assignment or a call.
    pub(super) fn converted(&self, value: &Expr, kind: &Type) -> Text {
        match value.sort {
            Sort::Integer(_) if kind.is_pointer() => self.pointer(value, kind),
            Sort::Integer(size) => {
                let is_near_zero = value.as_number().is_some_and(|bits| (-NEAR_ZERO..0).contains(&signed(bits, size)));
                let sign = if is_near_zero && size >= 4 { Sign::Signed } else { self.types.sign(kind) };
                self.letter_for(value, kind).unwrap_or_else(|| self.integer(value, sign))
            }
            _ => self.atom(value),
        }
    }

    fn exactly(&self, value: &Expr, kind: &Type) -> Text {
        // An atomic operation needs an aligned address, and the compiler must not see a type that says otherwise.
        if matches!(kind.pointee(), Some(Type::Spelled(_))) {
            return self.cast(&self.integer(value, Sign::Unsigned), kind);
        }
        let text = self.converted(value, kind);
        if text.kind == *kind || !matches!(value.sort, Sort::Integer(_)) { text } else { self.cast(&text, kind) }
    }

    /// An argument for which there is no parameter. Its own type must give it its size.
    fn unlisted(&self, value: &Expr) -> Text {
        let Sort::Integer(size) = value.sort else { return self.atom(value) };
        if let Some(kind) = self.pointer_kind(value) {
            return self.pointer(value, &kind);
        }
        let text = self.integer(value, Sign::Signed);
        match self.types.sort(&self.types.promoted(&text.kind)).size() {
            own if own > size => self.cast(&text, &Type::Integer(size, self.types.sign(&text.kind))),
            _ => self.widened(text, size),
        }
    }

    /// It may be a pointer, where an integer would do.
    pub(super) fn atom(&self, value: &Expr) -> Text {
        match (&value.op, &value.operands[..]) {
            (Op::Variable(variable), _) => {
                self.plain(self.variables[*variable].clone(), Rank::Primary, self.typing.variables[*variable].0.clone())
            }
            (Op::Address(..), _) => self.pointer(value, &self.pointer_kind(value).unwrap_or(Type::Void.pointer())),
            (Op::Load, _) => self.load(value),
            (Op::Assign, [target, new]) => {
                let rank = if target.op == Op::Load { Rank::Comma } else { Rank::Assignment };
                self.plain(self.assignments(target, new).join(", "), rank, Type::Void)
            }
            (Op::Comma, [first, last]) => {
                let last = self.any(last);
                let text = format!("{}, {}", self.any(first).text, last.text);
                Text { text, rank: Rank::Comma, update: None, ..last }
            }
            (Op::Call(name), arguments) => self.call(name.clone(), &self.program.interfaces[name].prototype, arguments),
            (Op::CallThrough(exact), [callee, arguments @ ..]) => self.call_through(exact, callee, arguments, value),
            (Op::Form(form), operands) => {
                let limit = if form.before.is_empty() { Rank::Primary } else { Rank::Choice };
                let operands: Vec<_> = operands.iter().map(|it| self.any(it).within(limit)).collect();
                let rank = if form.before.starts_with('(') { Rank::Unary } else { Rank::Primary };
                self.plain(format!("{}{}{}", form.before, operands.join(", "), form.after), rank, form.kind.clone())
            }
            (Op::Exactly(kind), [inner]) => self.exactly(inner, kind),
            (Op::Convert(kind), [inner]) => {
                let number = match (&inner.op, &inner.operands[..]) {
                    (Op::Exactly(from), [integer]) => self.reading(integer, self.types.sign(from)),
                    _ => self.atom(inner),
                };
                self.cast(&number, kind)
            }
            (Op::Bits, [inner]) => {
                let [to, from] = [value.sort.unsigned(), inner.sort.unsigned()];
                let names = [&to, &from].map(|kind| self.declare(kind, "")).join(", ");
                self.plain(format!("BITCAST({names}, {})", self.any(inner).within(Rank::Choice)), Rank::Primary, to)
            }
            _ if value.is_truth() => self.truth(value),
            _ => self.real(value),
        }
    }

    pub(super) fn any(&self, value: &Expr) -> Text {
        let is_atom =
            matches!(value.op, Op::Exactly(_) | Op::Call(_) | Op::CallThrough(_) | Op::Form(_) | Op::Variable(_));
        match value.sort {
            Sort::Integer(_) if !is_atom => self.integer(value, Sign::Unsigned),
            _ => self.atom(value),
        }
    }

    fn real(&self, value: &Expr) -> Text {
        let kind = value.sort.unsigned();
        match (&value.op, &value.operands[..]) {
            (Op::Choose, [condition, a, b]) => self.choice(condition, &self.atom(a), &self.atom(b), kind),
            (_, [a, b]) => binary(&self.atom(a), symbol_of(&value.op), &self.atom(b), kind, Range::ANY),
            (_, [a]) => self.plain(format!("-{}", self.atom(a).within(Rank::Primary)), Rank::Unary, kind),
            _ => self.plain("0".into(), Rank::Primary, INT),
        }
    }

    pub(super) fn choice(&self, condition: &Expr, a: &Text, b: &Text, kind: Type) -> Text {
        let [condition, a, b] = [&self.any(condition), a, b].map(|it| it.within(Rank::Or));
        self.plain(format!("{condition} ? {a} : {b}"), Rank::Choice, kind)
    }

    fn truth(&self, value: &Expr) -> Text {
        let symbol = symbol_of(&value.op);
        let compared = |a: Text, b: Text| binary(&a, symbol, &b, INT, Range::TRUTH);
        let [a, b] = match &value.operands[..] {
            [a, b] => [a, b],
            operands => {
                let text = format!("!{}", self.any(&operands[0]).within(Rank::Unary));
                return Text { range: Range::TRUTH, ..self.plain(text, Rank::Unary, INT) };
            }
        };
        if !value.is_comparison() || a.sort.is_float() {
            return compared(self.any(a), self.any(b));
        }
        match (&value.op, [self.pointer_kind(a), self.pointer_kind(b)]) {
            (Op::Equal | Op::NotEqual, [Some(kind), None]) if b.as_number() == Some(0) => {
                compared(self.pointer(a, &kind), self.pointer(b, &kind))
            }
            (Op::Less(Sign::Signed) | Op::LessOrEqual(Sign::Signed), _) => {
                self.order(symbol == "<", Sign::Signed, a, b)
            }
            (_, [Some(kind), Some(other)]) => {
                let kind = if kind == Type::Void.pointer() { other } else { kind };
                compared(self.pointer(a, &kind), self.pointer(b, &kind))
            }
            (Op::Equal | Op::NotEqual, _) => self.equality(symbol, a, b),
            _ => self.order(symbol == "<", Sign::Unsigned, a, b),
        }
    }

    fn call(&self, callee: String, prototype: &Prototype, arguments: &[Expr]) -> Text {
        let mut list = Vec::new();
        for (position, argument) in arguments.iter().enumerate() {
            let text = match prototype.parameters.get(position) {
                Some(kind) => self.converted(argument, kind),
                None => self.unlisted(argument),
            };
            list.push(text.within(Rank::Choice));
        }
        self.plain(format!("{callee}({})", list.join(", ")), Rank::Primary, prototype.result.clone())
    }

    /// The callee's own type is used where it passes the same in the same places.
    fn call_through(&self, exact: &Prototype, callee: &Expr, arguments: &[Expr], call: &Expr) -> Text {
        let places = |it: &Prototype| {
            let kinds = it.parameters.iter().chain([&it.result]);
            let places = kinds.map(|kind| if kind.is_pointer() { self.types.unsigned_word() } else { kind.clone() });
            let unsigned =
                |kind| if let Type::Integer(size @ 4.., _) = kind { Type::Integer(size, Sign::Unsigned) } else { kind };
            (places.map(unsigned).collect::<Vec<_>>(), it.is_open)
        };
        let own = self.atom_or_integer(callee);
        if let Some(Type::Function(prototype)) = own.kind.pointee()
            && places(prototype) == places(exact)
        {
            return self.call(own.within(Rank::Primary), prototype, arguments);
        }
        let mut prototype = exact.clone();
        for (kind, argument) in prototype.parameters.iter_mut().zip(arguments) {
            if self.pointer_kind(argument).is_some() {
                *kind = Type::Void.pointer();
            }
        }
        if self.inferred(call).is_some_and(Type::is_pointer) {
            prototype.result = Type::Void.pointer();
        }
        let callee = self.cast(&own, &Type::Function(prototype.clone().into()).pointer());
        self.call(callee.within(Rank::Primary), &prototype, arguments)
    }

    pub(super) fn atom_or_integer(&self, value: &Expr) -> Text {
        if matches!(value.op, Op::Load | Op::Address(..)) { self.atom(value) } else { self.any(value) }
    }

    /// One store may be several, of neighbouring fields.
    pub(super) fn assignments(&self, target: &Expr, new: &Expr) -> Vec<String> {
        match target.op {
            Op::Load => self.stores(target, new),
            _ => vec![self.assignment(&self.atom(target), new)],
        }
    }

    pub(super) fn assignment(&self, target: &Text, new: &Expr) -> String {
        let value = self.converted(new, &target.kind);
        let name = &target.text;
        match value.update.as_ref().filter(|(left, ..)| left == name) {
            Some((_, symbol @ ("+" | "-"), right)) if right == "1" => {
                format!("{}{symbol}{symbol}", target.within(Rank::Primary))
            }
            Some((_, symbol, right)) => format!("{name} {symbol}= {right}"),
            None => format!("{name} = {}", value.within(Rank::Choice)),
        }
    }
}
