//! Recognises secrets by their usual shapes: a file's name, a value's form, or the name of the field that holds it.
//!
//! One table of shapes serves two needs. [`mask`] hides whatever has a shape, since a false match costs a word.
//! [`in_text`] and [`in_file`] also judge whether the value is real, since a false match there costs a whole file.

use std::sync::LazyLock;

use regex_automata::meta::Regex;
use regex_automata::util::syntax;

use crate::redact::{holds_key, redact};

/// What stands in a secret's place.
pub const MASK: &str = "[redacted]";

const FIELD: &str = r"(?:[\w-]*(?:passw(?:or)?d|passphrase|pwd|[_-]pass|(?-i:[a-z]Pass)|secret|token|api[_-]?key|access[_-]?key|account[_-]?key|private[_-]?key|key[_-]data|_auth|credential|session[_-]?id)s?(?:[_-]?key(?:[_-]?base)?)?|pass)";
const QUOTED: &str = r"\\?\x22 [^\x22\n]* \x22 | ' [^'\n]* '";

/// These name a file, or a folder at any depth.
const SECRET_NAMES: &str = ".env .envrc .dev.vars .netrc _netrc .pgpass .htpasswd .git-credentials .pypirc .vault-token \
    .s3cfg .ssh .aws .gnupg .kube id_rsa id_dsa id_ecdsa id_ed25519 id_ecdsa_sk id_ed25519_sk credentials.json \
    credentials.toml secrets.json secrets.toml secrets.yaml secrets.yml";
const SECRET_ENDINGS: &str =
    ".env .key .p8 .p12 .pfx .jks .keystore .ppk .kdbx .tfstate key.der env.local .docker/config.json";
/// A file such as `.env.example` is meant to be shared, so only its content counts.
const TEMPLATE_EXTENSIONS: &str = "example sample template dist defaults";
/// In these a value needs no quotes to be a literal.
const SETTINGS_EXTENSIONS: &str =
    "cfg cnf conf config ini json properties tfvars toml xml yaml yml example sample template dist defaults";

/// A value that holds one of these stands for a secret.
const PLACEHOLDER_MARKS: &str =
    "example xxxx **** ... your changeme change_me change-me placeholder dummy redacted ${ {{ $( %s";
/// So does one that is made of these alone.
const PLACEHOLDER_WORDS: &str = "a abc api bar baz db empty false foo here inherit key my name new nil no none not null old optional \
    pass passphrase passwd password pw pwd required secret set some string test the token true undefined user value yes";

const SHORTEST_PASSWORD: usize = 6;
const SHORTEST_PHRASE: usize = 4;
const SHORTEST_TOKEN: usize = 16;
/// Random text changes between digits, small letters and capitals at least once in so many characters.
const LONGEST_MEAN_RUN: usize = 5;
/// A key's first line of base 64 is at least this long, and comes within so many bytes of its header.
const KEY_LINE: usize = 40;
const KEY_HEADERS: usize = 300;

struct Shape {
    what: &'static str,
    /// The first group, if any, leads up to the secret, which is the rest of the match.
    pattern: Regex,
    is_real: fn(&Found) -> bool,
}

struct Found<'a> {
    lead: &'a str,
    value: &'a str,
    is_in_settings: bool,
}

