//! Changes the values of a TOML document that people also edit, and loses none of their comments.

use toml_edit::{Array, DocumentMut, Item, RawString, Value};

pub(crate) fn set(document: &mut DocumentMut, key: &str, new: &Value) {
    match document.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => change(old, new),
        None => document[key] = Item::Value(new.clone()),
    }
}

fn change(old: &mut Value, new: &Value) {
    match (&mut *old, new) {
        (Value::Array(old), Value::Array(new)) => change_each(old, new),
        (old, new) if says_the_same(old, new) => {}
        _ => {
            let decor = old.decor().clone();
            *old = new.clone();
            *old.decor_mut() = decor;
        }
    }
}

fn change_each(old: &mut Array, new: &Array) {
    for (place, value) in new.iter().enumerate() {
        match old.get_mut(place) {
            Some(slot) => change(slot, value),
            None => old.push(value.clone()),
        }
    }
    let text = |raw: Option<&RawString>| raw.and_then(RawString::as_str).unwrap_or_default().to_owned();
    let mut trailing = String::new();
    while old.len() > new.len() {
        let dropped = old.remove(new.len());
        let around = [text(dropped.decor().prefix()), text(dropped.decor().suffix())];
        trailing.extend(around.into_iter().filter(|space| space.contains('#')));
    }
    trailing += &text(Some(old.trailing()));
    old.set_trailing(trailing);
}

/// However it is spelt. A list of one may be written as that one.
fn says_the_same(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::String(old), Value::String(new)) => old.value() == new.value(),
        (Value::Integer(old), Value::Float(new)) => *old.value() as f64 == *new.value(),
        (_, Value::Array(new)) => new.len() == 1 && new.iter().all(|only| says_the_same(old, only)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(old: &str, new: &str) -> String {
        let mut document: DocumentMut = old.parse().unwrap();
        set(&mut document, "a", &new.parse().unwrap());
        document.to_string()
    }

    #[test]
    fn comments_outlast_the_values_beside_them() {
        let list = "# above\na = [\n  'x', # one\n  'y', # two\n] # after\n";
        assert_eq!(changed(list, r#"["x", "y"]"#), list);
        assert_eq!(changed(list, r#"["x", "z"]"#), list.replace("'y'", "\"z\""));
        assert_eq!(changed(list, r#"["x"]"#), "# above\na = [\n  'x', # one\n   # two\n] # after\n");
        assert_eq!(changed("a = 'x' # mine\n", r#"["x"]"#), "a = 'x' # mine\n");
        assert_eq!(changed("a = 1 # mine\n", "2.5"), "a = 2.5 # mine\n");
    }
}
