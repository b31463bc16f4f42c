//! Makes the copy of a script in which every condition, operator and constant goes through a probe of `probes.js`.
//!
//! One copy serves for all faults: a probe reports when a fault would act, and makes it act if it is the planted one.

use std::collections::BTreeSet;

use oxc::ast::AstKind;
use oxc::ast::ast::{
    Argument, ArrowFunctionBody, BinaryExpression, BinaryOperator, CallExpression, CatchClause,
    ComputedMemberExpression, DoWhileStatement, Expression, ExpressionStatement, ForInStatement, ForOfStatement,
    ForStatement, FunctionBody, IfStatement, LogicalOperator, PropertyKey, Statement, StaticMemberExpression,
    SwitchStatement, UnaryOperator, WhileStatement,
};
use oxc::ast_visit::{Visit, walk};
use oxc::span::{GetSpan, Span};

use super::{Code, Constant, Mark, Probed, Regex, Role, is_function, place, regex, unused_name};

const ROUNDINGS: [(&str, &str); 7] = [
    ("round", "floor"),
    ("floor", "ceil"),
    ("ceil", "floor"),
    ("trunc", "round"),
    ("abs", "max"),
    ("min", "max"),
    ("max", "min"),
];

/// Methods that leave most strings as they are, so that a rebuild can lack one and look right.
const TIDYING: [&str; 9] =
    ["trim", "trimStart", "trimEnd", "toLowerCase", "toUpperCase", "normalize", "padStart", "padEnd", "replaceAll"];

struct Prober<'s, 'a> {
    code: Code<'s, 'a>,
    /// How much of the source has been copied or passed over. The walk is in the order of the text.
    done: u32,
    owners: Vec<Span>,
    /// Defaults, and the right sides of `||=` and its like. V8 does not count them.
    fallbacks: Vec<Span>,
    probed: Probed,
}

pub(super) fn probe(code: Code<'_, '_>) -> Probed {
    let globals = code.references().into_iter().filter(|(.., symbol)| symbol.is_none());
    let globals: BTreeSet<_> = globals.map(|(span, ..)| code.text(span).to_owned()).collect();
    let (text, marks, constants, regexes, functions) = Default::default();
    let hook = unused_name("$p", code.0.source_text());
    let probed = Probed { text, hook, marks, constants, regexes, functions, globals: globals.into_iter().collect() };
    let mut prober = Prober { code, done: 0, owners: Vec::new(), fallbacks: Vec::new(), probed };
    prober.visit_program(code.0.nodes().program());
    prober.insert(code.0.source_text().len() as u32, "");
    prober.probed
}

/// A number as it is written, with any sign.
pub(super) fn number(expression: &Expression<'_>) -> Option<f64> {
    match expression.without_parentheses() {
        Expression::NumericLiteral(literal) => Some(literal.value),
        Expression::UnaryExpression(unary) if unary.operator == UnaryOperator::UnaryNegation => {
            number(&unary.argument).map(|it| -it)
        }
        _ => None,
    }
}

fn is_constant(expression: &Expression<'_>) -> bool {
    match expression.without_parentheses() {
        Expression::UnaryExpression(unary) => is_constant(&unary.argument),
        other => other.is_literal() && !matches!(other, Expression::RegExpLiteral(_)),
    }
}

fn is_comparison(binary: &BinaryExpression<'_>) -> bool {
    binary.operator.is_equality() || binary.operator.is_compare()
}

fn other_operator(operator: BinaryOperator) -> Option<&'static str> {
    let pairs = "+ - - + * / / * % * ** * & | | ^ ^ | << >> >> << >>> << < <= <= < > >= >= >";
    let pairs: Vec<_> = pairs.split(' ').collect();
    pairs.chunks(2).find(|pair| pair[0] == operator.as_str()).map(|pair| pair[1])
}

