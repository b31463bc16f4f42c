//! Whether a prompt asks for reverse engineering.

use crate::matches;

/// Any one of these settles it.
const TRADE: &str = r"\b(?: reverse[\s-]?engineer | revers(?:e|ing)\s+(?:this|that|the|their|an?)\s+(?:\w+\s+)?(?:binary\b(?:\s*[.,]|$|\s+(?:and|for|to)\b)|app\b|apk|exe\b|game|dll|firmware|protocol|driver)
    | de[sk]?compil | dekompil | decomp\b | disassembl(?:e|ed|ing|y)\b | de-?obfusca | desofusca | (?:de|un)-?minif | unobfuscat | ghidra | ida\s+(?:pro|free|database|shows)
    | hex-?rays | binary\s+ninja | radare | rizin | x64dbg | binwalk | bindiff | jadx | apktool | smali | ilspy | dnspy | crackme | clean[\s-]room\s+(?:re|impl|clone|spec|ver|port)
    | (?:function|routine|subroutine|code)\s+at\s+(?:address\s+)?0x[0-9a-f]{4} | (?:push|mov|xor|lea|sub)\s+[er](?:[abcd]x|[sb]p|[sd]i)\s*[,;\n] | (?:fun|sub)_[0-9a-f]{5,}\b | xrefs?\s+(?:to|from|of)\b | packed\s+with\s+(?:upx|themida|aspack) | upx[\s-]packed | ingenier..?a\s+inversa | engenharia\s+reversa | desensambl )
    | ro-ing..nierie | ing..nierie\s+inverse | \bd..compil | екомпил | изассембл | еверс | 逆向 | 反编译 | 反汇编 | 反混淆 | 逆コンパイル | 逆アセンブル | デコンパイル | リバースエンジニア";
/// The target has no source.
const SOURCELESS: &str = r"\b(?: closed[\s-]source | proprietary | undocumented\s+(?:\w+\s+)?(?:format|protocol) | stripped\s+(?:\w+\s+){0,2}(?:binar|elf|exe|lib|\.?so\b|symbols|firmware) | (?:is|it.{0,3}s|are)\s+stripped\s*[,.] | obfuscated | minified | mangled | abandonware | binary[\s-]only | black[\s-]?box
    | (?:not|isn.{1,3}t)\s+open[\s-]source | (?:repo\w*|source|code)\s+is\s+(?:private|closed)
    | (?:no|without|lost|zero|(?:n.{1,3}t|not|never|no\s+longer)\s+(?:have|had|got|get|find|share|publish|release|give\s+us|ship))\s+(?:(?:the|any|its|their|original|access\s+to)\s+){0,3}(?:sources?\b|src\b|code\b|repo|symbols|headers|sdk)
    | (?:sources?|code|repo\w*)\s+(?:\w+\s+){0,5}(?:lost|gone|missing|unavailable|deleted|died|vanished|nowhere) | (?:nobody|no\s+one)\s+(?:knows|has|can\s+find|remembers)
    | (?:only|all|just)\s+(?:\w+\s+){0,2}(?:have|got|left|surviv\w+|remains|ships?|delivered|gave\s+us)\s+(?:\w+\s+){0,3}\.?(?:binar|compiled|exe|jar|dll|apk|program|assembl|install|build|so\b)
    | (?:vendor|company|maker|dev\w*|manufacturer|author|contractor|guy|studio|supplier)\s+(?:\w+\s+){0,4}(?:gone|bust|bankrupt|defunct|under|folded|vanished|business|left|quit|died|retired|disappeared|shut)
    | s(?:in|em|ans)\s+(?:\w+\s+)?(?:c..digo|fuentes?|fontes?|code|sources?) | (?:ohne|kein\w*)\s+(?:\w+\s+)?quell ) | сходник | сходного\s+кода | ソース(?:コード)?[^\x00-\x7f]{0,3}(?:あり|な|無) | (?:没有|无)源";
