// Runs inside a realm: its clock, its random numbers, and a stub for whatever else lies outside the language.
(/** @param {Realm} realm */ (realm) => {
  'use strict';
  const { setup, host, stubs } = realm;
  const USUAL_NOW = 1700000000123;
  const MOST_TIMERS = 200;
  const SELVES = ['window', 'self', 'global'];
  /** Loaders that a module looks for. Found, they would take its exports away. */
  const ABSENT = ['define', 'arguments', 'Deno', 'Bun'];
  const [start, RealDate] = [{ now: USUAL_NOW, random: /** @type {number[]} */ ([]) }, Date];
  let [elapsed, draws, seed, lastTimer, stubCalls] = [0, 0, 0, 0, 0];
  /** @type {{ id: number, at: number, every?: number, run: () => void }[]} */
  let timers = [];
  /** What has been assigned to stubs, by path: while loading, and then in this case. */
  let [assignedAtLoad, assigned] = [new Map(), new Map()];
  const known = new Map();

  /** @type {Map<unknown, () => any>} How to get what a stub stands for, where the signature declares that. */
  const standIns = new Map();
  let isLoaded = false;
  /** @type {(value: unknown) => any} */
  const resolve = (value) => (isLoaded && standIns.has(value) ? standIns.get(value)() : value);
  /** The declared name for each path that has one: a global's own, or the one that the original imports it by. */
  const declared = new Map([...setup.signature.globals.map((/** @type {string} */ name) => [name, name]), ...setup.imports]);

  /** A stub that was taken while loading passes on to the declared value, since that is new in each case.
   * @type {(path: string, value?: () => any, holder?: unknown) => any} */
  const stub = (path, value, holder) => {
    if (known.has(path)) return known.get(path);
    if (declared.has(path)) value = () => globalThis[declared.get(path)];
    const stands = () => isLoaded && value !== undefined;
    const used = () => realm.note('stub', path.slice(0, 120));
    const call = (/** @type {string} */ kind, /** @type {unknown[]} */ given) => {
      if (stands()) return Reflect.apply(value(), resolve(holder), given);
      realm.called({ [kind]: path }, given);
      return stub(`${path}(#${++stubCalls})`);
    };
    /** @type {(_: unknown, key: string | symbol) => unknown} */
    const get = (_, key) => {
      if (key === 'default' && path.endsWith('")')) return resolve(proxy);
      if (stands() && key === Symbol.toPrimitive) return () => (Object(value()) === value() ? `${value()}` : value());
      if (stands()) return value()[key];
      if (key === Symbol.toPrimitive) return (/** @type {string} */ hint) => (used(), hint === 'number' ? 1 : `[${path}]`);
      if (key === Symbol.iterator) return () => (used(), [].values());
      if (typeof key === 'symbol' || key === 'then' || key === '__esModule') return undefined;
      const member = `${path}.${key}`;
      if (assigned.has(member)) return assigned.get(member);
      if (assignedAtLoad.has(member)) return assignedAtLoad.get(member);
      return resolve(stub(member, value && (() => value()[key]), proxy));
    };
    /** @type {(_: unknown, key: string | symbol, to: unknown) => boolean} */
    const set = (_, key, to) => {
      if (stands()) return Reflect.set(value(), key, to);
      realm.record({ set: `${path}.${String(key)}` }, [to]);
      assigned.set(`${path}.${String(key)}`, to);
      return true;
    };
    const proxy = new Proxy(function () {}.bind(null), {
      get,
      set,
      deleteProperty: (_, key) => (realm.record({ delete: `${path}.${String(key)}` }, []), true),
      has: () => true,
      apply: (_, __, given) => call('call', given),
      construct: (_, given) => call('new', given),
      // A bundler's copy of a module inherits from this, and so has every member too.
      getPrototypeOf: () => new Proxy(Object.create(null), { get }),
    });
    if (value) standIns.set(proxy, value);
    known.set(path, proxy);
    stubs.set(proxy, path);
    return proxy;
  };

  const now = () => (realm.note('clock', ''), start.now + elapsed);
  const random = () => {
    realm.note('random', '');
    if (draws < start.random.length) return start.random[draws++];
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return ((seed ^ (seed >>> 15)) >>> 0) / 2 ** 32;
  };
  /** @type {(repeats: boolean) => (run: Function, wait?: number, ...given: unknown[]) => number} */
  const timer = (repeats) => (run, wait, ...given) => {
    const after = Number(wait) >= 1 ? Math.floor(Number(wait)) : 0;
    timers.push({ id: ++lastTimer, at: elapsed + after, every: repeats ? after : undefined, run: () => run(...given) });
    return lastTimer;
  };
  const cancel = (/** @type {number} */ id) => void (timers = timers.filter((it) => it.id !== id));

  RealDate.now = now;
  Math.random = random;
  Object.assign(globalThis, host.globals, {
    Date: (RealDate.prototype.constructor = new Proxy(RealDate, {
      apply: () => new RealDate(now()).toString(),
      construct: (_, given, as) => Reflect.construct(RealDate, given.length > 0 ? given : [now()], as),
    })),
    console: stub('console'),
    performance: { now: () => (now() % 1e6) + 0.25 },
    crypto: {
      getRandomValues: (/** @type {Uint8Array} */ array) => (array.forEach((_, at) => (array[at] = random() * 256 ** array.BYTES_PER_ELEMENT)), array),
      randomUUID: () => 'xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx'.split('').map((it) => (it === 'x' ? Math.floor(random() * 16).toString(16) : it)).join(''),
      subtle: stub('crypto.subtle'),
    },
    setTimeout: timer(false),
    setInterval: timer(true),
    setImmediate: (/** @type {Function} */ run, /** @type {unknown[]} */ ...given) => timer(false)(run, 0, ...given),
    queueMicrotask: (/** @type {() => void} */ run) => void Promise.resolve().then(run),
    clearTimeout: cancel,
    clearInterval: cancel,
    clearImmediate: cancel,
  });
  // The engine words its own errors with the names of variables, so those are told from the ones that code makes.
  for (const name of ['Error', 'TypeError', 'RangeError', 'SyntaxError', 'ReferenceError', 'URIError', 'EvalError']) {
    const Real = globalThis[name];
    const construct = (/** @type {unknown} */ _, /** @type {unknown[]} */ given, as = Real) => {
      const error = Reflect.construct(Real, given, as);
      return realm.made.add(error), error;
    };
    globalThis[name] = Real.prototype.constructor = new Proxy(Real, { construct, apply: (_, __, given) => construct(_, given) });
  }
  const self = new Proxy({}, {
    get: (_, key) => (key in globalThis || typeof key === 'symbol' || ABSENT.includes(key) ? globalThis[key] : stub(key)),
    set: (_, key, value) => (realm.record({ set: `window.${String(key)}` }, [value]), (globalThis[key] = value), true),
    has: () => true,
  });
  stubs.set(self, 'window');
  for (const name of [...setup.globals, ...setup.signature.globals]) {
    if (!(name in globalThis) && !ABSENT.includes(name)) globalThis[name] = SELVES.includes(name) ? self : stub(name);
  }

  return {
    stub,
    elapsed: () => elapsed,
    resolve,
    loaded() {
      assignedAtLoad = assigned;
      isLoaded = true;
    },
    /** @type {(now?: number, random?: number[]) => void} */
    begin(now = USUAL_NOW, random = []) {
      Object.assign(start, { now, random });
      [elapsed, draws, lastTimer, stubCalls, timers, assigned] = [0, 0, 0, 0, [], new Map()];
      seed = random.reduce((sum, it) => (sum * 31 + it * 2 ** 32) >>> 0, 1);
    },
    /** Moves the clock on to the next timer, and runs it. Says whether there was one.
     * @type {(fired: number) => boolean} */
    fire(fired) {
      if (timers.length === 0) return false;
      if (fired === MOST_TIMERS) return realm.note('opaque', `timers, of which only the first ${MOST_TIMERS} were run`), false;
      const next = timers.reduce((first, it) => (it.at < first.at ? it : first));
      elapsed = next.at;
      if (next.every === undefined) cancel(next.id);
      else next.at += next.every;
      return next.run(), true;
    },
  };
})