impl<'a> Prober<'_, 'a> {
    fn insert(&mut self, at: u32, text: &str) {
        self.probed.text += self.code.text(Span::new(self.done, at));
        self.probed.text += text;
        self.done = at;
    }

    /// Opens a call of a probe.
    fn open(&mut self, at: u32, call: &str) {
        self.insert(at, &format!(" {}.{call}", self.probed.hook));
    }

    /// Gives the number of the first.
    fn marks(&mut self, span: Span, marks: impl IntoIterator<Item = (Role, String)>) -> usize {
        let probe = self.probed.marks.len();
        let owner = self.owners.last().copied().map(place);
        self.probed.marks.extend(marks.into_iter().map(|(role, what)| Mark {
            place: place(span),
            owner,
            probe,
            role,
            what,
        }));
        probe
    }

    fn ways(&mut self, span: Span, [no, yes, swap]: [&str; 3]) -> usize {
        self.marks(span, [(Role::Way(false), no.into()), (Role::Way(true), yes.into()), (Role::Swap, swap.into())])
    }

    fn wrap(&mut self, expression: &Expression<'a>, opening: &str, closing: &str) {
        self.open(expression.span().start, &format!("{opening},("));
        self.visit_operand(expression, !opening.starts_with("is("));
        self.insert(expression.span().end, &format!("){closing})"));
    }

    /// A constant that is compared with has the comparison's faults, and none of its own.
    fn visit_operand(&mut self, operand: &Expression<'a>, plant: bool) {
        match operand.without_parentheses() {
            _ if plant || !is_constant(operand) => self.visit_expression(operand),
            Expression::StringLiteral(text) => self.learn(text.span, &text.value),
            _ => self.probed.constants.extend(number(operand).map(|it| (operand.span().start, Constant::Number(it)))),
        }
    }

    fn learn(&mut self, span: Span, text: &str) {
        self.probed.constants.extend((text.len() <= 200).then(|| (span.start, Constant::Text(text.into()))));
    }

    fn test(&mut self, test: &Expression<'a>) {
        match test.without_parentheses() {
            _ if is_constant(test) => {}
            Expression::LogicalExpression(both) if both.operator != LogicalOperator::Coalesce => {
                self.test(&both.left);
                self.test(&both.right);
            }
            Expression::UnaryExpression(unary) if unary.operator == UnaryOperator::LogicalNot => {
                self.test(&unary.argument)
            }
            Expression::BinaryExpression(binary) if is_comparison(binary) => self.binary(binary),
            Expression::SequenceExpression(sequence) if let [first @ .., last] = &sequence.expressions[..] => {
                for it in first.iter() {
                    self.visit_expression(it);
                }
                self.test(last);
            }
            inner => {
                let probe = self.ways(inner.span(), ["it was never false", "it was never true", "negated"]);
                self.wrap(inner, &format!("test({probe}"), "");
            }
        }
    }

    /// For code that no condition leads to. Its mark only keeps the first case that gets there, for V8 to count.
    fn signpost(&mut self, span: Span) -> String {
        let mark = self.marks(span, [(Role::Unused, String::new())]);
        format!("{}.reached({mark})", self.probed.hook)
    }

    fn loop_body(&mut self, body: &Statement<'a>) {
        let signpost = self.signpost(body.span());
        self.insert(body.span().start, &format!(" if({signpost});else "));
        self.visit_statement(body);
    }

    /// An expression whose value is not used. Each store and call in it can be dropped.
    fn effect(&mut self, effect: &Expression<'a>) {
        let dropped = match effect.without_parentheses() {
            Expression::SequenceExpression(all) => {
                for expression in &all.expressions {
                    self.effect(expression);
                }
                return;
            }
            Expression::LogicalExpression(both) if both.operator != LogicalOperator::Coalesce => {
                self.test(&both.left);
                return self.effect(&both.right);
            }
            Expression::ConditionalExpression(choice) => {
                self.test(&choice.test);
                self.effect(&choice.consequent);
                return self.effect(&choice.alternate);
            }
            Expression::AssignmentExpression(_) | Expression::UpdateExpression(_) => "without this store",
            Expression::UnaryExpression(unary) if unary.operator == UnaryOperator::Delete => "without this store",
            Expression::CallExpression(_) => "without this call",
            _ => return self.visit_expression(effect),
        };
        // What runs only while loading has no such faults.
        if self.owners.is_empty() {
            return self.visit_expression(effect);
        }
        let probe = self.marks(effect.span(), [(Role::Fault, dropped.into())]);
        // Inside a call, since a statement must not begin with a bracket and an operand must stay one.
        self.open(effect.span().start, &format!("done({}.drops({probe})||(", self.probed.hook));
        self.visit_expression(effect);
        self.insert(effect.span().end, "))");
    }

    fn nullable(&mut self, value: &Expression<'a>) {
        let ways = [(true, "it was always null or undefined"), (false, "it was never null or undefined")];
        // Of the text up to the operator, so that this is not taken for a test of the value's truth.
        let probe = self.marks(
            Span::new(value.span().start, value.span().end + 1),
            ways.map(|(way, what)| (Role::Way(way), what.into())),
        );
        self.wrap(value, &format!("nullable({probe}"), "");
    }

    fn binary(&mut self, binary: &BinaryExpression<'a>) {
        let operator = binary.operator.as_str();
        let other = other_operator(binary.operator);
        let compares = is_comparison(binary);
        let changed =
            other.map_or((Role::Unused, String::new()), |other| (Role::Fault, format!("with {other} for {operator}")));
        let probe = self.probed.marks.len();
        let mut shift = 0.0;
        if compares {
            self.ways(binary.span, ["it was never false", "it was never true", "negated"]);
            // The tie shows one side of a threshold. This shows the value next to it, on the other side.
            let threshold =
                number(&binary.right).or(number(&binary.left)).filter(|it| it.fract() == 0.0 && it.abs() < 1e15);
            shift = if threshold.is_none() || other.is_none() {
                0.0
            } else if [">", "<="].contains(&operator) {
                1.0
            } else {
                -1.0
            };
            let shifted =
                (if shift == 0.0 { Role::Unused } else { Role::Fault }, "with its threshold moved by one".into());
            self.marks(binary.span, [changed, shifted]);
            for mark in self.probed.marks[probe..].iter_mut() {
                mark.probe = probe;
            }
        } else if other.is_some() {
            self.marks(binary.span, [changed]);
        } else {
            return walk::walk_binary_expression(self, binary);
        }
        let name = if compares { "compare" } else { "operate" };
        let hook = &self.probed.hook;
        let call = format!("{name}({probe},{hook}['{operator}'],{hook}['{}'],", other.unwrap_or(operator));
        self.open(binary.span.start, &call);
        self.visit_operand(&binary.left, !compares);
        self.insert(binary.left.span().end, ",");
        self.done = binary.right.span().start;
        self.visit_operand(&binary.right, !compares);
        self.insert(binary.span.end, &format!(",{shift})"));
    }

    fn literal(&mut self, span: Span, other: &str) {
        let probe = self.marks(span, [(Role::Literal, format!("changed to {}", crate::report::abridge(other)))]);
        self.open(span.start, &format!("literal({probe},"));
        self.insert(span.end, &format!(",{other})"));
    }

    fn regex(&mut self, span: Span, source: &str, flags: &str) {
        let regex::Analysed { pattern, variants, .. } = regex::analyse(source, flags);
        let Some(pattern) = pattern else { return };
        self.probed.constants.push((span.start, Constant::Pattern(pattern)));
        let ways =
            [(Role::Way(false), "it never failed to match".into()), (Role::Way(true), "it never matched".into())];
        let probe =
            self.marks(span, ways.into_iter().chain(variants.iter().map(|(.., how)| (Role::Fault, how.clone()))));
        let variants = variants.into_iter().map(|(source, flags, _)| (source, flags)).collect();
        self.probed.regexes.push(Regex { probe, source: source.into(), flags: flags.into(), variants });
    }

    /// Takes `RegExp("…")` as a literal. Says whether it was that.
    fn constructed(&mut self, span: Span, callee: &Expression<'a>, arguments: &[Argument<'a>]) -> bool {
        match arguments {
            _ if !callee.is_specific_id("RegExp") => return false,
            [Argument::StringLiteral(source)] => self.regex(span, &source.value, ""),
            [Argument::StringLiteral(source), Argument::StringLiteral(flags)] => {
                self.regex(span, &source.value, &flags.value)
            }
            _ => return false,
        }
        true
    }

    fn call(&mut self, call: &CallExpression<'a>) {
        let imports = ["require", "__require"].iter().any(|name| call.callee.is_specific_id(name));
        if imports || self.constructed(call.span, &call.callee, &call.arguments) {
            return;
        }
        if let Expression::StaticMemberExpression(member) = &call.callee
            && TIDYING.contains(&member.property.name.as_str())
            && !matches!(member.object, Expression::Super(_))
            && !self.code.text(call.span).contains("?.")
        {
            let name = member.property.name.as_str();
            let probe = self.marks(call.span, [(Role::Fault, format!("without {name}"))]);
            self.wrap(&member.object, &format!("method({probe}"), &format!(",'{name}'"));
            self.done = member.span.end;
            return self.visit_arguments(&call.arguments);
        }
        let rounding =
            ROUNDINGS.iter().find(|(name, _)| self.code.text(call.callee.span()).strip_prefix("Math.") == Some(name));
        let Some((name, other)) = rounding else { return walk::walk_call_expression(self, call) };
        if call.callee.as_member_expression().is_some_and(|it| self.code.symbol_of(it.object()).is_some()) {
            // The script has a `Math` of its own.
            return walk::walk_call_expression(self, call);
        }
        let how = if *name == "abs" { "without abs".into() } else { format!("with {other} for {name}") };
        let is_choice = ["min", "max"].contains(name)
            && call.arguments.len() == 2
            && call.arguments.iter().all(|it| it.as_expression().is_some());
        let way =
            |way, which| (if is_choice { Role::Way(way) } else { Role::Unused }, format!("its {which} never won"));
        let probe =
            self.marks(call.span, [(Role::Fault, how), way(true, "first argument"), way(false, "second argument")]);
        self.open(call.callee.span().start, &format!("either({probe},Math.{other},"));
        self.insert(call.callee.span().end, ")");
        self.visit_arguments(&call.arguments);
    }
}

