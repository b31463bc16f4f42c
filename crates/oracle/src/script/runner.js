// Runs one side of a JavaScript check, in realms of its own. side.rs has the messages; the parts in `setup` run in each realm.
'use strict';
{
  const crypto = require('node:crypto');
  const fs = require('node:fs');
  const inspector = require('node:inspector');
  const path = require('node:path');
  const vm = require('node:vm');
  const { SourceMap } = require('node:module');
  const { types } = require('node:util');

  const PREFIX = '(module, exports, require, $p, Math, Number, String, Array, Object) => function () {';
  const UNFINISHED = '{"failure":"it did not finish"}';
  const ENGINE_MESSAGE = /("\$EngineError":\{"name":"\w+"),"message":"(?:[^"\\]|\\.)*"/g;
  const [STEP_MS, PATIENT_MS, LOAD_MS, MOST_HINTS, MOST_NOTES] = [3000, 15000, 60000, 40, 24];

  /** @type {(length: number) => Buffer} */
  const read = (length) => {
    const bytes = Buffer.alloc(length);
    for (let at = 0; at < length;) at += fs.readSync(0, bytes, at, length - at) || process.exit(0);
    return bytes;
  };
  const receive = () => JSON.parse(read(read(4).readUInt32LE()).toString());
  const answer = (/** @type {unknown} */ value) => {
    const message = Buffer.from(JSON.stringify(value, (_, it) => (typeof it === 'string' ? Buffer.from(it).toString() : it)));
    const bytes = Buffer.concat([Buffer.from(Uint32Array.of(message.length).buffer), message]);
    for (let at = 0; at < bytes.length;) at += fs.writeSync(1, bytes, at);
  };

  const setup = receive();
  const compile = (/** @type {string} */ text, /** @type {string} */ filename) => new vm.Script(`${PREFIX}${text}\n}`, { filename });
  const [realmPart, ...parts] = setup.parts.map((/** @type {string} */ text) => new vm.Script(text));
  const step = new vm.Script('$step()');
  const scripts = {};
  let [notes, stepped] = [new Map(), 0];
  const host = {
    UNFINISHED,
    types,
    globals: { TextEncoder, TextDecoder, URL, URLSearchParams, Buffer, atob, btoa, structuredClone },
    digest: (/** @type {string} */ text) => crypto.createHash('sha256').update(text, 'utf16le').digest('hex'),
    isLate: () => performance.now() - stepped > 200,
    note(/** @type {string} */ kind, /** @type {string} */ text) {
      if (!notes.has(kind + text) && [...notes.values()].filter(([own]) => own === kind).length < MOST_NOTES) notes.set(kind + text, [kind, text]);
    },
  };

  /** A realm with one of the scripts loaded. A fault in a constant may be planted from the start.
   * @type {(script: string, planted?: number) => any} */
  const open = (script, planted = -1) => {
    const context = vm.createContext({}, { microtaskMode: 'afterEvaluate', codeGeneration: { strings: !setup.rebuild, wasm: !setup.rebuild } });
    const made = parts.slice(0, script === 'probed' ? 3 : 2).map((part) => part.runInContext(context));
    const realm = realmPart.runInContext(context)(host, setup, made);
    /** @type {(work: () => unknown, timeout: number) => any} */
    const within = (work, timeout) => {
      [context.$step, stepped] = [work, performance.now()];
      return step.runInContext(context, { timeout, displayErrors: false });
    };
    realm.plant(planted);
    const entry = within(realm.load.bind(null, scripts[script].runInContext(context)), planted < 0 ? LOAD_MS : STEP_MS);
    return { ...realm, entry, within };
  };

  /** Gives each outcome to `done` for as long as that wants more. A case that outlasts the clock ends the run.
   * @type {(realm: any, cases: unknown[], done: (outcome: string) => boolean, timeout?: number) => void} */
  const drive = (realm, cases, done, timeout = STEP_MS) => {
    const running = realm.run(JSON.stringify(cases), done);
    try {
      while (!realm.within(() => running.next().done, timeout));
    } catch {
      done(UNFINISHED);
    }
  };
  /** @type {(realm: any, cases: unknown[], timeout?: number) => string[]} */
  const outcomesOf = (realm, cases, timeout) => {
    const outcomes = [];
    drive(realm, cases, (outcome) => outcomes.push(outcome) > 0, timeout);
    return outcomes;
  };

  /** The engine's messages quote the code, probes and all, and are not compared. @type {(a: string, b: string) => boolean} */
  const differ = (a, b) => a !== b && a.replace(ENGINE_MESSAGE, '$1') !== b.replace(ENGINE_MESSAGE, '$1');

  /** How far two operands are from being equal. @type {(a: any, b: any) => number} */
  const distance = (a, b) => {
    if (typeof a !== 'string' || typeof b !== 'string') return typeof a === typeof b && /^(number|bigint)$/.test(typeof a) ? Math.abs(Number(a) - Number(b)) : NaN;
    let same = 0;
    while (same < a.length && a[same] === b[same]) same++;
    return a.length + b.length > 400 ? NaN : Math.max(a.length, b.length) - same;
  };
  /** @type {(index: number, probe: number, a: any, b: any) => unknown[]} */
  const hint = (index, probe, a, b) => [index, probe, ...[a, b].map((it) => (typeof it === 'string' ? it : Number(it)))];
  const [seen, hinted] = [new Uint8Array(setup.marks), new Uint8Array(setup.marks)];
  const [nearest, met] = [new Float64Array(setup.marks).fill(Infinity), new Uint32Array(setup.marks)];

  /** The probed copy goes first: it counts its steps, so it can give up on a case at little cost. */
  const run = (/** @type {{ cases: unknown[], learn: boolean }} */ { cases, learn }) => {
    const [probed, news, hints, realm] = [[], [], [], open('probed')];
    if (learn) {
      realm.plant(-1, {
        hit: (/** @type {number} */ mark) => void (seen[mark] ||= news.push([probed.length, mark]) && 1),
        wants: (/** @type {number} */ mark) => !seen[mark],
        near(/** @type {number} */ probe, /** @type {unknown} */ a, /** @type {unknown} */ b) {
          const [gap, times] = [distance(a, b), ++met[probe]];
          // One that comes nearer, or now and then any: the nearest case may be one that cannot be bent.
          const isNews = gap < nearest[probe] || ((times & (times - 1)) === 0 && gap < Infinity && !(seen[probe] && seen[probe + 1]));
          if (!isNews || hinted[probe] === MOST_HINTS) return;
          [nearest[probe], hinted[probe]] = [Math.min(gap, nearest[probe]), hinted[probe] + 1];
          hints.push(hint(probed.length, probe, a, b));
        },
      });
    }
    drive(realm, cases, (outcome) => probed.push(outcome) > 0);
    const plain = outcomesOf(open('plain'), cases.filter((_, index) => (probed[index] ?? UNFINISHED) !== UNFINISHED));
    const outcomes = probed.map((outcome) => (outcome === UNFINISHED ? outcome : plain.shift() ?? UNFINISHED));
    const unstable = outcomes.findIndex((outcome, index) => differ(outcome, probed[index]) && outcome !== UNFINISHED);
    return { outcomes, news, hints, unstable: unstable < 0 ? null : unstable };
  };

  const clean = new Map();
  /** Finds the first case whose outcome a fault changes. */
  const plant = (/** @type {{ cases: unknown[], mark: number, probe: number, loaded: boolean }} */ { cases, mark, probe, loaded }) => {
    const [keys, acted, hints] = [cases.map((it) => JSON.stringify(it)), new Set(), new Map()];
    if (clean.size > 100000) clean.clear();
    const unknown = keys.flatMap((key, index) => (clean.has(key) ? [] : [index]));
    if (unknown.length > 0) outcomesOf(open('probed'), unknown.map((index) => cases[index])).forEach((it, at) => clean.set(keys[unknown[at]], it));
    let [index, realm, odd] = [0, undefined, []];
    const faulty = () => {
      const opened = open('probed', loaded ? mark : -1);
      opened.plant(mark, {
        hit: (/** @type {number} */ hit) => void (hit === mark && acted.add(index)),
        wants: (/** @type {number} */ wanted) => wanted === mark,
        near(/** @type {number} */ at, /** @type {unknown} */ a, /** @type {unknown} */ b) {
          if (at === probe && distance(a, b) < (hints.get(index)?.gap ?? Infinity)) hints.set(index, { gap: distance(a, b), hint: hint(index, at, a, b) });
        },
      });
      return opened;
    };
    try {
      realm = faulty();
    } catch {
      return { caught: 0, acted: [], hints: [] };
    }
    drive(realm, cases, (outcome) => {
      const expected = clean.get(keys[index]) ?? UNFINISHED;
      if (expected !== UNFINISHED && differ(outcome, expected)) odd.push(index);
      return ++index, odd.length < 2;
    });
    // It must show on the case alone, and not be something that an earlier case left behind.
    const shows = (/** @type {number} */ at) => ((index = at), differ(outcomesOf(faulty(), [cases[at]])[0], outcomesOf(open('probed'), [cases[at]])[0]));
    return { caught: odd.find(shows) ?? null, acted: [...acted], hints: [...hints.values()].map((it) => it.hint) };
  };

  let surveys = 0;
  /** V8's own count of the functions and blocks that these cases run. */
  const survey = (/** @type {{ cases: unknown[] }} */ { cases }) => {
    const [session, filename] = [new inspector.Session(), `survey-${++surveys}.js`];
    const take = () => {
      let functions;
      session.post('Profiler.takePreciseCoverage', (_, taken) => (functions = taken.result.find((it) => it.url === filename)?.functions));
      return functions ?? [];
    };
    session.connect();
    session.post('Profiler.enable');
    session.post('Profiler.startPreciseCoverage', { callCount: true, detailed: true });
    // Other text, or V8 would use the code that it has compiled without counters.
    scripts.surveyed = compile(`${setup.plain}\n// ${filename}`, filename);
    const realm = open('surveyed');
    take();
    outcomesOf(realm, cases, PATIENT_MS);
    const ran = take().filter((it) => it.ranges[0].count > 0);
    session.post('Profiler.stopPreciseCoverage');
    session.disconnect();
    const isAscii = Buffer.byteLength(setup.plain) === setup.plain.length;
    const byte = (/** @type {number} */ offset) => (isAscii ? Math.max(offset - PREFIX.length, 0) : Buffer.byteLength(setup.plain.slice(0, Math.max(offset - PREFIX.length, 0))));
    const isEntry = (/** @type {any} */ { ranges: [whole] }) => setup.plain.slice(whole.startOffset - PREFIX.length, whole.endOffset - PREFIX.length) === realm.entry;
    return ran.map((it) => ({ entry: isEntry(it), blocks: it.ranges.map((range) => [[byte(range.startOffset), byte(range.endOffset)], range.count]) }));
  };

  /** `path:line` in a rebuild's own files, for each byte of its bundle. */
  const locate = (/** @type {{ offsets: number[] }} */ { offsets }) => {
    const [map, bytes] = [setup.map && new SourceMap(JSON.parse(Buffer.from(setup.map, 'base64').toString())), Buffer.from(setup.plain)];
    return offsets.map((offset) => {
      const lines = bytes.subarray(0, offset).toString().split('\n');
      const entry = map?.findEntry(lines.length - 1, lines.at(-1).length);
      return entry?.originalSource ? `${path.posix.resolve('/work', entry.originalSource)}:${entry.originalLine + 1}` : '';
    });
  };

  const alone = (/** @type {{ cases: unknown[], patient: boolean }} */ { cases, patient }) => outcomesOf(open('plain'), cases, patient ? PATIENT_MS : STEP_MS)[0];
  const serve = () => {
    const request = receive();
    answer([{ run, plant, survey, locate, alone }[request.do](request), [...notes.values()]]);
    notes = new Map();
    setImmediate(serve);
  };
  process.on('unhandledRejection', () => {});
  try {
    Object.assign(scripts, { plain: compile(setup.plain, 'plain.js'), probed: compile(setup.probed, 'probed.js') });
    open('plain');
    open('probed');
    answer([{ Ok: null }, []]);
    serve();
  } catch (error) {
    answer([{ Err: `${error?.message ?? error}`.slice(0, 1000) }, []]);
  }
}
