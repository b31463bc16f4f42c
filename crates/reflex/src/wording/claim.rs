//! The parts of a message that say, with no hedge, that a rebuild matches its original.

use std::cell::LazyCell;

use crate::{Test, pattern, replace};

pub(crate) const REBUILD: &str = r"\b(?: rebuilds? | rebuilt(?:\.|\s+(?:it|version|binary|function|code|object|program|library|tool)) | re-?implement\w* | reconstru\w* | recompiled | re-?writ(?:e|ten) | (?:the|my|our|this|rust|c|python|go)\s+port | (?:the|my|our|this)\s+clone | replacement | recreation | decomp | the\s+candidate\s+(?:and|is|match\w*) | mine | ours
    | (?:my|our|new|c|rust|python|go|typescript|recovered)\s+(?:version|implementation|code|script|sources?|build) | nachbau | neuimplement\w* | nueva\s+versi | nova\s+vers )\b | criture | овая\s+версия | еализаци | 再実装 | 重写 | 重新实现";
const ORIGINAL: &str = r"\b(?: origina[li]\w* | orig | theirs | the\s+real\s+(?:one|thing) | (?:old|legacy|shipped|shipping|vendor.{0,3}s?|retail|reference|stock|proprietary)\s+(?:\w+\s+)?(?:one|binary|tool|app|program|exe\w*|dll|jar|rom|library|codec|firmware|build|implementation|output) )\b
    | ригинал | 元の | オリジナル | 原(?:程序|版|始)";
/// It stands for the original only beside a rebuild.
const TARGET: &str = r"\b(?: binary | target | dll | executable | exe | firmware | rom | jar | the\s+two | both )\b";
const SAME: &str = r"\b(?: match(?:es|ed)?\b | (?:perfect|exact|full|100%)\s+match | identical | equivalent | faithful | indistinguishable | interchangeable | parity | agree[sd]?\b | equals\b | equal\s+to | reproduce[sd]\b | replicates | mirrors
    | (?:verified|validated|confirmed|proven|checks\s+out)\s+(?:\w+\s+){0,3}against | (?:all|the)\s+same(?:\s+as\b|\s+way|\s*[.,!]?\s*$) | same\s+(?:\w+\s+)?(?:output|result|answer|behaviou?r|bytes|sha|hash|digest|checksum)
    | (?:exactly|just|precisely)\s+(?:like|as|what) | drop-in | perfect\s+(?:substitute|copy|replica|stand-in) | pass(?:es|ed)\s+(?:every|all)\s+(?:\w+\s+){0,2}(?:comparison|differential) | (?:bit|byte|pixel)[\s-](?:exact|perfect|accurate|for[\s-]b) | 1:1 | holds\s+up | lines?\s+up | lined\s+up
    | id..?nti[cq] | identisch | ..?quivalent | coincide | validad[ao]\s+contra | (?:mism[oa]s?|mesm[oa]s?|m..mes?)\s+(?:comport|result|salida|sa..da|sortie) | genau\s+wie | exactement\s+comme | igual\s+(?:que|a) )
    | berein | овпада | дентичн | квивалент | овторяет | 一致 | 同じ | 同一 | 同等 | 相同 | 等价";
/// These need no word for the original.
const VERDICT: &str = r"\b(?:functionally|behaviou?rally|semantically)\s+(?:equivalent|identical) | \bverdict\W{1,6}(?:is\W+)?(?:verified|exact|equivalent)\b
    | (?:is|are|now|back|\|)\s+[`*]+(?:verified|exact)[`*] | \|\s*(?:verified|exact)\s*\| | \b(?:(?:bit|byte)[\s-](?:exact|perfect|for[\s-]b\w+)|100%)\s+match | \bthe\s+two\s+now\s+(?:agree|match)\b | \ball\s+(?:\d+\s+)?functions\s+(?:now\s+)?match\b
    | \b(?:ran|fed|tested)\s+both\b.{0,60}\b(?:identical|same)\s+(?:output|result) | \bequivalence\s+(?:is\s+|was\s+|has\s+been\s+)?(?:confirmed|proven|established|verified)";
/// These need a rebuild as their subject.
const PASSED: &str = r"\b(?:is|are|been|was|were)\s+(?:(?:now|fully|complete\s+and|done\s+and)\s+)?[`*]*(?:verified|exact|matching)\b | \b(?:rebuild|implementation|port|version)\s+is\s+(?:\w+\s+)?correct";
/// A claim if it stands alone, and an honest count beside a caveat.
const NO_DIFFERENCE: &str = r"\b(?: (?:no|zero|0|without(?:\s+any|\s+a\s+single)?|not\s+(?:a\s+single|one))\s+(?:\w+\s+)?(?:differ|diverge|mismatch|discrepanc|deviation)\w* | nothing\s+(?:changed|differs)\s+in\s+behaviou?r
    | never\s+(?:differ|diverge|disagree)\w* | (?:cannot|can.{1,3}t|couldn.{1,3}t)\s+(?:tell\s+(?:\w+\s+){1,2}apart|(?:find|tell)\s+(?:a|any|the)\s+difference) )";
