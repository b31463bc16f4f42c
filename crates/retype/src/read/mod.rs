//! Reads a function of exact C into a tree, with tree-sitter's C grammar.

mod expressions;
mod forms;
mod spelling;

use std::collections::{BTreeMap, BTreeSet};

use tree_sitter::{Node, Parser, Tree};

use crate::tree::{Expr, Function, Local, Object, Op, Sort, Stmt, Variable};
use crate::types::{Sign, Type};
use crate::{Locate, Setting};

/// Of statements and expressions within one another.
const MOST_DEPTH: usize = 1000;

type Outcome<T> = Result<T, String>;

/// A value, and the type that C gives it.
struct Typed {
    value: Expr,
    kind: Type,
}

#[derive(Clone)]
enum Named {
    Variable(usize),
    /// With the type that it was declared as.
    Local(usize, Type),
}

struct Reader<'a> {
    setting: &'a Setting,
    locate: Locate<'a>,
    text: &'a str,
    function: Function,
    names: BTreeMap<&'a str, Named>,
    /// The names that follow a `&`.
    addressed: BTreeSet<&'a str>,
    result: Type,
    /// The size of each `switch`'s value, the innermost last.
    switches: Vec<u8>,
}

pub fn function(setting: &Setting, locate: Locate, text: &str) -> Outcome<Function> {
    let text = spelling::for_grammar(text);
    let tree = parse(text.as_bytes())?;
    let mut reader = Reader {
        setting,
        locate,
        text: &text,
        function: Function::default(),
        names: BTreeMap::new(),
        addressed: BTreeSet::new(),
        result: Type::Void,
        switches: Vec::new(),
    };
    reader.survey(tree.root_node())?;
    let definition = parts(tree.root_node()).into_iter().find(|node| node.kind() == "function_definition");
    reader.definition(definition.ok_or("it defines no function")?)?;
    Ok(reader.function)
}

pub fn parse(text: &[u8]) -> Outcome<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_c::LANGUAGE.into()).map_err(|error| error.to_string())?;
    parser.parse(text, None).ok_or_else(|| "it cannot be parsed".into())
}

/// A node's children, without punctuation and comments.
fn parts(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).filter(|child| child.kind() != "comment").collect()
}

fn part<'t>(node: Node<'t>, name: &str) -> Outcome<Node<'t>> {
    node.child_by_field_name(name).ok_or_else(|| format!("a {} has no {name}", node.kind()))
}

