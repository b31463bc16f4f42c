// Runs at a breakpoint: reports a call's arguments as a case for `verify`, or nothing if they have no such form.
// With them goes what a page's password fields hold, so that it can be withheld.
// It reads no getter and changes no argument.
(report, given) => {
  let room = 20000;
  const spend = (parts) => {
    if ((room -= parts) < 0) throw "too large";
  };
  const spell = (value, outer) => {
    spend(1);
    switch (typeof value) {
      case "undefined": return { $undefined: null };
      case "boolean": return value;
      case "number": return Object.is(value, -0) ? { $number: "-0" } : Number.isFinite(value) ? value : { $number: `${value}` };
      case "bigint": return { $bigint: `${value}` };
      case "function": return { $function: [{ $undefined: null }] };
      case "symbol": throw "a symbol";
      case "string":
        spend(value.length >> 2);
        return /\p{Cs}/u.test(value) ? { $utf16: value.split("").map((unit) => unit.charCodeAt(0)) } : value;
    }
    if (value === null) return null;
    if (outer.length > 30 || outer.includes(value)) throw "a cycle";
    const inner = (part) => spell(part, [...outer, value]);
    const own = (key) => {
      const property = Object.getOwnPropertyDescriptor(value, key);
      if (!("value" in property)) throw "a getter";
      return inner(property.value);
    };
    const kind = Object.prototype.toString.call(value).slice(8, -1);
    if (Array.isArray(value)) return Array.from({ length: (spend(value.length >> 4), value.length) }, (_, at) => own(at));
    if (kind === "Date") return { $Date: inner(value.getTime()) };
    if (kind === "Error") return { $Error: own("message") };
    if (kind === "RegExp" && !value.flags) return { $RegExp: value.source };
    if (kind === "Map" || kind === "Set") return { [`$${kind}`]: Array.from(value, inner) };
    if (kind === "ArrayBuffer") return { $ArrayBuffer: Array.from(new Uint8Array(value), inner) };
    if (ArrayBuffer.isView(value) && /^(Int|Uint|Float(32|64))/.test(kind)) {
      return { [value.constructor.name === "Buffer" ? "$Buffer" : `$${kind}`]: Array.from(value, inner) };
    }
    if (kind !== "Object") throw "an object of the host's";
    const keys = Object.keys(value), fields = Object.fromEntries(keys.map((key) => [key, own(key)]));
    return keys.length === 1 && keys[0].startsWith("$") ? { $object: fields } : fields;
  };
  try {
    const fields = globalThis.document?.querySelectorAll?.("input[type=password], input[autocomplete$=password]") ?? [];
    report(JSON.stringify({ given: spell(given, []), typed: Array.from(fields, (field) => field.value) }));
  } catch {
    report("");
  }
}
