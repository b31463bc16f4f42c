//! Takes the passwords and tokens out of a recorded call, and leaves a case of the same types.

use serde_json::{Map, Value};
use settings::secrets::{self, MASK};

/// The forms of `arguments.js` whose text is a number, and those whose numbers may be text.
const NUMBERS: [&str; 2] = ["$bigint", "$number"];
const BYTES: [&str; 3] = ["$Buffer", "$Uint8Array", "$ArrayBuffer"];

/// What is known of one call, besides its arguments.
pub(super) struct Call<'a> {
    pub function: &'a str,
    pub parameters: &'a [String],
    /// What the page's password fields held.
    pub typed: &'a [String],
}

impl Call<'_> {
    pub fn withhold(&self, arguments: &mut [Value]) {
        // Such as `checkPassword`, whose parameters a minifier may have renamed.
        let takes_secret = secrets::is_field(self.function.rsplit('.').next().unwrap_or_default());
        self.screen_list(arguments);
        for (place, argument) in arguments.iter_mut().enumerate() {
            let is_named = self.parameters.get(place).is_some_and(|name| secrets::is_field(name));
            if is_named || (takes_secret && argument.is_string()) {
                blank(argument);
            }
        }
    }

    fn screen(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.masked(text),
            Value::Array(items) => self.screen_list(items),
            Value::Object(fields) => {
                let mut screened = Map::new();
                for (name, mut field) in std::mem::take(fields) {
                    if secrets::is_field(&name) || (BYTES.contains(&name.as_str()) && self.is_in_bytes(&field)) {
                        blank(&mut field);
                    } else if !NUMBERS.contains(&name.as_str()) {
                        self.screen(&mut field);
                    }
                    screened.insert(secrets::mask(&name), field);
                }
                *fields = screened;
            }
            _ => {}
        }
    }

    /// A name may stand before its value, as in a Map's entry, a header or a command line.
    fn screen_list(&self, items: &mut [Value]) {
        let mut follows_name = false;
        for item in items {
            let is_name = item.as_str().is_some_and(secrets::is_field);
            if follows_name {
                blank(item);
            } else {
                self.screen(item);
            }
            follows_name = is_name;
        }
    }

    fn masked(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for password in self.typed.iter().filter(|password| !password.is_empty()) {
            text = text.replace(password, MASK);
        }
        secrets::mask(&text)
    }

    fn is_in_bytes(&self, bytes: &Value) -> bool {
        let bytes = bytes.as_array().into_iter().flatten().filter_map(|byte| u8::try_from(byte.as_u64()?).ok());
        let text = String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned();
        self.masked(&text) != text
    }
}

/// Leaves only the form of a value.
fn blank(value: &mut Value) {
    match value {
        Value::String(text) if !text.is_empty() => *text = MASK.into(),
        Value::Number(_) => *value = 0.into(),
        Value::Array(items) => {
            for item in items {
                blank(item);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                match name.as_str() {
                    "$bigint" => *field = "0".into(),
                    "$number" => {}
                    _ => blank(field),
                }
            }
        }
        _ => {}
    }
}