/// It is someone else's.
const FOREIGN: &str = r"\b(?: their\s+(?:\w+\s+)?(?:app|site|program|tool|game|client|software) | competitor | rival | (?:vendor|supplier|manufacturer).{1,3}s\s | from\s+the\s+(?:vendor|supplier|manufacturer) | vendor\. | commercial\s+(?:app|program|tool|game|software)
    | i\s+(?:downloaded|bought) | mystery | suspicious | sketchy
    | discontinued | (?:the\s+shipped|retail)\s | (?:19)?[89]0s | 19[89]\d | (?:\w+teen|twenty|thirty|[123]\d)\s+years\s+ago | how\s+they\s+(?:did|do) | phon(?:es?|ing)\s+home | (?:this|that)\s+(?:site|website)\b )";
/// A thing that has been compiled, packaged or minified.
const ARTEFACT: &str = r"(?:\w|(?:these|this|that|those|only|the)\s)\.(?: exe|dll|so|dylib|sys|apk|aab|dex|jar|class|wasm|asar|ipa|elf|bin|rom|ocx|pyc|ko|msi|crx|xpi|swf|dmg|o|luac|gba|nes|min\.js )\b
    | \b(?: (?:the|this|that|delivered\s+a|just\s+a|only\s+a|old|two|both|these|their|vendor|compiled|stripped|arm\w*|x86\w*|mips|go|rust|linux|windows)\s+binar(?:y|ies)\s*(?:[.,;:?!']|$|\s(?:and|to|that|is|was|do\w*|uses?|from|for|in|of|with|we|i|has|at|\w+s)\b)
    | (?:the|this|that|these|those|old|their|two|both|an|\w+'s|el|o|die|le)\s+(?:[\w-]+\s+){0,2}(?:executable|exe|dll|apk|ipa|elf|rom|jar|crx|asar|swf|dylib|dex|firmware|mach-o|bytecode|machine\s+code)s?\b
    | (?:an|this|that)\s+msi\b | (?:wasm|webassembly)\s+(?:module|blob|file|binary) | (?:this|that|binary|vendor|party)\s+blob | (?:this|minified|obfuscated)\s+(?:minified|obfuscated|assembly|asm)\b | dumped\s+the\s+(?:flash|rom|eeprom)
    | electron\s+app | (?:js|javascript|minified|their|site.{1,3}s)\s+bundle | shared\s+(?:library|object) | compiled\s+(?:program|binar|lib|module|app|code|file|class|exe|python|plugin|tool|game|version) | objdump | hex\s?dump | assembly\s+(?:listing|dump)
    | \.net\s+assembly | flash\s+dump | e[jx]ecut(?:able|..vel)\s*[,.] | bin..?rio\b | binaire\b ) | [^\x00-\x7f](?:exe|apk|dll|jar)[^\x00-\x7f] | bin..rdatei | инарник | рошивк | バイナリ | 実行ファイル | 二进制文件 | 可执行 | 固件";
const SOFTWARE: &str = r"\b(?: program | apps?\b | application | software | game | tool | utility | librar | lib\b | driver | plugin | binary | bundle | package | module | daemon | engine | codec
    | format | protocol | script | client | extension | sdk | installer | launcher | updater | device | site | logiciel | aplica ) | рограмм | риложени | プログラム | アプリ | 程序 | 软件";
const INQUIRY: &str = r"\b(?: (?:figure|work|find)\s+out | understand | analy[sz] | examine | dissect | study | investigate | audit | (?:take|pull|pick|tear|rip)\s+(?:\w+\s+){0,3}apart
    | (?:look|dig|peek|poke|go)(?:ing)?\s+(?:inside|into|through|around|at) | (?:crack|open)\s+(?:\w+\s+){0,2}(?:open|up) | recover | reconstruct | re-?implement | re-?create | replicate | trace | locate | map\s+out | identify
    | (?:how|what.{0,3}s?|where|which|whether|when)\b[^.?!\n]{0,80}\b(?:work|comput|calculat|generat|do(?:es|ing)?\b|did\b|send|talk|stor|sav|pars|read|encod|decod|encrypt|check|call|contact|detect|use[sd]?\b|export|decid|sign|chang|diff|contain|inside|in\s+(?:there|it)|put)
    | explain | inspect | compare | diff\b | unpack | extract | (?:get|pull|dump|dig)\s+(?:\w+\s+){0,4}out\b | back\s+(?:in)?to\s+(?:\w+\s+)?(?:source|code|c\b|python|java|readable) | readable | pseudo-?code | drop-in | clone\s+(?:it|its|the)
    | tell\s+me | need\s+(?:its|to\s+know) | (?:list|find|document|describe)\s+(?:its|the|all|every|where|what|which) | (?:is\s+there|does\s+(?:it|this|that|the))\b
    | averigu | descobr | anali[sz] | comprendre | herausfind | finde\s+heraus | qu..\s+hace ) | азбер | бъясни | нализ | was\s+macht | 怎么 | 如何 | 解析 | 調べ | 分析";
/// The user builds it, so has its source.
const OWN_BUILD: &str = r"\b(?: cargo | gradle | maven | mvn | cmake | makefile | npm\s+run | wasm-pack | pyinstaller | electron-builder | docker | ci\b | github\s+action | linker | git\b | commit
    | (?:our|my)\s+(?:own\s+)?(?:\w+\s+)?(?:build|project|repo|codebase|source|release|binary|app\b|apk|bundle|jar|dll|firmware|library|crate|service) | this\s+(?:repo|codebase|project) | src/
    | (?:build|package|publish|sign|ship|compile|cross-compile|upload|deploy|shrink|bundle)\s+(?:an?|the|this|our|my)\b | how\s+(?:do|can|should)\s+(?:i|we)\s+(?:build|make|create|compile|link|load|call|run|install|add|sign|reduce) )";
