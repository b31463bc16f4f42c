// Runs one side's WebAssembly function on cases. probes/wire.rs has the messages, and wasm.rs has made the module.
'use strict';
{
  const fs = require('node:fs');

  const [HELD, ACTED, BOUNDARY, FIRST_HITS, STATE] = [1, 2, 1, 2, 1n];
  const PAGE = 1 << 16;
  /** Between buffers, so that an access past one's end is in no other. */
  const GAP = 4096;
  /** A function that calls nothing may use this much of the stack without saying so. */
  const RED_ZONE = 128;
  const OUT_OF_FUEL = new Error('out of fuel');
  class Lack extends Error {}

  const mode = process.argv[1];
  const about = JSON.parse(fs.readFileSync(`${mode}.json`, 'utf8'));
  const sites = about.sites.map(({ bits, arms }) => ({ isReal: bits === 0, arms, turn: -1, hits: 0, ways: 0, nearest: 0 }));
  const scratch = new DataView(new ArrayBuffer(8));
  const bitsOf = (number) => (scratch.setFloat64(0, number), scratch.getBigInt64(0));
  let [events, turn, fuel, planted, change, left, right] = [[], 0, Infinity, -1, 0, 0, 0];

  const note = (index, held, acted, a, b) => {
    if (--fuel < 0) throw OUT_OF_FUEL;
    if (planted >= 0 && index !== planted) return;
    const site = sites[index];
    if (site.turn !== turn) Object.assign(site, { turn, hits: 0, ways: 0, nearest: Infinity });
    const flags = (held ? HELD : 0) | (acted ? ACTED : 0);
    const distance = a === b ? 0 : Math.abs(Number(a - b));
    const isNearer = distance < site.nearest && (distance === 0 || distance < site.nearest / 4);
    if (site.hits >= FIRST_HITS && site.ways & (1 << flags) && !isNearer) return;
    site.hits++;
    site.ways |= 1 << flags;
    if (distance < site.nearest) site.nearest = distance;
    events.push(BigInt(index * 4 + flags), ...[a, b].map((it) => (site.isReal ? bitsOf(it + 0) : BigInt(it))));
  };

  /** The buffers of this case, the stores that are to be taken back, and how low the stack has been. */
  let [buffers, stores, lowest, overran] = [[], [], Infinity, false];
  let [scratchStart, scratchEnd] = [Infinity, Infinity];
  const touch = (address, size, isStore) => {
    if (isStore) stores.push(address, size);
    if (address + size <= scratchStart || address >= scratchEnd || size === 0) return;
    const buffer = buffers.findLast(({ start }) => start - GAP / 2 <= address) ?? buffers[0];
    if (!buffer) return;
    buffer.low = Math.min(buffer.low, address - buffer.start);
    buffer.high = Math.max(buffer.high, address + size - buffer.start);
    // Code that scans a string reads whole words.
    if (buffer.low < 0 || buffer.high > buffer.size + (isStore ? 0 : 7)) overran = true;
  };
  const see = (a, b) => void ([left, right] = [a, b]);
  const integer = (one) => (value, site) => (note(site, true, site === planted, value, one - one), site === planted ? value + one : value);
  const real = (value, site) => (note(site, true, site === planted, 0, 0), site === planted ? value * 1.0625 + 0.0625 : value);
  const probes = {
    see,
    see64: see,
    test(value, site) {
      const acts = site === planted && (change !== BOUNDARY || left === right);
      note(site, value !== 0, acts, left, right);
      return (value !== 0) !== acts;
    },
    i32: integer(1),
    i64: integer(1n),
    f32: real,
    f64: real,
    mark: (site) => note(site, true, false, 0, 0),
    pick: (key, site) => (probes.mark(site + 1 + Math.min(key >>> 0, sites[site].arms)), probes.i32(key, site)),
    load: (address, offset, size) => touch((address >>> 0) + (offset >>> 0), size >>> 0, false),
    store(address, offset, size) {
      if ((fuel -= size >>> 6) < 0) throw OUT_OF_FUEL;
      touch((address >>> 0) + (offset >>> 0), size >>> 0, true);
    },
    stack: (pointer) => ((lowest = Math.min(lowest, pointer >>> 0)), pointer),
  };

  const imports = Object.assign(Object.create(null), { $probes: probes });
  for (const { module, name, kind, settings } of about.imports) {
    const lack = () => {
      throw new Lack(`the import ${module}.${name}`);
    };
    (imports[module] ??= Object.create(null))[name] = kind === 'Function' ? lack : new WebAssembly[kind](settings);
  }
  const { exports } = new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync(`${mode}.wasm`)), imports);
  (exports._initialize ?? exports.__wasm_call_ctors)?.();
  const memory = exports.$memory ?? new WebAssembly.Memory({ initial: 0 });
  const globals = Object.entries(exports).filter(([name]) => name.startsWith('$global')).map(([name, it]) => ({ name, it, first: it.value }));
  const stackTop = exports.$global0?.value ?? 0;
  const pristine = new Uint8Array(memory.buffer).slice();
  const SCRATCH_PAGES = 64;
  try {
    scratchStart = memory.grow(SCRATCH_PAGES) * PAGE;
  } catch {
    // Its size is fixed, so the upper part of what it has must do.
    scratchStart = Math.max(pristine.length / 2, pristine.length - SCRATCH_PAGES * PAGE);
  }
  scratchEnd = memory.buffer.byteLength;
  /** Something that a call has changed and left. */
  let state = null;

  const restore = () => {
    const bytes = new Uint8Array(memory.buffer);
    for (let at = 0; at < stores.length; at += 2) {
      for (let address = stores[at]; address < Math.min(stores[at] + stores[at + 1], bytes.length); address++) {
        if (bytes[address] === (pristine[address] ?? 0)) continue;
        const isStack = address >= Math.min(lowest, stackTop) - RED_ZONE && address < stackTop;
        if (!isStack && planted < 0 && (address < scratchStart || address >= scratchEnd)) state ??= `0x${address.toString(16)}`;
        bytes[address] = pristine[address] ?? 0;
      }
    }
    for (const { start, size } of buffers) bytes.fill(0, start, start + size);
    for (const { it, first } of globals) it.value = first;
  };

  const ending = (values) => {
    try {
      const result = exports.$entry(...values) ?? null;
      if (planted < 0) state ??= globals.find(({ it, first }) => !Object.is(it.value, first))?.name.slice(1) ?? null;
      return `"result":${about.description.result[0] === 'f' ? `{"$double":${bitsOf(result)}}` : result}`;
    } catch (error) {
      if (error === OUT_OF_FUEL || error instanceof RangeError) return '"unfinished":true';
      if (error instanceof Lack) return `"lacks":${JSON.stringify(error.message)}`;
      if (/memory access out of bounds/.test(error.message)) overran = true;
      return `"threw":"trap","message":${JSON.stringify(`${error.message}`)},"own":true`;
    }
  };

  const run = (next) => {
    [buffers, stores, lowest, overran] = [[], [], Infinity, false];
    let free = scratchStart + GAP;
    const bytes = new Uint8Array(memory.buffer);
    const values = about.description.params.map(([, type], place) => {
      const size = Number(next());
      if (size < 0) {
        scratch.setBigInt64(0, next());
        return { i32: () => scratch.getInt32(4), i64: () => scratch.getBigInt64(0), f32: () => scratch.getFloat32(4), f64: () => scratch.getFloat64(0) }[type]();
      }
      const given = Buffer.from(BigInt64Array.from({ length: Math.ceil(size / 8) }, next).buffer, 0, size);
      const start = free;
      free += Math.ceil(size / 16) * 16 + GAP;
      if (free <= scratchEnd) bytes.set(given, start);
      buffers.push({ place, start, size, given, low: Infinity, high: 0 });
      return start;
    });
    const count = events.push(0n) - 1;
    turn++;
    const ended = free > scratchEnd ? '"unfinished":true' : ending(values);
    events[count] = BigInt((events.length - count - 1) / 3);
    const now = ({ start, size }) => Buffer.from(memory.buffer).subarray(start, start + size);
    const changed = buffers.filter((it) => !it.given.equals(now(it))).map((it) => [it.place, { $bytes: now(it).toString('hex') }]);
    const reach = buffers.filter((it) => it.high > 0).map(({ place, low, high }) => [place, low, high]);
    restore();
    return `{${ended},"changed":${JSON.stringify(changed)},"reach":${JSON.stringify(reach)},"overran":${overran}}`;
  };

  const read = (length) => {
    const bytes = Buffer.alloc(length);
    for (let at = 0; at < length;) at += fs.readSync(0, bytes, at, length - at) || process.exit(0);
    return bytes;
  };
  const answer = (described, value) => {
    const parts = [Buffer.from(`{"first":0,"sites":${JSON.stringify(described)},"value":${value}}`), Buffer.from(BigInt64Array.from(events).buffer)];
    const bytes = Buffer.concat(parts.flatMap((part) => [Buffer.from(Uint32Array.of(part.length).buffer), part]));
    events = [];
    for (let at = 0; at < bytes.length;) at += fs.writeSync(1, bytes, at);
  };

  events = [];
  answer(about.sites, JSON.stringify(about.description));
  for (;;) {
    const request = read(read(4).readUInt32LE());
    let at = 0;
    const next = () => request.readBigInt64LE(8 * at++);
    const wantsState = next() === STATE;
    [planted, change] = [Number(next()), Number(next())];
    const allowed = Number(next());
    const all = Array.from({ length: Number(next()) }, () => (wantsState ? JSON.stringify(state) : ((fuel = allowed), run(next))));
    answer([], `[${all}]`);
  }
}
