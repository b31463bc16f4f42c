// Runs inside a realm: makes the values of a case. The spelling is that of value.rs, and the circumstances are those of circumstance.rs.
(/** @param {Realm} realm */ (realm) => {
  'use strict';
  const { isArray } = Array;
  const { keys, defineProperty } = Object;
  const { Buffer } = realm.host.globals;
  const VIEW = /^\$(Buffer|\w+\d\w*Array)$/;
  const execute = RegExp.prototype.exec;
  /** What the memory around a view holds. */
  const FILLER = 0xa5;
  /** @type {Map<string, unknown> | undefined} The objects made so far, by their spelling, if equal ones are to be one. */
  let twins;
  /** @type {Map<string, number>} The paths that are still to be made long. */
  let lengths;
  let offset = 0;
  /** @type {Map<string, { starts: number[], length: number, whole?: any }>} The memory that each kind of view shares. */
  let shared;

  /** @type {(object: object, key: string, value: unknown) => object} */
  const put = (object, key, value) =>
    defineProperty(object, key, { value, writable: true, enumerable: true, configurable: true });
  /** @type {(json: any) => string | undefined} */
  const tagOf = (json) => {
    const names = isArray(json) ? [] : keys(json);
    return names.length === 1 && names[0][0] === '$' ? names[0] : undefined;
  };
  const isView = (/** @type {string | undefined} */ tag) => execute.call(VIEW, tag) !== null;

  /** What cannot grow once it is made has its spelling repeated. @type {(json: any, length: number) => unknown} */
  const repeated = (json, length) => {
    if (typeof json === 'string') return json.padEnd(length, json);
    const tag = tagOf(json);
    if (!isView(tag) && tag !== '$ArrayBuffer') return json;
    return { [tag]: Array.from({ length }, (_, at) => json[tag][at % json[tag].length]) };
  };

  /** Adds the same values again and again. Keys, which must differ, are counted up. @type {(value: any, length: number) => void} */
  const grow = (value, length) => {
    const isKeyed = value instanceof Map || value instanceof Set;
    const entries = isKeyed ? [...value.entries()] : Object.entries(value);
    const isNamed = typeof entries[0][0] === 'string';
    for (let at = entries.length; at < length; at++) {
      const item = entries[at % entries.length][1];
      if (isArray(value)) value.push(item);
      else if (value instanceof Set) value.add(isNamed ? `k${at}` : at);
      else if (value instanceof Map) value.set(isNamed ? `k${at}` : at, item);
      else value[`k${at}`] = item;
    }
  };

  /** @type {(json: any) => [string, number][]} The kind and length of each typed array in it. */
  const viewsIn = (json) => {
    if (typeof json !== 'object' || json === null) return [];
    const tag = tagOf(json);
    return isView(tag) ? [[tag, json[tag].length]] : Object.values(json).flatMap(viewsIn);
  };

  /** Each view starts `step` elements after the one before it. @type {(values: unknown[], step: number) => void} */
  const share = (values, step) => {
    const views = viewsIn(values);
    for (const kind of new Set(views.map(([tag]) => tag))) {
      const sizes = views.filter(([tag]) => tag === kind).map(([, size]) => size);
      const starts = sizes.map((_, at) => (step < 0 ? at - sizes.length + 1 : at) * step);
      shared.set(kind, { starts, length: Math.max(...starts.map((start, at) => start + sizes[at])) });
    }
  };

  /** @type {(tag: string, items: number[], path: string) => ArrayBufferView} */
  const view = (tag, items, path) => {
    const Kind = tag === '$Buffer' ? Uint8Array : globalThis[tag.slice(1)];
    const memory = shared.get(tag) ?? { starts: [0], length: items.length };
    if (!memory.whole) {
      memory.whole = new Kind(offset + memory.length + offset);
      new Uint8Array(memory.whole.buffer).fill(FILLER);
      realm.memories.set(memory.whole.buffer, path);
      if (offset > 0) realm.given.set(memory.whole.buffer, `${path}.buffer`);
    }
    const start = offset + memory.starts.shift();
    memory.whole.set(items, start);
    return tag === '$Buffer' ? Buffer.from(memory.whole.buffer, start, items.length) : memory.whole.subarray(start, start + items.length);
  };

  /** @type {(fields: Record<string, any>, path: string) => object} */
  const readFields = (fields, path) =>
    keys(fields).reduce((object, key) => put(object, key, read(fields[key], `${path}.${key}`)), {});
  /** @type {(items: unknown[], path: string) => any[]} */
  const readItems = (items, path) => items.map((item, index) => read(item, `${path}[${index}]`));

  /** @type {(tag: string, inner: any, path: string) => unknown} */
  const make = (tag, inner, path) => {
    if (isView(tag)) return view(tag, inner.map((/** @type {unknown} */ item) => read(item, path)), path);
    switch (tag) {
      case '$undefined': return undefined;
      case '$number': return Number(inner);
      case '$bigint': return BigInt(inner);
      case '$utf16': return inner.map((/** @type {number} */ unit) => String.fromCharCode(unit)).join('');
      case '$object': return readFields(inner, path);
      case '$Promise': return Promise.resolve(read(inner, path));
      case '$rejected': return Promise.reject(new Error(read(inner, path)));
      case '$ArrayBuffer': return Uint8Array.from(inner).buffer;
      case '$Map': return new Map(inner.map((/** @type {unknown[]} */ entry, /** @type {number} */ index) => readItems(entry, `${path}[${index}]`)));
      case '$Set': return new Set(readItems(inner, path));
      case '$RegExp':
        try { return new RegExp(read(inner, path)); } catch { return /a/; }
      case '$function': {
        const results = readItems(inner, `${path}()`);
        let calls = 0;
        return (/** @type {unknown[]} */ ...given) => (realm.called({ call: path }, given), results[calls++ % results.length]);
      }
      default: return new globalThis[tag.slice(1)](read(inner, path));
    }
  };

  /** Each object is noted by its path, since returning an argument is not the same as returning a copy of it.
   * @type {(json: any, path: string) => any} */
  const read = (json, path) => {
    if (lengths.size > 0 && lengths.has(path)) {
      const length = lengths.get(path);
      lengths.delete(path);
      const spelt = repeated(json, length);
      const value = read(spelt, path);
      if (spelt === json && typeof value === 'object') grow(value, length);
      return value;
    }
    if (typeof json !== 'object' || json === null) return json;
    const spelling = twins && JSON.stringify(json);
    if (twins?.has(spelling)) return twins.get(spelling);
    const tag = tagOf(json);
    const value = isArray(json) ? readItems(json, path) : tag ? make(tag, json[tag], path) : readFields(json, path);
    if (Object(value) === value) realm.given.set(value, path);
    twins?.set(spelling, value);
    return value;
  };

  /** The value of each of these names that the case has. @type {(json: any, names: string[]) => Record<string, any>} */
  return (json, names) => {
    const present = keys(json).filter((name) => names.includes(name));
    realm.given.clear();
    realm.memories.clear();
    twins = json['$one-object'] ? new Map() : undefined;
    lengths = new Map(Object.entries(json['$long-input']?.$object ?? json['$long-input'] ?? {}));
    offset = json['$view-offset'] ?? 0;
    shared = new Map();
    if ('$view-overlap' in json) share(present.map((name) => json[name]), json['$view-overlap']);
    const given = Object.create(null);
    for (const name of present) given[name] = read(json[name], name);
    return given;
  };
})