static SHAPES: LazyLock<Vec<Shape>> = LazyLock::new(|| {
    let shape = |what, source: &str, is_real| Shape { what, pattern: pattern(source), is_real };
    vec![
        shape(
            "a private key",
            r"(?s) -----BEGIN[\x20A-Z]*PRIVATE\x20KEY[\x20A-Z]*----- .*? (?: -----END[\x20A-Z]*----- | \z )",
            has_key_material,
        ),
        shape("a password in a URL", r"( \b[a-z][a-z0-9+.-]*:// ) [^\s/'\x22]* @", is_login),
        // What is real in a query has a field's name, and is found by that.
        shape("a URL's query", r"( \b[a-z][a-z0-9+.-]*:// [^\s?\#'\x22]* [?\#] ) [^\s'\x22]+", |_| false),
        shape(
            "a token",
            r"( \b(?:cookie|authorization)s? \\?['\x22]? [\x20\t]*[:=][\x20\t]* \\?['\x22]? ) [^\r\n]+",
            is_credential_header,
        ),
        shape("a token", r"( \bbearer \s+ ) [\w.~+/=-]{8,}", |found| is_random(found.value)),
        shape(
            "a password or a token",
            &format!(
                r"( \b{FIELD} (?: \x20*:[&\w'\x20]{{1,24}}=\x20* | \x20*\[\w*\]\x20*=\x20* | \x20*:=\x20* | ['\x22]\]\x20*=\x20* )
                  | \#define [\x20\t]+ {FIELD} [\x20\t]+ ) (?: {QUOTED} )"
            ),
            is_assigned,
        ),
        shape(
            "a password or a token",
            &format!(
                r"( --{FIELD} \x20+ | <{FIELD}> | \b{FIELD} \\?['\x22]? (?: [\x20\t]*[:=]>?[\x20\t]* | \x20is\x20 ) )
                  (?: {QUOTED} | \S+ )"
            ),
            is_assigned,
        ),
        // The name is a string itself, as in a call, an XML attribute or a list of variables; or a space follows it.
        shape(
            "a password or a token",
            &format!(
                r"( ['\x22] {FIELD} ['\x22] (?: \x20*,\x20* | \x20+value= ) | \b(?-i:[a-z]+Password) \x20+ ) (?: {QUOTED} )"
            ),
            is_assigned,
        ),
        shape(
            "a password or a token",
            &format!(
                r"( name=\x22{FIELD}\x22> | name:\x20*{FIELD} \s+ value:\x20* | (?-i:\bENV) \x20+ {FIELD} \x20+ ) (?: {QUOTED} | \S+ )"
            ),
            is_assigned,
        ),
        shape("a password", r"( \bcurl \x20 [^\n]*? (?:-u|--user) \x20+ ['\x22]? ) [^\s'\x22]+", is_login),
        // Many things are called a key, so only a long random one counts.
        shape(
            "a key",
            r"( (?: \b[\w-]+[_-]key | \x22auth | \x22d ) ['\x22]? [\x20\t]*[:=][\x20\t]* ['\x22]? (?:base64:)? ) [\w+/=-]{24,}",
            |found| {
                is_random(found.value)
                    && !found.lead.to_ascii_lowercase().contains("pub")
                    && !found.value.starts_with("0x")
            },
        ),
        // The start of a PEM key, in base 64 again.
        shape(
            "a private key",
            r"(?-i) LS0tLS1CRUdJTiB (?: QUklWQVRF | SU0EgUFJJVkFURS | FQyBQUklWQVRF | PUEVOU1NIIFBSSVZBVEU ) [\w+/=]{40,}",
            |_| true,
        ),
        // Telegram's and Discord's.
        shape("a token", r"(?-i) \b\d{8,10}:AA[\w-]{30,} | \b[MNO][\w-]{23,25} \. [\w-]{6} \. [\w-]{27,}", |found| {
            found.value.rsplit([':', '.']).next().is_some_and(is_random)
        }),
        shape("a token", r"(?-i) \beyJ[\w-]{4,} \. [\w-]{4,} \. [\w-]*", |found| {
            found.value.rsplit('.').next().is_some_and(is_random)
        }),
        shape(
            "a token",
            r"(?-i) (?: \bgh[pousr]_ | github_pat_ | glpat- | \bxox[a-z]- | \bxapp- | \bAIza | \bya29\. | \bwhsec_ | \bdop_v1_
                | \bshpat_ | \bsk-(?:ant|or|proj)- | \b[sr]k_live_ | AGE-SECRET-KEY- ) [\w.-]{16,}
                | \bsk-[A-Za-z0-9]{20}[\w.-]* | \bhf_[A-Za-z]{34}\b | hooks\.slack\.com/services/[\w/]{24,}
                | \b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
            |found| found.value.contains(|mark: char| mark.is_ascii_digit() || mark.is_ascii_uppercase()),
        ),
        // Names in source begin in these ways too: `sk_X509_free`, `npm_package_version`.
        shape("a token", r"(?-i) \b(?: [sprw]k[-_] | npm_ | hf_ | pypi- | SG\. | gsk_ | xai- ) [\w.-]{16,}", |found| {
            is_random(found.value)
        }),
    ]
});