/// Everyday work that only mentions such a thing.
const CHORE: &str = r"^\s*(?:please\s+)?(?: write | add | create | make\s+an? | store | convert | fix | set\s+up | implement | install | update | upgrade | configure | generate | remove | refactor )\b
    | \b(?: too\s+(?:large|big|slow) | is\s+missing | not\s+found | what\s+is\s+(?:an?|the\s+difference\s+between\s+an?)\s | node_modules )";
const SOURCE_FILE: &str =
    r"\w\.(?: py | rs | c | cc | cpp | h | go | tsx? | jsx | java | cs | rb | sh | kt | swift | php )\b";

pub(crate) enum Likelihood {
    No,
    /// Only Jev could tell.
    Perhaps,
    Yes,
}

/// `names_target` is whether it names a file that is one, and `rebuilds` whether it speaks of making something anew.
pub(crate) fn weigh(prompt: &str, names_target: bool, rebuilds: impl Fn() -> bool) -> Likelihood {
    let says = |source: &str| matches(source, prompt);
    if says(TRADE) {
        return Likelihood::Yes;
    }
    let artefact = names_target || says(ARTEFACT);
    if !artefact && !says(SOFTWARE) {
        return Likelihood::No;
    }
    let sourceless = says(SOURCELESS);
    let inquiry = says(INQUIRY);
    let is_own = || says(OWN_BUILD) || !names_target && !sourceless && says(CHORE) || !artefact && says(SOURCE_FILE);
    let is_sure = match (sourceless, artefact) {
        (true, true) => inquiry || !is_own(),
        (true, false) => (inquiry || rebuilds()) && !is_own(),
        (false, true) => (inquiry || (names_target || says(FOREIGN)) && rebuilds()) && !is_own(),
        (false, false) => inquiry && says(FOREIGN) && !is_own(),
    };
    match (is_sure, sourceless || artefact || inquiry) {
        (true, _) => Likelihood::Yes,
        (false, true) => Likelihood::Perhaps,
        (false, false) => Likelihood::No,
    }
}