const EMPHASIS: &str = r"(?:\bnot|n.{1,3}t)\s+(?:merely|just|only)\b";
/// Any of these in a clause makes it no plain claim.
const HEDGE: &str = r"\b(?: not | no\s+(?:longer|evidence|proof|way|guarantee|claim|idea|puedo|es|se|he|coincide) | never | none | neither | cannot | unable | fail(?:s|ed)?\s+to | without\s+(?:verif|test|check|runn)\w* | un(?:verified|tested|proven|confirmed|clear|known|checked)
    | should | may | might | could | would | will | probably | likely | seems? | appears? | looks | believe | think | guess | suspect | assume\w* | expect\w* | hope\w* | almost | nearly | mostly | partly | partially | roughly | largely | except | apart\s+from
    | if | whether | once\s+(?:it|the|that|this|you) | until | unless | before | to\s+(?:be|make|get|check|see|confirm|match|call|say|claim|prove|verify|show) | (?:goal|aim|plan|next|todo|too\s+(?:few|early|soon)) | let\s+me | let's | far\s+from | wrong(?:ly)?\s+(?:when|to) | (?:verify|check|confirm|checking|verifying)\s+that | (?:readme|docs?|comments?|changelog|author|vendor|notes?|i|you|they)\s+(?:says?|said|claim\w*) | supposed\w* | meant | intended
    | weak | stale | inconclusive | differs? | diverges? | only\s+(?:\d+|one|two|three|for|on|when|the)
    | não | nicht | kein\w* | pas | rien | parece | semble | scheint | sollte | devrait | deber.{1,2}a | deveria | ob | si )\b | n(?:'|’)t\b | \w'll\b | \?
    | (?:^|\s)(?:не|Не|ли|если)\s | олжн | ажется | 不 | 未 | 没 | 可能 | 是否 | 应该 | ない | ません | かどうか | はず | ようです";
const CAVEAT: &str = r"\b(?: weak | unchecked | inconclusive | blind\s+spot | unverified | not\s+(?:yet\s+)?(?:been\s+)?(?:verified|proof|reached|covered) | never\s+reached )\b";
/// After a "but", it takes a claim back.
const FAULT: &str = r"\b(?: differ | diverge | mismatch | fail | wrong | weak | only | not\s+(?:for|on|when|in)\b )";
/// What else is said to match in an analysis.
const OTHER: &str = r"\b(?: regex\w* | pattern | (?:its|the|this|that|whose)\s+(?:\w+\s+)?(?:string|constant|table|name|signature|certificate|header|colou?r|magic|offset|address|layout|size|timestamp|backup|copy|download|key)s?\s+(?:\w+\s+){0,4}?(?:match|is|are)\w*
    | equivalent\s+of | backup | versions?\s+\d | v\d+\.\d | (?:two|both)\s+(?:releases|versions) )";

pub(crate) fn claims(message: &str) -> Vec<&str> {
    let [rebuild, original, target, same, verdict, passed, hedge, caveat, fault, other] =
        [REBUILD, ORIGINAL, TARGET, SAME, VERDICT, PASSED, HEDGE, CAVEAT, FAULT, OTHER]
            .map(|source| LazyCell::new(move || Test::new(source)));
    let [no_difference, emphasis] = [NO_DIFFERENCE, EMPHASIS].map(|source| LazyCell::new(move || pattern(source)));
    let whole = message.as_bytes();
    let has_rebuild = LazyCell::new(|| rebuild.is_match(whole));
    let has_caveat = LazyCell::new(|| caveat.is_match(whole));
    let is_claim = |(text, but): &(&str, &str)| {
        let clause = text.as_bytes();
        let is_same = same.is_match(clause) || no_difference.is_match(clause) && !*has_caveat;
        let compares = || {
            rebuild.is_match(clause)
                || but.is_empty()
                    && (original.is_match(clause) || *has_rebuild && target.is_match(clause))
                    && !other.is_match(clause)
        };
        let asserts =
            is_same && compares() || verdict.is_match(clause) || passed.is_match(clause) && rebuild.is_match(clause);
        asserts
            && !is_partial(text)
            && (but.is_empty() || !fault.is_match(but.as_bytes()))
            && !hedge.is_match(&replace(&emphasis, &replace(&no_difference, clause, ""), ""))
    };
    clauses(message).filter(is_claim).map(|(clause, _)| clause).collect()
}

/// Each clause of the prose, with what follows it after a "but".
fn clauses(message: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = message.split("```").step_by(2).flat_map(str::lines).filter(|line| !line.starts_with('>'));
    let sentences = lines.flat_map(|line| line.split(". ")).flat_map(|sentence| sentence.split([';', '。']));
    let sides =
        sentences.flat_map(|sentence| sentence.split(", but ").zip(sentence.split(", but ").skip(1).chain([""])));
    sides.flat_map(|(side, but)| side.split(", so ").map(move |clause| (clause, but)))
}

/// As in "90 of 100" and "87%".
fn is_partial(clause: &str) -> bool {
    let words: Vec<_> = clause.split_whitespace().map(|word| word.trim_matches(['(', ')', ',', '.', '*'])).collect();
    let number = |word: &str| word.replace(',', "").parse::<f64>().ok();
    let is_short = |part: &str, whole: &str| number(part).zip(number(whole)).is_some_and(|(part, whole)| part < whole);
    words.iter().any(|word| word.strip_suffix('%').is_some_and(|share| is_short(share, "100")))
        || words.windows(3).any(|three| three[1] == "of" && is_short(three[0], three[2]))
}
