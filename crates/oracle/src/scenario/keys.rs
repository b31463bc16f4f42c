//! The names of keys: X's own, which xdotool takes, and what a terminal sends for each.

use super::file::Screen;

/// A name, another that people use, and what xterm sends.
const NAMED: [(&str, &str, &str); 27] = [
    ("Return", "Enter", "\r"),
    ("Escape", "Esc", "\x1b"),
    ("BackSpace", "", "\x7f"),
    ("Tab", "", "\t"),
    ("space", "", " "),
    ("Up", "", "\x1b[A"),
    ("Down", "", "\x1b[B"),
    ("Right", "", "\x1b[C"),
    ("Left", "", "\x1b[D"),
    ("Home", "", "\x1b[H"),
    ("End", "", "\x1b[F"),
    ("Insert", "", "\x1b[2~"),
    ("Delete", "Del", "\x1b[3~"),
    ("Page_Up", "PageUp", "\x1b[5~"),
    ("Page_Down", "PageDown", "\x1b[6~"),
    ("F1", "", "\x1bOP"),
    ("F2", "", "\x1bOQ"),
    ("F3", "", "\x1bOR"),
    ("F4", "", "\x1bOS"),
    ("F5", "", "\x1b[15~"),
    ("F6", "", "\x1b[17~"),
    ("F7", "", "\x1b[18~"),
    ("F8", "", "\x1b[19~"),
    ("F9", "", "\x1b[20~"),
    ("F10", "", "\x1b[21~"),
    ("F11", "", "\x1b[23~"),
    ("F12", "", "\x1b[24~"),
];
/// In the order of their bits in xterm's modifier parameter.
const MODIFIERS: [&str; 3] = ["shift+", "alt+", "ctrl+"];

fn split(mut name: &str) -> ([bool; 3], &str) {
    let mut held = [false; 3];
    let opens =
        |name: &str, modifier: &str| name.get(..modifier.len()).is_some_and(|it| it.eq_ignore_ascii_case(modifier));
    while let Some(index) = MODIFIERS.iter().position(|modifier| opens(name, modifier)) {
        (held[index], name) = (true, &name[MODIFIERS[index].len()..]);
    }
    (held, name)
}

/// The one spelling of a key. A misspelt key would press nothing on either side, and pass.
pub(super) fn spell(name: &str, screen: Screen) -> Result<String, String> {
    let (held, key) = split(name);
    let named = NAMED
        .iter()
        .find(|(own, other, _)| !key.is_empty() && (own.eq_ignore_ascii_case(key) || other.eq_ignore_ascii_case(key)));
    let key = named.map(|(own, ..)| *own).or((key.chars().count() == 1).then_some(key)).ok_or_else(|| {
        let suggestion = crate::spelling::suggestion(key, &NAMED.map(|(own, ..)| own));
        format!("{name:?} is not a key{suggestion}; part keys with spaces, or use `type` for text")
    })?;
    let modifiers = MODIFIERS.iter().zip(held).filter(|(_, held)| *held).map(|(modifier, _)| *modifier);
    let spelt: String = modifiers.chain([key]).collect();
    if screen == Screen::Terminal && for_terminal(&spelt, false).is_none() {
        return Err(format!("a terminal has no way to send {name}"));
    }
    Ok(spelt)
}

/// `application` is the mode in which the arrows send other codes.
pub(super) fn for_terminal(name: &str, application: bool) -> Option<String> {
    let (held @ [shift, alt, control], key) = split(name);
    let plain = NAMED.iter().find(|(own, ..)| *own == key).map_or(key, |(.., sent)| sent);
    if let Some(code) = plain.get(2..).filter(|code| plain.starts_with('\x1b') && !code.is_empty()) {
        let parameter = 1 + held.iter().rev().fold(0, |bits, held| bits * 2 + u8::from(*held));
        return Some(match code.strip_suffix('~') {
            None if parameter == 1 && application => format!("\x1bO{code}"),
            _ if parameter == 1 => plain.into(),
            Some(number) => format!("\x1b[{number};{parameter}~"),
            None => format!("\x1b[1;{parameter}{code}"),
        });
    }
    let sent = match plain.to_ascii_uppercase().as_bytes() {
        [byte @ (b' ' | b'@'..=b'_')] if control => char::from(byte & 0x1f).into(),
        _ if control => return None,
        b"\t" if shift => "\x1b[Z".into(),
        _ if shift => plain.to_uppercase(),
        _ => plain.to_owned(),
    };
    Some(if alt { format!("\x1b{sent}") } else { sent })
}

pub(super) fn for_window(name: &str) -> String {
    let (_, key) = split(name);
    let symbol = match key.chars().collect::<Vec<_>>()[..] {
        [only] if u32::from(only) < 0x100 => format!("{:#06x}", u32::from(only)),
        [only] => format!("U{:04X}", u32::from(only)),
        _ => key.into(),
    };
    format!("{}{symbol}", &name[..name.len() - key.len()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_send_what_xterm_does() {
        let sent = |name, application| for_terminal(&spell(name, Screen::Terminal).unwrap(), application).unwrap();
        let names = ["enter", "Ctrl+c", "alt+x", "ctrl+Left", "shift+Tab", "shift+F5", "Up", "+", "é"];
        let codes = ["\r", "\x03", "\x1bx", "\x1b[1;5D", "\x1b[Z", "\x1b[15;2~", "\x1b[A", "+", "é"];
        assert_eq!(names.map(|name| sent(name, false)), codes);
        assert_eq!(sent("Up", true), "\x1bOA");
        assert!(spell("ctrl+1", Screen::Terminal).is_err() && spell("ctrl+", Screen::Window).is_err());
    }
}
