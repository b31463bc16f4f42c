//! A JavaScript function's signature, and its cases. A case is an object with a field for each parameter and declared global.

use miette::{Result, miette};
use serde_json::{Value as Json, json};

use super::circumstance::Circumstance;
use super::declared::{self, number_of};
use super::types::{Field, Names, Type};
use super::value::Value;

const LONGEST_TEXT: usize = 32 << 10;
/// The further fields of a case: the clock, the first results of `Math.random`, and cases to run first.
pub(super) const NOW: &str = "$now";
pub(super) const RANDOM: &str = "$random";
pub(super) const BEFORE: &str = "$before";

#[derive(Clone, Debug)]
pub struct Signature {
    name: String,
    /// Without `this`.
    params: Vec<String>,
    rest: bool,
    pub(super) globals: Vec<String>,
    pub(super) fields: Vec<Field>,
    /// The same without the domains.
    pub(super) unbounded: Vec<Field>,
    pub(super) names: Names,
}

impl Signature {
    pub fn parse(text: &str, domains: &[String]) -> Result<Self> {
        let help = "write it as in TypeScript, such as 'f(text: string, options?: { long?: boolean }): number'";
        let bad = |why: String| miette!(code = "bad_signature", help = help, "the signature is malformed: {why}");
        if text.len() > LONGEST_TEXT {
            return Err(bad("it is longer than 32 KiB".into()));
        }
        let declared = declared::read(text).map_err(bad)?;
        let names_of = |fields: &[Field]| fields.iter().map(|field| field.name.clone()).collect::<Vec<_>>();
        let mut params = names_of(&declared.params);
        let globals = names_of(&declared.globals);
        let all = [params.clone(), globals.clone()].concat();
        if let Some((_, twice)) = all.iter().enumerate().find(|(index, name)| all[..*index].contains(name)) {
            return Err(bad(format!("it declares {twice} twice")));
        }
        if declared.rest && !declared.params.last().is_some_and(|last| matches!(last.of, Type::Array(..))) {
            return Err(bad("a rest parameter must be an array".into()));
        }
        params.retain(|name| name != "this");
        let unbounded = [declared.params, declared.globals].concat();
        let mut case = Type::Object(unbounded.clone(), None);
        let names = declared.names;
        for domain in domains {
            let parts = domain.split_once('=').and_then(|(path, range)| Some((path, range.split_once("..")?)));
            let bound = parts.and_then(|(path, (low, high))| {
                let path = path.trim().replace("[]", ".[]");
                Some(case.bound(&path.split('.').collect::<Vec<_>>(), (number_of(low)?, number_of(high)?), &names))
            });
            if bound != Some(true) {
                let help =
                    "write NAME=LOW..HIGH for a number or a length; NAME may be a.b for a field, or a[] for elements";
                return Err(miette!(
                    code = "bad_domain",
                    help = help,
                    "the domain {domain:?} does not fit the signature"
                ));
            }
        }
        let fields = if let Type::Object(fields, _) = case { fields } else { Vec::new() };
        Ok(Self { name: declared.name, params, rest: declared.rest, globals, fields, unbounded, names })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The most arguments that a case passes. `None` with a rest parameter.
    pub(super) fn arity(&self) -> Option<usize> {
        (!self.rest).then_some(self.params.len())
    }

    pub(super) fn has_this(&self) -> bool {
        self.fields.iter().any(|field| field.name == "this")
    }

    pub(super) fn without_domains(&self) -> Self {
        Self { fields: self.unbounded.clone(), ..self.clone() }
    }

    /// The type of a case, with or without the clock and random numbers.
    pub(super) fn case(&self, clock: bool, random: bool) -> Type {
        let chance = Type::Number { whole: false, range: Some((0.0, 1f64.next_down())) };
        let more = [(NOW, Type::whole(0.0, 4.2e12), clock), (RANDOM, chance.array(), random)];
        let more =
            more.into_iter().filter(|it| it.2).map(|(name, of, _)| Field { name: name.into(), of, optional: true });
        Type::Object(self.fields.iter().cloned().chain(more).collect(), None)
    }

    /// The parameters in order, short of a rest parameter.
    pub(super) fn positional<'a>(&self, fields: &'a [Field]) -> Vec<&'a Field> {
        let named = &self.params[..self.params.len() - usize::from(self.rest)];
        named.iter().filter_map(|name| fields.iter().find(|field| field.name == *name)).collect()
    }

    /// As the runner reads it.
    pub(super) fn describe(&self) -> Json {
        json!({ "params": self.params, "rest": self.rest, "globals": self.globals })
    }

    /// Whether it has parameters for so many arguments.
    pub(crate) fn takes(&self, arguments: usize) -> bool {
        self.rest || arguments <= self.params.len()
    }

    /// `None` for a case that is well formed, but outside the types or the domains.
    pub(super) fn read_case(&self, json: &Json) -> Result<Option<Value>, String> {
        let mut fields = match Value::read(json)? {
            Value::Object(fields) => fields,
            // Callers pass arguments that a function does not take, as `map` does.
            Value::Array(mut items) => {
                if self.rest && items.len() + 1 >= self.params.len() {
                    let rest = items.split_off(self.params.len() - 1);
                    items.push(Value::Array(rest));
                }
                self.params.iter().cloned().zip(items).collect()
            }
            _ => return Err("a case is an array of the arguments, or an object that names them".into()),
        };
        let names = self.fields.iter().map(|field| field.name.as_str()).chain([NOW, RANDOM, BEFORE]);
        let known: Vec<_> = names.chain(Circumstance::ALL.map(Circumstance::key)).collect();
        if let Some((name, _)) = fields.iter().find(|(name, _)| !known.contains(&name.as_str())) {
            return Err(format!("the signature has no {name}{}", crate::spelling::suggestion(name, &known)));
        }
        fields.sort_by_key(|(name, _)| known.iter().position(|it| it == name));
        let case = Value::Object(fields);
        Ok(self.holds(&case).then_some(case))
    }

    pub(super) fn holds(&self, case: &Value) -> bool {
        let Type::Object(mut fields, _) = self.case(true, true) else { return false };
        if case.field(BEFORE).is_some() {
            let short = Circumstance::ALL.into_iter().filter(|it| *it != Circumstance::LongInput);
            let earlier = Type::Object(fields.iter().cloned().chain(short.map(Circumstance::field)).collect(), None);
            fields.push(Field { name: BEFORE.into(), of: earlier.array(), optional: true });
        }
        fields.extend(Circumstance::of(case).into_iter().map(Circumstance::field));
        Type::Object(fields, None).holds(case, &self.names) && super::long::fits(self, case)
    }
}