impl<'a> Visit<'a> for Prober<'_, 'a> {
    fn enter_node(&mut self, kind: AstKind<'a>) {
        match kind {
            _ if is_function(kind) => {
                self.owners.push(kind.span());
                self.probed.functions.push(place(kind.span()));
            }
            AstKind::FormalParameter(param) => self.fallbacks.extend(param.initializer.as_ref().map(|it| it.span())),
            AstKind::AssignmentPattern(pattern) => self.fallbacks.push(pattern.right.span()),
            AstKind::AssignmentExpression(it) if it.operator.is_logical() => self.fallbacks.push(it.right.span()),
            AstKind::IdentifierName(name) => self.learn(name.span, &name.name),
            AstKind::TemplateElement(part) => self.learn(part.span, &part.value.raw),
            _ => {}
        }
    }

    fn leave_node(&mut self, kind: AstKind<'a>) {
        self.owners.pop_if(|_| is_function(kind));
    }

    fn visit_expression(&mut self, expression: &Expression<'a>) {
        match expression {
            _ if self.fallbacks.pop_if(|span| *span == expression.span()).is_some() => {
                let probe = self.marks(expression.span(), [(Role::Way(true), "this fallback was never used".into())]);
                self.wrap(expression, &format!("reached({probe}"), "");
            }
            Expression::BinaryExpression(binary) => self.binary(binary),
            Expression::CallExpression(call) => self.call(call),
            Expression::AwaitExpression(wait) => {
                let probe = self.marks(wait.span, [(Role::Unused, String::new())]);
                self.open(wait.span.start, &format!("reached({probe},"));
                self.visit_expression(&wait.argument);
                self.insert(wait.span.end, ")");
            }
            Expression::NewExpression(new) if self.constructed(new.span, &new.callee, &new.arguments) => {}
            Expression::LogicalExpression(both) => {
                if both.operator == LogicalOperator::Coalesce {
                    self.nullable(&both.left)
                } else {
                    self.test(&both.left)
                }
                self.visit_expression(&both.right);
            }
            Expression::ConditionalExpression(choice) => {
                self.test(&choice.test);
                self.visit_expression(&choice.consequent);
                self.visit_expression(&choice.alternate);
            }
            Expression::UnaryExpression(unary) if is_constant(expression) && unary.operator == UnaryOperator::Void => {}
            Expression::UnaryExpression(unary)
                if is_constant(expression) && unary.operator == UnaryOperator::LogicalNot =>
            {
                self.literal(unary.span, &format!("!{}", self.code.text(unary.span)));
            }
            Expression::BooleanLiteral(truth) => self.literal(truth.span, &(!truth.value).to_string()),
            Expression::NumericLiteral(literal) if literal.value.is_finite() => {
                let value = literal.value;
                self.probed.constants.push((literal.span.start, Constant::Number(value)));
                let other = if value.fract() == 0.0 && value < 9e15 { value + 1.0 } else { value * 0.999 };
                self.literal(literal.span, &if other < 1e21 { other.to_string() } else { format!("{other:e}") });
            }
            Expression::StringLiteral(text) => {
                self.learn(text.span, &text.value);
                self.literal(text.span, &format!("{}+'~'", self.code.text(text.span)));
            }
            Expression::RegExpLiteral(literal) => {
                self.regex(literal.span, &literal.regex.pattern.text, &literal.regex.flags.to_string());
            }
            _ => walk::walk_expression(self, expression),
        }
    }

