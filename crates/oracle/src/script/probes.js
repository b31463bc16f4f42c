// Runs inside a realm: what the calls that source/probes.rs adds do. A probe's marks are numbered from its own number.
(/** @param {Realm} realm */ (realm) => {
  'use strict';
  const { trace } = realm;
  const [switched, NEVER] = [new Map(), Symbol('never')];
  const isPlain = (/** @type {unknown} */ value) => value === null || (typeof value !== 'object' && typeof value !== 'function' && typeof value !== 'symbol');
  const spend = () => { if (--realm.fuel < 0) throw realm.tooMuch; };
  /** Notes that a fault would act. Says whether it is the planted one. @type {(mark: number) => boolean} */
  const acts = (mark) => (trace.hit(mark), mark === realm.planted);
  /** @type {(probe: number, truth: boolean) => boolean} */
  const way = (probe, truth) => (spend(), trace.hit(truth ? probe + 1 : probe), acts(probe + 2));

  const execute = RegExp.prototype.exec;
  const known = new Map();
  /** @type {(source: string, flags: string) => string} */
  const keyOf = (source, flags) => `${source}/${[...flags].filter((flag) => !'gyd'.includes(flag)).join('')}`;
  /** @type {(a: RegExpExecArray | null, b: RegExpExecArray | null) => boolean} */
  const isSame = (a, b) => (a === null || b === null ? a === b : a.index === b.index && a.every((it, at) => it === b[at]));
  /** @type {(regex: RegExp) => { probe: number, variants: RegExp[] }[]} */
  const probesOf = (regex) => {
    const own = `${regex.source}/${regex.flags}`;
    if (!known.has(own)) {
      const moving = [...regex.flags].filter((flag) => 'gyd'.includes(flag));
      const same = realm.setup.regexes.filter((it) => keyOf(new RegExp(it.source, it.flags).source, it.flags) === keyOf(regex.source, regex.flags));
      const compile = (/** @type {string[]} */ [source, flags]) => new RegExp(source, [...new Set([...flags, ...moving])].filter((it) => !'gyd'.includes(it) || moving.includes(it)).join(''));
      known.set(own, same.map(({ probe, variants }) => ({ probe, variants: variants.map(compile) })));
    }
    return known.get(own);
  };
  // Every method that takes a regular expression goes through this one, once it is not the engine's own.
  /** @this {RegExp} @param {unknown} given */
  const exec = function (given) {
    const [text, from, probes] = [`${given}`, this.lastIndex, probesOf(this)];
    let found = execute.call(this, text);
    spend();
    if (probes.length === 0) realm.note('pattern', `/${this.source.slice(0, 80)}/`);
    for (const { probe, variants } of probes) {
      trace.hit(found ? probe + 1 : probe);
      variants.forEach((variant, index) => {
        if (!trace.wants(probe + 2 + index)) return;
        variant.lastIndex = from;
        const other = execute.call(variant, text);
        if (!isSame(found, other) && acts(probe + 2 + index)) [found, this.lastIndex] = [other, variant.lastIndex];
      });
    }
    return found;
  };
  Object.defineProperty(RegExp.prototype, 'exec', { value: exec });

  /** @typedef {(a: any, b: any) => any} Operator */
  /** @type {Record<string, Operator>} */
  const operators = {
    '<': (a, b) => a < b, '<=': (a, b) => a <= b, '>': (a, b) => a > b, '>=': (a, b) => a >= b,
    '==': (a, b) => a == b, '!=': (a, b) => a != b, '===': (a, b) => a === b, '!==': (a, b) => a !== b,
    '+': (a, b) => a + b, '-': (a, b) => a - b, '*': (a, b) => a * b, '/': (a, b) => a / b, '%': (a, b) => a % b,
    '**': (a, b) => a ** b, '&': (a, b) => a & b, '|': (a, b) => a | b, '^': (a, b) => a ^ b,
    '<<': (a, b) => a << b, '>>': (a, b) => a >> b, '>>>': (a, b) => a >>> b,
  };
  const narrowing = new Set(['&', '|', '^', '<<', '>>', '>>>'].map((name) => operators[name]));
  const rounding = new Set([Math.round, Math.floor, Math.ceil, Math.trunc]);
  return {
    ...operators,
    /** @type {(probe: number, value: unknown) => unknown} */
    test: (probe, value) => (way(probe, !!value) ? !value : value),
    /** @type {(probe: number, value: unknown) => unknown} */
    nullable: (probe, value) => (spend(), trace.hit(value === null || value === undefined ? probe + 1 : probe), value),
    /** @type {(probe: number, own: Operator, other: Operator, a: any, b: any, shift: number) => boolean} */
    compare(probe, own, other, a, b, shift) {
      const truth = own(a, b);
      if (way(probe, truth)) return !truth;
      if (!isPlain(a) || !isPlain(b)) return truth;
      trace.near(probe, a, b);
      if (other(a, b) !== truth && acts(probe + 3)) return !truth;
      return shift !== 0 && own(Number(a), Number(b) + shift) !== truth && acts(probe + 4) ? !truth : truth;
    },
    /** @type {(probe: number, own: Operator, other: Operator, a: any, b: any) => unknown} */
    operate(probe, own, other, a, b) {
      spend();
      if (narrowing.has(own)) trace.cut(probe, a, 'narrowed');
      if (probe === realm.planted) {
        const [right, wrong] = [own(a, b), other(a, b)];
        return Object.is(right, wrong) || trace.hit(probe), wrong;
      }
      const result = own(a, b);
      if (trace.wants(probe) && (!isPlain(a) || !isPlain(b) || typeof result === 'bigint' || !Object.is(result, other(a, b)))) trace.hit(probe);
      return result;
    },
    /** @type {(probe: number, own: unknown, other: unknown) => unknown} */
    literal: (probe, own, other) => (acts(probe) ? other : own),
    /** @type {(probe: number, other: Function, own: Function) => Function} */
    either: (probe, other, own) => (/** @type {unknown[]} */ ...given) => {
      const numbers = given.map((it) => +it);
      const [right, wrong] = [own(...numbers), other(...numbers)];
      if (rounding.has(own)) trace.cut(probe, numbers[0], 'rounded');
      const chooses = (own === Math.min || own === Math.max) && numbers.length === 2 && numbers[0] !== numbers[1];
      if (chooses && right === right) trace.hit(right === numbers[0] ? probe + 1 : probe + 2), trace.near(probe, ...numbers);
      return !Object.is(right, wrong) && acts(probe) ? wrong : right;
    },
    /** @type {(probe: number, receiver: any, name: string) => Function} */
    method: (probe, receiver, name) => (/** @type {unknown[]} */ ...given) => {
      const result = receiver[name](...given);
      return (typeof receiver !== 'string' || result !== receiver) && acts(probe) && typeof receiver === 'string' ? receiver : result;
    },
    drops: acts,
    done() {},
    /** @type {(probe: number, value?: unknown) => unknown} */
    reached: (probe, value) => (spend(), trace.hit(probe), value),
    /** @type {(at: number, value: unknown) => unknown} */
    on: (at, value) => (switched.set(at, value), value),
    /** @type {(probe: number, label: unknown, at: number) => unknown} */
    is(probe, label, at) {
      const value = switched.get(at);
      spend();
      trace.hit(value === label ? probe + 1 : probe);
      trace.near(probe, value, label);
      return value === label && acts(probe + 2) ? NEVER : label;
    },
  };
})