#[cfg(test)]
mod tests {
    use super::super::generate::Generator;
    use super::*;

    const RICH: &str = "type Tree = { value: integer; children?: Tree[] }\n\
        interface Options { readonly mode: 'a' | \"b\", [key: string]: unknown, seen(id: number): boolean }\n\
        declare const navigator: { language: string };\n\
        export async function f<T>(tree: Tree, o: Partial<Options>, bytes: Uint8Array, pair: [x: T, bigint], \
        m: Map<string, Date>, then: (n: number) => Promise<void>, // a note\n ...rest: (string | null)[]): Promise<{ a: 1 }>";

    #[test]
    fn generated_and_mutated_cases_keep_to_the_signature_and_read_back() {
        let signature = Signature::parse(RICH, &["tree.value=-3..9".into(), "bytes=2..5".into()]).unwrap();
        let mut generator = Generator::new(7, &signature.names);
        let of = signature.case(true, true);
        for _ in 0..500 {
            let mut case = generator.fresh(&of, 0);
            generator.mutate(&of, &mut case, 0);
            let again = signature.read_case(&case.write()).unwrap().unwrap_or_else(|| panic!("{}", case.write()));
            assert_eq!(again.write(), case.write());
        }
    }

    #[test]
    fn a_function_needs_no_keyword_and_no_name() {
        for (text, name, arity) in [
            ("f()", "f", 0),
            ("(a: number) => string", "", 1),
            ("delete(a?: -1, b: 0x10): void;", "delete", 2),
            ("export default function (this: {}, a: 'é')", "", 1),
            ("type F =\n (n: number) => void\ninterface O { a: 1; m(): F }\n/* f(x) */ g(o: O)\ntype L = 1", "g", 1),
        ] {
            let signature = Signature::parse(text, &[]).unwrap();
            assert_eq!((signature.name(), signature.arity()), (name, Some(arity)), "{text}");
        }
    }

    #[test]
    fn mistakes_are_named_and_no_part_of_a_signature_panics() {
        for (text, said) in [
            ("f(a: strng)", "did you mean string?"),
            ("int f(int a)", "opens no function"),
            ("f(a)", "expected \":\""),
            ("type A = A | 1; f(a: A)", "union of itself"),
            ("f(a: 1, a: 2)", "twice"),
            ("f(a: number b: string)", "at \"b: string)\""),
            ("f(a: 1); f(a: 2)", "join overloads"),
            ("f({ a }: { a: 1 })", "expected a name"),
            ("f(a: keyof Date)", "keyof Date is not a type that cases can be made for"),
            ("interface A extends Date {} f(a: A)", "plain interface"),
            (&format!("f(a: {}1)", "()=>".repeat(8000)), "nested"),
            (&format!("f(a = {}1)", "!".repeat(32000)), "expected \":\""),
            (&format!("f(a: {}1)", "[".repeat(9000)), "nested"),
        ] {
            let error = Signature::parse(text, &[]).unwrap_err().to_string();
            assert!(error.contains(said), "{error}");
        }
        let parsed = (0..RICH.len()).filter(|end| Signature::parse(&RICH[..*end], &[]).is_ok());
        assert!(parsed.min() > RICH.find("...rest"));
    }
}