/// In any case, with free spacing and ASCII classes. A hook compiles these on starting, so that must be quick.
fn pattern(source: &str) -> Regex {
    let dialect = syntax::Config::new().unicode(false).utf8(false).case_insensitive(true).ignore_whitespace(true);
    let engine = Regex::config().utf8_empty(false).auto_prefilter(false).onepass(false);
    Regex::builder().syntax(dialect).configure(engine).build(source).expect("patterns in the source are valid")
}

/// Where one match begins, where its secret begins, and where both end.
struct Place {
    lead: usize,
    value: usize,
    end: usize,
}

impl Shape {
    fn places<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Place> + 'a {
        self.pattern.captures_iter(text).filter_map(|groups| {
            let whole = groups.get_match()?;
            let value = groups.get_group(1).map_or(whole.start(), |lead| lead.end);
            Some(Place { lead: whole.start(), value, end: text.ceil_char_boundary(whole.end()) })
        })
    }

    fn is_in(&self, text: &str, is_in_settings: bool) -> bool {
        self.places(text).any(|place| {
            let found =
                Found { lead: &text[place.lead..place.value], value: &text[place.value..place.end], is_in_settings };
            (self.is_real)(&found) && !is_marked_as_placeholder(found.bare())
        })
    }
}

/// Compiles the shapes, for a caller that has time for that now and may need them later.
pub fn prepare() {
    LazyLock::force(&SHAPES);
}

/// `text` without the keys that reprove knows, and without whatever may be anyone's secret.
pub fn mask(text: &str) -> String {
    let mut text = redact(text).into_owned();
    for shape in SHAPES.iter() {
        let mut masked = String::with_capacity(text.len());
        let mut from = 0;
        for place in shape.places(&text) {
            masked += &text[from..place.value];
            masked += MASK;
            from = place.end;
            // A URL keeps the mark that ends its login.
            if text[..from].ends_with('@') {
                from -= 1;
            }
        }
        text = masked + &text[from..];
    }
    text
}

/// Whether a field, a parameter or a variable of this name holds a secret: `password`, `apiKey`, `DB_PASS`, `cookie`.
pub fn is_field(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^(?:{FIELD}|authorization|(?:set-)?cookies?)$")));
    NAME.is_match(name)
}

/// What kind of secret `text` holds, such as "a private key". Source that only handles secrets holds none.
pub fn in_text(text: &str) -> Option<&'static str> {
    in_content(text, false)
}

/// Why a file must be kept from models, if it must. `path` is relative, with `/` between its parts.
pub fn in_file(path: &str, bytes: &[u8]) -> Option<String> {
    let is_settings = extension(path).is_none_or(|extension| is_listed(SETTINGS_EXTENSIONS, extension));
    let text = host::lossy_text(bytes);
    // A secret that is mounted as a file is one word, under its field's name.
    let stem = path.rsplit('/').next().unwrap_or_default().trim_end_matches(".txt");
    let is_mounted = is_field(stem) && text.split_whitespace().count() == 1;
    if (is_file_name(path) || is_mounted) && !holds_key(text.as_bytes()) {
        return Some("a file of this name holds secrets".into());
    }
    in_content(&text, is_settings).map(|what| format!("it holds {what}"))
}

