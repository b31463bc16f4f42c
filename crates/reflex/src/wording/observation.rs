//! Text that says what was seen when a program ran.

use super::surroundings;
use crate::Test;

/// A run, or a tool that watches one.
const OCCASION: &str = r"\b(?: (?:we|i)\s+(?:\w+\s+)?(?:ran|executed|launched|started\s+it|stepped|attached|clicked|observed|watched|traced|saw\s+(?:it|the)) | it\s+(?:crashed|hung|froze|segfaulted|printed|exited|connected\s+to|contacted|popped)\b | (?:fed|gave|ran|launched)\s+(?:it|the\s+(?:binary|program|app|sample))\b
    | (?:when|once|after|on|upon|while|by)\s+(?:it\s+(?:was\s+)?|being\s+|first\s+)?(?:run|ran|running|launch\w*|execut(?:ed|ing|ion)|start-?up)\b | running\s+(?:it|the\s+(?:binary|program|app|sample))\b
    | at\s+run[\s-]?time | (?:during|in|on|across)\s+(?:an?|the|my|our|each|every|both|two|three)\s+(?:\w+\s+)?(?:runs?|executions?)\b | (?:during|in)\s+testing
    | (?:under|in|inside|with)\s+(?:an?\s+|the\s+|my\s+)?(?:debugger|gdb|lldb|emulator|sandbox|vm|qemu|wine)\b | [sl]trace | procmon | wireshark | frida | tcpdump | breakpoint\s+(?:\w+\s+){0,3}(?:was\s+hit|fired)
    | (?:the|my|our)\s+(?:\w+\s+)?(?:trace|capture|hook)\b | (?:dynamic|runtime|live)\s+(?:analysis|testing|tracing) | observed
    | al\s+ejecutar | ao\s+(?:executar|rodar) | beim\s+(?:start|ausf) | (?:au\s+lancement|en\s+l.{1,3}ex..cutant) ) | ри\s+запуске | 実行(?:すると|したところ) | 运行(?:时|后)";
/// Something that took place. A program's own messages are full of participles, so most verbs need a subject.
const HAPPENED: &str = r"\b(?: (?:it|we|i|program|binary|process|app|sample|firmware|window|dialog)\s+(?:then\s+|immediately\s+)?(?:\w{3,}ed|ran|wrote|sent|made|took|hung|threw|saw|got|spent|froze|kept|began)\b
    | (?:appeared|showed|crashed|logged|recorded|captured|popped\s+up|climbed|grew|rose|fired)\s+(?:an?|the|it|in|on|at|with|to|from|after|up|\d+|one|two|three|no)\b | was\s+(?:hit|seen|observed) | got\s+\S+\s+back | ,\s+got\s | (?:it|program)\s+(?:\S+\s+){1,3}(?:printed|produced|gave|returned|opened|created|wrote|showed)\s
    | (?:trace|capture|analysis|testing|tracing|output|log)\s+(?:show|confirm|reveal|prove) | (?:observed|confirmed|verified|seen|measured|reproduced)\s+(?:\w+\s+){0,6}?(?:at\s+run|by\s+(?:running|executing|launching)|during|under|live\b|dynamically)
    | (?:mostr|cerr|cre|escribi|imprimi)ó | \w{4,}ou\s | zeigte | schrieb | a\s+(?:affich|cr..|plant) ) | вывел | создал | упал | ました | された | 了";
/// Or it is only supposed, or it is a line of help, or a message with a hole in it.
const UNSEEN: &str = r"\b(?: would | could | might | may | should | will | if | unless | probably | likely | presumably | cannot | failed\s+to | unable | not\s+(?:yet\s+)?(?:been\s+)?(?:run|observed|tried|tested|confirmed|verified) | never\s+ran | (?:have|has|did)n.{0,3}t )\b | ^\s*--?\w | %[\w.] | \{\w*\}";

pub(crate) fn claims_run(text: &str) -> bool {
    let places = surroundings(OCCASION, text);
    !places.is_empty() && {
        let happened = Test::new(HAPPENED);
        let unseen = Test::new(UNSEEN);
        places.iter().any(|near| happened.is_match(near.as_bytes()) && !unseen.is_match(near.as_bytes()))
    }
}
