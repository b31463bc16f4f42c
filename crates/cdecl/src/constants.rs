//! Works out integer constant expressions.

use tree_sitter::Node;

use crate::marks::{self, Word};
use crate::reader::Reader;
use crate::syntax::Form;
use crate::tokens::Token;
use crate::{Class, Declarations, Error, Type};

pub(crate) fn length(at: &Token, count: i128) -> Result<usize, Error> {
    let count = u32::try_from(count).map_err(|_| at.error(format!("there cannot be {count} elements")))?;
    Ok(count as usize)
}

fn literal(text: &str) -> Option<i128> {
    if let Some(quoted) = text.strip_prefix('\'') {
        return match quoted.strip_suffix('\'')?.as_bytes() {
            [letter] | [b'\\', letter @ (b'\\' | b'\'' | b'"')] => Some((*letter).into()),
            [b'\\', b'n'] => Some(b'\n'.into()),
            [b'\\', b'r'] => Some(b'\r'.into()),
            [b'\\', b't'] => Some(b'\t'.into()),
            [b'\\', b'x', digits @ ..] => u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok().map(i128::from),
            [b'\\', digits @ ..] => u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok().map(i128::from),
            _ => None,
        };
    }
    let digits = text.trim_end_matches(['u', 'U', 'l', 'L']).replace('_', "").to_ascii_lowercase();
    let (radix, digits) = match digits.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0b", digits)) => (2, digits),
        _ => (if digits.starts_with('0') { 8 } else { 10 }, digits.as_str()),
    };
    u64::from_str_radix(digits, radix).ok().map(i128::from)
}

/// `None` for a division by zero, or what does not fit.
fn apply(left: i128, operator: &str, right: i128) -> Option<i128> {
    let shift = u32::try_from(right).ok().filter(|shift| *shift <= 64);
    match operator {
        "+" => left.checked_add(right),
        "-" => left.checked_sub(right),
        "*" => left.checked_mul(right),
        "/" => left.checked_div(right),
        "%" => left.checked_rem(right),
        "<<" => left.checked_mul(1 << shift?),
        ">>" => Some(left >> shift?),
        "&" => Some(left & right),
        "|" => Some(left | right),
        "^" => Some(left ^ right),
        "<" => Some((left < right).into()),
        ">" => Some((left > right).into()),
        "<=" => Some((left <= right).into()),
        ">=" => Some((left >= right).into()),
        "==" => Some((left == right).into()),
        "!=" => Some((left != right).into()),
        "&&" | "||" => Some((right != 0).into()),
        _ => None,
    }
}

impl Declarations {
    /// The value of `tokens`, which follow `at`.
    pub(crate) fn evaluate(&mut self, at: &Token, mut tokens: Vec<Token>, depth: usize) -> Result<i128, Error> {
        if tokens.is_empty() {
            return Err(at.error(format!("a number is missing after {}", at.quoted())));
        }
        tokens.push(at.with(";"));
        let words: Vec<Word> = marks::hang(&tokens)?;
        let syntax = self.parse(Form::Expression, words)?;
        Reader::new(self, &syntax, depth).constant(syntax.top()?)
    }
}

impl Reader<'_> {
    pub fn constant(&mut self, node: Node) -> Result<i128, Error> {
        self.nested(node, |reader| reader.operation(node))
    }

    fn operand(&mut self, node: Node, name: &str) -> Result<i128, Error> {
        self.constant(self.child(node, name)?)
    }

    fn operation(&mut self, node: Node) -> Result<i128, Error> {
        let syntax = self.syntax;
        let first = &syntax.first(node).token;
        let value = match node.kind() {
            "number_literal" => literal(&first.text),
            "identifier" | "null" => self.known.constants.get(&*first.text).copied(),
            "parenthesized_expression" => node.named_child(0).map(|inner| self.constant(inner)).transpose()?,
            "conditional_expression" => {
                let chosen = if self.operand(node, "condition")? != 0 { "consequence" } else { "alternative" };
                Some(self.operand(node, chosen)?)
            }
            "unary_expression" => {
                let value = self.operand(node, "argument")?;
                match &*first.text {
                    "-" => value.checked_neg(),
                    "~" => Some(!value),
                    "!" => Some((value == 0).into()),
                    _ => Some(value),
                }
            }
            "binary_expression" => {
                let operator = &syntax.first(self.child(node, "operator")?).token;
                let left = self.operand(node, "left")?;
                if operator.is(if left == 0 { "&&" } else { "||" }) {
                    return Ok((left != 0).into());
                }
                let right = self.operand(node, "right")?;
                let impossible = || operator.error(format!("{left} {} {right} has no value", operator.text));
                Some(apply(left, &operator.text, right).ok_or_else(impossible)?)
            }
            "cast_expression" => {
                let value = self.operand(node, "value")?;
                match self.single(self.child(node, "type")?, false)?.kind {
                    Type::Number(number) if number.class == Class::Bool => Some((value != 0).into()),
                    Type::Number(number) if number.size <= 8 => {
                        let spare = 128 - 8 * u32::from(number.size);
                        let high = value << spare;
                        Some(if number.signed { high >> spare } else { (high.cast_unsigned() >> spare).cast_signed() })
                    }
                    _ => Some(value),
                }
            }
            "sizeof_expression" => {
                let kind = self.single(self.child(node, "type")?, false)?.kind;
                let layout = self.known.require_layout(&kind, "what is measured").map_err(|why| first.error(why))?;
                Some(if first.is("sizeof") { layout.size } else { layout.alignment }.into())
            }
            _ => None,
        };
        value.ok_or_else(|| first.error(format!("{} is not a known constant", first.quoted())))
    }
}