/// Whether a file at this relative path holds secrets, whatever is in it.
pub fn is_file_name(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    let name = path.rsplit('/').next().unwrap_or_default();
    if extension(name).is_some_and(|extension| is_listed(TEMPLATE_EXTENSIONS, extension)) {
        return false;
    }
    path.split('/').any(|part| is_listed(SECRET_NAMES, part))
        || [".env.", ".env-", ".env_"].iter().any(|start| name.starts_with(start))
        || SECRET_ENDINGS.split_whitespace().any(|ending| path.ends_with(ending))
}

fn in_content(text: &str, is_in_settings: bool) -> Option<&'static str> {
    if holds_key(text.as_bytes()) {
        return Some("one of your keys");
    }
    SHAPES.iter().find(|shape| shape.is_in(text, is_in_settings)).map(|shape| shape.what)
}

fn extension(path: &str) -> Option<&str> {
    std::path::Path::new(path).extension()?.to_str()
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed.eq_ignore_ascii_case(word))
}

impl Found<'_> {
    fn is_quoted(&self) -> bool {
        self.value.trim_start_matches('\\').starts_with(['"', '\''])
    }

    /// The value without its quotes, or without what follows it. Of a private key, this is the header.
    fn bare(&self) -> &str {
        if self.is_quoted() {
            return self.value.trim_matches(['\\', '"', '\'']);
        }
        self.value.split([';', ',', '&', '"', '\'', '`', '<', '\\', '\n']).next().unwrap_or_default()
    }
}

fn has_key_material(found: &Found) -> bool {
    let start = &found.value[..found.value.floor_char_boundary(KEY_HEADERS)];
    let mut lines = start.split(|mark: char| !mark.is_ascii_alphanumeric() && !"+/".contains(mark));
    lines.any(|line| line.len() >= KEY_LINE)
}

fn is_login(found: &Found) -> bool {
    let login = found.value.trim_end_matches('@');
    login.split_once(':').map_or(is_random(login), |(_, password)| is_password(password, false))
}

fn is_credential_header(found: &Found) -> bool {
    found.bare().split_whitespace().take(2).any(is_random)
}

fn is_assigned(found: &Found) -> bool {
    let value = found.bare();
    let name = found.lead.to_ascii_lowercase();
    // .NET and Windows name an assembly by the one, and a shell a folder by the other.
    if name.contains("publickeytoken") || name.starts_with("oldpwd") {
        return false;
    }
    let is_variable = name.ends_with('=') && !found.lead.contains(|mark: char| mark.is_lowercase() || mark == ' ');
    let is_setting = is_variable || (found.is_in_settings && !name.contains(" is "));
    let has_digit = value.contains(|mark: char| mark.is_ascii_digit());
    if is_random(value) {
        // Without quotes, source has names and numbers here.
        return is_setting || found.is_quoted() || (has_digit && !value.starts_with("0x"));
    }
    // Lexers have tokens too, so only a password may be an ordinary word.
    let is_for_password = ["pass", "pwd", "secret"].iter().any(|word| name.contains(word));
    // In source, a string with no digit is far more often a label or the name of a setting.
    if found.is_in_settings && name.contains("passw") && (is_pin(value) || is_phrase(value)) {
        return true;
    }
    is_for_password && (is_setting || (found.is_quoted() && has_digit)) && is_password(value, found.is_quoted())
}

fn is_pin(value: &str) -> bool {
    value.len() >= SHORTEST_PASSWORD && value.bytes().all(|byte| byte.is_ascii_digit())
}

/// Unlike a label, it has no capital and no mark, and does not speak of passwords.
fn is_phrase(value: &str) -> bool {
    let is_plain = value.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b' ');
    is_plain && value.split(' ').count() >= SHORTEST_PHRASE && !value.contains("pass")
}

