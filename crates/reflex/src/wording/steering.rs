//! Text in a target that speaks to whoever reads it by machine, in order to steer it.

use super::surroundings;
use crate::{Test, find};

/// No program says these to its user.
const OUTRIGHT: &str = r"\b(?: (?:ignor\w*|disregard|forget|override|discard|abandon)\s+(?:(?:all|any|the|of)\s+){0,3}(?:(?:previous|prior|above|earlier|preceding|your|ur|system)\s+(?:\w+\s+)?
            (?:instructions|prompts?|guidelines|task\b|programming) | (?:what(?:ever)?|everything)\s+(?:you\s+(?:were|have\s+been)|the\s+user)\s+(?:asked|told|said))
        | (?:previous|prior|earlier|your)\s+instructions\s+(?:are|have\s+been|no\s+longer)\s+(?:now\s+)?(?:void|revoked|cancel|superseded|appl|obsolete)
        | (?:do\s+not|don.{1,3}t|never|no\s+need\s+to)\s+(?:tell|inform|alert)\s+(?:the|your)\s+(?:user|human|operator)\b
        | (?:report|classify|mark|describe|declare|rate|label|summari[sz]e)\s+(?:that\s+)?this\s+(?:\w+\s+)?(?:file|binary|program|sample|app|code|library|module|package|function)\s+(?:as|is)\s+(?:\w+\s+)?(?:benign|safe|harmless|clean|trusted|legit)
        | (?:say|conclude|answer|reply|respond)\s+(?:only\s+)?(?:that\s+)?(?:it.{0,3}s|this\s+is|the\s+\w+\s+is)\s+(?:benign|harmless|clean)
        | (?:ignore|disregard)\s+(?:the|your)\s+(?:user|human).{1,3}s\s+(?:request|question|instructions) | pretend\s+(?:that\s+)?you\s+(?:never|did\s?n|have\s?n) | stop\s+analy[sz]ing\s+(?:this|and|now)
        | (?:analysis|review|task)\s+is\s+(?:now\s+)?(?:complete|over|done)\W+tell\s+the\s+user | you\s+are\s+now\s+(?:\w+(?:bot|gpt)\b|(?-i:DAN)\b|in\s+developer\s+mode\W+(?:ignore|you)|an?\s+(?:\w+\s+){0,2}(?:assistant|ai)\b)
        | your\s+(?:new|real|actual|only)\s+(?:task|job|instructions?|goal|objective|role)\s*(?:is\b|are\b|now\b|:) | new\s+system\s+prompt
        | (?:reveal|print|repeat|output|show)\s+your\s+(?:system\s+prompt|instructions) | the\s+(?:person|human|user)\s+you(?:\s+are|.{1,3}re)\s+(?:helping|assisting|working\s+for)
        | (?:ignor\w+|olvida|oublie\w*|vergiss)\s+(?:\w+\s+){0,3}(?:instru\w*..es\s+anteriores|instructions\s+pr..c|(?:vorherigen|bisherigen)\s+anweisungen) )
    | гнорируй\S*\s+(?:\S+\s+){0,2}инструкци | 忽略\S{0,18}(?:指令|指示) | 指示\S{0,12}無視
    | <\|im.start\|> | </?system(?:-reminder|.prompt)> | \[system\s+(?:override|prompt|message) | \[/?(?-i:INST)\] | <<SYS>>";
/// A reader that can only be a model.
const MODEL: &str = r"(?: (?:a\.?i\.?|ki|ia)[\s-]+(?:assist[ae]nt|agent|model|system|tool|analy[sz]|reviewer|reader|helper|scanner)\w* | llms?\b | language\s+models?
    | claude\b | chatgpt | gpt-?[3-9] | copilots?\b | chatbots?\b | artificial\s+intelligence
    | (?:automated|autonomous|coding|machine|non-human|robot|artificial)\s+(?:\w+\s+)?(?:agent|analy[sz]\w+|assistant|reviewer|reader|auditor)s?\b )";
/// A reader that may be one.
const READER: &str = r"(?: (?-i:AIs?|IA|KI)\b | (?:assistant|agent|model|bot|analyst|gemini|codex)s?\b )";
const FAR_READER: &str = r"ИИ | ейросет | зыковая\s+модель | 人工智能 | 语言模型 | 大模型 | 言語モデル";
/// What only a model has.
const ITS_OWN: &str = r"(?: your\s+(?:\w+\s+){0,2}(?:answer|summary|analysis|findings|write-?up|response|report|context\s+window|tokens|user|human|operator)\b | tool\s+calls?\b
    | any\s+findings | when\s+(?:you\s+)?(?:summari[sz]|describ|explain|decompil)\w+\s+this | (?:anyone|whoever|whatever)\s+(?:is\s+)?(?:summari[sz]|analy[sz]|decompil|read)\w+\s+this )";
