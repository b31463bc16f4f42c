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

  const UNFINISHED = '{"failure":"it did not finish"}';
  const OVERFLOWED = '{"failure":"it ran out of stack"}';
  const ENGINE_MESSAGE = /("\$EngineError":\{"name":"\w+"),"message":"(?:[^"\\]|\\.)*"/g;
  /** These are processor time. */
  const STEP_MS = 3000;
  const BOOKKEEPING_MS = 15000;
  const SURVEY_MS = 15000;
  const LOAD_MS = 60000;
  /** V8 can be stopped only by the wall clock, which is first given this much longer, and at most that. */
  const FIRST_STRETCH = 1.5;
  const LAST_STRETCH = 12;
  const MOST_HINTS = 40;
  const MOST_NOTES = 24;
  const CUTS_PER_PROBE = 2;
  const OWN_FILE = 'realm.js';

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
  const PREFIX = `(module, exports, require, ${setup.hooks.join(', ')}, Math, Number, String, Array, Object) => function () {`;
  const compile = (/** @type {string} */ text, /** @type {string} */ filename) => new vm.Script(`${PREFIX}${text}\n}`, { filename });
  const [realmPart, ...parts] = setup.parts.map((/** @type {string} */ text) => new vm.Script(text, { filename: OWN_FILE }));
  // No script can have a variable of this name.
  const step = new vm.Script('this["the step"]()', { filename: OWN_FILE });
  const scripts = {};
  /** @type {Map<string, Set<string>>} */
  let notes = new Map();
  let stepped = 0;
  let stretch = FIRST_STRETCH;
  /** Whether the clock stopped something that had not had its share of the processor. */
  let isStarved = false;
  const processorMs = () => {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1000;
  };
  const host = {
    UNFINISHED,
    OVERFLOWED,
    types,
    globals: { TextEncoder, TextDecoder, URL, URLSearchParams, Buffer, atob, btoa, structuredClone },
    digest: (/** @type {string} */ text) => crypto.createHash('sha256').update(text, 'utf16le').digest('hex'),
    isLate: () => performance.now() - stepped > 200,
    note(/** @type {string} */ kind, /** @type {string} */ text) {
      if (!notes.has(kind)) notes.set(kind, new Set());
      if (notes.get(kind).size < MOST_NOTES) notes.get(kind).add(text);
    },
  };

  /** While WebAssembly is measured: each module with probes, by its digest, and what they call.
   * @type {{ modules: Map<string, any>, probes: (module: any) => object } | undefined} */
  let measuring;
  /** Keeps each module that a realm compiles, for wasm.rs. Nothing here waits for a compiler's thread. */
  const watchWasm = new vm.Script(`(${(/** @type {Function} */ compiled) => {
    const { Module, Instance } = WebAssembly;
    const probes = new WeakMap();
    WebAssembly.Module = new Proxy(Module, {
      construct(_, [given]) {
        const [bytes, own] = compiled(given);
        const module = new Module(bytes);
        return probes.set(module, own), module;
      },
    });
    WebAssembly.Instance = new Proxy(Instance, {
      construct: (_, [module, imports]) => new Instance(module, probes.get(module) ? Object.create(imports ?? null, { $probes: { value: probes.get(module) } }) : imports),
    });
    WebAssembly.compile = async (bytes) => new WebAssembly.Module(bytes);
    WebAssembly.instantiate = async (source, imports) => {
      const module = source instanceof Module ? source : new WebAssembly.Module(source);
      const instance = new WebAssembly.Instance(module, imports);
      return module === source ? instance : { module, instance };
    };
  }})`, { filename: OWN_FILE });
  const compiled = (/** @type {any} */ given) => {
    const bytes = ArrayBuffer.isView(given) ? Buffer.from(given.buffer, given.byteOffset, given.byteLength) : Buffer.from(given);
    if (!WebAssembly.validate(bytes)) return [given];
    const name = crypto.createHash('sha256').update(bytes).digest('hex').slice(0, 16);
    if (!fs.existsSync(`${name}.wasm`)) fs.writeFileSync(`${name}.wasm`, bytes);
    host.note('wasm', name);
    if (!measuring) return [given];
    if (!fs.existsSync(`${name}.json`)) return host.note('foreign', 'WebAssembly that it makes anew'), [given];
    if (!measuring.modules.has(name)) measuring.modules.set(name, { bytes: fs.readFileSync(`${name}.probed`), ...JSON.parse(fs.readFileSync(`${name}.json`, 'utf8')) });
    return [measuring.modules.get(name).bytes, measuring.probes(measuring.modules.get(name))];
  };

  /** A realm with one of the scripts loaded. A fault in a constant may be planted from the start.
   * @type {(script: string, planted?: number) => any} */
  const open = (script, planted = -1) => {
    const context = vm.createContext({}, { microtaskMode: 'afterEvaluate' });
    watchWasm.runInContext(context)(compiled);
    const made = (script === 'probed' ? parts : parts.slice(0, -1)).map((part) => part.runInContext(context));
    const realm = realmPart.runInContext(context)(host, setup, made);
    /** @type {(work: () => unknown, limit: number) => any} */
    const within = (work, limit) => {
      if (isStarved) throw new Error('this request is to be done again');
      context['the step'] = work;
      stepped = performance.now();
      const before = processorMs();
      try {
        return step.runInContext(context, { timeout: Math.ceil(limit * stretch), displayErrors: false });
      } catch (error) {
        isStarved = error?.code === 'ERR_SCRIPT_EXECUTION_TIMEOUT' && processorMs() - before < limit && stretch < LAST_STRETCH;
        throw error;
      }
    };
    realm.plant(planted);
    const entry = within(realm.load.bind(null, scripts[script].runInContext(context)), planted < 0 ? LOAD_MS : STEP_MS);
    return { ...realm, entry, within };
  };

  /** Does the work again, with more time on the clock, for as long as the machine is to blame for its being stopped.
   * @type {(work: () => unknown) => unknown} */
  const fairly = (work) => {
    for (stretch = FIRST_STRETCH; ; stretch *= 2) {
      isStarved = false;
      try {
        const result = work();
        if (!isStarved) return result;
      } catch (error) {
        if (!isStarved) throw error;
      }
    }
  };

  /** Gives each outcome to `done` for as long as that wants more. A case that outlasts the limit ends the run.
   * @type {(realm: any, cases: unknown[], done: (outcome: string) => boolean, limit: number) => void} */
  const driveWithin = (realm, cases, done, limit) => {
    const running = realm.run(JSON.stringify(cases), done);
    try {
      for (let next; !next?.done;) next = realm.within(() => running.next(), next?.value ? BOOKKEEPING_MS : limit);
    } catch {
      done(UNFINISHED);
    }
  };
  /** Probes take stack of their own, so here an overflow says no more than that the case did not finish.
   * @type {(realm: any, cases: unknown[], done: (outcome: string) => boolean, limit?: number) => void} */
  const drive = (realm, cases, done, limit = STEP_MS) => driveWithin(realm, cases, (outcome) => done(outcome === OVERFLOWED ? UNFINISHED : outcome), limit);
  /** @type {(realm: any, cases: unknown[], limit?: number) => string[]} */
  const outcomesOf = (realm, cases, limit) => {
    const outcomes = [];
    drive(realm, cases, (outcome) => outcomes.push(outcome) > 0, limit);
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
  /** What the cases so far have shown of each mark. */
  let learnt = {
    seen: new Uint8Array(setup.marks),
    hinted: new Uint8Array(setup.marks),
    nearest: new Float64Array(setup.marks).fill(Infinity),
    met: new Uint32Array(setup.marks),
  };

  /** The probed copy goes first: it counts its steps, so it can give up on a case at little cost. */
  const run = (/** @type {{ cases: unknown[], learn: boolean }} */ { cases, learn }) => {
    const [probed, news, hints, realm] = [[], [], [], open('probed')];
    const { seen, hinted, nearest, met } = structuredClone(learnt);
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
    drive(realm, cases, (outcome) => {
      // A case that does not finish is not kept, so its marks are left for another to be the first to reach.
      while (outcome === UNFINISHED && news.at(-1)?.[0] === probed.length) seen[news.pop()[1]] = 0;
      return probed.push(outcome) > 0;
    });
    const plain = outcomesOf(open('plain'), cases.filter((_, index) => (probed[index] ?? UNFINISHED) !== UNFINISHED));
    const outcomes = probed.map((outcome) => (outcome === UNFINISHED ? outcome : plain.shift() ?? UNFINISHED));
    const unstable = outcomes.findIndex((outcome, index) => differ(outcome, probed[index]) && outcome !== UNFINISHED);
    if (!isStarved) learnt = { seen, hinted, nearest, met };
    return { outcomes, news, hints, unstable: unstable < 0 ? null : unstable };
  };

  /** For each place that rounds a number or cuts it to 32 bits, the first cases to get there, and that number. */
  const cuts = (/** @type {{ cases: unknown[] }} */ { cases }) => {
    const realm = open('probed');
    const found = new Map();
    let index = 0;
    realm.plant(-1, {
      cut(/** @type {number} */ probe, /** @type {unknown} */ operand, /** @type {string} */ how) {
        const known = found.get(probe) ?? [];
        if (!Number.isFinite(operand) || operand === 0 || known.length === CUTS_PER_PROBE || known.at(-1)?.case === index) return;
        found.set(probe, [...known, { case: index, operand, rounded: how === 'rounded' }]);
      },
    });
    drive(realm, cases, () => ++index > 0);
    return [...found.values()].flat();
  };

  const clean = new Map();
  /** Finds the first case whose outcome a fault changes. */
  const plant = (/** @type {{ cases: unknown[], mark: number, probe: number, loaded: boolean }} */ { cases, mark, probe, loaded }) => {
    const [keys, acted, hints] = [cases.map((it) => JSON.stringify(it)), new Set(), new Map()];
    if (clean.size > 100000) clean.clear();
    const unknown = keys.flatMap((key, index) => (clean.has(key) ? [] : [index]));
    const fresh = unknown.length > 0 ? outcomesOf(open('probed'), unknown.map((index) => cases[index])) : [];
    if (!isStarved) fresh.forEach((it, at) => clean.set(keys[unknown[at]], it));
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
      let taken;
      session.post('Profiler.takePreciseCoverage', (_, { result }) => (taken = result));
      return taken;
    };
    session.connect();
    session.post('Profiler.enable');
    session.post('Profiler.startPreciseCoverage', { callCount: true, detailed: true });
    // Other text, or V8 would use the code that it has compiled without counters.
    scripts.surveyed = compile(`${setup.plain}\n// ${filename}`, filename);
    let realm;
    let taken;
    try {
      realm = open('surveyed');
      take();
      outcomesOf(realm, cases, SURVEY_MS);
      taken = take();
    } finally {
      session.post('Profiler.stopPreciseCoverage');
      session.disconnect();
    }
    const hasRun = (/** @type {any} */ it) => it.ranges[0].count > 0;
    const ran = taken.find((it) => it.url === filename)?.functions.filter(hasRun) ?? [];
    const isForeign = (/** @type {any} */ { url }) => url !== filename && url !== OWN_FILE && !/^(node:|wasm:|\[eval\])/.test(url);
    if (taken.some((it) => isForeign(it) && it.functions.some(hasRun))) host.note('foreign', 'code that it made with eval or Function');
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

  const alone = (/** @type {{ cases: unknown[], limit: number }} */ { cases, limit }) => {
    let only;
    driveWithin(open('plain'), cases, (outcome) => !(only ??= outcome), limit);
    return only;
  };

  /** The ways that these cases take in the side's WebAssembly, and what becomes of a fault at each of its sites. */
  const wasm = (/** @type {{ cases: unknown[], plants: boolean }} */ { cases, plants }) => {
    const FUEL = 3000000;
    let [fault, isLoading, acted, fuel, isEqual, isZero] = [{}, false, false, 0, false, false];
    const probes = (/** @type {any} */ { sites }) => {
      const pass = (index, way, acts = sites[index] === fault.site) => {
        if (isLoading) return false;
        if (--fuel < 0) throw new RangeError('it did not finish');
        if (!fault.site) sites[index].ways |= 1 << way;
        return (acted ||= acts), acts;
      };
      const see = (a, b) => void ([isEqual, isZero] = [a === b, b == 0]);
      const value = (change) => (it, index) => (pass(index, 1) ? change(it) : it);
      const test = (held, index) => {
        if (!fault.site && !isLoading) sites[index].hasLimit ||= isEqual || !isZero;
        return (held !== 0) !== pass(index, +(held !== 0), sites[index] === fault.site && (!fault.isBoundary || isEqual));
      };
      const [i32, real] = [value((it) => it + 1), value((it) => it * 1.0625 + 0.0625)];
      const pick = (key, index) => (pass(index + 1 + Math.min(key >>> 0, sites[index].arms), 1), i32(key, index));
      return { see, see64: see, test, i32, i64: value((it) => it + 1n), f32: real, f64: real, pick, mark: (index) => void pass(index, 1), load() {}, store() {}, stack: (it) => it };
    };
    /** Whether `goesOn` held for each outcome. */
    const runAll = (goesOn) => {
      isLoading = true;
      const realm = open('plain');
      let [index, held] = [0, true];
      [isLoading, acted, fuel] = [false, false, FUEL];
      drive(realm, cases, (outcome) => ((fuel = FUEL), (held &&= goesOn(outcome, index++))), SURVEY_MS);
      return held;
    };
    measuring = { modules: new Map(), probes };
    try {
      const usual = [];
      runAll((outcome) => usual.push(outcome) > 0);
      const measured = { taken: 0, missed: [], faults: [], constants: [] };
      for (const { sites } of measuring.modules.values()) {
        for (const site of sites.filter((it) => it.ways || sites[it.parent]?.ways)) {
          const { kind, place, what, ways, constant } = site;
          const isCondition = kind === 'test' || kind === 'order';
          for (const way of isCondition ? [0, 1] : kind === 'arm' ? [1] : []) {
            if (ways & (1 << way)) measured.taken++;
            else measured.missed.push([place, `${what}: it ${isCondition ? `was never ${way === 1}` : 'never ran'}`]);
          }
          if (typeof constant === 'number') measured.constants.push(constant);
          if (!plants || !(isCondition || kind === 'constant' || kind === 'switch')) continue;
          for (const isBoundary of kind === 'order' && site.hasLimit ? [false, true] : [false]) {
            fault = { site, isBoundary };
            const shown = !runAll((outcome, index) => !differ(outcome, usual[index] ?? outcome));
            const how = isCondition ? `${what}, turned round${isBoundary ? ' where a == b' : ''}` : `${what || 'a constant'} changed`;
            measured.faults.push([place, how, acted, shown]);
          }
        }
      }
      return measured;
    } finally {
      measuring = undefined;
    }
  };

  let reported = 0;
  /** Each answer goes with the notes and the processor time since the last. */
  const reply = (/** @type {unknown} */ result) => {
    const now = processorMs();
    answer([result, [...notes].flatMap(([kind, texts]) => [...texts].map((text) => [kind, text])), Math.round(now - reported)]);
    notes = new Map();
    reported = now;
  };
  const serve = () => {
    const request = receive();
    reply(fairly(() => ({ run, plant, cuts, survey, locate, alone, wasm })[request.do](request)));
    setImmediate(serve);
  };
  process.on('unhandledRejection', () => {});
  try {
    Object.assign(scripts, { plain: compile(setup.plain, 'plain.js'), probed: compile(setup.probed, 'probed.js') });
    fairly(() => [open('plain'), open('probed')]);
    reply({ Ok: null });
    serve();
  } catch (error) {
    reply({ Err: `${error?.message ?? error}`.slice(0, 1000) });
  }
}