    fn visit_property_key(&mut self, key: &PropertyKey<'a>) {
        match key.as_expression() {
            Some(constant) => self.visit_operand(constant, false),
            None => walk::walk_property_key(self, key),
        }
    }

    fn visit_static_member_expression(&mut self, member: &StaticMemberExpression<'a>) {
        if member.optional {
            self.nullable(&member.object)
        } else {
            self.visit_expression(&member.object)
        }
        self.learn(member.property.span, &member.property.name);
    }

    fn visit_computed_member_expression(&mut self, member: &ComputedMemberExpression<'a>) {
        if member.optional {
            self.nullable(&member.object)
        } else {
            self.visit_expression(&member.object)
        }
        self.visit_expression(&member.expression);
    }

    fn visit_function_body(&mut self, body: &FunctionBody<'a>) {
        let signpost = self.signpost(body.span);
        self.insert(body.directives.last().map_or(body.span.start + 1, |it| it.span.end), &format!(";{signpost};"));
        self.visit_statements(&body.statements);
    }

    fn visit_arrow_function_body(&mut self, body: &ArrowFunctionBody<'a>) {
        let Some(expression) = body.as_expression() else { return walk::walk_arrow_function_body(self, body) };
        let signpost = self.signpost(expression.span());
        self.insert(expression.span().start, &format!("({signpost},"));
        self.visit_expression(expression);
        self.insert(expression.span().end, ")");
    }