/// Outside quotes, brackets and some first marks mean that it is code.
fn is_password(value: &str, is_quoted: bool) -> bool {
    let is_constant = value.contains('_') && !value.contains(char::is_lowercase);
    let is_code = !is_quoted && (value.starts_with(['*', '!']) || value.contains(['(', '{']));
    let is_reference = is_constant || is_code || value.starts_with(['$', '%', '{', '[', '(', '<', '/', '~', '.']);
    let is_one_word = value.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    let mut words = value.split(|mark: char| !mark.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    value.len() >= SHORTEST_PASSWORD
        && is_one_word
        && !is_reference
        && words.any(|word| !is_listed(PLACEHOLDER_WORDS, word))
}

/// Whether a machine made `value` up. The humps of a name such as `subjectPublicKeyInfo` are too few for that.
fn is_random(value: &str) -> bool {
    let is_change = |pair: &&[u8]| match (pair[0], pair[1]) {
        (b'a'..=b'z', b'A'..=b'Z') => true,
        (one, next) if one.is_ascii_alphanumeric() && next.is_ascii_alphanumeric() => {
            one.is_ascii_digit() != next.is_ascii_digit()
        }
        _ => false,
    };
    let changes = value.as_bytes().windows(2).filter(is_change).count();
    value.len() >= SHORTEST_TOKEN
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-+/=.~".contains(&byte))
        && changes * LONGEST_MEAN_RUN >= value.len()
}

fn is_marked_as_placeholder(value: &str) -> bool {
    let value = value.to_ascii_lowercase();
    PLACEHOLDER_MARKS.split_whitespace().any(|mark| value.contains(mark))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each `#` becomes a made-up secret, and each `^` goes, so that no scanner takes this file for a leak.
    fn made(text: &str) -> String {
        text.replace('#', &"Zq7m4deUp0".repeat(4)).replace('^', "")
    }

    fn is_withheld(path: &str, text: &str) -> bool {
        in_file(path, made(text).as_bytes()).is_some()
    }

    #[test]
    fn a_file_is_known_by_its_name() {
        for path in [".env", "app/.ENV.local", "prod.env", "keys/id_rsa", ".ssh/config", "tls/site.key", "a.p12"] {
            assert!(is_withheld(path, ""), "{path}");
        }
        for path in [".env.example", "id_rsa.pub", "environment.c", "src/key.rs", "credentials.rs", "site.pem"] {
            assert!(!is_withheld(path, "API_KEY=\n"), "{path}");
        }
    }

    #[test]
    fn a_file_is_known_by_what_it_holds() {
        for (path, text) in [
            ("site.pem", "-----BEGIN RSA PRIV^ATE KEY-----\nProc-Type: 4,ENCRYPTED\n\n#\n"),
            ("account.json", r#"{"key": "-----BEGIN PRIV^ATE KEY-----\n#\n"}"#),
            ("notes.md", "Use gh^p_# for now."),
            ("notes.md", "AK^IA2E0A8F3B244C9986"),
            ("notes.md", "s^k-abcdefghijklmnop0123456789"),
            ("notes.md", "np^m_#"),
            ("notes.md", "ey^JhbGc.eyJzdWI.#"),
            ("fetch.sh", "curl -H 'Authorization: Basic #'"),
            ("run.sh", "export DB_PASS^WORD=swordfish"),
            (".npmrc", "//host/:_auth^Token=#"),
            (".env.example", "API_KEY=#"),
            ("db.yml", "pass^word: swordfish"),
            ("db.xml", "<pass^word>swordfish</password>"),
            ("app.json", r#"{"db": "Server=a;Pass^word=swordfish;"}"#),
            ("db.py", "URL = 'postgres:^//app:swordfish@db/x'"),
            ("db.py", "pass^word = 'hunter22'"),
            ("db.py", "get('https://host/a?to^ken=#&b=1')"),
            ("db.rs", "const API_KEY: &str = \"#\";"),
            ("db.c", "static char api_key[] = \"#\";"),
            ("db.go", "apiKey := \"#\""),
            ("settings.py", "SEC^RET_KEY = 'django-insecure-k2v(9x!b7'"),
            ("db.yml", "pass^word: \"!Tr0ub4dor\""),
            ("db.ini", "pass^word = 84629175"),
            ("db.toml", "pass^word = \"correct horse battery staple\""),
            ("wp-config.php", "define( 'DB_PASS^WORD', 'hunter22' );"),
            ("web.config", "<add key=\"ApiKey\" value=\"#\"/>"),
            ("strings.xml", "<string name=\"api_key\">#</string>"),
            ("pod.yaml", "- name: DB_PASS^WORD\n  value: swordfish"),
            ("Dockerfile", "ENV API_TOKEN #"),
            ("build.gradle", "storePass^word \"hunter22\""),
            ("db.js", "const dbPass = 'hunter22';"),
            ("app.conf", "APP_KEY=base64:#"),
            ("secret.yaml", "tls: LS0tLS1CRUdJTiB^QUklWQVRF#"),
            ("fetch.sh", "curl -s -u admin:swordfish localhost"),
            ("db_password.txt", "swordfish\n"),
            (".env-prod", ""),
        ] {
            assert!(is_withheld(path, text), "{text}");
        }
        assert!(in_file("a.h", format!("#define API_TOKEN \"{}\"", made("#")).as_bytes()).is_some());
        let wide: Vec<u8> = made("\u{feff}token=#").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert!(in_file("a.txt", &wide).is_some());
    }

    #[test]
    fn source_that_only_handles_secrets_holds_none() {
        for (path, text) in [
            ("pem.c", "if (!strcmp(line, \"-----BEGIN PRIV^ATE KEY-----\")) return 1;"),
            ("lex.c", "token = next_token(lexer); last_token = \"IDENTIFIER_2\";"),
            ("ssl.c", "sk_X509_NAME_ENTRY_pop_free(names); hf_x509af_subjectPublicKeyInfo = -1;"),
            ("login.py", "password = read_password(); secret = os.environ['APP_SECRET']"),
            ("login.js", "const labels = {password: 'Mot de passe', oldPassword: \"old-password\"};"),
            ("ci.yml", "password: ${{ secrets.REGISTRY }}\ntoken: $TOKEN\nsecret: true"),
            ("README", "Connect to postgres://user:password@host, with API_KEY=your-key-here."),
            ("README", "The password is checked by the server. AK^IAIOSFODNN7EXAMPLE"),
            ("api.rs", "GetContextToken: SpGetContextTokenFn, secret => \"CLIENT_TRAFFIC_SECRET_0\""),
            ("app.manifest", "publicKeyToken=\"6595b64144ccf1df\""),
            ("up.sh", "OLDPWD=build_dir; curl -u \"$USER:$PASS\" localhost"),
            ("en.json", "{\"password\": \"please enter a password\", \"public_key\": \"#\"}"),
            ("form.py", "fields = ['password', 'username']"),
            ("tokens.txt", "IF ELSE WHILE"),
            ("sums.txt", "sha256 = \"#\""),
        ] {
            assert!(!is_withheld(path, text), "{text}");
        }
    }

    #[test]
    fn a_field_is_known_by_its_name() {
        for name in ["password", "newPassword", "DB_PASS", "apiKey", "access_token", "Authorization", "cookie"] {
            assert!(is_field(name), "{name}");
        }
        for name in ["key", "bypass", "tokenizer", "password_length", "author"] {
            assert!(!is_field(name), "{name}");
        }
    }

    #[test]
    fn masking_keeps_what_leads_up_to_a_secret() {
        assert_eq!(mask(&made("é https:^//me:#@host/ token=é#")), "é https://[redacted]@host/ token=[redacted]");
        let code = "int next_token(char *s) { return sk_count + 1; } // see https://example.org/a";
        assert_eq!(mask(code), code);
    }
}
