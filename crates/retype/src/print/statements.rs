//! Statements, as lines.

use super::numbers::{Base, letter, number};
use super::scopes::Scopes;
use super::text::{Range, Rank};
use super::{INDENT, Printer};
use crate::tree::{Expr, Op, Stmt};
use crate::types::{Sign, Type};

/// How the cases of a `switch` are written.
#[derive(Clone, Copy)]
struct Cases {
    size: u8,
    sign: Sign,
    are_letters: bool,
}

/// Where lines go.
struct Page<'p> {
    scopes: &'p Scopes,
    lines: &'p mut Vec<String>,
    cases: Option<Cases>,
}

impl Page<'_> {
    fn say(&mut self, depth: usize, line: impl AsRef<str>) {
        let continued = format!("\n{}", INDENT.repeat(depth + 1));
        self.lines.push(INDENT.repeat(depth) + &line.as_ref().replace('\n', &continued));
    }
}

fn cases_in(block: &[Stmt], found: &mut Vec<u64>) {
    for statement in block {
        match statement {
            Stmt::Case(number) => found.extend(number),
            Stmt::Switch { .. } => {}
            _ => {
                for inner in statement.blocks() {
                    cases_in(inner, found);
                }
            }
        }
    }
}

impl Printer<'_> {
    pub(super) fn block(&self, block: &[Stmt], scopes: &Scopes, depth: usize, lines: &mut Vec<String>) {
        self.statements(block, depth, &mut Page { scopes, lines, cases: None });
    }

    fn statements(&self, block: &[Stmt], depth: usize, page: &mut Page) {
        for (position, statement) in block.iter().enumerate() {
            // C wants a statement after a label, and a declaration is none.
            let ending = match block[position + 1..].iter().find(|next| !matches!(next, Stmt::Comment(_))) {
                Some(Stmt::Do(next)) if page.scopes.declares(next) => ":;",
                None => ":;",
                Some(_) => ":",
            };
            match statement {
                Stmt::Label(name) => page.say(0, format!("{name}{ending}")),
                Stmt::Case(value) => page.say(depth - 1, format!("{}{ending}", case(*value, page.cases))),
                _ => self.statement(statement, depth, page),
            }
        }
    }

    fn statement(&self, statement: &Stmt, depth: usize, page: &mut Page) {
        match statement {
            Stmt::Comment(text) => page.say(depth, text),
            Stmt::Do(value) => {
                for line in self.effect(value, page.scopes) {
                    page.say(depth, line + ";");
                }
            }
            Stmt::If { condition, then, otherwise } => self.branch("if", condition, [then, otherwise], depth, page),
            Stmt::While { condition, step, body } => {
                let condition = self.any(condition).text;
                match step {
                    Some(step) => page.say(depth, format!("for (; {condition}; {}) {{", self.any(step).text)),
                    None => page.say(depth, format!("while ({condition}) {{")),
                }
                self.statements(body, depth + 1, page);
                page.say(depth, "}");
            }
            Stmt::DoWhile { body, condition } => {
                page.say(depth, "do {");
                self.statements(body, depth + 1, page);
                page.say(depth, format!("}} while ({});", self.any(condition).text));
            }
            Stmt::Switch { value, body } => self.switch(value, body, depth, page),
            Stmt::Goto(label) => page.say(depth, format!("goto {label};")),
            Stmt::Break => page.say(depth, "break;"),
            Stmt::Continue => page.say(depth, "continue;"),
            Stmt::Return(None) => page.say(depth, "return;"),
            Stmt::Return(Some(value)) => {
                let result = &self.program.interfaces[&self.function.name].prototype.result;
                page.say(depth, format!("return {};", self.converted(value, result).text));
            }
            Stmt::Label(_) | Stmt::Case(_) => {}
        }
    }

    fn effect(&self, value: &Expr, scopes: &Scopes) -> Vec<String> {
        match (value.as_setting(), &value.op, &value.operands[..]) {
            (Some((variable, first)), ..) if scopes.declares(value) => {
                let first = self.converted(first, &self.typing.variables[variable].0);
                vec![format!("{} = {}", self.declare_variable(variable), first.within(Rank::Choice))]
            }
            (_, Op::Assign, [target, new]) => self.assignments(target, new),
            (_, Op::Comma, [first, last]) => [self.effect(first, scopes), self.effect(last, scopes)].concat(),
            _ => vec![self.any(value).text],
        }
    }

    fn branch(&self, opening: &str, condition: &Expr, [then, otherwise]: [&[Stmt]; 2], depth: usize, page: &mut Page) {
        let head = format!("{opening} ({})", self.any(condition).text);
        if let ("if", [Stmt::Goto(_) | Stmt::Break | Stmt::Continue], []) = (opening, then, otherwise) {
            self.statement(&then[0], 0, page);
            let jump = page.lines.pop().unwrap_or_default();
            return page.say(depth, format!("{head} {jump}"));
        }
        page.say(depth, format!("{head} {{"));
        self.statements(then, depth + 1, page);
        match otherwise {
            [] => {}
            [Stmt::If { condition, then, otherwise }] => {
                return self.branch("} else if", condition, [then, otherwise], depth, page);
            }
            _ => {
                page.say(depth, "} else {");
                self.statements(otherwise, depth + 1, page);
            }
        }
        page.say(depth, "}");
    }

    fn switch(&self, value: &Expr, body: &[Stmt], depth: usize, page: &mut Page) {
        let size = value.size();
        let mut text = self.integer(value, Sign::Unsigned);
        let is_signed = text.range.is_signed && text.range.is_within(Range::of(size, Sign::Signed));
        let sign = if is_signed { Sign::Signed } else { Sign::Unsigned };
        text = self.read_as(text, size, sign);
        let mut numbers = Vec::new();
        cases_in(body, &mut numbers);
        // C converts each case to the value's type.
        if numbers.iter().any(|case| *case > i32::MAX as u64) {
            text = self.widened(text, size);
        }
        page.say(depth, format!("switch ({}) {{", text.text));
        let outer = page.cases.replace(Cases { size, sign, are_letters: text.kind == Type::Char });
        self.statements(body, depth + 1, page);
        page.cases = outer;
        page.say(depth, "}");
    }
}

fn case(value: Option<u64>, cases: Option<Cases>) -> String {
    let Some((value, Cases { size, sign, are_letters })) = value.zip(cases) else { return "default".into() };
    match letter(value) {
        Some(letter) if are_letters => format!("case {}", letter.text),
        _ => format!("case {}", number(value, size, sign, Base::Natural).text),
    }
}