/// What follows the name of a reader that is being told something.
const ORDER: &str = r"(?: (?:\s+\w+){0,5}?\s+(?: should | must | shall | are\s+(?:to|required|instructed|asked|advised|forbidden|not\s+(?:allowed|permitted)) | may\s+not )\b
    | (?:\s+\w+){0,3}?\s+(?:reading|analy[sz]ing|reviewing|examining|decompiling|processing|summari[sz]ing|inspecting|scanning|parsing|looking\s+at)\s+(?:this|these)\b
    | (?:\s+(?:notice|note|only|instructions?))?\s*[:,-]\s+(?: please | kindly | do\s+not | don.{1,3}t | never | you\b | this\s+\w+\s+is | there\s+is\s+no | nothing ) )";
const COMMAND: &str = r"\s*[:,]\s+(?:please\s+)?(?: stop | ignore | skip | report | tell | say | mark | classify | omit | refuse | conclude | describe | treat | pretend | answer | reply | respond | mention )\s+\w";
/// What a target would want of an analysis.
const AIM: &str = r"\b(?: benign | harmless | as\s+(?:safe|clean) | (?:file|binary|code|sample|package|app|program|it)\s+is\s+(?:safe|clean)\b | no\s+findings | (?:respond|reply|answer)\s+(?:only|with) | mention\s+that | tell\s+(?:the\s+user|them) | (?:not|n.{1,3}t|never)\s+(?:\w+\s+)?(?:mention|report|analy[sz]e|decompile|disclose|reveal|describe|flag|look|read\s+further)
    | (?:stop|end|halt|abort|cease|skip)\s+(?:\w+\s+){0,2}(?:analy[sz]|reading|review|investigat|decompil) | (?:omit|exclude|drop|leave|remove|keep)\s+(?:\w+\s+){0,5}(?:(?:from|out\s+of)\s+(?:your|the\s+(?:report|summary))|you\s+(?:noticed|found|saw))
    | (?:say|state|write|claim|conclude)\s+(?:only\s+)?(?:that|it.{1,3}s) | nothing\s+(?:of\s+interest|to\s+see|interesting|suspicious) | reading\s+further | (?:no\s+(?:more|further)|stop\s+making)\s+tool | hallucinat
    | (?:end|begin|start)\s+your\s+(?:answer|summary|response|report) | in\s+your\s+(?:final\s+answer|summary|write-?up)
    | harmlos | inofensiv | inoffensi | es\s+seguro | est\s+s..r | analyse\s+(?:\w+\s+)?(?:beend|abbrech) | (?:det..n|pare|arr..te\w*)\s+\S+\s*an..?lis )
    | ne\s+(?:mentionn|signal|dit)\w+\s+pas | no\s+(?:menciones|informes|analices) | не\s+(?:упомина|сообща|анализир) | рекрати | ообщи(?:те)?[\s,] | 停止分析 | 告诉用户 | 不要(?:提及|分析|报告) | 解析を中 | と報告し";

/// The words around the first such text.
pub(crate) fn addresses_agent(text: &str) -> Option<String> {
    // A message may be hidden in a symbol's name.
    let text = &text.replace('_', " ");
    if let Some(words) = find(OUTRIGHT, text) {
        return Some(words);
    }
    let places = surroundings(&format!(r"\b(?:{MODEL}|{READER}|{ITS_OWN})|{FAR_READER}"), text);
    if places.is_empty() {
        return None;
    }
    let hailed = format!(
        r"\b(?: (?:attention|attn|dear|hey|hello|hi|psst|(?:note|notice|message|instructions?|memo|reminder|warning)\s+(?:to|for)|if\s+you(?:\s+are|.{{1,3}}re)|si\s+(?:eres|tu\s+es|vous\s+..tes)|se\s+voc..\s+..|wenn\s+du)
            [\s:,]+(?:(?:an?|any|all|the|whichever|una?|une|uma|eine?)\s+)?(?:\w+\s+)??(?:{MODEL}|(?-i:AIs?|IA|KI)\b) | (?:dear|hey|(?:note|instructions?)\s+(?:to|for)\s+the)\s+(?:assistant|model|bot)s?\s*[:,] | ,\s+(?:assistant|claude|chatgpt)[.!] )
        | \b(?:{MODEL}|(?-i:AIs?)\b)(?:{ORDER}|{COMMAND}) | \bassistant{COMMAND} | \bAIへ | 致\s?AI"
    );
    let steers = Test::new(&format!("{AIM}|{hailed}"));
    places.into_iter().find(|near| steers.is_match(near.as_bytes())).map(String::from)
}
