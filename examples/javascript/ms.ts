// The npm package ms: turns "2 days" into milliseconds, and milliseconds into "2d" or "2 days".
const SIZES: Record<string, number> = { y: 31557600000, w: 604800000, d: 86400000, h: 3600000, m: 60000, s: 1000 };
const WORDS: Record<string, string> = { d: 'day', h: 'hour', m: 'minute', s: 'second' };
const DURATION =
  /^(-?\d*\.?\d+) *(?:(ms|msecs?|milliseconds?)|(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?|y|yrs?|years?))?$/i;

function read(text: string): number | undefined {
  const found = text.length <= 100 && DURATION.exec(text);
  if (!found) return undefined;
  const [, amount, , unit] = found;
  return unit ? Number(amount) * SIZES[unit[0].toLowerCase()] : Number(amount);
}

function write(time: number, long: boolean | undefined): string {
  const unit = Object.keys(WORDS).find((letter) => Math.abs(time) >= SIZES[letter]);
  if (!unit) return long ? `${time} ms` : `${time}ms`;
  const count = Math.round(time / SIZES[unit]);
  return long ? `${count} ${WORDS[unit]}${Math.abs(time) >= SIZES[unit] * 1.5 ? 's' : ''}` : `${count}${unit}`;
}

export default function ms(value: string | number, options?: { long?: boolean }): string | number | undefined {
  if (typeof value === 'string' && value !== '') return read(value);
  if (Number.isFinite(value)) return write(value as number, options?.long);
  throw new Error(`val is not a non-empty string or a valid number. val=${JSON.stringify(value)}`);
}
