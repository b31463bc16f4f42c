// Runs inside a realm, which is a fresh set of the language's globals: loads one side's script, and calls it on cases.
/**
 * @typedef {object} Trace What the probes report to.
 * @property {(mark: number) => void} hit
 * @property {(mark: number) => boolean} wants Whether it is still worth finding out if this fault would act.
 * @property {(probe: number, a: unknown, b: unknown) => void} near
 * @property {(probe: number, operand: unknown, how: 'rounded' | 'narrowed') => void} cut
 *
 * @typedef {object} Realm
 * @property {any} host What runner.js lends.
 * @property {any} setup As side.rs sends it.
 * @property {Trace} trace
 * @property {number} planted The mark of the fault that acts, or -1.
 * @property {number} fuel How many more probes this case may pass.
 * @property {object} tooMuch Thrown to stop a case.
 * @property {Map<unknown, string>} given The objects of this case, with their paths.
 * @property {Map<unknown, string>} memories The buffer of each typed array of this case, with that array's path.
 * @property {Set<unknown>} earlier The objects that the calls of this case's `$before` took or handed out.
 * @property {Set<unknown>} [handedOut] Those of this call, if it is one of them.
 * @property {{ parts: number, calls: number }} most How much of an outcome is written down before the case is stopped.
 * @property {Map<unknown, string>} stubs
 * @property {WeakSet<object>} made The errors that code made.
 * @property {(kind: string, text: string) => void} note
 * @property {(what: object, given: unknown[]) => void} record Notes something that was done to a stub.
 * @property {(what: object, given: unknown[]) => void} called The same for a call, which the case may have throw.
 * @property {(value: unknown) => unknown} resolve What a stub stands for, if the signature declares that.
 */