    fn visit_catch_clause(&mut self, clause: &CatchClause<'a>) {
        for it in clause.param.iter() {
            self.visit_catch_parameter(it);
        }
        let signpost = self.signpost(clause.body.span);
        self.insert(clause.body.span.start + 1, &format!("{signpost};"));
        self.visit_statements(&clause.body.body);
    }

    fn visit_for_in_statement(&mut self, statement: &ForInStatement<'a>) {
        self.visit_for_statement_left(&statement.left);
        self.visit_expression(&statement.right);
        self.loop_body(&statement.body);
    }

    fn visit_for_of_statement(&mut self, statement: &ForOfStatement<'a>) {
        self.visit_for_statement_left(&statement.left);
        self.visit_expression(&statement.right);
        self.loop_body(&statement.body);
    }

    fn visit_expression_statement(&mut self, statement: &ExpressionStatement<'a>) {
        self.effect(&statement.expression);
    }

    fn visit_if_statement(&mut self, statement: &IfStatement<'a>) {
        self.test(&statement.test);
        self.visit_statement(&statement.consequent);
        for it in statement.alternate.iter() {
            self.visit_statement(it);
        }
    }

    fn visit_while_statement(&mut self, statement: &WhileStatement<'a>) {
        self.test(&statement.test);
        self.visit_statement(&statement.body);
    }

    fn visit_do_while_statement(&mut self, statement: &DoWhileStatement<'a>) {
        self.visit_statement(&statement.body);
        self.test(&statement.test);
    }

    fn visit_for_statement(&mut self, statement: &ForStatement<'a>) {
        for it in statement.init.iter() {
            self.visit_for_statement_init(it);
        }
        for it in statement.test.iter() {
            self.test(it);
        }
        for it in statement.update.iter() {
            self.visit_expression(it);
        }
        self.visit_statement(&statement.body);
    }

    fn visit_switch_statement(&mut self, statement: &SwitchStatement<'a>) {
        let switch = statement.span.start;
        self.wrap(&statement.discriminant, &format!("on({switch}"), "");
        for case in &statement.cases {
            if let Some(test) = &case.test {
                let probe = self.ways(
                    test.span(),
                    ["the switch never got past this case", "this case never matched", "never matching"],
                );
                self.probed.marks[probe + 2].role = Role::Fault;
                self.wrap(test, &format!("is({probe}"), &format!(",{switch}"));
            }
            self.visit_statements(&case.consequent);
        }
    }
}