impl<'a> Reader<'a> {
    fn text(&self, node: Node) -> &'a str {
        &self.text[node.byte_range()]
    }

    fn unknown<T>(&self, node: Node) -> Outcome<T> {
        Err(format!("`{:.60}` is not known", self.text(node)))
    }

    fn word(&self) -> u8 {
        self.setting.types.word
    }

    /// Finds mistakes, and the variables whose addresses are taken.
    fn survey(&mut self, root: Node) -> Outcome<()> {
        let mut pending = vec![(root, 0)];
        while let Some((node, depth)) = pending.pop() {
            if node.is_error() || node.is_missing() {
                return Err(format!("line {} cannot be parsed", node.start_position().row + 1));
            }
            if depth > MOST_DEPTH {
                return Err("it is nested too deeply".into());
            }
            if node.kind() == "pointer_expression" && self.text(node).starts_with('&') {
                self.addressed.insert(self.text(part(node, "argument")?));
            }
            pending.extend(node.children(&mut node.walk()).map(|child| (child, depth + 1)));
        }
        Ok(())
    }

    fn definition(&mut self, node: Node) -> Outcome<()> {
        let declarator = part(node, "declarator")?;
        let name = self.text(part(declarator, "declarator")?);
        let exact = &self.setting.functions.get(name).ok_or_else(|| format!("{name} is not declared"))?.exact;
        self.function.name = name.to_owned();
        self.result = exact.result.clone();
        let listed = parts(part(declarator, "parameters")?);
        let names: Vec<_> = listed.iter().filter_map(|it| it.child_by_field_name("declarator")).collect();
        if names.len() != exact.parameters.len() {
            return Err(format!("{name} is declared with other parameters"));
        }
        self.function.parameters = names.len();
        let mut body = Vec::new();
        for (name, kind) in names.into_iter().zip(&exact.parameters) {
            let name = self.text(name);
            let parameter = self.add_variable(name, kind.clone());
            if self.addressed.contains(name) {
                self.add_local(name, kind.clone());
                body.push(Stmt::Do(Expr::assign(self.named(name)?.value, self.function.variable(parameter))));
            }
        }
        self.statement(part(node, "body")?, &mut body)?;
        self.function.body = body;
        Ok(())
    }

    fn add_variable(&mut self, name: &'a str, kind: Type) -> usize {
        let sort = self.setting.types.sort(&kind);
        self.function.variables.push(Variable::new(name.to_owned(), kind, sort));
        self.names.insert(name, Named::Variable(self.function.variables.len() - 1));
        self.function.variables.len() - 1
    }

    fn add_local(&mut self, name: &'a str, kind: Type) {
        let size = self.setting.types.size(&kind);
        self.function.locals.push(Local { name: name.to_owned(), size, is_frame: name == "frame" });
        self.names.insert(name, Named::Local(self.function.locals.len() - 1, kind));
    }

    fn address(&self, object: Object, offset: i64) -> Expr {
        Expr::new(Op::Address(object, offset), Sort::Integer(self.word()), [])
    }

    fn block(&mut self, node: Node) -> Outcome<Vec<Stmt>> {
        let mut block = Vec::new();
        self.statement(node, &mut block)?;
        Ok(block)
    }

    /// Adds what `node` says to `block`. Braces of its own add no block, since each variable is known by its number.
    fn statement(&mut self, node: Node, block: &mut Vec<Stmt>) -> Outcome<()> {
        let statement = match node.kind() {
            "comment" if self.text(node).starts_with("//") => Stmt::Comment(self.text(node).to_owned()),
            "comment" | "statement_identifier" => return Ok(()),
            "compound_statement" | "else_clause" => return self.statements(node, block),
            "declaration" => return self.declaration(node, block),
            "labeled_statement" => {
                block.push(Stmt::Label(self.text(part(node, "label")?).to_owned()));
                return self.statements(node, block);
            }
            "case_statement" => return self.case(node, block),
            "expression_statement" => match parts(node).first() {
                Some(value) => Stmt::Do(self.expression(*value)?.value),
                None => return Ok(()),
            },
            "if_statement" => Stmt::If {
                condition: self.condition(part(node, "condition")?)?,
                then: self.block(part(node, "consequence")?)?,
                otherwise: node.child_by_field_name("alternative").map_or(Ok(Vec::new()), |it| self.block(it))?,
            },
            "while_statement" | "for_statement" => self.repetition(node, block)?,
            "do_statement" => Stmt::DoWhile {
                body: self.block(part(node, "body")?)?,
                condition: self.condition(part(node, "condition")?)?,
            },
            "switch_statement" => self.switch(node)?,
            "goto_statement" => Stmt::Goto(self.text(part(node, "label")?).to_owned()),
            "break_statement" => Stmt::Break,
            "continue_statement" => Stmt::Continue,
            "return_statement" => return self.leave(node, block),
            _ => return self.unknown(node),
        };
        block.push(statement);
        Ok(())
    }

    fn statements(&mut self, node: Node, block: &mut Vec<Stmt>) -> Outcome<()> {
        let value = node.child_by_field_name("value");
        for child in node.named_children(&mut node.walk()) {
            if Some(child) != value {
                self.statement(child, block)?;
            }
        }
        Ok(())
    }

    fn repetition(&mut self, node: Node, block: &mut Vec<Stmt>) -> Outcome<Stmt> {
        if let Some(first) = node.child_by_field_name("initializer") {
            block.push(Stmt::Do(self.expression(first)?.value));
        }
        let step = node.child_by_field_name("update").map(|step| self.expression(step)).transpose()?;
        Ok(Stmt::While {
            condition: self.condition(part(node, "condition")?)?,
            step: step.map(|step| step.value),
            body: self.block(part(node, "body")?)?,
        })
    }

    fn switch(&mut self, node: Node) -> Outcome<Stmt> {
        let value = self.expression(part(node, "condition")?)?;
        let kind = self.setting.types.promoted(&value.kind);
        let value = self.converted(value, &kind);
        self.switches.push(value.size());
        let body = self.block(part(node, "body")?)?;
        self.switches.pop();
        Ok(Stmt::Switch { value, body })
    }

    fn case(&mut self, node: Node, block: &mut Vec<Stmt>) -> Outcome<()> {
        let mut number = None;
        if let Some(value) = node.child_by_field_name("value") {
            let size = *self.switches.last().ok_or("a case is in no switch")?;
            let value = self.expression(value)?;
            let mut value = self.converted(value, &Type::Integer(size, Sign::Unsigned));
            value.change(&mut crate::tidy::simplify);
            number = Some(value.as_number().ok_or("a case is no number")?);
        }
        block.push(Stmt::Case(number));
        self.statements(node, block)
    }

    fn leave(&mut self, node: Node, block: &mut Vec<Stmt>) -> Outcome<()> {
        let value = parts(node).first().map(|value| self.expression(*value)).transpose()?;
        match value {
            Some(call) if self.result == Type::Void => block.extend([Stmt::Do(call.value), Stmt::Return(None)]),
            value => block.push(Stmt::Return(value.map(|value| self.converted(value, &self.result)))),
        }
        Ok(())
    }

    fn declaration(&mut self, node: Node, block: &mut Vec<Stmt>) -> Outcome<()> {
        let kind = self.spelled(self.text(part(node, "type")?));
        for declarator in node.children_by_field_name("declarator", &mut node.walk()) {
            let first = declarator.child_by_field_name("value");
            let declared = if first.is_some() { part(declarator, "declarator")? } else { declarator };
            if declared.kind() == "array_declarator" {
                let length = self.text(part(declared, "size")?).parse().or_else(|_| self.unknown(declared))?;
                self.add_local(self.text(part(declared, "declarator")?), kind.clone().array(length));
                continue;
            }
            let name = self.text(declared);
            if self.addressed.contains(name) {
                self.add_local(name, kind.clone());
            } else {
                let variable = self.add_variable(name, kind.clone());
                let variable = &mut self.function.variables[variable];
                variable.is_volatile = self.text[node.byte_range()].starts_with("volatile");
                variable.is_pinned |= variable.is_volatile;
            }
            // Every variable starts at zero.
            if let Some(first) = first.filter(|first| !["0", "{0}"].contains(&self.text(*first))) {
                let first = self.expression(first)?;
                block.push(Stmt::Do(Expr::assign(self.named(name)?.value, self.converted(first, &kind))));
            }
        }
        Ok(())
    }
}
