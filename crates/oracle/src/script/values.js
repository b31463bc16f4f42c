// Runs inside a realm: writes down the values that a call gives or leaves. The spelling is that of value.rs.
(/** @param {Realm} realm */ (realm) => {
  'use strict';
  const { isArray } = Array;
  const { keys, getPrototypeOf, getOwnPropertyDescriptor, isExtensible } = Object;
  const { types, digest } = realm.host;
  const DEEPEST = 40;
  const LONG_TEXT = 1 << 16;
  const LONE = /[\ud800-\udbff](?![\udc00-\udfff])|(?<![\ud800-\udbff])[\udc00-\udfff]/g;
  const INHERITED = new Map([Object, Array, String, Function].flatMap(({ name, prototype }) => [
    [prototype, `${name}.prototype`],
    ...Object.entries(Object.getOwnPropertyDescriptors(prototype))
      .flatMap(([key, { value }]) => (typeof value === 'function' ? [[value, `${name}.prototype.${key}`]] : [])),
  ]));
  const execute = RegExp.prototype.exec;
  /** @type {(text: string) => boolean} */
  const isBroken = (text) => ((LONE.lastIndex = 0), execute.call(LONE, text) !== null);

  /** The argument that is being written out, and the number of each object that has been written. */
  let [parts, opened, met] = [0, /** @type {unknown} */ (undefined), new Map()];
  /** @type {(value: any, outer: unknown[]) => Record<string, unknown>} */
  const writeFields = (value, outer, names = keys(value)) => {
    const fields = Object.create(null);
    for (const name of names) fields[isBroken(name) ? JSON.stringify(name) : name] = part(value[name], outer);
    return fields;
  };

  /** How a property is unlike one that an assignment makes, short of what freezing its object does.
   * @type {(object: object, name: string) => string} */
  const attributesOf = (object, name) => {
    const { get, set, writable, configurable } = getOwnPropertyDescriptor(object, name);
    if (get || set) return [get && 'getter', set && 'setter'].filter(Boolean).join(', ');
    if ((writable && configurable) || !isExtensible(object)) return '';
    return [!writable && 'read-only', !configurable && 'permanent'].filter(Boolean).join(', ');
  };
  const lockOf = (/** @type {object} */ object) => (Object.isFrozen(object) ? '$frozen' : Object.isSealed(object) ? '$sealed' : '$inextensible');

  /** @type {(value: any, outer: unknown[]) => unknown} */
  const writeObject = (value, outer) => {
    const each = (/** @type {ArrayLike<unknown> | Iterable<unknown>} */ items) => Array.from(items, (item) => part(item, outer));
    if (isArray(value)) {
      if ((parts += value.length / 2) > realm.most.parts) throw realm.tooMuch;
      const names = keys(value);
      const isPlain = names.length === value.length && (value.length === 0 || names[value.length - 1] === `${value.length - 1}`);
      return isPlain ? each(value) : { $array: { length: value.length, ...writeFields(value, outer) } };
    }
    if (types.isDate(value)) return { $Date: part(value.getTime(), outer) };
    if (types.isRegExp(value)) return { $RegExp: part(`${value}`, outer) };
    if (types.isMap(value)) return { $Map: each(value) };
    if (types.isSet(value)) return { $Set: each(value) };
    if (types.isBoxedPrimitive(value)) return { $boxed: part(value.valueOf(), outer) };
    if (types.isAnyArrayBuffer(value)) return { $ArrayBuffer: each(new Uint8Array(value)) };
    if (types.isTypedArray(value)) {
      const isView = value.length > 0 && !realm.given.has(value) && realm.memories.has(value.buffer);
      return { [`$${value.constructor.name}`]: each(value), ...(isView && { $viewOf: realm.memories.get(value.buffer) }) };
    }
    if (value instanceof Error || types.isNativeError(value)) {
      const named = writeFields(value, outer, ['name', 'message', ...keys(value), ...('cause' in value ? ['cause'] : [])]);
      return { [realm.made.has(value) || !types.isNativeError(value) ? '$Error' : '$EngineError']: named };
    }
    if (types.isGeneratorObject(value) && Symbol.iterator in value) return { $generator: each(value) };
    const [fields, prototype] = [writeFields(value, outer), getPrototypeOf(value)];
    const isBare = prototype === null || (getPrototypeOf(prototype) === null && Object.hasOwn(prototype, 'constructor'));
    if (prototype === null || realm.given.has(prototype)) fields.$prototype = part(prototype, outer);
    else if (!isBare && !realm.given.has(value)) realm.note('opaque', 'an instance of a class, of which only the fields were compared');
    if (isBare && Reflect.ownKeys(value).length > keys(value).length) realm.note('opaque', 'an object with symbols or hidden keys, which were not compared');
    for (const name of keys(value)) {
      const attributes = attributesOf(value, name);
      if (attributes) (fields.$attributes ??= Object.create(null))[JSON.stringify(name)] = attributes;
    }
    const names = keys(fields);
    return names.length === 1 && names[0][0] === '$' ? { $object: fields } : fields;
  };

  /** @type {(value: any, outer: unknown[]) => unknown} */
  const part = (value, outer) => {
    if (typeof value === 'function') value = realm.resolve(value);
    if (++parts > realm.most.parts || outer.length > DEEPEST) throw realm.tooMuch;
    switch (typeof value) {
      case 'undefined': return { $undefined: null };
      case 'boolean': return value;
      case 'number': return Object.is(value, -0) ? { $number: '-0' } : value - value === 0 ? value : { $number: `${value}` };
      case 'bigint': return { $bigint: `${value}` };
      case 'symbol': return { $symbol: value.description ?? null };
      case 'string':
        if (value.length > realm.most.parts * 8) throw realm.tooMuch;
        if (value.length > LONG_TEXT) return { $long: { length: value.length, sha256: digest(value) } };
        return isBroken(value) ? { $utf16: Array.from({ length: value.length }, (_, at) => value.charCodeAt(at)) } : value;
    }
    if (value === null) return null;
    if (realm.stubs.has(value)) return { $stub: realm.stubs.get(value) };
    if (outer.includes(value)) return { $cycle: outer.length - outer.indexOf(value) };
    if (realm.given.has(value) && value !== opened) return { $argument: realm.given.get(value) };
    // A lookup in a plain object finds these, under keys such as `constructor`.
    if (INHERITED.has(value)) return { $builtin: INHERITED.get(value) };
    if (typeof value === 'function') {
      if (!realm.given.has(value)) realm.note('opaque', 'a function, which was not called');
      return { $function: null };
    }
    // One object in two places is not two objects: a change to it shows in both.
    if (met.has(value)) return { $same: met.get(value) };
    met.set(value, met.size);
    const inside = writeObject(value, [...outer, value]);
    const written = isExtensible(value) ? inside : { [lockOf(value)]: inside };
    realm.handedOut?.add(value);
    return !opened && realm.earlier.has(value) ? { $earlier: written } : written;
  };

  /** With `open`, an argument is written out and not named. The arguments that it holds still are.
   * @type {(value: unknown, open?: boolean) => unknown} */
  return (value, open = false) => {
    parts = 0;
    opened = open ? value : undefined;
    if (met.size > 0) met.clear();
    return part(value, []);
  };
})
