// Runs a JavaScript rebuild on batches of cases. The wire format is that of function/wire.rs.
'use strict';
{
  const fs = require('node:fs');
  const inspector = require('node:inspector');
  const path = require('node:path');
  const vm = require('node:vm');
  const { SourceMap } = require('node:module');

  const setup = JSON.parse(process.argv[1]);
  const [RETURNED, WROTE_INPUT, THREW, SKIPPED] = [0, 4, 6, 7];
  const [SKIP, NULL] = [2, 2n ** 64n - 1n];
  const PREFIX = '((Math, Number, BigInt) => {\n';
  const ARRAYS = {
    int8_t: Int8Array, uint8_t: Uint8Array, int16_t: Int16Array, uint16_t: Uint16Array, int32_t: Int32Array,
    uint32_t: Uint32Array, int64_t: BigInt64Array, uint64_t: BigUint64Array, bool: Uint8Array,
    float: Float32Array, double: Float64Array,
  };
  const source = fs.readFileSync(setup.bundle, 'utf8');
  const code = source.slice(0, source.lastIndexOf('//# sourceMappingURL'));
  const map = new SourceMap(JSON.parse(Buffer.from(source.slice(source.lastIndexOf(',') + 1), 'base64')));
  const session = new inspector.Session();
  session.connect();
  session.post('Profiler.enable');
  session.post('Profiler.startPreciseCoverage', { callCount: true, detailed: true });

  const read = (length) => {
    const bytes = Buffer.alloc(length);
    for (let at = 0; at < length;) at += fs.readSync(0, bytes, at, length - at) || process.exit(0);
    return bytes;
  };
  const answer = (message) => {
    const bytes = Buffer.concat([Buffer.from(Uint32Array.of(message.length).buffer), message]);
    for (let at = 0; at < bytes.length;) at += fs.writeSync(1, bytes, at);
  };
  const answerJson = (value) => answer(Buffer.from(JSON.stringify(value)));
  const typed = (type, bytes) => new ARRAYS[type](Uint8Array.from(bytes).buffer);
  const bytesOf = (array) => Buffer.from(array.buffer);
  const withOneNaN = (array) => array.map((value) => (Number.isNaN(value) ? NaN : value));

  // The context has the language and no more: no files, no processes, no modules.
  const load = () => {
    const quiet = () => {};
    const context = { TextDecoder, TextEncoder, console: { log: quiet, error: quiet, warn: quiet } };
    // Names in the context's own scope are slow to look up, so the usual ones are passed in.
    vm.runInNewContext(`${PREFIX}${code}\nglobalThis.exported = exported;})(Math, Number, BigInt)`, context, 'rebuild.js');
    const exported = typeof context.exported === 'function' ? { default: context.exported } : context.exported ?? {};
    const functions = Object.keys(exported).filter((name) => typeof exported[name] === 'function');
    const name = setup.names.find((it) => functions.includes(it)) ?? (setup.guess && functions.length === 1 && functions[0]);
    const found = name ? exported[name] : context.declared;
    if (!found) throw new Error(`it has no function ${setup.names[0]}: it exports ${JSON.stringify(functions)}`);
    return found;
  };

  // A result must be a value of its type: 2 ** 32 or -1 is no uint32_t.
  const resultBits = (type, result) => {
    const Kind = ARRAYS[type];
    const wide = Kind === BigInt64Array || Kind === BigUint64Array;
    if (!['number', 'bigint', 'boolean'].includes(typeof result)) throw new TypeError(`the result is ${result}`);
    const held = Kind.of(wide ? BigInt(result) : Number(result));
    if (type === 'float' || type === 'double') return Buffer.concat([bytesOf(withOneNaN(held))], 8).readBigUInt64LE();
    if (held[0] != result) throw new RangeError(`the result ${result} is not a ${type}`);
    return BigInt.asUintN(64, BigInt(held[0]));
  };

  // An argument of a method in bytecode, as bytecode/foreign.rs writes it.
  const untagged = (value) => {
    if (Object(value) !== value) return value;
    if ('$double' in value) return new Float64Array(BigUint64Array.of(BigInt(value.$double)).buffer)[0];
    if ('$utf16' in value) return Buffer.from(Uint16Array.from(value.$utf16).buffer).toString('utf16le');
    return '$array' in value ? (ARRAYS[value.$array] ?? Array).from(value.items, untagged) : BigInt(value.$bigint);
  };
  const tagged = (value) => {
    if (typeof value === 'bigint') return `{"$bigint":"${value}"}`;
    if (typeof value === 'number' && (!Number.isSafeInteger(value) || Object.is(value, -0))) {
      return `{"$double":${new BigInt64Array(Float64Array.of(value).buffer)[0]}}`;
    }
    if (typeof value === 'string') return `{"$utf16":[${Array.from({ length: value.length }, (_, at) => value.charCodeAt(at))}]}`;
    if (Object(value) !== value) return `${value ?? null}`;
    if (Symbol.iterator in value) return `[${Array.from(value, tagged)}]`;
    return `{${Object.entries(value).map(([name, field]) => `${JSON.stringify(name)}:${tagged(field)}`)}}`;
  };
  const callTagged = (rebuild, text) => {
    const values = JSON.parse(text).map(untagged);
    let ending;
    try {
      ending = `"result":${tagged(rebuild(...values))}`;
    } catch (error) {
      ending = `"threw":${JSON.stringify(`${error?.name}`)},"message":${tagged(`${error?.message}`)}`;
    }
    const changed = values.flatMap((value, place) => (Object(value) === value ? [`[${place},${tagged(value)}]`] : []));
    return [RETURNED, 0n, Buffer.from(`{${ending},"changed":[${changed}]}`)];
  };

  const call = (rebuild, values, given) => {
    if (process.env.REPROVE_TAGGED) return callTagged(rebuild, given[0].toString());
    const result = rebuild(...values.slice(0, setup.signature.arguments));
    const rest = [];
    for (const [index, param] of setup.signature.params.entries()) {
      if (!param.pointer || values[index] === null) continue;
      if (param.writable) rest.push(bytesOf(withOneNaN(values[index])));
      else if (!bytesOf(values[index]).equals(given[index])) return [WROTE_INPUT, BigInt(index)];
    }
    return [RETURNED, setup.signature.result ? resultBits(setup.signature.result, result) : 0n, ...rest];
  };

  const run = (rebuild, batch) => {
    const outcomes = [];
    for (let at = 0; at < batch.length;) {
      const flags = batch[at++];
      const given = [];
      const values = setup.signature.params.map((param, index) => {
        const word = batch.subarray(at, (at += 8));
        if (!param.pointer) return param.type === 'bool' ? word[0] !== 0 : typed(param.type, word)[0];
        given[index] = batch.subarray(at + 4, (at += 4 + batch.readUInt32LE(at)));
        return word.readBigUInt64LE() === NULL ? null : typed(param.type, given[index]);
      });
      let outcome;
      try {
        outcome = flags & SKIP ? [SKIPPED, 0n] : call(rebuild, values, given);
      } catch (error) {
        outcome = [THREW, 0n, Buffer.from(String(error).slice(0, 500))];
      }
      const [status, value, ...rest] = outcome;
      const head = Buffer.alloc(13);
      head.writeUInt32LE(9 + rest.reduce((sum, part) => sum + part.length, 0));
      head[4] = status;
      head.writeBigUInt64LE(value, 5);
      outcomes.push(head, ...rest);
    }
    return Buffer.concat(outcomes);
  };

  // V8 counts blocks. Its counts start anew when they are taken, so what loading ran is left out.
  const blocks = () => {
    let scripts;
    session.post('Profiler.takePreciseCoverage', (_, taken) => { scripts = taken.result; });
    const functions = scripts.filter((script) => script.url === 'rebuild.js').flatMap((script) => script.functions);
    return functions.filter((it) => it.ranges[0].count > 0).flatMap((it) => it.ranges);
  };
  const known = new Map();
  const survey = () => {
    const ranges = blocks();
    // A block that was missed before, and is not now, lies inside one that ran.
    for (const [key, range] of known) {
      const around = ranges.filter((it) => it.startOffset <= range.startOffset && range.endOffset <= it.endOffset).at(-1);
      if (around?.count > 0) known.set(key, { ...range, count: 1 });
    }
    for (const range of ranges) if (!known.has(range.startOffset)) known.set(range.startOffset, range);
    const ways = [...known.values()].flatMap((range) => {
      const text = code.slice(range.startOffset - PREFIX.length, range.endOffset - PREFIX.length);
      const before = code.slice(0, range.startOffset - PREFIX.length + text.search(/[^\s{}]|$/)).split('\n');
      const entry = map.findEntry(before.length - 1, before.at(-1).length);
      if (entry.originalSource === undefined || !/[^\s{};]/.test(text)) return [];
      const place = `${path.resolve(path.dirname(setup.bundle), entry.originalSource)}:${entry.originalLine + 1}`;
      const standing = range.count > 0 ? 'Seen' : /^[\s{]*throw\b/.test(text) ? 'Guard' : 'Missed';
      return [{ address: 0, place, condition: text.replace(/\s+/g, ' ').trim().slice(0, 80), missed: 'it never ran', standing }];
    });
    return { ways };
  };

  const constants = () => {
    const literals = code.match(/(?<![\w$.])(0[xob][\da-f]+|\d*\.?\d+(e[+-]?\d+)?)/gi) ?? [];
    const whole = (literal) => (/^(0[xob].*|\d+)$/i.test(literal) ? BigInt(literal) : Number.isInteger(+literal) && BigInt(+literal));
    const ints = new Set(literals.map(whole).filter((it) => it !== false).map((it) => BigInt.asUintN(64, it)));
    return `{"Ok":{"ints":[${[...ints]}],"floats":${JSON.stringify([...new Set(literals.map(Number))].filter(Number.isFinite))}}}`;
  };

  let rebuild;
  try {
    rebuild = load();
  } catch (error) {
    answerJson({ Err: String(error?.message ?? error) });
    process.exit(0);
  }
  blocks();
  answer(Buffer.from(constants()));
  for (;;) {
    const batch = read(read(4).readUInt32LE());
    if (batch.length > 0) answer(run(rebuild, batch));
    else answerJson(survey());
  }
}