(/** @param {any} host @param {any} setup @param {Function[]} parts */ (host, setup, parts) => {
  'use strict';
  const [makeReader, makeWriter, makeWorld, makeProbes] = parts;
  const FUEL = 1500000;
  const MOST = { parts: 500000, calls: 5000 };
  const MOST_IF_LONG = { parts: 4000000, calls: 500000 };
  /** Yielded to say that what comes next is this script's work, and does not count as the side's time. */
  const BOOKKEEPING = true;
  const OVERFLOW = {};
  const { signature } = setup;
  const silent = { hit() {}, wants: (/** @type {number} */ mark) => mark === realm.planted, near() {}, cut() {} };
  /** @type {object[] | undefined} Undefined while loading. */
  let calls;
  /** Whether the function has returned, so that what happens now is in a promise's callback or a timer. */
  let hasReturned = false;
  /** @type {{ callsLeft: number, error: Error } | undefined} */
  let throwing;
  const NAMES = [...signature.params, ...signature.globals, 'this', '$now', '$random'];
  const SHARED = { 'Object.prototype': Object.prototype, 'Array.prototype': Array.prototype };
  /** @type {Realm} */
  const realm = {
    host, setup, trace: { ...silent }, planted: -1, fuel: Infinity, tooMuch: {}, given: new Map(), stubs: new Map(), made: new WeakSet(),
    memories: new Map(), earlier: new Set(), most: MOST,
    note: (kind, text) => void ((calls || kind === 'stub') && host.note(calls ? kind : 'stub at load', text)),
    record(what, given) {
      if (!calls) return;
      if (calls.length > realm.most.calls) throw realm.tooMuch;
      calls.push({ ...what, with: given.map((it) => write(it)), ...(hasReturned && { at: world.elapsed() }) });
    },
    called(what, given) {
      if (!calls) return host.note('call at load', `${Object.values(what)[0]}`.replace(/#\d+/g, ''));
      host.note('call', '');
      realm.record(what, given);
      if (throwing && --throwing.callsLeft === 0) throw throwing.error;
    },
    resolve: (value) => world.resolve(value),
  };
  const read = makeReader(realm);
  const write = makeWriter(realm);
  const world = makeWorld(realm);
  const $p = makeProbes ? makeProbes(realm) : {};
  const module = { exports: {} };
  /** @type {(name: string) => unknown} */
  const require = (name) => ($p.files?.[name] ? $p.files[name]() : world.stub(`require(${JSON.stringify(`${name}`.replace('node:', ''))})`));

  /** A member of one of these objects, by its dotted name. A class's methods may be named without `prototype`.
   * @type {(objects: any[], name: string) => unknown} */
  $p.take = (objects, name) => {
    const member = (/** @type {any} */ from, /** @type {string} */ key) => {
      const holds = (/** @type {any} */ it) => Object(it) === it && key in it && it[key] !== Object.prototype[key] && !realm.stubs.has(it);
      $p.home = [from, from?.prototype, from?.default].find(holds);
      return $p.home?.[key];
    };
    for (const object of objects) {
      const found = name.split('.').reduce(member, object);
      if (typeof found === 'function') return found;
    }
    return ($p.home = undefined);
  };
  $p.defaultOf = (/** @type {any} */ exports) => (exports?.__esModule ? exports.default : exports);
  // Enough of webpack's runtime for its modules to load.
  const [factories, modules] = [{}, {}];
  $p.define = (/** @type {object} */ more) => Object.assign(factories, more);
  $p.require = Object.assign((/** @type {string} */ id) => {
    if (!(id in factories)) return require(id);
    if (!modules[id]) factories[id].call((modules[id] = { id, exports: {} }).exports, modules[id], modules[id].exports, $p.require);
    return modules[id].exports;
  }, {
    d: (/** @type {object} */ exports, /** @type {any} */ getters, /** @type {Function} */ one) => Object.entries(one ? { [getters]: one } : getters)
      .forEach(([name, get]) => Object.defineProperty(exports, name, { enumerable: true, get })),
    r: (/** @type {object} */ exports) => Object.defineProperty(exports, '__esModule', { value: true }),
    n: (/** @type {any} */ exports) => Object.defineProperty(() => $p.defaultOf(exports), 'a', { get: () => $p.defaultOf(exports) }),
    o: Object.hasOwn,
    g: globalThis,
    nmd: (/** @type {object} */ it) => it,
    hmd: (/** @type {object} */ it) => it,
  });

  // Enough of an AMD loader. A module is known by its name, and by where it starts in its file.
  const defined = new Map();
  $p.amd = (/** @type {number} */ start, /** @type {string} */ name, /** @type {string[]} */ needs, /** @type {Function} */ factory) => {
    const it = { name, needs, factory, exports: {} };
    defined.set(start, it).set(name, it);
  };
  $p.given = (/** @type {number | string} */ key, /** @type {number} */ index) => {
    const own = defined.get(key);
    const need = own.needs[index];
    if (['exports', 'module', 'require'].includes(need)) return { exports: own.exports, module: own, require }[need];
    const name = need.startsWith('.') ? new host.globals.URL(need, `file:///${own.name}`).pathname.slice(1) : need;
    const other = defined.get(name);
    if (!other) return require(name);
    const { factory } = other;
    other.factory = undefined;
    if (factory) other.exports = factory(...other.needs.map((_, at) => $p.given(name, at))) ?? other.exports;
    return other.exports;
  };

  const find = () => {
    const { exports } = module;
    const functions = Object.keys(Object(exports)).filter((name) => typeof exports[name] === 'function');
    const own = typeof exports === 'function' ? exports : $p.defaultOf(exports);
    for (const name of setup.names) $p.entry ??= $p.take([exports], name);
    $p.entry ??= globalThis['the declared function'];
    if (setup.whole && typeof own === 'function') $p.entry ??= own;
    if (setup.guess && functions.length === 1) $p.entry ??= exports[functions[0]];
    if (typeof $p.entry === 'function' && !realm.stubs.has($p.entry)) return;
    if (setup.names.length === 0) throw new Error(`what was lifted gives ${typeof $p.entry === 'function' ? 'a stub' : typeof $p.entry}, and no function`);
    throw new Error(`it has no function ${setup.names[0]}; it exports ${[...functions.slice(0, 30), ...(typeof own === 'function' ? ['default'] : [])].join(', ') || 'none'}`);
  };

  /** Yields whenever promises should be let run. `results` are those of earlier calls, which this one may change.
   * @type {(json: any, results: unknown[]) => Generator<boolean | void, { written: object, value: unknown }>} */
  function* call(json, results) {
    const isLong = '$long-input' in json;
    if (isLong) yield BOOKKEEPING;
    realm.most = isLong ? MOST_IF_LONG : MOST;
    const given = read(json, NAMES);
    throwing = json['$throwing-call'] && { callsLeft: json['$throwing-call'], error: new Error('the call failed') };
    if (throwing) realm.given.set(throwing.error, '$throwing-call');
    world.begin(given.$now, given.$random);
    for (const name of signature.globals) globalThis[name] = given[name];
    // Each object on its own, since the call may take one out of what held it, and change it too.
    const watched = [...realm.given, ...results.map((result, index) => [result, `the result of $before[${index}]`])];
    const objects = watched.filter(([object]) => typeof object === 'object');
    const before = objects.map(([object]) => JSON.stringify(write(object, true)));
    const inherited = Object.values(SHARED).map((it) => Object.keys(it).length);
    if (Object(given.this) === given.this && Object($p.home) === $p.home) Object.setPrototypeOf(given.this, $p.home);
    const passed = signature.params.slice(0, signature.params.findLastIndex((/** @type {string} */ name) => name in given) + 1);
    const rest = signature.rest && passed.length === signature.params.length ? given[passed.pop()] : [];
    /** @type {Record<string, unknown>} */
    let outcome;
    const end = (/** @type {string} */ how) => (/** @type {unknown} */ value) => {
      outcome = { [how]: value, ...(world.elapsed() > 0 && { at: world.elapsed() }) };
    };
    if (isLong) yield;
    [calls, realm.fuel, hasReturned] = [[], FUEL, false];
    try {
      const result = Reflect.apply($p.entry, 'this' in given ? given.this : $p.home, [...passed.map((/** @type {string} */ name) => given[name]), ...rest]);
      if (host.types.isPromise(result)) result.then(end('resolved'), end('rejected'));
      else end('result')(result);
    } catch (error) {
      end('threw')(error);
    }
    hasReturned = true;
    for (let fired = 0, more = true; more; fired++) {
      if (setup.promises || !outcome) yield;
      try {
        more = world.fire(fired);
      } catch (error) {
        realm.record({ uncaught: 'in a timer' }, [error]);
      }
    }
    if (isLong) yield BOOKKEEPING;
    // A key such as `__proto__` can lead a function to write to every object. That is taken back for the next case.
    const polluted = Object.entries(SHARED).flatMap(([name, object], at) => Object.keys(object).slice(inherited[at]).map((key) => {
      const value = object[key];
      return delete object[key], [`${name}.${key}`, value];
    }));
    const [[how, value], ...when] = Object.entries(outcome ?? { pending: true });
    if (value instanceof RangeError && !realm.made.has(value) && value.message.includes('call stack')) throw OVERFLOW;
    if (value === realm.tooMuch) throw realm.tooMuch;
    const ending = { [how]: write(value), ...Object.fromEntries(when) };
    const after = [];
    objects.forEach(([object, path], at) => {
      const now = write(object, true);
      if (JSON.stringify(now) !== before[at]) after.push([path, now]);
    });
    after.push(...polluted.map(([path, value]) => [path, write(value)]));
    if (realm.fuel < 0) throw realm.tooMuch;
    return { value, written: { ...ending, ...(after.length > 0 && { changed: Object.fromEntries(after) }), ...(calls.length > 0 && { calls }) } };
  }

  /** The last call's outcome. @type {(json: any) => Generator<boolean | void, object>} */
  function* sequence(json) {
    const results = [];
    const handedOut = new Set();
    realm.earlier = new Set();
    realm.handedOut = handedOut;
    for (const earlier of json.$before ?? []) results.push((yield* call(earlier.$object ?? earlier, [])).value);
    realm.earlier = handedOut;
    realm.handedOut = undefined;
    return (yield* call(json, results)).written;
  }

  /** @type {(text: string, done: (outcome: string) => boolean) => Generator<boolean | void, void>} */
  function* run(text, done) {
    for (const json of JSON.parse(text)) {
      let outcome;
      try {
        outcome = JSON.stringify(yield* sequence(json));
      } catch (error) {
        if (error === OVERFLOW) outcome = host.OVERFLOWED;
        else if (error === realm.tooMuch) outcome = host.UNFINISHED;
        else {
          // Two sides that both end here have not been compared.
          host.note('opaque', 'a value that threw when it was read');
          outcome = JSON.stringify({ failure: 'its result threw when it was read' });
        }
      }
      if (!done(outcome)) return;
      if (host.isLate()) yield;
    }
  }

  return {
    /** @type {(script: Function) => string} */
    load(script) {
      script(module, module.exports, require, $p, $p, Math, Number, String, Array, Object).call(module.exports);
      find();
      world.loaded();
      return Function.prototype.toString.call($p.entry);
    },
    run,
    /** @type {(planted: number, trace?: Trace) => void} */
    plant: (planted, trace = silent) => void Object.assign(Object.assign(realm, { planted }).trace, trace),
  };
})
